"""Zero-sample diagnosis by prototypes of the seen faults and signatures of the attributes.

A verdict takes three steps. An example within the limits of normal operation is normal. One near a prototype of a seen
fault is that fault. Any other is the described fault whose attributes' signatures add up to its profile.
"""

from __future__ import annotations

from types import ModuleType
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from jfault.errors import warn
from jfault.methods.base import Prediction, Problem, State, Values
from jfault.methods.descriptions import Attributes, DescribedMethod, among_candidates, lengthened
from jfault.ops import groups
from jfault.ops.distances import distances, novelty
from jfault.registry import register
from jfault.training.settings import static


def _unit(v: Values, softness: float, xp: ModuleType = jnp) -> Values:
    """Vectors of length 1, or shorter where they are small beside ``softness``."""
    return v / xp.sqrt((v * v).sum(-1, keepdims=True) + softness)


def profile(symptoms: Values, xp: ModuleType = jnp) -> Values:
    """Where a fault shows and how, each without regard to the other, to sign or to severity.

    Taking the two apart lets a step here and a random variation there teach a random variation here.
    """
    excess = xp.log(xp.maximum(xp.abs(symptoms[..., -1]), 1))
    where, how = excess.max(2), xp.sqrt((excess**2).sum(1))
    return xp.concatenate([_unit(where, 1, xp), _unit(how, 1, xp)], axis=1)


def pattern(symptoms: Array) -> Float[Array, "n d"]:
    """Every symptom with its sign, and the profile: what tells one seen fault from another."""
    signed = jnp.sign(symptoms) * jnp.log(jnp.maximum(jnp.abs(symptoms) / 1.5, 1))
    return jnp.concatenate([_unit(signed.reshape(len(signed), -1), 4), 0.5 * profile(symptoms)], axis=1)


def _moments(values: Float[Array, "n d"], problem: Problem) -> tuple[Array, Array]:
    """Each class's mean and standard deviation, or NaN where it has no examples."""
    y, classes = problem.source.y, len(problem.classes)
    means = groups.means(values, y, classes)
    spreads = jnp.sqrt(groups.means((values - means[y]) ** 2, y, classes))
    seen = problem.attributes.seen[:, None]
    return jnp.where(seen, means, jnp.nan), jnp.where(seen, spreads, jnp.nan)


@register("jfault.normal-operation")
class Normal(struct.PyTreeNode):
    """Normal operation: the origin and unit of the symptoms, and the limit of each over the short span."""

    centre: Array
    scale: Array
    limits: Float[Array, "channels kinds"]
    number: int | None = static()

    @classmethod
    def of(cls, problem: Problem, margin: float) -> Normal:
        """From the normal examples. Without any, the origin is the median class and the unit that of a quiet one."""
        x, y = problem.source.x.astype(jnp.float32), problem.source.y
        number, centre, scale = problem.normal, jnp.zeros((), x.dtype), jnp.ones((), x.dtype)
        if x.ndim != 4:  # Examples with four axes are symptoms already.
            means, spreads = _moments(x.reshape(len(x), -1), problem)
            centre, scale = jnp.nanmedian(means, 0), jnp.nanquantile(spreads, 0.25, 0)
            if number is not None:
                centre, scale = means[number], jnp.maximum(spreads[number], scale)
            scale = jnp.where(scale > 0, scale, 1).reshape(x.shape[1], -1, 1)
            centre = centre.reshape(scale.shape)
        normal = cls(centre, scale, jnp.zeros(()), number)
        short = normal.symptoms(x)[..., 0]
        # A slow variable shows few of its swings in one record, so its spread says more than its extreme.
        means, spreads = _moments(short.reshape(len(x), -1), problem)
        likely = (jnp.abs(means) + 3.5 * spreads).reshape(-1, *short.shape[1:])
        if number is None:
            extremes = jnp.nanmedian(likely, 0)
        else:
            extremes = jnp.maximum(jnp.abs(short).max(0, where=(y == number)[:, None, None], initial=0), likely[number])
        # A symptom that happened to stay calm is allowed as much as most others of its kind took.
        limits = jnp.maximum(jnp.maximum(extremes, jnp.quantile(extremes, 0.75, axis=0)), 1.5)
        return normal.replace(limits=margin * limits)

    def symptoms(self, x: Values) -> Values:
        """Examples x channels x kinds x spans. Examples of fewer axes have one span."""
        x = x.reshape(len(x), *self.scale.shape) if self.scale.ndim else x
        return (x.astype(np.float32) - self.centre) / self.scale

    def distance(self, symptoms: Array) -> Float[Array, " n"]:
        """From normal operation: 1 where the worst symptom is at its limit."""
        return novelty((jnp.abs(symptoms[..., 0]), self.limits)).max((1, 2)) + 1e-3


