"""What an alignment sees and gives, and the wrappers that make one from a function or a Flax module."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from flax import linen as nn, struct
from jaxtyping import Array, Float, Int, PyTree

from jfault.errors import UsageError
from jfault.ops.losses import layer_weights
from jfault.training.settings import static


class Batch(NamedTuple):
    """What an alignment sees of a step. The first half of the rows is the source's, and the second the target's.

    Attributes:
        layers: the activations to align, flattened, by name.
        labels: the source's labels and the target's pseudo labels, with -1 where there is none.
        progress: the share of the steps that is done.
        key: randomness for this step.
    """

    layers: dict[str, Float[Array, "n d"]]
    logits: Float[Array, "n classes"]
    labels: Int[Array, " n"]
    progress: Array
    key: Array

    @property
    def probabilities(self) -> Float[Array, "n classes"]:
        return nn.softmax(self.logits)


class Alignment(struct.PyTreeNode):
    """The base of all alignments. Numeric fields of a subclass are settings, and can be swept.

    Most define only ``__call__(source, target)``. One that needs labels or parameters defines `distance` in its place,
    and one that treats the layers together defines `loss`.

    Attributes:
        dynamic: whether the layers are weighted by FTNN's kappa, which lowers those that lie far apart, or equally.
    """

    name: ClassVar[str] = "alignment"

    dynamic: bool = struct.field(pytree_node=False, default=False, kw_only=True)

    def __call__(self, source: Float[Array, "n d"], target: Float[Array, "n d"]) -> Array:
        """How far apart one layer's features of the two domains are."""
        raise NotImplementedError

    def init(self, batch: Batch) -> PyTree:
        """Parameters of its own, which are trained along with the network's."""
        return {}

    def distance(self, params: PyTree, batch: Batch, layer: str) -> Array:
        """The loss at one layer."""
        return self(*jnp.split(batch.layers[layer], 2))

    def loss(self, params: PyTree, batch: Batch) -> tuple[Array, dict[str, Array]]:
        """The weighted sum over the layers, and metrics for the history: ``<name>/<layer>`` and ``kappa/<layer>``."""
        gaps = jnp.stack([self.distance(params, batch, layer) for layer in batch.layers])
        if gaps.ndim != 1:
            raise UsageError(f"an alignment must return one number, not an array of shape {gaps.shape[1:]}")
        weights = layer_weights(gaps) if self.dynamic else jnp.ones_like(gaps)
        shown = {self.name: gaps} | ({"kappa": weights} if self.dynamic else {})
        metrics = {f"{name}/{layer}": shown[name][i] for name in shown for i, layer in enumerate(batch.layers)}
        return weights @ gaps, metrics


class Function(Alignment):
    """Any function of the source's and the target's features."""

    function: Callable[[Array, Array], Array] = static()

    def __call__(self, source: Array, target: Array) -> Array:
        return self.function(source, target)


class Learnt(Alignment):
    """A Flax module whose ``__call__(source, target)`` is the loss. Each layer gets parameters of its own."""

    module: nn.Module = static()

    def init(self, batch: Batch) -> PyTree:
        made = {layer: self.module.init(batch.key, *jnp.split(rows, 2)) for layer, rows in batch.layers.items()}
        if any(variables.keys() - {"params"} for variables in made.values()):
            raise UsageError("an alignment's module may have parameters, but no batch norm or other running state")
        return made

    def distance(self, params: PyTree, batch: Batch, layer: str) -> Array:
        return jnp.asarray(self.module.apply(params[layer], *jnp.split(batch.layers[layer], 2), rngs=batch.key))


def as_alignment(given: object) -> Alignment | None:
    """An `Alignment` from one, from a Flax module or from a function."""
    if given is None or isinstance(given, Alignment):
        return given
    if isinstance(given, type) or not callable(given):
        raise UsageError(f"an alignment is an object such as Coral(), or a function of two arrays, not {given!r}")
    return Learnt(given) if isinstance(given, nn.Module) else Function(given)
