"""The state of every method that ends in a trained network, so that each can start from another's."""

from __future__ import annotations

from typing import Self

import jax
import jax.numpy as jnp
from flax import linen as nn, struct
from jax import Array
from jaxtyping import Float, PyTree

from jfault.methods.base import Prediction, Problem, State, Values
from jfault.nets.contract import activations
from jfault.ops import groups
from jfault.ops.distances import distances, novelty
from jfault.registry import register
from jfault.training.settings import learnt, static


class Boundary(struct.PyTreeNode):
    """The part of a classifier that says where its classes end, and so what is ``unknown``."""

    def fit(self, problem: Problem, features: Array, labels: Array) -> Self:
        """Drawn around the problem's joined examples that have a label, and around all that it covers already."""
        raise NotImplementedError

    def apply(self, x: Array, features: Array, logits: Array) -> tuple[Array, Array]:
        """The logits, which it may correct, and each example's novelty."""
        raise NotImplementedError


@register("jfault.spheres")
class Spheres(Boundary):
    """A sphere in the network's features for each class in each domain. One with radius 0 is absent.

    Attributes:
        spreads: a radius is at least this many times the root-mean-square distance of the members from their centre.
        share_of_gap: it is also at least this share of the way to the next class, as few examples understate a spread.
    """

    spreads: float = static(2.5)
    share_of_gap: float = static(0.6)
    centres: Float[Array, "spheres d"] = learnt()
    radii: Float[Array, " spheres"] = learnt()

    def fit(self, problem: Problem, features: Array, labels: Array) -> Self:
        classes = len(problem.classes)
        sphere = jnp.where(labels < 0, -1, labels + classes * problem.in_target.astype(labels.dtype))
        counts, centres = groups.sizes(sphere, 2 * classes), groups.means(features, sphere, 2 * classes)
        scatter = groups.sizes(sphere, 2 * classes, ((features - centres[sphere]) ** 2).sum(1))
        owner = jnp.arange(2 * classes) % classes
        rivals = (owner[:, None] != owner) & (counts > 0)
        gap = jnp.where(rivals.any(1), jnp.where(rivals, distances(centres, centres), jnp.inf).min(1), 0)
        radii = jnp.maximum(self.spreads * jnp.sqrt(scatter / jnp.maximum(counts - 1, 1)), self.share_of_gap * gap)
        new = self.replace(centres=centres, radii=jnp.where(counts > 0, jnp.maximum(radii, 1e-6), 0))
        return new if self.radii is None else jax.tree.map(lambda *parts: jnp.concatenate(parts), new, self)

    def apply(self, x: Array, features: Array, logits: Array) -> tuple[Array, Array]:
        return logits, novelty((distances(features, self.centres), self.radii)).min(1)


@register("jfault.classifier")
class Classifier(State):
    """A network, its variables and the boundary of its classes.

    Attributes:
        gain: the logits are multiplied by it.
        prototypes: each class's mean example, if it is kept for a later fine-tuning to rehearse.
    """

    net: nn.Module = struct.field(pytree_node=False)
    variables: PyTree
    boundary: Boundary
    gain: Values = 1.0
    prototypes: Values = None

    def activations(self, x: Array, *names: str) -> tuple[Array, ...]:
        """The network's activations of those names, each as one flat row per example."""
        return activations(self.net, self.variables, x, *names)

    def predict(self, x: Array) -> Prediction:
        logits, features = self.activations(x, "logits", "features")
        logits, distance = self.boundary.apply(x, features, self.gain * logits)
        return Prediction(jax.nn.softmax(logits), distance)

    def embed(self, x: Array) -> Array:
        return self.activations(x, "features")[0]
