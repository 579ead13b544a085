"""The ``signature`` front end: what a machine in one condition keeps from one load, speed and day to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jfault.data.recording import Recording
from jfault.errors import InputError
from jfault.frontends.envelopes import envelope, squared
from jfault.frontends.windows import SHARED_BAND, Raw
from jfault.registry import register

SECONDS = 0.5
COARSE_FRAME = 128
FINE_FRAME = 512
# Power this far below the mean is taken as silence, so that filters and rounding do not shape a signature.
SILENCE = 1e-6
ENVELOPE_BANDS = 4
ENVELOPE_ORDERS = np.arange(1.5, 11.8, 0.2)
SHAFT_ORDERS = np.arange(1.0, 5.0)
# Where the envelope's lines lie in a signature. A full set of clear lines sums to their weight.
LINES = (-len(ENVELOPE_ORDERS) - len(SHAFT_ORDERS), -len(SHAFT_ORDERS))
# With no speed given, orders are those of this speed, which makes them a fixed scale of hertz.
NOMINAL_RPM = 1500.0
STEADY = 1.05


def _power(x: np.ndarray, taper: np.ndarray) -> np.ndarray:
    """The spectrum along the last axis, in which white noise of unit variance has unit power."""
    return squared(np.fft.rfft(x * (taper / np.linalg.norm(taper)).astype(np.float32)))


def _smoothed(x: np.ndarray, places: np.ndarray, centres: np.ndarray, widths: np.ndarray | float) -> np.ndarray:
    """The means of ``x``, whose last axis lies at ``places``, under triangles of those centres and half-widths."""
    weights = np.maximum(1 - np.abs(places[:, None] - centres) / widths, 0)
    return x @ (weights / np.maximum(weights.sum(0), 1e-9)).astype(np.float32)


def _bands(power: np.ndarray, step: float, centres: np.ndarray) -> np.ndarray:
    """The mean power about evenly spaced orders, in a spectrum whose lines are ``step`` orders apart."""
    width = max(centres[1] - centres[0], step)
    power = power[..., : int((centres[-1] + width) / step) + 1]
    return _smoothed(power, step * np.arange(power.shape[-1]), centres, width)


def background(windows: np.ndarray, frame: int = COARSE_FRAME) -> np.ndarray:
    """The log amplitude spectrum, averaged over short frames. Averaging logarithms lets rare impacts count little."""
    frames = sliding_window_view(windows, frame, 1)[:, :: frame // 2]
    return np.log(_power(frames, np.hanning(frame))[..., 1 : 1 + int(frame / 2 * SHARED_BAND)] + SILENCE).mean(1) / 2


def valleys(windows: np.ndarray) -> np.ndarray:
    """The background between its tones, which come and go with the load: the running minimum of a finer spectrum."""
    fine = np.pad(background(windows, FINE_FRAME), ((0, 0), (4, 4)), mode="edge")
    floor = sliding_window_view(fine, 9, 1).min(2)
    lines = np.arange(floor.shape[1])
    return _smoothed(floor, lines, lines[2::4], 5.5)


def envelope_lines(windows: np.ndarray, step: float) -> np.ndarray:
    """Where the envelope spectrum, with lines ``step`` orders apart, stands above its floor.

    It is near 0 for noise, and its mean is at most 1. So a fault's strength, which changes with the load, counts little
    once its lines are clear.
    """
    width = int(windows.shape[1] // 2 * SHARED_BAND) // ENVELOPE_BANDS
    bands = np.fft.rfft(windows)[:, : width * ENVELOPE_BANDS].reshape(len(windows), ENVELOPE_BANDS, width)
    size = 2 ** int(np.ceil(np.log2(1.25 * width)))
    level = envelope(bands, size)
    level = np.minimum(level, 3 * np.median(level, 2, keepdims=True))  # so that one knock cannot flood the spectrum
    taper = np.sin(np.pi / 2 * np.minimum(2 - 2 * np.abs(np.linspace(-1, 1, size)), 1)) ** 2
    power = _power(level - level.mean(2, keepdims=True), taper)[..., : int(ENVELOPE_ORDERS[-1] / step) + 8]
    power = (power / (np.median(power, 2, keepdims=True) + 1e-20)).mean(1)
    power = _bands(power, step, ENVELOPE_ORDERS)
    excess = np.maximum(np.sqrt(power / (np.median(power, 1, keepdims=True) + 1e-20)) - 1.2, 0)
    lines = excess**2 / ((excess**2).mean(1, keepdims=True) + 0.25**2)
    # Slip, and a stated speed that is a little off, move a line in proportion to its order.
    return _smoothed(lines, ENVELOPE_ORDERS, ENVELOPE_ORDERS, 0.2 + 0.06 * ENVELOPE_ORDERS)


def shaft_lines(windows: np.ndarray, step: float) -> np.ndarray:
    """The amplitude about the first shaft harmonics, as a share of the whole signal's."""
    power = _power(windows, np.hanning(windows.shape[1]))
    share = _bands(power, step, SHAFT_ORDERS) * 2 / (windows.shape[1] * step)
    return np.sqrt(np.minimum(share, 1))


@register("jfault.signature")
@dataclass(frozen=True)
class Signature(Raw):
    """Per window: the shape of the background spectrum and of its valleys, and the envelope's and the shaft's lines.

    The parts are scaled so that Manhattan distance compares signatures: a change of about 10% in the background's
    amplitude at every frequency is a distance of 0.1. The top of the band, where filters differ, is never used.

    Attributes:
        length: learnt as half a second, or the shortest training recording.
        rpm: the speed at which a recording with none is read: that of the training recordings if it is steady. None if
            it varies, and every recording then needs its own.
        by_order: whether recordings' own speeds are used; learnt as whether every training recording has one.
        weights: of the four parts.
    """

    name: ClassVar[str] = "signature"

    length: int = 0
    most: int = 128
    rpm: float | None = None
    by_order: bool = True
    weights: tuple[float, ...] = (0.6, 0.4, 0.075, 1.0)

    def fit(self, own: Sequence[Recording], other: Sequence[Recording]) -> Self:
        if self.rate is not None:
            return self
        recordings = [*own, *other]
        fitted = super().fit(own, other)
        seconds = min(SECONDS, *((len(r) - (r.onset or 0)) / r.need("rate") for r in recordings))
        fitted = replace(fitted, length=self.length or max(int(seconds * (fitted.rate or 0)), FINE_FRAME))
        speeds = [r.rpm for r in recordings if r.rpm]
        if len(speeds) < len(recordings):
            return replace(fitted, rpm=NOMINAL_RPM, by_order=False)
        return replace(fitted, rpm=float(np.median(speeds)) if max(speeds) <= STEADY * min(speeds) else None)

    def __call__(self, recording: Recording) -> np.ndarray:
        if self.rate is None:
            raise InputError("the signature front end must first be fitted to the training recordings")
        rpm = (recording.rpm if self.by_order else None) or self.rpm or recording.need("rpm")
        windows, step = self.windows(recording), self.rate / self.length / (rpm / 60)
        shapes = [levels - levels.mean(1, keepdims=True) for levels in (background(windows), valleys(windows))]
        parts = zip([*shapes, envelope_lines(windows, step), shaft_lines(windows, step)], self.weights, strict=True)
        return np.concatenate([part * weight / part.shape[1] for part, weight in parts], 1, dtype=np.float32)
