"""Order tracking: a recording resampled so that its shaft turns evenly, by a speed channel or by the signal itself."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from jfault.data.recording import Recording
from jfault.frontends.envelopes import HIGHEST_HZ, envelope, local_median, squared, taper
from jfault.vibration.shaft import on_mains

# Lines up to this order are followed, in frames of this many turns.
_REACH, _FRAME = 20, 6
# The speed is sought in steps of this share, as far as that many steps to either side.
_STEP, _STEPS = 0.004, 45
_BANDS = np.array([(1, 8), (8, 16), (16, 32)]) / 32
# Tracking finds some order in pure noise too. It counts only if it sharpens the lines by this factor.
_GAIN = 1.3


def resampled(recording: Recording, turns: np.ndarray) -> Recording:
    """At even steps of ``turns``, the shaft's angle at evenly spaced moments from the first sample to the last."""
    count = len(recording)
    moments = np.linspace(0, count - 1, len(turns))
    at = 2 * np.interp(np.linspace(turns[0], turns[-1], count), turns, moments)
    # Twice as many samples first, so that a cubic between them keeps the high frequencies.
    length = fft.next_fast_len(count, real=True)
    mean = recording.samples.mean(0)
    fine = 2 * fft.irfft(fft.rfft((recording.samples - mean).astype(np.float32), length, axis=0), 2 * length, axis=0)
    below = at.astype(np.intp)
    a, b, c, d = (fine.take(below + shift, axis=0, mode="clip") for shift in (-1, 0, 1, 2))
    t = (at - below).astype(np.float32)[:, None]
    cubic = b + t / 2 * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))
    return recording.replace(samples=cubic + mean.astype(np.float32), speed=None, times=None)


