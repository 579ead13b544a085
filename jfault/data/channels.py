"""Which columns become channels, by their roles and by what the user says."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jfault.data import facts, roles
from jfault.data.recording import MEASUREMENT, SLOWEST_VIBRATION_RATE, SPEED, VIBRATION, Column
from jfault.errors import InputError, listed


class Given(NamedTuple):
    """What the user says: the arguments of `jfault.read`, and whether one of them speaks of a ``shaft``."""

    channel: str | int | None = None
    time_column: str | int | None = None
    speed_channel: str | int | None = None
    ignore: Sequence[str] = ()
    rate: float | None = None
    rpm: float | None = None
    shaft: bool = False


def find(wanted: str | int, names: Sequence[str], preferred: Sequence[str] = (), option: str = "--channel") -> str:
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
    for matches in filter(None, (list(filter(rule, names)) for rule in rules)):
        if len(matches := [name for name in matches if name in preferred] or matches) > 1:
            raise InputError(f"{option} {wanted} could be any of {listed(matches)}")
        return matches[0]
    raise InputError(f"has no channel {wanted} for {option}; its channels are {listed(names)}")


def choose(columns: Sequence[Column], block: Mapping[str, np.ndarray], given: Given) -> list[Column]:
    """The columns with their final roles. A machine keeps its vibration, if it has any, and a table its variables."""
    found = {column.name: column for column in columns}
    names = [column.name for column in columns if column.used]
    names += [name for name in found if facts.fold(given.channel) == facts.fold(name) and not name.isdecimal()]
    chosen = None if given.channel in (None, "all") else find(given.channel or 0, list(dict.fromkeys(names)))
    for wanted in given.ignore:
        if wanted not in found or found[wanted].used:
            name = find(wanted, names, option="--ignore")
            found[name] = found[name]._replace(used=False, why="--ignore")
    if given.speed_channel not in (None, "none"):
        name = find(given.speed_channel or 0, names, option="--speed-channel")
        found[name] = found[name]._replace(role=SPEED, why="--speed-channel")
    if not (signals := [column for column in found.values() if column.used or column.name == chosen]):
        raise InputError(f"has no channel of numbers, only {listed([f'{c.name} ({c.why})' for c in found.values()])}")
    if len(signals) == 1 or (given.rate >= SLOWEST_VIBRATION_RATE if given.rate else given.shaft):
        found |= {column.name: column for column in roles.of_signals(signals, block, given.rate, given.rpm)}
        if chosen and found[chosen].role != VIBRATION:
            found[chosen] = found[chosen]._replace(role=VIBRATION, why="--channel")
    has_vibration = any(column.role == VIBRATION and column.used for column in found.values())
    kept = {VIBRATION} if has_vibration and given.channel != "all" else {VIBRATION, MEASUREMENT, SPEED}
    return [c._replace(used=c.name == chosen if chosen else c.used and c.role in kept) for c in found.values()]


def speed_column(columns: Sequence[Column], given: Given) -> Column | None:
    """The one that was asked for; or else a tachometer, which is the more exact, or the first of the others."""
    found = [
        c for c in columns if c.role == SPEED and not c.used and c.why != "--ignore" and given.speed_channel != "none"
    ]
    return min(found, key=lambda c: (c.why != "--speed-channel", c.unit != "rpm"), default=None)


def left_out(columns: Sequence[Column], given: Given) -> list[str]:
    """A note that names the columns that are no channels, but for those that ``--channel`` passed over."""
    out = [c for c in columns if not c.used and (given.channel is None or c.role not in (VIBRATION, MEASUREMENT))]
    named = [f"{c.name} ({c.why if c.role in (VIBRATION, MEASUREMENT) else c.role})" for c in out]
    return [f"left out {listed(named, 50)}"] if out else []
