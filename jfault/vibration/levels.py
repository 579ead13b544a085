"""How hard a machine shakes: its levels, its zone in ISO 20816-3, and what the rotor has to do with that."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from scipy import fft

from jfault.data import units
from jfault.data.recording import ISO_LIMITS, Recording
from jfault.diagnosis import ALERT, DANGER, WATCH, Finding
from jfault.frontends.envelopes import squared, taper
from jfault.registry import register

DEFAULT_ISO = "1-flexible"
_ACTIONS = {
    "unbalance": "Clean the rotor, look for lost or loose parts, and balance it.",
    "misalignment": "Check the coupling, soft foot and pipe strain, and align the shafts.",
    "looseness": "Check the holding-down bolts, the bearing's fits and its clearance.",
    "level": "Find the cause: take spectra at every bearing, and check the mounting and the duty.",
}


class Levels(TypedDict):
    """Of one channel, about its mean. The kurtosis is 3 for Gaussian noise."""

    unit: str | None
    rms: float
    peak: float
    crest: float
    kurtosis: float
    velocity_mm_s: float | None


@dataclass(frozen=True)
class Velocity:
    """A channel's power spectrum of velocity: in (mm/s)² if it has a unit, and else as if that were m/s²."""

    hertz: np.ndarray
    power: np.ndarray

    @classmethod
    def of(cls, channel: Recording) -> Velocity:
        """From 10 Hz, or 2 Hz below 600 rpm, to 1,000 Hz, as ISO 20816-3 has it. The shaft's own tone is never cut."""
        x, shaft = channel.samples[:, 0], channel.need("rpm") / 60
        x = (x[: fft.prev_fast_len(len(x), real=True)] - x.mean(dtype=np.float64)).astype(np.float32)
        window, apart = taper(len(x), 1.0), channel.need("rate") / len(x)
        low = min(2.0 if shaft < 10 else 10.0, max(0.9 * shaft - 2 * apart, shaft / 2))
        bins = np.arange(max(int(np.ceil(low / apart)), 1), min(int(1000 / apart), len(x) // 2) + 1)
        derivative, size = units.VIBRATION.get(channel.units[0] or "", (2, 1.0))
        gain = 1000 * size * (2 * np.pi * bins * apart) ** (1 - derivative)
        return cls(bins * apart, 2 * gain**2 * squared(fft.rfft(x * window)[bins]) / (window @ window) / len(x))

    @property
    def rms(self) -> float:
        return float(np.sqrt(self.power.sum()))

    @property
    def amplitudes(self) -> np.ndarray:
        """The RMS of a tone at each point. Under a Hann window its tallest point holds two thirds of its power."""
        return np.sqrt(1.5 * self.power)

    def shares(self, shaft: float, count: int) -> np.ndarray:
        """The share of the power at each of the shaft's first harmonics."""
        centres = shaft * np.arange(1, count + 1)[:, None]
        near = np.abs(self.hertz - centres) < np.maximum(2.2 * (self.hertz[1] - self.hertz[0]), 0.01 * centres)
        return near @ self.power / (self.power.sum() + 1e-30)


def levels_of(channel: Recording, velocity: Velocity | None) -> Levels:
    """The levels of a recording of one channel."""
    x, unit = channel.samples[:, 0], channel.units[0]
    x = (x - x.mean(dtype=np.float64)).astype(np.float32)
    peak = float(np.abs(x).max())
    energy = np.square(x / (peak or 1))
    power = float(energy.mean()) or 1.0
    return Levels(
        unit=unit,
        rms=peak * power**0.5,
        peak=peak,
        crest=power**-0.5,
        kurtosis=float(energy @ energy) / len(x) / power**2,
        velocity_mm_s=velocity.rms if velocity and unit in units.VIBRATION else None,
    )


def worst_velocity(levels: Mapping[str, Levels]) -> float | None:
    """In mm/s, of the channels that have a unit."""
    return max(filter(None, (own["velocity_mm_s"] for own in levels.values())), default=None)


@register("jfault.level-rules")
@dataclass(frozen=True)
class LevelRules:
    """What makes a high level a fault of the rotor. Shares are of the power of the velocity.

    Attributes:
        unbalance: the share at the shaft's speed. That is 85% of the amplitude.
        harmonic: the share in the first three harmonics for misalignment, whose second must also reach ``second``
            times the first; or in the first ten for looseness, ``several`` of which must each have the share ``each``.
        harsh: the acceleration in g, up to 1,800 rpm and in proportion above, that is a sign of wear by itself.
    """

    unbalance: float = 0.72
    harmonic: float = 0.7
    second: float = 0.7
    several: int = 5
    each: float = 0.025
    harsh: float = 2.0

    def cause(self, velocity: Velocity, shaft: float) -> tuple[str, str]:
        """The kind of a high level, and what shows it."""
        # The harmonics of a short recording run together.
        shares = velocity.shares(shaft, 10) * (velocity.hertz[1] - velocity.hertz[0] < shaft / 5)
        if shares[0] >= self.unbalance:
            return "unbalance", "nearly all of it at the shaft's speed: probably unbalance"
        if shares[:3].sum() >= self.harmonic and shares[1] >= self.second * shares[0]:
            return "misalignment", "much of it at twice the shaft's speed: probably misalignment"
        if shares.sum() >= self.harmonic and (shares >= self.each).sum() >= self.several and shares[0] < 0.55:
            return "looseness", "spread over many harmonics of the shaft: probably looseness"
        return "level", f"strongest at {velocity.hertz[velocity.power.argmax()] / shaft:.2f} times the shaft's speed"

    def finding(self, kind: str, status: str, channel: str, reason: str, severity: float) -> Finding:
        """One of a high level, with the action for its kind."""
        urgency = {
            DANGER: "Reduce the load or stop the machine now. ",
            ALERT: "",
            WATCH: "Measure again. If it lasts: ",
        }
        action = urgency[status] + _ACTIONS[kind]
        return Finding(kind=kind, status=status, channel=channel, reason=reason, action=action, severity=severity)

    def by_zone(self, channel: str, velocity: Velocity, rpm: float | None, iso: str | None) -> list[Finding]:
        """Zone C is an alert, and zone D danger."""
        _, alert, danger = ISO_LIMITS[iso or DEFAULT_ISO]
        if velocity.rms < alert:
            return []
        status, zone, limit = (DANGER, "D", danger) if velocity.rms >= danger else (ALERT, "C", alert)
        kind, shown = self.cause(velocity, rpm / 60) if rpm else ("level", "and --rpm would show why")
        reason = f"{velocity.rms:.1f} mm/s is in zone {zone} (from {limit:g}), {shown}"
        return [self.finding(kind, status, channel, reason, velocity.rms / alert)]

    def by_harshness(self, channel: str, levels: Levels, rpm: float) -> list[Finding]:
        """A bearing at the end of its life may have no line left, only noise."""
        derivative, size = units.VIBRATION.get(levels["unit"] or "", (0, 0.0))
        g = levels["rms"] * size / units.VIBRATION["g"][1]
        if derivative != 2 or g < (limit := self.harsh * max(rpm / 1800, 1)):
            return []
        reason = f"the acceleration, {g:.1f} g, is high though no fault line shows, as in a dry or worn-out bearing"
        action = "Listen to the bearing, feel its temperature and check its grease; measure again within days."
        return [
            Finding(kind="bearing", status=WATCH, channel=channel, reason=reason, action=action, severity=g / limit / 2)
        ]