def _carriers(recording: Recording, hertz: float) -> np.ndarray:
    """Rows of signals whose lines follow the shaft: each channel's low orders and its envelopes, over their noise."""
    rate, count = recording.need("rate"), fft.prev_fast_len(len(recording), real=True)
    seconds = count / rate
    bins = min(int(_REACH * hertz * seconds), count // 2)
    x = recording.samples[:count, :4].T
    spectrum = fft.rfft((x - x.mean(1, keepdims=True)).astype(np.float32) * taper(count, 0.04))
    spectrum = spectrum[:, : int(HIGHEST_HZ * seconds)] / (np.abs(spectrum).max(1, keepdims=True) + 1e-30)
    power, rows = squared(spectrum), [spectrum[:, :bins]]
    white = spectrum / np.sqrt(power + 4 * local_median(power, 128, 4) + 1e-20)
    for low, high in (_BANDS * white.shape[1]).astype(int):
        level = envelope(white[:, low:high], fft.next_fast_len(max(high - low + bins, 2 * bins), real=True)) ** 2
        rows.append(fft.rfft(np.log(2 + level / (level.mean(1, keepdims=True) + 1e-30)))[:, :bins])
    lines, frequencies = np.concatenate(rows), np.arange(bins) / seconds
    lines /= np.sqrt(local_median(squared(lines), max(bins // 4, 16)))
    lines *= (frequencies > 0.7 * hertz) & ~on_mains(frequencies, recording.mains, 0.6 / seconds)
    return fft.irfft(lines, fft.next_fast_len(4 * bins, real=True), norm="forward").astype(np.float32)


def _coarse(rows: np.ndarray, turns: float) -> np.ndarray:
    """The speed at each point, as a factor, from how the lines of short frames move along a logarithmic axis."""
    size = round(rows.shape[1] * _FRAME / turns)
    hop = size // 3
    frames = sliding_window_view(np.pad(rows, [(0, 0), (hop, hop)]), size, axis=1)[:, ::hop]
    power = squared(fft.rfft(frames * taper(size, 1.0), 4 * size)[..., : 4 * _FRAME * _REACH])
    power /= np.median(power[..., ::4], axis=(1, 2), keepdims=True) + 1e-30
    at = np.exp(np.arange(np.log(0.8), np.log(_REACH - 0.1), _STEP)) * 4 * _FRAME
    below, share = at.astype(int), (at % 1).astype(np.float32)
    heights = np.log1p(power / 3)
    heights = heights[..., below] * (1 - share) + heights[..., below + 1] * share
    # Each line gets the same say, though a low one is wider on this axis.
    heights = (heights - heights.mean(-1, keepdims=True)) * np.sqrt(at / at[-1], dtype=np.float32)
    length = fft.next_fast_len(len(at) + _STEPS, real=True)
    spectra, shifts = fft.rfft(heights, length), np.arange(-_STEPS, _STEPS + 1)
    count, jumps = spectra.shape[1], np.square((shifts[:, None] - shifts) / 4, dtype=np.float32)
    template = spectra[:, count // 2 - 1 : count // 2 + 1].mean(1, keepdims=True) * np.ones((1, count, 1), np.float32)
    for _ in range(3):
        scores = fft.irfft((spectra * np.conj(template)).sum(0), length)[:, shifts]
        scores *= 30 / (scores.max(1).mean() + 1e-30)
        best, before = scores[0], []
        for row in scores[1:]:  # Viterbi's path, which pays for each jump.
            reached = best - jumps
            before.append(reached.argmax(1))
            best = row + reached.max(1)
        path = [int(best.argmax())]
        for origins in before[::-1]:
            path.append(origins[path[-1]])
        moved = shifts[path[::-1]] - round(shifts[path].mean())
        turn = np.exp(2j * np.pi * moved[:, None] * np.arange(spectra.shape[2]) / length).astype(np.complex64)
        aligned = spectra * turn
        template = aligned.sum(1, keepdims=True) - aligned  # Without the frame itself, which would hold it in place.
    centres = np.arange(count) * hop + size / 2 - hop
    return np.exp(_STEP * np.interp(np.arange(rows.shape[1]), centres, moved))


def _warped(rows: np.ndarray, angle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows at even steps of the angle, and the places that those were taken from."""
    places = np.arange(rows.shape[1])
    at = np.interp(np.linspace(angle[0], angle[-1], len(places)), angle, places)
    below = np.minimum(at.astype(int), len(places) - 2)
    share = (at - below).astype(np.float32)
    return rows[:, below] * (1 - share) + rows[:, below + 1] * share, at


def _sharpness(rows: np.ndarray) -> np.ndarray:
    """For each row, how much of its power from order 2.5 on lies in few lines. Noise has 2."""
    power = squared(fft.rfft(rows * taper(rows.shape[1], 0.25), 2 * rows.shape[1]))
    power = power[:, power.shape[1] // 16 : power.shape[1] // 2].astype(np.float64)
    return np.square(power).mean(1) / (np.square(power.mean(1)) + 1e-30)


def _running_max(x: np.ndarray, reach: int) -> np.ndarray:
    """The greatest value within ``reach`` places along each row."""
    x, done = x.copy(), 0
    while shift := min(done + 1, reach - done):
        x[:, shift:], done = np.maximum(x[:, shift:], x[:, :-shift]), done + shift
        x[:, :-shift] = np.maximum(x[:, shift:], x[:, :-shift])
    return x


def _refined(rows: np.ndarray, angle: np.ndarray, turns: float) -> np.ndarray:
    """Moves each stretch to fit the lines that all stretches together show (Lucas and Kanade's step)."""
    size = rows.shape[1]
    kernel = taper(2 * round(2.5 * size / turns) + 1, 1.0)
    for _ in range(4):
        steady, at = _warped(rows, angle)
        lines = fft.rfft(steady * taper(size, 0.1), 2 * size)
        power = squared(lines) / size**2
        # A swinging speed gives each line sidebands, so only the tallest line of a neighbourhood is believed.
        tallest = _running_max(power, round(turns / 2))
        lines *= np.clip(tallest / 12 - 0.5, 0, 1) * _running_max(power == tallest, 2)
        model, slope = (
            fft.irfft(part)[:, :size]
            for part in (lines, lines * (1j * np.pi / size * np.arange(size + 1)).astype(np.complex64))
        )
        weights = 1 / (1 + power.max(1, keepdims=True) / 1000)  # So that one tall tone does not decide alone.
        ahead, weight = (np.convolve((weights * x * slope).sum(0), kernel, "same") for x in (steady - model, slope))
        step = ahead / (weight + 0.1 * weight.mean() + 1e-30)
        angle = np.interp(np.arange(size), at, np.linspace(angle[0], angle[-1], size) + step)
        angle = np.maximum.accumulate(angle)
    return angle


def tracked(recording: Recording) -> tuple[Recording, float]:
    """The recording at an even speed, and the share by which its speed varied; or itself and 0, if that is as good."""
    hertz = recording.need("rpm") / 60
    used = fft.prev_fast_len(len(recording), real=True)
    turns = used / recording.need("rate") * hertz
    if turns < 2 * _FRAME or recording.need("rate") < 2 * _REACH * hertz:
        return recording, 0.0
    rows = _carriers(recording, hertz)
    angle = _refined(rows, np.cumsum(_coarse(rows, turns)), turns)
    before, after = (np.log(_sharpness(x) / 2 + 1e-9) for x in (rows, _warped(rows, angle)[0]))
    gain = np.average(after - before, weights=np.maximum(np.maximum(after, before), 0.01) ** 2)
    if gain < np.log(_GAIN) or after.max() < np.log(2):
        return recording, 0.0
    speed = np.diff(angle[:: max(round(2 * len(angle) / turns), 1)])
    return resampled(recording.cut(0, used), angle), float(np.ptp(speed) / speed.mean())
