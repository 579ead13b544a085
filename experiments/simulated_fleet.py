"""Random machines for pretraining: any bearing, speed and rate, with all that makes a healthy one look suspicious."""

from __future__ import annotations

import numpy as np
from scipy import fft

from jfault.data.bearings import Orders
from jfault.data.recording import NORMAL, Recording
from jfault.datasets.simulated_parts import TABLE, Defect, Rng, Shaft, noise, resonances, unit


def bump(width: float) -> np.ndarray:
    """One period with a smooth peak of height 1 that takes about the share ``width`` of it."""
    return np.exp((np.cos(2 * np.pi * np.arange(TABLE) / TABLE) - 1) / (np.pi * width) ** 2)


def between(rng: Rng, low: float, high: float) -> float:
    """A number drawn uniformly on a logarithmic scale."""
    return float(low * (high / low) ** rng.random())


def random_geometry(rng: Rng) -> Orders:
    """A bearing. Most are small deep-groove ones, whose orders often lie close to shaft harmonics."""
    count = int(rng.choice([7, 8, 8, 8, 9, 9, 10, 11]) if rng.random() < 0.75 else rng.integers(11, 22))
    return Orders.from_geometry(count, np.pi / count * rng.uniform(0.5, 0.7 if count < 11 else 0.85), 1)


def random_defect(rng: Rng, label: str) -> Defect:
    """A defect of any sharpness and regularity. A ball wanders more than a race, and its defect comes and goes."""
    ball = label == "ball"
    return Defect(
        slip=between(rng, 0.012, 0.28) if ball else between(rng, 0.0004, 0.025),
        jitter=between(rng, 0.002, 0.05),
        spread=between(rng, 0.1, 1.0 if ball else 0.7),
        zone=between(rng, 0.2, 1.2),
        unloaded=0.85 * rng.random() ** 2.5,
        sway=rng.uniform(0.3, 1.3) if label == "outer" and rng.random() < 0.4 else 0.3 * rng.random() ** 2,
        length=rng.uniform(0.01, 0.25) * (rng.random() < 0.4),
        contact=rng.uniform(0.15, 1) if rng.random() < 0.65 else 1,
    )


class _Machine:
    """Adds up sources. Each comes by a path of its own, at a level given in dB over the background in that path."""

    def __init__(self, rng: Rng, shaft: Shaft) -> None:
        self.rng, self.shaft, self.count = rng, shaft, len(shaft.turns)
        self.frequencies = fft.rfftfreq(self.count, 1 / shaft.rate).astype(np.float32)
        self.top = min(0.45 * shaft.rate, between(rng, 5_000, 40_000))
        self.tones = np.zeros(self.count, np.float32)
        self.background = self._modes(int(rng.integers(2, 6)), 0.03) + between(rng, 0.03, 1)
        self.spectrum = fft.rfft(noise(rng, self.count)) * self.background

    def _modes(self, count: int, lowest: float) -> np.ndarray:
        hertz = [self.top * between(self.rng, lowest, 1) for _ in range(count)]
        damping = [between(self.rng, 0.015, 0.25) for _ in range(count)]
        return resonances(hertz, damping, [between(self.rng, 0.2, 1) for _ in range(count)])(self.frequencies)

    def add(self, force: np.ndarray, low: float, high: float, lowest: float = 0.1) -> None:
        path = self._modes(int(self.rng.integers(1, 5)), lowest)
        if self.rng.random() < 0.5:
            path += between(self.rng, 0.05, 2) * self.background
        power, background = np.abs(path[::16]) ** 2, np.abs(self.background[::16]) ** 2
        gain = 10 ** (self.rng.uniform(low, high) / 20) / np.sqrt(np.quantile(power / background, 0.85))
        self.spectrum += fft.rfft(unit(force)) * path * np.float32(gain)

    def hum(self, shaft: Shaft, order: float, amplitudes: np.ndarray, low: float, high: float) -> np.ndarray:
        return shaft.tones(self.rng, order, amplitudes) * 10 ** (self.rng.uniform(low, high) / 20)

    def pulse(self, shaft: Shaft, order: float, low: float, high: float, lowest: float = 0.05) -> None:
        """Something that happens ``order`` times a turn: a knock, or a swell of noise as from a rub or a blade."""
        rng = self.rng
        if rng.random() < 0.5:
            angles = shaft.events(rng, order, jitter=between(rng, 0.001, 0.04))
            force = shaft.strikes(angles, np.exp(between(rng, 0.05, 0.7) * rng.standard_normal(len(angles))))
        else:
            shape = sum(rng.random() * np.roll(bump(between(rng, 0.02, 0.4)), rng.integers(4096)) for _ in range(3))
            force = noise(rng, self.count) * shaft.wave(order, np.add(shape, rng.random() ** 2))
        self.add(force, low, high, lowest)

    def signal(self) -> np.ndarray:
        x = unit(fft.irfft(self.spectrum, self.count)) + self.tones
        return x + noise(self.rng, self.count) * between(self.rng, 0.003, 0.3 if self.rng.random() < 0.8 else 1.5)


