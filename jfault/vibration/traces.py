"""A spectrum made small enough to keep for every measurement, and to send to a browser."""

from __future__ import annotations

import base64
from typing import NamedTuple

import numpy as np


class Trace(NamedTuple):
    """Values from ``start`` Hz on. ``data`` has a byte for each, in base 64: the root of its share of ``top``."""

    start: float
    step: float
    top: float
    data: str

    @classmethod
    def of(cls, hertz: np.ndarray, values: np.ndarray, most: int) -> Trace:
        """With at most that many points. Each keeps the peak of those that it stands for, so no line is lost."""
        group = -(-len(values) // most)
        peaks = np.maximum.reduceat(np.maximum(values, 0), np.arange(0, len(values), group))
        top, step = float(peaks.max()) or 1.0, float(hertz[1] - hertz[0])
        data = base64.b64encode(np.rint(255 * np.sqrt(peaks / top)).astype(np.uint8)).decode()
        return cls(float(hertz[0]) + step * (group - 1) / 2, step * group, top, data)

    def harmonics(self, hertz: float, count: int = 3, slack: float = 0.01) -> float:
        """The joint amplitude of the first harmonics of a frequency, each the peak within the share ``slack`` of it."""
        values, total = base64.b64decode(self.data), 0.0
        for multiple in range(1, count + 1):
            low, high = (round((multiple * hertz * (1 + side * slack) - self.start) / self.step) for side in (-1, 1))
            total += (max(values[max(low, 0) : high + 1], default=0) / 255) ** 4
        return self.top * total**0.5
