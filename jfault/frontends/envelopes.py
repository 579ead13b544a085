"""Envelope spectra of a vibration signal, on an axis of shaft orders and in units of their own noise floor."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from jfault.data.recording import Recording
from jfault.errors import InputError

FEWEST_TURNS = 8
# Impacts ring a structure at some kHz. A slower recording can miss them, so its silence proves nothing.
LOWEST_RATE = 5_000.0
# Accelerometers give little above this, however fast they are sampled.
HIGHEST_HZ = 32_000.0
# The bands that are demodulated, as shares of the highest frequency. Nobody knows beforehand where a machine rings.
BANDS = np.array([(1, 32), (16, 32), (4, 16), (24, 32), (16, 24), (12, 20), (8, 16), (6, 12), (4, 8), (1, 4)]) / 32
HARMONICS = 5
PROFILE = 32
# Spectra are read at this many points in each resolved bin, so that no line falls between two.
POINTS = 2
BLOCK_SAMPLES = 2**20
# Decibels in one unit of the natural logarithm of a power.
DB = 10 / math.log(10)

_TAIL = 6.0


@dataclass(frozen=True)
class Demodulation:
    """How envelope spectra are made.

    Attributes:
        highest: the frequency in Hz above which the signal is ignored. None uses all that each recording holds.
        seconds: the length of a segment, within the limits of ``turns``. It needs enough turns to tell a fault order
            from a shaft harmonic, and few enough that a drifting speed leaves its lines sharp.
        search: fault lines are sought this far from their orders, as the stated speed may be off and bearings slip.
        ceiling: whitening limits each bin to this many times the power of those around it, so that no tone outweighs
            the timing of the impacts. At 0 it is cepstral pre-whitening, which flattens a steady fault's lines too.
        knee: the envelope is log(knee + power / mean power), which keeps one knock from drowning small impacts.
        floor_bins: the noise floor is the median over this many bins.
    """

    highest: float | None = None
    seconds: float = 2.0
    turns: tuple[int, int] = (24, 64)
    search: float = 0.085
    ceiling: float = 4.0
    knee: float = 2.0
    floor_bins: int = 64


@dataclass(frozen=True)
class Envelopes:
    """What is measured on some segments of one recording, which run along the first axis.

    Attributes:
        spectra: segments x bands x points, complex, with a median power of 1 around every order.
        floors: segments x bands: the depth of a modulation that would just reach the noise floor.
        peakiness: segments x bands x 2: how far the envelope's spread and its tail exceed those of Gaussian noise,
            as logarithms of their ratios, weighted so that a clear fault has about 2.
        kurtosis: segments x 4: that of the signal itself, in each quarter of a segment.
        spectrum: segments x bins: that of the signal itself, with one bin for each ``1 / turns`` of an order.
        scales: segments: the factor from that spectrum to amplitudes in the signal's own unit.
        profile: segments x PROFILE: the mean log power of stretches of that spectrum, about their own mean.
        bands: bands x 2, in Hz.
        turns: turns of the shaft, at its stated speed, in a segment.
        hertz: the stated speed.
    """

    spectra: np.ndarray
    floors: np.ndarray
    peakiness: np.ndarray
    kurtosis: np.ndarray
    spectrum: np.ndarray
    scales: np.ndarray
    profile: np.ndarray
    bands: np.ndarray
    turns: float
    hertz: float

    @property
    def step(self) -> float:
        """The orders from one point of ``spectra`` to the next."""
        return 1 / (POINTS * self.turns)


def squared(z: np.ndarray) -> np.ndarray:
    """The squared magnitude of complex numbers."""
    magnitude = np.abs(z)
    return np.square(magnitude, out=magnitude)


def decibels(power: np.ndarray | np.floating) -> np.ndarray:
    """A power ratio in dB."""
    return 10 * np.log10(np.maximum(power, 1e-30))


def local_median(power: np.ndarray, width: int, stride: int = 1) -> np.ndarray:
    """The medians of blocks of ``width`` points along the last axis, joined by straight lines."""
    width = min(width, power.shape[-1])
    count = power.shape[-1] // width
    blocks = power[..., : count * width].reshape(*power.shape[:-1], count, width)[..., ::stride]
    medians = np.sort(blocks)[..., blocks.shape[-1] // 2]
    padded = np.concatenate([medians[..., :1], medians, medians[..., -1:], medians[..., -1:]], axis=-1)
    medians = (padded[..., :-2] + 2 * padded[..., 1:-1] + padded[..., 2:]) / 4
    knots = np.concatenate([medians[..., :1], medians, medians[..., -1:]], axis=-1)
    ramp = np.arange(width, dtype=np.float32) / width
    joined = (knots[..., :-1, None] + np.diff(knots)[..., None] * ramp).reshape(*power.shape[:-1], -1)
    return np.maximum(joined[..., width // 2 : width // 2 + power.shape[-1]], 1e-30)


@lru_cache(maxsize=64)
def taper(length: int, share: float) -> np.ndarray:
    """A Tukey window whose two slopes together take that share of it."""
    edge = np.minimum(np.arange(length) + 0.5, length - np.arange(length) - 0.5) / (share * length / 2)
    return (np.sin(np.pi / 2 * np.minimum(edge, 1)) ** 2).astype(np.float32)


def envelope(spectrum: np.ndarray, length: int) -> np.ndarray:
    """The envelope of the band whose lines lie along the last axis, at that many points in time."""
    return np.abs(fft.ifft(spectrum, length))


def segments(recording: Recording, settings: Demodulation) -> tuple[np.ndarray, int]:
    """The starts and the length of segments that cover the recording."""
    rate, hertz = recording.need("rate"), recording.need("rpm") / 60
    turns = len(recording) / rate * hertz
    if turns < FEWEST_TURNS:
        raise InputError(
            f"{recording.name}: too few shaft turns: {len(recording) / rate:.3g} s at {60 * hertz:g} rpm is "
            f"{turns:.3g} turns, and {FEWEST_TURNS} are needed ({FEWEST_TURNS / hertz:.2g} s)"
        )
    wanted = min(round(np.clip(settings.seconds * hertz, *settings.turns) / hertz * rate), len(recording))
    length = fft.prev_fast_len(wanted, real=True)
    count = max(math.ceil(len(recording) / wanted - 0.25), 1)
    return np.linspace(0, len(recording) - length, count).astype(np.int64), length


def envelopes(recording: Recording, settings: Demodulation, order: float | None = None) -> Iterator[Envelopes]:
    """The recording's segments, a block at a time, for fault lines up to that ``order``; by default its bearing's."""
    rate, hertz = recording.need("rate"), recording.need("rpm") / 60
    order = order or max(recording.need("orders").bpfi, 2 * recording.need("orders").bsf)
    signal = recording.signal()
    starts, length = segments(recording, settings)
    top = min(rate / 2, HIGHEST_HZ, settings.highest or math.inf)
    reach = max((1 + settings.search) * HARMONICS * order + 3, 24)
    if top < 4 * hertz * order:
        raise InputError(
            f"{recording.name}: its rate, {rate:g} Hz, is too low to show bearing impacts at {60 * hertz:g} rpm"
        )
    windows, edges = sliding_window_view(signal, length), BANDS * top
    for block in np.array_split(starts, min(math.ceil(len(starts) * length / BLOCK_SAMPLES), len(starts))):
        x = windows[block]
        x = x - x.mean(axis=1, keepdims=True, dtype=np.result_type(x, np.float32))
        yield _demodulate(x, rate, hertz, top, edges, reach, settings)


def _demodulate(
    x: np.ndarray, rate: float, hertz: float, top: float, bands: np.ndarray, reach: float, settings: Demodulation
) -> Envelopes:
    peaks = np.maximum(np.abs(x).max(axis=1), np.finfo(x.dtype).tiny)
    x, seconds = (x / peaks[:, None]).astype(np.float32), x.shape[1] / rate
    turns = seconds * hertz
    spectrum = fft.rfft(x * taper(x.shape[1], 0.04))[:, : int(top * seconds)]
    power = squared(spectrum)
    white = spectrum * (1 / np.sqrt(power + settings.ceiling * local_median(power, 128, 4) + 1e-20))

    bins = math.ceil(reach * turns)
    gaussian = float(np.log(settings.knee - np.log(np.linspace(0, 1, 2001)[1::2])).std())  # the spread of noise
    spectra = np.zeros((len(x), len(bands), POINTS * bins), np.complex64)
    peakiness = np.empty((len(x), len(bands), 2), np.float32)
    for band, (low, high) in enumerate((bands / top * white.shape[1]).astype(int)):
        length = fft.next_fast_len(max(high - low + bins, 2 * bins), real=True)
        level = envelope(white[:, low:high], length)
        level *= level
        level /= level.mean(axis=1, keepdims=True) + 1e-30
        level += settings.knee
        np.log(level, out=level)
        middle = level[:, length // 32 : -length // 32]
        peakiness[:, band, 1] = (middle > math.log(settings.knee + _TAIL)).mean(axis=1) / math.exp(-_TAIL)
        level -= middle.mean(axis=1, keepdims=True)
        peakiness[:, band, 0] = np.sqrt(np.vecdot(middle, middle) / middle.shape[1]) / gaussian
        spectra[:, band] = fft.rfft(level * (taper(length, 0.25) / length), POINTS * length)[:, : POINTS * bins]
    floor = local_median(squared(spectra), POINTS * settings.floor_bins, POINTS)
    spectra *= 1 / np.sqrt(floor)
    floors = np.sqrt(floor[:, :, int(4 * POINTS * turns)])
    edges = (np.linspace(0.1, 1, PROFILE + 1) ** 1.5 * power.shape[1]).astype(int)
    profile = np.add.reduceat(np.log(power + 1e-20), edges[:-1], axis=1) / np.diff(edges).astype(np.float32)
    profile -= profile.mean(axis=1, keepdims=True)
    peakiness = np.log(np.maximum(peakiness, 0.5)) * np.array([8, 1.5], np.float32)
    energy = np.square(x[:, : x.shape[1] // 4 * 4]).reshape(len(x), 4, -1)
    kurtosis = np.square(energy).mean(-1) / np.maximum(np.square(energy.mean(-1)), 1e-30)
    return Envelopes(
        spectra, floors, peakiness, kurtosis, spectrum, 2 * peaks / x.shape[1], profile, bands, turns, hertz
    )
