"""From the rows of a process table to a verdict on each, and one on the whole."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from jfault.data.recording import NORMAL, UNKNOWN, Recording
from jfault.diagnosis import Diagnosis
from jfault.errors import InputError, listed
from jfault.frontends import tables
from jfault.frontends.rows import Rows
from jfault.judges import Judge
from jfault.registry import register

if TYPE_CHECKING:
    from jfault.model import Model

VARIABLES_SHOWN = 8


def _refitted(front_end: Rows, baseline: Sequence[Recording]) -> Rows:
    if front_end.scaling == "none":
        raise InputError("this model takes the variables unscaled and cannot use a baseline; leave out --baseline")
    healthy = [r if r.onset else r.replace(label=NORMAL) for r in baseline]
    if not tables.knows_normal(healthy):
        raise InputError(f"a baseline needs at least {tables.FEWEST_NORMAL_ROWS} rows of normal operation")
    return front_end.fit(healthy, ())


def strongest_stretch(scores: np.ndarray) -> tuple[int, int, float]:
    """The start, stop and sum of the consecutive scores with the largest sum."""
    totals = np.concatenate([[0.0], np.cumsum(scores, dtype=np.float64)])
    stop = int((totals - np.minimum.accumulate(totals)).argmax())
    start = int(totals[: stop + 1].argmin())
    return start, stop, float(totals[stop] - totals[start])


def _variables(front_end: Rows, z: np.ndarray) -> list[dict[str, object]]:
    """The variables that lie furthest from normal operation."""
    distance = np.sqrt((z**2).mean(0))
    return [
        {
            "name": front_end.columns[i],
            "distance": float(distance[i]),
            "shift": float(z[:, i].mean()),
            "spread": float(z[:, i].std()),
        }
        for i in np.argsort(-distance, kind="stable")[:VARIABLES_SHOWN]
    ]


def _notes(front_end: Rows, recording: Recording) -> list[str]:
    notes = []
    rate = getattr(front_end, "rate", None)
    if rate and recording.rate and recording.rate < rate / 1.5:
        notes.append(f"a row every {1 / recording.rate:.3g} s, and the model was trained on one every {1 / rate:.3g} s")
    if not tables.has_header(recording) and not set(front_end.columns) <= set(recording.channels):
        notes.append(f"no header, so the columns were taken as {listed(front_end.columns)}")
    used = {at[0] for at in tables.places(recording, front_end.columns).values()}
    if unused := [name for number, name in enumerate(recording.channels) if number not in used]:
        notes.append(f"the model does not use {listed(unused)}")
    return notes


@register("jfault.row-judge")
@dataclass(frozen=True)
class RowJudge(Judge):
    """A verdict per row. The table's is the fault of its strongest lasting alarm; stray alarms leave it normal.

    Attributes:
        alarm: a row speaks for a fault when its probability of one exceeds this. It is above a half because a fault
            that looks almost normal takes a share of every healthy row's probability.
        persistence: a fault needs this many sure alarms times ln(rows), so a longer table raises no more false ones.
        plain: an alarm has its full weight when a variable is this many standard deviations out. Faint ones come in
            streaks on healthy plants too, and count for as little as a quarter.
    """

    alarm: float = 0.7
    persistence: float = 3.0
    plain: float = 6.0

    def fault_stretch(self, abnormal: np.ndarray, z: np.ndarray) -> tuple[int, int] | None:
        """The rows of a lasting fault, given each row's probability of one. An alarm that is still on counts double."""
        rows = len(abnormal)
        scores = np.clip((abnormal - self.alarm) / (1 - self.alarm), -1, 1)
        scores *= np.where(scores > 0, np.clip(np.abs(z).max(1) / self.plain, 0.5, 1) ** 2, 1)
        needed = min(self.persistence * np.log(rows + 1), rows / 2)
        start, stop, weight = strongest_stretch(scores)
        if weight >= needed:
            return start, stop
        tails = np.cumsum(scores[::-1])
        if tails.max() >= max(needed / 2, min(needed, 5)):
            return rows - 1 - int(tails.argmax()), rows
        return (0, rows) if (abnormal > 0.5).mean() > 0.75 else None

    def __call__(self, model: Model, recording: Recording, baseline: Sequence[Recording]) -> Diagnosis:
        """``baseline`` is normal operation of the plant at hand, which replaces the one that the model learnt."""
        front_end = cast(Rows, model.front_end)
        front_end = _refitted(front_end, baseline) if baseline else front_end
        x = front_end(recording)
        probabilities, novelty = prediction = model.predict(x)
        names = np.array([*model.classes, UNKNOWN], dtype=object)
        novel = novelty > 1
        rows = names[prediction.verdicts]
        is_fault = names[:-1] != NORMAL
        z = front_end.deviations(recording)
        stretch = self.fault_stretch(np.where(novel, 1, probabilities[:, is_fault].sum(1)), z)
        start, stop = stretch or (0, len(x))
        alarms = start + np.flatnonzero(rows[start:stop] != NORMAL)

        if stretch and len(alarms):
            unknown = novel[alarms].mean() > 0.5
            chosen = alarms[novel[alarms] == unknown]
            mean = probabilities[chosen].mean(0, dtype=np.float64)
            best = int((mean if unknown else np.where(is_fault, mean, -1)).argmax())
            where = f"of the {stop - start} rows from row {start} " + ("on" if stop == len(x) else f"to row {stop - 1}")
            if unknown:
                verdict = UNKNOWN
                reason = f"{len(chosen)} {where} are unlike every class; the nearest is {names[best]}"
            else:
                verdict = names[best]
                reason = f"{(rows[start:stop] == verdict).sum()} {where} are most like {verdict}"
        else:
            stretch, verdict, best = None, NORMAL, model.classes.index(NORMAL)
            chosen = np.arange(len(x))
            mean = probabilities.mean(0, dtype=np.float64)
            reason = f"{(rows == NORMAL).sum()} of {len(x)} rows are normal"
            if len(alarms):
                reason += "; the other alarms are too brief or too weak to be a fault"

        evidence: dict[str, object] = {
            "reason": reason,
            "onset": start if stretch else None,
            "end": stop if stretch else None,
            "counts": dict(Counter(rows).most_common()),
            "agreement": float((rows[start:stop] == verdict).mean()),
            "novelty": float(np.median(novelty[chosen])),
            "variables": _variables(front_end, z[chosen]),
            "notes": _notes(front_end, recording),
        }
        evidence |= model.state.explain(x[chosen], best)
        return Diagnosis(recording.name, verdict, model.by_class(mean), evidence, [*rows])
