"""From a trained network to the state that is saved."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from jfault.data.recording import NORMAL
from jfault.methods.base import Prediction, Problem
from jfault.methods.bncnn.config import Config
from jfault.methods.classifier import Classifier, activations
from jfault.ops.novelty import Territory
from jfault.ops.reach import Reach

# Label smoothing flattens the probabilities; scaling the logits by 1 + this times the smoothing about undoes that.
SHARPENING = 3.0
# What is added to the logit of ``normal``, against the distance of the furthest variable in units of its limit.
DISTANCES, LEANINGS = (0.0, 1.1, 2.0, 6.0), (38.0, 0.0, 0.0, -40.0)


class Monitor(Classifier):
    """A classifier of a plant's rows that also watches the control limits.

    A network tells faint faults from normal operation by the accidents of its few training runs. So a row well within
    the limits leans to ``normal``, and one far outside them cannot be normal.
    """

    territory: Reach  # type: ignore[assignment]

    def predict(self, x: Array) -> Prediction:
        (logits,) = activations(self.net, self.variables, x, "logits")
        sizes = self.territory.sizes(x)
        worst = sizes.max(1, keepdims=True)
        logits += self.territory.normal * jnp.interp(worst, *jnp.array([DISTANCES, LEANINGS], jnp.float32))
        return Prediction(jax.nn.softmax(logits), self.territory.novelty(sizes, logits.argmax(1)))


def conclude(net: nn.Module, variables: Any, config: Config, problem: Problem) -> Classifier:
    """The state, whose territory covers the labelled examples and whatever the model that it started from knew."""
    gain, params = 1 + SHARPENING * jnp.asarray(config.smoothing, jnp.float32), variables["params"]
    variables = variables | {"params": params | {"head": jax.tree.map(lambda w: gain * w, params["head"])}}
    source, target, old = problem.source, problem.target, problem.init.territory if problem.init else None
    if not config.limits:
        state = Classifier.of(net, variables, problem)
        if isinstance(old, Territory) and config.inherit:
            both = jax.tree.map(lambda *parts: jnp.concatenate(parts), state.territory, old)
            return state.replace(territory=both)
        return state
    x, labels = jnp.concatenate([source.x, target.x]), jnp.concatenate([source.y, target.y])
    normal = jnp.array([name == NORMAL for name in problem.classes], jnp.float32)
    reach = Reach.around(x, labels, jnp.arange(len(x)) >= len(source.x), normal)
    if isinstance(old, Reach) and config.inherit:
        excess = jnp.pad(old.excess, ((0, len(normal) - len(old.excess)), (0, 0)))
        measured = (jax.nn.one_hot(labels, len(normal), dtype=jnp.float32) @ normal).sum() >= 100
        reach = Reach(jnp.where(measured, reach.limits, old.limits), jnp.maximum(reach.excess, excess), normal)
    return Monitor(net, variables, reach)
