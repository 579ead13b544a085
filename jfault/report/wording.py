"""A point's times and changes in words, for the terminal, the table and the report alike."""

from __future__ import annotations

from datetime import datetime, timedelta
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jfault.workflows.rounds import Point

# Two measurements of an unchanged machine differ by up to this many dB.
STEADY_DB = 2.0


def when(moment: datetime, point: Point) -> str:
    """With the time of day only if the point is measured more than once a day."""
    often = any(b.time - a.time < timedelta(hours=20) for a, b in pairwise(point.history[-4:]))
    return f"{moment:%Y-%m-%d %H:%M}" if often else f"{moment:%Y-%m-%d}"


def days_left(point: Point) -> str:
    """The range, in a unit that suits it."""
    if not point.days_left:
        return ""
    low, high = point.days_left
    unit, size = ("days", 1) if high >= 3 else ("hours", 24) if high >= 1 / 8 else ("minutes", 1440)
    return f"{low * size:.0f} to {high * size:.0f} {unit}" if high else "none"


def change(point: Point) -> str:
    """How its latest measurement differs from the one before."""
    usable = [day for day in point.history if day.step.usable]
    if len(usable) < 2 or usable[-1].step.repaired:
        return "first measurement" if usable else ""
    before, now = usable[-2:]
    pairs = (
        (before.line_rise, now.line_rise),
        (before.step.level, now.step.level),
        (before.step.velocity, now.step.velocity),
    )
    moves = [b - (a or 0) for a, b in pairs if b is not None and max(a or 0, b) >= 2 * STEADY_DB]
    moved = (
        "rising"
        if max(moves, default=0) >= STEADY_DB
        else "falling"
        if min(moves, default=0) <= -STEADY_DB
        else "steady"
    )
    return moved + f", was {before.status}" * (before.status != now.status)
