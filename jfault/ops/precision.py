"""The precision in which things are worked out, so that every kind of device gives the same answers."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import jax
import numpy as np
from jaxtyping import PyTree


def full_precision() -> AbstractContextManager[object]:
    """A context in which a TPU or a GPU does not round the factors of matrix products to 8 or 11 bits.

    Only the steps of a training run outside it, since their noise averages out and their speed matters.
    """
    return jax.default_matmul_precision("highest")


def _is_wide(tree: PyTree) -> bool:
    return any(isinstance(leaf, np.ndarray | jax.Array) and leaf.dtype == np.float64 for leaf in jax.tree.leaves(tree))


def devices_for(tree: PyTree) -> Sequence[jax.Device]:
    """This host's devices that can work on it. A TPU has no true float64, so that goes to the CPU."""
    return jax.local_devices(backend="cpu" if jax.default_backend() == "tpu" and _is_wide(tree) else None)


@contextmanager
def precision_of(tree: PyTree) -> Iterator[None]:
    """A context with float64 on, and a device that has it, if ``tree`` holds such an array. Nothing global changes."""
    if not _is_wide(tree):
        yield
        return
    with jax.enable_x64(True), jax.default_device(devices_for(tree)[0] if jax.default_backend() == "tpu" else None):
        yield
