"""Finds the separator, the decimal mark and the header of a text table of numbers, from its first lines."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from jfault.data import facts
from jfault.errors import InputError

SPACES = r"\s+"
NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+|\d{1,3}([.,'’ \xa0\u202f]\d{3})+([.,]\d+)?)([eEdD][-+]?\d+)?")  # noqa: RUF001
_DATE = r"\d{1,4}[-/.](\d\d?|[A-Za-z]{3})[-/.]\d{2,4}"
TIME = re.compile(rf"{_DATE}|({_DATE},?[ T_]+|\d+ days? )?\d\d?:\d\d[\d:.,]* ?([AaPp][Mm]|Z|UTC|[-+]\d\d:?\d\d)?")
MISSING = ("", "nan", "-nan", "inf", "-inf", "na", "n/a", "#n/a", "null", "none")
_UNIT = re.compile(r"[(\[].*[)\]]|.*[/%°].*|[mk]?(g|v|a|pa|w|n|nm|m|hz|bar|barg|psi|psig)|(deg ?)?[cfk]|volts?|rpm|-")
_SAMPLE = 24


class Layout(NamedTuple):
    """``start`` is the line of the first samples. Columns with no header are named by their number."""

    separator: str
    decimal: str
    start: int
    names: list[str]
    units: dict[str, str]
    stated: dict[str, str]


def cells(line: str, separator: str) -> list[str]:
    """The cells of a line, without spaces or quotes around them."""
    if separator == SPACES:
        line, separator = " ".join(line.split()), " "
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _shape(row: Sequence[str]) -> str:
    """A letter for each cell: n for a number, d for a date or time, t for text, and a space for a missing value."""
    return "".join(
        "n" if NUMBER.fullmatch(cell) else " " if cell.lower() in MISSING else "d" if TIME.fullmatch(cell) else "t"
        for cell in row
    )


def find_layout(lines: Sequence[str]) -> Layout:
    """The layout that the last of these lines show, since the first may be an instrument's notes."""
    filled = [line for line in lines if re.search(r"\d", line)]
    if not filled:
        raise InputError("has no rows of numbers")
    sample = filled[-min(_SAMPLE, (len(filled) + 1) // 2) :]
    separator = _separator(sample)
    if separator == "," and all(re.fullmatch(r"\s*[-+]?\d+(,\d+([eE][-+]?\d+)?)?\s*", line) for line in sample):
        separator = _comma_or_mark(lines, filled[len(filled) // 4 :])
    rows = [cells(line, separator) for line in sample]
    shapes = [_shape(row).rstrip() for row in rows]
    width = max(length for length, count in Counter(map(len, shapes)).items() if 4 * count >= len(shapes) or count > 2)
    usual = "".join(
        Counter(filter(str.strip, column)).most_common(1)[0][0] if "".join(column).strip() else " "
        for column in zip(*(shape.ljust(width)[:width] for shape in shapes), strict=True)
    )
    if "n" not in usual:
        raise InputError(f"has no rows of numbers; a line reads {sample[-1].strip()[:60]!r}")
    start = _start(lines, separator, usual)
    rows += [cells(line, separator) for line in lines[start : start + 4]]
    names, units, top = _header(lines[:start], separator, usual, max(len(row) for row in rows))
    return Layout(separator, _decimal(rows, separator), start, names, units, _stated(lines[:top]))


def _separator(sample: Sequence[str]) -> str:
    bare = [re.sub(r'"[^"]*"', "0", line).strip(" \r\n") for line in sample]
    spaced = [_shape(line.split()) for line in bare]
    for mark in "\t;|,":
        if 2 * sum(mark in line for line in bare) > len(bare):
            # Tabs may only pad what spaces separate, and commas may be decimal marks between spaces.
            split = [_shape(cells(line, mark)) for line in sample]
            gain = sum(s.count("n") for s in spaced) > sum(s.count("n") for s in split)
            if mark == ",":
                gain = all(len(s) > 1 and "n" in s for s in spaced) and all("t" in s for s in split)
            clean = 2 * sum("t" in shape for shape in spaced) < len(spaced)
            return SPACES if mark in "\t," and gain and clean else mark
    return SPACES


def _comma_or_mark(lines: Sequence[str], numeric: Sequence[str]) -> str:
    """Whether lines such as ``0,25`` are two columns of whole numbers or one with a decimal comma."""
    pairs = [line.strip().partition(",")[::2] for line in numeric]
    if any(re.match(r"[-+]|\d+[.,]", right) or re.fullmatch(r"-?\d+\.\d+", left) for left, right in pairs):
        return ","
    if any(left == "-0" or re.match(r"0\d|\d+[eE]", right) for left, right in pairs):
        return SPACES
    header = [line for line in lines if re.search(r"[^\W\d_]", line)]
    if header:
        return "," if len(cells(header[-1], ",")) == 2 else SPACES
    lefts = [int(left) for left, _ in pairs if left.isdecimal()]
    # Among a hundred decimal fractions, some would start with 0.
    if len(pairs) >= 100 or lefts == sorted(set(lefts)):
        return ","
    raise InputError(f"cannot tell whether {numeric[-1].strip()} is one number or two; add a header row")


def _decimal(rows: Sequence[Sequence[str]], separator: str) -> str:
    numbers = [cell for row in rows for cell in row if NUMBER.fullmatch(cell)]
    # 1,234 and 1.234 could be either. A number with no such doubt decides.
    sure = [cell for cell in numbers if not re.fullmatch(r"[-+]?[1-9]\d{0,2}([.,]\d{3})", cell)]
    for evidence in (sure, [] if separator == "," else numbers):
        last = Counter(
            marks[-1] for cell in evidence if (marks := re.findall(r"[.,]", cell)) and marks.count(marks[-1]) == 1
        )
        if last:
            return "," if last[","] > last["."] else "."
    return "."


def _start(lines: Sequence[str], separator: str, usual: str) -> int:
    """The first line of the first run of three that look like the usual row."""
    expected = [position for position, kind in enumerate(usual) if kind in "nd"]

    def is_data(row: list[str]) -> bool:
        shape = _shape(row)
        agree = sum(shape[position : position + 1] == usual[position] for position in expected)
        wrong = sum(shape[position : position + 1] not in (usual[position], " ", "") for position in expected)
        if not agree:
            return not wrong and any(row)  # a row of NaN
        # A header may have numbers for names, and a row of data may have words for a few failed readings.
        measured = any(re.search(r"[.,:]\d", row[position]) for position in expected if position < len(row))
        return (
            2 * len(row) > len(usual)
            and len(shape.rstrip()) <= 2 * len(usual)
            and (not wrong or (measured and (agree > wrong or shape[0] == usual[0] == "d")))
        )

    run: list[int] = []
    for number, line in enumerate(lines):
        row = cells(line, separator)
        if not any(row):
            continue
        counting = [str(count) for count in range(len(row))]
        # The header that pandas writes for columns with no names.
        default = not run and ((row == counting and len(row) > 2) or row == ["", *counting[:-1]])
        if is_data(row) and not default:
            run.append(number)
        elif not (run and _is_failed_reading(lines, run[0])):
            run = []
        if len(run) == 3:
            break
    if not run:
        raise InputError("has no rows of numbers")
    return run[0]


def _is_failed_reading(lines: Sequence[str], first: int) -> bool:
    """Whether text below this line of numbers is a bad row and not the header: the numbers look like measurements."""
    return bool(re.search(r"\d[.,]\d*[1-9]", lines[first])) and not TIME.search(lines[first])


def _header(above: Sequence[str], separator: str, usual: str, width: int) -> tuple[list[str], dict[str, str], int]:
    """The names and the units of ``width`` columns, and the line on which the header starts."""
    candidates = [(n, line.strip("\r\n")) for n, line in enumerate(above) if re.search(r"[^\W_]|%", line)]
    names: list[str] = []
    units: list[str] = []
    top = len(above)
    for number, line in reversed(candidates[-3:]):
        row = _names(re.sub(r"^\s*(#+ *|%+ +|//+ *)(?=[^,;\t ])", "", line), separator, usual)
        if row is None:
            break
        names, units, top = row, names, number
        filled = [facts.fold(cell) for cell in row if cell]
        if 2 * sum(bool(_UNIT.fullmatch(cell)) or cell in facts.SECONDS for cell in filled) <= len(filled):
            break
    if names and [name for name in names if name] == [str(n) for n in range(sum(map(bool, names)))]:
        names = [name or "index" for name in names[: len(usual)]]
    names = [" ".join(name.split()) or str(number) for number, name in enumerate((names + [""] * width)[:width])]
    seen: Counter[str] = Counter()
    for number, name in enumerate(names):
        names[number] = f"{name}.{seen[name]}" if seen[name] else name
        seen[name] += 1
    return names, dict(zip(names, units, strict=False)), top


def _names(line: str, separator: str, usual: str) -> list[str] | None:
    """The line as a row of names for the usual columns, or None if it is a note."""
    stated = _stated([line])
    if any(facts.named(name) for name in stated) or (len(usual) <= 2 and re.search(r"\w\s*(:\s|=)", line)):
        return None
    ways = [cells(line, separator)]
    if separator == SPACES:  # names with spaces in them, and headers written by hand above such columns
        glued = re.findall(r"[^\s(\[]+(?:\s*[(\[][^)\]]*[)\]])?", line)
        ways = [cells(line, "\t"), re.split(r"\s{2,}", line.strip()), cells(line, ","), glued, *ways, [line.strip()]]
    for row in ways:
        filled = len(_shape(["x" if cell else "" for cell in row]).rstrip())
        if len(row) == len(usual) == filled or (len(row) >= len(usual) and 2 * sum(map(bool, row)) > len(usual)):
            if filled == len(usual) or separator != SPACES:
                return row
        elif len(row) == len(usual) == 2 and row[1]:
            return row
    # R names no index column, and a timestamp between spaces is two columns under one name.
    short = next((row for row in ways if len(row) == len(usual) - 1 and (len(row) > 1 or usual[0] == "t")), None)
    return ["index", *short] if short and all(short) else None


def _stated(lines: Sequence[str]) -> dict[str, str]:
    """The ``name: value`` pairs in an instrument's notes."""
    pair = r"([^\W\d][^:=,;\t\"]*?)[\s\"]*[:=,;\t ][\s\":=,;]*([-+]?\d[\d.,]*(?:[eE][-+]?\d+)?)[\s\",;]*([A-Za-z/μµ]*)"
    stated: dict[str, str] = {}
    for line in lines:
        for name, number, unit in re.findall(pair, line[:1000]):
            known = facts.fold(unit) in facts.HERTZ | facts.RPM | facts.SECONDS
            stated.setdefault(name, f"{number.rstrip(',.')} {unit if known else ''}".strip())
    return stated
