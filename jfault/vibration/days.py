"""One day of a point's history."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from jfault.diagnosis import OK, STATUSES, Finding
from jfault.vibration.trends import Step


@dataclass(frozen=True)
class Day:
    """A measurement, with the point's findings as they stood on its day. ``days_left`` is a range, or None."""

    step: Step = field(repr=False)
    findings: list[Finding]
    notes: list[str] = field(default_factory=list)
    days_left: tuple[float, float] | None = None

    @property
    def time(self) -> datetime:
        return self.step.time

    @property
    def status(self) -> str:
        return self.findings[0]["status"] if self.findings else OK

    @property
    def line_rise(self) -> float | None:
        """In dB, of the line that has risen most among its findings."""
        return max(filter(None, (f.get("evidence", {}).get("rise_db") for f in self.findings)), default=None)

    @property
    def priority(self) -> tuple[int, float]:
        """Higher is worse: by status, and then by the change. The level tells urgency, and lines less so."""
        change = max(self.step.level or 0, self.step.velocity or 0, 0) + max(self.line_rise or 0, 0) / 2
        # Severity decides only between points that have changed alike.
        return STATUSES.index(self.status), change + (min(self.findings[0]["severity"], 3) / 2 if self.findings else 0)

    def as_json(self) -> dict[str, Any]:
        """An item of ``history`` in ``jfault route --json``."""
        step, measured = self.step, self.step.measurement
        rises = {"level_rise_db": step.level, "velocity_rise_db": step.velocity, "line_rise_db": self.line_rise}
        return {
            "time": step.time.isoformat(),
            "path": step.path,
            "status": self.status,
            "findings": self.findings,
            "days_left": self.days_left and list(self.days_left),
            "rpm": measured.rpm,
            "velocity_mm_s": measured.velocity_mm_s,
            "levels": {name: own.levels | {"high_rms": own.high} for name, own in measured.channels.items()},
            **{name: None if rise is None else round(rise, 2) for name, rise in rises.items()},
            "notes": [*measured.notes, *self.notes],
        }
