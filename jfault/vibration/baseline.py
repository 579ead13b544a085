"""Comparison with healthy recordings of the same machine. Nothing in it depends on the sensor's gain."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from jfault.data.recording import Recording
from jfault.frontends.envelopes import DB
from jfault.frontends.orders import OrderSpectra, Survey
from jfault.registry import register
from jfault.vibration.lines import Family

_surveys: WeakKeyDictionary[Recording, tuple[Hashable, Survey]] = WeakKeyDictionary()


def surveyed(healthy: Recording, tested: Recording, front_end: OrderSpectra) -> Survey:
    """A healthy recording's survey for comparison with ``tested``, made once however many are compared with it.

    It needs no bearing of its own. Without a speed of its own, it is compared frequency by frequency.
    """
    rpm, kept = healthy.rpm or tested.rpm, _surveys.get(healthy)
    if not kept or kept[0] != (front_end, rpm, tested.orders):
        survey = front_end.survey(healthy.replace(rpm=rpm, orders=tested.orders))
        kept = _surveys[healthy] = (front_end, rpm, tested.orders), survey
    return kept[1]


@register("jfault.baseline-rules")
@dataclass(frozen=True)
class BaselineRules:
    """How far a healthy machine may move from its baseline.

    Attributes:
        shape: the shape of its spectrum, in dB root-mean-square; and ``shape_per_speed`` more for each factor e in
            speed, which changes what is excited.
        spread: the rise in the impulsiveness (`Survey.spread`) of any band.
        growth: a family of lines is the machine's own until it has grown by this many dB.
        slack: another day's speed is known no better than this share.
    """

    shape: float = 3.0
    shape_per_speed: float = 2.5
    spread: float = 0.8
    growth: float = 5.0
    slack: float = 0.02

    def distance(self, survey: Survey, baseline: Sequence[Survey]) -> float:
        """From the nearest healthy recording, by the shape of the spectrum and by impulsiveness: above 1 is far."""
        distances = []
        for healthy in baseline:
            usual = np.median(healthy.profile, axis=0)
            moved, scatter = (np.median(DB * np.sqrt(((s.profile - usual) ** 2).mean(1))) for s in (survey, healthy))
            speed_change = abs(np.log(survey.hertz / healthy.hertz))
            allowed = np.hypot(self.shape, 2 * scatter) + self.shape_per_speed * speed_change
            rise = (survey.spread - healthy.spread) / (self.spread + 0.25 * np.maximum(healthy.spread, 0))
            distances.append(max(moved / allowed, rise.max()))
        return float(min(distances))

    def owns(self, survey: Survey, family: Family, baseline: Sequence[Survey], least: float) -> bool:
        """Whether the healthy machine shows the family about as strongly, over ``least`` dB, by order or frequency."""
        shown = [line for line in family.lines if not line["sideband"]]
        for healthy in baseline if shown else ():
            for scale in (1, survey.hertz / healthy.hertz):
                before = np.array([healthy.height(family.band, scale * line["order"], self.slack) for line in shown])
                now = np.array([line["height_db"] for line in shown])
                if before[now.argmax()] >= least and np.average(now - before, weights=now - least + 1) < self.growth:
                    return True
        return False
