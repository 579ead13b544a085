"""A line that is heard at several points of a machine belongs to the one at which it is strongest."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from datetime import datetime, time
from itertools import pairwise

from jfault.vibration.trends import Sign, Step

# Two points see one line at frequencies within this share of each other.
SAME_LINE = 0.03


def _end_of_round(step: Step, before: Step | None) -> datetime:
    """Until when another point's measurement is of the same round: the same day, and well before the next one."""
    midnight = datetime.combine(step.time.date(), time.max)
    return min(midnight, step.time + (step.time - before.time) / 2) if before else step.time


class _Listener:
    """One point: at each usable step, the orders of all the lines that it has suspected since its last repair."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps, self.orders, orders = list[Step](), list[dict[str, float]](), dict[str, float]()
        for step in steps:
            orders, rpm = {} if step.repaired else orders, step.measurement.rpm
            orders = orders | {s.kind: s.hertz * 60 / rpm for s in step.signs if s.suspect and s.hertz and rpm}
            if step.usable:
                self.steps.append(step)
                self.orders.append(orders)

    def hears(self, hertz: float, by: datetime) -> float:
        """The amplitude of such a line, as last known by that time; 0 if it is none of those."""
        at = bisect_right(self.steps, by, key=lambda step: step.time) - 1
        shaft = (self.steps[at].measurement.rpm or 0) / 60 if at >= 0 else 0
        same = shaft and any(abs(order * shaft / hertz - 1) < SAME_LINE for order in self.orders[at].values())
        return self.steps[at].amplitude(hertz) if same else 0.0


def sources(points: Mapping[str, Sequence[Step]]) -> dict[str, list[list[tuple[Sign, str]]]]:
    """For each step of each of a machine's points: its signs that are another point's, each with that point's name."""
    listeners = {name: _Listener(steps) for name, steps in points.items()}

    def echoes(own: str, before: Step | None, step: Step) -> list[tuple[Sign, str]]:
        found, by = [], _end_of_round(step, before)
        for sign in step.signs:
            heard = {
                name: other.hears(sign.hertz, by) for name, other in listeners.items() if sign.hertz and name != own
            }
            if sign.hertz and max(heard.values(), default=0) > step.amplitude(sign.hertz):
                found.append((sign, max(heard, key=heard.__getitem__)))
        return found

    return {
        name: [echoes(name, before, step) for before, step in pairwise([None, *steps]) if step]
        for name, steps in points.items()
    }
