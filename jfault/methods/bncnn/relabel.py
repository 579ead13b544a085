"""Labels for the target's unlabelled examples, from the network that the labelled ones have trained."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array

from jfault.methods.base import UNLABELLED, Problem
from jfault.methods.bncnn.config import Config
from jfault.methods.classifier import Classifier, activations
from jfault.ops.novelty import Territory

NEIGHBOURS = 12
# The novelty from which a window is unlike the labelled classes.
APART = 0.9


def pooled(values: Array, group: Array, reach: int) -> Array:
    """The mean over the examples of the same recording that lie within ``reach`` places. ``group`` is sorted."""
    place = jnp.arange(len(group), dtype=jnp.int32)
    start = jnp.maximum(jnp.searchsorted(group, group).astype(jnp.int32), place - reach)
    stop = jnp.minimum(jnp.searchsorted(group, group, side="right").astype(jnp.int32), place + reach + 1)
    totals = jnp.pad(jnp.cumsum(values, axis=0), ((1, 0), (0, 0)))
    return (totals[stop] - totals[start]) / (stop - start).astype(values.dtype)[:, None]


def relabel(state: Classifier, config: Config, problem: Problem) -> Array:
    """The target's labels, with the gaps filled where a row's neighbours, or a recording's windows, agree.

    A network that has seen some classes on the target and one only elsewhere takes the machine for a mark of those
    classes. So a vibration recording that is unlike all the labelled ones chooses among the classes that have no label.
    """
    target, classes = problem.target, len(problem.classes)
    if config.per_row:
        p, novelty = state.predict(target.x)
        p = pooled(jnp.where(novelty[:, None] > 1, 0, p), target.group, NEIGHBOURS)
    else:
        logits, features = activations(state.net, state.variables, target.x, "logits", "features")
        labelled = (target.y[:, None] == jnp.arange(classes, dtype=target.y.dtype)).any(0)
        known = Territory.around(features, target.y, jnp.zeros(len(features), bool), classes)
        outside = (known.novelty(features) > APART).astype(jnp.float32)[:, None]
        apart = (pooled(outside, target.group, len(features)) > 0.5) & labelled.any()
        p = jnp.where(apart & labelled, 0, jax.nn.softmax(jnp.where(apart & labelled, -1e4, logits)))
        p = pooled(p, target.group, len(features))
    guess = jnp.where(p.max(1) > jnp.asarray(config.confidence, jnp.float32), p.argmax(1), UNLABELLED)
    return jnp.where(target.y < 0, guess.astype(target.y.dtype), target.y)
