"""Columns of time or row numbers: telling them from channels, and the rate and gaps that they show."""

import re

import numpy as np

from jfault.data import facts

_TIME = re.compile(
    r"(elapsed|relative|rel|abs|absolute|sample|unix|epoch|utc|local)?(time(stamp)?s?|date(time)?)(utc|local)?"
    r"|elapsed|epoch|zeit|temps|tiempo|tempo|时间|xvalue|(milli|micro)?seconds?|millis|micros|minutes?|hours?|days?"
)
_TIME_WITH_REMARK = re.compile(r"(time|date|zeit)(stamp)? ?([(\[]|[ _]since|[ _]elapsed)")
_INDEX = re.compile(r"index(level)?|idx|unnamed|(sample|row|record|scan|step|point)s?(no|nr|number|index|id)?")
# Each of these also names a measurement, such as T a temperature, and so needs values that only ever rise.
_SHORT_TIME, _SHORT_INDEX = ("t", "ts", "x", "s", "ms", "us", "sec"), ("n", "i", "k", "no", "nr", "id", "count")
LONG_RAMP = 2048


def tells_time(name: str, values: np.ndarray, position: int, count: int) -> bool:
    """Whether the column at this position, of ``count``, holds times or row numbers."""
    if values.dtype.kind in "mM":
        return True
    if values.dtype.kind not in "fiu" or count == 1:
        return False
    base, _ = facts.split_unit(name, facts.SECONDS)
    steps = np.diff(values[: 4 * LONG_RAMP].astype(np.float64))
    steps = steps[np.isfinite(steps)]
    if _TIME.fullmatch(base) or _INDEX.fullmatch(base) or _TIME_WITH_REMARK.match(facts.fold(name)):
        return min((steps < 0).sum(), (steps > 0).sum()) <= 0.1 * len(steps) + 1
    if len(steps) < 2 or (steps < 0).any() or not steps.any():
        return False
    even = np.isclose(steps, np.median(steps), rtol=1e-3, atol=0).mean() > 0.9 and np.median(steps) > 0
    long = len(steps) >= LONG_RAMP and (steps > 0).mean() > 0.005
    if base in _SHORT_TIME + _SHORT_INDEX or (not base and position == 0):
        rising = not base and len(steps) >= 100 and steps.all()
        return bool(long or rising or (even and len(steps) >= 4) or (steps == 1).all())
    return bool(position == 0 and even and long)


def counts_rows(name: str, values: np.ndarray) -> bool:
    """Whether a column that `tells_time` is a mere count, which says nothing of the rate."""
    base, unit = facts.split_unit(name, facts.SECONDS)
    if values.dtype.kind in "mM" or unit or base in facts.SECONDS:
        return False
    by_ones = len(values) > 1 and (np.diff(values[:LONG_RAMP]) == 1).mean() > 0.9
    return bool(by_ones or _INDEX.fullmatch(base) or base in _SHORT_INDEX)


class Clock:
    """Sums up a time column, block by block.

    Attributes:
        unit: seconds per unit of the column, or None where the file does not say.
        start: its first value, if that is a number.
        ticks: how many times the column moved on.
    """

    def __init__(self, name: str, unit: str = "") -> None:
        base, own_unit = facts.split_unit(name, facts.SECONDS)
        self.name = name
        self.unit = facts.SECONDS.get(own_unit or facts.fold(unit).strip("()[]") or base)
        self.start = 0.0
        self.ticks = 0
        self.backwards = False
        self._last: np.ndarray | None = None
        self._rows = self._steps = self._gaps = self._first_gap = 0
        self._span = self._blur = 0.0

    def add(self, times: np.ndarray) -> None:
        """Take in the next rows."""
        joined = times if self._last is None else np.concatenate([self._last, times])
        if times.dtype.kind in "mM":
            steps, self.unit = np.diff(joined) / np.timedelta64(1, "s"), 1.0
            if times.dtype.kind == "m":  # a time of day, which starts again at midnight
                steps -= 86400 * np.round(steps / 86400)
        else:
            steps = np.diff(joined.astype(np.int64 if times.dtype.kind in "iu" else np.float64)).astype(np.float64)
        if self._last is None:
            self.start = float(times[0]) if times.dtype.kind in "fiu" else 0.0
            self.backwards = (steps < 0).sum() > 10 * (steps > 0).sum()
        steps = -steps if self.backwards else steps
        moves = np.flatnonzero(steps > 0)
        if len(moves):
            # Rounded times move in uneven steps, and coarse ones stand still for some rows and then jump.
            usual = np.quantile(steps[moves], 0.98, method="lower")
            jumps = steps[1:][(steps[:-1] == 0) & (steps[1:] > 0)]
            usual = max(usual, np.quantile(jumps, 0.9, method="lower")) if len(jumps) else usual
            gaps = np.flatnonzero((steps > 1.5 * usual) | (steps < -1.5 * usual))
            if len(gaps) and not self._gaps:
                self._first_gap = self._rows + int(gaps[0]) + 1
            whole = steps[moves[0] + 1 : moves[-1] + 1] if len(jumps) > 1 else steps
            whole = whole[np.abs(whole) <= 1.5 * usual]
            self._gaps += len(gaps)
            self._steps += len(whole)
            self._span += float(whole.sum())
            if len(whole):
                self._blur += min(float(np.ptp(whole)), float(whole.mean())) * (1 + len(gaps))
        self.ticks += len(moves)
        self._rows += len(steps)
        self._last = times[-1:].copy()

    def rate(self, unit: float) -> float | None:
        """Rows per second, between the gaps, if the column counts in ``unit`` seconds."""
        if self._span <= 0:
            return None
        rate = self._steps / (self._span * unit)
        # The roundest number that the rounding of the times allows: 25600 and not 25600.0017.
        doubt = min(max(self._blur / self._span, 1e-9), 1e-3) * rate
        return next(r for digits in range(1, 17) if abs((r := float(f"{rate:.{digits}g}")) - rate) <= doubt)

    @property
    def notes(self) -> list[str]:
        """The gaps, in words."""
        count = "a gap" if self._gaps == 1 else f"{self._gaps} gaps, the first"
        return [f"the time column has {count} before row {self._first_gap}"] if self._gaps else []
