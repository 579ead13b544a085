"""The ``dynamics`` front end: each row of a process table, with the recent past of every variable."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from jfault.data.recording import Recording
from jfault.frontends import tables
from jfault.frontends.rows import Rows


def trailing_mean(x: np.ndarray, window: int) -> np.ndarray:
    """The mean of each row and the ``window - 1`` before it, or of as many as there are."""
    total = np.cumsum(x, axis=0)
    total[window:] = total[window:] - total[:-window]
    return total / np.minimum(np.arange(1, len(x) + 1), window)[:, None]


@dataclass(frozen=True, eq=False)
class Dynamics(Rows):
    """Rows x variables x features, none of which looks ahead."""

    name: ClassVar[str] = "dynamics"

    windows: tuple[int, ...] = (8, 32)
    usual: np.ndarray | None = field(default=None, repr=False)

    def fit(self, own: Sequence[Recording], other: Sequence[Recording]) -> Self:
        fitted = super().fit(own, other)
        parts = tables.normal_parts(own) or own
        return replace(fitted, usual=np.median(np.concatenate([fitted._features(r) for r in parts]), axis=0))

    def _features(self, recording: Recording) -> np.ndarray:
        u = np.arcsinh(self.deviations(recording))
        steps = np.abs(np.diff(u, axis=0, prepend=u[:1]))
        means = [trailing_mean(v, window) for window in self.windows for v in (u, np.abs(u), steps)]
        return np.stack([u, *means], axis=-1)

    def __call__(self, recording: Recording) -> np.ndarray:
        return (self._features(recording) - self.usual).astype(np.float32)
