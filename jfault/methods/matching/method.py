"""Training: the shift between the domains and the match of each recording are estimated in turn."""

from __future__ import annotations

from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jfault.methods.base import Method, Problem, State, Values
from jfault.methods.matching.means import Means
from jfault.methods.matching.state import Matches, lacking
from jfault.ops import groups
from jfault.ops.transport import priced_plan
from jfault.training.loop import Metrics
from jfault.training.settings import static


class Start(NamedTuple):
    """What is known before any shift. Repeats of one condition share one unit of mass or of capacity.

    Attributes:
        costs: target x source.
        likeliest: the class that the source alone finds likeliest for each recording of the target.
        unknown: whether it calls the recording unknown.
        others: target x target: 0 for two repeats of one condition, and 1 for two that are far apart.
    """

    costs: Array
    likeliest: Array
    unknown: Array
    others: Array
    masses: Array
    capacities: Array

    def covered(self, loads: Array) -> Array:
        """The share of the source's capacity that those loads use."""
        return jnp.minimum(loads, self.capacities).sum() / self.capacities.sum()


class Carry(NamedTuple):
    """``costs`` are those after the shift. ``shares`` has a column for each source recording, and one for none."""

    start: Start
    costs: Array
    prices: Array
    shares: Array
    shift: Array
    typical: Array


