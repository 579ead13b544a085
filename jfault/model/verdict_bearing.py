"""From the segments of a vibration recording to one verdict on its bearing, for any model on ``orders``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from jfault.data.recording import NORMAL, UNKNOWN, Recording
from jfault.frontends.envelopes import HIGHEST_HZ
from jfault.frontends.families import FAULTS, fault_orders
from jfault.frontends.orders import OrderSpectra, shared_highest
from jfault.model.baseline import Baseline
from jfault.model.diagnosis import Diagnosis
from jfault.model.evidence import Family, fault_family, is_mains, strongest_family
from jfault.model.survey import Survey

if TYPE_CHECKING:
    from jfault.model.model import Model

# Impacts ring a structure at some kHz. A slower recording can miss them, so its silence proves nothing.
LOWEST_RATE = 5_000.0
# A signal is plainly impulsive when both its kurtosis and the spread of its whitened envelope pass one of these pairs.
IMPULSIVE = ((6.0, 0.5), (0.0, 2.0))
CLIPPED_SHARE = 0.002
PARTS = {"inner": "the inner race", "outer": "the outer race", "ball": "a rolling element"}
NO_DEFECT = "no bearing defect was found (other faults, such as unbalance or worn gears, are not looked for)"


def envelope_spectrum(recording: Recording, band_hz: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Orders of the stated speed, and heights in dB over the noise floor, in the band that a verdict's evidence names."""
    survey = Survey.of(recording)
    band = int(np.abs(survey.bands - np.asarray(band_hz)).sum(1).argmin())
    return np.arange(survey.spectrum.shape[1]) * survey.step, survey.spectrum[band]


def clipped_share(signal: np.ndarray) -> float:
    """The share of the samples that sit at the signal's two extremes, if they pile up there; otherwise 0."""
    low, high = signal.min(), signal.max()
    count = np.count_nonzero(signal == low) + np.count_nonzero(signal == high)
    return count / len(signal) if count > max(CLIPPED_SHARE * len(signal), 10) else 0.0


def needs_evidence(model: Model) -> bool:
    """Whether the model's classes come from physics or from other machines, and not from labels of this one."""
    return model.method == "pretrained" or bool(model.info.get("needs_evidence"))


def diagnose(model: Model, recording: Recording, baseline: Sequence[Recording]) -> Diagnosis:
    """Pool the model's probabilities over the segments, and hold its answer against the lines that can be seen."""
    orders, rate = recording.need("orders"), recording.need("rate")
    highest = cast(OrderSpectra, model.front_end).highest
    survey = Survey.of(recording, highest)
    probabilities, novelty = model.predict(survey.x)
    mean = probabilities.mean(0, dtype=np.float64)
    evidence: dict[str, Any] = {"segments": len(survey.x), "kurtosis": round(survey.kurtosis, 2), "notes": []}
    evidence["novelty"] = round(float(np.median(novelty)), 2)
    if clipped := clipped_share(recording.samples[:, 0]):
        evidence["clipped"] = clipped
        evidence["notes"].append(
            f"the signal is clipped ({clipped:.1%} of its samples), which can hide or mimic impacts"
        )

    known = Baseline([])
    if baseline:
        shared = min(shared_highest([recording, *baseline]), highest or HIGHEST_HZ)
        known = Baseline.of(baseline, shared)
        alike = survey if shared == survey.bands.max() else Survey.of(recording, shared)
        evidence["baseline_distance"] = round(known.distance(alike), 2)

    family = None
    for number in np.argsort(-mean):
        name = model.classes[number]
        family = fault_family(survey, name, orders) if name in FAULTS else None
        if not (family and NORMAL in model.classes and known.owns(survey, family)):
            break
        evidence["notes"].append(
            f"lines at order {family.order:.2f} are as strong in the baseline, and were discounted"
        )
        mean[model.classes.index(NORMAL)] += mean[number]
        mean[number] = 0
    verdict, reason, family = _decide(model, name, family, survey, known, evidence)
    if needs_evidence(model) and rate < LOWEST_RATE:
        verdict, family = UNKNOWN, None
        reason = f"the sampling rate, {rate:g} Hz, is too low to show bearing impacts; record at 10 kHz or more"
    elif highest and rate < 1.998 * highest and not needs_evidence(model):
        verdict, family = UNKNOWN, None
        reason = f"the sampling rate, {rate:g} Hz, is too low for this model, which needs {2 * highest:g} Hz"

    evidence["band_hz"] = [round(float(edge)) for edge in survey.bands[family.band if family else 0]]
    evidence["lines"] = family.lines if family else []
    if family and verdict in FAULTS:
        evidence["slip"] = round(family.order / float(fault_orders(orders)[FAULTS.index(verdict)]) - 1, 4)
    return Diagnosis(recording.name, verdict, model.by_class(mean), {"reason": reason} | evidence)


def _decide(
    model: Model, name: str, family: Family | None, survey: Survey, known: Baseline, evidence: dict[str, Any]
) -> tuple[str, str, Family | None]:
    """The verdict, its reason and the lines to show, when the class ``name`` is the most probable."""
    gated = needs_evidence(model)
    if evidence["novelty"] > 1:
        return UNKNOWN, f"the signal is unlike every class; the nearest is {name}", family
    if family and family.convincing:
        return name, f"impacts on {PARTS[name]} at order {family.order:.2f}: {family.describe()}", family
    if name != NORMAL and not (gated and family):
        return name, f"the signal is most like the examples of {name}", family

    if gated:
        other = strongest_family(survey)
        mains = is_mains(survey, other)
        if mains:
            evidence["notes"].append(f"lines at {other.order * survey.hertz:.0f} Hz were put down to the mains")
        elif other.convincing and not known.owns(survey, other):
            evidence["unexplained_order"] = round(other.order, 3)
            reason = (
                f"a clear family of lines at order {other.order:.2f} ({other.order * survey.hertz:.1f} Hz) matches no "
                "fault of this bearing; check the bearing and the speed, or look for another source"
            )
            return UNKNOWN, reason, other
        if family:
            return UNKNOWN, f"the signal is most like {name}, but its lines are too few or too brief to name it", family
        impulsive = any(survey.kurtosis > kurtosis and survey.spread[0] > spread for kurtosis, spread in IMPULSIVE)
        if impulsive and not mains and not known.surveys:
            reason = f"the signal is impulsive (kurtosis {survey.kurtosis:.1f}), but matches no fault of this bearing"
            return UNKNOWN, reason, None
    if evidence.get("baseline_distance", 0) > 1:
        return UNKNOWN, "the signal is far from the healthy baseline, but matches no fault of this bearing", None
    return NORMAL, NO_DEFECT, None
