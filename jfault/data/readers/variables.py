"""From a tree of named variables to columns of one length, and the values that are stated beside them."""

import math
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any

import numpy as np

from jfault.data import roles, units
from jfault.data.channels import find
from jfault.data.readers.contents import Channel, Contents, check_size, lies_along_rows, spans
from jfault.data.readers.stated import own_facts
from jfault.data.recording import SPEED, TIME, VIBRATION, Column
from jfault.errors import InputError, listed

Key = tuple[str, ...]
# An array in memory, or a library's handle to a vector in an open file.
Vector = Any
_UNIT_NAMES = ("unit", "units", "unit_string", "ni_unitdescription", "eu")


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


def _columns(leaves: dict[Key, Any]) -> tuple[dict[str, tuple[Key, Vector]], list[str]]:
    """Each vector and each column of a matrix, by its path without the part that all share; and the other arrays."""
    shapes = {
        k: getattr(x, "shape", ()) or (len(x),) for k, x in leaves.items() if hasattr(x, "dtype") and not np.isscalar(x)
    }
    spectra = [key for key in shapes if leaves.get((*key, "spectrum")) is True]
    real = [
        key for key, shape in shapes.items() if leaves[key].dtype.kind in "fiubM" and len(shape) <= 2 and shape[0] > 1
    ]
    signals = [key for key in real if key not in spectra]
    longest = max((max(shapes[key]) for key in signals), default=0)
    others = {".".join(key): key for key in shapes if key not in signals and math.prod(shapes[key]) > min(longest, 16)}
    for name, key in others.items():
        if longest < min(roles.LONG, math.prod(shapes[key])):
            what = "a spectrum" if key in spectra else f"{leaves[key].dtype} of shape {shapes[key]}"
            raise InputError(f"its variable {name} is {what}; a recording is real numbers, time x channels")
    if not signals:
        raise InputError("holds no array of numbers (MATLAB tables, timetables and pickled objects cannot be read)")
    lists = [v for k, v in leaves.items() if isinstance(v, list) and len(set(v)) == len(v) and k[-1] not in _UNIT_NAMES]
    shared, columns, matrices = _shared([key[:-1] for key in signals]), {}, [k for k in signals if len(shapes[k]) == 2]
    for key in signals:
        name, value = ".".join(key[shared:]), leaves[key]
        if key not in matrices:
            columns[name] = key, value
            continue
        value = value if lies_along_rows(value.shape) else value.T
        check_size(0, len(value))
        titles = next((titles for titles in lists if len(titles) == len(value)), range(len(value)))
        for title, column in zip(titles, value, strict=True):
            columns[f"{name}." * (len(matrices) > 1) + _text(title)] = key, column
    return columns, list(others)


def _text(value: object) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()


def contents_of(leaves: dict[Key, Any], channel: Channel) -> Contents:
    """The variables with the length and the rate of the leading one: the chosen channel, or the likeliest vibration."""
    columns, others = _columns(leaves)
    arrays, lengths = {key for key, _ in columns.values()}, {name: len(x) for name, (_, x) in columns.items()}
    values: dict[Key, Any] = {k: v for k, v in leaves.items() if np.isscalar(v) or isinstance(v, list)}
    stated: dict[str, dict[str, object]] = {name: {} for name in columns}
    found, rates = {}, {}
    for name, (key, x) in columns.items():
        # A value nearer to the channel outranks one further off, and one that belongs to another does not count.
        own = sorted((k for k in values if k[:-1] == key or k[:-1] not in arrays), key=lambda k: -_shared([k, key]))
        for k in own:
            stated[name].setdefault(k[-1], values[k])
        unit = next((values[k] for k in own if k[-1].lower() in _UNIT_NAMES and k[:-1] == key[: len(k) - 1]), "")
        if isinstance(unit, list):
            unit = dict(zip((n for n in columns if columns[n][0] == key), unit, strict=False)).get(name, "")
        column = Column(name, unit=units.spelled(_text(unit)) or units.in_name(name))
        timed = roles.timing(name, column.unit, x[: 4 * roles.LONG], len(x) >= roles.LONG)
        role = TIME if timed and timed != roles.COUNT and len(x) >= roles.LONG else values.get((*key, "role"))
        column = column._replace(role=role, why="stated") if role else roles.by_statement(column) or column
        found[name], rates[name] = column._replace(used=not timed), own_facts(stated[name], None)[0]

    def rank(name: str) -> tuple[int, int]:
        return (lengths[name] >= roles.LONG) * (2 * (found[name].role == VIBRATION) or not found[name].why), lengths[
            name
        ]

    signals, chosen = [name for name in columns if found[name].used] or list(columns), channel not in (None, "all")
    lead = max(signals, key=rank)
    lead = find(channel or 0, signals, [name for name in signals if lengths[name] == lengths[lead]]) if chosen else lead
    length = lengths[lead]
    kept = {name: x for name, (_, x) in columns.items() if len(x) == length and rates[name] in (rates[lead], None)}
    for name, (_, x) in columns.items():
        if found[name].role == SPEED and 16 < len(x) < length >= roles.LONG:  # A slower channel of the same run.
            kept[name] = np.interp(np.arange(length) * len(x) / length, np.arange(len(x)), x[:])
    others += [name for name in columns if name not in kept and lengths[name] > 16]
    notes = [f"left out variables of another length, rate or kind: {listed(others, 50)}"] * bool(others and not chosen)
    return Contents(
        ({name: x[rows] for name, x in kept.items()} for rows in spans(length, len(kept))),
        {name: value for name, value in stated[lead].items() if name.lower() not in _UNIT_NAMES},
        {name: unit for name in kept if (unit := found[name].unit)},
        {name: found[name].role for name in kept if found[name].why == "stated"},
        notes,
        length,
        lead if chosen and not lead.isdecimal() else None,
    )
