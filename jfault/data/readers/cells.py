"""From bytes to lines and cells, and whether each cell is a number, a time, a missing value or words."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import IO

from jfault.errors import InputError

SPACES = r"\s+"
GROUPING = "'\u2019 \xa0\u202f"
_DIGITS = rf"(\d+[.,]?\d*|[.,]\d+|\d{{1,3}}([.,{GROUPING}]\d{{3}})+([.,]\d+)?)([eEdD][-+]?\d+)?"
NUMBER = re.compile(rf"[-+\u2212]?{_DIGITS}( ?%)?|\({_DIGITS}\)|{_DIGITS}-")
DATE = r"(\d{1,4}[-/.](\d\d?|[A-Za-z]{3})[-/.]\d{2,4}|\d\d? [A-Za-z]{3,9} \d{4}|[A-Za-z]{3,9} \d\d?,? \d{4})"
TIME = re.compile(
    rf"{DATE}|\d+ days?|({DATE},?[ T_]+|\d+ days?,? )?\d{{1,4}}:\d\d[\d:.,]* ?([AaPp][Mm]|Z|UTC|[-+]\d\d:?\d\d)?"
)
# No value, or what spreadsheets and historians write for a failed reading.
MISSING = re.compile(r"(?i)|[-+]?(nan|inf)|#?n/?a|null|none|err|bad( input)?|#[\w/]+[!?]|i/o timeout|no data|comm fail")
SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|summe|mean|average|avg|min(imum)?|max(imum)?|std(ev)?|rms|count):?")


def decoded(file: IO[bytes]) -> IO[str]:
    """The text of a file in UTF-8, UTF-16 or Windows-1252."""
    from ftfy import guess_bytes

    head, _ = file.read(2**15) + file.readline(2**15), file.seek(0)  # Whole lines, so that no character is cut.
    text, encoding = guess_bytes(head.removesuffix(b"\n" * (len(head) % 2)))
    if "\0" in text:
        raise InputError("holds zero bytes, so is neither text nor in a format that jfault reads")
    return io.TextIOWrapper(file, "utf-8-sig" if encoding.startswith("utf-8") else encoding, errors="replace")


def separator_of(lines: Sequence[str], share: float = 0.5) -> str | None:
    """The first mark that parts most lines alike, and at least that ``share`` as many as any other mark does."""
    bare = [re.sub(r'"[^"]*"', "0", line).strip(" \r\n") for line in lines]
    counts = {mark: Counter(line.count(mark) for line in bare if mark in line) for mark in "\t;|,"}
    alike = {mark: max(found.values()) for mark, found in counts.items() if 2 * found.total() > len(bare)}
    return next((mark for mark in alike if alike[mark] >= share * max(alike.values())), None)


def records(lines: Iterable[str]) -> Iterator[str]:
    """The lines, with those joined that a line break in a quoted cell has parted."""
    lines = iter(lines)
    for line in lines:
        if line.count('"') % 2 and re.search(r'(^|[,;\t])"[^"]*$', line):
            for more in islice(lines, 8):
                line += more
                if more.count('"') % 2:
                    break
        yield line


def cells(line: str, separator: str) -> list[str]:
    """The cells of a line, without spaces or quotes around them."""
    line = line.rstrip("\r\n").replace("\n", " ")
    if separator == SPACES:
        line, separator = re.sub(r"[ \t]+", " ", line.strip()), " "
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def shape(row: Sequence[str]) -> str:
    """A letter for each cell: n for a number, d for a date or time, t for text, and a space for a missing value."""
    return "".join(
        "n" if NUMBER.fullmatch(cell) else " " if MISSING.fullmatch(cell) else "d" if TIME.fullmatch(cell) else "t"
        for cell in row
    )