class Matching(Method):
    """Unbalanced optimal transport between recordings, with a common shift, which falls back on no adaptation.

    A target recording is taken to be a source recording plus a shift. Two different conditions of the target compete
    for one source recording, which is where balanced transport gets its gain. But a source recording may stay
    unmatched, and so may a target recording, which is then ``unknown``. Each recording's shift is estimated from the
    *other* conditions of the target, so none can confirm its own match, and a target in one condition is not adapted.

    Distances are in units of the root-mean-square distance between the source's classes, and costs are their squares.
    The *typical cost* is the median over the matches.

    Attributes:
        reach: how far a source recording speaks for its class; ``own_reach``, one in the target's domain.
        healthy_favour: the cost that is taken off the healthy class, so that a near tie raises no alarm.
        fault_margin: the cost by which a fault must beat health for the source alone to name it, unless it is close.
            A fault that adaptation names by less is only to be watched.
        repeat: two recordings are repeats of one condition under this share of the cost between the nearest two
            classes thereabouts, or under the cost ``least_cost``.
        prior: how many conditions' worth of belief in no shift there is.
        crowding: the most that a crowded source recording charges, in typical costs. It is scaled by the share of the
            source that has a match, since a target with few of the source's classes is bound to crowd them.
        outside: what it costs to stay unmatched, in typical costs.
        blur: the entropic regularisation, in typical costs, which count as at least ``least_cost``.
        explained: a match beyond ``reach`` must cost less than this share of what it did before the shift, and lie
            within the distance ``farthest``.
        caution: divided by the number of the target's conditions, the cost by which a matched fault must beat health.
        clearing: the most, in typical costs, at which an ``unknown`` recording may be called healthy. Its cost counts
            with ``suspicion`` times the price of a healthy recording that several claim, as a faint new fault does.
        chance: no match is kept if a typical one costs more than this share of a random one.
        cover: the share of the source that must have a match before a class that the source alone gave is changed.
        sure: within this distance, such a class stands even if the recording is left unmatched.
        softness: the cost that makes a class e times less probable.
        settling: the steps in which the blur comes down from four times its size, and no match is too far.
        rounds: of Sinkhorn's iteration in each step.
    """

    uses_target_labels: ClassVar[bool] = False
    starts_from: ClassVar[type[State]] = Matches

    reach: float = 0.8
    own_reach: float = 0.6
    healthy_favour: float = 0.04
    fault_margin: float = 0.25
    repeat: float = 0.4
    least_cost: float = 0.04
    prior: float = 0.5
    crowding: float = 1.3
    outside: float = 2.4
    blur: float = 0.08
    explained: float = 0.85
    farthest: float = 1.1
    caution: float = 0.6
    clearing: float = 2.0
    suspicion: float = 1.5
    chance: float = 0.6
    cover: float = 0.6
    sure: float = 0.7
    softness: float = 0.05
    settling: int = static(4, least=1)
    rounds: int = static(8, least=1)
    steps: int = static(12, least=1)

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        _, problem = super().prepare(problem)
        return self, Problem(problem.source.emptied(), problem.target, problem.classes, extra=Means.of(problem))

    def _favours(self, means: Means) -> Array:
        return jnp.where(means.healthy, self.healthy_favour, 0).astype(jnp.float32)

    def _alone(self, problem: Problem) -> tuple[Array, Array]:
        """The source-only model's verdicts on the target, from each recording's examples, as a judge has them."""
        target, count = problem.target, len(problem.extra.target)
        if not count:
            return jnp.zeros(0, jnp.int32), jnp.zeros(0, bool)
        probabilities, novelty = self._state(problem, [self._source(problem)], 0.0).predict(target.x)
        novel = groups.means((novelty > 1).astype(jnp.float32), target.group, count)
        return groups.means(probabilities, target.group, count).argmax(1), novel > 0.5

    def init(self, key: Array, problem: Problem) -> Carry:
        means: Means = problem.extra
        costs, within = means.costs(means.target, means.source), means.costs(means.source, means.source)
        nearest, same = (costs - self._favours(means)).argmin(1), means.labels[:, None] == means.labels
        likeliest, unknown = self._alone(problem)
        limits = jnp.maximum(self.repeat * jnp.where(same, jnp.inf, within).min(1), self.least_cost)
        repeats = _repeats(means.costs(means.target, means.target), limits[nearest])
        start = Start(
            costs, likeliest, unknown, 1 - repeats, 1 / repeats.sum(1), 1 / _repeats(within, limits).sum(1, where=same)
        )
        shares = jnp.zeros((len(costs), len(within) + 1), jnp.float32)
        return Carry(start, costs, jnp.zeros_like(limits), shares, jnp.zeros_like(means.source[0]), jnp.float32(0))

    def step(self, key: Array, index: Array, carry: Carry, problem: Problem) -> tuple[Carry, Metrics]:
        means, start = problem.extra, carry.start
        if not len(means.target):
            return carry, {"loss": jnp.float32(0)}
        favoured = carry.costs - self._favours(means)
        best = (favoured + carry.prices).argmin(1)
        loads = groups.sizes(best, len(start.capacities), start.masses)
        # Those that crowd one source recording share its vote, so that a mostly healthy target is not one opinion.
        votes = start.masses / jnp.maximum(loads / start.capacities, 1)[best]
        typical = jnp.maximum(_median(_at(carry.costs, best), votes), self.least_cost)
        unsettled = jnp.maximum(1 - index.astype(jnp.float32) / self.settling, 0)
        possible = carry.costs < jnp.clip(self.explained * start.costs, self.reach**2, self.farthest**2)
        shares, prices = priced_plan(
            jnp.where(possible | (unsettled > 0), favoured, jnp.inf),
            start.masses,
            start.capacities,
            carry.prices,
            highest=self.crowding * typical * start.covered(loads),
            outside=self.outside * typical,
            blur=jnp.maximum(self.blur * typical, 1e-6) * 4**unsettled,
            rounds=self.rounds,
        )
        matched = 1 - shares[:, -1]
        moves = matched[:, None] * means.target - jnp.matmul(shares[:, :-1], means.source, precision="highest")

        def shift(weights: Array) -> Array:
            total = (weights * matched).sum(-1, keepdims=True) + self.prior
            return jnp.matmul(weights, moves, precision="highest") / jnp.maximum(total, 1e-9)

        costs = means.costs(means.target - shift(start.others * votes), means.source)
        metrics = {"loss": typical, "matched": matched.mean(), "source_covered": start.covered(loads)}
        return Carry(start, costs, prices, shares, shift(votes), typical), metrics

    def _contrast(self, carry: Carry, means: Means) -> Array:
        own = _at(carry.costs, (carry.costs - self._favours(means) + carry.prices).argmin(1))
        return 1 - _median(own / jnp.average(carry.costs, 1, carry.start.capacities), carry.start.masses)

    def _verdicts(
        self, carry: Carry, means: Means, members: Array, trusted: Array, broad: Array
    ) -> tuple[Array, Array]:
        """For each target recording, each class's share of it and whether it is left unknown."""
        start, shares = carry.start, carry.shares[:, :-1] @ members
        matched, of_class = shares.max(1) > carry.shares[:, -1], members.T[shares.argmax(1)] > 0
        # Prices count half here: that health is crowded is weak evidence of a fault.
        costs = carry.costs + carry.prices / 2
        margin = jnp.where(means.healthy, costs, jnp.inf).min(1) - jnp.where(of_class, costs, jnp.inf).min(1)
        doubt = carry.costs.min(1, where=means.healthy, initial=jnp.inf)
        contested = means.healthy & (groups.sizes(carry.costs.argmin(1), len(carry.prices)) > 1)
        doubt += self.suspicion * carry.prices.max(where=contested, initial=0)
        cleared = ~start.unknown | (doubt < self.clearing * carry.typical)
        clear = jnp.where((of_class & means.healthy).any(1), cleared, margin > self.caution / start.masses.sum())
        adapted = matched & clear & trusted & (broad | start.unknown)
        # A new fault at the edge of a class is found out when that class's own recordings match far better.
        crowded_out = broad & ~matched & (start.costs.min(1) > self.sure**2) & (carry.prices[start.costs.argmin(1)] > 0)
        plain = jax.nn.one_hot(start.likeliest, members.shape[1], dtype=jnp.float32)
        return jnp.where(adapted[:, None], shares, plain), ~adapted & (crowded_out | start.unknown)

    def _stored(self, problem: Problem, centres: Array, shares: Array, reach: Values, *more: Values) -> list[Array]:
        """The rows of `Matches` for these recordings. ``more`` is their favours, margins, strangeness and faintness."""
        means = problem.extra
        favours, margins, strangeness, faint = (jnp.full(len(centres), values, jnp.float32) for values in more)
        beliefs = jnp.log(jnp.maximum(shares / shares.max(1, keepdims=True), 1e-30))
        radii = jnp.full(len(centres), jnp.sqrt(reach**2 * means.scale + means.scatter))
        healthy = jnp.asarray(np.arange(len(problem.classes)) == problem.normal)[shares.argmax(1)] & (strangeness == 0)
        return [centres, beliefs, radii, favours * means.scale, margins * means.scale, healthy, strangeness, faint > 0]

    def _source(self, problem: Problem, shift: Array | None = None) -> list[Array]:
        """The rows for the source's recordings, as they are or moved into the target's domain."""
        means = problem.extra
        centres, reach = (means.source, self.reach) if shift is None else (means.source + shift, self.own_reach)
        margins = jnp.where(means.healthy, 0, self.fault_margin)
        return self._stored(problem, centres, _members(problem), reach, self._favours(means), margins, 0.0, 0.0)

    def _state(self, problem: Problem, parts: list[list[Array]], contrast: Values) -> Matches:
        rows = map(jnp.concatenate, zip(*parts, strict=True))
        return Matches(self.softness * problem.extra.scale, problem.extra.scatter, jnp.float32(contrast), *rows)

    def finish(self, carry: Carry, problem: Problem) -> Matches:
        """The source's recordings as they are and after the shift, and the target's with their verdicts."""
        means, start = problem.extra, carry.start
        if not len(means.target):
            return self._state(problem, [self._source(problem)], 0.0)
        contrast = self._contrast(carry, means)
        trusted = contrast > 1 - self.chance
        broad = trusted & (start.covered(start.masses @ carry.shares[:, :-1]) > self.cover)
        shares, unknown = self._verdicts(carry, means, _members(problem), trusted, broad)
        strangeness = jnp.where(unknown, jnp.maximum(start.costs.min(1) ** 0.5 / self.reach, 1.01), 0)
        faults = (means.labels == shares.argmax(1)[:, None]) & ~means.healthy
        own, to_health = (carry.costs.min(1, where=among, initial=jnp.inf) for among in (faults, means.healthy))
        adapted = start.unknown | (shares.argmax(1) != start.likeliest)
        faint = adapted & faults.any(1) & (lacking(own, to_health, self.fault_margin) > 1)
        target = self._stored(problem, means.target, shares, self.own_reach, 0.0, 0.0, strangeness, faint)
        moved = self._source(problem, jnp.where(broad, carry.shift, 0))
        return self._state(problem, [self._source(problem), moved, target], contrast)

    def score(self, state: Matches, problem: Problem) -> Array:
        """The contrast of the matches."""
        return state.contrast

    def without_transfer(self, problem: Problem) -> tuple[Self, Problem] | None:
        """The nearest recording of the source."""
        return (self, problem.without_target()) if len(problem.target.x) else None


def _members(problem: Problem) -> Array:
    return jax.nn.one_hot(problem.extra.labels, len(problem.classes), dtype=jnp.float32)


def _repeats(costs: Array, limits: Array) -> Array:
    """For each pair of recordings, near 1 if its cost is under the limits of both, and near 0 if it is well over."""
    limit = jnp.maximum(jnp.minimum(limits[:, None], limits), 1e-9)
    return jnp.fill_diagonal(jnp.exp(-((costs / limit) ** 2)), 1, inplace=False)


def _at(values: Array, columns: Array) -> Array:
    return values[jnp.arange(len(values)), columns]


def _median(values: Array, weights: Array) -> Array:
    """The lower weighted median."""
    order = jnp.argsort(values)
    totals = jnp.cumsum(weights[order])
    return values[order][(totals >= totals[-1] / 2).argmax()]
