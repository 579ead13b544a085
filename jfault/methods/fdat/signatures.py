"""The tuned learners: each attribute's signature in the profile of a fault, beside what is known of the seen classes.

A verdict takes three steps. An example within the limits of normal operation is normal. One near a prototype of a seen
fault is that fault. Any other is the described fault whose attributes' signatures add up to its profile.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from jfault.data.recording import NORMAL
from jfault.methods.base import Prediction, Problem
from jfault.methods.fdat.config import Config
from jfault.methods.fdat.rules import Attributes, among_candidates, lengthened
from jfault.ops.novelty import distances

RIDGES = (0.03, 0.1, 0.3, 1.0)
PROTOTYPES = 4
# These turn distances into probabilities, and change no ranking.
SHARPNESS, ALARM_SHARPNESS = 6.0, 12.0
# An example that fits no description stays with a seen fault up to this many times the fault's reach.
FRINGE = 2.4
# How much a description that fits better than those of the seen faults shortens their reach.
PULL = 0.4
# An example fits a description when it is at least this share as like it as a held-out fault is like its own.
LIKE_ENOUGH = 0.3


def _unit(v: Any, softness: float, xp: ModuleType = jnp) -> Any:
    """Vectors of length 1, or shorter where they are small beside ``softness``."""
    return v / xp.sqrt((v * v).sum(-1, keepdims=True) + softness)


def profile(symptoms: Any, xp: ModuleType = jnp) -> Any:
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


def _means(members: Float[Array, "n groups"], values: Float[Array, "n d"]) -> Float[Array, "groups d"]:
    return members.T @ values / jnp.maximum(members.sum(0), 1e-9)[:, None]


def _moments(values: Float[Array, "n d"], problem: Problem) -> tuple[Array, Array]:
    """Each class's mean and standard deviation, or NaN where it has no examples."""
    members = jax.nn.one_hot(problem.source.y, len(problem.classes), dtype=values.dtype)
    means = _means(members, values)
    spreads = jnp.sqrt(_means(members, (values - means[problem.source.y]) ** 2))
    seen = problem.attributes.seen[:, None]
    return jnp.where(seen, means, jnp.nan), jnp.where(seen, spreads, jnp.nan)


class Normal(struct.PyTreeNode):
    """Normal operation: the origin and unit of the symptoms, and the limit of each over the short span."""

    centre: Array
    scale: Array
    limits: Float[Array, "channels kinds"]
    number: int | None = struct.field(pytree_node=False)

    @classmethod
    def of(cls, config: Config, problem: Problem) -> Normal:
        """From the normal examples. Without any, the origin is the median class and the unit that of a quiet one."""
        x, y = problem.source.x.astype(jnp.float32), problem.source.y
        number = problem.classes.index(NORMAL) if NORMAL in problem.classes else None
        centre, scale = jnp.zeros((), x.dtype), jnp.ones((), x.dtype)
        if config.standardise:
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
        return normal.replace(limits=jnp.asarray(config.margin, jnp.float32) * limits)

    def symptoms(self, x: Any) -> Any:
        """Examples x channels x kinds x spans. Other front ends than ``symptoms`` have one span."""
        x = x.reshape(len(x), *self.scale.shape) if self.scale.ndim else x
        return (x.astype(np.float32) - self.centre) / self.scale

    def alarm(self, symptoms: Array) -> Float[Array, " n"]:
        """The log odds of a fault, which are even where the worst symptom is at its limit."""
        return ALARM_SHARPNESS * jnp.log((jnp.abs(symptoms[..., 0]) / self.limits).max((1, 2)) + 1e-3)


