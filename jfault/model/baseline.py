"""Comparison with healthy recordings of the same machine."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from jfault.data.recording import Recording
from jfault.frontends.envelopes import DB
from jfault.model.evidence import LINE, Family
from jfault.model.survey import Survey

# How far, in dB root-mean-square, the shape of a healthy spectrum may move; and how much further for each factor e in
# speed, which changes what is excited.
SHAPE = 3.0
SHAPE_PER_SPEED = 2.5
# How far the impulsiveness (`Survey.spread`) of any band may rise.
SPREAD = 0.8
# A family is the machine's own until it has grown by this many dB.
GROWTH = 5.0
# Another day's speed is known no better than this.
SLACK = 0.02

_surveys: WeakKeyDictionary[Recording, dict[Hashable, Survey]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Baseline:
    """Surveys of healthy recordings. Nothing in them depends on the sensor's gain."""

    surveys: list[Survey]

    @classmethod
    def of(cls, recordings: Sequence[Recording], tested: Recording, highest: float) -> Baseline:
        """The baseline for ``tested``. Each recording is surveyed once, however many are compared with it.

        It needs no bearing of its own. Without a speed of its own, it is compared frequency by frequency.
        """
        surveys = []
        for recording in recordings:
            rpm, orders = recording.rpm or tested.rpm, tested.orders
            kept = _surveys.setdefault(recording, {})
            if (highest, rpm, orders) not in kept:
                kept.clear()
                kept[highest, rpm, orders] = Survey.of(recording.replace(rpm=rpm, orders=orders), highest)
            surveys.append(kept[highest, rpm, orders])
        return cls(surveys)

    def distance(self, survey: Survey) -> float:
        """From the nearest healthy recording, by the shape of the spectrum and by impulsiveness: above 1 is far."""
        distances = []
        for healthy in self.surveys:
            usual = np.median(healthy.profile, axis=0)
            moved, scatter = (np.median(DB * np.sqrt(((s.profile - usual) ** 2).mean(1))) for s in (survey, healthy))
            allowed = np.hypot(SHAPE, 2 * scatter) + SHAPE_PER_SPEED * abs(np.log(survey.hertz / healthy.hertz))
            rise = (survey.spread - healthy.spread) / (SPREAD + 0.25 * np.maximum(healthy.spread, 0))
            distances.append(max(moved / allowed, rise.max()))
        return float(min(distances))

    def owns(self, survey: Survey, family: Family) -> bool:
        """Whether the healthy machine shows this family about as strongly, at the same order or the same frequency."""
        shown = [line for line in family.lines if not line["sideband"]]
        for healthy in self.surveys if shown else ():
            for scale in (1, survey.hertz / healthy.hertz):
                before = np.array([healthy.height(family.band, scale * line["order"], SLACK) for line in shown])
                now = np.array([line["height_db"] for line in shown])
                if before[now.argmax()] >= LINE and np.average(now - before, weights=now - LINE + 1) < GROWTH:
                    return True
        return False
