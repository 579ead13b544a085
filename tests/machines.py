"""Simulated machines for the tests of vibration verdicts. The shaft turns at 25 Hz, and the bearing is a 6205."""

import numpy as np

from jfault.data.designations import lookup
from jfault.datasets import simulated

RATE, SHAFT = 12000, 25


def machine(label, **changes):
    return simulated.bearing(label, **{"orders": lookup(6205), "rpm": 1500, "rate": RATE, "seconds": 2} | changes)


def knocked(recording, times, size):
    x, t = recording.signal().copy(), np.arange(120) / recording.rate
    ring = size * x.std() * np.exp(-800 * t) * np.sin(2 * np.pi * 3000 * t)
    for start in (np.asarray(times) * recording.rate).astype(int):
        x[start : start + len(t)] += ring
    return recording.replace(samples=x)


def shaking(recording, mm_s):
    """In m/s², with tones added: ``mm_s`` maps each one's order to its RMS velocity."""
    t, shaft = np.arange(len(recording)) / recording.rate, recording.rpm / 60
    tones = [v * 1e-3 * 2**0.5 * 2 * np.pi * k * shaft * np.sin(2 * np.pi * k * shaft * t + k) for k, v in mm_s.items()]
    return recording.replace(samples=recording.signal() + sum(tones), units="m/s2")


def together(**channels):
    first = next(iter(channels.values()))
    samples = np.stack([recording.signal() for recording in channels.values()], axis=1)
    return first.replace(samples=samples, channels=tuple(channels), units=tuple(r.units[0] for r in channels.values()))
