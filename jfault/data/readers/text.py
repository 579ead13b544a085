"""Tables of numbers in text files and workbooks."""

import csv
import gzip
import io
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from jfault.data import sheets
from jfault.data.readers.cells import cells, records, shape
from jfault.data.readers.contents import BLOCK_ROWS, MOST_COLUMNS, Block, Contents, lies_along_rows, spans
from jfault.data.readers.frames import Converter
from jfault.data.readers.header import stated
from jfault.data.readers.layout import Layout, find_layout, footer
from jfault.errors import InputError

HEAD_LINES = 1000
TAIL_BYTES = 2**14

Opener = Callable[[], Any]

# The Converter deals with columns of mixed types. Files are read in threads, so the filter cannot be temporary.
warnings.filterwarnings("ignore", category=pd.errors.DtypeWarning, module=__name__)


def text(path: Path, channel: object) -> Contents:
    """CSV and its relatives, plain or gzipped."""
    return _table(partial(gzip.open if path.suffix.lower() == ".gz" else open, path, "rb"), [])


def workbook(path: Path, channel: object) -> Contents:
    """The worksheet with the most rows, read as if it had been saved as text."""
    saved = {}
    with sheets.worksheets(path) as tabs:
        for title, rows in tabs.items():
            page = io.StringIO()
            # The last separator marks a single column as one too.
            csv.writer(page, delimiter=";").writerows(
                [*(" ".join(cell.split()) for cell in row), ""] for row in rows if any(row)
            )
            if page.tell():
                saved[title] = page.getvalue().encode()
    if not saved:
        raise InputError("is empty, with no cells")
    title = max(saved, key=lambda title: saved[title].count(b"\n"))
    notes = [f"read the worksheet {title}, the longest of {', '.join(saved)}"] if len(saved) > 1 else []
    return _table(partial(io.BytesIO, saved[title]), notes)


class _Upto(io.RawIOBase):
    """The first bytes of a file."""

    def __init__(self, file: io.BufferedIOBase, size: int) -> None:
        self._file, self._left = file, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(memoryview(buffer)[: self._left])
        self._left -= count
        return count


def _decoded(file: Any) -> IO[str]:
    # A byte that is no UTF-8 can only be in a name or a note, such as m/s² from Windows, and never in a number.
    return io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace")


def _table(opener: Opener, notes: list[str]) -> Contents:
    with opener() as file, _decoded(file) as lines:
        if b"\0" in file.read(1024):
            raise InputError(sheets.NOT_TEXT)
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        head = list(islice(records(lines), HEAD_LINES))
        file.seek(max(size - TAIL_BYTES, 0))
        tail = file.read().splitlines(keepends=True)[size > TAIL_BYTES :]
    if contents := _along_rows(head, notes):
        return contents
    layout = find_layout(head)
    if len(layout.header.names) > MOST_COLUMNS:
        raise InputError(f"has {len(layout.header.names)} columns, and the limit is {MOST_COLUMNS}")
    closing = footer([line.decode(errors="replace") for line in tail], layout) if tail else 0
    size -= sum(map(len, tail[len(tail) - closing :]))
    return Contents(_blocks(opener, size, layout, notes), layout.header.stated, layout.header.units, notes)


def _along_rows(head: list[str], notes: list[str]) -> Contents | None:
    """The contents, if each line is a channel, as when MATLAB or NumPy writes a row vector."""
    lines = [line.strip().rstrip(",;") for line in head if len(line) > 500]
    if not lines or len(head) == HEAD_LINES:
        return None
    commas = re.search(r"\.|, ", lines[0]) or " " not in lines[0]
    separator = next((mark for mark in ";\t" + "," * bool(commas) if mark in lines[0]), None)
    columns = {}
    for number, line in enumerate(lines):
        row = (line if separator == "," else line.replace(",", ".")).split(separator)
        name = row.pop(0).strip('" ') if shape([row[0].strip()]) == "t" else str(number)
        if not lies_along_rows((len(lines), len(row))) or "t" in shape([cell.strip() for cell in row[:4]]):
            return None
        columns[name] = np.array([cell or "nan" for cell in row], float)
    lengths = {len(values) for values in columns.values()}
    if len(lengths) > 1:
        raise InputError(f"is cut off, or its lines differ in length: from {min(lengths)} to {max(lengths)} values")
    blocks = ({name: values[rows] for name, values in columns.items()} for rows in spans(lengths.pop()))
    return Contents(blocks, stated([line for line in head if len(line) <= 500]), notes=notes)


def _blocks(opener: Opener, size: int, layout: Layout, notes: list[str]) -> Iterator[Block]:
    convert = Converter(layout.decimal, notes)
    unused: list[str] | None = None
    for frame in _frames(opener, size, layout):
        lead = frame.iloc[:, 0]
        if lead.dtype.kind == "O":  # files that were joined repeat their header
            frame = frame[(lead != lead.name) & ~lead.astype(str).str.startswith("# ", na=False)]
        if frame.shape[1] > 1 and lead.hasnans:
            frame = frame.dropna(how="all")
        if unused is None:  # padding, and separators at the ends of lines
            unused = [name for name in frame if frame[name].hasnans and frame[name].isna().all()]
            if named := [name for name in unused if not name.isdecimal()]:
                notes.append(f"left out empty columns: {', '.join(named)}")
        block = convert(frame.drop(columns=unused) if unused else frame)
        unnamed = unused and all(name == str(number) for number, name in enumerate(frame))
        yield {str(number): values for number, values in enumerate(block.values())} if unnamed else block


def _frames(opener: Opener, size: int, layout: Layout) -> Iterator[pd.DataFrame]:
    with opener() as file, _decoded(io.BufferedReader(_Upto(file, size), 2**18)) as lines:
        for _ in range(layout.start):
            lines.readline()
        try:
            yield from pd.read_csv(
                lines,
                sep=layout.separator,
                decimal=layout.decimal,
                names=layout.header.names,
                index_col=False,
                skipinitialspace=True,
                # Only an empty cell is missing, so that a row of NaN is not taken for an empty row and dropped.
                keep_default_na=False,
                na_values=[""],
                chunksize=BLOCK_ROWS,
            )
        except pd.errors.ParserError as error:
            raise InputError(_ragged(opener, layout) or str(error)) from None


def _ragged(opener: Opener, layout: Layout) -> str | None:
    """Names the first line with more cells than there are columns."""
    width = len(layout.header.names)
    with _decoded(opener()) as lines:
        for number, line in enumerate(islice(lines, layout.start, None), layout.start + 1):
            if (count := len(cells(line, layout.separator))) > width:
                return f"line {number} has {count} cells, and those above it have {width}: {line.strip()[:60]}"
    return None
