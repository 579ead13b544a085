"""From a tree of named variables to columns of one length, and the values that are stated beside them."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from jfault.data import facts
from jfault.data.readers.channels import find, listed
from jfault.data.readers.clock import tells_time
from jfault.data.readers.contents import MOST_COLUMNS, Contents, lies_along_rows, spans
from jfault.errors import InputError

Key = tuple[str, ...]
Channel = str | int | None


@dataclass
class OnDisk:
    """A vector that is read a slice at a time, while its file is open."""

    size: int
    dtype: np.dtype
    part: Callable[[slice], np.ndarray]
    ndim = 1

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.part(rows)


def flatten(node: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """The arrays, single values and lists of names in a tree, by their paths."""
    if isinstance(node, np.ndarray):
        node = node.squeeze()
        if type(node) is not np.ndarray:  # SciPy's stand-ins for MATLAB objects
            return
        if node.dtype.names:
            node = {name: node[name] for name in node.dtype.names}
        elif node.ndim == 0 or node.dtype.kind in "OUS":
            node = node.tolist()
    if isinstance(node, Mapping):
        for name, child in node.items():
            if not name.startswith("__"):
                yield from flatten(child, (*key, name))
    elif isinstance(node, list) and not all(isinstance(item, str | bytes) for item in node):
        for number, child in enumerate(node):
            title = child.get("Name", child.get("name")) if isinstance(child, Mapping) else None
            yield from flatten(child, (*key, title if isinstance(title, str) and title else str(number)))
    else:
        yield key, node


def _shared(keys: list[Key]) -> int:
    """How many steps all these paths start with."""
    return sum(1 for _ in takewhile(lambda steps: len(set(steps)) == 1, zip(*keys, strict=False)))


def is_signal(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray | OnDisk)
    return is_array and value.dtype.kind in "fiubM" and value.size > 1 and value.ndim <= 2


def _columns(leaves: dict[Key, Any]) -> dict[str, tuple[Key, np.ndarray]]:
    """Each vector and each column of a matrix, named by its path without the part that all share."""
    signals = {key: value for key, value in leaves.items() if is_signal(value)}
    arrays = {key: value for key, value in leaves.items() if isinstance(value, np.ndarray | OnDisk)}
    largest = max(arrays, key=lambda key: arrays[key].size, default=None)
    if largest is None or not arrays[largest].size:
        raise InputError("holds no array of numbers (MATLAB tables, timetables and pickled objects cannot be read)")
    if largest not in signals:
        raise InputError(
            f"its variable {'.'.join(largest)} is {arrays[largest].dtype} with {arrays[largest].ndim} dimensions; "
            "a recording is real numbers, time x channels"
        )
    shared = _shared([key[:-1] for key in signals])
    titles = [value for value in leaves.values() if isinstance(value, list) and len(set(value)) == len(value)]
    columns = {}
    for key, value in signals.items():
        name = ".".join(key[shared:])
        if value.ndim == 1:
            columns[name] = key, value
            continue
        value = value.T if lies_along_rows(value.shape) else value
        if value.shape[1] > MOST_COLUMNS:
            raise InputError(f"its variable {name} has shape {value.shape}, and the limit is {MOST_COLUMNS} channels")
        prefix = f"{name}." if sum(other.ndim == 2 for other in signals.values()) > 1 else ""
        names = next((names for names in titles if len(names) == value.shape[1]), range(value.shape[1]))
        for title, column in zip(names, value.T, strict=True):
            columns[prefix + (title.decode() if isinstance(title, bytes) else str(title)).strip()] = key, column
    return columns


def contents_of(leaves: dict[Key, Any], path: Path, channel: Channel) -> Contents:
    """The variables of one length: that of the chosen channel, or of those named after the file, or the longest."""
    number = re.match(r"\d*", path.stem)[0].lstrip("0")  # type: ignore[index]

    def is_own(name: str) -> bool:
        """Whether a name carries the file's number. Files saved from one workspace often hold each other's data."""
        return any(len(word) >= 3 and word.lstrip("0") == number for word in facts.words(name))

    columns = _columns(leaves)
    times = [name for name, (_, values) in columns.items() if tells_time(name, values, 1, len(columns))]
    signals = [name for name in columns if name not in times] or times
    lead = max(signals, key=lambda name: (is_own(name), len(columns[name][1])))
    if channel is not None:
        lead = find(channel, signals, [name for name in signals if len(columns[name][1]) == len(columns[lead][1])])
    key, length = columns[lead][0], len(columns[lead][1])
    kept = {name: values for name, (_, values) in columns.items() if len(values) == length}
    others = [name for name in signals if name not in kept and len(columns[name][1]) > 16]
    notes = [f"left out variables of another length: {listed(others)}"] if others and channel is None else []

    # A value beside the channel outranks one further off, and one that belongs to another channel does not count.
    foreign = {other for other, values in columns.values() if len(values) != length}
    values = {other: value for other, value in leaves.items() if np.isscalar(value) and other[:-1] not in foreign}
    stated: dict[str, Any] = {}
    for other in sorted(values, key=lambda other: (-_shared([other, key]), not is_own(other[-1]))):
        stated.setdefault(other[-1], values[other])
    blocks = ({name: values[rows] for name, values in kept.items()} for rows in spans(length))
    return Contents(blocks, stated, notes=notes, channel=None if channel is None or lead.isdecimal() else lead)
