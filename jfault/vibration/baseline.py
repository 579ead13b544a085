"""Comparison with healthy recordings of the same machine, from the same sensor at the same gain."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from jfault.data import units
from jfault.data.recording import Recording
from jfault.diagnosis import ALERT, DANGER, WATCH, Finding
from jfault.frontends.envelopes import DB
from jfault.registry import register
from jfault.vibration.examination import Channel, Examination
from jfault.vibration.impacts import Family, Search
from jfault.vibration.levels import LevelRules

_kept: WeakKeyDictionary[Recording, tuple[Hashable, Examination]] = WeakKeyDictionary()


def examined(
    healthy: Recording, tested: Recording, examine: Callable[[Recording], Examination], key: Hashable
) -> Examination:
    """A healthy recording as `examine` finds it, made once however many are compared with it.

    It needs no bearing of its own. Without a speed of its own, it is taken to run as the tested one does.
    """
    speed = {} if healthy.rpm else {"rpm": tested.rpm, "rpm_range": tested.rpm_range}
    key, kept = (key, tested.bearings, *speed.values()), _kept.get(healthy)
    if not kept or kept[0] != key:
        alike = healthy.replace(orders=tested.orders, bearings=tested.bearings, **speed)
        kept = _kept[healthy] = key, examine(alike)
    return kept[1]


def _size(channel: Channel, other: Channel) -> float:
    """What makes the channel's numbers comparable with the other's, where both have a unit."""
    own, theirs = (units.VIBRATION.get(c.levels["unit"] or "") for c in (channel, other))
    return own[1] if own and theirs else 1.0


def _velocity(channel: Channel, other: Channel) -> float:
    own = units.VIBRATION.get(channel.levels["unit"] or "", (2, 1.0))[1]
    return channel.velocity.rms * _size(channel, other) / own if channel.velocity else 0.0


@register("jfault.baseline-rules")
@dataclass(frozen=True)
class BaselineRules:
    """How far a healthy machine may move from its baseline.

    Attributes:
        rises: the multiples of its level that are worth watching, an alert, and danger. At a higher speed the level
            may grow besides, with the square of the speed.
        shape: the shape of its spectrum, in dB root-mean-square; and ``shape_per_speed`` more for each factor e in
            speed, which changes what is excited.
        spread: the rise in the impulsiveness (`Spectra.spread`) of any band.
        growth: a family of lines is the machine's own until it has grown by this many dB.
        clear: the strength, where an alarm begins at 1, from which no baseline excuses a fault.
        slack: another day's speed is known no better than this share.
    """

    rises: tuple[float, float, float] = (2.5, 5.0, 20.0)
    shape: float = 3.0
    shape_per_speed: float = 2.5
    spread: float = 0.8
    growth: float = 5.0
    clear: float = 2.0
    slack: float = 0.02

    def distance(self, search: Search, baseline: Sequence[Search]) -> float:
        """From the nearest healthy recording, by the shape of the spectrum and by impulsiveness: above 1 is far."""
        distances, now = [], search.spectra
        for then in (healthy.spectra for healthy in baseline):
            usual = np.median(then.envelopes.profile, axis=0)
            moved, scatter = (
                np.median(DB * np.sqrt(((s.envelopes.profile - usual) ** 2).mean(1))) for s in (now, then)
            )
            speed_change = abs(np.log(now.envelopes.hertz / then.envelopes.hertz))
            allowed = np.hypot(self.shape, 2 * scatter) + self.shape_per_speed * speed_change
            rise = (now.spread - then.spread) / (self.spread + 0.25 * np.maximum(then.spread, 0))
            distances.append(max(moved / allowed, rise.max()))
        return float(min(distances))

    def grown(self, search: Search, family: Family, baseline: Sequence[Search]) -> float:
        """By how many dB a family outdoes the healthy machine's lines at its order, or at its frequency."""
        growth = []
        for then in baseline:
            scales = (
                then.shaft.order / search.shaft.order,
                search.spectra.envelopes.hertz / then.spectra.envelopes.hertz,
            )
            for scale in scales:
                before = then.tallest_near(family.order * scale, self.slack)
                deeper = 20 * np.log10(max(family.depth, 0.15) / max(before.depth, 0.15))
                growth.append(max(family.height - before.height, deeper))
        return min(growth)

    def by_level(
        self, name: str, now: Channel, baseline: Sequence[Channel], rules: LevelRules, shaft: float
    ) -> list[Finding]:
        """A finding if the level, overall or of the velocity, is far above that of every healthy recording."""
        rises = []
        for then in baseline:
            allowed = max(now.recording.need("rpm") / then.recording.need("rpm"), 1) ** 2
            overall = now.levels["rms"] * _size(now, then) / (then.levels["rms"] * _size(then, now))
            rises.append(np.array([overall, _velocity(now, then) / (_velocity(then, now) or np.inf)]) / allowed)
        overall, slow = np.min(rises, axis=0)
        if not (passed := int(np.searchsorted(self.rises, rise := float(max(overall, slow)), "right"))):
            return []
        kind, shown = rules.cause(now.velocity, shaft) if now.velocity and slow > 1.2 * overall else ("level", "")
        reason = f"the level is {rise:.1f} times the baseline's" + f", {shown}" * bool(shown)
        return [rules.finding(kind, (WATCH, ALERT, DANGER)[passed - 1], name, reason, rise / self.rises[1])]