class Seen(struct.PyTreeNode):
    """The seen faults: their mean profiles, and prototypes of their patterns with the squared scatter about them.

    ``shows`` is the share of a class's examples that lie outside the limits of normal operation.
    """

    profiles: Float[Array, "classes p"]
    prototypes: Float[Array, "classes k d"]
    scatter: Float[Array, " classes"]
    shows: Float[Array, " classes"]

    @classmethod
    def of(cls, symptoms: Array, y: Array, alarms: Array, classes: int) -> Seen:
        """A few rounds of k-means within each class, starting from its examples' order in time."""
        members = jax.nn.one_hot(y, classes, dtype=symptoms.dtype)
        shows = _means(members, alarms[:, None])[:, 0]
        weights = 0.05 + alarms  # The examples of a fault that does not show yet count for little.
        members *= weights[:, None]
        patterns = pattern(symptoms)
        rank = (jnp.cumsum(members, 0) / jnp.maximum(members.sum(0), 1e-9) * jnp.sign(members)).sum(1)
        part = jnp.minimum((rank * PROTOTYPES).astype(y.dtype), PROTOTYPES - 1)
        whole = jnp.repeat(_means(members, patterns), PROTOTYPES, axis=0)
        for _ in range(3):
            parts = jax.nn.one_hot(y * PROTOTYPES + part, len(whole), dtype=patterns.dtype) * weights[:, None]
            # A prototype of one or two examples would be a copy of the training data.
            prototypes = jnp.where((jnp.sign(parts).sum(0) > 2)[:, None], _means(parts, patterns), whole)
            own = distances(patterns, prototypes).reshape(len(y), classes, PROTOTYPES)[jnp.arange(len(y)), y]
            part = own.argmin(1).astype(y.dtype)
        scatter = _means(members, own.min(1, keepdims=True) ** 2)[:, 0]
        return cls(_means(members, profile(symptoms)), prototypes.reshape(classes, PROTOTYPES, -1), scatter, shows)

    def squares(self, patterns: Array) -> Float[Array, "n classes"]:
        """The squared distance to each class's nearest prototype."""
        every = distances(patterns, self.prototypes.reshape(-1, patterns.shape[1]))
        return every.reshape(len(patterns), -1, PROTOTYPES).min(2) ** 2


def _design(attributes: Attributes) -> Float[Array, "classes terms"]:
    """Each description at length 1, so that a wordy one weighs no more, less the teachers' mean; and a constant."""
    rows = _unit(jnp.asarray(attributes.matrix & attributes.taught, jnp.float32), 1e-9)
    centred = rows - jnp.mean(rows, axis=0, where=attributes.teachers[:, None])
    return jnp.pad(centred, [(0, 0), (0, 1)], constant_values=3)


def learn_signatures(profiles: Array, attributes: Attributes) -> tuple[Float[Array, "terms p"], Array]:
    """Ridge regression from the teachers' descriptions to their profiles, and each profile as the rest predict it.

    A fault, not a row, is the unit of evidence. Each ridge weighs by its error when one teacher at a time is held out.
    """
    teachers = jnp.asarray(attributes.teachers, jnp.float32)[:, None]
    design, profiles = _design(attributes) * teachers, profiles * teachers
    ridges = jnp.array(RIDGES, jnp.float32)[:, None, None] * jnp.eye(len(design), dtype=jnp.float32)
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