@register("jfault.seen-faults")
class Seen(struct.PyTreeNode):
    """The seen faults: their mean profiles, and prototypes of their patterns with the squared scatter about them.

    ``shows`` is the share of a class's examples that lie outside the limits of normal operation.
    """

    profiles: Float[Array, "classes p"]
    prototypes: Float[Array, "classes k d"]
    scatter: Float[Array, " classes"]
    shows: Float[Array, " classes"]

    @classmethod
    def of(cls, symptoms: Array, y: Array, alarms: Array, classes: int, each: int) -> Seen:
        """``each`` prototypes of every class. The examples of a fault that does not show yet count for little."""
        patterns, weights = pattern(symptoms), 0.05 + alarms
        prototypes, slots = groups.kmeans(patterns, y, jnp.full(classes, each), each, 2, weights)
        # A prototype of one or two examples would be a copy of the training data, so the class's mean takes its place.
        whole = jnp.repeat(groups.means(patterns, y, classes, weights), each, axis=0)
        enough = groups.sizes(slots, len(whole))[:, None] > 2
        prototypes = jnp.where(enough, prototypes, whole).reshape(classes, each, -1)
        profiles, shows = groups.means(profile(symptoms), y, classes, weights), groups.means(alarms, y, classes)
        seen = cls(profiles, prototypes, jnp.zeros(classes), shows)
        return seen.replace(scatter=groups.means(seen.squares(patterns)[jnp.arange(len(y)), y], y, classes, weights))

    def squares(self, patterns: Array) -> Float[Array, "n classes"]:
        """The squared distance to each class's nearest prototype."""
        every = distances(patterns, self.prototypes.reshape(-1, patterns.shape[1]))
        return every.reshape(len(patterns), *self.prototypes.shape[:2]).min(2) ** 2


def _design(attributes: Attributes) -> Float[Array, "classes terms"]:
    """Each description at length 1, so that a wordy one weighs no more, less the teachers' mean; and a constant."""
    rows = _unit(jnp.asarray(attributes.matrix & attributes.taught, jnp.float32), 1e-9)
    centred = rows - jnp.mean(rows, axis=0, where=attributes.teachers[:, None])
    return jnp.pad(centred, [(0, 0), (0, 1)], constant_values=3)


def learn_signatures(
    profiles: Array, attributes: Attributes, penalties: tuple[float, ...]
) -> tuple[Float[Array, "terms p"], Array]:
    """Ridge regression from the teachers' descriptions to their profiles, and each profile as the rest predict it.

    A fault, not a row, is the unit of evidence. Each ridge weighs by its error when one teacher at a time is held out.
    """
    teachers = jnp.asarray(attributes.teachers, jnp.float32)[:, None]
    design, profiles = _design(attributes) * teachers, profiles * teachers
    ridges = jnp.array(penalties, jnp.float32)[:, None, None] * jnp.eye(len(design), dtype=jnp.float32)
    inverses = jnp.linalg.inv(jnp.matmul(design, design.T, precision="highest") + ridges)
    duals = jnp.matmul(inverses, profiles, precision="highest")
    errors = duals / jnp.diagonal(inverses, axis1=1, axis2=2)[..., None]
    weights = jax.nn.softmax(-teachers.sum() * jnp.log((errors**2).sum((1, 2)) + 1e-9))
    return design.T @ jnp.tensordot(weights, duals, 1), profiles - jnp.tensordot(weights, errors, 1)


