"""Finds the separator, the decimal mark and the first and last rows of a text table of numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from jfault.data.readers.cells import NUMBER, SPACES, SUMMARY, cells, separator_of, shape
from jfault.data.readers.contents import check_size
from jfault.data.readers.header import Header, find_header, stated
from jfault.errors import InputError

_SAMPLE = 24
_STATES = re.compile(r"(?i)gain|scale|offset|range|sens|unit|rate|freq|sampl|fs|dt|rpm|speed|channel|count|points")


class Layout(NamedTuple):
    """``start`` is the line of the first samples, and ``usual`` the `shape` of their rows."""

    separator: str
    decimal: str
    start: int
    usual: str
    header: Header


def find_layout(lines: Sequence[str], separator: str | None = None) -> Layout:
    """The layout that the last of a file's first lines show, since the first may be an instrument's notes."""
    filled = [line for line in lines if re.search(r"\d", line)]
    if not filled:
        raise InputError("has no rows of numbers")
    sample = filled[-min(_SAMPLE, (len(filled) + 1) // 2) :]
    separator = separator or _separator(sample)
    check_size(0, len(cells(sample[-1], separator)))
    pair = re.compile(r"\s*[-+]?\d+(,\d+([eE][-+]?\d+)?)?\s*")
    if separator == "," and all(pair.fullmatch(line) for line in sample if line.lstrip()[0] in "+-0123456789"):
        separator = _comma_or_mark(lines, pair)
    rows = [cells(line, separator) for line in sample]
    shapes = [shape(row).rstrip() for row in rows]
    widths = Counter(map(len, shapes))
    width = max(length for length, count in widths.items() if 2 * count >= max(widths.values()))
    usual = "".join(
        max("ndt", key=column.count) if 4 * column.count(" ") <= 3 * len(column) else " "
        for column in zip(*(one.ljust(width)[:width] for one in shapes), strict=True)
    )
    if "n" not in usual or (separator == SPACES and usual.count("t") > usual.count("n") + usual.count("d")):
        raise InputError(f"has no rows of numbers; a line reads {sample[-1].strip()[:60]!r}")
    start = _start(lines, separator, usual)
    rows += [cells(line, separator) for line in lines[start : start + 4]]
    rows = [row for row in rows if _is_data(row, usual)]
    # An oscilloscope may write its notes beside the first samples, in columns that are empty further down.
    beside = [",".join(cells(line, separator)[:2]) for line in lines[start : start + 40] if usual.startswith("  ")]
    header = find_header(lines[:start], separator, usual, max(map(len, rows)))
    header.stated.update(stated(beside))
    return Layout(separator, _decimal(rows, separator), "".join(lines[:start]).count("\n"), usual, header)


def footer(lines: Sequence[str], layout: Layout) -> int:
    """How many of a file's last lines are no samples, such as totals. A last row that stops halfway is refused."""
    last = cells(lines[-1], layout.separator)
    if not lines[-1].endswith(("\n", "\r")) and re.match(r'\s*"?[-+\d]', lines[-1]):
        stump = shape(last[-1:]) == "t" and re.fullmatch(r"[-+\d.,]*[eE]?[-+]?", last[-1])
        if stump or len(last) < len(layout.usual):
            raise InputError("is cut off in the middle of its last row")
    for count, line in enumerate(reversed(lines)):
        row = cells(line, layout.separator)
        starts_with_value = shape(row[:1]) in ("n", "d")
        if starts_with_value or (_is_data(row, layout.usual) and not SUMMARY.fullmatch(row[0])):
            return count
    return 0


def _separator(sample: Sequence[str]) -> str:
    mark = separator_of(sample) or SPACES
    if mark in "\t,":  # tabs may only pad what spaces separate, and commas may be decimal marks between spaces
        spaced = [shape(line.split()) for line in sample]
        better = sum(
            "t" not in one and "n" in one and "t" in shape(cells(line, mark))
            for one, line in zip(spaced, sample, strict=True)
        )
        return SPACES if 2 * better > len(sample) else mark
    return mark