class Signatures(struct.PyTreeNode):
    """The tuned recipe's state.

    Attributes:
        signatures: what each attribute, and last a constant, adds to a profile.
        miss: one minus the cosine between a held-out fault's profile and the one expected of it, on average.
        likeness: the correlation between where a held-out fault shows and where it was expected to, on average.
        gap: the squared distance from a seen fault's patterns to the nearest other's, on average.
    """

    normal: Normal
    seen: Seen
    attributes: Attributes
    signatures: Float[Array, "terms p"]
    miss: Float[Array, ""]
    likeness: Float[Array, ""]
    gap: Float[Array, ""]
    reach: Float[Array, ""]
    among: str = struct.field(pytree_node=False)

    @classmethod
    def of(cls, config: Config, problem: Problem) -> Signatures:
        """Fit to the source."""
        normal = Normal.of(config, problem)
        symptoms = normal.symptoms(problem.source.x)
        seen = Seen.of(symptoms, problem.source.y, jax.nn.sigmoid(normal.alarm(symptoms)), len(problem.classes))
        return cls._taught(normal, seen, problem.attributes, config)

    @classmethod
    def _taught(cls, normal: Normal, seen: Seen, attributes: Attributes, config: Config) -> Signatures:
        signatures, expected = learn_signatures(seen.profiles, attributes)
        misses = 1 - (_unit(expected, 1e-9) * _unit(seen.profiles, 1e-9)).sum(1)
        miss = jnp.maximum(jnp.mean(misses, where=attributes.teachers), 0.02)
        likeness = jnp.mean(jnp.diag(_likeness(expected, seen.profiles, len(normal.limits))), where=attributes.teachers)
        faults = _seen_faults(normal, attributes)
        between = seen.squares(seen.prototypes.reshape(-1, seen.prototypes.shape[2]))
        rivals = faults & ~jnp.eye(len(faults), dtype=bool)
        gaps = jnp.where(rivals[:, None], between.reshape(len(faults), PROTOTYPES, -1), jnp.inf).min(2).mean(1)
        gap = jnp.mean(gaps + seen.scatter, where=faults)
        reach = jnp.asarray(config.reach, jnp.float32)
        return cls(normal, seen, attributes, signatures, miss, likeness, gap, reach, config.among)

    @property
    def config(self) -> Config:
        """The settings that outlast the training."""
        return Config(among=self.among, reach=float(self.reach))

    def redescribed(self, config: Config, attributes: Attributes) -> Signatures:
        """The same seen faults under other descriptions."""
        seen = jax.tree.map(lambda leaf: lengthened(leaf, len(attributes.matrix)), self.seen)
        return self._taught(self.normal, seen, attributes, config)

    def predict(self, x: Array) -> Prediction:
        symptoms = self.normal.symptoms(x)
        found, expected = profile(symptoms), _design(self.attributes) @ self.signatures
        fits = _unit(found, 1e-9) @ _unit(expected, 1e-9).T / self.miss
        unseen = self.attributes.candidates("unseen")
        described = among_candidates(SHARPNESS * fits, unseen)
        likeness = _likeness(found, expected, symptoms.shape[1]).max(1, where=unseen, initial=-1)
        unlike = (1 - likeness) / (1 - LIKE_ENOUGH * jnp.maximum(self.likeness, 0))
        if self.among == "unseen":
            return Prediction(described, unlike)

        faults = _seen_faults(self.normal, self.attributes)
        squares = self.seen.squares(pattern(symptoms)) + 1e-6
        known = among_candidates(-SHARPNESS * jnp.log(squares), faults)
        reach = jnp.maximum(self.reach * self.gap, 2 * self.seen.scatter) + 1e-6
        beyond = (squares / reach).min(1, where=faults, initial=jnp.inf)
        best_new, best_old = (fits.max(1, where=part, initial=0) for part in (unseen, self.attributes.teachers))
        unlike = jnp.where(self.attributes.seen.all(), jnp.inf, unlike)
        new = jax.nn.sigmoid(SHARPNESS * (jnp.log(beyond) + PULL * jnp.clip(best_new - best_old, -4, 4)))
        new = (new * jax.nn.sigmoid(50 * (1 - unlike)))[:, None]
        probabilities, novelty = new * described + (1 - new) * known, jnp.minimum(beyond / FRINGE, unlike)

        alarm = self.normal.alarm(symptoms)
        if self.normal.number is None:  # An example with no symptom can only be a seen fault that seldom has any.
            hidden = (faults & (self.seen.shows < 0.5))[probabilities.argmax(1)]
            calm = jnp.where(hidden, 0, jnp.exp(-alarm / ALARM_SHARPNESS))
            return Prediction(probabilities, jnp.maximum(novelty, calm))
        probabilities = (
            (jax.nn.sigmoid(alarm)[:, None] * probabilities).at[:, self.normal.number].set(jax.nn.sigmoid(-alarm))
        )
        return Prediction(probabilities, jnp.minimum(novelty, jnp.exp(alarm / ALARM_SHARPNESS)))

    def explain(self, x: np.ndarray, verdict: int) -> dict[str, Any]:
        """An attribute's support is the cosine between its signature and what sets the examples' profile apart."""
        state = jax.device_get(self)
        usual = state.seen.profiles[state.attributes.teachers].mean(0)
        apart = _unit(profile(state.normal.symptoms(x), np).mean(0) - usual, 1e-9, np)
        return state.attributes.evidence(verdict, _unit(state.signatures[:-1], 1e-9, np) @ apart)
