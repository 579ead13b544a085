"""From the segments of a vibration recording to one verdict on its bearing, for any model on ``orders``."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from jfault.data.bearings import Orders
from jfault.data.recording import NORMAL, UNKNOWN, Recording
from jfault.frontends.envelopes import HIGHEST_HZ, LOWEST_RATE, decibels, envelopes, squared
from jfault.frontends.families import FAULTS, fault_orders
from jfault.frontends.orders import OrderSpectra, shared_highest
from jfault.model.baseline import Baseline
from jfault.model.diagnosis import Diagnosis
from jfault.model.evidence import (
    UNEXPLAINED_IF_IMPULSIVE,
    Family,
    fault_family,
    is_faint,
    is_impulsive,
    is_mains,
    is_offshoot,
    strongest_family,
)
from jfault.model.survey import Survey

if TYPE_CHECKING:
    from jfault.model.model import Model

CLIPPED_SHARE = 0.002
PARTS = {"inner": "the inner race", "outer": "the outer race", "ball": "a rolling element"}
NO_DEFECT = "no bearing defect was found (other faults, such as unbalance or worn gears, are not looked for)"

# A verdict, its reason, and the lines to show.
_Finding = tuple[str, str, Family | None]


def envelope_spectrum(recording: Recording, band_hz: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Orders of the stated speed, and heights in dB over the noise floor, in the band that the evidence names."""
    power, count = np.float32(0), 0
    for block in envelopes(recording, bands=np.array([band_hz], float)):
        power, count = power + squared(block.spectra[:, 0]).sum(0), count + len(block.spectra)
    return np.arange(block.spectra.shape[-1]) * block.step, decibels(power / count)


def clipped_share(signal: np.ndarray) -> float:
    """The share of the samples that sit at the signal's two extremes, if they pile up there; otherwise 0."""
    low, high = signal.min(), signal.max()
    count = np.count_nonzero(signal == low) + np.count_nonzero(signal == high)
    return count / len(signal) if count > max(CLIPPED_SHARE * len(signal), 10) else 0.0


def needs_evidence(model: Model) -> bool:
    """Whether the model's classes come from physics or from other machines, and not from labels of this one."""
    return model.method == "pretrained" or bool(model.info.get("needs_evidence"))


