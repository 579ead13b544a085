"""The one cleaning of process tables: what a historian's export holds besides measurements of a running plant."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from jfault.data.recording import NORMAL, Recording
from jfault.errors import listed
from jfault.frontends import condition, tables
from jfault.frontends.series import forward_filled, runs, trailing_mean
from jfault.registry import register

FROZEN, STUCK, SILENT = "frozen", "stuck", "silent"


class SensorFailure(NamedTuple):
    """Rows in which a tag is `FROZEN` at some value, `STUCK` at 0 or an error code, or `SILENT`."""

    tag: int
    start: int
    stop: int
    how: str
    value: float


@dataclass(frozen=True)
class Table:
    """A cleaned table.

    Attributes:
        values: rows x tags, with NaN wherever there is no fresh and credible reading of a running plant.
        stopped: the rows in which the plant stood still.
        blank: the rows in which it ran, and most tags had failed.
        breaks: the rows that do not follow on from the one before. No window reaches back across one.
        failures: of single sensors.
        bad_cells: for each tag, how many other cells held no number.
        held: rows x tags: the cells that only repeat the reading before.
    """

    values: np.ndarray
    stopped: np.ndarray
    blank: np.ndarray
    breaks: np.ndarray
    failures: Sequence[SensorFailure]
    bad_cells: np.ndarray
    held: np.ndarray

    @property
    def usable(self) -> np.ndarray:
        """The rows that say something of the running plant."""
        return ~(self.stopped | self.blank)

    def failed(self) -> np.ndarray:
        """Rows x tags: where a sensor has failed."""
        mask = np.zeros(self.values.shape, bool)
        for failure in self.failures:
            mask[failure.start : failure.stop, failure.tag] = True
        return mask

    def fresh(self, rows: int) -> np.ndarray:
        """Rows x tags: the share of that many trailing rows whose values were not merely held."""
        return 1 - trailing_mean(self.held.astype(np.float32), rows)

    def stretches(self) -> list[slice]:
        """The rows from each break to the next."""
        starts = np.flatnonzero(self.breaks).tolist()
        return [slice(*ends) for ends in zip(starts, [*starts[1:], len(self.breaks)], strict=True)]


def cell_notes(columns: Sequence[str], bad_cells: np.ndarray, held_cells: np.ndarray) -> list[str]:
    """What was done with single cells."""
    kinds = ("cells that hold no reading", bad_cells), ("values that were only held", held_cells)
    return [
        f"passed over {counts.sum():,} {what}, in {listed([columns[int(tag)] for tag in np.flatnonzero(counts)])}"
        for what, counts in kinds
        if counts.any()
    ]


@register("jfault.cleaning")
@dataclass(frozen=True, eq=False)
class Cleaning:
    """Finds stops, gaps, bad cells, held values and failed sensors. Until it is fitted, it finds only empty cells.

    Attributes:
        when: a condition such as ``"load>20"``. Where it is false the plant is stopped.
        near_zero: the plant is also stopped where half of the tags that stay clear of 0 are below this share of
            their size.
        codes: what loggers write for a failed reading.
        gap: rows that are this many usual steps apart in time have a gap between them.
        frozen_rows: a tag is frozen when it keeps one value for this many rows, and for ``frozen_factor`` times as
            long as it normally does. If a labelled fault begins with a frozen tag, that is a symptom and no failure.
        stuck_rows: fewer rows than this at 0 or at a code are bad cells, and no failure of the sensor.
        fine: a tag with fewer different values than this is rounded coarsely, so that its repeats are true readings.
        rate: the rows per second of the tables that it was fitted to. A faster one may hold a value for more rows.
        size: each tag's usual magnitude while the plant runs; 0 if it may be near 0 then.
        low, high: its range in normal operation.
        held: for how many rows it normally keeps a value at most; infinite if it may for any time.
        coarse: whether it is rounded coarsely.
        rests: for each tag, the values at which it is known to rest, as a standby pump does at 0.
    """

    when: str | None = None
    near_zero: float = 0.05
    codes: tuple[float, ...] = (-99999, -32768, -32767, -9999, -999.25, -999, 9999, 32767, 65535, 99999)
    gap: float = 5.0
    frozen_rows: int = 20
    frozen_factor: float = 10.0
    stuck_rows: int = 5
    fine: int = 30
    rate: float | None = None
    size: np.ndarray | None = field(default=None, repr=False)
    low: np.ndarray = field(default_factory=lambda: np.zeros(0), repr=False)
    high: np.ndarray = field(default_factory=lambda: np.zeros(0), repr=False)
    held: np.ndarray = field(default_factory=lambda: np.zeros(0), repr=False)
    coarse: np.ndarray = field(default_factory=lambda: np.zeros(0, bool), repr=False)
    rests: tuple[tuple[float, ...], ...] = field(default=(), repr=False)

    def fit(self, recordings: Sequence[Recording], columns: Sequence[str]) -> Self:
        """Learn how each tag behaves, from the normal rows or, where there are none, from all."""
        parts = tables.normal_parts(recordings) if tables.knows_normal(recordings) else recordings
        parts = tables.excerpts(parts, 2**22 // len(columns))
        x = np.concatenate([tables.readings(r, columns)[self._asked(r)] for r in parts])
        x[np.isin(x, self.codes)] = np.nan
        fitted = replace(self, size=self._sizes(x), rate=min(r.rate or 0 for r in recordings) or None)
        x = x[~fitted._at_zero(x)]
        x = x[~_standstill(x, self.frozen_rows)]
        low, high, held, coarse, rests = zip(*(self._habits(column) for column in x.T), strict=True)
        fitted = replace(fitted, low=np.array(low), high=np.array(high), held=np.array(held), rests=rests)
        fitted = replace(fitted, coarse=np.array(coarse))
        # If a labelled fault begins with a tag that stands still, that is the fault's symptom and must be seen.
        for recording in (r for r in recordings if r.label not in (NORMAL, None)):
            for failure in fitted(recording, columns).failures:
                if failure.how != SILENT and abs(failure.start - (recording.onset or 0)) < self.frozen_rows:
                    fitted.held[failure.tag] = np.inf
        return fitted

    def resting_at(self, values: np.ndarray) -> Self:
        """With one more value at which each tag may rest, or NaN for none."""
        more = [(*old, float(new)) if np.isfinite(new) else old for old, new in zip(self.rests, values, strict=True)]
        return replace(self, rests=tuple(more))

    def _sizes(self, x: np.ndarray) -> np.ndarray:
        """A stop shows in the tags that are seldom small, and near 0 only when most of them are."""
        x = np.abs(np.nan_to_num(x, nan=np.inf))
        size = np.array([np.quantile(c[c < np.inf], 0.9) if (c < np.inf).any() else 0 for c in x.T])
        zero = x < self.near_zero * size
        clear = (size > 0) & (((x < 0.25 * size) & ~zero).sum(0) < 0.05 * (~zero).sum(0))
        clear &= np.array([len(np.unique(column[:: len(x) // 4096 + 1])) > 4 for column in x.T])  # no switches
        running = 2 * zero[:, clear].sum(1) < clear.sum()
        return np.where(clear & (zero[running].sum(0) < 0.02 * running.sum()), size, 0)

    def _habits(self, column: np.ndarray) -> tuple[float, float, float, bool, tuple[float, ...]]:
        """A tag's range, its longest ordinary hold, whether it is coarse, and the values that it often rests at."""
        rows = np.flatnonzero(np.isfinite(column))
        starts, stops = runs(column[rows])
        if len(starts) < 2:
            value = column[rows[0]] if len(rows) else 0.0
            return value, value, np.inf, True, ()
        levels, lengths = column[rows[starts]], np.append(rows[1:], rows[-1] + 1)[stops - 1] - rows[starts]
        low, high = np.quantile(levels, [0.01, 0.99], method="nearest")
        held = float(np.quantile(lengths, 0.99, method="lower" if len(lengths) > self.fine else "higher"))
        rested, times = np.unique(levels[lengths >= max(self.stuck_rows, 2 * held)], return_counts=True)
        return low, high, held, len(np.unique(levels)) < self.fine, tuple(rested[times >= 3][:8].tolist())

    def _asked(self, recording: Recording) -> np.ndarray:
        return condition.holds(self.when, recording) if self.when else np.ones(len(recording), bool)

    def _at_zero(self, x: np.ndarray) -> np.ndarray:
        size, count = np.asarray(self.size), np.zeros(len(x), int)
        for tag in np.flatnonzero(size):
            count += np.abs(x[:, tag]) < self.near_zero * size[tag]
        return count >= max(np.count_nonzero(size) / 2, 2)

    def _gaps(self, recording: Recording) -> np.ndarray:
        """The rows that come after a gap in time, or after the clock was set back."""
        if recording.times is None or len(recording) < 3:
            return np.zeros(0, int)
        steps = np.diff(recording.times)
        steps = steps / np.timedelta64(1, "s") if steps.dtype.kind == "m" else steps
        usual = np.median(steps[steps > 0]) if (steps > 0).any() else np.inf
        return 1 + np.flatnonzero(np.abs(steps) > self.gap * usual)

    def __call__(self, recording: Recording, columns: Sequence[str]) -> Table:
        """Those columns of a table, cleaned."""
        values = tables.readings(recording, columns)
        stopped, breaks = ~self._asked(recording), np.arange(len(values)) == 0
        bad, held, blank = np.isnan(values), np.zeros_like(values, bool), np.zeros_like(stopped)
        failures: list[SensorFailure] = []
        if self.size is not None:
            stopped |= self._at_zero(values)
            breaks[self._gaps(recording)] = True
            running = np.flatnonzero(~stopped)
            faster = max(recording.rate / self.rate, 1) if recording.rate and self.rate else 1
            for tag in range(len(columns) * bool(len(running))):
                column = values[running, tag]
                found, bad[running, tag], held[running, tag] = self._check(tag, column, faster)
                values[running, tag] = column
                failures += [f._replace(start=running[f.start], stop=running[f.stop - 1] + 1) for f in found]
            blank = self._blank(failures, len(values)) & ~stopped
            failures = self._of_sensors(failures, blank)
            # Where most tags are held, so are those that could have kept their value by themselves.
            rows = np.flatnonzero(2 * held.sum(1) > (~self.coarse).sum())
            held[rows] |= values[rows] == values[rows - 1]
        values[bad | held], values[stopped | blank], bad[stopped | blank] = np.nan, np.nan, False
        for failure in failures:
            values[failure.start : failure.stop, failure.tag] = np.nan
            bad[failure.start : failure.stop, failure.tag] = False
        breaks[1:] |= (stopped | blank)[1:] != (stopped | blank)[:-1]
        return Table(values, stopped, blank, breaks, failures, bad.sum(0), held)

    def _blank(self, failures: Sequence[SensorFailure], rows: int) -> np.ndarray:
        """When nearly all tags fail together, it is the record that has failed and not their sensors."""
        failing = np.zeros(rows, int)
        for failure in failures:
            failing[failure.start : failure.stop] += 1
        return (failing > max(np.isfinite(self.held).sum() / 2, 1)) & (failing >= 0.8 * (~self.coarse).sum())

    def _of_sensors(self, failures: Sequence[SensorFailure], blank: np.ndarray) -> list[SensorFailure]:
        """Without those of the record. Nor have tags failed that stop together outside their ranges, as in a trip."""
        together = Counter(failure.start for failure in failures)
        tripped = [
            f for f in failures if f.how == FROZEN and together[f.start] > 2 and not self._inside(f.tag, f.value)
        ]
        return [f for f in failures if f not in tripped and blank[f.start : f.stop].mean() < 0.5]

    def _inside(self, tag: int, values: Any) -> Any:
        """Whether they lie within twice the tag's normal range."""
        return np.abs(values - (self.low[tag] + self.high[tag]) / 2) <= self.high[tag] - self.low[tag]

    def _check(self, tag: int, column: np.ndarray, faster: float) -> tuple[list[SensorFailure], np.ndarray, np.ndarray]:
        """A tag's failures, bad cells and held cells. One that is seldom logged is filled in place between readings."""
        low, high, usual = self.low[tag], self.high[tag], faster * self.held[tag]
        span, empty = high - low, np.isnan(column)
        bad = empty | (np.isin(column, self.codes) & ((column < low - span) | (column > high + span)))
        filled = forward_filled(column)
        starts, stops = runs(filled)
        levels, lengths = filled[starts], stops - starts
        longest = max(self.frozen_rows, self.frozen_factor * usual * (3 if self.coarse[tag] else 1))
        longest = max(longest, 3 * np.median(lengths)) if len(lengths) > 4 else longest
        # A valve that runs into its stop gets there by degrees. A sensor that fails gets there at once.
        inside, watched = self._inside(tag, levels), ~np.isin(levels, self.rests[tag])
        sudden = ~(np.abs(np.diff(levels, prepend=np.nan)) < np.abs(levels - (low + high) / 2) / 2)
        bad |= np.repeat((levels == 0) & ~inside & sudden & watched & np.isfinite(usual), lengths)
        room = np.minimum(np.fmax.reduce(levels) - levels, levels - np.fmin.reduce(levels))
        at_end = room <= 0.03 * np.abs(levels - (low + high) / 2)
        believable = ~inside & ((at_end & ~sudden) | self.coarse[tag])

        failures = []
        for start, stop in zip(*runs(bad), strict=True):
            if bad[start] and stop - start >= self.stuck_rows:
                if (~empty[start:stop]).sum() >= self.stuck_rows:
                    failures.append(SensorFailure(tag, start, stop, STUCK, float(np.nanmedian(column[start:stop]))))
                elif stop - start >= min(longest if np.isfinite(usual) else self.frozen_rows, len(column)):
                    failures.append(SensorFailure(tag, start, stop, SILENT, np.nan))
        for run in np.flatnonzero((lengths >= longest) & ~believable & watched):
            if (~bad[starts[run] : stops[run]]).sum() >= self.frozen_rows:
                failures.append(SensorFailure(tag, starts[run], stops[run], FROZEN, float(levels[run])))
        if len(logged := np.flatnonzero(~empty)) > 1 and np.median(np.diff(logged)) > 1:
            column[:], bad = filled, forward_filled(np.where(empty, np.nan, bad)) != 0
        held = np.repeat((lengths > 2 * usual) & (lengths < longest) & watched & ~self.coarse[tag], lengths) & ~bad
        held[starts] = False
        return failures, bad, held


def _standstill(x: np.ndarray, rows: int) -> np.ndarray:
    """The stretches of at least that many rows in which no tag moves, unless most of the table is like that."""
    still = np.append(False, (x[1:] == x[:-1]).all(1))[: len(x)]
    starts, stops = runs(still)
    found = still & np.repeat(stops - starts >= rows, stops - starts)
    return found & (found.sum() < 0.5 * len(x))
