"""What an analyst looks at on one channel: its tones, and its envelopes with and without whitening."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from jfault.frontends.envelopes import POINTS, Envelopes, decibels, envelope, local_median, squared, taper

# The bands of the plain envelope, among those of the whitened one. Together they cover the spectrum.
PLAIN_BANDS = (2, 3, 4, 6, 8, 9)
_NEAR, _MOMENTS = np.arange(-8, 9), np.linspace(0.1, 0.9, 24)
_SMOOTHING = np.cos(np.pi * _NEAR[:, None] / 18) * np.exp(2j * np.pi * _NEAR[:, None] * _MOMENTS / POINTS)


@dataclass(frozen=True)
class Spectra:
    """Spectra on one axis of orders of the stated speed. Heights are in dB over the noise, and means over the segments.

    A mean over segments keeps a line no higher in a long recording than in its parts.

    Attributes:
        envelopes: the whitened envelopes, and all else that the ``orders`` front end measures.
        tones: segments x points: the spectrum of the signal itself, complex, with a median power of 1.
        plain: bands x points: the heights in the plain envelopes.
        depths: bands x points: how deeply each order modulates the plain envelope, as a share of its mean.
        means: bands: that mean, in the signal's own unit.
        kurtosis: bands: that of the plain envelope, which is 2 for noise.
    """

    envelopes: Envelopes
    tones: np.ndarray
    plain: np.ndarray
    depths: np.ndarray
    means: np.ndarray
    kurtosis: np.ndarray

    @classmethod
    def of(cls, measured: Envelopes) -> Spectra:
        """With the tones and the plain envelopes added."""
        spectrum, points = measured.spectrum, measured.spectra.shape[-1]
        bins = points // POINTS
        length = fft.next_fast_len(2 * bins, real=True)
        low = fft.irfft(spectrum[:, :bins] * (np.arange(min(bins, spectrum.shape[1])) > 0.2 * measured.turns), length)
        tones = fft.rfft(low * taper(length, 1.0), POINTS * length)[:, :points]
        tones /= np.sqrt(local_median(squared(tones), POINTS * 48, POINTS))
        power, (means, kurtosis) = np.empty((len(PLAIN_BANDS), points), np.float32), np.empty((2, len(PLAIN_BANDS)))
        for row, (first, last) in enumerate(
            (measured.bands[[*PLAIN_BANDS]] / measured.bands.max() * spectrum.shape[1]).astype(int)
        ):
            length = fft.next_fast_len(max(last - first + bins, 2 * bins), real=True)
            level = envelope(spectrum[:, first:last], length)
            level /= (mean := level.mean(axis=1, keepdims=True)) + 1e-30
            means[row] = length * (mean[:, 0] * measured.scales).mean()
            energy = np.square(level[:, : length // 4 * 4]).reshape(-1, length // 4)
            kurtosis[row] = np.median(np.vecdot(energy, energy) * energy.shape[1] / (energy.sum(1) ** 2 + 1e-30))
            window = taper(length, 0.25)
            lines = fft.rfft((level - 1) * (2 * window / window.sum()), POINTS * length)[:, :points]
            power[row] = squared(lines).mean(0)
        floor = local_median(power, POINTS * 64, POINTS)
        # The median of a mean over several segments lies nearer to the mean than that of one, which is ln 2 of it.
        return cls(
            measured,
            tones,
            decibels(power / floor / np.log(2) ** (1 - 1 / len(spectrum))),
            np.sqrt(power),
            means,
            kurtosis,
        )

    @property
    def step(self) -> float:
        """The orders from one point to the next."""
        return self.envelopes.step

    @property
    def plain_bands(self) -> np.ndarray:
        """Bands x 2, in Hz."""
        return self.envelopes.bands[[*PLAIN_BANDS]]

    @cached_property
    def spread(self) -> np.ndarray:
        """For each band, how much more its whitened envelope varies than that of Gaussian noise, which has 0."""
        return np.median(self.envelopes.peakiness[..., 0], axis=0)

    @cached_property
    def whitened(self) -> np.ndarray:
        """Bands x points: the heights in the whitened envelopes."""
        return decibels(squared(self.envelopes.spectra).mean(0))

    @cached_property
    def tone_heights(self) -> np.ndarray:
        return decibels(squared(self.tones).mean(0))

    def points(self, orders: np.ndarray | float) -> np.ndarray:
        """The point nearest to each order, or the last."""
        return np.minimum(np.abs(orders) / self.step + 0.5, self.plain.shape[1] - 1).astype(np.intp)


def course(spectrum: np.ndarray, point: int) -> np.ndarray:
    """Segments x moments: the complex amplitude of the line at that point of a spectrum, through each segment."""
    around = np.clip(point + _NEAR, 0, spectrum.shape[-1] - 1)
    return spectrum[:, around] @ _SMOOTHING * np.exp(2j * np.pi * point * _MOMENTS / POINTS)


def peak(heights: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """The place, to a fraction of a point, and the height of the tallest peak between two places; or of none, 0 dB."""
    places = np.arange(max(round(low), 1), min(round(high) + 1, len(heights) - 1))
    places = places[(heights[places] >= heights[places - 1]) & (heights[places] > heights[places + 1])]
    if not len(places):
        return (low + high) / 2, 0.0
    before, top, after = heights[(place := places[heights[places].argmax()]) - 1 : place + 2]
    return float(place + (before - after) / (2 * (before - 2 * top + after))), float(top)