def _likeness(a: Array, b: Array, channels: int) -> Array:
    """The correlation over the channels of where profiles show, near 0 for faults in different parts of the plant."""
    a, b = (_unit(v[..., :channels] - v[..., :channels].mean(-1, keepdims=True), 1e-9) for v in (a, b))
    return a @ b.T


def _seen_faults(normal: Normal, attributes: Attributes) -> Array:
    seen = jnp.asarray(attributes.seen)
    return seen if normal.number is None else seen.at[normal.number].set(False)


@register("jfault.prototype-classifier")
class PrototypeClassifier(State):
    """What `Prototypes` learns.

    Attributes:
        signatures: what each attribute, and last a constant, adds to a profile.
        miss: one minus the cosine between a held-out fault's profile and the one expected of it, on average.
        likeness: the correlation between where a held-out fault shows and where it was expected to, on average.
        gap: the squared distance from a seen fault's patterns to the nearest other's, on average.
        sharpness: turns distances into probabilities, as ``alarm_sharpness`` does for ``normal``; no ranking changes.
        fringe: an example that fits no description stays with a seen fault up to this many times its squared reach.
        pull: how much a description that fits better than those of the seen faults shortens their reach.
        like_enough: an example fits a description when it is this share as like it as a held-out fault is like its own.
    """

    normal: Normal
    seen: Seen
    attributes: Attributes
    signatures: Float[Array, "terms p"]
    miss: Float[Array, ""]
    likeness: Float[Array, ""]
    gap: Float[Array, ""]
    reach: Float[Array, ""]
    among: str = static()
    sharpness: float = static(6.0)
    alarm_sharpness: float = static(12.0)
    fringe: float = static(2.4)
    pull: float = static(0.4)
    like_enough: float = static(0.3)

    def embed(self, x: Array) -> Array:
        return pattern(self.normal.symptoms(x))

    def predict(self, x: Array) -> Prediction:
        symptoms, said = self.normal.symptoms(x), self.attributes
        found, expected, unseen = profile(symptoms), _design(said) @ self.signatures, said.candidates("unseen")
        fits = _unit(found, 1e-9) @ _unit(expected, 1e-9).T / self.miss
        described = among_candidates(self.sharpness * fits, unseen)
        likeness = _likeness(found, expected, symptoms.shape[1]).max(1, where=unseen, initial=-1)
        # One minus a correlation is a squared distance, as the other terms of the novelty are too.
        allowed = 1 - self.like_enough * jnp.maximum(self.likeness, 0)
        unlike = novelty((jnp.sqrt(jnp.maximum(1 - likeness, 0)), jnp.sqrt(allowed)))
        if self.among == "unseen":
            return Prediction(described, unlike)

        faults, squares = _seen_faults(self.normal, said), self.seen.squares(pattern(symptoms)) + 1e-6
        known = among_candidates(-self.sharpness * jnp.log(squares), faults)
        reach = jnp.maximum(self.reach * self.gap, 2 * self.seen.scatter) + 1e-6
        beyond = (squares / reach).min(1, where=faults, initial=jnp.inf)
        best_new, best_old = (fits.max(1, where=part, initial=0) for part in (unseen, said.teachers))
        unlike = jnp.where(said.seen.all(), jnp.inf, unlike)
        new = jax.nn.sigmoid(self.sharpness * (jnp.log(beyond) + self.pull * jnp.clip(best_new - best_old, -4, 4)))
        new = (new * jax.nn.sigmoid(50 * (1 - unlike**2)))[:, None]
        probabilities = new * described + (1 - new) * known
        from_faults = jnp.minimum(novelty((jnp.sqrt(beyond), self.fringe**0.5)), unlike)

        from_normal = self.normal.distance(symptoms)
        if self.normal.number is None:  # An example with no symptom can only be a seen fault that seldom has any.
            hidden = (faults & (self.seen.shows < 0.5))[probabilities.argmax(1)]
            return Prediction(probabilities, jnp.maximum(from_faults, jnp.where(hidden, 0, 1 / from_normal)))
        alarm = self.alarm_sharpness * jnp.log(from_normal)
        probabilities *= jax.nn.sigmoid(alarm)[:, None]
        probabilities = probabilities.at[:, self.normal.number].set(jax.nn.sigmoid(-alarm))
        return Prediction(probabilities, jnp.minimum(from_faults, from_normal))

    def explain(self, x: np.ndarray, verdict: int) -> dict[str, object]:
        """An attribute's support is the cosine between its signature and what sets the examples' profile apart."""
        state = jax.device_get(self)
        usual = state.seen.profiles[state.attributes.teachers].mean(0)
        apart = _unit(profile(state.normal.symptoms(x), np).mean(0) - usual, 1e-9, np)
        return state.attributes.evidence(verdict, _unit(state.signatures[:-1], 1e-9, np) @ apart)


