"""DATA, in every form that a user gives it, as a list of recordings that are read one at a time."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Unpack

from jfault.data import facts as parse, manifest, units
from jfault.data.facts import Facts
from jfault.data.read import Readable, is_frame, name_of, read
from jfault.data.recording import Recording
from jfault.errors import InputError

Data = Readable | Iterable[Readable]

_BEARING = ("bearing", "geometry", "orders")
_CLUTTER = re.compile(
    r"(?i)[.~].*|__\w+|thumbs\.db|(readme|read me|licen[cs]e|changelog|notes?|info|attributes|descriptions)(\.\w+)?"
    r"|.*(~|\.(md|rst|pdf|docx?|pptx?|rtf|odt|html?|png|jpe?g|gif|svg|bmp|tiff?|fig|mp4|mov|json|ya?ml|toml|xml|ini|cfg"
    r"|log|py|ipynb|m|r|sh|bat|zip|7z|rar|tar|tar\.gz|tgz|bak|tmp|lnk|url|md5|sha256|tdms_index))"
)


@dataclass(frozen=True)
class Entry:
    """A recording that has not been read yet.

    Attributes:
        source: its path, or the Recording or DataFrame itself.
        label: its class, or None.
        facts: the other arguments of `jfault.read`.
        fault: what is wrong with its row of the manifest, which `read` raises.
        register: that row's machine, point, time, repaired and model.
        events: the onset and end of every event in its file, if it stands for just one of them.
    """

    source: Readable
    label: str | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    fault: str | None = None
    register: dict[str, str] = field(default_factory=dict)
    events: tuple[tuple[Any, Any], ...] = ()

    @property
    def path(self) -> str:
        """The file, or the Recording's name."""
        return name_of(self.source)

    def read(self) -> Recording:
        """The recording, or an InputError that concerns this entry alone."""
        if self.fault:
            raise InputError(f"{self.path}: {self.fault}")
        recording = read(self.source, label=self.label, **self.facts)
        return _own_part(recording, self.events) if self.events else recording


def _own_part(recording: Recording, events: Iterable[tuple[Any, Any]]) -> Recording:
    """From the end of the event before to the end of its own. An event with no end lasts until the next."""
    placed = [read(recording.replace(onset=None, end=None), onset=onset, end=end) for onset, end in events]
    placed.sort(key=lambda event: event.onset or 0)
    cuts = [0, *(min(a.end or len(a), b.onset or 0) for a, b in pairwise(placed)), len(recording)]
    number = [event.onset for event in placed].index(recording.onset)
    if cuts[number + 1] <= (recording.onset or 0):
        raise InputError(f"{recording.name}: two events begin at row {recording.onset}")
    return recording.cut(cuts[number], cuts[number + 1])


def one_event_each(found: Iterable[Entry]) -> list[Entry]:
    """Where several entries give onsets in one file, each gets its own part: the other events are not normal."""
    found, events = list(found), defaultdict(set)

    def place(entry: Entry) -> object:
        is_event = "onset" in entry.facts and isinstance(entry.source, str | os.PathLike)
        return (entry.path, entry.facts.get("channel")) if is_event else None

    for entry in filter(place, found):
        events[place(entry)].add((entry.facts["onset"], entry.facts.get("end")))
    return [replace(e, events=tuple(events[place(e)])) if len(events[place(e)]) > 1 else e for e in found]


def check(rate: Any = None, rpm: Any = None, **facts: Any) -> None:
    """Raise an InputError for a fact that could be right for no file."""
    if rate is not None:
        parse.quantity("rate (--rate)", rate, parse.HERTZ)
    if facts.get("iso") is not None:
        parse.iso_class(facts["iso"])
    if rpm is not None and not parse.speed_range(rpm):
        parse.quantity("speed (--rpm)", rpm, parse.RPM)
    parse.bearings_of(*(facts.get(way) for way in (*_BEARING, "bearings")))
    for fact, parsed in (("unit", units.of_vibration), ("sensitivity", units.sensitivity)):
        if facts.get(fact) is not None:
            parsed(facts[fact])
    if unknown := facts.keys() - Facts.__annotations__:
        raise InputError(f"there is no fact {', '.join(sorted(unknown))}; give {', '.join(Facts.__annotations__)}")


def entries(data: Data, **facts: Unpack[Facts]) -> list[Entry]:
    """The recordings of a manifest, a folder or a file, or of a sequence of those or of Recordings, in order.

    ``facts`` are those of `jfault.read`. They fill in what a manifest's row or a Recording leaves open.

    A folder is searched to any depth, in natural order. Hidden files, READMEs, documents, pictures, scripts, archives,
    logs and lists of other files are passed over. If it has a manifest of its own, the files that this omits follow
    its rows. A manifest's title rows and empty rows are ignored.
    """
    check(**facts)
    sources = [data] if isinstance(data, str | os.PathLike | Recording) or is_frame(data) else data
    return _finish([entry for source in sources for entry in _expand(source)], facts)


