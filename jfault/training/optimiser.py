"""Adam with the learning rate as an argument of the step, so that a sweep can vary it."""

from __future__ import annotations

from typing import Any

import jax
import optax

_ADAM = optax.scale_by_adam()
adam_init = _ADAM.init


def adam_step(params: Any, moments: Any, gradient: Any, rate: Any) -> tuple[Any, Any]:
    """The parameters and Adam's moments after one step."""
    with jax.numpy_dtype_promotion("standard"):  # Optax raises a float to the power of its integer count.
        direction, moments = _ADAM.update(gradient, moments)
    # This changes nothing, but makes every update wait for the whole gradient. XLA can then overwrite the weights in
    # place, where it would otherwise copy them for the rest of the backward pass to read.
    rate = rate + sum(0 * leaf.ravel()[0] for leaf in jax.tree.leaves(gradient))
    return jax.tree.map(lambda p, d: p - rate * d, params, direction), moments