def _comma_or_mark(lines: Sequence[str], pair: re.Pattern[str]) -> str:
    """Whether lines such as ``0,25`` are two columns of whole numbers or one with a decimal comma."""
    numeric = [number for number, line in enumerate(lines) if pair.fullmatch(line)]
    body = "".join(lines[numeric[0] :]) if numeric else ""
    if not numeric or re.search(r"\d,[-+ ]|\d\.\d", body):
        return ","
    if re.search(r"-0,|,0\d|,\d+[eE]", body):
        return SPACES
    if header := [line for line in lines[: numeric[0]] if line.strip()]:
        return "," if len(cells(header[-1], ",")) == 2 else SPACES
    lefts = [int(lines[number].partition(",")[0]) for number in numeric]
    # Among a hundred decimal fractions, some would start with 0. Or the left one counts the rows.
    if len(lefts) >= 100 or lefts == sorted(set(lefts)):
        return ","
    raise InputError(f"cannot tell whether {lines[numeric[-1]].strip()} is one number or two; add a header row")


def _decimal(rows: Sequence[Sequence[str]], separator: str) -> str:
    numbers = [cell for row in rows for cell in row if NUMBER.fullmatch(cell)]
    # 1,234 and 1.234 could be either, so the numbers that leave no such doubt decide first.
    sure = [cell for cell in numbers if not re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell)]
    for evidence in (sure, [] if separator == "," else numbers):
        marks = [re.findall(r"[.,]", cell) for cell in evidence]
        if last := Counter(found[-1] for found in marks if found and found.count(found[-1]) == 1):
            return "," if last[","] > last["."] else "."
    return "."


def _is_measured(row: Sequence[str]) -> bool:
    return any(NUMBER.fullmatch(cell) and re.search(r"[.,]\d*[1-9]", cell) for cell in row)


def _is_data(row: Sequence[str], usual: str) -> bool:
    own = shape(row)
    pairs = [(kind, wanted) for kind, wanted in zip(own, usual, strict=False) if wanted in "nd" and kind != " "]
    if not pairs:
        return any(row) and not own.strip()  # a row of NaN
    if 2 * len(row) <= len(usual) or len(own.rstrip()) > 2 * len(usual):
        return False
    if own[0] == "t" != usual[0] and not usual.startswith("  "):  # a note such as Gain,1.5, or a spoilt number
        return bool(re.search(r"\d[.,]\d", row[0])) and own[1:].rstrip() == usual[1:] != ""
    # A header may have numbers for names, and a row of samples may have words for a few failed readings.
    return all(kind == wanted for kind, wanted in pairs) or (
        pairs[0][0] == pairs[0][1] and (_is_measured(row) or usual[0] == "d")
    )


def _start(lines: Sequence[str], separator: str, usual: str) -> int:
    """The first line of the first run of three that look like the usual row."""
    run: list[int] = []
    for number, line in enumerate(lines):
        row = cells(line, separator)
        if not any(row):
            continue
        counting = [str(count) for count in range(len(row) + 1)]
        # The headers that programs write for columns with no names.
        default = not run and ((row in (counting[:-1], counting[1:]) and len(row) > 2) or row == ["", *counting[:-2]])
        if _is_data(row, usual) and not default:
            run.append(number)
        elif run and not _is_measured(cells(lines[run[0]], separator)):
            run = []  # those were numbers in the notes; below a measurement, this would be a bad row
        if len(run) == 3:
            break
    if not run:
        raise InputError("has no rows of numbers")
    # Between a full header and the samples, a row that is half numbers is the first of them, with a spoilt cell.
    if run[0] >= 2 and not any(map(_STATES.search, stated(lines[run[0] - 1 : run[0]]))):
        header, first = (shape(cells(line, separator)).rstrip() for line in lines[run[0] - 2 : run[0]])
        sound = sum(kind == wanted != "t" for kind, wanted in zip(first, usual, strict=False))
        if header == "t" * len(first) and 2 * sound >= len(usual) == len(first):
            return run[0] - 1
    return run[0]
