"""Random distortions of training examples."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

RIPPLES = 8


def distort(key: Array, x: Float[Array, "n length"], stretch: float, ripple: float) -> Float[Array, "n length"]:
    """Stretch each row by up to ``stretch``, and give it a smooth random gain of about ``ripple``.

    On a spectrum the first is a change of speed and the second a change of the path from the fault to the sensor.
    """
    n, length = x.shape
    for_stretch, for_gain = jax.random.split(key)
    axis = jnp.arange(length, dtype=x.dtype)
    places = jnp.minimum(axis * (1 + stretch * jax.random.uniform(for_stretch, (n, 1), x.dtype, -1, 1)), length - 1)
    left = jnp.minimum(places.astype(jnp.int32), length - 2)
    lower, upper = (jnp.take_along_axis(x, left + i, axis=1, mode="clip") for i in (0, 1))
    x = lower + (places - left.astype(x.dtype)) * (upper - lower)
    waves = jnp.cos(jnp.pi * jnp.arange(1, RIPPLES + 1, dtype=x.dtype)[:, None] * axis / length)
    gain = jnp.exp(ripple * (2 / RIPPLES) ** 0.5 * jax.random.normal(for_gain, (n, RIPPLES), x.dtype) @ waves)
    floor = x.min(1, keepdims=True)
    return jax.nn.standardize((x - floor) * gain, axis=1)
