"""The sources of a machine's vibration, and the paths by which they reach the sensor.

A source is a force along time. A path is a frequency response. A signal is the sum of forces, each through its path
(McFadden and Smith's model of a point defect, with the random slip that makes it cyclostationary and not periodic).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from jfault.data.bearings import Orders
from jfault.errors import InputError

FAULTS = ("inner", "outer", "ball", "cage")
TABLE = 4096

Rng = np.random.Generator


@dataclass(frozen=True)
class Shaft:
    """The angle of a shaft at each sample, in turns."""

    turns: np.ndarray
    rate: float

    @classmethod
    def running(cls, rng: Rng, rpm: float, rate: float, count: int, drift: float = 0.0) -> Shaft:
        """A shaft whose speed moves, by a ramp and a slow swing, over the share ``drift`` of ``rpm``."""
        knots = np.linspace(-0.5, 0.5, 65)
        swing = np.sin(2 * np.pi * (rng.uniform(0.3, 2) * knots + rng.random())) / 2
        mix = rng.random() ** 2
        speed = rpm / 60 * (1 + drift * (rng.choice([-1, 1]) * (1 - mix) * knots + mix * swing))
        steps = np.interp(np.arange(count), np.linspace(0, count, len(knots)), speed / rate)
        return cls(rng.random() + np.cumsum(steps), rate)

    @property
    def hertz(self) -> float:
        return float(self.turns[-1] - self.turns[0]) * self.rate / len(self.turns)

    def wave(self, order: float, table: np.ndarray) -> np.ndarray:
        """One period of a waveform, repeated ``order`` times a turn."""
        return table.astype(np.float32)[(self.turns * (order * len(table))).astype(np.int64) % len(table)]

    def tones(self, rng: Rng, order: float, amplitudes: np.ndarray) -> np.ndarray:
        """Harmonics of ``order`` with random phases and unit power in all, without those that would alias."""
        kept = amplitudes[: int(0.45 * self.rate / (order * self.hertz))]
        if not kept.any():
            return np.zeros(len(self.turns), np.float32)
        table = fft.irfft(np.r_[0, kept * np.exp(2j * np.pi * rng.random(len(kept)))], 4 * TABLE)
        return self.wave(order, table / table.std())

    def events(self, rng: Rng, order: float, slip: float = 0.0, jitter: float = 0.0) -> np.ndarray:
        """The angles of events that come ``order`` times a turn.

        ``slip`` is the spread of each interval, which adds up; ``jitter`` is that of each event about its place.
        """
        count = int((self.turns[-1] - self.turns[0]) * order * 1.1) + 3
        places = np.cumsum(1 + slip * rng.standard_normal(count)) + jitter * rng.standard_normal(count)
        return self.turns[0] + (places - 1 - rng.random()) / order

    def strikes(self, angles: np.ndarray, forces: np.ndarray | float) -> np.ndarray:
        """A force that is an impulse at each of those angles."""
        inside = (angles > self.turns[0]) & (angles < self.turns[-1])
        at = np.searchsorted(self.turns, angles[inside])
        return np.bincount(at, np.broadcast_to(forces, angles.shape)[inside], len(self.turns)).astype(np.float32)


def load_zone(turns: np.ndarray, width: float, floor: float) -> np.ndarray:
    """Stribeck's load on a rolling element at those angles; ``width`` 0.5 loads half of the ring."""
    return floor + (1 - floor) * np.maximum(1 - (1 - np.cos(2 * np.pi * turns)) / (2 * width), 0) ** 1.5


@dataclass(frozen=True)
class Defect:
    """A local defect, which is struck each time that it meets a rolling element or a race.

    Attributes:
        slip, jitter: see `Shaft.events`.
        spread: the standard deviation of the logarithm of the forces.
        zone, unloaded: the width of the load zone, and the force outside it as a share of the peak.
        sway: how much an unbalance, or unequal rolling elements, modulate a defect that does not move.
        length: the delay from entering the defect to leaving it, as a share of the interval between impacts.
        contact: the share of the time for which a spinning ball presents its defect to the races.
    """

    slip: float = 0.004
    jitter: float = 0.005
    spread: float = 0.15
    zone: float = 0.6
    unloaded: float = 0.15
    sway: float = 0.1
    length: float = 0.0
    contact: float = 1.0

    def force(self, rng: Rng, shaft: Shaft, label: str, orders: Orders) -> np.ndarray:
        """The impacts of this defect on the part ``label``."""
        if label not in FAULTS:
            raise InputError(f"cannot simulate {label!r}; the labels are normal, {', '.join(FAULTS)}")
        order = {"inner": orders.bpfi, "outer": orders.bpfo, "ball": 2 * orders.bsf, "cage": orders.ftf}[label]
        angles = shaft.events(rng, order, self.slip, self.jitter)
        forces = np.exp(self.spread * rng.standard_normal(len(angles)))
        if label in ("inner", "ball"):
            carrier = 1.0 if label == "inner" else orders.ftf
            forces *= load_zone(carrier * angles + rng.random(), self.zone, self.unloaded)
        if label == "ball":
            forces[::2] *= rng.uniform(0.4, 1)  # The inner race is farther from the sensor than the outer.
            knots = np.linspace(angles.min(), angles.max(), len(angles) // 16 + 2)
            facing = np.interp(angles, knots, rng.random(len(knots)))
            forces *= np.where(facing <= np.quantile(facing, self.contact), 1, 0.1)
        else:
            forces *= 1 + self.sway * np.cos(2 * np.pi * (angles + rng.random()))
            forces *= 1 + self.sway * rng.random() * np.cos(2 * np.pi * (orders.ftf * angles + rng.random()))
        if self.length:
            angles, forces = np.r_[angles, angles - self.length / order], np.r_[forces, -0.5 * forces]
        return shaft.strikes(angles, forces)


def resonances(hertz: ArrayLike, damping: ArrayLike, gains: ArrayLike) -> Callable[..., np.ndarray]:
    """The response of a structure with those modes, each of which peaks at its gain."""
    modes = np.array([hertz, damping, gains], np.float32)

    def response(frequencies: np.ndarray) -> np.ndarray:
        total = np.zeros(len(frequencies), np.complex64)
        for centre, zeta, gain in modes.T:
            ratio = frequencies / centre
            real, imaginary = 1 - ratio * ratio, 2 * zeta * ratio
            scale = gain * imaginary / (real * real + imaginary * imaginary)
            total.real += scale * imaginary
            total.imag += scale * real
        return total

    return response


def noise(rng: Rng, count: int) -> np.ndarray:
    """White noise of unit power."""
    return rng.standard_normal(count, np.float32)


def unit(x: np.ndarray) -> np.ndarray:
    """``x`` with unit power about its mean, which is removed."""
    return (x - x.mean()) / max(float(x.std()), 1e-20)
