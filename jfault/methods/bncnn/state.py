"""From a trained network to the state that is saved: its alarm threshold, and what counts as unknown."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn

from jfault.data.recording import NORMAL
from jfault.methods.base import Problem
from jfault.methods.bncnn.config import Config
from jfault.methods.classifier import Classifier, activations

# Label smoothing flattens the probabilities; scaling the logits by 1 + this times the smoothing about undoes that.
SHARPENING = 3.0


def calibrated(net: nn.Module, variables: Any, config: Config, problem: Problem) -> Any:
    """The variables, with ``normal`` favoured until at most ``false_alarms`` of the healthy examples raise an alarm."""
    head = variables["params"]["head"]
    if NORMAL in problem.classes and config.per_row:
        normal = problem.classes.index(NORMAL)
        margins = []
        for examples in (problem.target, problem.source):
            if len(examples.x):
                (logits,) = activations(net, variables, examples.x, "logits")
                margin = jnp.delete(logits, normal, axis=1).max(1) - logits[:, normal]
                level = 1 - jnp.asarray(config.false_alarms, jnp.float32)
                margins.append(jnp.nanquantile(jnp.where(examples.y == normal, margin, jnp.nan), level))
        shift = jnp.nan_to_num(jnp.where(jnp.isnan(margins[0]), margins[-1], margins[0]))
        head = head | {"bias": head["bias"].at[normal].add(jnp.maximum(shift, 0) * (level > 0).astype(jnp.float32))}
    gain = 1 + SHARPENING * jnp.asarray(config.smoothing, jnp.float32)
    return variables | {"params": variables["params"] | {"head": jax.tree.map(lambda w: gain * w, head)}}


def conclude(net: nn.Module, variables: Any, config: Config, problem: Problem) -> Classifier:
    return Classifier.of(net, calibrated(net, variables, config, problem), problem)
