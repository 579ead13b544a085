"""From the segments of a vibration recording to one verdict on its bearing, for any model on ``orders``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np

from jfault.data.bearings import Orders
from jfault.data.recording import NORMAL, UNKNOWN, Recording
from jfault.diagnosis import Diagnosis
from jfault.frontends.envelopes import HIGHEST_HZ, LOWEST_RATE
from jfault.frontends.families import FAULTS, fault_orders
from jfault.frontends.orders import OrderSpectra, Survey, shared_highest
from jfault.judges import Judge
from jfault.registry import register
from jfault.vibration.baseline import BaselineRules, surveyed
from jfault.vibration.lines import Family, LineRules

if TYPE_CHECKING:
    from jfault.model import Model

PARTS = {"inner": "the inner race", "outer": "the outer race", "ball": "a rolling element"}
NO_DEFECT = "no bearing defect was found (other faults, such as unbalance or worn gears, are not looked for)"

# A verdict, its reason, and the lines to show.
_Finding = tuple[str, str, Family | None]


def clipped_share(signal: np.ndarray, least: float) -> float:
    """The share of the samples that sit at the signal's two extremes, if that is over ``least``; otherwise 0."""
    low, high = signal.min(), signal.max()
    count = np.count_nonzero(signal == low) + np.count_nonzero(signal == high)
    return count / len(signal) if count > max(least * len(signal), 10) else 0.0


@dataclass
class _Case:
    """One recording under judgement. ``facts`` and ``notes`` grow into its evidence.

    Attributes:
        part: which of FAULTS the lines of the likeliest class belong to.
        explained: the model's own account of that class. It may say that the signal is ``familiar`` from labelled
            recordings of this machine, which lifts every doubt, or that the class need not show lines.
    """

    judge: BearingJudge
    model: Model
    survey: Survey
    orders: Orders
    facts: dict[str, float]
    baseline: Sequence[Survey] = ()
    notes: list[str] = field(default_factory=list)
    part: str = ""
    explained: dict[str, object] = field(default_factory=dict)

    @property
    def gated(self) -> bool:
        """Whether the rules on evidence apply."""
        return self.judge.needs_evidence and not self.explained.get("familiar")

    @property
    def needs_lines(self) -> bool:
        return self.gated and bool(self.explained.get("needs_lines", True))

    def in_baseline(self, family: Family) -> bool:
        return self.judge.baseline.owns(self.survey, family, self.baseline, self.judge.rules.line)

    def likeliest(self, probabilities: np.ndarray) -> tuple[str, Family | None]:
        """The most probable class and its lines. A fault whose lines have another cause gives its share to normal."""
        classes, rules, healthy = self.model.classes, self.judge.rules, self.judge.healthy
        while True:
            number = int(probabilities.argmax())
            name = classes[number]
            parts = self.judge.parts.get(name, [name])
            found = {part: rules.fault_family(self.survey, part, self.orders) for part in parts if part in FAULTS}
            self.part = max(found, key=lambda part: (found[part].convincing, found[part].harmonics.mean()), default="")
            self.explained = self.model.state.explain(self.survey.x, number)
            family = found.get(self.part)
            if family is None or name == healthy or healthy not in classes or not self.discounts(family):
                return name, family
            probabilities[classes.index(healthy)] += probabilities[number]
            probabilities[number] = 0

    def discounts(self, family: Family) -> bool:
        """Whether a sound machine would show these lines too."""
        if self.in_baseline(family):
            self.notes.append(f"lines at order {family.order:.2f} are as strong in the baseline, so do not count")
            return True
        if self.part == "ball":
            return self.gated and self.judge.rules.is_mains(self.survey, family)
        faint = self.needs_lines and not self.baseline and self.judge.rules.is_faint(self.survey, family)
        if faint:
            self.notes.append(f"faint lines at order {family.order:.2f} fit {self.part}; sound bearings have them too")
        return faint

    def named(self, name: str, family: Family | None) -> _Finding:
        """The class stands."""
        if family and family.convincing:
            return name, f"impacts on {PARTS[self.part]} at order {family.order:.2f}: {family.describe()}", family
        if name != self.judge.healthy:
            return name, f"the signal is most like the examples of {name}", family
        if self.facts.get("baseline_distance", 0) > 1:
            return UNKNOWN, "the signal is far from the healthy baseline, but matches no fault of this bearing", None
        return name, NO_DEFECT, None

    def doubt(self, name: str, family: Family | None) -> _Finding | None:
        """Why an analyst would not accept that class, if there is a reason."""
        survey, other = self.survey, self.judge.rules.strongest_family(self.survey)
        where = f"order {other.order:.2f} ({other.order * survey.hertz:.1f} Hz)"
        mains, own = self.judge.rules.is_mains(survey, other), self.in_baseline(other)
        if family and family.convincing and (mains or own or not self.judge.rules.is_offshoot(survey, family, other)):
            if self.judge.rules.is_mains(survey, family):
                reason = f"lines that fit {name} lie on a multiple of the mains frequency; record at another speed"
                return UNKNOWN, reason, family
            return None
        if mains:
            self.notes.append(f"lines at {where} were put down to the mains")
        elif other.convincing and not own:
            self.facts["unexplained_order"] = round(other.order, 3)
            advice = "check the bearing and the speed, or look for another source"
            return UNKNOWN, f"a clear family of lines at {where} matches no fault of this bearing; {advice}", other
        elif other.harmonics.mean() >= self.judge.rules.unexplained_if_impulsive and not own:
            self.notes.append(f"lines at {where} match no fault of this bearing; check that it is the right one")
        if family and self.needs_lines:
            return UNKNOWN, f"the signal is most like {name}, but its lines are too few or too brief to name it", family
        if name == self.judge.healthy and self.judge.rules.is_impulsive(survey) and not mains and not self.baseline:
            typical = f"typical kurtosis {survey.kurtosis:.1f}"
            return UNKNOWN, f"the signal is impulsive ({typical}), but matches no fault of this bearing", None
        return None


