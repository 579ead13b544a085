"""From labelled examples to a library: its space, its references and where its classes end."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array

from jfault.methods.base import UNLABELLED
from jfault.methods.fuzzy.config import Config
from jfault.methods.fuzzy.densenet import TunedTail
from jfault.methods.fuzzy.library import Library, Space, by_class, features_of
from jfault.ops import similarity

FOLDS = 4
COVERED = 0.95
# A library of one class has no gap to measure, and assumes one of this many drifts.
LONE_GAP = 1.5
_LLOYD_STEPS = 5


def _progress(labels: Array, classes: int) -> Array:
    """How far through its class's examples each example comes, in [0, 1)."""
    members = jax.nn.one_hot(labels, classes)
    return (members * (jnp.cumsum(members, 0) - 0.5) / jnp.maximum(members.sum(0), 1)).sum(1)


def _means(points: Array, slots: Array, count: int) -> tuple[Array, Array]:
    """The mean of the points in each slot, and whether it has any. A negative slot is none."""
    sizes = jax.ops.segment_sum(jnp.ones(len(points), points.dtype), slots, count)
    return jax.ops.segment_sum(points, slots, count) / jnp.maximum(sizes, 1)[:, None], sizes > 0


def _space(config: Config, features: Array, labels: Array, classes: int) -> Space:
    shift = features.mean(0, where=(labels >= 0)[:, None])
    scale = jnp.ones_like(shift)
    if config.scaling == "range":
        shift, scale = similarity.unit_range(features, labels >= 0)
    rotation = None
    if config.scaling == "whitened":
        residuals = features - _means(features, labels, classes)[0][labels]
        rotation = similarity.whitening(jnp.where((labels >= 0)[:, None], residuals, 0), config.shrinkage)
    return Space(shift, scale, rotation, config.manhattan)


def _references(config: Config, points: Array, labels: Array, groups: Array, classes: int) -> tuple[Array, Array]:
    """The k-means centres of each class, started from consecutive stretches of its examples, and their labels."""
    most = config.references
    members = jax.nn.one_hot(labels, classes, dtype=jnp.int32)
    starts = ((groups != jnp.roll(groups, 1)) | (labels != jnp.roll(labels, 1))).astype(jnp.int32)
    wanted = jnp.clip(jnp.maximum(members.sum(0) // config.examples_each, starts @ members), 1, most)
    stretch = (_progress(labels, classes) * wanted[labels].astype(jnp.float32)).astype(labels.dtype)
    slots = jnp.where(labels < 0, UNLABELLED, labels * most + stretch)
    owners = jnp.arange(classes * most, dtype=labels.dtype) // most

    def lloyd(_: Array, slots: Array) -> Array:
        centres, filled = _means(points, slots, len(owners))
        distances = jnp.where(filled & (owners == labels[:, None]), similarity.distances(points, centres), jnp.inf)
        return jnp.where(labels < 0, UNLABELLED, distances.argmin(1).astype(slots.dtype))

    centres, filled = _means(points, jax.lax.fori_loop(0, _LLOYD_STEPS * (most > 1), lloyd, slots), len(owners))
    return centres, jnp.where(filled, owners, UNLABELLED)


def _spreads(config: Config, features: Array, labels: Array, groups: Array, classes: int, fixed: Space | None) -> Array:
    """For each class, the distance from its references within which most of its held-out examples lie.

    The folds are consecutive stretches of a class, so whole recordings where it has several. The whitening is learnt
    again without each fold, because it pulls the examples that it has seen closer than new ones will be.
    """
    folds = (_progress(labels, classes) * FOLDS).astype(jnp.int32)

    def held_out(fold: Array) -> Array:
        kept = jnp.where(folds == fold, UNLABELLED, labels)
        space = fixed or _space(config, features, kept, classes)
        points = space.place(features)
        references, owners = _references(config, points, kept, groups, classes)
        own = jnp.where(owners == labels[:, None], space.distances(points, references), jnp.inf).min(1)
        return jnp.where(folds == fold, own, 0)

    distances = jax.lax.map(held_out, jnp.arange(FOLDS, dtype=jnp.int32)).sum(0)
    measured = (labels == jnp.arange(classes, dtype=labels.dtype)[:, None]) & jnp.isfinite(distances)
    return jnp.nan_to_num(jnp.nanquantile(jnp.where(measured, distances, jnp.nan), COVERED, axis=1))


def _gaps(space: Space, references: Array, labels: Array, classes: int) -> Array:
    """For each class, the distance from its references to the nearest reference of another."""
    between = by_class(by_class(space.distances(references, references), labels, classes).T, labels, classes)
    return jnp.where(jnp.eye(classes, dtype=bool), jnp.inf, between).min(1)


def _reach(config: Config, gaps: Array) -> Array:
    """What every class covers. A few recordings understate how a class varies, so the gaps between classes set it."""
    gap = jnp.nan_to_num(jnp.nanmedian(jnp.where(jnp.isfinite(gaps), gaps, jnp.nan)), nan=LONE_GAP * config.drift)
    reach = config.share * gap
    return jnp.maximum(jnp.where(config.drift > 0, jnp.sqrt(reach * config.drift), reach), 1e-6)


def build(
    config: Config, tail: TunedTail | None, x: Array, labels: Array, groups: Array, classes: int, old: Library | None
) -> Library:
    """The library of some examples, or ``old`` with their references added and its space left as it is."""
    features = features_of(tail, x)
    space = old.space if old else _space(config, features, labels, classes)
    references, owners = _references(config, space.place(features), labels, groups, classes)
    fixed = space if old or space.rotation is None else None
    spreads = config.margin * _spreads(config, features, labels, groups, classes, fixed)
    if old:
        references, owners = jnp.concatenate([old.references, references]), jnp.concatenate([old.labels, owners])
        spreads = jnp.maximum(old.spreads, spreads)
    gaps = _gaps(space, references, owners, classes)
    watch = None
    if any(config.watched) and config.scaling == "none":
        watch = jnp.zeros(features.shape[1], jnp.float32).at[slice(*config.watched)].set(1 / config.rise)
    reach, sharpness = _reach(config, gaps), jnp.float32(config.sharpness)
    return Library(tail, space, references, owners, spreads, gaps, reach, watch, sharpness)
