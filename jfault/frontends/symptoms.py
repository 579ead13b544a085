"""The ``symptoms`` front end: how far each variable's level, spread and roughness have moved from normal."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from jfault.data.recording import Recording
from jfault.frontends import tables
from jfault.frontends.rows import Rows
from jfault.frontends.series import lagged, near_median, regression, residuals, trailing_sum, with_previous
from jfault.registry import register

# The least usual level, spread and roughness in each span: a plant wanders further than one record of it shows.
LEAST_USUAL = np.array([[0.5, 1.0], [0.2, 0.2], [0.1, 0.1]])
RIDGE = 0.05
# A long table is taken this many rows at a time, to save memory.
BLOCK = 2048


@register("jfault.symptoms")
@dataclass(frozen=True, eq=False)
class Symptoms(Rows):
    """Rows x channels x (level, spread, roughness, stillness) x spans, in multiples of the usual. None looks ahead.

    Each variable gives two channels: itself, and the part of it that the other variables and the row before do not
    explain in normal operation. The second points to where a fault enters, not to everything that it disturbs.

    Attributes:
        spans: the rows that the statistics cover: a short span that detects, and a long one that describes.
        unexplained: the linear map from a row and the one before it to the second channels.
        usual: the root-mean-square of each statistic in normal operation.
        spike: the standard deviations that a reading may lie from its recent median, so that a wild one is no symptom.
        emphasis: in the long span a row with a reading beyond ``active`` standard deviations counts up to this many
            times, so that the time before a fault fades.
        calm_rows: every span starts with this many rows of zeros, so that a table's first rows do not look abnormal.
    """

    name: ClassVar[str] = "symptoms"

    spans: tuple[int, int] = (32, 128)
    unexplained: np.ndarray | None = field(default=None, repr=False)
    usual: np.ndarray | None = field(default=None, repr=False)
    spike: float = 4.0
    active: float = 3.0
    emphasis: float = 50.0
    calm_rows: int = 4

    def fit(self, own: Sequence[Recording], other: Sequence[Recording]) -> Self:
        fitted = super().fit(own, other)
        calm = fitted._calm(own)
        pairs, variables = np.concatenate([with_previous(z) for z in calm]), len(fitted.columns)
        unexplained, used = regression(pairs, RIDGE + 0.25 * pairs.shape[1] / len(pairs))
        # A regression's residuals on its own rows are too small by the share of their freedom that it used.
        free = max(1 - used / len(pairs), 0.2)
        spread = (pairs @ unexplained).std(0) / free
        fitted = replace(fitted, unexplained=unexplained / np.where(spread > 1e-6, np.maximum(spread, RIDGE), 1))
        usual = np.sqrt(np.mean(np.concatenate([fitted._symptoms(z) for z in calm]) ** 2, axis=0))
        usual[variables:] /= free
        return replace(fitted, usual=np.maximum(usual, LEAST_USUAL))

    def _calm(self, recordings: Sequence[Recording]) -> list[np.ndarray]:
        """Normal operation or, failing that, the most ordinary third of the tables, each standardised on its own."""
        if tables.knows_normal(recordings):
            return [near_median(self.deviations(r), self.spike) for r in tables.normal_parts(recordings)]
        every = sorted((self.deviations(r) for r in recordings), key=lambda z: np.abs(np.log(z.std(0) + 0.01)).mean())
        return [(z - z.mean(0)) / np.maximum(z.std(0), 0.5) for z in every[: -(-len(every) // 3)]]

    def _statistics(self, z: np.ndarray, weights: np.ndarray, span: int) -> np.ndarray:
        """Rows x channels x 3: the weighted mean, standard deviation and root-mean-square step of the trailing rows."""
        count, level, power, steps = (trailing_sum(v * weights, span) for v in (1, z, z**2, (z - lagged(z)) ** 2))
        squares, count = np.stack([power - level**2 / count, steps], axis=-1), count[..., None] + self.calm_rows
        return np.concatenate([level[..., None] / count, np.sqrt(np.maximum(squares, 0) / count)], axis=-1)

    def _symptoms(self, z: np.ndarray, stale: np.ndarray | None = None) -> np.ndarray:
        channels = near_median(np.hstack([z, residuals(z, np.asarray(self.unexplained), stale)]), self.spike)
        short = self._statistics(channels, np.ones((len(z), 1)), self.spans[0])
        excess = np.maximum(np.abs(channels) / self.active - 1, 0)
        weights = 1 + (self.emphasis - 1) * np.minimum(np.sum(excess**2, axis=1, keepdims=True) / 4, 1)
        return np.stack([short, self._statistics(channels, weights, self.spans[1])], axis=-1)

    def __call__(self, recording: Recording) -> np.ndarray:
        table = self.cleaned(recording)
        z, failed = self.standardised(table), table.failed() | ~table.usable[:, None]
        parts = [self._of_stretch(z[rows], failed[rows] | table.held[rows]) for rows in table.stretches()]
        x = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if table.held.any():  # A window of held values knows a variable's level less well, and the rest hardly at all.
            powers = np.full(x.shape[1:], 2.0)
            powers[: len(self.columns), 0] = 0.5
            x *= np.tile(table.fresh(self.spans[0]), 2)[..., None, None] ** powers
        x[np.tile(failed, 2)] = 0
        return x

    def _of_stretch(self, z: np.ndarray, stale: np.ndarray) -> np.ndarray:
        usual = np.asarray(self.usual)
        # Only a variable that usually moves can freeze, and a table's first rows are too few to show it.
        lively = (usual[:, 2] > LEAST_USUAL[2]) & (np.arange(len(usual)) < len(self.columns))[:, None]
        doubt = 0.02 + self.calm_rows / (np.arange(len(z)) + self.calm_rows)[:, None, None]
        x = np.empty((len(z), len(usual), 4, 2), np.float32)
        for start in range(0, len(z), BLOCK):
            first, block = max(start - max(self.spans) - 8, 0), slice(start, start + BLOCK)
            x[block, :, :3] = self._symptoms(z[first : block.stop], stale[first : block.stop])[start - first :] / usual
            x[block, :, 3] = lively / np.sqrt(x[block, :, 2] ** 2 + doubt[block])
        return x