@dataclass
class _Case:
    """One recording under judgement. ``facts`` and ``notes`` grow into its evidence.

    A model with its own class names says in ``info["healthy"]`` which is the healthy one, and in ``info["parts"]``
    which of FAULTS each shows the lines of. Its ``explain`` may add that the signal is ``familiar`` from labelled
    recordings of this machine, which lifts every doubt, or that the class need not show lines (``needs_lines``).

    Attributes:
        part: which of FAULTS the lines of the likeliest class belong to.
        explained: the model's own account of that class.
    """

    model: Model
    survey: Survey
    orders: Orders
    facts: dict[str, Any]
    baseline: Baseline = field(default_factory=lambda: Baseline([]))
    notes: list[str] = field(default_factory=list)
    part: str = ""
    explained: dict[str, Any] = field(default_factory=dict)

    @property
    def healthy(self) -> str:
        return self.model.info.get("healthy", NORMAL)

    @property
    def gated(self) -> bool:
        return needs_evidence(self.model) and not self.explained.get("familiar")

    @property
    def needs_lines(self) -> bool:
        return self.gated and self.explained.get("needs_lines", True)

    def likeliest(self, probabilities: np.ndarray) -> tuple[str, Family | None]:
        """The most probable class and its lines. A fault whose lines have another cause gives its share to normal."""
        classes = self.model.classes
        while True:
            number = int(probabilities.argmax())
            name = classes[number]
            parts = self.model.info.get("parts", {}).get(name, [name])
            found = {part: fault_family(self.survey, part, self.orders) for part in parts if part in FAULTS}
            self.part = max(found, key=lambda part: (found[part].convincing, found[part].harmonics.mean()), default="")
            self.explained = self.model.explain(self.survey.x, number)
            family = found.get(self.part)
            if family is None or name == self.healthy or self.healthy not in classes or not self.discounts(family):
                return name, family
            probabilities[classes.index(self.healthy)] += probabilities[number]
            probabilities[number] = 0

    def discounts(self, family: Family) -> bool:
        """Whether a sound machine would show these lines too."""
        if self.baseline.owns(self.survey, family):
            self.notes.append(f"lines at order {family.order:.2f} are as strong in the baseline, so do not count")
            return True
        if self.part == "ball":
            return self.gated and is_mains(self.survey, family)
        faint = self.needs_lines and not self.baseline.surveys and is_faint(self.survey, family)
        if faint:
            self.notes.append(f"faint lines at order {family.order:.2f} fit {self.part}; sound bearings have them too")
        return faint

    def named(self, name: str, family: Family | None) -> _Finding:
        """The class stands."""
        if family and family.convincing:
            return name, f"impacts on {PARTS[self.part]} at order {family.order:.2f}: {family.describe()}", family
        if name != self.healthy:
            return name, f"the signal is most like the examples of {name}", family
        if self.facts.get("baseline_distance", 0) > 1:
            return UNKNOWN, "the signal is far from the healthy baseline, but matches no fault of this bearing", None
        return name, NO_DEFECT, None

    def doubt(self, name: str, family: Family | None) -> _Finding | None:
        """Why an analyst would not accept that class, if there is a reason."""
        survey, other = self.survey, strongest_family(self.survey)
        where = f"order {other.order:.2f} ({other.order * survey.hertz:.1f} Hz)"
        mains, own = is_mains(survey, other), self.baseline.owns(survey, other)
        if family and family.convincing and (mains or own or not is_offshoot(survey, family, other)):
            if is_mains(survey, family):
                reason = f"lines that fit {name} lie on a multiple of the mains frequency; record at another speed"
                return UNKNOWN, reason, family
            return None
        if mains:
            self.notes.append(f"lines at {where} were put down to the mains")
        elif other.convincing and not own:
            self.facts["unexplained_order"] = round(other.order, 3)
            advice = "check the bearing and the speed, or look for another source"
            return UNKNOWN, f"a clear family of lines at {where} matches no fault of this bearing; {advice}", other
        elif other.harmonics.mean() >= UNEXPLAINED_IF_IMPULSIVE and not own:
            self.notes.append(f"lines at {where} match no fault of this bearing; check that it is the right one")
        if family and self.needs_lines:
            return UNKNOWN, f"the signal is most like {name}, but its lines are too few or too brief to name it", family
        if name == self.healthy and is_impulsive(survey) and not mains and not self.baseline.surveys:
            typical = f"typical kurtosis {survey.kurtosis:.1f}"
            return UNKNOWN, f"the signal is impulsive ({typical}), but matches no fault of this bearing", None
        return None


def diagnose(model: Model, recording: Recording, baseline: Sequence[Recording]) -> Diagnosis:
    """Pool the model's probabilities over the segments, and hold its answer against the lines that can be seen."""
    orders, rate = recording.need("orders", "rate", "rpm"), recording.need("rate")
    highest = cast(OrderSpectra, model.front_end).highest
    survey = Survey.of(recording, highest)
    probabilities, novelty = model.predict(survey.x)
    facts = {"segments": len(survey.x), "kurtosis": survey.kurtosis, "novelty": float(np.median(novelty))}
    case = _Case(model, survey, orders, facts)
    if clipped := clipped_share(recording.samples[:, 0]):
        facts["clipped"] = clipped
        case.notes.append(f"clipping: {clipped:.1%} of the samples are clipped, which can hide or mimic impacts")
    if baseline:
        shared = min(shared_highest([recording, *baseline]), highest or HIGHEST_HZ)
        case.baseline = Baseline.of(baseline, recording, shared)
        alike = survey if shared == survey.bands.max() else Survey.of(recording, shared)
        facts["baseline_distance"] = case.baseline.distance(alike)

    pooled = probabilities.mean(0, dtype=np.float64)
    name, family = case.likeliest(pooled)
    needed = LOWEST_RATE if case.gated else 2 * (highest or 0)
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
    if verdict == case.healthy and not case.notes:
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
