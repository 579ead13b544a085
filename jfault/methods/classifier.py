"""The state of every method that ends in a trained network, so that each can start from another's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax import struct
from jax import Array

from jfault.errors import InputError
from jfault.methods.base import Prediction, Problem
from jfault.ops.novelty import Territory

# How many times the median novelty of the unlabelled examples makes one of them a stray.
STRAY = 1.5


def in_batches(function: Callable[[Array], Any], x: Array, size: int = 128) -> Any:
    """``function(x)``, for a function that treats examples apart, with the memory of one batch."""
    if len(x) <= size:
        return function(x)
    padded = jnp.pad(x, [(0, -len(x) % size)] + [(0, 0)] * (x.ndim - 1), mode="edge")
    parts = jax.lax.map(function, padded.reshape(-1, size, *x.shape[1:]))
    return jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:])[: len(x)], parts)


class Classifier(struct.PyTreeNode):
    """A network, its variables and the territory of its classes.

    ``net.apply(variables, x)`` evaluates without changing any variable and returns named activations, among them
    ``logits`` and ``features``, the space in which novelty is measured.
    """

    net: nn.Module = struct.field(pytree_node=False)
    variables: Any
    territory: Territory

    @classmethod
    def of(cls, net: nn.Module, variables: Any, problem: Problem) -> Classifier:
        """Mark out the territory on the problem's examples, the unlabelled ones by their predicted class.

        An unlabelled example that lies outside the labelled classes, and much further out than the others, is more
        likely a new fault than a shifted old one. It is left out, so that it stays ``unknown``.
        """
        x = jnp.concatenate([problem.source.x, problem.target.x])
        y = jnp.concatenate([problem.source.y, problem.target.y])
        logits, features = activations(net, variables, x, "logits", "features")
        in_target = jnp.arange(len(x)) >= len(problem.source.x)
        novelty = Territory.around(features, y, in_target, len(problem.classes)).novelty(features)
        stray = novelty > jnp.maximum(STRAY * jnp.nanmedian(jnp.where(y < 0, novelty, jnp.nan)), 1)
        labels = jnp.where((y < 0) & ~stray, logits.argmax(1).astype(y.dtype), y)
        return cls(net, variables, Territory.around(features, labels, in_target, len(problem.classes)))

    def predict(self, x: Array) -> Prediction:
        logits, features = activations(self.net, self.variables, x, "logits", "features")
        return Prediction(jax.nn.softmax(logits), self.territory.novelty(features))


def activations(net: nn.Module, variables: Any, x: Array, *names: str) -> tuple[Array, ...]:
    """Some of a network's named activations, for any number of examples."""

    def chosen(batch: Array) -> tuple[Array, ...]:
        every: Any = net.apply(variables, batch)
        return tuple(every[name] for name in names)

    return in_batches(chosen, x)


def with_classes(state: Any, old: Sequence[str], new: Sequence[str]) -> Classifier:
    """A saved classifier as the start of a training for the classes ``new``.

    The network has a field ``classes``, their number, and a last dense layer called ``head``. A class that the
    classifier knows keeps its weights there, and the others start from 0. The territory is the old one.
    """
    if not isinstance(state, Classifier):
        raise InputError("--init needs a model that holds a network: an ftnn or bncnn model, or pretrained")
    carried = np.array([[was == name for name in new] for was in old], np.float32)
    params = state.variables["params"]
    head = {name: np.asarray(weights) @ carried for name, weights in params["head"].items()}
    variables = state.variables | {"params": params | {"head": head}}
    return state.replace(net=state.net.clone(classes=len(new)), variables=variables)