@register("jfault.bearing-judge")
@dataclass(frozen=True)
class BearingJudge(Judge):
    """The verdict on a bearing, for any model on the ``orders`` front end.

    Attributes:
        needs_evidence: whether the classes come from physics or from other machines, and not from labels of this one.
            A fault is then named only if its lines pass the ``rules``, in a recording of ``lowest_rate`` or more.
        healthy: the class that means no defect.
        parts: for each class, which of FAULTS it shows the lines of. One that is not listed goes by its own name.
        clipped: the share of samples at the signal's extremes from which clipping is stated.
    """

    between_machines: ClassVar[bool] = True

    needs_evidence: bool = False
    healthy: str = NORMAL
    parts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    lowest_rate: float = LOWEST_RATE
    clipped: float = 0.002
    rules: LineRules = field(default_factory=LineRules)
    baseline: BaselineRules = field(default_factory=BaselineRules)

    def __call__(self, model: Model, recording: Recording, baseline: Sequence[Recording]) -> Diagnosis:
        """The gravest verdict of any channel. Classes learnt from one sensor are sought in the first alone."""
        recording.need("orders", "rate", "rpm")
        recording.need_vibration()
        found = []
        for name in recording.channels if self.needs_evidence else recording.channels[:1]:
            healthy = [r.pick(name) if name in r.channels else r for r in baseline]
            found.append(self._of_channel(model, recording.pick(name), healthy))
            found[-1].evidence["channel"] = name
        return max(
            found,
            key=lambda d: (
                d.verdict not in (self.healthy, UNKNOWN),
                d.verdict != self.healthy,
                -d.probabilities.get(self.healthy, 0),
            ),
        )

    def _of_channel(self, model: Model, recording: Recording, baseline: Sequence[Recording]) -> Diagnosis:
        """Pool the probabilities over the segments, and hold the answer against the lines that can be seen."""
        orders, rate = recording.need("orders", "rate", "rpm"), recording.need("rate")
        front_end = cast(OrderSpectra, model.front_end)
        survey, highest = front_end.survey(recording), front_end.highest
        probabilities, novelty = model.predict(survey.x)
        facts = {"segments": len(survey.x), "kurtosis": survey.kurtosis, "novelty": float(np.median(novelty))}
        case = _Case(self, model, survey, orders, facts)
        if clipped := clipped_share(recording.samples[:, 0], self.clipped):
            facts["clipped"] = clipped
            case.notes.append(f"clipping: {clipped:.1%} of the samples are clipped, which can hide or mimic impacts")
        if baseline:
            shared = replace(front_end, highest=min(shared_highest([recording, *baseline]), highest or HIGHEST_HZ))
            case.baseline = [surveyed(healthy, recording, shared) for healthy in baseline]
            alike = survey if shared.highest == survey.bands.max() else shared.survey(recording)
            facts["baseline_distance"] = self.baseline.distance(alike, case.baseline)

        pooled = probabilities.mean(0, dtype=np.float64)
        name, family = case.likeliest(pooled)
        needed = self.lowest_rate if case.gated else 2 * (highest or 0)
        finding: _Finding | None = None
        if rate < 0.999 * needed:
            cause = "to show bearing impacts" if case.gated else "for this model"
            finding = UNKNOWN, f"the sampling rate, {rate:g} Hz, is too low {cause}; {needed:g} Hz is the least", None
        elif case.gated:
            finding = case.doubt(name, family)
        if finding is None and facts["novelty"] > 1:
            finding = UNKNOWN, f"the signal is unlike every class; the nearest is {name}", family
        verdict, reason, family = finding or case.named(name, family)

        votes = np.bincount(probabilities.argmax(1), minlength=len(model.classes))
        if verdict == self.healthy and not case.notes:
            for count, label in zip(votes, model.classes, strict=True):
                if count and label != verdict:
                    case.notes.append(f"{count} of {len(survey.x)} segments, taken alone, look like {label}")
        if family and family.convincing and verdict == name:
            facts["slip"] = family.order / float(fault_orders(orders)[FAULTS.index(case.part)]) - 1
        evidence = {
            "reason": reason,
            "band_hz": [round(float(edge)) for edge in survey.bands[family.band if family else 0]],
            "lines": family.lines if family else [],
            **{fact: round(value, 4) for fact, value in facts.items()},
            "notes": case.notes,
        }
        return Diagnosis(recording.name, verdict, model.by_class(pooled), case.explained | evidence)
