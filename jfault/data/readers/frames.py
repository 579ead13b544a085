"""From pandas' columns to numbers and times, where a file has cells that are neither."""

import re

import numpy as np
import pandas as pd

from jfault.data.readers.cells import GROUPING, MISSING, TIME
from jfault.data.readers.contents import Block
from jfault.errors import InputError

_TRUTH = {"true": "1", "false": "0", "on": "1", "off": "0", "yes": "1", "no": "0"}


class Converter:
    """Turns each frame of one file into a block. What a column holds in the first frame, it holds in all."""

    def __init__(self, decimal: str, notes: list[str]) -> None:
        self._decimal, self._notes = decimal, notes
        self._kinds: dict[str, str] = {}

    def __call__(self, frame: pd.DataFrame) -> Block:
        self._kinds = self._kinds or {name: self._kind(frame[name]) for name in frame}
        columns = {name: self._convert(name, frame[name], kind) for name, kind in self._kinds.items()}
        return {str(name): values for name, values in columns.items()}

    def _kind(self, column: pd.Series) -> str:
        if column.dtype.kind in "fiub":
            return "number"
        if column.dtype.kind in "mM":
            return "time"
        text = column.dropna()
        text = text[:: max(len(text) // 200, 1)].astype(str).str.strip()
        text = text[[not MISSING.fullmatch(cell) for cell in text]]
        if not len(text) or self.numbers(text).notna().mean() >= 0.5:
            return "number"
        times = text[[bool(TIME.fullmatch(cell)) for cell in text]]
        if 2 * len(times) < len(text):
            return "text"
        return "iso" if re.match(r"\d{4}[-/]", times.iloc[0]) else "clock"

    def numbers(self, column: pd.Series) -> pd.Series:
        """The cells as numbers, with NaN for those that are none."""
        if column.dtype.kind in "fiub":
            return column.astype(float)
        # pandas leaves numbers that it has parsed among the text of a mixed column.
        is_text = column.map(lambda cell: isinstance(cell, str)).astype(bool)
        text = column[is_text].astype(str).str.strip().str.lower().replace(_TRUTH).str.rstrip(" %")
        text = text.str.normalize("NFKC").str.replace("\u2212", "-")
        text = text.str.replace(r"^\((.+)\)$", r"-\1", regex=True).str.replace(r"^(.+)-$", r"-\1", regex=True)
        grouping = f"[{',' if self._decimal == '.' else '.'}{GROUPING}]"
        grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({grouping}\d{{3}})+([{self._decimal}]\d+)?")
        text = text.mask(grouped, text.str.replace(grouping, "", regex=True))
        text = text.str.replace(self._decimal, ".").str.replace(r"(\d)d([-+]?\d)", r"\1e\2", regex=True)
        return pd.to_numeric(column.astype(object).mask(is_text, text), errors="coerce").astype(float)

    def _convert(self, name: str, column: pd.Series, kind: str) -> np.ndarray:
        if kind == "text":
            return np.broadcast_to(np.str_(""), len(column))
        if kind == "number" and column.dtype.kind in "fiub":
            return column.to_numpy()
        if kind == "number":
            numbers = self.numbers(column)
            failed = column[numbers.isna() & column.notna()].astype(str).str.strip()
            if len(failed) and re.fullmatch(r"[-+]?\d+,\d+", failed.iloc[0]):
                raise InputError(f"column {name} mixes decimal points with decimal commas, as in {failed.iloc[0]}")
            if len(failed):
                self._notes.append(f"column {name} has {len(failed)} cells that are no numbers: {failed.iloc[0][:20]}")
            return numbers.to_numpy()
        if kind == "clock":
            return _time_of_day(column.astype(str))
        if column.dtype.kind == "m":
            return column.to_numpy()
        if kind == "iso":
            column = column.astype(str).str.strip().str.replace(",", ".").str.removesuffix(" UTC")
        return pd.to_datetime(column, format="ISO8601", utc=True, errors="coerce").dt.tz_localize(None).to_numpy()


def _time_of_day(text: pd.Series) -> np.ndarray:
    """The clock time in each cell. The date is not needed for a rate, so whether 01/02 is in January never matters."""
    parts = text.str.extract(r"(\d\d?):(\d\d(?:[.,]\d+)?)(?::(\d\d(?:[.,:]\d+)?))? ?([AaPp])?")
    first, second, third = (
        pd.to_numeric(parts[i].str.replace("[,:]", ".", regex=True)).astype(float) for i in range(3)
    )
    hours = first.where(parts[3].isna(), first % 12 + 12 * parts[3].isin(["P", "p"]))
    # Spreadsheets show a time with fractions of a second as minutes and seconds alone: 05:12.3.
    short = third.isna() & (second % 1 > 0).any()
    seconds = (3600 * hours + 60 * second + third.fillna(0)).mask(short, 60 * first + second)
    return pd.to_timedelta(seconds, unit="s").to_numpy()
