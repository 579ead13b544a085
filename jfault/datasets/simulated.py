"""Simulated bearings with a clear fault or none, for tests, demonstrations and ``--simulated``."""

import zlib

import numpy as np
from scipy import fft

from jfault.data.bearings import Orders
from jfault.data.recording import NORMAL, Recording
from jfault.datasets.simulated_parts import Defect, Shaft, noise, resonances, unit
from jfault.errors import InputError

# A defect on each part reaches the sensor by its own path, and so rings a mode of its own most strongly.
_RING = {"inner": 1.0, "outer": 0.85, "ball": 1.15, "cage": 0.7}


def bearing(
    label: str,
    *,
    orders: Orders,
    rpm: float,
    rate: float,
    seconds: float,
    seed: int = 0,
    machine: int = 0,
    size: float = 1.0,
) -> Recording:
    """The vibration of a machine with one bearing: shaft and gear tones, noise, and the impacts of a defect.

    Args:
        label: ``normal``, ``inner``, ``outer``, ``ball`` or ``cage``.
        orders: the bearing's fault orders.
        rpm: the shaft speed.
        rate: samples per second.
        seconds: the duration.
        seed: chooses the noise, the slip and the phases.
        machine: chooses the resonances and the tones.
        size: the defect's size. A larger one strikes harder and rings lower modes.
    """
    count = round(rate * seconds)
    if count < 2 or min(rpm, rate, size) <= 0:
        raise InputError("a simulation needs a positive rpm, rate and size, and at least two samples")
    build, rng = np.random.default_rng(machine), np.random.default_rng([seed, machine, zlib.crc32(label.encode())])
    padded = fft.next_fast_len(count, real=True)
    shaft = Shaft.running(rng, rpm, rate, padded, drift=0.001)
    frequencies = fft.rfftfreq(padded, 1 / rate).astype(np.float32)

    modes = np.array([700, 1700, 3200, 7000]) * build.uniform(0.8, 1.25, 4)
    housing = resonances(modes, build.uniform(0.04, 0.1, 4), build.uniform(1, 3, 4))(frequencies)
    spectrum = fft.rfft(noise(rng, padded)) * (0.5 + housing)
    ring = build.uniform(2900, 3700) * _RING.get(label, 1) / size**0.4
    if label != NORMAL:
        force = unit(Defect().force(rng, shaft, label, orders))
        path = resonances([ring, 2.3 * ring], [0.05, 0.05], [9, 4])(frequencies) + 0.3 * housing
        spectrum += size**0.5 * fft.rfft(force) * path
    x = fft.irfft(spectrum, padded)
    x += 0.6 * shaft.tones(rng, 1, build.uniform(0.3, 1, 6) / np.arange(1, 7))
    x += 0.4 * shaft.tones(rng, int(build.integers(17, 40)), build.uniform(0.3, 1, 2))
    name = f"simulated {label} (machine {machine}, seed {seed})"
    return Recording(0.1 * x[:count], rate, ("acceleration",), rpm, orders, label, name=name)
