"""What every reader gives."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType

import numpy as np

from jfault.errors import InputError

# Files are read in blocks of this many values, so that an hour of samples is in memory once, and only as float32.
BLOCK_VALUES = 2**22
# An array with no names and more columns than rows has time along its rows, unless it could be a short, wide table.
WIDEST_TABLE = 256
MOST_COLUMNS = 10_000
MOST_VALUES = 2**30

Block = dict[str, np.ndarray]
Channel = str | int | None


@dataclass
class Contents:
    """A file's columns, before it is known what each is.

    Attributes:
        blocks: consecutive rows, by column. It holds numbers, times or text; one with no name is ``0``, ``1``, ...
        stated: named values beside the columns, from which the rate and the speed are taken.
        units, roles: of the columns, where the file states them apart from the names.
        notes: what the user should know. A reader may add to them while its blocks are read.
        rows: how many the file's header promises, if it does.
        channel: the column that ``--channel`` names, where the reader has had to find it.
    """

    blocks: Iterable[Block]
    stated: dict[str, object] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    rows: int = 0
    channel: str | None = None


def check_size(rows: int, columns: int = 1) -> None:
    """Refuse what is past the limits."""
    if columns > MOST_COLUMNS:
        raise InputError(f"has {columns:,} columns, and the limit is {MOST_COLUMNS:,}")
    if rows * columns > MOST_VALUES:
        raise InputError(f"holds more than {MOST_VALUES:,} values, which is the limit; split it, or give --channel")


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn whatever goes wrong with a file into an InputError that starts with its name."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if str(error).startswith(f"{name}: ") else f"{name}: {error}") from None
    except FileNotFoundError:
        raise InputError(f"{name}: no such file") from None
    except PermissionError:
        raise InputError(f"{name}: permission denied") from None
    except MemoryError:
        raise InputError(f"{name}: does not fit in memory; split it, or give --channel") from None
    except Exception as error:  # each library has its own errors for a damaged file, down to a bare IndexError
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{name}: is cut off, damaged or not what its suffix says ({cause})") from error


def extra(module: str, name: str) -> ModuleType:
    """A library that comes with one of jfault's extras."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f'this format needs an extra: run pip install ".[{name}]" in the jfault checkout') from None


def lies_along_rows(shape: tuple[int, ...]) -> bool:
    """Whether a matrix of this shape is channels x time."""
    return shape[1] > max(shape[0], WIDEST_TABLE)


def spans(rows: int, columns: int) -> Iterator[slice]:
    """The rows of each block."""
    step = max(BLOCK_VALUES // max(columns, 2), 1)
    return (slice(start, start + step) for start in range(0, rows, step))


def numbered(matrix: np.ndarray) -> Block:
    """The columns of a time x channels array."""
    check_size(0, matrix.shape[1])
    return {str(number): column for number, column in enumerate(matrix.T)}
