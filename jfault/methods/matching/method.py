"""Training: the shift between the domains and the match of each recording are estimated in turn."""

from __future__ import annotations

from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree

from jfault.errors import UsageError
from jfault.methods.base import Domain, Method, Problem, State, Values
from jfault.methods.matching.state import Matches, lacking
from jfault.ops import groups
from jfault.ops.distances import squared_distances
from jfault.ops.transport import priced_plan
from jfault.training.loop import Metrics
from jfault.training.settings import static


class Means(NamedTuple):
    """The mean example of each recording, and the classes of the source's.

    Attributes:
        scale: the mean squared distance between source recordings of two classes. It is the unit of all costs.
        scatter: the mean squared distance of a source example from the mean of its recording.
    """

    source: Values
    labels: Values
    target: Values
    scale: Values
    scatter: Values

    def costs(self, a: Array, b: Array) -> Array:
        return squared_distances(a, b) / self.scale


class Start(NamedTuple):
    """What is known before any shift. Repeats of one condition share one unit of mass or of capacity.

    Attributes:
        costs: target x source.
        classes: what the source alone calls each recording of the target, or -1.
        discounts: taken off the costs.
        others: target x target: 0 for two repeats of one condition, and 1 for two that are far apart.
    """

    costs: Array
    classes: Array
    discounts: Array
    others: Array
    masses: Array
    capacities: Array


class Carry(NamedTuple):
    """``costs`` are those after the shift. ``shares`` has a column for each source recording, and one for none."""

    start: Start
    costs: Array
    prices: Array
    shares: Array
    shift: Array


