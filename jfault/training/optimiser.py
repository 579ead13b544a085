"""One step of an Optax optimiser. Optax is imported on first use, since diagnosing needs none of it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
from jaxtyping import PyTree

if TYPE_CHECKING:
    import optax


def descend(optimiser: optax.GradientTransformation, params: PyTree, state: PyTree, gradient: PyTree) -> PyTree:
    """The parameters and the optimiser's state after one step."""
    import optax

    with jax.numpy_dtype_promotion("standard"):  # Optax raises a float to the power of its integer count.
        updates, state = optimiser.update(gradient, state, params)
        return optax.apply_updates(params, updates), state
