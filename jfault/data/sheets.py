"""Small tables that people type, such as manifests and fault descriptions, from text files or workbooks."""

import csv
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from jfault.data.readers.contents import blaming, extra
from jfault.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm")
MOST_WORKBOOK_BYTES = 2**28
NOT_TEXT = "is neither UTF-8 text nor in a format that jfault reads; save it as CSV UTF-8 or XLSX"


class Sheet(NamedTuple):
    """Cells as stripped text. Every row is as wide as the header, and ``lines`` has its line number, from 1."""

    header: list[str]
    rows: list[list[str]]
    lines: list[int]


def read_sheet(
    path: str | os.PathLike[str], is_header: Callable[[Sequence[str]], bool] | None = None, most: int | None = None
) -> Sheet:
    """Read a table with commas, semicolons or tabs, or from an XLSX file, without its titles and empty rows.

    Args:
        path: the file.
        is_header: recognises the header row. By default it is the first that is about as full as the rows below.
        most: read no more than this many lines.
    """
    with blaming(os.fspath(path)):
        tables = [
            [(line, row) for line, row in enumerate(rows, 1) if any(row) and not _is_comment(row)]
            for rows in _readings(Path(path).expanduser(), most)
        ]
        if not any(tables):
            raise InputError("is empty")
        sheets = [_below_header(table, is_header) for table in tables if table]
        sheet = max(sheets, key=lambda sheet: (bool(is_header and is_header(sheet.header)), _agreement(sheet)))
        width = len(sheet.header)
        for line, row in zip(sheet.lines, sheet.rows, strict=True):
            if any(row[width:]):
                raise InputError(
                    f"line {line} has {len(row)} cells under {width} headings; put quotes around a cell with a comma"
                )
    rows = [(row + [""] * width)[:width] for row in sheet.rows]
    used = [column for column in range(width) if sheet.header[column] or any(row[column] for row in rows)]
    return Sheet([sheet.header[c] for c in used], [[row[c] for c in used] for row in rows], sheet.lines)


def _is_comment(row: Sequence[str]) -> bool:
    return row[0].startswith(("# ", "```")) and not any(row[1:])


def _readings(path: Path, most: int | None) -> list[list[list[str]]]:
    """The rows of each worksheet, or of the text under each separator."""
    if path.suffix.lower() in WORKBOOKS:
        with worksheets(path) as tabs:
            return [list(islice(rows, most)) for rows in tabs.values()]
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(islice(file, most))
    except UnicodeDecodeError:
        raise InputError(NOT_TEXT) from None
    if any("\0" in line for line in lines):
        raise InputError(NOT_TEXT)
    return [
        [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]
        for separator in ",;\t|"
    ]


def _below_header(table: list[tuple[int, list[str]]], is_header: Callable[[Sequence[str]], bool] | None) -> Sheet:
    rows = [row for _, row in table]
    marked = [number for number, row in enumerate(rows) if is_header and is_header(row)]
    if marked:
        # A title such as "File, rigs.xlsx" may pass for a header too, but the real one is the fullest.
        top = max(marked, key=lambda number: sum(map(bool, rows[number])))
    else:
        reach = [max(column for column, cell in enumerate(row) if cell) for row in rows]
        usual = Counter(reach[len(reach) // 2 :]).most_common(1)[0][0]
        top = next(number for number, last in enumerate(reach) if last >= usual)
    below = [(line, row) for line, row in table[top + 1 :] if row != rows[top]]
    return Sheet(rows[top], [row for _, row in below], [line for line, _ in below])


def _agreement(sheet: Sheet) -> int:
    """How many cells lie in rows as wide as the header, which is highest under the right separator."""
    width = len(sheet.header)
    return (width - 1) * (1 + sum(len(row) == width for row in sheet.rows))


@contextmanager
def worksheets(path: Path) -> Iterator[dict[str, Iterator[list[str]]]]:
    """The visible worksheets by title, each as lazy rows of text. A formula gives its saved value."""
    if path.stat().st_size > MOST_WORKBOOK_BYTES:
        raise InputError(f"is larger than the limit for workbooks, {MOST_WORKBOOK_BYTES // 2**20} MiB; save it as CSV")

    def rows(tab: Any) -> Iterator[list[str]]:
        tab.reset_dimensions()  # some programs state a wrong size
        return ([_text(value) for value in row] for row in tab.iter_rows(values_only=True))

    with closing(extra("openpyxl", "excel").load_workbook(path, read_only=True, data_only=True)) as book:
        yield {tab.title: rows(tab) for tab in book.worksheets if tab.sheet_state == "visible"}


def _text(value: Any) -> str:
    return "" if value is None else repr(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()