class Matching(Method):
    """Unbalanced optimal transport between recordings, with a common shift, which falls back on no adaptation.

    A target recording is taken to be a source recording plus a shift. Two different conditions of the target compete
    for one source recording, which is where balanced transport gets its gain. But a source recording may stay
    unmatched, and so may a target recording, which is then ``unknown``. Each recording's shift is estimated from the
    *other* conditions of the target, so none can confirm its own match, and a target in one condition is not adapted.

    Distances are in units of the root-mean-square distance between the source's classes, and costs are their squares.
    The *typical cost* is the median over the matches.

    Attributes:
        reach: how far a source recording speaks for its class; ``own_reach``, a recording of the target.
        sure: the distance within which the source's verdict stands even if the recording is left unmatched.
        healthy_favour: the cost that is taken off the healthy class, so that a near tie raises no alarm.
        fault_margin: the cost by which a fault of the source must beat health, unless it is a close match.
        repeat: the cost under which two recordings are repeats of one condition.
        prior: how many conditions' worth of belief in no shift there is.
        crowding: the most that a crowded source recording charges, in typical costs. It is scaled by the share of the
            source that has a match, since a target with few of the source's classes is bound to crowd them.
        outside: what it costs to stay unmatched, in typical costs.
        blur: the entropic regularisation, in typical costs, which count as at least ``least_cost``.
        explained: a match beyond ``reach`` must cost less than this share of what it did before the shift...
        farthest: ...and lie within this distance.
        caution: divided by the number of the target's conditions, the margin in cost by which a match must beat what
            the source alone says. A new fault must beat health by twice as much.
        chance: no match is kept if a typical one costs more than this share of a random one.
        softness: the cost that makes a class e times less probable.
        settling: the steps in which the blur comes down from four times its size, and no match is too far.
        rounds: of Sinkhorn's iteration in each step.
    """

    uses_target_labels: ClassVar[bool] = False
    starts_from: ClassVar[type[State]] = Matches

    reach: float = 0.8
    sure: float = 0.7
    own_reach: float = 0.6
    healthy_favour: float = 0.04
    fault_margin: float = 0.25
    repeat: float = 0.06
    prior: float = 0.5
    crowding: float = 1.3
    outside: float = 2.6
    blur: float = 0.08
    least_cost: float = 0.05
    explained: float = 0.85
    farthest: float = 1.1
    caution: float = 0.3
    chance: float = 0.6
    softness: float = 0.05
    settling: int = static(4, least=1)
    rounds: int = static(8, least=1)
    steps: int = static(12, least=1)

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        from scipy.spatial.distance import cdist

        _, problem = super().prepare(problem)
        labelled = problem.source.take(problem.source.y >= 0)
        (source, labels, scatter), (target, _, _) = _by_recording(labelled), _by_recording(problem.target)
        if problem.init:
            named = np.asarray(problem.init.strangeness) == 0
            source = np.concatenate([problem.init.centres[named], source])
            labels = np.concatenate([problem.init.beliefs.argmax(1)[named].astype(np.int32), labels])
        apart = cdist(source, source, "sqeuclidean")[labels[:, None] != labels]
        if not apart.any():
            raise UsageError("matching needs labelled recordings of two or more classes, which differ, as --source")
        return self, problem.replace(extra=Means(source, labels, target, np.float32(apart.mean()), scatter), init=None)

    def _favours(self, problem: Problem) -> Array:
        return jnp.where(_healthy(problem), self.healthy_favour, 0).astype(jnp.float32)

    def init(self, key: Array, problem: Problem) -> Carry:
        means: Means = problem.extra

        def alike(x: Array) -> Array:
            near = jnp.exp(-((means.costs(x, x) / jnp.maximum(self.repeat, 1e-9)) ** 2))
            return jnp.fill_diagonal(near, 1, inplace=False)

        costs, repeats = means.costs(means.target, means.source), alike(means.target)
        nearest = (costs - self._favours(problem)).argmin(1)
        own, to_health = _at(costs, nearest), jnp.where(_healthy(problem), costs, jnp.inf).min(1)
        clear = _healthy(problem)[nearest] | (lacking(own, to_health, self.fault_margin) <= 1)
        classes = jnp.where(clear & (own < self.reach**2), means.labels[nearest], -1)
        masses = 1 / repeats.sum(1)
        capacities = 1 / jnp.where(means.labels[:, None] == means.labels, alike(means.source), 0).sum(1)
        discounts = self._favours(problem) + jnp.where(classes[:, None] == means.labels, self.caution / masses.sum(), 0)
        start = Start(costs, classes, discounts, 1 - repeats, masses, capacities)
        shares = jnp.zeros((len(costs), len(capacities) + 1), jnp.float32)
        return Carry(start, costs, jnp.zeros_like(capacities), shares, jnp.zeros_like(means.source[0]))

    def step(self, key: Array, index: Array, carry: Carry, problem: Problem) -> tuple[Carry, Metrics]:
        means, start = problem.extra, carry.start
        if not len(means.target):
            return carry, {"loss": jnp.float32(0)}
        best = (carry.costs - start.discounts + carry.prices).argmin(1)
        loads = groups.sizes(best, len(start.capacities), start.masses)
        # Those that crowd one source recording share its vote, so that a mostly healthy target is not one opinion.
        votes = start.masses / jnp.maximum(loads / start.capacities, 1)[best]
        covered = jnp.minimum(loads, start.capacities).sum() / start.capacities.sum()
        typical = jnp.maximum(_median(_at(carry.costs, best), votes), self.least_cost)
        unsettled = jnp.maximum(1 - index.astype(jnp.float32) / self.settling, 0)
        possible = carry.costs < jnp.clip(self.explained * start.costs, self.reach**2, self.farthest**2)
        shares, prices = priced_plan(
            jnp.where(possible | (unsettled > 0), carry.costs - start.discounts, jnp.inf),
            start.masses,
            start.capacities,
            carry.prices,
            highest=self.crowding * typical * covered,
            outside=self.outside * typical,
            blur=jnp.maximum(self.blur, 1e-4) * typical * 4**unsettled,
            rounds=self.rounds,
        )
        matched = 1 - shares[:, -1]
        moves = matched[:, None] * means.target - jnp.matmul(shares[:, :-1], means.source, precision="highest")

        def shift(weights: Array) -> Array:
            total = (weights * matched).sum(-1, keepdims=True) + self.prior
            return jnp.matmul(weights, moves, precision="highest") / jnp.maximum(total, 1e-9)

        costs = means.costs(means.target - shift(start.others * votes), means.source)
        metrics = {"loss": typical, "matched": matched.mean(), "source_covered": covered}
        return Carry(start, costs, prices, shares, shift(votes)), metrics

    def _verdicts(self, carry: Carry, problem: Problem) -> tuple[Array, Array, Array]:
        """For each target recording its class or -1, and each class's probability; and the matches' contrast."""
        means, start = problem.extra, carry.start
        members = jax.nn.one_hot(means.labels, len(problem.classes), dtype=jnp.float32)
        shares = carry.shares[:, :-1] @ members
        classes = shares.argmax(1).astype(jnp.int32)
        own = _at(carry.costs, (carry.costs - start.discounts + carry.prices).argmin(1))
        contrast = 1 - _median(own / jnp.average(carry.costs, 1, start.capacities), start.masses)

        # Prices count half here: that health is crowded is weak evidence of a fault.
        costs = carry.costs + carry.prices / 2
        chosen = jnp.where(classes[:, None] == means.labels, costs, jnp.inf).min(1)
        margin = jnp.where(_healthy(problem), costs, jnp.inf).min(1) - chosen
        clear = margin > 2 * self.caution / start.masses.sum()
        if problem.normal is not None:
            clear |= classes == problem.normal
        matched, trusted = shares.max(1) > carry.shares[:, -1], contrast > 1 - self.chance
        kept = matched & clear & trusted
        # A new fault at the edge of a class is found out when that class's own recordings match far better.
        crowded_out = (
            ~matched & trusted & (start.costs.min(1) > self.sure**2) & (carry.prices[start.costs.argmin(1)] > 0)
        )
        fallback = jnp.where(crowded_out, -1, start.classes)
        plain = jax.nn.softmax((self._favours(problem) - start.costs) / self.softness) @ members
        plain = jnp.where(start.classes[:, None] < 0, plain, jax.nn.one_hot(start.classes, members.shape[1]))
        return jnp.where(kept, classes, fallback), jnp.where(kept[:, None], shares, plain), contrast

    def finish(self, carry: Carry, problem: Problem) -> Matches:
        """The source's recordings as they are and after the shift, and the target's with their verdicts."""
        means = problem.extra
        members = jax.nn.one_hot(means.labels, len(problem.classes), dtype=jnp.float32)
        margins = jnp.where(_healthy(problem), 0, self.fault_margin).astype(jnp.float32)

        def stored(
            centres: Array, shares: Array, reach: Values, of_source: bool, strangeness: Values = 0.0
        ) -> list[Array]:
            """The fields of `Matches` that have a row for each of these recordings."""
            ones = jnp.ones(len(centres), jnp.float32)
            beliefs = jnp.log(jnp.maximum(shares / jnp.maximum(shares.max(1, keepdims=True), 1e-30), 1e-30))
            favours, needed = (v * means.scale if of_source else 0 * ones for v in (self._favours(problem), margins))
            radii = jnp.sqrt(reach**2 * means.scale + means.scatter) * ones
            healthy = (shares.argmax(1) == (-1 if problem.normal is None else problem.normal)) & (strangeness == 0)
            return [centres, beliefs, favours, radii, needed, healthy, strangeness * ones]

        parts, contrast = [stored(means.source, members, self.reach, of_source=True)], jnp.float32(0)
        if len(means.target):
            classes, shares, contrast = self._verdicts(carry, problem)
            shift = jnp.where(contrast > 1 - self.chance, carry.shift, 0)
            strangeness = jnp.where(classes < 0, jnp.maximum(carry.start.costs.min(1) ** 0.5 / self.reach, 1.01), 0)
            parts.append(stored(means.source + shift, members, self.own_reach, of_source=True))
            parts.append(stored(means.target, shares, self.own_reach, of_source=False, strangeness=strangeness))
        rows: PyTree = map(jnp.concatenate, zip(*parts, strict=True))
        return Matches(*rows, temperature=self.softness * means.scale, scatter=means.scatter, contrast=contrast)

    def score(self, state: Matches, problem: Problem) -> Array:
        """The contrast of the matches."""
        return state.contrast

    def without_transfer(self, problem: Problem) -> tuple[Self, Problem] | None:
        """The nearest recording of the source."""
        return (self, problem.without_target()) if len(problem.target.x) else None


def _by_recording(examples: Domain) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean and the label of each recording, or of each part with a label of its own; and the scatter about them."""
    x = examples.x.reshape(len(examples.x), np.prod(examples.x.shape[1:]))
    keys, rows, counts = np.unique(np.c_[examples.group, examples.y], axis=0, return_inverse=True, return_counts=True)
    means = np.zeros((len(keys), x.shape[1]), np.float32)
    np.add.at(means, rows, x / counts[rows, None])
    return means, keys[:, 1].astype(np.int32), np.asarray(((x - means[rows]) ** 2).sum() / max(len(x), 1), np.float32)


def _healthy(problem: Problem) -> Array:
    """Which of the source's recordings are."""
    return jnp.asarray(problem.extra.labels) == (-1 if problem.normal is None else problem.normal)


def _at(values: Array, columns: Array) -> Array:
    return values[jnp.arange(len(values)), columns]


def _median(values: Array, weights: Array) -> Array:
    """The lower weighted median."""
    order = jnp.argsort(values)
    totals = jnp.cumsum(weights[order])
    return values[order][(totals >= totals[-1] / 2).argmax()]
