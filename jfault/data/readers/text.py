"""Tables of numbers in text files and workbooks."""

from __future__ import annotations

import csv
import gzip
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from jfault.data import sheets
from jfault.data.readers.contents import BLOCK_ROWS, WIDEST_TABLE, Block, Contents, lies_along_rows, numbered, spans
from jfault.data.readers.frames import Converter
from jfault.data.readers.layout import SPACES, Layout, cells, find_layout
from jfault.errors import InputError

HEAD_LINES = 1000
_LONGEST_FOOTER = 50

Opener = Callable[[], IO[bytes]]


def text(path: Path, channel: object) -> Contents:
    """CSV and its relatives, plain or gzipped."""
    if path.suffix.lower() == ".gz":
        return _table(partial(gzip.open, path), [], ends_mid_line=False)  # type: ignore[arg-type]
    with path.open("rb") as file:
        file.seek(-1, io.SEEK_END)
        ends_mid_line = file.read(1) not in b"\r\n"
    return _table(partial(path.open, "rb"), [], ends_mid_line)


def workbook(path: Path, channel: object) -> Contents:
    """The worksheet with the most rows, read as if it had been saved as text."""
    with sheets.worksheets(path) as tabs:
        filled = {title: rows for title, lazy in tabs.items() if any(map(any, rows := list(lazy)))}
    if not filled:
        raise InputError("is empty, with no cells")
    title = max(filled, key=lambda title: len(filled[title]))
    saved = io.StringIO()
    csv.writer(saved, delimiter=";").writerows([" ".join(cell.split()) for cell in row] + [""] for row in filled[title])
    notes = [f"read the worksheet {title}, the longest of {', '.join(filled)}"] if len(filled) > 1 else []
    return _table(partial(io.BytesIO, saved.getvalue().encode()), notes, ends_mid_line=False)


def _lines(opener: Opener) -> IO[str]:
    # A byte that is no UTF-8 can only be in a name or a note, such as m/s² from Windows, and never in a number.
    return io.TextIOWrapper(opener(), encoding="utf-8-sig", errors="replace")


def _table(opener: Opener, notes: list[str], ends_mid_line: bool) -> Contents:
    with _lines(opener) as file:
        if "\0" in file.read(4096):
            raise InputError(sheets.NOT_TEXT)
        file.seek(0)
        head = list(islice(file, HEAD_LINES))
    layout = find_layout(head) if not (wide := _along_rows(head)) else None
    if layout is None:
        return Contents((numbered(wide[0][rows]) for rows in spans(len(wide[0]))), notes=notes)
    return Contents(_blocks(opener, layout, notes, ends_mid_line), layout.stated, layout.units, notes)


def _along_rows(head: list[str]) -> list[np.ndarray]:
    """The samples, if each line is a channel: a row vector, as MATLAB and NumPy write one."""
    lines = [line for line in head if line.strip()]
    if not lines or len(head) == HEAD_LINES or len(lines[0]) < 2 * WIDEST_TABLE:
        return []
    try:
        separator, decimal = find_layout([line[: len(line) if len(line) < 400 else _whole(line)] for line in lines])[:2]
        lines = [line.replace(decimal, ".").strip().rstrip(",;") for line in lines]
        matrix = np.loadtxt(lines, delimiter=None if separator == SPACES else separator, ndmin=2, quotechar='"')
    except ValueError:  # it has a header or text, and so is a table
        return []
    return [matrix.T] if lies_along_rows(matrix.shape) else []


def _whole(line: str) -> int:
    """Where to cut a long line so that it keeps some whole cells."""
    return next((at for mark in ";\t ," if (at := line.rfind(mark, 200, 400)) > 0), 400)


def _blocks(opener: Opener, layout: Layout, notes: list[str], ends_mid_line: bool) -> Iterator[Block]:
    convert = Converter(layout.decimal, notes)
    unused: list[str] | None = None
    for frame, last in _frames(opener, layout):
        if len(layout.names) > 1:
            frame = frame[frame.notna().any(axis=1)] if frame.iloc[:, 0].hasnans else frame
        if unused is None:  # padding and trailing separators
            unused = [name for name in frame if frame[name].isna().all()]
            if named := [name for name in unused if not name.isdecimal()]:
                notes.append(f"left out empty columns: {', '.join(named)}")
        frame = frame.drop(columns=unused) if unused else frame
        if last:
            frame = _without_footer(frame, convert, ends_mid_line)
        block = convert(frame)
        unnamed = all(name.isdecimal() for name in block) and unused
        yield dict(zip(map(str, range(len(block))), block.values(), strict=True)) if unnamed else block


def _frames(opener: Opener, layout: Layout) -> Iterator[tuple[pd.DataFrame, bool]]:
    """Each frame, and whether it is the last."""
    with _lines(opener) as file:
        for _ in range(layout.start):
            file.readline()
        chunks = pd.read_csv(
            file,
            sep=layout.separator,
            decimal=layout.decimal,
            names=layout.names,
            index_col=False,
            skipinitialspace=True,
            # Only an empty cell is missing, so that a row of NaN is not taken for an empty row and dropped.
            keep_default_na=False,
            na_values=[""],
            chunksize=BLOCK_ROWS,
        )
        previous = None
        while True:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", pd.errors.DtypeWarning)
                try:
                    frame = next(chunks, None)
                except pd.errors.ParserError as error:
                    raise InputError(_ragged(opener, layout) or str(error)) from None
            if previous is not None:
                yield previous, frame is None
            if frame is None:
                return
            previous = frame


def _ragged(opener: Opener, layout: Layout) -> str | None:
    """Names the first line with more cells than there are columns."""
    with _lines(opener) as file:
        for number, line in enumerate(islice(file, layout.start, None), layout.start + 1):
            if (count := len(cells(line, layout.separator))) > len(layout.names):
                return f"line {number} has {count} cells, and those above it {len(layout.names)}: {line.strip()[:60]}"
    return None


def _without_footer(frame: pd.DataFrame, convert: Converter, ends_mid_line: bool) -> pd.DataFrame:
    """Drop closing lines of text, such as totals, and refuse a last row that stops halfway."""
    if all(dtype.kind in "fiub" for dtype in frame.dtypes) and not frame.iloc[-1:].isna().any(axis=None):
        return frame
    tail = frame.iloc[-_LONGEST_FOOTER:]
    lead = tail.iloc[:, 0].astype(object).fillna("").astype(str).str.strip()
    wordy = lead.str.match(r"(?i)(?!nan$|inf$|n/?a$|null$)(#|[^\W\d]|[-=*]{3})") | (lead == "")
    wordy &= convert.numbers(tail.iloc[:, 0]).isna()
    body = np.flatnonzero(~wordy.to_numpy())
    if not len(body):  # the first column is text throughout
        return frame
    footer = len(tail) - 1 - body[-1]
    if ends_mid_line and not footer and len(tail) > 1:
        present = tail.iloc[-2:].apply(convert.numbers).notna().to_numpy()
        if (present[0] & ~present[1]).any() and (tail.shape[1] > 1 or not lead.iloc[-1].isalpha()):
            raise InputError("is cut off in the middle of its last row")
    return frame.iloc[: len(frame) - footer]
