"""Small tables that people type, such as manifests and fault descriptions, from text files or workbooks."""

import csv
import os
import zipfile
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from jfault.data.readers import WORKBOOKS
from jfault.data.readers.cells import decoded, separator_of
from jfault.data.readers.contents import blaming, extra
from jfault.errors import InputError

MOST_WORKBOOK_BYTES = 2**28
MOST_UNPACKED_BYTES = 2**31


class Sheet(NamedTuple):
    """Cells as stripped text. Every row is as wide as the header, and ``lines`` has its line number, from 1."""

    header: list[str]
    rows: list[list[str]]
    lines: list[int]


def read_sheet(
    path: str | os.PathLike[str], is_header: Callable[[Sequence[str]], bool] | None = None, most: int | None = None
) -> Sheet:
    """Read a table with commas, semicolons or tabs, or from a workbook, without its titles and empty rows.

    Args:
        path: the file.
        is_header: recognises the header row. By default it is the first that is about as full as the rows below.
        most: read no more than this many lines.
    """
    with blaming(os.fspath(path)):
        tables = [
            [(line, row) for line, row in enumerate(rows, 1) if any(row) and not _is_comment(row)]
            for rows in _tables(Path(path).expanduser(), most)
        ]
        if not any(tables):
            raise InputError("is empty")
        sheets = [_below_header(table, is_header) for table in tables if table]
        sheet = max(sheets, key=lambda sheet: (bool(is_header and is_header(sheet.header)), len(sheet.rows)))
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


def _tables(path: Path, most: int | None) -> list[list[list[str]]]:
    """The rows of each worksheet, or of the text."""
    if path.suffix.lower() in WORKBOOKS:
        return [[list(map(as_text, row)) for row in rows] for rows in worksheets(path, most).values()]
    with path.open("rb") as raw, decoded(raw) as file:
        lines = list(islice(file, most))
    separator = separator_of([line for line in lines if line.strip() and not line.startswith("#")], 1) or ","
    return [[[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]]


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


def worksheets(path: Path, most: int | None = None) -> dict[str, list[list[object]]]:
    """The rows of each visible worksheet, by its title. A formula gives its saved value."""
    unpacked = sum(member.file_size for member in zipfile.ZipFile(path).infolist()) if zipfile.is_zipfile(path) else 0
    if path.stat().st_size > MOST_WORKBOOK_BYTES or unpacked > MOST_UNPACKED_BYTES:
        limit = f"{MOST_WORKBOOK_BYTES // 2**20} MiB, or {MOST_UNPACKED_BYTES // 2**30} GiB unpacked"
        raise InputError(f"is larger than the limit for workbooks, {limit}; save it as CSV")
    calamine = extra("python_calamine", "excel")
    with calamine.CalamineWorkbook.from_path(path) as book:
        titles = [tab.name for tab in book.sheets_metadata if tab.visible == calamine.SheetVisibleEnum.Visible]
        return {
            title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(False, most) for title in titles
        }


def as_text(value: object) -> str:
    """A worksheet's cell as it would be typed, on one line."""
    return repr(value).removesuffix(".0") if isinstance(value, float) else " ".join(str(value).split())
