"""From the rows of a process table to a verdict on each, and one on the whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from jfault.data.recording import NORMAL, UNKNOWN, Recording
from jfault.diagnosis import Diagnosis
from jfault.errors import InputError
from jfault.frontends import healthy, tables
from jfault.frontends.rows import Rows
from jfault.frontends.series import runs
from jfault.judges import Judge
from jfault.methods.base import Prediction
from jfault.process import events
from jfault.process.events import Span
from jfault.process.limits import ControlLimits
from jfault.registry import register

if TYPE_CHECKING:
    from jfault.model import Model


def as_normal(baseline: Sequence[Recording]) -> list[Recording]:
    """Tables that the user says are healthy, whatever their labels; but only up to an onset."""
    return [r if r.onset else r.replace(label=NORMAL) for r in baseline]


def _refitted(front_end: Rows, baseline: Sequence[Recording]) -> Rows:
    if front_end.scaling == "none":
        raise InputError("this model takes the variables unscaled and cannot use a baseline; leave out --baseline")
    if not tables.knows_normal(as_normal(baseline)):
        raise InputError(f"a baseline needs at least {tables.FEWEST_NORMAL_ROWS} rows of normal operation")
    return front_end.fit(healthy.tidied(as_normal(baseline), front_end.cleaning.when)[0], ())


def _elsewhere(model: Model) -> Model:
    boundary = getattr(model.state, "boundary", None)
    if not isinstance(boundary, ControlLimits):
        return model
    return replace(model, state=model.state.replace(boundary=boundary.elsewhere()))


def strongest_stretch(scores: np.ndarray) -> tuple[int, int, float]:
    """The start, stop and sum of the consecutive scores with the largest sum."""
    totals = np.concatenate([[0.0], np.cumsum(scores, dtype=np.float64)])
    stop = int((totals - np.minimum.accumulate(totals)).argmax())
    start = int(totals[: stop + 1].argmin())
    return start, stop, float(totals[stop] - totals[start])


def verdict_on(
    classes: Sequence[str], prediction: Prediction, alarms: np.ndarray
) -> tuple[str, np.ndarray, int, np.ndarray]:
    """The verdict on some alarms, with the mean probabilities, the likeliest class and the rows that decided."""
    novel = prediction.novelty[alarms] > 1
    unknown = novel.mean() > 0.5
    chosen = alarms[novel == unknown]
    mean = prediction.probabilities[chosen].mean(0, dtype=np.float64)
    best = int((mean if unknown else np.where(np.array(classes) != NORMAL, mean, -1)).argmax())
    return UNKNOWN if unknown else classes[best], mean, best, chosen


@register("jfault.row-judge")
@dataclass(frozen=True)
class RowJudge(Judge):
    """A verdict per row, and an event for each lasting alarm. The table's verdict is that of the strongest.

    Attributes:
        alarm: a row speaks for a fault when its probability of one exceeds this. It is above a half because a fault
            that looks almost normal takes a share of every healthy row's probability.
        persistence: a fault needs this many sure alarms times ln(rows), so a longer table raises no more false ones.
        plain: an alarm has its full weight when a variable is this many standard deviations out. Faint ones come in
            streaks on healthy plants too, and count for as little as a quarter.
        shortest: a fault is over after this many normal rows, or after as many with another verdict.
        alike: the cosine between two stretches' counts of verdicts, below which they are of two faults.
    """

    alarm: float = 0.7
    persistence: float = 3.0
    plain: float = 6.0
    shortest: int = 40
    alike: float = 0.3

    def _scores(self, abnormal: np.ndarray, z: np.ndarray) -> np.ndarray:
        scores = np.clip((abnormal - self.alarm) / (1 - self.alarm), -1, 1)
        return scores * np.where(scores > 0, np.clip(np.abs(z).max(1) / self.plain, 0.5, 1) ** 2, 1)

    def fault_stretch(self, abnormal: np.ndarray, z: np.ndarray) -> Span | None:
        """The rows of a lasting fault, given each row's probability of one. An alarm that is still on counts double."""
        rows, scores = len(abnormal), self._scores(abnormal, z)
        needed = min(self.persistence * np.log(rows + 1), rows / 2)
        start, stop, weight = strongest_stretch(scores)
        if weight >= needed:
            return start, stop
        tails = np.cumsum(scores[::-1])
        if tails.max() >= max(needed / 2, min(needed, 5)):
            return rows - 1 - int(tails.argmax()), rows
        return (0, rows) if (abnormal > 0.5).mean() > 0.75 else None

    def _spans(self, scores: np.ndarray, verdicts: np.ndarray, normal: np.ndarray, main: Span) -> list[Span]:
        """The rows of each lasting fault, the strongest first. They are ``main`` if no other stretch is enough."""
        needed = self.persistence * np.log(len(scores) + 1)
        starts, stops = runs(normal)
        calm = normal[starts] & (stops - starts >= self.shortest)
        pending, found = list(zip([0, *stops[calm]], [*starts[calm], len(scores)], strict=True)), []
        while pending:
            low, high = pending.pop()
            start, stop, weight = strongest_stretch(scores[low:high])
            if weight >= needed:
                found.append((low + start, low + stop))
                pending += [(low, low + start), (low + stop, high)]
        split = []
        for start, stop in found or [main]:
            votes = (verdicts[start:stop, None] == np.unique(verdicts[start:stop])) & ~normal[start:stop, None]
            split += [(start + a, start + b) for a, b in events.parts(votes * np.float32(1), self.shortest, self.alike)]
        split = [span for span in split if not normal[slice(*span)].all()]
        return sorted(split, key=lambda span: -scores[slice(*span)].sum())

    def __call__(self, model: Model, recording: Recording, baseline: Sequence[Recording]) -> Diagnosis:
        """``baseline`` is normal operation of the plant at hand, which replaces the one that the model learnt."""
        front_end = cast(Rows, model.front_end)
        if baseline:
            front_end, model = _refitted(front_end, baseline), _elsewhere(model)
        table, x = front_end.cleaned(recording), front_end(recording)
        probabilities, novelty = prediction = model.predict(x)
        names = np.array([*model.classes, UNKNOWN], dtype=object)
        rows, z = names[prediction.verdicts], front_end.standardised(table)
        rows[~table.usable] = NORMAL
        abnormal = np.where(novelty > 1, 1, probabilities[:, names[:-1] != NORMAL].sum(1)) * table.usable

        def judged(span: Span) -> tuple[str, np.ndarray, int, np.ndarray]:
            return verdict_on(model.classes, prediction, span[0] + np.flatnonzero(rows[slice(*span)] != NORMAL))

        found, main = [], self.fault_stretch(abnormal, z)
        if main and (rows[slice(*main)] != NORMAL).any():
            verdict, mean, best, chosen = judged(main)
            usual = np.asarray(front_end.centre), np.asarray(front_end.scale)
            for span in self._spans(self._scores(abnormal, z), prediction.verdicts, rows == NORMAL, main):
                weight = np.sqrt((z[slice(*span)] ** 2).mean(0))
                tags = events.moved(recording, front_end.columns, table.values[slice(*span)], *usual, weight)
                found.append(events.event(recording, span, judged(span)[0], tags))
            found.sort(key=lambda event: event["verdict"] != verdict)
        else:
            chosen = np.flatnonzero(table.usable | ~table.usable.any())
            mean = probabilities[chosen].mean(0, dtype=np.float64)
            best = model.classes.index(NORMAL) if NORMAL in model.classes else int(mean.argmax())
        evidence: dict[str, Any] = {"novelty": float(np.median(novelty[chosen]))}
        evidence |= {"variables": events.variables(front_end.columns, z[chosen])} | model.state.explain(x[chosen], best)
        return events.diagnosis(recording, front_end, table, rows, found, model.by_class(mean), evidence)
