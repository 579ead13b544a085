"""Is it a measurement? What is wrong with a channel, and which part of a recording shows the machine running."""

import numpy as np
from scipy import fft

from jfault.data import units
from jfault.data.recording import Recording
from jfault.diagnosis import BAD_DATA, STOPPED, Finding
from jfault.frontends.envelopes import FEWEST_TURNS, local_median, squared, taper
from jfault.vibration.shaft import on_mains

# A converter that only flickers takes no more values than this.
FEW_LEVELS = 12
# A running machine shakes more than this, in m/s² or m/s.
STILL = {2: 0.02, 1: 5e-5, 0: 1e-7}
# Hum or drift has this share of the power of a dead channel.
DEAD = 0.95
# A machine counts as running while its level, or its speed, is over this share of what it reaches.
RUNNING_LEVEL, RUNNING_SPEED = 0.15, 0.4
CLIPPED = 0.002
# The spectrum ends where it has fallen this many dB under its usual level, for good.
CUT_OFF_DB = 35.0
_LOOKED_AT = 2**16


def _finding(status: str, channel: str, reason: str, action: str) -> Finding:
    return Finding(kind="signal", status=status, channel=channel, reason=reason, action=action, severity=0.0)


def _runs(marked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The starts and the stops of the stretches that are true."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    return edges[::2], edges[1::2]


def _longest(marked: np.ndarray) -> tuple[int, int]:
    starts, stops = _runs(marked)
    return max(zip(starts.tolist(), stops.tolist(), strict=True), key=lambda run: run[1] - run[0], default=(0, 0))


def running_part(recording: Recording) -> tuple[int, int]:
    """The first and the last row of the longest stretch in which the machine runs."""
    size = max(round(2 * recording.need("rate") * 60 / recording.need("rpm")), 64)
    if (count := len(recording) // size) < 4:
        return 0, len(recording)
    if recording.speed is not None:
        level, least = recording.speed[: count * size : size], RUNNING_SPEED
    else:
        # The median of the steps is blind to offset, drift and knocks alike.
        blocks = recording.samples[: count * size].reshape(count, size, -1)[:, : min(size, 257)].astype(np.float32)
        steps = np.sort(np.abs(np.diff(blocks, axis=1)), axis=1)
        steps = np.nan_to_num(steps[:, 3 * steps.shape[1] // 4])
        level, least = (steps / (steps.max(0) + 1e-30)).max(1), RUNNING_LEVEL
        level = np.median([level[np.clip(np.arange(count) + shift, 0, count - 1)] for shift in (-1, 0, 1)], axis=0)
    enough = np.lib.stride_tricks.sliding_window_view(level, FEWEST_TURNS // 2).min(1).max()
    start, stop = _longest(level >= least * enough)
    if stop - start < FEWEST_TURNS // 2 + 2:
        return 0, len(recording)
    return (start + (start > 0)) * size, len(recording) if stop == count else (stop - 1) * size


def dropouts(x: np.ndarray) -> np.ndarray:
    """Which samples the recorder lost, and filled in with 0, with an extreme value or with the sample before."""
    lost, low, high = np.zeros(len(x), bool), x.min(), x.max()
    for filler in {0, low, high}:
        if np.count_nonzero(same := x == filler) >= 3 and not same.all():
            gaps = np.abs(x[~same].astype(np.float64) - filler)
            common = np.count_nonzero(same) > 8 + 2 * np.count_nonzero(gaps <= 2.01 * gaps.min())
            # A clipped signal has its extremes often too, but it comes near them on the way.
            if gaps.min() > np.ptp(gaps) / 4 if filler in (low, high) else common:
                lost |= same
    starts, stops = _runs((x[1:] == x[:-1]) & (x[1:] != low) & (x[1:] != high))
    usual = np.median(stops - starts) if len(starts) > 50 else 1
    for start, stop in zip(*(ends[stops - starts > 32 * usual] for ends in (starts, stops)), strict=True):
        lost[start : stop + 1] = True
    return lost


def mended(recording: Recording, notes: list[str]) -> Recording | Finding:
    """Without dropouts: short ones are bridged, and the longest stretch between long ones is kept."""
    lost = np.stack([dropouts(x) for x in recording.samples.T], axis=1)
    if not lost.any():
        return recording
    samples, broken = recording.samples.astype(np.float32), np.zeros(len(recording), bool)
    for x, gone in zip(samples.T, lost.T, strict=True):
        x[gone] = np.interp(np.flatnonzero(gone), np.flatnonzero(~gone), x[~gone]) if not gone.all() else 0
        for start, stop in zip(*_runs(gone), strict=True):
            broken[start:stop] |= stop - start > 4
    channel, (start, stop) = recording.channels[lost.sum(0).argmax()], _longest(~broken)
    said = f"{len(_runs(lost.max(1))[0])} dropouts, in which {lost.any(1).mean():.1%} of the samples were lost"
    if (stop - start) / recording.need("rate") * recording.need("rpm") / 60 < FEWEST_TURNS and broken.any():
        return _finding(BAD_DATA, channel, f"it has {said}", "Check the cable, the link and the logger; measure again.")
    notes.append(
        f"it has {said}; " + ("the longest stretch without one was judged" if broken.any() else "they were bridged")
    )
    return recording.replace(samples=samples).cut(start, stop)


def clipped_share(x: np.ndarray) -> float:
    """The share of the samples that sit at the signal's two extremes, if that is more than chance; otherwise 0."""
    count = np.count_nonzero(x == x.min()) + np.count_nonzero(x == x.max())
    return count / len(x) if count > max(CLIPPED * len(x), 10) else 0.0


def _middle(x: np.ndarray) -> np.ndarray:
    length = fft.prev_fast_len(min(len(x), _LOOKED_AT), real=True)
    return x[(len(x) - length) // 2 :][:length]


def examined(channel: Recording) -> tuple[Finding | None, float]:
    """Why one channel says nothing of the machine, if it does not; and the frequency at which its content ends."""
    x, name, rate = _middle(channel.signal()), channel.channels[0], channel.need("rate")
    remount = "Check the sensor, its cable and its power supply, and measure again."
    idle = "Measure again while the machine runs. If it was running, check the sensor and the input's range."
    if (levels := len(np.unique(x[:: len(x) // 4096 + 1]))) <= FEW_LEVELS and clipped_share(x) < 0.5 + (levels <= 3):
        return _finding(STOPPED, name, f"the signal takes only {levels} steps of the converter", idle), 0.0
    x = (x - x.mean(dtype=np.float64)).astype(np.float32)
    power = squared(fft.rfft(x / (np.abs(x).max() + 1e-30) * taper(len(x), 1.0))) + 1e-30
    hertz, shaft = np.arange(len(power)) * rate / len(x), channel.need("rpm") / 60
    drift = hertz < max(0.3 * shaft, 2.5 * hertz[1])
    hum = ~drift & (hertz < 2000)
    hum[hum] = on_mains(hertz[hum], channel.mains, 3 * hertz[1])
    bands = np.array(
        [np.partition(band, len(band) // 2)[len(band) // 2] for band in np.array_split(power, min(64, len(power) // 8))]
    )
    peaks = ~hum & (abs(hertz / shaft - 6.4) < 5.6) & (power > 4 * np.maximum(np.roll(power, 3), np.roll(power, -3)))
    tones = (power / local_median(power, 64))[peaks]
    # With no tone of its own and no resonance, what is left is the noise of the electronics.
    lifeless = tones.max(initial=0) < 100 and np.ptp(np.log10(bands[len(bands) // 16 : 3 * len(bands) // 4])) < 0.8
    size = units.VIBRATION.get(channel.units[0] or "")
    if size and x.std() * size[1] < STILL[size[0]] and tones.max(initial=0) < 100:
        return _finding(STOPPED, name, f"the level is only {x.std():.2g} {channel.units[0]}, with no tone", idle), 0.0
    for part, cause in ((hum, "mains hum"), (drift, "a slow drift, as from a sensor that is still settling")):
        share = power[part].sum() / power.sum()
        # A shaft of 50 or 60 Hz has such a tone too, but no machine is as pure as that.
        if share > DEAD and (lifeless or (part is hum and share > 0.999 and not on_mains(shaft, None, 0.03 * shaft))):
            return _finding(BAD_DATA, name, f"the signal holds nothing but {cause}", remount), 0.0
    # Acceleration falls off more slowly than velocity does, so the spectrum is compared as acceleration.
    bands = bands * np.arange(1, len(bands) + 1) ** (2 * (2 - size[0]) if size else 0)
    usual = np.sort(bands)[-max(len(bands) // 16, 2)]
    return None, rate / 2 * (np.flatnonzero(bands > usual * 10 ** (-CUT_OFF_DB / 10))[-1] + 1) / len(bands)
