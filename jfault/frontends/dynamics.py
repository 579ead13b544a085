"""The ``dynamics`` front end: each row of a process table, with the recent past of every variable."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from jfault.data.recording import Recording
from jfault.frontends import tables
from jfault.frontends.cleaning import Table
from jfault.frontends.rows import Rows
from jfault.frontends.series import regression, residuals, trailing_mean, with_previous, without_first_of_jumps
from jfault.registry import register

FEATURES: tuple[str, ...] = ("now", "mean 8", "spread 8", "roughness 8", "mean 32", "spread 32", "roughness 32")
FEATURES += ("residual mean 8", "residual mean 48", "residual size 48")


@register("jfault.dynamics")
@dataclass(frozen=True, eq=False)
class Dynamics(Rows):
    """Rows x variables x `FEATURES`, each about 0 in normal operation. None looks ahead.

    They are a variable's deviation, its mean, spread and roughness over the last 8 and 32 rows, and the mean and size
    of its residual: the part that the other variables and the previous row do not explain, as they do in normal
    operation. The residual shows a small fault in a variable that wanders.

    Attributes:
        rate: the lowest of the training tables', if all have one. A faster table looks back in strides to match.
        relations: gives the residuals.
        usual: the features' means in normal operation.
        knee: beyond this many standard deviations a deviation grows only as its logarithm, so none can fill a window.
        jump: a step of this many standard deviations counts in the windows only once the next row confirms it.
        significance: a link between two variables is kept if it is this many times what chance would give.
    """

    name: ClassVar[str] = "dynamics"

    rate: float | None = None
    relations: np.ndarray | None = field(default=None, repr=False)
    usual: np.ndarray | None = field(default=None, repr=False)
    knee: float = 4.0
    jump: float = 5.0
    significance: float = 6.0

    def fit(self, own: Sequence[Recording], other: Sequence[Recording]) -> Self:
        rate = self.rate if self.columns else min(r.rate or 0 for r in (*own, *other)) or None
        fitted = replace(super().fit(own, other), rate=rate)
        if not tables.knows_normal(own):
            lender = self.fit(other, own) if tables.knows_normal(other) else self
            if lender.usual is not None:
                return replace(fitted, relations=lender.relations, usual=lender.usual)
        healthy = tables.normal_parts(own) if tables.knows_normal(own) else ()
        series = [z for r in healthy or own for _, z in fitted._series(r, fitted.cleaned(r))]
        fitted = replace(fitted, relations=fitted._relations(series) if healthy else None)
        means, weights = zip(*(fitted._average(z) for z in series), strict=True)
        usual = np.sum(means, 0) / np.maximum(np.sum(weights, 0), 1e-9)
        if not healthy:
            usual = np.median([mean / np.maximum(weight, 1e-9) for mean, weight in zip(means, weights, strict=True)], 0)
        return replace(fitted, usual=usual)

    def _relations(self, series: Sequence[np.ndarray]) -> np.ndarray:
        """The fewer the rows, the more the regression is shrunk. A residual's unit is its spread, or 0.1 at least."""
        pairs = np.concatenate([with_previous(without_first_of_jumps(z, self.jump)) for z in series])
        rows, width = pairs.shape
        relations, _ = regression(pairs, 0.01 + width / rows, min(self.significance / np.sqrt(rows), 0.99))
        return relations / np.maximum((pairs @ relations).std(0), 0.1)

    def _series(self, recording: Recording, table: Table) -> Iterator[tuple[slice, np.ndarray]]:
        """The deviations of each unbroken stretch, as interleaved series at the model's rate; usually just one."""
        z = self.knee * np.arcsinh(self.standardised(table) / self.knee)
        stride = max(round(recording.rate / self.rate), 1) if recording.rate and self.rate else 1
        for stretch in table.stretches():
            for first in range(stretch.start, min(stretch.start + stride, stretch.stop)):
                yield slice(first, stretch.stop, stride), z[first : stretch.stop : stride]

    def _features(self, z: np.ndarray, stale: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each feature, and how far its window is filled at each row. ``stale`` cells disturb no residual."""

        def filled(window: int) -> np.ndarray:
            return np.minimum(np.arange(len(z)) / (window - 1), 1)[:, None]

        yield z, np.ones((len(z), 1))
        z = without_first_of_jumps(z, self.jump)
        steps = np.abs(np.diff(z, axis=0, prepend=z[:1]))
        for window in (8, 32):
            mean = trailing_mean(z, window)
            yield mean, filled(window)
            yield np.sqrt(np.maximum(trailing_mean(z * z, window) - mean**2, 0)), filled(window)
            yield trailing_mean(steps, window), filled(window)
        # A large fault breaks the linear relations in a way that differs between plants, so it damps the residuals.
        residual = z if self.relations is None else residuals(z, self.relations, stale)
        residual = residual / np.sqrt(1 + (z * z).mean(1, keepdims=True))
        for series, window in ((residual, 8), (residual, 48), (np.abs(residual), 48)):
            yield trailing_mean(series, window), filled(window)

    def _average(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sums of the features and of their weights."""
        sums, weights = zip(*(((f * w).sum(0), w.sum()) for f, w in self._features(z)), strict=True)
        return np.stack(sums, axis=1), np.array(weights)

    def __call__(self, recording: Recording) -> np.ndarray:
        x = np.empty((len(recording), len(self.columns), len(FEATURES)), np.float32)
        table = self.cleaned(recording)
        stale = table.failed() | table.held
        for rows, z in self._series(recording, table):
            assert self.usual is not None  # An unfitted front end has raised by now.
            for number, (feature, filled) in enumerate(self._features(z, stale[rows])):
                # A window that is only partly filled is noisier, and is scaled down to match.
                x[rows, :, number] = (feature - self.usual[:, number]) * np.sqrt(filled)
        if table.held.any():  # A window of held values knows its mean less well, and the rest hardly at all.
            powers = [0 if name == "now" else 0.5 if name.startswith("mean") else 2 for name in FEATURES]
            x *= table.fresh(32)[..., None] ** np.array(powers)
        x[table.failed() | ~table.usable[:, None]] = 0
        return np.arcsinh(x, out=x)
