"""A plant's rounds of measurement: which machine needs attention first, and whether it is getting worse."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, time, timedelta
from itertools import pairwise, takewhile
from statistics import median_low
from typing import Any, Unpack

from jfault.data import register
from jfault.data.facts import Facts
from jfault.diagnosis import ALARMS, BAD_DATA, STATUSES, Failure, Finding, worst_first
from jfault.errors import warn
from jfault.vibration.days import Day
from jfault.vibration.history import judge_machine
from jfault.vibration.measurement import Measurement
from jfault.vibration.trends import Step, TrendRules
from jfault.workflows.measuring import measurements

# A point is overdue once the route has gone on without it for this many of its usual intervals.
OVERDUE = 1.5


@dataclass(frozen=True)
class Point:
    """A point of a machine, as it stands after its latest measurement.

    Attributes:
        history: a `Day` for each measurement, in the order of time.
        errors: its files that could not be read or dated.
        findings: worst first.
        overdue: whether the route has gone on for too long without a usable measurement of it.
    """

    machine: str
    point: str
    history: list[Day] = field(repr=False)
    errors: list[Failure]
    findings: list[Finding]
    notes: list[str]
    overdue: bool = False

    @property
    def status(self) -> str:
        """The worst of its findings."""
        return self.findings[0]["status"] if self.findings else STATUSES[0]

    @property
    def latest(self) -> Day | None:
        """The last day on which the measurement said something of its health."""
        return next((day for day in reversed(self.history) if day.step.usable), None)

    @property
    def since(self) -> datetime | None:
        """When its present alarm began; or, if it has none, its present status."""
        same = ALARMS if self.status in ALARMS else (self.status,)
        start = max((number for number, day in enumerate(self.history) if day.step.repaired), default=0)
        run = takewhile(lambda day: day.status in same, reversed(self.history[start:]))
        return min((day.time for day in run), default=None)

    @property
    def days_left(self) -> tuple[float, float] | None:
        """The fewest and the most days from `latest` to the limit of danger; None if the trend cannot tell."""
        return self.latest.days_left if self.latest and self.status in ALARMS else None

    def as_json(self) -> dict[str, Any]:
        """An item of what ``jfault route --json`` prints."""
        return {
            "machine": self.machine,
            "point": self.point,
            "status": self.status,
            "findings": self.findings,
            "since": self.since and self.since.isoformat(),
            "days_left": self.days_left and list(self.days_left),
            "overdue": self.overdue,
            "notes": self.notes,
            "errors": [error.as_json() for error in self.errors],
            "history": [day.as_json() for day in self.history],
        }


def _priority(point: Point) -> tuple[int, float]:
    return STATUSES.index(point.status), point.latest.priority[1] if point.latest else 0.0


def _unreadable(reason: str) -> Finding:
    action = "Mend the file or its row of the manifest, or measure again."
    return Finding(kind="signal", status=BAD_DATA, channel=None, reason=reason, action=action, severity=0.0)


def _time(visit: register.Visit, measured: Measurement) -> datetime | str:
    """When it was measured, or why that is not known."""
    if known := visit.stated or (measured.started and datetime.fromisoformat(measured.started)):
        return known
    if not isinstance(visit.named, datetime):
        return visit.named or "has no date; give it a time in the manifest, or put YYYY-MM-DD in its name or folder"
    has_hour = visit.named.time() != time.min or not 0 <= (measured.clock or 0) < 86400
    return visit.named if has_hour else visit.named + timedelta(seconds=int(measured.clock or 0))


def _steps(
    place: register.Place, outcomes: Sequence[Measurement | Failure]
) -> tuple[list[Step], list[Failure], list[Finding]]:
    """A point's steps in the order of time, its failures, and a finding on any file that has no place in time."""
    steps, errors, undated = [], list[Failure](), []
    for visit, outcome in zip(place.visits, outcomes, strict=True):
        path, failed = visit.entry.path, outcome if isinstance(outcome, Failure) else None
        measured = outcome if isinstance(outcome, Measurement) else Measurement([_unreadable(outcome.error)])
        if isinstance(when := _time(visit, measured), datetime):
            steps.append(Step(when, path, measured, visit.repaired))
        else:
            failed = failed or Failure(path, when)
            undated.append(_unreadable(f"{os.path.basename(path)}: {failed.error}"))
        errors += filter(None, [failed])
    steps.sort(key=lambda step: step.time)
    repairs = sorted(place.repairs)
    for before, step in pairwise(steps):
        step.repaired |= bisect_right(repairs, step.time) > bisect_right(repairs, before.time)
    return steps, errors, undated[:1]


def _point(place: register.Place, days: list[Day], errors: list[Failure], undated: list[Finding]) -> Point:
    notes = [*days[-1].step.measurement.notes, *days[-1].notes] if days else []
    if days and (later := [repair for repair in place.repairs if repair > days[-1].time]):
        notes.append(f"it has not been measured since its repair on {min(later):%Y-%m-%d}")
    findings = worst_first([*(days[-1].findings if days else ()), *undated])
    return Point(place.machine, place.point, days, errors, findings, notes)


def _with_overdue(points: Sequence[Point]) -> list[Point]:
    def gaps(point: Point) -> list[timedelta]:
        return [b.time - a.time for a, b in pairwise(point.history) if b.time > a.time]

    if not (every := sorted(gap for point in points for gap in gaps(point))):
        return list(points)
    last, usual = max(point.history[-1].time for point in points if point.history), median_low(every)
    return [
        replace(p, overdue=not p.latest or last - p.latest.time > OVERDUE * median_low(gaps(p) or [usual]))
        for p in points
    ]


def route(
    manifest: str | os.PathLike[str],
    *,
    rules: TrendRules | None = None,
    cache: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **facts: Unpack[Facts],
) -> list[Point]:
    """Every point of every machine, worst first, each judged against its own past.

    Args:
        manifest: the register, with a ``machine``, a ``point`` and a folder or pattern as the ``path`` of each.
        rules: when a change is an alarm.
        cache: the folder in which measurements are kept between runs; by default the user's cache.
        progress: whether to show a bar on a terminal.
        facts: what `jfault.read` takes, for every file whose row leaves it open.
    """
    places = register.places(manifest, **facts)
    files = [(v.entry, None if place.model == "pretrained" else place.model) for place in places for v in place.visits]
    outcomes = iter(measurements(files, cache, progress))
    machines = defaultdict(list)
    for place in places:
        machines[place.machine].append((place, *_steps(place, [next(outcomes) for _ in place.visits])))
    points = []
    for own in machines.values():
        days = judge_machine({place.point: steps for place, steps, _, _ in own}, rules or TrendRules())
        points += [_point(place, days[place.point], errors, undated) for place, _, errors, undated in own]
    if errors := [error for point in points for error in point.errors]:
        warn(f"{len(errors)} of {len(files)} files could not be used, such as {errors[0].path}: {errors[0].error}")
    return sorted(_with_overdue(points), key=_priority, reverse=True)
