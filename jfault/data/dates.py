"""Dates as people write them in cells and in the names of files and folders."""

import calendar
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import PurePath

from jfault.errors import InputError

_MONTHS = {name.lower(): n for names in (calendar.month_name, calendar.month_abbr) for n, name in enumerate(names) if n}
_YEAR, _NUMBER, _MARK = r"(?P<year>(?:19|20)\d\d)", r"\d\d?", r"[-_./ ]"
_NAMED = rf"(?<![a-z])(?P<month>{'|'.join(_MONTHS)})(?![a-z])\.?"
_CLOCK = (
    r"(?:(?:t|,? |[-_./])(?P<hour>\d\d?(?=[:.h])|\d\d)[-_.:h]?(?P<minute>[0-5]\d)"
    r"(?:[-_.:m]?(?P<second>[0-5]\d)(?:\.\d+)?)?"
    r"(?: ?(?P<half>[ap])m)?(?P<zone>z\b|[-+]\d\d:\d\d|\+\d{4})?(?! ?rpm| ?k?hz))?"
)
# The most exact come first. In `one` and `other`, either may be the day.
_FORMS = [
    re.compile(rf"(?<!\d){form}(?!\d)", re.IGNORECASE)
    for form in (
        rf"{_YEAR}(?P<mark>{_MARK})(?P<month>{_NUMBER})(?P=mark)(?P<day>{_NUMBER}){_CLOCK}",
        rf"{_YEAR}(?P<month>[01]\d)(?P<day>[0-3]\d)(?:(?P<hhmmss>\d{{4}}|\d{{6}})|{_CLOCK})",
        rf"(?P<one>{_NUMBER})(?P<mark>{_MARK})(?P<other>{_NUMBER})(?P=mark){_YEAR}{_CLOCK}",
        rf"(?P<day>{_NUMBER})\.?{_MARK}?{_NAMED}{_MARK}?{_YEAR}{_CLOCK}",
        rf"{_NAMED}{_MARK}?(?P<day>{_NUMBER}),?{_MARK}{_YEAR}{_CLOCK}",
        rf"{_YEAR}{_MARK}?{_NAMED}(?:{_MARK}?(?P<day>{_NUMBER}){_CLOCK})?",
        rf"{_NAMED}{_MARK}?{_YEAR}",
        rf"{_YEAR}(?P<mark>[-_./])(?P<month>0[1-9]|1[0-2])(?!(?P=mark)\d\d(?!\d))",
    )
]
_SERIAL_START = datetime(1899, 12, 30)


def _moment(parts: dict[str, str], day: str, month: str) -> datetime | None:
    """In UTC if it states a zone. None if there is no such day."""
    joined = parts.get("hhmmss", "")
    clock = re.findall("..", joined) or [parts.get(name, "0") for name in ("hour", "minute", "second")]
    hour, *rest = map(int, clock)
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"].lower() == "p")
    try:
        date = datetime(int(parts["year"]), _MONTHS.get(month.lower()) or int(month), int(day))
    except ValueError:
        return None
    if hour > 23 or max(rest) > 59:  # What follows the date is some other number, such as a speed.
        return date
    moment = date.replace(hour=hour, minute=rest[0], second=sum(rest[1:]))
    if "zone" not in parts:
        return moment
    return datetime.fromisoformat(moment.isoformat() + parts["zone"].upper()).astimezone(UTC).replace(tzinfo=None)


def _readings(text: str) -> list[dict[bool | None, datetime]]:
    """For each date in the text: its moment under None; or, by whether the day comes first, each that is possible."""
    for form in _FORMS:
        found: list[dict[bool | None, datetime]] = []
        for match in form.finditer(text):
            parts = {name: part for name, part in match.groupdict().items() if part}
            orders: dict[bool | None, tuple[str, str]] = (
                {True: (parts["one"], parts["other"]), False: (parts["other"], parts["one"])}
                if "one" in parts
                else {None: (parts.get("day", "1"), parts["month"])}
            )
            if possible := {order: at for order, both in orders.items() if (at := _moment(parts, *both))}:
                found.append(possible)
        if found:
            return found
    return []


def day_first(texts: Iterable[str]) -> bool | None:
    """Whether the day comes before the month in these dates, if some can be read in only one way and they agree."""
    shown = {order for text in texts for one in _readings(text) if len(one) == 1 for order in one} - {None}
    return shown.pop() if len(shown) == 1 else None


def within(text: str, order: bool | None = None) -> datetime | None:
    """The date that a text holds, if any. ``order`` is what `day_first` found in others of its kind.

    >>> within("pump_20260304-1530.wav")
    datetime.datetime(2026, 3, 4, 15, 30)
    """
    moments = sorted({at for one in _readings(text) for at in ([one[order]] if order in one else one.values())})
    if len(moments) > 1:
        either = " or ".join(f"{moment:%d %B %Y}".lstrip("0") for moment in moments[:2])
        raise InputError(f"the date in {text!r} is ambiguous: it could be {either}; write one date, as YYYY-MM-DD")
    return moments[0] if moments else None


def of_cell(text: str, order: bool | None = None) -> datetime:
    """A cell that has to be a date. A spreadsheet's count of days is one too."""
    if re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", text):
        return _SERIAL_START + timedelta(seconds=round(86400 * float(text.replace(",", "."))))
    if moment := within(text, order):
        return moment
    raise InputError(f"{text!r} is no date, or an ambiguous one; write it as YYYY-MM-DD, with HH:MM if you like")


def of_path(path: PurePath, order: bool | None = None) -> datetime | None:
    """The date in the file's name, or else in the nearest folders, which may each hold a part of it."""
    tails = ["/".join(path.parts[-count:]) for count in range(1, len(path.parts) + 1)]
    return next(filter(None, (within(tail, order) for tail in tails)), None)
