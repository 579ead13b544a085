"""From pandas' frames to blocks of numbers, times and text, with a column for each variable."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain

import pandas as pd

from jfault.data.facts import fold
from jfault.data.readers.cells import DATE, GROUPING, MISSING, TIME
from jfault.data.readers.contents import Block, Contents
from jfault.errors import InputError

_TRUTH = {"true": "1", "false": "0", "on": "1", "off": "0", "yes": "1", "no": "0"}
_TAG, _VALUE = r"(?i)(tag|signal|sensor|variable|point|item|metric)[ _]?(name|id)?|name", r"(?i)_?val(ue)?"


def from_frames(frames: Iterable[pd.DataFrame], contents: Contents, decimal: str = ".") -> Contents:
    """``contents`` with those rows as its blocks. What a column holds in the first frame, it holds in all."""

    def converted() -> Iterator[Block]:
        if (first := next(rest := iter(frames), pd.DataFrame())).columns.has_duplicates:
            raise InputError(f"has two columns named {first.columns[first.columns.duplicated()][0]}")
        kinds = {name: _kind(first[name], decimal) for name in first}
        # Only all the dates together show whether the day or the month comes first.
        whole = any(re.match(r"\d\d?[-/]\d", str(first[name].iloc[0])) for name in first if kinds[name] == "time")
        for frame in [pd.concat([first, *rest], ignore_index=True)] if whole else chain([first], rest):
            yield {str(n): _converted(frame[n], kind, decimal, contents.notes).to_numpy() for n, kind in kinds.items()}

    contents.blocks = _widened(converted(), contents)
    return contents


def _kind(column: pd.Series, decimal: str) -> str:
    if column.dtype.kind in "fiubmM":
        return "time" if column.dtype.kind in "mM" else "number"
    text = (text := column.dropna())[:: max(len(text) // 200, 1)].astype(str).str.strip()
    text = text[[not MISSING.fullmatch(cell) for cell in text]]
    if not len(text) or _numbers(text, decimal).notna().mean() >= 0.5:
        return "number"
    return "time" if 2 * sum(bool(TIME.fullmatch(cell)) for cell in text) >= len(text) else "text"


def _converted(column: pd.Series, kind: str, decimal: str, notes: list[str]) -> pd.Series:
    if kind != "number":
        return _times(column, notes) if kind == "time" else column.astype(object)
    if column.dtype.kind in "fiub":
        return column.astype(float) if column.dtype.kind != "f" and column.hasnans else column
    numbers = _numbers(column, decimal)
    if len(failed := column[numbers.isna() & column.notna()].astype(str).str.strip()):
        if re.fullmatch(r"[-+]?\d+,\d+", failed.iloc[0]):
            raise InputError(f"column {column.name} mixes decimal points with decimal commas, as in {failed.iloc[0]}")
        notes.append(f"column {column.name} has {len(failed)} cells that are no numbers: {failed.iloc[0][:20]}")
    return numbers


def _numbers(column: pd.Series, decimal: str) -> pd.Series:
    """The cells as numbers, with NaN for those that are none."""
    column = column.astype(object)
    doubtful = column.map(type).eq(str) & (decimal == "," or pd.to_numeric(column, errors="coerce").isna())
    text = column[doubtful].astype(str).str.strip().str.lower().replace(_TRUTH).str.rstrip(" %")
    text = text.str.normalize("NFKC").str.replace("\u2212", "-")
    text = text.str.replace(r"^\((.+)\)$", r"-\1", regex=True).str.replace(r"^(.+)-$", r"-\1", regex=True)
    grouping = f"[{',' if decimal == '.' else '.'}{GROUPING}]"
    grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({grouping}\d{{3}})+([{decimal}]\d+)?")
    text = text.mask(grouped, text.str.replace(grouping, "", regex=True))
    text = text.str.replace(decimal, ".").str.replace(r"(\d)d([-+]?\d)", r"\1e\2", regex=True)
    return pd.to_numeric(column.mask(doubtful, text), errors="coerce").astype(float)


def _times(column: pd.Series, notes: list[str]) -> pd.Series:
    """Dates with their times, by the clock of the first row; or durations, which a bare time of day is too."""
    if column.dtype.kind == "M" and column.dt.tz is not None:
        return column.dt.tz_convert(None) + column.dropna().iloc[0].utcoffset()
    if column.dtype.kind in "mM":
        return column
    text = column.astype(str).str.strip().str.removesuffix(" UTC")
    text = text.str.replace(r"(:\d\d),(\d)|(:\d\d:\d\d):(\d)", r"\1\3.\2\4", regex=True)
    iso = text.head(9).str.fullmatch(r"\d{4}([-/])\d\d?[-/]\d\d?([ T][\d:.]+(Z|[-+][\d:]+)?)?").fillna(False)
    if iso.any():
        offset = pd.Timestamp(text.head(9)[iso].iloc[0]).utcoffset() or pd.Timedelta(0)
        return pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce").dt.tz_localize(None) + offset
    parts = text.str.extract(
        rf"(?i)^(?P<date>{DATE})?[, T_]*(?P<clock>(?:\d+ days?,? ?)?[\d:.]*) ?(?:(?P<half>[ap])m)?"
    )
    # Spreadsheets show fractions of a second with the minutes alone, as 05:12.3, and whole minutes as 10:15.
    clock = parts.clock.str.replace(r"^(\d+:\d\d\.)", r"0:\1", regex=True)
    clock = clock.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
    clock, half = pd.to_timedelta(clock, errors="coerce"), pd.Timedelta(hours=12)
    clock = clock.where(parts.half.isna(), clock % half + half * parts.half.isin(["p", "P"]).astype(int))
    return _dates(parts.date, parts.half.count() > 0, notes) + clock.fillna(0 * half) if parts.date.count() else clock


def _dates(text: pd.Series, twelve_hours: bool, notes: list[str]) -> pd.Series:
    """Day and month stand in the order that makes every date valid, and brings the rows closest together."""
    if not (first := re.fullmatch(r"\d\d?([-/.])\d\d?.(\d\d|\d{4})", text.dropna().iloc[0])):
        return pd.to_datetime(text, format="mixed", errors="coerce")
    year = "%y" if len(first[2]) == 2 else "%Y"
    orders = [("%d", "%m", year), ("%m", "%d", year)][:: -1 if twelve_hours and first[1] == "/" else 1]
    readings = [pd.to_datetime(text, format=first[1].join(order), errors="coerce") for order in orders]
    costs = [(dates.isna().sum(), dates.diff().abs().sum()) for dates in readings]
    if costs[0] == costs[1] and first[1] != "." and not readings[0].equals(readings[1]):
        notes.append(f"the date {first[0]} can be read in two ways, and was taken as {readings[0].min():%d %B %Y}")
    return readings[int(costs[1] < costs[0])]


def _widened(blocks: Iterator[Block], contents: Contents) -> Iterator[Block]:
    """The blocks as they are, unless their rows are of time, tag and value: then one block with a column per tag."""
    first = next(blocks, {})
    times = [n for n in first if first[n].dtype.kind in "mM" or re.match(r"(?i)time|ts?\b|date", n)]
    tags = [n for n in first if re.fullmatch(_TAG, n)] or [n for n in first if first[n].dtype == object]
    numbers = [n for n in first if first[n].dtype.kind in "fiub" and n not in times + tags]
    values = [n for n in numbers if re.fullmatch(_VALUE, n)] or numbers
    head = pd.DataFrame({name: first[name] for name in times + tags[:1]} if tags and len(values) == 1 else {})
    named = len(head) and re.fullmatch(_TAG, tags[0]) and re.fullmatch(_VALUE, values[0])
    if not (times and len(head) and (named or head.duplicated(times).mean() > 0.4 + head.duplicated().mean())):
        yield from chain([first], blocks)
        return
    table = pd.concat(map(pd.DataFrame, chain([first], blocks))).reset_index(drop=True).dropna(subset=times)
    table[tags[0]] = table[tags[0]].groupby(table[tags[0]].map(cache(fold))).transform("first")  # One spelling each.
    table = table.drop_duplicates(times + tags[:1], keep="last").set_index(times)
    each = {str(tag).strip(): rows.sort_index() for tag, rows in table.groupby(tags[0], sort=False)}
    index = table.index.unique().sort_values()
    if held := 2 * len(table) <= 1.01 * len(index) * len(each):
        index = index[index >= max(rows.index[0] for rows in each.values())]
        contents.notes.append("the tags have times of their own, so each value holds until the next, once all have one")
    wide = {tag: rows[values[0]].reindex(index, method="ffill" if held else None) for tag, rows in each.items()}
    for units in (name for name in table if re.fullmatch(r"(?i)(eng\w* ?)?units?|uom", name)):
        contents.units |= {tag: str(rows[units].fillna("").iloc[0]) for tag, rows in each.items()}
    contents.rows = 0
    yield {name: column.to_numpy() for name, column in pd.DataFrame(wide).reset_index().items()}
