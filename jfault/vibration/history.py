"""A point's status on each day, from what was known by then."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from jfault.data.recording import ISO_LIMITS
from jfault.diagnosis import ALARMS, ALERT, DANGER, STATUSES, WATCH, Finding, worst_first
from jfault.vibration import echoes
from jfault.vibration.days import Day
from jfault.vibration.defects import PARTS, REPLACE
from jfault.vibration.levels import DEFAULT_ISO, LevelRules
from jfault.vibration.prognosis import days_to_limit
from jfault.vibration.trends import BEARING_KINDS, Sign, Step, TrendRules, compare

_SOON = "Measure again sooner than the next round, at the same point and speed."
_STABLE = "Measure it on every round, and change the bearing at the next planned stop, or sooner if the lines grow."
_ACTIONS = {
    WATCH: _SOON,
    ALERT: "Listen to the bearing, feel its temperature and check its grease; plan its change if grease does not help.",
    DANGER: "Change the bearing at the first chance. Until then reduce the load, and measure it daily.",
}
_LEVEL = "the level at high frequencies"
Key = tuple[str, str | None]


def _times(rise: float) -> str:
    factor = 10 ** (rise / 20)
    return f"{factor:.{0 if factor >= 10 else 1}f} times"


def _of_lines(sign: Sign, step: Step) -> Finding:
    """For lines that are too weak for a finding in one recording alone."""
    part, order = PARTS.get(sign.kind), (sign.hertz or 0) * 60 / (step.measurement.rpm or 60)
    where = f"on {part}{f' of {sign.bearing}' * bool(sign.bearing)}" if part else "that fit no given bearing"
    reason = f"impacts {where}, {order:.2f} times a turn ({sign.hertz:.1f} Hz)"
    found = Finding(kind=sign.kind, status=WATCH, channel=sign.channel, reason=reason, action=_SOON, severity=1.0)
    return _changed(found, evidence={"bearing": sign.bearing, "order": round(order, 3)})


def _key(finding: Finding) -> Key:
    return finding["kind"], finding.get("evidence", {}).get("bearing")


def _changed(finding: Finding, **changes: object) -> Finding:
    return cast(Finding, finding | changes)


@dataclass
class _Held:
    """An alarm, with the level at which it was last seen, and for how many measurements it has not been."""

    finding: Finding
    level: float
    unseen: int = 0


class _Analyst:
    """Follows one point, from its first measurement or from a repair."""

    def __init__(self, rules: TrendRules) -> None:
        self.rules, self.steps, self.latest = rules, list[Step](), list[Finding]()
        self.runs: Counter[object] = Counter()
        self.held: dict[Key, _Held] = {}
        self.onset: int | None = None

    def _lasts(self, what: object) -> bool:
        """What was there from the start has lasted, however short the history is."""
        return self.runs[what] >= min(self.rules.lasting, len(self.steps))

    def _of_sign(self, sign: Sign, step: Step) -> Finding | None:
        key, rules, found = (sign.kind, sign.bearing), self.rules, sign.found or _of_lines(sign, step)
        if not sign.suspect:
            # Weak signs that come and go at a normal level are the machine's own.
            passing = sign.kind in BEARING_KINDS and not self._lasts(("seen", key)) and (step.level or 0) < rules.rise
            return None if passing else found
        reason, is_alarm = found["reason"].partition(", but ")[0], found["status"] in ALARMS
        if sign.rise is not None:
            grown = sign.rise >= rules.deeper
            reason += f"; the lines are {_times(sign.rise)} their normal" if grown else "; the lines have not grown"
            found = _changed(found, reason=reason, evidence=found["evidence"] | {"rise_db": round(sign.rise, 2)})
            found = found if grown or len(self.steps) < rules.lasting else _changed(found, action=_STABLE)
        measured = step.measurement
        proven = measured.by_model or (found["severity"] >= rules.clear if sign.hertz else not measured.brief)
        jumped = sign.risen and (sign.rise or 0) >= rules.jump
        if (is_alarm and proven) or jumped or self._lasts(key) or key in self.held:
            return found if is_alarm else _changed(found, status=ALERT, action=REPLACE, severity=1.0)
        return _changed(found, status=WATCH, reason=f"{reason}, but that has yet to last", action=_SOON)

    def _status(self, name: str, rise: float) -> str:
        """Of the ``level`` or the ``velocity``, which has risen."""
        if rise >= self.rules.wreck or (rise >= self.rules.jump and self.held):
            return DANGER
        return ALERT if rise >= self.rules.jump or self._lasts(name) else WATCH

    def _of_velocity(self, step: Step) -> list[Finding]:
        if not step.shaking or step.velocity is None:
            return []
        channels, status = step.measurement.channels, self._status("velocity", step.velocity)
        name = max(channels, key=lambda name: channels[name].velocity)
        # With a unit, the standard says where danger begins.
        status = ALERT if status == DANGER and step.measurement.velocity_mm_s else status
        kind, shown = channels[name].cause
        reason = f"the velocity is {_times(step.velocity)} its normal" + f", {shown}" * bool(shown)
        return [LevelRules().finding(kind, status, name, reason, step.velocity / self.rules.rise)]

    def _with_level(self, findings: list[Finding], step: Step) -> list[Finding]:
        """A risen level is a finding of its own, unless a defect accounts for it. Then it makes that one urgent."""
        if step.level is None or step.level < self.rules.rise:
            return findings
        status, channels = self._status("level", step.level), step.measurement.channels
        reason = f"{_LEVEL} is {_times(step.level)} its normal"
        alarms = [f for f in findings if f["status"] in ALARMS] + [held.finding for held in self.held.values()]
        if not (defect := next((f for f in alarms if f["kind"] in BEARING_KINDS), None)):
            name, action = max(channels, key=lambda name: channels[name].high), _ACTIONS[status]
            severity = step.level / self.rules.rise
            loud = Finding(kind="level", status=status, channel=name, reason=reason, action=action, severity=severity)
            return [*findings, loud]
        urgent = {"status": DANGER, "action": _ACTIONS[DANGER]} if self.held or status in ALARMS else {}
        self.held.pop(("level", None), None)
        reason = f"{defect['reason'].partition(f'; {_LEVEL}')[0]}; {reason}"
        return [_changed(defect, reason=reason, **urgent), *(f for f in findings if f is not defect)]

    def _with_held(self, findings: Sequence[Finding], level: float) -> list[Finding]:
        """A bearing does not heal. Its lines fade as the damage spreads, so its alarm stands while the level does."""
        now: dict[Key, Finding] = {}
        for finding in worst_first(findings):
            now.setdefault(_key(finding), finding)
        for key, held in list(self.held.items()):
            eased = level < self.rules.eased or level <= held.level - self.rules.eased
            was, found = held.finding, now.get(key)
            held.unseen += 1
            if found and STATUSES.index(found["status"]) >= STATUSES.index(was["status"]):
                continue
            is_bearing, is_alarm = key[0] in BEARING_KINDS, bool(found and found["status"] in ALARMS)
            held.unseen *= not (is_bearing and is_alarm)
            # A rotor that has been put right is quiet at once.
            if eased and (held.unseen >= self.rules.lasting or not (is_bearing or found)):
                del self.held[key]
            elif found and (is_alarm or not is_bearing):
                now[key] = _changed(found, status=was["status"], action=was["action"])
            else:
                now[key] = _changed(was, reason=f"{was['reason']}, when it was last seen; the alarm stands")
        for finding in findings:
            if finding["status"] in ALARMS and now[_key(finding)] is finding:
                self.held[_key(finding)] = _Held(finding, level)
        return worst_first(now.values())

    def _days_left(self, findings: Sequence[Finding]) -> tuple[float, float] | None:
        if not findings or findings[0]["status"] != ALERT:
            return (0.0, 0.0) if findings and findings[0]["status"] == DANGER else None
        named = any(f["kind"] in BEARING_KINDS and f["status"] == ALERT for f in findings)
        since, limit = self.steps[max((self.onset or 0) - 1, 0) :], self.rules.rise if named else self.rules.jump
        zone_d = ISO_LIMITS[since[-1].measurement.iso or DEFAULT_ISO][2]
        speeds = [(s.time, s.measurement.velocity_mm_s) for s in since if not s.measurement.brief]
        margins = (
            {s.time: limit - s.level for s in since if s.level is not None},
            {time: 20 * math.log10(zone_d / velocity) for time, velocity in speeds if velocity},
        )
        days = min(filter(None, (days_to_limit(list(each), list(each.values())) for each in margins)), default=None)
        if not days:
            return None
        return (float(f"{days * self.rules.early_share:.2g}"), float(f"{days * self.rules.late_factor:.2g}"))

    def judge(self, step: Step, heard: Sequence[tuple[Sign, str]]) -> Day:
        """The next day. ``heard`` has the step's signs that belong to other points."""
        if not step.usable:
            return Day(step, worst_first([*self.latest, *step.measurement.findings]))
        self.steps.append(step)
        signs, level = [sign for sign in step.signs if all(sign is not echo for echo, _ in heard)], step.level or 0.0
        for echo, _ in heard:
            self.held.pop((echo.kind, echo.bearing), None)
        present: list[object] = [(sign.kind, sign.bearing) for sign in signs if sign.suspect]
        present += ["level"] * (level >= self.rules.rise) + ["velocity"] * step.shaking
        self.onset = (len(self.steps) - 1 if self.onset is None else self.onset) if present or self.held else None
        present += [("seen", (sign.kind, sign.bearing)) for sign in signs]
        self.runs = Counter({what: self.runs[what] + 1 for what in present})

        findings = worst_first([*filter(None, (self._of_sign(sign, step) for sign in signs)), *self._of_velocity(step)])
        self.latest = self._with_held(self._with_level(findings, step), level)
        notes = [
            f"the lines at {sign.hertz:.1f} Hz are stronger at point {name}, and belong there" for sign, name in heard
        ]
        return Day(step, self.latest, notes, self._days_left(self.latest))


def judge_machine(points: Mapping[str, Sequence[Step]], rules: TrendRules) -> dict[str, list[Day]]:
    """The history of each of a machine's points, from its steps in the order of time."""
    for steps in points.values():
        compare(steps, rules)
    heard, days = echoes.sources(points), {name: list[Day]() for name in points}
    for name, steps in points.items():
        analyst = _Analyst(rules)
        for step, others in zip(steps, heard[name], strict=True):
            analyst = _Analyst(rules) if step.repaired else analyst
            days[name].append(analyst.judge(step, others))
    return days
