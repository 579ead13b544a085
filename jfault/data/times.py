"""From a time to a table's row, and back."""

import warnings
from datetime import timedelta
from typing import Any

import numpy as np

from jfault.data import facts
from jfault.data.recording import Recording
from jfault.errors import InputError


def has_clock(recording: Recording) -> bool:
    """Whether its rows have dates, or durations in a known unit."""
    return recording.times is not None and recording.times.dtype.kind in "mM"


def time_of(recording: Recording, row: int) -> str | int:
    """A row's date and time in ISO 8601, or its time since the start; the row number if it has neither."""
    if recording.times is None or not has_clock(recording) or np.isnat(recording.times[row]):
        return int(row)
    moment = recording.times[row].astype(f"{recording.times.dtype.kind}8[us]").item()
    return str(moment) if isinstance(moment, timedelta) else moment.isoformat()


def row_of(what: str, value: Any, recording: Recording) -> int:
    """The row that an onset or an end means: a row number, or the first row at or after a time.

    Times go by the table's own clock, whatever their zone. A date such as 05/03/2024 is read in the order that puts it
    within the table.
    """
    if (number := facts.row_number(what, value)) is not None:
        return number
    if recording.times is None or not has_clock(recording):
        raise InputError(f"the {what} must be a number, not {value!r}: there are no times to place it among")
    times = recording.times[~np.isnat(recording.times)]
    readings = _readings(what, value, times.dtype.kind == "M")
    inside = [moment for moment in readings if times.min() <= moment <= times.max()]
    if len(inside) > 1:
        raise InputError(f"the {what} {value} could be either of two days in the table; write it as year-month-day")
    if inside:
        return int((recording.times >= inside[0]).argmax())
    if what == "end" and max(readings) > times.max():
        return len(recording)
    span = f"{time_of(recording, 0)} to {time_of(recording, len(recording) - 1)}"
    raise InputError(f"the {what} {value} is not within the table's times, {span}")


def _readings(what: str, value: Any, dated: bool) -> list[Any]:
    """What the text of a time may mean."""
    import pandas as pd

    text = str(value).strip()
    orders = (False,) if text[:4].isdigit() else (True,) if "." in text[:3] else (True, False)
    try:
        if not dated:
            return [pd.Timedelta(text + ":00" * (text.count(":") == 1)).to_numpy()]
        with warnings.catch_warnings(action="ignore"):  # pandas remarks on a date that has only the other order.
            return list({pd.to_datetime(text, dayfirst=first).tz_localize(None).to_numpy() for first in orders})
    except ValueError:
        raise InputError(f"the {what} must be a number or a time, not {value!r}") from None