def _ragged(rng: Rng, count: int, decay: float) -> np.ndarray:
    return np.exp(1.2 * rng.standard_normal(count)) / np.arange(1, count + 1) ** decay


def _shaft_and_gears(machine: _Machine) -> None:
    rng, shaft = machine.rng, machine.shaft
    if rng.random() < 0.9:
        machine.tones += machine.hum(shaft, 1, _ragged(rng, int(between(rng, 2, 80)), rng.uniform(0, 1.5)), -30, 5)
    if rng.random() < 0.55:  # Looseness, a rub, a coupling.
        machine.pulse(shaft, 1, -20, 8)
    if rng.random() < 0.3:  # Blades, vanes, plungers, the jaws of a coupling.
        machine.pulse(shaft, int(rng.integers(2, 10)), -22, 12 if rng.random() < 0.5 else -4)
    if rng.random() < 0.35:
        ratio = between(rng, 0.2, 4)
        mesh = machine.hum(shaft, int(rng.integers(13, 70)), _ragged(rng, 5, 1), -10, 15)
        for order in (1, ratio):
            mesh *= 1 + rng.uniform(0, 0.4) * shaft.tones(rng, order, _ragged(rng, 6, 1))
        machine.tones += mesh + machine.hum(shaft, ratio, _ragged(rng, 8, 1), -30, -5)
        if rng.random() < 0.6:
            machine.pulse(shaft, ratio, -20, 3)


def _electrics(machine: _Machine) -> None:
    rng, shaft = machine.rng, machine.shaft
    clock = Shaft(np.arange(len(shaft.turns)) / shaft.rate, shaft.rate)  # It turns once a second.
    if rng.random() < 0.4:
        mains = rng.choice([50, 60]) * (1 + 0.001 * rng.standard_normal())
        machine.tones += machine.hum(clock, mains, _ragged(rng, 40, rng.uniform(0.3, 2)), -30, 5)
        if rng.random() < 0.7:
            machine.pulse(clock, mains * rng.choice([1, 2, 2, 2, 6]), -20, 6)
    if rng.random() < 0.35:  # An inverter's supply runs ahead of the rotor by the motor's slip.
        supply = rng.choice([1, 2, 2, 3, 4]) * (1 + rng.uniform(0, 0.04) * (rng.random() < 0.75))
        switching = machine.hum(clock, rng.uniform(2000, 16000), _ragged(rng, 4, 1), -15, 12)
        machine.tones += switching * (1 + shaft.tones(rng, supply, _ragged(rng, 8, 0.5)))
        machine.tones += machine.hum(shaft, 2 * supply, _ragged(rng, 6, 1), -30, -5)
        if rng.random() < 0.6:
            machine.pulse(shaft, supply * rng.choice([1, 2, 2, 6]), -20, 2)


def _surroundings(machine: _Machine) -> None:
    rng, shaft = machine.rng, machine.shaft
    first, last = shaft.turns[0], shaft.turns[-1]
    if rng.random() < 0.35:  # From one knock to a steady crackle.
        angles = rng.uniform(first, last, int(between(rng, 1, 8 if rng.random() < 0.5 else 600)))
        machine.add(shaft.strikes(angles, np.exp(rng.standard_normal(len(angles)))), -12, 18)
    if rng.random() < 0.12:  # Something rattles or bounces for a moment.
        angles = shaft.events(rng, between(rng, 1.5, 10), between(rng, 0.003, 0.1))
        start, span = rng.uniform(first, last), rng.uniform(0.02, 0.22) * (last - first)
        machine.add(shaft.strikes(angles, (angles > start) & (angles < start + span)), -10, 12)
    if rng.random() < 0.15:  # Gusts of flow noise.
        knots = np.exp(rng.uniform(0.3, 1) * rng.standard_normal(int(between(rng, 4, 300))))
        gusts = np.interp(shaft.turns, np.linspace(first, last, len(knots)), knots).astype(np.float32)
        machine.add(noise(rng, machine.count) * gusts, -5, 12)


