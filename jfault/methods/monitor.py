"""Control limits from normal operation alone, set for the false alarms that the user will accept."""

from __future__ import annotations

from typing import ClassVar, Self

import numpy as np

from jfault.errors import UsageError
from jfault.methods.base import History, Method, Prediction, Problem, State
from jfault.registry import register
from jfault.training.checkpoint import PathLike
from jfault.training.settings import static

FOLDS = 5
TAIL = 40


def upper_limit(values: np.ndarray, share: float) -> float:
    """What that share of new values will exceed.

    Where few of these do, the `TAIL` largest are also taken to be exponential, and the higher estimate counts.
    """
    seen = float(np.quantile(values, 1 - max(share, 2 / len(values))))
    if share * len(values) >= TAIL / 2:
        return seen
    edge, *top = np.sort(values)[-TAIL - 1 :]
    # Spacings times their rank are exponential too. Their clipped mean is not swayed by one wild value.
    spacings = np.diff([edge, *top]) * np.arange(len(top), 0, -1)
    scale = np.minimum(spacings, 5 * spacings.mean()).mean()
    return max(seen, float(edge + scale * np.log((len(top) + 0.5) / len(values) / share)))


@register("jfault.chart-limits")
class Limits(State):
    """A limit for each of two charts. An example is a row's place on both, and is ``unknown`` when it is above either.

    Attributes:
        limits: of the fast chart and the slow one.
        method: what set them, and can set them again for another plant.
        bridge: alarms that are at most this many rows apart are one episode.
        weight: an episode is an event when its rows' excesses over the limit, of at most 1 each, add up to this.
    """

    compiled: ClassVar[bool] = False

    limits: np.ndarray
    method: Monitor
    bridge: int = static(12)
    weight: float = static(2.5)

    def predict(self, x: np.ndarray) -> Prediction:  # type: ignore[override]
        return Prediction(np.ones((len(x), 1), np.float32), (x / self.limits).max(1))

    def events(self, novelty: np.ndarray, stretch: np.ndarray) -> list[tuple[int, int]]:
        """The start and stop of each event. ``stretch`` numbers the unbroken stretch of each row."""
        rows = np.flatnonzero(novelty > 1)
        if not len(rows):
            return []
        excess, steps = np.minimum(novelty[rows] - 1, 1), np.diff(rows, prepend=-self.bridge - 1)
        firsts = np.flatnonzero((steps > self.bridge) | (np.diff(stretch[rows], prepend=-1) != 0))
        lasts, found = np.append(firsts[1:], len(rows)), []
        for number in np.flatnonzero(np.add.reduceat(excess, firsts) >= self.weight):
            own = slice(firsts[number], lasts[number])
            # A stray alarm that happens to lie near the event moves neither its start nor its end.
            run = np.cumsum(steps[own] > 1)
            plain = np.bincount(run, excess[own])[run] >= 0.5
            kept = rows[own][plain] if plain.any() else rows[own]
            found.append((int(kept[0]), int(kept[-1]) + 1))
        return found

    def alarms(self, novelty: np.ndarray, stretch: np.ndarray) -> tuple[np.ndarray, list[tuple[int, int]]]:
        """The rows that are alarms, and the events. Where false alarms are counted in time, only events are alarms."""
        events, marked = self.events(novelty, stretch), novelty > 1
        if self.method.false_events:
            marked = np.zeros(len(novelty), bool)
            for start, stop in events:
                marked[start:stop] = True
        return marked, events


@register("jfault.monitor")
class Monitor(Method):
    """Sets `Limits` from examples of normal operation, which should come from a front end fitted without them.

    The fast chart judges each row alone, so a short record tells its rate of alarms well. The slow chart's alarms come
    in long streaks, of which a record holds few. So it gets only a small part of the false alarms.

    Attributes:
        false_alarms: the share of normal rows that may be alarms.
        false_events: or, if it is above 0, how many events there may be for each normal row.
        slow_share: the slow chart's part of the false alarms.
        least: its limit is never lower than this many standard deviations, unless ``false_events`` asks for it.
        caution: another run differs from a short record more than its own stretches do. So where the record should
            hold k false alarms, the limits are set for k / (k + this) of the share that was asked for.
    """

    false_alarms: float = static(0.01)
    false_events: float = static(0.0)
    slow_share: float = static(0.1)
    least: float = static(4.0)
    caution: float = static(2.0)

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        if not 0 < self.false_alarms <= 0.5:
            raise UsageError(f"the false alarms are a share above 0 and up to 0.5, not {self.false_alarms:g}")
        if problem.target.x.shape[1:] != (2,) or len(problem.target.x) < 2 * FOLDS:
            raise UsageError("a monitor needs the two charts of the residuals front end, for the rows of a target")
        return super().prepare(problem)

    def run(self, problem: Problem, seed: int, resume: PathLike | None, progress: bool) -> tuple[State, History]:
        return self.limits(problem.target.x, problem.target.group), {}

    def limits(self, x: np.ndarray, stretch: np.ndarray) -> Limits:
        """From the charts of normal rows, and the number of each row's stretch."""
        fast, slow = x.T
        share = self.false_alarms / (1 + self.caution / (self.false_alarms * len(x)))
        slow_limit = max(upper_limit(slow, self.slow_share * share), self.least)
        left = max(share - (slow > slow_limit).mean(), share / 2)
        state = Limits(np.array([max(upper_limit(fast[slow <= slow_limit], left), 1.0), slow_limit]), self)
        if not self.false_events:
            return state
        return state.replace(limits=state.limits * self._factor(state, x, stretch))

    def _factor(self, state: Limits, x: np.ndarray, stretch: np.ndarray) -> float:
        """By how much the limits must be raised to give ``false_events``.

        They are lowered until there are too many events. A rate too low for the record to show is extrapolated: the
        count is taken to fall exponentially, half as fast as it does between the tenth event and the first.
        """
        novelty, allowed = state.predict(x).novelty, self.false_events * len(x)
        factors = np.geomspace(max(novelty.max(), 1), max(np.median(novelty), 0.1), 400)
        counts = [0]
        while counts[-1] <= max(allowed, 9) and len(counts) < len(factors):
            counts.append(max(len(state.events(novelty / factors[len(counts)], stretch)), counts[-1]))
        first, chosen, last = factors[np.searchsorted(counts, [0, max(allowed, 1), counts[-1] - 1], "right") - 1]
        if allowed >= 1:
            return float(chosen)
        slope = max((first - last) / np.log(max(counts[-1], 2)), 0.03 * first)
        return float(first + 2 * slope * np.log(1 / allowed))

    def measured(self, x: np.ndarray, stretch: np.ndarray) -> tuple[float, int]:
        """The share of alarms and the number of events when each fifth of the rows gets its limits from the rest."""
        alarms = events = 0
        for rows in np.array_split(np.arange(len(x)), FOLDS):
            state = self.limits(np.delete(x, rows, axis=0), np.delete(stretch, rows))
            marked, found = state.alarms(state.predict(x[rows]).novelty, stretch[rows])
            alarms, events = alarms + int(marked.sum()), events + len(found)
        return alarms / len(x), events
