"""Tables of numbers in text files and workbooks."""

import gzip
import io
import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from jfault.data import sheets
from jfault.data.readers.cells import cells, decoded, records, shape
from jfault.data.readers.contents import Channel, Contents, lies_along_rows, spans
from jfault.data.readers.frames import from_frames
from jfault.data.readers.header import stated
from jfault.data.readers.layout import Layout, find_layout, footer
from jfault.errors import InputError

HEAD_LINES = 1000
MOST_HEAD = 2**27
CHUNK = 2**22
TAIL = 2**14


def text(path: Path, channel: Channel) -> Contents:
    """CSV and its relatives, plain or gzipped."""
    opened = gzip.open if path.suffix.lower() == ".gz" else open
    head, left = [], MOST_HEAD
    with opened(path, "rb") as raw, decoded(raw) as file:  # type: ignore[arg-type]
        for line in islice(records(iter(lambda: file.readline(left), "")), HEAD_LINES):
            head.append(line)
            if (left := left - len(line)) <= 0:
                raise InputError(f"has too many columns: its first lines pass the limit of {MOST_HEAD // 2**20} MiB")
    if contents := _along_rows(head):
        return contents
    layout = find_layout(head)

    def frames() -> Iterator[pd.DataFrame]:
        with opened(path, "rb") as raw, decoded(raw) as file:  # type: ignore[arg-type]
            line, chunk = sum(1 for _ in islice(file, layout.start)), ""
            for this, after in pairwise(chain(iter(lambda: file.read(CHUNK) + file.readline(), ""), [""])):
                chunk += this
                if not 0 < len(after) < TAIL:  # The last chunk must hold the whole footer.
                    yield _parsed(chunk if after else _without_footer(chunk, layout), line, layout)
                    line, chunk = line + chunk.count("\n"), ""

    return _contents(frames(), layout, [])


def workbook(path: Path, channel: Channel) -> Contents:
    """The worksheet with the most rows."""
    tabs = {title: [row for row in rows if set(row) != {""}] for title, rows in sheets.worksheets(path).items()}
    if not any(tabs.values()):
        raise InputError("is empty, with no cells")
    rows = tabs[title := max(tabs, key=lambda title: len(tabs[title]))]
    head, tail = (
        ["\t".join(map(sheets.as_text, row)) + "\n" for row in part] for part in (rows[:HEAD_LINES], rows[-99:])
    )
    if contents := _along_rows(head):
        return contents
    layout = find_layout(head, "\t")
    frame = pd.DataFrame(
        rows[layout.start : len(rows) - footer(tail, layout)], columns=layout.header.names, dtype=object
    )
    frame = frame[frame.iloc[:, 0] != frame.columns[0]].mask(frame == "").infer_objects()
    notes = [f"read the worksheet {title}, the longest of {', '.join(tabs)}"] * (sum(map(bool, tabs.values())) > 1)
    return _contents(iter([frame]), layout, notes)


def _without_footer(chunk: str, layout: Layout) -> str:
    tail = chunk[-TAIL:].splitlines(keepends=True)[len(chunk) > TAIL :]
    return chunk[: len(chunk) - sum(map(len, tail[len(tail) - footer(tail, layout) :]))] if tail else chunk


def _parsed(chunk: str, before: int, layout: Layout) -> pd.DataFrame:
    """The rows of some lines, which stand below ``before`` others."""
    names = layout.header.names
    chunk = re.sub(rf"\n(?![-+\d])\ufeff?(?:# .*|{layout.header.pattern})(?=\n)", "\n", f"\n{chunk}")
    # Only an empty cell is missing, so that a row of NaN is not taken for an empty row and dropped.
    options = {"keep_default_na": False, "na_values": [""], "index_col": False, "skipinitialspace": True}
    options |= {"sep": layout.separator, "decimal": layout.decimal, "names": names, "low_memory": False}
    try:
        return pd.read_csv(io.BytesIO(chunk.encode()), **options)
    except pd.errors.ParserError:
        for number, line in enumerate(chunk.split("\n"), before):
            if (count := len(cells(line, layout.separator))) > len(names):
                raise InputError(f"line {number} has {count} cells under {len(names)} columns: {line[:60]}") from None
        raise


def _contents(frames: Iterator[pd.DataFrame], layout: Layout, notes: list[str]) -> Contents:
    """Without empty rows, or the unnamed columns that are only padding or hold a few stray cells."""
    first = next(frames)
    unnamed = [name for number, name in enumerate(first) if name == str(number)]
    blank = [name for name in unnamed if not layout.usual[int(name) :][:1].strip() and first[name].isna().mean() > 0.5]
    if stray := sum(first[name].count() for name in blank):
        notes.append(f"left out {stray} cells that stand beside the first rows, in columns with no name")

    def tidied(frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.drop(columns=blank)
        frame = frame.dropna(how="all") if frame.iloc[:, 0].hasnans else frame
        return frame.set_axis(range(frame.shape[1]), axis=1) if len(unnamed) == first.shape[1] else frame

    contents = Contents((), layout.header.stated, layout.header.units, notes=notes)
    return from_frames(map(tidied, chain([first], frames)), contents, layout.decimal)


def _along_rows(head: list[str]) -> Contents | None:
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
    if len(lengths := {len(values) for values in columns.values()}) > 1:
        raise InputError(f"is cut off, or its lines differ in length: from {min(lengths)} to {max(lengths)} values")
    blocks = ({name: values[rows] for name, values in columns.items()} for rows in spans(max(lengths), len(lines)))
    return Contents(blocks, stated([line for line in head if len(line) <= 500]))
