"""The judge of a plant's monitor, whose limits give the alarms and the events. Another model may name them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from jfault.data.recording import NORMAL, UNKNOWN, Recording
from jfault.diagnosis import Diagnosis, Event
from jfault.frontends.cleaning import Table
from jfault.frontends.healthy import where
from jfault.frontends.residuals import Residuals
from jfault.judges import Judge
from jfault.methods.base import Prediction
from jfault.methods.monitor import Limits
from jfault.process import events
from jfault.process.events import Span
from jfault.process.footprints import Footprints, footprint
from jfault.process.judge import as_normal, verdict_on
from jfault.registry import register

if TYPE_CHECKING:
    from jfault.model import Model

# As many rows before an event as any front end looks back.
CONTEXT = 160


def refitted(monitor: Model, healthy: Sequence[Recording]) -> Model:
    """The same monitor, with the same settings, of the plant that those tables show."""
    front_end, held_out = cast(Residuals, monitor.front_end).fit_held_out(as_normal(healthy))
    state = cast(Limits, monitor.state).method.limits(held_out.charts, held_out.stretch)
    return replace(monitor, front_end=front_end, state=state)


def in_main_mode(monitor: Model, recording: Recording, z: np.ndarray) -> Recording:
    """A table with those deviations from the monitor's commonest mode. Faults are named on such tables."""
    front_end = cast(Residuals, monitor.front_end)
    samples = np.nan_to_num(front_end.modes[0].centre) + front_end.modes[0].scale * z
    return recording.replace(samples=samples, channels=front_end.columns, units=(), columns=())


