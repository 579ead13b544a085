"""Which examples a stage trains on, and how often."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jfault.data.recording import NORMAL
from jfault.methods.base import Problem
from jfault.methods.bncnn.config import Config
from jfault.ops.augment import distort
from jfault.ops.fading import fade, room_to_fade, unsettle

STRETCH, RIPPLE = 0.04, 0.2


class Diet(NamedTuple):
    """Over the source's examples and then the target's: labels, and the cumulative chances of being drawn.

    ``healthy`` is the same for the normal examples that supply the noise of a faded fault. Per class, ``present`` says
    whether it has any example, and ``strength`` how much its examples are distorted.
    """

    labels: Array
    chances: Array
    healthy: Array
    present: Array
    strength: Array


def diet(config: Config, problem: Problem, source_labels: Array, target_labels: Array) -> Diet:
    """Every class is drawn equally often, ``normal`` apart. An example with a negative label is never drawn."""
    classes = len(problem.classes)
    source, target = (
        jax.nn.one_hot(labels, classes, dtype=jnp.float32).sum(0) for labels in (source_labels, target_labels)
    )
    natural = target / jnp.maximum(source + target, 1)
    share = jnp.where(target > 0, jnp.maximum(natural, jnp.asarray(config.target_share, jnp.float32)), 0)
    is_normal = jnp.array([name == NORMAL for name in problem.classes])

    def cumulative(weights: Array, share: Array) -> Array:
        each = [(weights * (1 - share) / jnp.maximum(source, 1))[source_labels]]
        each += [(weights * share / jnp.maximum(target, 1))[target_labels]]
        return jnp.cumsum(jnp.where(labels < 0, 0, jnp.concatenate(each)))

    labels = jnp.concatenate([source_labels, target_labels])
    weights = jnp.where(is_normal, jnp.asarray(config.normal_weight, jnp.float32), 1)
    strength = jnp.full(classes, config.distortion, jnp.float32)
    if config.augment == "plant":
        strength *= room_to_fade(jnp.concatenate([problem.source.x, problem.target.x]), labels, classes)
    healthy = cumulative(is_normal.astype(jnp.float32), share)
    return Diet(labels, cumulative(weights, share), healthy, source + target > 0, strength)


def _pick(key: Array, chances: Array, count: int) -> Array:
    """Indices drawn with replacement, among which none has a chance of 0."""
    places = (1 - jax.random.uniform(key, (count,), jnp.float32)) * chances[-1]
    return jnp.searchsorted(chances, places, method="scan_unrolled")


def _examples(problem: Problem, index: Array) -> Array:
    source, target = jnp.asarray(problem.source.x), jnp.asarray(problem.target.x)
    if not len(source) or not len(target):
        return (source if len(source) else target).take(index, axis=0, mode="clip")
    in_source = (index < len(source)).reshape(-1, *[1] * (source.ndim - 1))
    return jnp.where(in_source, source.take(index, 0, mode="clip"), target.take(index - len(source), 0, mode="clip"))


def draw(key: Array, config: Config, problem: Problem, menu: Diet) -> tuple[Array, Array]:
    """A batch of examples and their labels."""
    for_index, for_noise, for_distortion = jax.random.split(key, 3) if config.augment != "none" else (key,) * 3
    index = _pick(for_index, menu.chances, config.batch)
    x, labels = _examples(problem, index), menu.labels[index]
    if config.augment == "plant":
        noise = jnp.where(menu.healthy[-1] > 0, _examples(problem, _pick(for_noise, menu.healthy, config.batch)), 0)
        keys = jax.random.split(for_distortion)
        x = fade(keys[0], x, noise, menu.strength[labels]) + unsettle(keys[1], noise, config.unrest)
    elif config.augment == "spectrum":
        x = distort(for_distortion, x, STRETCH * config.distortion, RIPPLE * config.distortion)
    return x, labels
