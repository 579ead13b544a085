"""From a file's columns to its channels: what is time, what is left out, and what ``--channel`` names."""

import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from jfault.data import facts
from jfault.data.readers.clock import Clock, counts_rows, tells_time
from jfault.data.readers.contents import BLOCK_ROWS, Block, Contents
from jfault.errors import InputError, listed

MOST_VALUES = 2**30
# As variables, these would hand a model the answer.
_ANSWERS = re.compile(r"(class|fault)?labels?|class(id)?|fault(number|no|id|type|code|class)?|(simulation)?run(id)?")


class Channels(NamedTuple):
    """Samples, their names, the time column if there is one, and the speed that a column of rpm gives."""

    samples: np.ndarray
    names: tuple[str, ...]
    clock: Clock | None
    speed: tuple[str, float] | None


def find(wanted: str | int, names: Sequence[str], preferred: Sequence[str] = ()) -> str:
    """The one name that is meant: itself in any case, or by whole words of it, a position from 0, or a part of it."""
    text, parts = facts.fold(wanted), " ".join(facts.words(str(wanted)))
    rules: list[Callable[[str], bool]] = [
        lambda name: name == wanted,
        lambda name: facts.fold(name) == text,
        lambda name: text.endswith((f".{facts.fold(name)}", f"/{facts.fold(name)}")),
        lambda name: not isinstance(wanted, int) and f" {parts} " in f" {' '.join(facts.words(name))} ",
        lambda name: text.isdecimal() and names.index(name) == int(text),
        lambda name: not text.isdecimal() and text in facts.fold(name),
    ]
    for rule in rules:
        matches = list(filter(rule, names))
        matches = [name for name in matches if name in preferred] or matches
        if len(matches) > 1:
            raise InputError(f"--channel {wanted} could be any of {listed(matches)}")
        if matches:
            return matches[0]
    raise InputError(f"has no channel {wanted}; its channels are {listed(names)}")


def assemble(contents: Contents, channel: str | int | None) -> Channels:
    """Read every block, keeping the chosen channel or all of them. The first block decides what each column is."""
    blocks = iter(contents.blocks)
    first = next(blocks, {})
    if not first or not len(next(iter(first.values()))):
        raise InputError("is empty, with no samples")
    times = [name for position, name in enumerate(first) if tells_time(name, first[name], position, len(first))]
    rates = {name: values[0] for name, values in first.items() if _repeats_the_rate(name, values)}
    contents.stated |= rates
    columns = _variables({name: first[name] for name in first if name not in (*times, *rates)}, contents.notes)
    # Unnamed channels count from 0 whether or not a time column stands before them.
    unnamed = list(first) == [str(number) for number in range(len(first))]
    names = {str(number) if unnamed else column: column for number, column in enumerate(columns)}
    speed = _speed(first, columns)
    if channel is not None:
        name = find(contents.channel or channel, list(names))
        names = {name: names[name]}
    dtype = np.result_type(*(first[column] for column in names.values())).newbyteorder("=")
    if len(first[columns[0]]) >= BLOCK_ROWS // 2:
        dtype = np.dtype(np.float32)
    elif dtype != np.float32:
        dtype = np.dtype(np.float64)
    clocks = [Clock(name, contents.units.get(name, "")) for name in times if not counts_rows(name, first[name])]
    store = bytearray()  # grows in place, where joining arrays would need twice the memory
    for block in chain([first], blocks):
        for clock in clocks:
            clock.add(block[clock.name])
        store += np.stack([block[name] for name in names.values()], 1, dtype=dtype, casting="unsafe").ravel().data
        if len(store) > MOST_VALUES * dtype.itemsize:
            raise InputError(f"holds more than {MOST_VALUES:,} values, which is the limit; split it, or give --channel")
    samples = np.frombuffer(store, dtype).reshape(-1, len(names))
    finest = max(clocks, key=lambda clock: clock.ticks, default=None)
    if finest and finest.backwards:
        samples = samples[::-1]
        contents.notes.append("the newest row came first, so the rows were turned round and count from the oldest")
    return Channels(samples, tuple(names), finest, speed)


def _repeats_the_rate(name: str, values: np.ndarray) -> bool:
    is_rate = (facts.named(name) or ("", ""))[0] == "rate" and values.dtype.kind in "fiu"
    return is_rate and bool(values.min() == values.max() >= 1000)


def _variables(columns: Block, notes: list[str]) -> list[str]:
    """The columns that hold measurements."""
    numeric = [name for name, values in columns.items() if values.dtype.kind in "fiub"]
    kept = [name for name in numeric if not _ANSWERS.fullmatch("".join(facts.words(name)))] or numeric
    if not kept:
        raise InputError("has no column of real numbers apart from time")
    if others := [name for name in columns if name not in kept]:
        notes.append(f"left out columns of text or labels: {listed(others)}")
    return kept


def _speed(block: Block, columns: Sequence[str]) -> tuple[str, float] | None:
    for name in columns if len(columns) > 1 else ():
        fact, unit = facts.named(name) or ("", "")
        if fact == "rpm" and unit and (rpm := float(np.nanmedian(block[name])) * facts.RPM[unit]) > 0:
            return name, rpm
    return None
