"""Manifests: tables with a row for each file, folder or pattern, and what is known of it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from jfault.data import facts
from jfault.data.readers import SUFFIXES, WORKBOOKS
from jfault.data.readers.cells import SUMMARY
from jfault.data.sheets import read_sheet
from jfault.errors import InputError

ORDER_COLUMNS = ("bpfo", "bpfi", "bsf", "ftf")
# The columns that only a route uses.
REGISTER_COLUMNS = ("machine", "point", "time", "repaired", "model")
_COLUMNS = {
    name: column
    for column, names in {
        "path": "path paths file files filename filepath relativepath",
        "label": "label labels class fault",
        "rate": "rate",
        "rpm": "speed",
        "bearing": "bearing bearingtype",
        "geometry": "geometry",
        "channel": "channel",
        "onset": "onset",
        "end": "end",
        "unit": "unit units",
        "sensitivity": "sensitivity",
        "bearings": "bearings",
        "iso": "iso isoclass isogroup",
        "mains": "mains mainshz",
        "time_column": "timecolumn",
        "speed_channel": "speedchannel",
        "ignore": "ignore",
        "machine": "machine machinename asset equipment",
        "point": "point measurementpoint measuringpoint location position",
        "time": "time date datetime timestamp measured",
        "repaired": "repaired repair repairs",
        "model": "model",
        **{order: order for order in ORDER_COLUMNS},
    }.items()
    for name in names.split()
}
_BLANKS = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "?")
_TYPED = (".csv", ".tsv", ".txt", *WORKBOOKS)


class Row(NamedTuple):
    """A file, and its cells that are not blank: as arguments of `jfault.read`, and those of `REGISTER_COLUMNS`.

    ``fault`` says what is wrong with them, if anything.
    """

    path: str
    facts: dict[str, Any]
    fault: str | None
    register: dict[str, str]


def _column(heading: str) -> tuple[str, str]:
    """The column that a heading means, or none, and the unit that it states."""
    if stated := re.fullmatch(r"(?i)\s*sensitivity\W+(\w+/.+?)[)\]]?\s*", heading):
        return "sensitivity", stated[1]
    fact, unit = facts.named(heading) or ("", "")
    if fact in ("rate", "rpm"):
        return fact, "" if facts.fold(heading) == "rpm" else unit
    return _COLUMNS.get("".join(facts.words(heading)), ""), ""


def _is_header(row: Sequence[str]) -> bool:
    return any(_column(cell)[0] == "path" for cell in row)


def is_manifest(path: Path) -> bool:
    """Whether a file lists other files, or is at least named as if it did."""
    if path.suffix.lower() not in _TYPED or not os.path.isfile(path):
        return False
    if path.stem.lower() == "manifest":
        return True
    try:
        with path.open("rb") as file:
            head = file.read(4096).replace(b"\0", b"")
    except OSError:
        return False
    if path.suffix.lower() not in WORKBOOKS and not re.search(rb"(?i)path|file", head):
        return False  # the quick answer for a recording
    try:
        header, rows, _ = read_sheet(path, _is_header, most=40)
    except InputError:  # a faulty manifest is known by its headings, so that its fault is told as a manifest's
        headings = {_column(cell)[0] for cell in re.split(r"[,;\t]", head.decode(errors="replace").partition("\n")[0])}
        return "path" in headings and len(headings - {"", *REGISTER_COLUMNS}) > 1
    if not _is_header(header):
        return False
    if "verdict" in header:  # the results of an earlier diagnosis
        return True
    # An instrument's notes may have a line "File name, ..." too, but what stands below it names no files.
    position = [_column(cell)[0] for cell in header].index("path")
    cells = [row[position] for row in rows]
    named = [c.lower().endswith((*SUFFIXES, "*", "/", "\\")) or (c and os.path.exists(path.parent / c)) for c in cells]
    return 2 * sum(map(bool, named)) >= len(named)


def rows(path: str | os.PathLike[str]) -> list[Row]:
    """The rows of a manifest, with their paths resolved against its folder."""
    sheet = read_sheet(path, _is_header)
    columns: dict[str, tuple[int, str]] = {}
    # A heading with the column's own name outranks another spelling: `label` is used before `fault`.
    for position, heading in sorted(enumerate(sheet.header), key=lambda h: facts.fold(h[1]) != _column(h[1])[0]):
        column, unit = _column(heading)
        if column in columns.keys() - REGISTER_COLUMNS and facts.fold(heading) == facts.fold(
            sheet.header[columns[column][0]]
        ):
            raise InputError(f"{path}: has two columns named {heading}")
        if column:
            columns.setdefault(column, (position, unit))
    dated = [i for i, heading in enumerate(sheet.header) if facts.fold(heading) in ("date", "time")]
    if "path" not in columns:
        raise InputError(f"{path}: a manifest needs a column named path; its first row is {', '.join(sheet.header)}")
    if not sheet.rows:
        raise InputError(f"{path}: lists no files")
    found, home = [], Path(path).expanduser().parent
    for line, row in zip(sheet.lines, sheet.rows, strict=True):
        if line == sheet.lines[0] and not row[columns["path"][0]] and not re.search(r"\d", "".join(row)):
            for column in columns.keys() & {"rate", "rpm"}:  # a row of units
                position, unit = columns[column]
                columns[column] = position, _column(f"{column} {row[position]}")[1] or unit
            continue
        if SUMMARY.fullmatch(next(filter(None, row))) and "." not in row[columns["path"][0]]:
            continue
        cells: dict[str, Any] = {
            column: row[position] + (f" {unit}" if unit and row[position][-1:].isdigit() else "")
            for column, (position, unit) in columns.items()
            if column == "label" or facts.fold(row[position]) not in _BLANKS
        }
        file, orders = cells.pop("path", None), [cells.pop(order, None) for order in ORDER_COLUMNS]
        fault = None if file else f"line {line} has no path"
        if all(orders):
            cells["orders"] = orders
        elif any(orders):
            absent = [name for name, order in zip(ORDER_COLUMNS, orders, strict=True) if not order]
            fault = f"line {line} of {path} has no {' or '.join(absent)}; give all four orders, or none"
        # A column of bearings holds designations, unless it names the user's own table of them.
        if (listed := cells.pop("bearings", "")).lower().endswith(_TYPED):
            cells["bearings"] = _resolve(home, listed)
        elif listed:
            cells.setdefault("bearing", listed)
        # Numbers say more exactly what the bearing is than its designation, which may not be in the catalogue.
        for way in [way for way in ("orders", "geometry", "bearing") if way in cells][1:]:
            del cells[way]
        register = {column: cells.pop(column) for column in REGISTER_COLUMNS if column in cells}
        if len(dated) == 2 and "time" in register:  # The day and the time of day have a column each.
            register["time"] = " ".join(row[i] for i in sorted(dated, key=lambda i: facts.fold(sheet.header[i])))
        if register.get("model", "pretrained") != "pretrained":
            register["model"] = _resolve(home, register["model"])
        found.append(Row(_resolve(home, file) if file else os.fspath(path), cells, fault, register))
    return found


def _resolve(folder: Path, cell: str) -> str:
    """A path as it is written, or else as Windows would take it: with backslashes, and in any case."""
    cell = cell.strip('"')
    if os.path.exists(plain := folder / os.path.expanduser(cell)):
        return str(plain)
    if PureWindowsPath(cell).drive:
        return cell
    path = folder
    for part in Path(cell.replace("\\", "/")).parts:
        if not os.path.exists(path / part) and os.path.isdir(path):
            alike = [name for name in os.listdir(path) if facts.fold(name) == facts.fold(part)]
            part = alike[0] if len(alike) == 1 else part
        path /= part
    return str(path)
