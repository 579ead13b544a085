"""The geometry of the report's charts. The templates turn it into SVG, a few kilobytes a chart."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

# A curve is drawn on a grid of whole numbers, which the browser stretches to the chart's size.
COLUMNS = 800
LEVELS = 200


@dataclass(frozen=True)
class Axis:
    """A range of values."""

    low: float
    high: float

    @classmethod
    def around(cls, values: np.ndarray, least: float = 0.0) -> Axis:
        """The range of the values, with a margin, and at least ``least`` to either side of 0."""
        low, high = float(values.min()), float(values.max())
        if least:
            low, high = min(low, -least), max(high, least)
        margin = 0.05 * (high - low) or 1
        return cls(low - margin, high + margin)

    def percent(self, value: float) -> float:
        """How far along the axis a value lies."""
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    def ticks(self, most: int) -> list[tuple[float, str]]:
        """The places and labels of at most about that many round values."""
        rough = (self.high - self.low) / most
        unit = 10.0 ** np.floor(np.log10(rough))
        step = unit * next(factor for factor in (1, 2, 5, 10) if factor * unit >= rough)
        multiples = range(int(np.ceil(self.low / step)), int(np.floor(self.high / step)) + 1)
        return [(self.percent(n * step), f"{n * step:.7g}") for n in multiples]


@dataclass(frozen=True)
class Chart:
    """A curve of evenly spaced values that spans the axis ``x``; ``path`` is its SVG path on the grid."""

    x: Axis
    y: Axis
    path: str
    columns: int

    @classmethod
    def of(cls, values: np.ndarray, x: Axis, y: Axis) -> Chart:
        """More values than columns are drawn by each column's extremes, so that no impact is lost."""
        points = values[:, None]
        if len(values) > COLUMNS:
            starts = np.linspace(0, len(values), COLUMNS, endpoint=False).astype(np.int64)
            points = np.stack([extreme.reduceat(values, starts) for extreme in (np.maximum, np.minimum)], axis=1)
            points[1::2] = points[1::2, ::-1]
        depth = np.clip((y.high - points.astype(np.float64)) / (y.high - y.low), 0, 1)
        levels = np.rint(LEVELS * depth).astype(int).ravel()
        across = np.diff(np.arange(len(levels)) // points.shape[1])
        moves = zip(across.tolist(), np.diff(levels).tolist(), strict=True)
        path = f"m0 {levels[0]}" + "".join(f" {dx} {dy}" for dx, dy in moves).replace(" -", "-")
        return cls(x, y, path, max(len(points) - 1, 1))
