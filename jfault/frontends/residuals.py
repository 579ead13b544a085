"""The ``residuals`` front end: each row of a process table as its place on a fast and a slow control chart."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from jfault.data.recording import Recording
from jfault.errors import InputError, listed
from jfault.frontends import gaussian, modes, tables
from jfault.frontends.cleaning import Table
from jfault.frontends.healthy import Healthy, without_dead
from jfault.frontends.rows import Rows
from jfault.frontends.series import lagged
from jfault.registry import register

FOLDS = 5
FEWEST_ROWS = 50
# A long record is learnt from evenly spread stretches with this many cells in all.
MOST_CELLS = 2 * 10**7
BLOCK = 4096
# The mean size of a standard normal number.
MEAN_SIZE = 0.8


@register("jfault.regression")
class Regression(NamedTuple):
    """Each tag on the other variables: their inverse covariance, and the spread of its residual on held-out rows."""

    precision: np.ndarray
    noise: np.ndarray

    def residuals(self, variables: np.ndarray) -> np.ndarray:
        """In units of the noise."""
        return gaussian.residuals(variables, self.precision, len(self.noise)) / self.noise


@register("jfault.operating-mode")
class Mode(NamedTuple):
    """Normal operation in one mode, tag by tag.

    Attributes:
        centre, scale: the mean and the standard deviation.
        wander: by how much a tag's limits are widened, because the record is short beside its slow swings.
        static: on the other tags of the same row. Its residual is the tag's imbalance.
        static_wander: the same as ``wander``, for the imbalance.
        dynamic: on those and the rows before, without their drift.
        units: of the slow chart's statistics: (level, imbalance, residual, unrest) x (short, long window) x tags.
    """

    centre: np.ndarray
    scale: np.ndarray
    wander: np.ndarray
    static: Regression
    static_wander: np.ndarray
    dynamic: Regression
    units: np.ndarray


class HeldOut(NamedTuple):
    """The charts of normal rows, each by a model fitted without its part of the record; their stretches; and notes."""

    charts: np.ndarray
    stretch: np.ndarray
    notes: list[str]


def ages(breaks: np.ndarray) -> np.ndarray:
    """For each row, how many rows of its stretch come before it."""
    rows = np.arange(len(breaks))
    return rows - np.maximum.accumulate(np.where(breaks, rows, 0))


def window(x: np.ndarray, age: np.ndarray, *lengths: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each length, the sum and the count (1 at least) of the numbers in that many trailing rows of the stretch."""
    present, rows = ~np.isnan(x), np.arange(1, len(x) + 1)
    sums = np.zeros((len(x) + 1, x.shape[1]))
    np.cumsum(np.where(present, x, 0), axis=0, out=sums[1:])
    counts = np.zeros(sums.shape, np.int32)
    np.cumsum(present, axis=0, out=counts[1:])
    for length in lengths:
        first = rows - np.minimum(np.minimum(age + 1, rows), length)
        yield (sums[1:] - sums[first]).astype(x.dtype), np.maximum(counts[1:] - counts[first], 1).astype(x.dtype)


