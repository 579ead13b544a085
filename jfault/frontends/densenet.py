"""The front end of the paper's fuzzy clustering: waveform images, passed once through the frozen part of DenseNet."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import jax
import numpy as np
from jax import Array
from jaxtyping import PyTree

from jfault.data.recording import Recording
from jfault.frontends.image import Image
from jfault.nets.densenet import Trunk
from jfault.nets.densenet_weights import MEAN, SPREAD, Weights
from jfault.registry import register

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
def _trunk(blocks: tuple[int, ...], params: PyTree, ink: Array) -> PyTree:
    """Black lines on white, normalised as ImageNet's pictures were."""
    return Trunk(blocks).apply({"params": params}, (1 - ink[..., None] - MEAN) / SPREAD)


@register("jfault.densenet-maps")
@dataclass(frozen=True)
class TrunkMaps(Image):
    """The ``image`` front end followed by the frozen part of DenseNet: windows x 7 x 7 x 1,888."""

    weights: Weights = field(default_factory=Weights)

    def __call__(self, recording: Recording) -> np.ndarray:
        params = self.weights.load()["trunk"]
        return over_images(partial(_trunk, self.weights.blocks, params), super().__call__(recording))
