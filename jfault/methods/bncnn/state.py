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
from jfault.ops.reach import ENOUGH, Reach

# Label smoothing flattens the probabilities; scaling the logits by 1 + this times the smoothing about undoes that.
SHARPENING = 3.0
# A few labelled recordings show one speed and load, so the territory of a class is made this much wider.
LEEWAY = 1.1
# What is added to the logit of ``normal``, against the distance of the furthest variable in units of its limit.
DISTANCES, LEANINGS = (0.0, 1.1, 2.0, 6.0), (38.0, 0.0, 0.0, -40.0)


class Monitor(Classifier):
    """A classifier of a plant's rows that also watches the control limits.

    A network tells faint faults from normal operation by the accidents of its few training runs. So a row well within
    the limits leans to ``normal``, and one far outside them cannot be normal. ``prototypes`` holds each class's mean
    example, which a later fine-tuning rehearses when it has no other.
    """

    territory: Reach  # type: ignore[assignment]
    prototypes: Any = None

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
    source, target, classes = problem.source, problem.target, len(problem.classes)
    x, labels = jnp.concatenate([source.x, target.x]), jnp.concatenate([source.y, target.y])
    in_target = jnp.arange(len(x)) >= len(source.x)
    old = problem.init.territory if problem.init and config.inherit else None
    if not config.limits:
        territory = Territory.around(activations(net, variables, x, "features")[0], labels, in_target, classes)
        territory = territory.replace(radii=LEEWAY * territory.radii)
        if isinstance(old, Territory):
            territory = jax.tree.map(lambda *parts: jnp.concatenate(parts), territory, old)
        return Classifier(net, variables, territory)
    normal = jnp.array([name == NORMAL for name in problem.classes], jnp.float32)
    reach, members = Reach.around(x, labels, in_target, normal), jax.nn.one_hot(labels, classes, dtype=jnp.float32)
    if isinstance(old, Reach):
        excess = jnp.pad(old.excess, ((0, classes - len(old.excess)), (0, 0)))
        measured = (members @ normal).sum() >= ENOUGH
        reach = Reach(jnp.where(measured, reach.limits, old.limits), jnp.maximum(reach.excess, excess), normal)
    return Monitor(net, variables, reach, jnp.tensordot(members / jnp.maximum(members.sum(0), 1), x, (0, 0)))
