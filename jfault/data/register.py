"""A manifest as the register of a plant's machines: each point of measurement, with its files and its repairs."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Unpack

from jfault.data import dates, sources
from jfault.data.facts import Facts, fold
from jfault.data.sources import Entry
from jfault.errors import InputError

_YES, _NO = ("yes", "y", "true", "1", "x"), ("no", "n", "false", "0")


class Visit(NamedTuple):
    """One file of a point.

    Attributes:
        stated: the time in its row of the manifest.
        named: the date in its path; or what is wrong with that, which matters only if nothing else gives the time.
        repaired: whether its row says that it is the first after a repair.
    """

    entry: Entry
    stated: datetime | None
    named: datetime | str | None
    repaired: bool


@dataclass
class Place:
    """A point of a machine, where a sensor is put on each round. ``model`` is the folder of its trained model."""

    machine: str
    point: str
    visits: list[Visit] = field(default_factory=list)
    repairs: set[datetime] = field(default_factory=set)
    model: str | None = None


def _inside(path: str, home: Path) -> Path:
    """Without the manifest's own folder, whose name says nothing of when a file was measured."""
    whole = Path(os.path.abspath(path))
    return whole.relative_to(
        next(folder for folder in (home, *home.parents, Path(whole.anchor)) if whole.is_relative_to(folder))
    )


def _place(machine: str, point: str, entries: Sequence[Entry], home: Path, in_cells: bool | None) -> Place:
    place, seen = Place(machine, point), set()
    paths = [_inside(entry.path, home) for entry in entries]
    in_paths = dates.day_first(path.as_posix() for path in paths)
    for entry, path in zip(entries, paths, strict=True):
        time, repaired = entry.register.get("time"), entry.register.get("repaired", "no")
        if fold(repaired) not in (*_YES, *_NO):
            place.repairs.update(
                dates.of_cell(cell.strip(), in_cells) for cell in re.split(r"[;|]|,(?= *\d+[-./])", repaired)
            )
        place.model = entry.register.get("model", place.model)
        if (same := (os.path.abspath(entry.path), entry.facts.get("channel"), time)) in seen:
            continue
        seen.add(same)
        try:
            named: datetime | str | None = dates.of_path(path, in_paths)
        except InputError as error:
            named = str(error)
        place.visits.append(
            Visit(entry, dates.of_cell(time, in_cells) if time else None, named, fold(repaired) in _YES)
        )
    if all(visit.repaired for visit in place.visits) and len(place.visits) > 1:
        raise InputError("repaired needs the date of the repair, as YYYY-MM-DD")
    return place


def places(manifest: str | os.PathLike[str], **facts: Unpack[Facts]) -> list[Place]:
    """The points that a manifest lists, in its order. Rows with one machine and one point belong together."""
    grouped: dict[tuple[str, str], list[Entry]] = {}
    entries = sources.listed(manifest, **facts)
    for entry in entries:
        if "machine" not in entry.register:
            raise InputError(f"{manifest}: each row needs its machine, in a column of that name; {entry.path} has none")
        named = {"point": str(entry.facts.get("channel", "1"))} | entry.register
        grouped.setdefault((fold(named["machine"]), fold(named["point"])), []).append(replace(entry, register=named))
    home, machines, found = Path(os.path.abspath(Path(manifest).expanduser())).parent, dict[str, str](), []
    order = dates.day_first({entry.register.get(name, "") for entry in entries for name in ("time", "repaired")})
    for (machine, _), own in grouped.items():
        names = machines.setdefault(machine, own[0].register["machine"]), own[0].register["point"]
        try:
            found.append(_place(*names, own, home, order))
        except InputError as error:
            raise InputError(f"{manifest}: {names[0]}, point {names[1]}: {error}") from None
    return found