def random_machine(rng: Rng, label: str, faint: bool = False) -> Recording:
    """One segment from a new machine, with its true speed and the orders at which its bearing really strikes.

    Args:
        rng: the source of every choice.
        label: ``normal``, or the part that has a defect.
        faint: make the defect so small that it may not show, like the roughness of a sound bearing.
    """
    orders = random_geometry(rng)
    if rng.random() < 0.3 and abs(round(orders.bpfo) / orders.bpfo - 1) < 0.025:  # The cage locks on to the shaft.
        orders = _with_cage(orders, round(orders.bpfo) / orders.bpfo, 1)
    while True:
        rpm = between(rng, 300, 6500) if rng.random() < 0.4 else between(rng, 700, 3600)
        rate = between(rng, 8_000, 26_000) if rng.random() < 0.8 else between(rng, 26_000, 66_000)
        if rate > 16 * orders.bpfi * rpm / 60:
            break
    seconds = min(2 if rng.random() < 0.8 else rng.uniform(0.5, 2), 64 * 60 / rpm)
    count = fft.next_fast_len(int(max(seconds, rng.uniform(9, 24) * 60 / rpm) * rate), real=True)
    shaft = Shaft.running(rng, rpm, rate, count, between(rng, 0.0002, 0.02))

    machine = _Machine(rng, shaft)
    if label != NORMAL:
        force = random_defect(rng, label).force(rng, shaft, label, orders)
        if rng.random() < 0.3:  # A rough patch gives bursts of noise, not clean impacts.
            decay = 1 / (1 + 1j * machine.frequencies * np.float32(between(rng, 0.1, 1.5) / (orders.bpfi * rpm / 60)))
            force = fft.irfft(fft.rfft(force) * decay, count) * noise(rng, count)
        if label == "ball" and rng.random() < 0.4:  # The defect meets the races twice in each round of the cage.
            force = force * shaft.wave(2 * orders.ftf, bump(between(rng, 0.15, 0.5)))
        machine.add(force, *((-17, -2) if faint else (-7, 14 if rng.random() < 0.6 else 32)))
    if rng.random() < 0.3:  # A sound cage modulates the bearing's noise.
        machine.pulse(shaft, orders.ftf, -24, -5)
    if rng.random() < 0.06:  # Under a heavy unbalance a sound bearing knocks once a turn, harder as an element passes.
        machine.add(shaft.strikes(shaft.events(rng, 1, jitter=0.01), 1.0) * shaft.wave(orders.bpfo, bump(0.4)), -5, 15)
    for sources in (_shaft_and_gears, _electrics, _surroundings):
        sources(machine)
    x = machine.signal()
    if rng.random() < 0.08:
        share = between(rng, 0.001, 0.1)
        x = np.clip(x, *np.quantile(x[::7], [share, 1 - share]))
    return Recording(x, rate, rpm=rpm, orders=orders, label=label)


def _with_cage(orders: Orders, cage: float, spin: float) -> Orders:
    """The orders when the cage and the balls run at those multiples of their speeds. BPFO + BPFI cannot change."""
    return Orders(orders.bpfo * cage, orders.bpfi + orders.bpfo * (1 - cage), orders.bsf * spin, orders.ftf * cage)


def as_stated(rng: Rng, rpm: float, orders: Orders) -> tuple[float, Orders]:
    """The speed and orders as a user might give them: from a nameplate, for another maker, and without slip."""
    speed, cage, spin = np.array([rng.choice([0.003, 0.015, 0.04]), rng.choice([0.004, 0.017]), 0.014]) * rng.normal(
        size=3
    )
    cage, spin = np.clip([cage + 0.002, spin + 0.004], -0.035, 0.035)
    return rpm / (1 + np.clip(speed, -0.075, 0.075)), _with_cage(orders, 1 + cage, 1 + spin)
