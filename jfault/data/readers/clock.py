"""From a file's columns of time to the time of each row, and the rate and the gaps that those show."""

import math
from collections.abc import Sequence

import numpy as np

from jfault.data import facts
from jfault.data.readers.contents import BLOCK_VALUES, Block
from jfault.data.recording import SLOWEST_VIBRATION_RATE, Column

_UNITS = {"seconds": 1.0, "milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}
_DAY = 86400
# The years 1990 to 2100 in a spreadsheet's days and in Unix's seconds, which start 25,569 days later.
_SERIAL, _UNIX, _SERIAL_1970 = (32874, 73051), (6.3e8, 4.1e9), 25569


def split_clock(block: Block) -> dict[str, float]:
    """The first columns, with the seconds in a unit of each, if they are hour, minute, second and a part of that."""
    names = [name for name in list(block)[:4] if block[name].dtype.kind in "fiu" and len(block[name]) >= 16]
    if len(names) < 4:
        return {}
    hour, minute, second, rest = (block[name][: 2**14].astype(np.float64) for name in names)
    if np.isin(hour, range(24)).all() and np.isin(minute, range(60)).all() and (abs(second - 30) <= 30).all():
        for part in (0,) if (rest % 1).any() or rest.min() < 0 else (0, 1e-3, 1e-6, 1e-9):
            if part * rest.max() <= 1 and (np.diff(3600 * hour + 60 * minute + second + part * rest) > 0).mean() > 0.95:
                return dict(zip(names, filter(None, (3600, 60, 1, part)), strict=False))
    return {}


class Clock:
    """The times of a file. Its first rows decide which columns give them, their order, their unit and the rate."""

    def __init__(self, block: Block, columns: Sequence[Column], parts: dict[str, float]) -> None:
        finest = max(columns, key=lambda column: np.count_nonzero(np.diff(block[column.name]).astype(bool)))
        days = [c.name for c in columns if block[c.name].dtype.kind == "M" and block[finest.name].dtype.kind == "m"]
        self._parts, self._names = parts, [*days[:1], finest.name]
        self._name, own = facts.split_unit(finest.name, facts.SECONDS)
        numeric = (first := self.of(block)).dtype.kind in "fiu"
        self._unit = facts.SECONDS.get(own or facts.fold(finest.unit or self._name)) if numeric else 1.0
        self._start, steps = float(first[0]) if numeric else 0.0, _steps(first)
        self.backwards = (steps < 0).sum() > 10 * (steps > 0).sum()
        moves = np.flatnonzero((steps := -steps if self.backwards else steps) > 0)
        # Rounded times move in uneven steps, and coarse ones stand still for some rows and then jump.
        jumps = steps[1:][(steps[:-1] == 0) & (steps[1:] > 0)]
        usual = [np.quantile(x, q, method="lower") for x, q in ((steps[moves], 0.98), (jumps, 0.9)) if len(x)]
        self._gap = 1.5 * max(usual, default=np.inf)
        steps = steps[moves[0] + 1 : moves[-1] + 1] if len(jumps) > 1 else steps
        whole = steps[np.abs(steps) <= self._gap]
        self._step = float(whole.mean()) if whole.sum() > 0 else 0.0
        self._doubt = self._step and min(np.ptp(whole), self._step) * (1 + len(steps) - len(whole)) / whole.sum()

    def of(self, block: Block) -> np.ndarray:
        """The times of a block, as the file counts them."""
        if self._parts:
            return np.round(sum(1e9 * part * block[name] for name, part in self._parts.items())).astype("m8[ns]")
        kind = (times := sum((block[name] for name in self._names[1:]), block[self._names[0]])).dtype.kind
        return times.astype(f"{kind}8[ns]" if kind in "mM" else np.int64 if abs(times[0]) > 2**53 else np.float64)

    def _rate(self, unit: float) -> float:
        """The roundest rate that the rounding of the times allows: 25600 and not 25600.0017."""
        rate, doubt = 1 / (self._step * unit), min(max(self._doubt, 1e-9), 1e-3)
        return next(r for digits in range(1, 17) if abs((r := float(f"{rate:.{digits}g}")) - rate) <= doubt * rate)

    def _sensible_unit(self, expected: float | None, vibration: bool, notes: list[str]) -> float | None:
        agreeing = [u for u in _UNITS.values() if expected and math.isclose(self._rate(u), expected, rel_tol=0.005)]
        if found := agreeing + [u for u in _UNITS.values() if _UNIX[0] < self._start * u < _UNIX[1]]:
            return found[0]
        # Steps such as 1/1440 are a spreadsheet's days. So are round ones under the heading of a date.
        odd = not math.isclose(self._step, float(f"{self._step:.2g}"), rel_tol=1e-4) or self._name.startswith("dat")
        if _SERIAL[0] < self._start < _SERIAL[1] and (self._step < 1e-7 or (odd and not vibration)):
            return _DAY
        # The units are a factor of 1,000 apart, so only one gives a rate between 100 Hz and 100 kHz. But a plant's
        # table may well count in hours, and it needs no rate.
        name = next((name for name, unit in _UNITS.items() if self._rate(unit) >= SLOWEST_VIBRATION_RATE), "")
        if vibration and name not in ("", "seconds"):
            notes.append(f"the time column states no unit; only {name} give a rate for vibration")
        return _UNITS.get(name) if vibration or self._rate(1) >= 1000 else None

    def rate(self, expected: float | None, vibration: bool, notes: list[str]) -> float | None:
        """Rows per second, between the gaps. Times with no unit count in the one that makes sense, if one does."""
        if self._step and not self._unit:
            self._unit = self._sensible_unit(expected, vibration, notes)
        return self._rate(self._unit) if self._unit and self._step else None

    def finish(self, times: np.ndarray, notes: list[str]) -> np.ndarray:
        """All the times, from the oldest, as dates or durations if their unit is known. The gaps go into ``notes``."""
        if self.backwards:
            times = times[::-1]
            notes.append("the newest row came first, so the rows were turned round and count from the oldest")
        starts = range(0, len(times), BLOCK_VALUES)
        gaps = [at + 1 + np.flatnonzero(np.abs(_steps(times[at : at + BLOCK_VALUES + 1])) > self._gap) for at in starts]
        if len(rows := np.concatenate(gaps)):
            count = "a gap" if len(rows) == 1 else f"{len(rows)} gaps, the first"
            notes.append(f"the time column has {count} before row {rows[0]}")
        if times.dtype.kind in "mM" or not self._unit:
            return _unwrapped(times)
        if self._unit == _DAY:  # Its digits reach to about a microsecond.
            return np.round((times - _SERIAL_1970) * _DAY * 1e9, -7 if self._step > 1e-6 else -3).astype("M8[ns]")
        times *= round(self._unit * 1e9)
        return times.astype("M8[ns]" if self._start * self._unit > _UNIX[0] else "m8[ns]")


def _unwrapped(times: np.ndarray) -> np.ndarray:
    """Times of day with a day added at each midnight; any others as they are."""
    if times.dtype.kind != "m" or (times >= (day := np.timedelta64(_DAY, "s"))).any():
        return times
    steps = np.diff(times, prepend=times[:1]) / day
    return times + day * np.nan_to_num(-steps).round().astype(int).cumsum() if steps.min() < 0 < steps.max() else times


def _steps(times: np.ndarray) -> np.ndarray:
    steps = np.diff(_unwrapped(times))
    return steps / np.timedelta64(1, "s") if times.dtype.kind in "mM" else steps.astype(np.float64)
