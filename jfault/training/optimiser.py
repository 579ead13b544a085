"""Adam with the learning rate as an argument of the step, so that a sweep can vary it."""

from __future__ import annotations

from typing import Any

import jax
import optax

from jfault.ops import tricks

_ADAM = optax.scale_by_adam()
adam_init = _ADAM.init


def adam_step(params: Any, moments: Any, gradient: Any, rate: Any) -> tuple[Any, Any]:
    """The parameters and Adam's moments after one step."""
    with jax.numpy_dtype_promotion("standard"):  # Optax raises a float to the power of its integer count.
        direction, moments = _ADAM.update(gradient, moments)
    rate = tricks.after(rate, gradient)
    return jax.tree.map(lambda p, d: p - rate * d, params, direction), moments