def listed(path: str | os.PathLike[str], **facts: Unpack[Facts]) -> list[Entry]:
    """As `entries`, for a file that must be a manifest."""
    check(**facts)
    return _finish(_rows(path), facts)


def recordings(data: Data, **facts: Unpack[Facts]) -> list[Recording]:
    """Read all of `entries`. One error names every file that cannot be read."""
    found, failures = [], []
    for entry in one_event_each(entries(data, **facts)):
        try:
            found.append(entry.read())
        except InputError as error:
            failures.append(str(error))
    if failures:
        raise InputError("\n".join(failures[:10] + [f"and {len(failures) - 10} more files"] * (len(failures) > 10)))
    return found


def _finish(found: list[Entry], given: Facts) -> list[Entry]:
    """Give each class one spelling, and each entry the options that its own facts leave room for."""
    options = {name: value for name, value in given.items() if value is not None}
    labels = [entry.label or parse.class_label(options.get("label")) for entry in found]
    spelling = parse.spellings(labels)
    finished = []
    for entry, label in zip(found, labels, strict=True):
        own = {"label", *entry.facts}
        if isinstance(entry.source, Recording):
            stated = ("rate", "rpm", "orders", "onset", "end", "iso")
            own |= {fact for fact in stated if getattr(entry.source, fact) is not None}
        if own.intersection(_BEARING):
            own.update(_BEARING)
        rest = {name: value for name, value in options.items() if name not in own}
        finished.append(replace(entry, label=spelling[label], facts=rest | entry.facts))
    return finished


def _expand(source: Readable) -> list[Entry]:
    if is_frame(source):
        return [Entry(source)]
    if isinstance(source, Recording):
        return [Entry(source, parse.class_label(source.label))]
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"cannot read a {type(source).__name__}; give paths, DataFrames or Recording(samples, rate=...)"
        )
    path = Path(source).expanduser()
    if os.path.isdir(path):
        return _folder(path)
    return _rows(source) if manifest.is_manifest(path) else [Entry(os.fspath(source))]


def _rows(path: str | os.PathLike[str]) -> list[Entry]:
    found = []
    for named, cells, fault, register in manifest.rows(path):
        entry = Entry(named, parse.class_label(cells.pop("label", None)), cells, fault, register)
        if fault or os.path.isfile(named) or not (os.path.isdir(named) or re.search(r"[*?]|\[.+\]", named)):
            found.append(entry)
        else:
            files = [replace(entry, source=str(file)) for file in _matches(named, Path(path).expanduser().parent)]
            found += files or [replace(entry, fault="matches no recording")]
    return found


def _matches(named: str, home: Path) -> list[Path]:
    """The recordings in a folder, or those that a pattern matches. The manifest's ``home`` is no pattern."""
    pattern = os.path.relpath(named, home) if Path(named).is_relative_to(home) else named
    matched = (
        [Path(named)] if os.path.isdir(named) else [home / m for m in glob.glob(pattern, root_dir=home, recursive=True)]
    )
    files = {f for m in matched for f in (_walk(m, {m.resolve()}) if m.is_dir() else [m])}
    wanted = (f for f in files if not _CLUTTER.fullmatch(f.name) or f.suffix == Path(named).suffix)
    return sorted((file for file in sorted(wanted) if not manifest.is_manifest(file)), key=_natural)


def _natural(path: Path) -> list[Any]:
    """The order in which 2.csv comes before 10.csv."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", str(path).casefold()))]


def _folder(folder: Path) -> list[Entry]:
    """Every recording below a folder. Its subfolder is its class, unless the folder's own manifest gives labels."""
    files = list(_walk(folder, {folder.resolve()}))
    lists = {file for file in files if manifest.is_manifest(file)}
    own = next(
        (file for file in files if file in lists and file.parent == folder and file.stem.lower() == "manifest"), None
    )
    described = _rows(own) if own else []
    labelled = own is not None and any("label" in row.facts for row in manifest.rows(own))

    def subfolder(file: str | Path) -> str | None:
        inside = Path(file).relative_to(folder).parts if Path(file).is_relative_to(folder) else ()
        return parse.class_label(inside[0]) if len(inside) > 1 and inside[0] != ".." and not labelled else None

    seen = {os.path.realpath(entry.path) for entry in described}
    found = [replace(entry, label=entry.label or subfolder(entry.path)) for entry in described]
    found += [Entry(str(f), subfolder(f)) for f in files if f not in lists and os.path.realpath(f) not in seen]
    if not found:
        raise InputError(f"{folder}: has no recordings (hidden files, documents, pictures and logs are passed over)")
    return found


def _walk(folder: Path, above: set[Path]) -> Iterator[Path]:
    """The files below a folder that may be recordings, in natural order."""
    try:
        children = sorted(sorted(folder.iterdir()), key=_natural)
    except PermissionError:
        raise InputError(f"{folder}: permission denied") from None
    for child in children:
        if not child.is_dir():
            if not _CLUTTER.fullmatch(child.name):
                yield child
        elif not child.name.startswith((".", "__")) and child.resolve() not in above:
            yield from _walk(child, above | {child.resolve()})
