"""The ``raw`` and ``spectrum`` front ends: standardised windows of a vibration signal at one rate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np

from jfault.data.recording import Recording
from jfault.errors import InputError
from jfault.frontends import OneChannel
from jfault.registry import register

# A resampled signal fades just below the new Nyquist frequency and a native one does not, which would tell a model the
# original rate, and often the class with it. When rates are mixed, every signal is therefore cut below that fade.
SHARED_BAND = 0.8


def resample(signal: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
    """The signal at ``new_rate``, by a polyphase filter that removes what would alias."""
    ratio = Fraction(new_rate / rate).limit_denominator(2000)
    if ratio == 1:
        return signal
    from scipy.signal import resample_poly

    return resample_poly(signal, ratio.numerator, ratio.denominator, padtype="mean")


def low_pass(signal: np.ndarray, cutoff: float) -> np.ndarray:
    """The signal without what lies above ``cutoff``, given as a share of its Nyquist frequency."""
    from scipy.signal import firwin, oaconvolve

    taps = firwin(129, cutoff, window=("kaiser", 8.0)).astype(signal.dtype)
    return oaconvolve(signal, taps, mode="same")


def standardise(x: np.ndarray) -> np.ndarray:
    """Each row with mean 0 and standard deviation 1; a constant row becomes zeros."""
    x = x - x.mean(axis=-1, keepdims=True)
    spread = np.sqrt(np.vecdot(x, x)[..., None] / x.shape[-1])
    return x / np.where(spread > 0, spread, 1)


@lru_cache(8)
def triangles(bins: int, bands: int, overlap: float) -> np.ndarray:
    """Bins x bands: the weights of evenly spaced triangular bands, each reaching ``overlap`` centres to either side."""
    weights = np.maximum(1 - np.abs(np.linspace(0, bands - 1, bins)[:, None] - np.arange(bands)) / overlap, 0)
    return (weights / weights.sum(0)).astype(np.float32)


@register("jfault.raw")
@dataclass(frozen=True)
class Raw(OneChannel):
    """Evenly spaced windows, each standardised so that gain and offset do not matter.

    Attributes:
        length: samples in a window.
        count: windows per recording, overlapping if need be. By default they overlap by half, up to ``most``.
        most: the cap on the default count, which bounds the work on a long recording.
        rate: the common rate, learnt as the lowest of the training recordings.
        band: the share of the Nyquist band that is kept, learnt as `SHARED_BAND` when rates are mixed. Otherwise the
            resampler's fade would mark the faster recordings, such as CWRU's healthy ones.
    """

    name: ClassVar[str] = "raw"

    length: int = 1200
    count: int | None = None
    most: int = 512
    rate: float | None = None
    band: float = 1.0

    def fit(self, own: Sequence[Recording], other: Sequence[Recording]) -> Self:
        if self.rate is not None:
            return self
        rates = [r.need("rate") for r in (*own, *other)]
        mixed = max(rates) > 1.001 * min(rates)
        return replace(self, rate=float(min(rates)), band=SHARED_BAND if mixed else 1.0)

    def signal(self, recording: Recording) -> np.ndarray:
        """The whole signal at the common rate and in the kept band."""
        own_rate = recording.need("rate")
        rate = self.rate or own_rate
        if own_rate < 0.999 * rate * self.band:
            raise InputError(f"{recording.name}: its rate, {own_rate:g} Hz, is too low for a model of {rate:g} Hz")
        x = recording.signal()
        x = resample((x - x.mean(dtype=np.float64)).astype(np.float32), own_rate, rate)
        if len(x) < self.length:
            seconds = len(recording) / own_rate
            raise InputError(
                f"{recording.name}: too short: {seconds:.3g} s, and a window is {self.length / rate:.3g} s"
            )
        return low_pass(x, self.band) if self.band < 1 else x

    def cut(self, x: np.ndarray, length: int) -> np.ndarray:
        """Standardised windows of a signal, as float32."""
        count = self.count or min(2 * len(x) // length - 1, self.most)
        starts = np.linspace(0, len(x) - length, count).round().astype(int)
        return standardise(np.lib.stride_tricks.sliding_window_view(x, length)[starts]).astype(np.float32)

    def windows(self, recording: Recording) -> np.ndarray:
        """The standardised windows, as float32."""
        return self.cut(self.signal(recording), self.length)

    def __call__(self, recording: Recording) -> np.ndarray:
        return self.windows(recording)


@register("jfault.spectrum")
@dataclass(frozen=True)
class Spectrum(Raw):
    """Each window's log amplitude spectrum, averaged in overlapping triangular bands and standardised.

    Averaging logarithms keeps the resonances that a defect excites and plays down the tones, which move with the speed.

    Attributes:
        bands: their number, evenly spaced over the kept band.
        overlap: how many of its neighbours' centres a band reaches on each side.
        floor: keeps the logarithm finite. It lies about 70 dB under the mean spectrum of a standardised window.
    """

    name: ClassVar[str] = "spectrum"

    length: int = 2048
    bands: int = 128
    overlap: float = 3.0
    floor: float = 1e-2

    def __call__(self, recording: Recording) -> np.ndarray:
        from scipy.fft import rfft

        tapered = self.windows(recording) * np.hanning(self.length).astype(np.float32)
        amplitude = np.abs(rfft(tapered)[:, 1 : int(self.length // 2 * self.band)])
        return standardise(np.log(amplitude + self.floor) @ triangles(amplitude.shape[1], self.bands, self.overlap))
