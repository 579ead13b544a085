"""DenseNet's last layers, which a library fine-tunes on the maps that the frozen trunk has made."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import PyTree

from jfault.nets.contract import in_batches
from jfault.nets.densenet import Tail
from jfault.nets.densenet_weights import Weights
from jfault.registry import register


@register("jfault.densenet-tail")
class TunedTail(struct.PyTreeNode):
    """DenseNet's last layers, as what fine-tuning added to the ImageNet weights, which are thus never saved."""

    weights: Weights = struct.field(pytree_node=False)
    changes: PyTree

    def apply(self, maps: Array) -> PyTree:
        """The named activations of `Tail` for one batch."""
        return Tail().apply({"params": jax.tree.map(jnp.add, self.weights.load()["tail"], self.changes)}, maps)

    def features(self, maps: Array) -> Array:
        """The 1,920 signed features of any number of windows."""
        return in_batches(lambda batch: self.apply(batch)["features"], maps, 32)


class SoftmaxNet(struct.PyTreeNode):
    """The tail with the head that it is trained through, a 1 x 1 convolution, which commutes with the pooling."""

    tail: TunedTail
    kernel: Array
    bias: Array

    def logits(self, maps: Array) -> Array:
        """For any number of windows."""
        return in_batches(lambda batch: self.tail.apply(batch)["pooled"], maps, 32) @ self.kernel + self.bias
