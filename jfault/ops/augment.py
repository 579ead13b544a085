"""Random distortions of training examples."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

RIPPLES = 8


def distort(key: Array, x: Float[Array, "n length"], stretch: float, ripple: float) -> Float[Array, "n length"]:
    """Stretch each row by up to ``stretch``, and add a smooth random curve of about ``ripple``.

    On a log spectrum these are a change of speed, and of the path from the fault to the sensor.
    """
    n, length = x.shape
    for_stretch, for_ripple = jax.random.split(key)
    axis = jnp.arange(length, dtype=x.dtype)
    places = jnp.minimum(axis * (1 + stretch * jax.random.uniform(for_stretch, (n, 1), x.dtype, -1, 1)), length - 1)
    left = jnp.minimum(places.astype(jnp.int32), length - 2)
    lower, upper = (jnp.take_along_axis(x, left + i, axis=1, mode="clip") for i in (0, 1))
    x = lower + (places - left.astype(x.dtype)) * (upper - lower)
    waves = jnp.cos(jnp.pi * jnp.arange(1, RIPPLES + 1, dtype=x.dtype)[:, None] * axis / length)
    heights = ripple * (2 / RIPPLES) ** 0.5 * jax.random.normal(for_ripple, (n, RIPPLES), x.dtype)
    return jax.nn.standardize(x + heights @ waves, axis=1)