class Prototypes(DescribedMethod):
    """Learns the limits of normal operation, prototypes of the seen faults, and a signature for each attribute.

    Attributes:
        margin: a row is normal while no symptom exceeds this many times its extreme in normal operation.
        reach: how far a seen fault extends, as a share of the squared distance from a held-out fault to the others.
        prototypes: how many each seen fault gets.
        ridges: the penalties of the regressions from descriptions to profiles, which are averaged by held-out error.
    """

    starts_from: ClassVar[type[PrototypeClassifier]] = PrototypeClassifier

    margin: float = 1.3
    reach: float = 0.3
    prototypes: int = static(4, least=1)
    ridges: tuple[float, ...] = static((0.03, 0.1, 0.3, 1.0))

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        super().prepare(problem)
        if problem.normal is None and problem.init is None:
            warn(
                "there are no examples of normal operation, so it is estimated from the faults and cannot be a "
                "verdict; add a recording labelled normal, or onsets"
            )
        return self, problem.as_type(np.float32)

    def init(self, key: Array, problem: Problem) -> PrototypeClassifier:
        said, classes, old = problem.attributes, len(problem.classes), problem.init
        if old is not None:
            normal, seen = old.normal, jax.tree.map(lambda leaf: lengthened(leaf, classes), old.seen)
        else:
            normal = Normal.of(problem, self.margin)
            symptoms = normal.symptoms(problem.source.x)
            alarms = jax.nn.sigmoid(PrototypeClassifier.alarm_sharpness * jnp.log(normal.distance(symptoms)))
            seen = Seen.of(symptoms, problem.source.y, alarms, classes, self.prototypes)
        signatures, expected = learn_signatures(seen.profiles, said, self.ridges)
        misses = 1 - (_unit(expected, 1e-9) * _unit(seen.profiles, 1e-9)).sum(1)
        miss = jnp.maximum(jnp.mean(misses, where=said.teachers), 0.02)
        likeness = jnp.mean(jnp.diag(_likeness(expected, seen.profiles, len(normal.limits))), where=said.teachers)
        faults = _seen_faults(normal, said)
        between = seen.squares(seen.prototypes.reshape(-1, seen.prototypes.shape[2]))
        rivals = faults & ~jnp.eye(classes, dtype=bool)
        gaps = jnp.where(rivals[:, None], between.reshape(classes, -1, classes), jnp.inf).min(2).mean(1)
        gap, reach = jnp.mean(gaps + seen.scatter, where=faults), jnp.asarray(self.reach, jnp.float32)
        return PrototypeClassifier(normal, seen, said, signatures, miss, likeness, gap, reach, self.among)