@register("jfault.monitor-judge")
@dataclass(frozen=True)
class MonitorJudge(Judge):
    """Events where a monitor's charts are above their limits, each with the tags that moved.

    Attributes:
        monitor: the model that raises the alarms, if the judged one only names the events; otherwise None.
        shortest: an event is two when other tags take over, and both parts have this many rows.
        alike: the cosine between the tags' parts in the two, below which they are other tags.
        overshoot: the standard deviations by which a change of mode may pass beyond both modes and be no event.
        notable: a tag has a part in an event from this many standard deviations on.
        faulty: the share of an event's rows that the naming model must not take for normal.
        footprints: of the labelled events. An event that fits several of their names is unknown.
    """

    monitor: Model | None = None
    shortest: int = 24
    alike: float = 0.3
    overshoot: float = 5.0
    notable: float = 2.0
    faulty: float = 0.25
    footprints: Footprints = field(default_factory=Footprints)

    def __call__(self, model: Model, recording: Recording, baseline: Sequence[Recording]) -> Diagnosis:
        """``baseline`` is normal operation of the plant at hand, on which the monitor is trained anew."""
        trained = self.monitor or model
        monitor = refitted(trained, baseline) if baseline else trained
        front_end, limits = cast(Residuals, monitor.front_end), cast(Limits, monitor.state)
        table = front_end.cleaned(recording)
        novelty = limits.predict(front_end.charts(table, recording.rate)).novelty
        alarms, spans = limits.alarms(novelty, np.cumsum(table.breaks))
        modes, changing = front_end.modes_of(table), np.zeros(len(alarms), bool)
        found: list[Event] = []
        for start, stop in _joined(spans):
            if self._changes_mode(front_end, table, modes, (start, stop)):
                changing[start:stop] = True
            else:
                found += self._events(recording, front_end, table, modes, (start, stop))
        found.sort(key=lambda event: event["first_row"] - event["last_row"])

        rows = np.array([NORMAL, UNKNOWN], object)[(alarms & ~changing).astype(int)]
        z = front_end.standardised(table)
        probabilities: list[np.ndarray] = []
        evidence: dict[str, Any] = {}
        for event in found if self.monitor else ():
            span = slice(event["first_row"], event["last_row"] + 1)
            before = min(span.start, CONTEXT)
            part = recording.cut(span.start - before, span.stop)
            x = model.front_end(in_main_mode(trained, part, z[span.start - before : span.stop]))[before:]
            name, mean, best = _named(model, model.predict(x), self.faulty)
            if rivals := self.footprints.rivals(name, footprint(z[span], front_end.modes[0].wander), model.classes):
                event["candidates"], name = [name, *rivals], UNKNOWN
            event["verdict"] = event["kind"] = name
            rows[span][alarms[span]] = name
            evidence = evidence if probabilities else model.state.explain(x, best)
            probabilities.append(mean)

        main = slice(found[0]["first_row"], found[0]["last_row"] + 1) if found else slice(None)
        evidence |= {
            "novelty": float(np.median(novelty[main])),
            "variables": events.variables(front_end.columns, z[main]),
        }
        if changing.any():
            evidence["notes"] = [f"the plant changed its operating mode in {where([recording], [changing])}"]
        mean = probabilities[0] if probabilities else np.array(model.classes) == NORMAL
        return events.diagnosis(recording, front_end, table, rows, found, model.by_class(mean), evidence)

    def _changes_mode(self, front_end: Residuals, table: Table, modes: np.ndarray, span: Span) -> bool:
        """Whether the rows lead from one mode to another, and the tags stay between the two."""
        before, after = span[0] - 1, span[1]
        if (
            before < 0
            or after == len(modes)
            or modes[before] == modes[after]
            or not table.usable[[before, after]].all()
        ):
            return False
        a, b = front_end.modes[modes[before]], front_end.modes[modes[after]]
        beyond = np.abs(table.values[slice(*span)] - (a.centre + b.centre) / 2) - np.abs(a.centre - b.centre) / 2
        allowed = self.overshoot * np.maximum(a.scale * a.wander, b.scale * b.wander) + np.abs(a.centre - b.centre) / 2
        return bool((beyond > allowed).any(1).mean() < 0.1)

    def _events(
        self, recording: Recording, front_end: Residuals, table: Table, modes: np.ndarray, span: Span
    ) -> list[Event]:
        sizes, found = front_end.contributions(table, recording.rate, slice(*span)), []
        for first, last in events.parts(np.maximum(sizes - self.notable, 0), self.shortest, self.alike):
            start, stop = span[0] + first, span[0] + last
            mode, values = front_end.modes[np.bincount(modes[start:stop]).argmax()], table.values[start:stop]
            # A drifting tag has moved from where it was just before, and not from its long-run mean.
            recent = table.values[max(span[0] - front_end.recent, 0) : span[0]]
            drifts = (mode.wander > front_end.drifting) & np.isfinite(recent).any(0)
            recent = np.nansum(recent, axis=0) / np.maximum(np.isfinite(recent).sum(0), 1)
            normal, scale = np.where(drifts, recent, mode.centre), mode.scale * np.where(drifts, mode.dynamic.noise, 1)
            # The chart's windows are capped, and a fault in one tag leaves residuals in its neighbours. The size of a
            # tag's own move tells the cause from those.
            size = np.sqrt(np.mean(np.nan_to_num((values - normal) / (scale * mode.wander)) ** 2, axis=0))
            weight = sizes[first:last].mean(0) * np.sqrt(1 + size)
            tags = events.moved(recording, front_end.columns, values, normal, scale, weight)
            found.append(events.event(recording, (start, stop), UNKNOWN, tags))
        return found


def _joined(spans: Sequence[Span]) -> list[Span]:
    """An event that lasts up to a gap and goes on right after it is one."""
    found: list[Span] = []
    for start, stop in spans:
        found.append((found.pop()[0] if found and start <= found[-1][1] + 2 else start, stop))
    return found


def _named(model: Model, prediction: Prediction, least: float) -> tuple[str, np.ndarray, int]:
    """An event that the model takes for normal has no name: it is like none of the faults."""
    faulty = np.array([*model.classes, UNKNOWN], object)[prediction.verdicts] != NORMAL
    if faulty.mean() < least:
        mean = prediction.probabilities.mean(0, dtype=np.float64)
        return UNKNOWN, mean, int(mean.argmax())
    return verdict_on(model.classes, prediction, np.flatnonzero(faulty))[:3]
