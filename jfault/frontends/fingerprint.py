"""The ``fingerprint`` front end: what stays of a machine's condition when its speed or its load changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np

from jfault.data.recording import Recording
from jfault.frontends.windows import Raw, standardise, triangles
from jfault.registry import register


def _limited(values: np.ndarray, softness: float) -> np.ndarray:
    """Scaled to a length just under 1, or to a shorter one if their root mean square is not well above ``softness``."""
    return values / np.sqrt(np.sum(values**2) + len(values) * softness**2)


@register("jfault.fingerprint")
@dataclass(frozen=True)
class Fingerprint(Raw):
    """For each stretch of about two seconds: its resonances, and with a speed its envelope lines and its 1x level.

    Another speed mostly adds a smooth curve to a log spectrum and leaves the resonances where they are, so most of the
    smooth part is taken off. Impacts keep their place in shaft orders. No bearing is needed, and gain does not matter.

    Attributes:
        length: samples in each of the segments whose spectra are averaged.
        seconds: the duration of a stretch, unless ``turns`` turns of the shaft take longer or the recording is shorter.
        in_orders: whether the speed is used; learnt as whether all training recordings have ``fewest_turns`` turns.
        bands: the number of the spectrum's bands, each of which reaches ``overlap`` centres to either side.
        smooth: the smooth part is the spectrum blurred over this share of its width; ``kept`` of it stays.
        edges: of the bands whose envelopes are taken, as shares of the spectrum.
        orders: the lowest and the highest that are read.
        line_width: in orders, or ``speed_error`` times the order if that is more.
        floor_points: the envelope spectrum's floor is the median over so many of its points, half a line's width apart.
        softness: the heights, in natural logarithms of power, under which resonances and lines count for little.
        weights: of the lines and of the 1x level, against 1 for the resonances.
        floor: keeps the logarithms finite.
    """

    name: ClassVar[str] = "fingerprint"

    length: int = 2048
    most: int = 32
    seconds: float = 2.0
    turns: float = 20.0
    fewest_turns: float = 8.0
    in_orders: bool | None = None
    bands: int = 128
    overlap: float = 1.25
    smooth: float = 0.04
    kept: float = 0.15
    edges: tuple[float, ...] = (1 / 32, 1 / 8, 1 / 4, 1 / 2, 1.0)
    orders: tuple[float, float] = (0.25, 10.0)
    line_width: float = 0.125
    speed_error: float = 0.03
    floor_points: int = 33
    softness: tuple[float, float] = (0.1, 0.5)
    weights: tuple[float, float] = (0.7, 0.09)
    floor: float = 1e-4

    def fit(self, own: Sequence[Recording], other: Sequence[Recording]) -> Self:
        fitted = super().fit(own, other)
        if self.in_orders is not None:
            return fitted
        turns = [len(r) / r.need("rate") * (r.rpm or 0) / 60 for r in (*own, *other)]
        return replace(fitted, in_orders=min(turns) >= self.fewest_turns)

    def __call__(self, recording: Recording) -> np.ndarray:
        x, rate = self.signal(recording), self.rate or recording.need("rate")
        per_turn = rate * 60 / recording.need("rpm") if self.in_orders else 0
        size = int(np.clip(max(self.seconds * rate, self.turns * per_turn), self.length, len(x)))
        return np.array([self._of(stretch, per_turn) for stretch in self.cut(x, size)], np.float32)

    def _of(self, x: np.ndarray, per_turn: float) -> np.ndarray:
        """The fingerprint of a standardised stretch, with that many samples in a turn of the shaft."""
        from scipy.ndimage import gaussian_filter1d

        segments = np.lib.stride_tricks.sliding_window_view(x, self.length)[:: self.length // 2]
        segments = (segments - segments.mean(1, keepdims=True)) * np.hanning(self.length)
        power = np.abs(np.fft.rfft(segments)[:, 1 : int(self.length // 2 * self.band)]) ** 2
        logs = np.log(power.mean(0) + self.floor)
        shape = (logs - logs.mean()) @ triangles(len(logs), self.bands, self.overlap)
        resonances = shape - (1 - self.kept) * gaussian_filter1d(shape, self.smooth * self.bands)
        if not per_turn:
            return _limited(resonances, self.softness[0])
        turns = len(x) / per_turn
        lines = _limited(self._lines(x, turns), self.softness[1])
        level = np.log(self._shaft_power(x, turns) + self.floor) - logs.mean()
        return np.r_[_limited(resonances, self.softness[0]), self.weights[0] * lines, self.weights[1] * level]

    def _shaft_power(self, x: np.ndarray, turns: float) -> float:
        """The power at the speed of the shaft, where unbalance shows, on the scale of a segment's spectrum."""
        power = np.abs(np.fft.rfft(x * np.hanning(len(x)))) ** 2
        near = np.abs(np.arange(len(power)) - turns) <= max(self.speed_error * turns, 1.5)
        return power[near].sum() * (self.length / len(x)) ** 2

    def _lines(self, x: np.ndarray, turns: float) -> np.ndarray:
        """How far the log envelope spectrum stands above its floor at each order, on average over the bands."""
        from scipy import fft
        from scipy.ndimage import median_filter

        orders = [self.orders[0]]
        while orders[-1] < self.orders[1]:
            orders.append(orders[-1] + max(self.line_width, self.speed_error * orders[-1]) / 2)
        centres = np.array(orders)
        widths = np.maximum(np.maximum(self.line_width, self.speed_error * centres), 1 / turns)
        spectrum = fft.rfft(x)
        size = fft.next_fast_len(len(spectrum) // 2 + 1)
        places = np.arange(min(size // 2, int((centres[-1] + widths[-1]) * turns) + 1)) / turns
        weights = np.maximum(1 - np.abs(places[:, None] - centres) / widths, 0)
        edges = (np.array(self.edges) * self.band * len(spectrum)).astype(int)
        envelopes = standardise(np.abs([fft.ifft(spectrum[low:high], size) for low, high in pairwise(edges)]))
        power = np.abs(fft.rfft(envelopes * np.hanning(size))[:, : len(places)]) ** 2
        logs = np.log(power @ (weights / np.maximum(weights.sum(0), self.floor)) + self.floor)
        return np.maximum((logs - median_filter(logs, (1, self.floor_points))).mean(0), 0)


def likeness(source: Sequence[Recording], target: Sequence[Recording]) -> float:
    """How well the resonances of a typical recording of the target correlate with those of its likest source recording.

    It is 0.55 to 0.95 between speeds or loads of one public rig, and under 0.3 between two rigs.
    """
    front_end = Fingerprint(most=2, in_orders=False).fit(source, target)
    known, new = (standardise(np.array([front_end(r).mean(0) for r in part])) for part in (source, target))
    return float(np.median((new @ known.T).max(1)) / front_end.bands)
