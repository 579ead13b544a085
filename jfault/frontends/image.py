"""The ``image`` front end: each window drawn as a picture of its waveform."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from jfault.data.recording import Recording
from jfault.frontends.windows import Raw
from jfault.registry import register


def draw(windows: np.ndarray, size: int) -> np.ndarray:
    """Line plots, windows x size x size: 0 for paper and 1 for ink. Each is centred, and scaled to its own peak.

    A line through consecutive samples inks each column of pixels from its lowest to its highest point there. The two
    ends of that stroke are shaded by how much of their pixel they cover.
    """
    length = windows.shape[1]
    peak = np.abs(windows).max(1, keepdims=True)
    rows = (1 - windows / np.where(peak > 0, peak, 1)) * np.float32((size - 1) / 2)
    edges = np.linspace(0, length - 1, size + 1, dtype=np.float32)
    # A column's extremes lie on one of its edges or at a sample between them.
    inner = np.ceil(edges[:-1, None]) + np.arange(-(-length // size) + 1, dtype=np.float32)
    times = np.minimum(np.concatenate([edges[:-1, None], inner], 1), edges[1:, None])
    before = np.minimum(times.astype(int), length - 2)
    heights = rows[:, before] + (times - before).astype(np.float32) * (rows[:, before + 1] - rows[:, before])
    pixel = np.arange(size, dtype=np.float32)[:, None]
    top, bottom = heights.min(2)[:, None], heights.max(2)[:, None]
    return np.clip(np.minimum(pixel - top, bottom - pixel) + 1, 0, 1)


@register("jfault.image")
@dataclass(frozen=True)
class Image(Raw):
    """Waveform pictures without axes, ``size`` pixels square. They are large, so a recording gives at most 32."""

    name: ClassVar[str] = "image"

    length: int = 1000
    most: int = 32
    size: int = 224

    def __call__(self, recording: Recording) -> np.ndarray:
        return draw(self.windows(recording), self.size)
