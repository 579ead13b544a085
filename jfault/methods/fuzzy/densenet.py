"""The paper's features: DenseNet-201 on waveform images, with the frozen part run once and the rest fine-tuned."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jfault.data.recording import Recording
from jfault.frontends.image import Image
from jfault.methods.classifier import in_batches
from jfault.nets.densenet import Tail, Trunk
from jfault.nets.densenet_weights import MEAN, SPREAD, Weights

# The trunk is compiled for one batch size. On a CPU, a small batch keeps its activations in the cache.
CPU_BATCH = 2
ACCELERATOR_BATCH = 32


def over_images(function: Callable[[np.ndarray], Array], images: np.ndarray) -> np.ndarray:
    """A compiled network's result for any number of images.

    Two batches are in flight at a time, so that one's matrix products fill the gaps in the other's.
    """
    size = CPU_BATCH if jax.default_backend() == "cpu" else ACCELERATOR_BATCH
    padded = np.pad(images, [(0, -len(images) % size)] + [(0, 0)] * (images.ndim - 1))
    batches = padded.reshape(-1, size, *images.shape[1:])
    # The first call compiles, and two threads would each do that.
    first = function(batches[0])
    with ThreadPoolExecutor(2) as pool:
        rest = list(pool.map(lambda batch: np.asarray(function(batch)), batches[1:]))
    return np.concatenate([first, *rest])[: len(images)]


@partial(jax.jit, static_argnums=0)
def _trunk(blocks: tuple[int, ...], params: Any, ink: Array) -> Any:
    """Black lines on white, normalised as ImageNet's pictures were."""
    return Trunk(blocks).apply({"params": params}, (1 - ink[..., None] - MEAN) / SPREAD)


@dataclass(frozen=True)
class TrunkMaps(Image):
    """The ``image`` front end followed by the frozen part of DenseNet: windows x 7 x 7 x 1,888."""

    weights: Weights = field(default_factory=Weights)

    def __call__(self, recording: Recording) -> np.ndarray:
        params = self.weights.load()["trunk"]
        return over_images(partial(_trunk, self.weights.blocks, params), super().__call__(recording))


class TunedTail(struct.PyTreeNode):
    """DenseNet's last layers, as what fine-tuning added to the ImageNet weights, which are thus never saved."""

    weights: Weights = struct.field(pytree_node=False)
    changes: Any

    def apply(self, maps: Array) -> Any:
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
