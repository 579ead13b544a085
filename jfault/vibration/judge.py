"""From a vibration recording to findings that a maintenance crew can act on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, cast

import numpy as np

from jfault.data.recording import UNKNOWN, Recording
from jfault.diagnosis import ALARMS, BAD_DATA, STATUSES, WATCH, Diagnosis, Finding, worst_first
from jfault.errors import InputError
from jfault.frontends.envelopes import HIGHEST_HZ
from jfault.frontends.orders import OrderSpectra, shared_highest
from jfault.judges import Judge
from jfault.registry import register
from jfault.vibration import baseline as healthy_ones, checks
from jfault.vibration.baseline import BaselineRules
from jfault.vibration.defects import DefectRules, merged
from jfault.vibration.examination import Examination, examine, stretches
from jfault.vibration.impacts import MAINS, SHAFT, UNEXPLAINED
from jfault.vibration.learnt import Classes
from jfault.vibration.levels import LevelRules, worst_velocity

if TYPE_CHECKING:
    from jfault.model import Model

_NAMELESS = (UNEXPLAINED, "level")
# A recording is not ``ok`` if this share of its stretches would each be an alarm.
PASSING_SHARE = 0.05


class Assessment(NamedTuple):
    """The findings on one stretch, with ``facts`` for the evidence."""

    found: Examination
    findings: list[Finding]
    facts: dict[str, Any]


class Stretch(NamedTuple):
    """What is kept of an `Assessment`."""

    findings: list[Finding]
    facts: dict[str, Any]
    measured: dict[str, Any]
    notes: list[str]


@register("jfault.bearing-judge")
@dataclass(frozen=True)
class BearingJudge(Classes, Judge):
    """The judge of a machine, for any model on the ``orders`` front end: signal, speed, level, rotor and bearings.

    It looks for families of lines in the envelope spectra of ten bands, both whitened and plain. A long recording is
    judged in stretches of about ten seconds, and the middle one by rank speaks for all, unless it is ``ok`` while
    others are alarms.

    Attributes:
        defects, levels, baseline: the thresholds for bearings, for the rotor, and against healthy recordings. A saved
            model keeps its own.
    """

    between_machines: ClassVar[bool] = True

    defects: DefectRules = field(default_factory=DefectRules)
    levels: LevelRules = field(default_factory=LevelRules)
    baseline: BaselineRules = field(default_factory=BaselineRules)

    def __call__(self, model: Model, recording: Recording, baseline: Sequence[Recording]) -> Diagnosis:
        recording.need("rate", "rpm", *["orders"] * self.has_learnt)
        recording.need_vibration()
        settings = cast(OrderSpectra, model.front_end)
        if baseline:
            settings = replace(
                settings, highest=min(shared_highest([recording, *baseline]), settings.highest or HIGHEST_HZ)
            )
        look = partial(examine, settings=settings, slip=self.defects.slip, compared=bool(baseline))
        healthy = [
            healthy_ones.examined(r, recording, lambda r: look(r.cut(*stretches(r, [])[0])), settings) for r in baseline
        ]
        notes: list[str] = []
        pool, assessed = self.pool(model, recording), []
        for start, stop in stretches(recording, notes):
            found, findings, facts = self.assess(look(recording.cut(start, stop)), healthy)
            pool.add(found, findings[0]["channel"] if findings else None)
            # Only the levels are kept of the channels, so that a long recording needs no more memory than a short one.
            levels = {name: channel.levels for name, channel in found.channels.items()}
            measured = {"rpm": found.rpm or recording.rpm, "velocity_mm_s": worst_velocity(levels), "levels": levels}
            assessed.append(Stretch(findings, facts | {"rows": [start, stop]}, measured, found.notes))
        findings, facts, measured, own_notes = _speaking_for_all(assessed, notes)
        findings, verdict, probabilities, learnt = self.with_classes(model, pool, findings)
        if verdict is None:
            named = [f["kind"] for f in findings if f["status"] in ALARMS and f["kind"] not in _NAMELESS]
            named = [kind for kind in named if kind in model.classes or not self.has_learnt]
            verdict = named[0] if named else UNKNOWN if findings else self.healthy
        lead = next((f for f in findings if f["kind"] == verdict), findings[0] if findings else None)
        evidence = {"reason": lead["reason"] if lead else _nothing_found(measured), "lines": []} | facts | learnt
        evidence |= (lead.get("evidence", {}) | {"channel": lead["channel"]}) if lead else {}
        evidence["notes"] = notes + own_notes
        return Diagnosis(recording.name, verdict, probabilities, evidence, findings=findings, measured=measured)

    def assess(self, found: Examination, healthy: Sequence[Examination] = ()) -> Assessment:
        """The findings on one stretch, worst first, by physics alone."""
        facts: dict[str, Any] = {"channel": next(iter(found.channels or found.recording.channels))}
        if not found.channels:
            return Assessment(found, worst_first(found.faults)[:1], facts)
        found.notes.extend(f"channel {fault['channel']} was not judged: {fault['reason']}" for fault in found.faults)
        recording, notes = found.recording, found.notes
        rpm = found.rpm or recording.need("rpm")
        facts |= {"rpm_measured": found.rpm is not None, "speed_swing": round(found.swing, 4)}
        if found.swing > 0.005:
            notes.append(f"the speed varies by {found.swing:.1%}, which was evened out")
        if recording.rpm_range and not found.rpm:
            notes.append("the shaft does not show, so its speed is known only as the range given")
        bearings: list[Finding] = []
        levels: list[Finding] = []
        for name, channel in found.channels.items():
            if clipped := checks.clipped_share(channel.recording.samples[:, 0]):
                facts["clipped"] = round(max(clipped, facts.get("clipped", 0)), 4)
                notes.append(f"clipping: {clipped:.1%} of the samples are clipped, which can hide or mimic impacts")
            if channel.velocity and channel.levels["velocity_mm_s"] is not None:
                levels += self.levels.by_zone(name, channel.velocity, rpm, recording.iso)
            shaken = any(finding["kind"] != "level" for finding in levels)
            bearings += self._of_bearings(found, name, healthy, shaken, facts)
            if before := _same_channel(found, name, healthy):
                levels += self.baseline.by_level(name, channel, before, self.levels, rpm / 60)
        if not bearings:
            bearings = [f for name, c in found.channels.items() for f in self.levels.by_harshness(name, c.levels, rpm)]
        first = found.channels[facts["channel"]]
        if first.search:
            measured = first.search.spectra.envelopes
            facts |= {"segments": len(measured.kurtosis), "kurtosis": round(float(np.median(measured.kurtosis)), 4)}
            facts["band_hz"] = measured.bands[0].round().astype(int).tolist()
        findings = worst_first([*merged(bearings), *worst_first(levels)[:1]])
        return Assessment(found, findings or self._unseen(found, facts), facts)

    def _of_bearings(
        self, found: Examination, name: str, healthy: Sequence[Examination], shaken: bool, facts: dict[str, Any]
    ) -> list[Finding]:
        """Those of one channel. A baseline excuses lines that the machine has always had, and exposes new ones."""
        search = found.channels[name].search
        before = [channel.search for channel in _same_channel(found, name, healthy) if channel.search]
        if not search:
            return []
        if not before:
            return self.defects.findings(search, name, shaken)
        distance = self.baseline.distance(search, before)
        facts["baseline_distance"] = round(max(distance, facts.get("baseline_distance", 0)), 4)
        findings = []
        for family in (family for family in search.families if family.source not in (SHAFT, MAINS)):
            new = self.baseline.grown(search, family, before) >= self.baseline.growth
            if finding := self.defects.of_family(search, family, name, shaken, is_new=new):
                where = f"the lines at order {family.order / search.shaft.order:.2f}"
                if not new and finding["severity"] >= self.baseline.clear:
                    found.notes.append(f"the baseline is not healthy: it shows {where} as clearly, so they still count")
                elif not new:
                    found.notes.append(f"{where} are as strong in the baseline, so do not count")
                    continue
                findings.append(finding)
        return findings or (list(filter(None, [self.defects.of_knocks(search, name)])) if distance > 1 else [])

    def _unseen(self, found: Examination, facts: dict[str, Any]) -> list[Finding]:
        """Where nothing was found: whatever keeps that from meaning ``ok``."""
        name, best = max(found.channels.items(), key=lambda item: (item[1].search is not None, item[1].top))
        if best.search is None or best.top < found.needed_hz:
            rate = found.recording.need("rate")
            cause = (
                f"the sampling rate, {rate:g} Hz, is too low"
                if best.top > 0.35 * rate
                else f"nothing lies above {best.top:.0f} Hz: too little"
            )
            status = BAD_DATA if best.levels["velocity_mm_s"] is None else WATCH
            action = f"Measure acceleration up to {max(found.needed_hz, 2 * best.top):.0f} Hz or more."
            reason = f"{cause} to show a bearing's impacts at this speed"
            return [Finding(kind="signal", status=status, channel=name, reason=reason, action=action, severity=0.0)]
        if facts.get("baseline_distance", 0) > 1:
            reason = "the spectrum's shape is far from the healthy baseline's, but matches no fault"
            return [self.levels.finding("level", WATCH, name, reason, 0.1)]
        return []


def _same_channel(found: Examination, name: str, healthy: Sequence[Examination]) -> list[Any]:
    """In each healthy recording, the channel of that name, or else the one in that place."""
    place, same = found.recording.channels.index(name), []
    for then in healthy:
        if then.channels:
            listed = list(then.channels.values())
            same += [then.channels[name]] if name in then.channels else listed[place : place + 1]
        else:
            raise InputError(f"the baseline {then.recording.name} is of no use: {then.faults[0]['reason']}")
    return same


def _rank(findings: Sequence[Finding]) -> int:
    return STATUSES.index(findings[0]["status"]) if findings else 0


def _speaking_for_all(assessed: list[Stretch], notes: list[str]) -> Stretch:
    """The middle one by severity, so that length cannot turn a rare sign into an alarm.

    If that one is ``ok`` while others are alarms, the worst speaks in its place, but only as ``watch``.
    """
    ranked = sorted(assessed, key=lambda one: [(STATUSES.index(f["status"]), f["severity"]) for f in one.findings[:1]])
    middle = ranked[(len(ranked) - 1) // 2]
    alarms = [one for one in ranked if one.findings and one.findings[0]["status"] in ALARMS]
    if not middle.findings and len(alarms) >= PASSING_SHARE * len(ranked):
        worst = alarms[-1].findings[0]
        reason = f"in {len(alarms)} of {len(ranked)} stretches: {worst['reason']}"
        action = "Find what the machine was doing in those stretches, and measure again in that state."
        passing = cast(Finding, worst | {"status": WATCH, "reason": reason, "action": action})
        return alarms[-1]._replace(findings=[passing])
    if worse := sum(_rank(one.findings) > max(_rank(middle.findings), STATUSES.index(WATCH)) for one in ranked):
        notes.append(f"{worse} of {len(ranked)} stretches, taken alone, are worse: {ranked[-1].findings[0]['reason']}")
    return middle


def _nothing_found(measured: dict[str, Any]) -> str:
    if (velocity := measured["velocity_mm_s"]) is None:
        return "no bearing defect was found; the level was not judged, since the unit is not known (give --unit)"
    return f"no bearing defect was found, and {velocity:.1f} mm/s is an acceptable level"
