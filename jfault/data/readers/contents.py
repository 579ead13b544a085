"""What every reader gives."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np

from jfault.errors import InputError

# Files are read in blocks of this many rows, so that an hour of samples is in memory once, and only as float32.
BLOCK_ROWS = 2**21
# An array with no names and more columns than rows has time along its rows, unless it could be a short, wide table.
WIDEST_TABLE = 256
MOST_COLUMNS = 10_000

Block = dict[str, np.ndarray]


@dataclass
class Contents:
    """A file's columns, before it is known which are channels.

    Attributes:
        blocks: consecutive rows, by column name. A column holds numbers, times (``datetime64``, ``timedelta64``) or
            text. Columns with no name in the file are called ``0``, ``1``, ...
        stated: named values beside the columns, from which the rate and the speed are taken.
        units: of the columns, where they are given apart from the names.
        notes: what the user should know. A reader may add to them while its blocks are read.
        channel: the column that ``--channel`` names, where the reader has had to find it.
    """

    blocks: Iterable[Block]
    stated: dict[str, Any] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    channel: str | None = None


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


def extra(module: str, name: str) -> Any:
    """A library that comes with one of jfault's extras."""
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise InputError(
            f'this format needs the {name} extra: run pip install ".[{name}]" in the jfault checkout, '
            f"or pip install {package}"
        ) from None


def lies_along_rows(shape: tuple[int, ...]) -> bool:
    """Whether a matrix of this shape is channels x time."""
    return shape[1] > max(shape[0], WIDEST_TABLE)


def spans(length: int) -> Iterator[slice]:
    """The rows of each block."""
    return (slice(start, start + BLOCK_ROWS) for start in range(0, length, BLOCK_ROWS))


def numbered(matrix: np.ndarray) -> Block:
    """The columns of a time x channels array."""
    return {str(number): column for number, column in enumerate(matrix.T)}
