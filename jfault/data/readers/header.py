"""The lines above a text table's samples: names, units, and an instrument's notes."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from jfault.data import facts
from jfault.data.readers.cells import SPACES, cells, shape

_UNIT = re.compile(r"[(\[].*[)\]]|\S{0,4}[/%°]\S{0,4}|[mk]?(g|v|pa|nm|hz|barg?|psig?)|mm|ma|kw|deg ?[cf]?|volts?|rpm")
_PAIR = re.compile(
    r"([^\W\d][^:=,;\t\"]*?)[\s\"]*[:=,;\t ][\s\":=,;]*"  # a name, and what parts it from its value
    r"([-+]?(?:\d{1,3}(?:[ ']\d{3})+\b|\d[\d.,]*)(?:[eE][-+]?\d+)?)"
    r"(?:[\s\",;(\[]*+([A-Za-z/μµ]++)(?!\s*[:=]))?"  # a unit, unless it is the next name
)
_UNIT_NOTE = re.compile(r'(?i)\W*(?:y[ _]?|vertical |engineering )?units?(?:[ _]label)?[\s":=,;]+([^\s",;]+)(.*)')
_MOST_ROWS = 16


class Header(NamedTuple):
    """A column with no name has its number. ``pattern`` matches the lines, which a file of several segments repeats."""

    names: list[str]
    units: dict[str, str]
    stated: dict[str, object]
    pattern: str


def find_header(above: Sequence[str], separator: str, usual: str, width: int) -> Header:
    """The header of ``width`` columns whose rows have the `shape` ``usual``: the lowest row that names them."""
    lines = [line.strip("\r\n") for line in above if re.search(r"[^\W_]|%", line)]
    # A line is known by its first cell, as its values may differ next time; unless the rows start with words too.
    starts = {line if usual[0] == "t" else re.sub(r"^([^\W\d][^,;\t|:=]*[,;\t|:=]).*", r"\1", line) for line in lines}
    pattern = "|".join(re.escape(start) + ".*" * (start not in lines) for start in starts if shape([start]) == "t")
    names: list[str] = []
    units: list[str] = []
    found: dict[str, object] = {}
    table = [cells(line, separator) for line in lines[-2:]]
    # Some oscilloscopes write notes to the right of the names, with their values in the row below.
    if separator != SPACES and re.fullmatch("t+ *,n+ *", ",".join(shape(row[len(usual) :]) for row in table)):
        found |= zip(*(row[len(usual) :] for row in table), strict=False)
        lines[-2:] = (separator.join(row[: len(usual)]) for row in table)
    # Above a line that only says Data, each line starts with a title of its own, which belongs to no column.
    titled = len(usual) > 1 and bool(table) and re.fullmatch(r"(?i)\W*(data|values)\W*", lines[-1])
    for line in reversed(lines[-_MOST_ROWS : len(lines) - bool(titled)]):
        row = _names(re.sub(r"^\s*(#+ *|%+ +|//+ *)(?=[^,;\t ])", "", line), separator, usual)
        if row:
            names, units = row[1:] if titled and any(row[len(usual) :]) else row, names
            lines.remove(line)
        # Above one or two columns, any note could pass for a header, so only the nearest line counts.
        if not _are_units(row) if row else len(usual) <= 2:
            break
    if [name for name in names if name] == [str(number) for number in range(len(names) - 1)]:
        names = [name or "index" for name in names]
    names = [" ".join(name.split()) or str(number) for number, name in enumerate((names + [""] * width)[:width])]
    names = [f"{name}.{before}" if (before := names[:n].count(name)) else name for n, name in enumerate(names)]
    for note in filter(None, map(_UNIT_NOTE.match, lines)):
        if len(each := [note[1], *re.findall(r'[^\s",;]+', note[2])]) == len(usual) - 1 and not units:
            units = ["", *each]
    return Header(names, dict(zip(names, units, strict=False)), found | stated(lines), pattern)


def _are_units(row: Sequence[str]) -> bool:
    filled = [facts.fold(cell) for cell in row if cell]
    sure = [cell for cell in filled if _UNIT.fullmatch(cell) or cell in facts.SECONDS]
    units = [cell for cell in filled if cell in sure or filled.count(cell) > 1 or (sure and len(cell) == 1)]
    return 2 * len(units) >= len(filled)


def _names(line: str, separator: str, usual: str) -> list[str] | None:
    """The line as a row of names for the usual columns, or None if it is a note."""
    if any(map(facts.named, stated([line]))) or (len(usual) <= 2 and re.search(r"\w\s*(:\s|=)", line)):
        return None
    ways = [cells(line, separator)]
    if separator == SPACES:  # names with spaces in them, and headers typed above such columns
        glued = re.findall(r'[^\s(\["]+(?:\s*[(\[][^)\]]*[)\]])?', line)
        ways = [cells(line, "\t"), re.split(r"\s{2,}", line.strip()), cells(line, ","), *ways, glued, [line.strip()]]
    used = [position for position, kind in enumerate(usual) if kind != " "]
    for row in ways:
        if len(row) < len(usual) or (separator == SPACES and any(row[len(usual) :])):
            continue
        # A note has values after its first cell, where a header has at most whole numbers, as in time,101,102.
        values = [cell for cell in row if shape([cell]) in "nd"]
        if values and row[0] and (len(usual) == 2 or not all(map(str.isdecimal, values))):
            return None
        named = [position for position in used if row[position]]
        if 2 * len(named) > len(used) or named == used[1:] != []:
            return row
    # R names no index column, and a timestamp between spaces is two columns under one name.
    short = next((row for row in ways if len(row) == len(usual) - 1 and (len(row) > 1 or usual[0] == "t")), None)
    return ["index", *short] if short and set(shape(short)) == {"t"} else None


def stated(lines: Sequence[str]) -> dict[str, object]:
    """The ``name: value`` pairs in some notes."""
    units = [note[1] for note in map(_UNIT_NOTE.match, lines) if note and not re.search(r"\w", note[2])]
    pairs: dict[str, object] = {"unit": units[0]} if units else {}
    for line in lines:
        for name, number, unit in _PAIR.findall(line[:300]):
            known = len(unit) <= 2 or facts.fold(unit) in facts.HERTZ | facts.RPM | facts.SECONDS
            pairs.setdefault(name, f"{number.rstrip(',.')} {unit if known else ''}".strip())
    return pairs