def memory(z: np.ndarray) -> np.ndarray:
    """Each column's autocorrelation time as a share of the record: one over its number of independent values."""
    size = -(-len(z) // 4096)
    means = np.nan_to_num(z[: len(z) // size * size]).reshape(-1, size, z.shape[1]).mean(1, dtype=np.float64)
    power = np.abs(np.fft.rfft(means - means.mean(0), 2 * len(means), axis=0)) ** 2
    covariance = np.fft.irfft(power, axis=0)[: len(means)] / len(means)
    return (2 * (covariance * np.cumprod(covariance > 0, axis=0)).sum(0) - covariance[0]) / len(means)


def _rms(x: np.ndarray) -> np.ndarray:
    """Down the rows, without the NaNs."""
    return np.sqrt(np.nansum(x * x, axis=-2, dtype=np.float64) / np.maximum((~np.isnan(x)).sum(-2), 1))


def _pooled(by_tag: np.ndarray) -> np.ndarray:
    """The 4-norm of each row, in which one tag far out counts, and so do many that are a little out."""
    return np.sqrt(np.sqrt(np.square(np.square(by_tag)).sum(1)))


@register("jfault.residuals")
@dataclass(frozen=True, eq=False)
class Residuals(Rows):
    """Rows x (fast chart, slow chart), measured from the nearest operating mode.

    A tag's residual is what the other tags and the rows before do not explain. Its imbalance is what the other tags
    alone do not, which shows a lasting fault in tags that all follow a slow load. The fast chart pools the levels and
    residuals of one row. The slow chart pools the means of all three over two windows, and the unrest of the residuals,
    in units of what those were on held-out rows. A drifting tag is measured mostly from its own recent past.

    Attributes:
        modes: the commonest first.
        rate: rows per second in training, if that is known. A faster table looks back in strides to match.
        lags: how many earlier rows the regression uses.
        ridge: its least penalty.
        windows: the short and the long one, in rows. A tag's recent past is ``recent`` rows.
        caution: a tag with n independent values in the record has its limits widened by a factor 1 + this / n.
        trend: its recent mean is taken for drift up to this many standard deviations, times that factor.
        drifting: a tag whose factor is above this is said to drift.
        explained: a tag's imbalance is watched if it is normally below this share of the tag's own spread.
        cap: the standard deviations that one reading can add to a window, so that a spike makes no event.
        least: the smallest units of the level, imbalance, residual and unrest, so that a trifle is no fault.
        gate: the long window counts for at most this many times the short one, so an alarm ends with its fault.
        calm_rows: a residual's recent mean counts this many rows of zeros too, so that of a few rows is shrunk.
        level_weight: how much a level counts in the fast chart, beside a residual.
    """

    name: ClassVar[str] = "residuals"

    modes: tuple[Mode, ...] = field(default=(), repr=False)
    rate: float | None = None
    lags: int = 2
    ridge: float = 0.003
    windows: tuple[int, int] = (12, 48)
    recent: int = 32
    caution: float = 32.0
    trend: float = 3.0
    drifting: float = 4.0
    explained: float = 0.3
    cap: float = 6.0
    least: tuple[float, ...] = (0.3, 0.3, 0.2, 0.15)
    gate: float = 2.0
    calm_rows: int = 4
    level_weight: float = 0.5

    def fit(self, own: Sequence[Recording], other: Sequence[Recording]) -> Self:
        return self.fit_held_out(own)[0]

    def fit_held_out(self, recordings: Sequence[Recording]) -> tuple[Self, HeldOut]:
        """Fitted to the normal rows of those tables; and what a monitor needs to set its limits."""
        columns, notes = self.columns, list[str]()
        if not columns:
            columns, notes = without_dead(recordings, tables.shared_columns(recordings, ()))
        healthy = Healthy.of(recordings, columns, self.cleaning)
        notes += healthy.notes
        sizes = np.bincount(np.concatenate(healthy.modes) + 1)[1:]
        if not (sizes >= FEWEST_ROWS).any():
            problem = f"a monitor needs at least {FEWEST_ROWS} rows of normal operation, and there are {sizes.sum()}"
            raise InputError("; ".join([problem, *notes]))
        numbers = np.flatnonzero(sizes >= FEWEST_ROWS).tolist()
        learnt, charts, breaks = zip(*(self._learn(*_rows_of(healthy, n, sizes.sum())) for n in numbers), strict=True)
        fitted = replace(self, columns=columns, cleaning=healthy.cleaning, modes=learnt, centre=learnt[0].centre)
        fitted = replace(fitted, scale=learnt[0].scale, rate=min(r.rate or 0 for r in recordings) or None)
        if len(learnt) > 1:
            shares = ", ".join(f"{size / sizes.sum():.0%}" for size in sizes[numbers])
            notes.append(f"found {len(learnt)} operating modes, with {shares} of the rows")
        if drifts := [name for name, wander in zip(columns, learnt[0].wander, strict=True) if wander > self.drifting]:
            notes.append(f"these tags drift, so only a sudden or a very large change is an alarm: {listed(drifts)}")
        if still := [columns[int(tag)] for tag in np.flatnonzero(healthy.cleaning.low == healthy.cleaning.high)]:
            notes.append(f"these tags never moved, so a change of a few percent is an alarm: {listed(still)}")
        return fitted, HeldOut(np.concatenate(charts), np.cumsum(np.concatenate(breaks)) - 1, notes)

    def _learn(self, values: np.ndarray, breaks: np.ndarray) -> tuple[Mode, np.ndarray, np.ndarray]:
        """One mode, the held-out charts of its rows, and their breaks."""
        centre, scale, wild = _moments(values)
        z, age = _standardised(values, centre, scale), ages(breaks)
        tame = np.where(wild, np.nan, z)
        folds = [slice(len(z) * fold // FOLDS, len(z) * (fold + 1) // FOLDS) for fold in range(FOLDS)]

        def widening(series: np.ndarray) -> np.ndarray:
            return (1 + self.caution * memory(np.where(wild, np.nan, series))).astype(z.dtype)

        def regression(variables: Callable[[np.ndarray, slice], np.ndarray]) -> tuple[Regression, np.ndarray]:
            precision, found = gaussian.cross_fitted(variables, tame, z, folds, self.ridge)
            noise = np.where(_rms(tame) > 0, np.maximum(_rms(np.where(wild, np.nan, found)), 0.01), 1).astype(z.dtype)
            return Regression(precision, noise), found / noise

        wander = widening(z)
        dynamic, residual = regression(lambda x, rows: self._history(x[rows], age[rows], wander))
        static, imbalance = regression(lambda x, rows: x[rows])
        totals = np.array([np.nansum(tame[rows], axis=0) for rows in folds])
        for total, rows in zip(totals, folds, strict=True):
            z[rows] -= (totals.sum(0) - total) / (len(z) - len(z[rows]))

        each = (self._statistics(z[f], imbalance[f], residual[f], age[f])[0] for f in folds)
        usual = np.sqrt(np.mean([_rms(statistics) ** 2 for statistics in each], axis=0))
        usual *= 1 + 2 * np.sqrt(np.array(self.windows)[:, None] / len(z))  # A short record holds few windows.
        units = np.hypot(usual, np.array(self.least)[:, None, None])
        units[2:] *= wander
        static_wander = np.where(static.noise < self.explained, widening(imbalance), np.inf)
        mode = Mode(centre, scale, wander, static, static_wander, dynamic, units.astype(z.dtype))
        charts = [[*map(_pooled, self._by_tag(mode, z[f], imbalance[f], residual[f], age[f]))] for f in folds]
        return mode, np.concatenate(charts, axis=1).T, breaks

    def _detrended(self, z: np.ndarray, age: np.ndarray, share: np.ndarray, most: np.ndarray) -> np.ndarray:
        """Less that share of each tag's recent mean, which counts up to ``most``."""
        ((total, count),) = window(z, age, self.recent)
        return z - share * np.clip(total / count, -most, most)

    def _history(self, z: np.ndarray, age: np.ndarray, wander: np.ndarray, lags: bool = True) -> np.ndarray:
        """Each row beside those before it, which are missing at the start of a stretch. Drift is taken out."""
        z = self._detrended(z, age, 1 - 1 / wander, self.trend * wander)
        age = np.minimum(age, np.arange(len(z)))[:, None] * lags
        return np.hstack([np.where(age >= lag, lagged(z, lag), np.nan) for lag in range(self.lags + 1)])

    def _surprise(self, residual: np.ndarray, age: np.ndarray) -> np.ndarray:
        """The size of a residual with or without its own recent mean, which wanders from one record to the next."""
        ((total, count),) = window(np.clip(residual, -self.cap, self.cap), age, self.recent)
        recent = np.where(age[:, None] > 0, lagged(total / (count + self.calm_rows)), 0)
        return np.minimum(np.abs(residual), np.abs(residual - recent))

    def _statistics(
        self, level: np.ndarray, imbalance: np.ndarray, residual: np.ndarray, age: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(level, imbalance, residual, unrest) x windows x rows x tags; and the `_surprise`.

        A window that is partly empty is scaled to the noise of a full one.
        """
        found, surprise = np.empty((4, 2, *level.shape), level.dtype), self._surprise(residual, age)
        for kind, series in enumerate((level, imbalance, residual, surprise - MEAN_SIZE)):
            for span, (total, count) in enumerate(window(np.clip(series, -self.cap, self.cap), age, *self.windows)):
                found[kind, span] = total / np.sqrt(count * self.windows[span])
        return found, surprise

    def _by_tag(
        self, mode: Mode, z: np.ndarray, imbalance: np.ndarray, residual: np.ndarray, age: np.ndarray
    ) -> np.ndarray:
        """(fast, slow) x rows x tags: each tag's part in the two charts."""
        level = z / mode.wander
        # A straight line fits less well where the whole plant is further out than it usually was.
        beyond = np.maximum(np.minimum(np.abs(np.nan_to_num(z)), self.cap).mean(1, keepdims=True), 1) ** 2
        sizes, surprise = self._statistics(level, imbalance / mode.static_wander / beyond, residual, age)
        sizes /= mode.units[:, :, None]
        np.maximum(sizes[-1], 0, out=sizes[-1])  # To be calmer than usual is no fault.
        short, long = np.abs(sizes, out=sizes).swapaxes(0, 1)
        slow = np.maximum(short, np.minimum(long, self.gate * short)).max(0)
        return np.stack([np.nan_to_num(np.fmax(self.level_weight * np.abs(level), surprise)), slow])

    def modes_of(self, table: Table) -> np.ndarray:
        """The nearest mode of each row."""
        scale = np.sqrt(np.mean([mode.scale**2 for mode in self.modes], axis=0))
        return modes.nearest(table.values, np.array([mode.centre for mode in self.modes]), scale)

    def _series(
        self, table: Table, rate: float | None, span: slice
    ) -> Iterator[tuple[np.ndarray, Mode, np.ndarray, np.ndarray]]:
        """Blocks of the rows in that span, each of one mode at the model's rate: its rows, mode, z and ages.

        A block's z begin earlier than its rows, by as far as the windows reach.
        """
        stride = max(round(rate / self.rate), 1) if rate and self.rate else 1
        lead = self.windows[1] + 2 * self.recent + self.lags + 1
        first = max(span.start - lead * stride, 0)
        numbers = self.modes_of(replace(table, values=table.values[first : span.stop]))
        stretch, usable = np.cumsum(table.breaks), table.usable
        for phase in range(stride):
            every = np.arange(first + phase, span.stop, stride)
            for number, mode in enumerate(self.modes):
                rows = every[usable[every] & (numbers[every - first] == number)]
                age = ages((np.diff(rows, prepend=-1) != stride) | (np.diff(stretch[rows], prepend=-1) != 0))
                for start in range(np.searchsorted(rows, span.start), len(rows), BLOCK):
                    block = slice(max(start - lead, 0), start + BLOCK)
                    z = _standardised(table.values[rows[block]], mode.centre, mode.scale)
                    yield rows[start : block.stop], mode, z, age[block]

    def _blocks(self, table: Table, rate: float | None, span: slice) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows, and their `_by_tag`. In a slower table the rows before are too old to use."""
        slower = bool(rate and self.rate and rate < self.rate / 1.5)
        for rows, mode, z, age in self._series(table, rate, span):
            residual = mode.dynamic.residuals(self._history(z, age, mode.wander, not slower))
            yield rows, self._by_tag(mode, z, mode.static.residuals(z), residual, age)[:, -len(rows) :]

    def charts(self, table: Table, rate: float | None) -> np.ndarray:
        """The examples of a cleaned table. They are 0 where the plant is stopped."""
        x = np.zeros((len(table.values), 2), np.float32)
        for rows, by_tag in self._blocks(table, rate, slice(0, len(x))):
            x[rows] = np.transpose([*map(_pooled, by_tag)])
        return x

    def contributions(self, table: Table, rate: float | None, span: slice) -> np.ndarray:
        """Rows x tags: how far each tag is out on either chart, in those rows."""
        found = np.zeros((span.stop - span.start, len(self.columns)), np.float32)
        for rows, by_tag in self._blocks(table, rate, span):
            found[rows - span.start] = np.maximum(np.minimum(by_tag[0], self.cap), by_tag[1])
        return found

    def standardised(self, table: Table) -> np.ndarray:
        """From each row's own mode; and for a drifting tag, from its recent past."""
        found = np.zeros(table.values.shape)
        for rows, mode, z, age in self._series(table, None, slice(0, len(found))):
            drifts = mode.wander > self.drifting
            found[rows] = self._detrended(z, age, drifts, self.trend * mode.wander)[-len(rows) :]
        return np.nan_to_num(found, copy=False)

    def simulated(self, rows: int) -> np.ndarray:
        """`deviations` such as normal operation has, drawn from the regression of the commonest mode."""
        precision, tags = self.modes[0].dynamic.precision.astype(np.float64), len(self.columns)
        covariance = np.linalg.inv(precision[:tags, :tags])
        weights, settling = -covariance @ precision[:tags, tags:], 200
        z = np.random.default_rng(0).standard_normal((settling + rows, tags)) @ np.linalg.cholesky(covariance).T
        for row in range(self.lags, len(z)):
            z[row] = np.clip(z[row] + weights @ z[row - self.lags : row][::-1].ravel(), -self.cap, self.cap)
        moves = self.cleaning.high > self.cleaning.low
        return moves * (z[settling:] - z[settling:].mean(0)) / z[settling:].std(0)

    def __call__(self, recording: Recording) -> np.ndarray:
        return self.charts(self.cleaned(recording), recording.rate)


def _standardised(values: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return np.clip((values - centre) / scale, -1e4, 1e4).astype(np.float32, order="C")


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each tag's mean and standard deviation without its wild values, and where those are.

    A tag with no reading has the mean NaN, and is not watched.
    """
    centre, scale, wild = np.full(values.shape[1], np.nan), np.ones(values.shape[1]), np.zeros(values.shape, bool)
    for tag, column in enumerate(values.T):
        if len(good := column[~np.isnan(column)]):
            low, high = np.quantile(good, [0.01, 0.99], method="nearest")
            wild[:, tag] = np.abs(column - (low + high) / 2) > (2 * (high - low) or np.inf)
            good = column[~np.isnan(column) & ~wild[:, tag]].astype(np.float64)
            centre[tag] = np.clip(good.mean(), good.min(), good.max())
            scale[tag] = good.std() if np.ptp(good) else tables.STILL * (abs(good[0]) or 1)
    return centre, scale, wild


def _rows_of(healthy: Healthy, mode: int, total: int) -> tuple[np.ndarray, np.ndarray]:
    """The values and breaks of one mode's rows. A large mode of a long record is thinned."""
    size = sum((found == mode).sum() for found in healthy.modes)
    share = max(MOST_CELLS / healthy.tables[0].values.shape[1] / total, 5 * tables.EXCERPT / size)
    values, breaks, before = [], [], 0
    for table, found in zip(healthy.tables, healthy.modes, strict=True):
        rows = np.flatnonzero(found == mode)
        place, before = before + np.arange(len(rows)), before + len(rows)
        rows = rows[place % max(int(tables.EXCERPT / share), 1) < tables.EXCERPT]
        values.append(table.values[rows])
        breaks.append(table.breaks[rows] | (np.diff(rows, prepend=-2) != 1))
    return np.concatenate(values), np.concatenate(breaks)
