"""The same process fault as it might look on another plant."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

FADE = 0.4
JITTER = 0.15
# Classes whose mean deviations have a cosine above this are taken for one fault at different sizes.
SAME_DIRECTION = 0.9


def sizes(x: Float[Array, "n variables features"]) -> Float[Array, "n variables"]:
    """How far each variable is from normal operation: the largest of its features."""
    return jnp.abs(x).max(2)


def room_to_fade(x: Float[Array, "n variables features"], labels: Int[Array, " n"], classes: int) -> Array:
    """Per class 1, or 0 if another class differs from it mainly in size, which fading would then wipe out."""
    totals = jax.nn.one_hot(labels, classes, dtype=x.dtype).T @ x.reshape(len(x), -1)
    directions = totals / jnp.maximum(jnp.linalg.norm(totals, axis=1, keepdims=True), 1e-12)
    alike = (directions @ directions.T > SAME_DIRECTION) & ~jnp.eye(classes, dtype=bool)
    return 1 - alike.any(1).astype(x.dtype)


def unsettle(key: Array, healthy: Float[Array, "n variables features"], amount: Array | float) -> Array:
    """Variation to add to examples: the healthy ones' own, with a random sign and size for each variable.

    A record of normal operation understates how much a plant wanders. Without this a network knows each training run
    by its small offsets, and takes any new offset for a fault.
    """
    return amount * jax.random.uniform(key, (*healthy.shape[:2], 1), healthy.dtype, -1, 1) * jnp.roll(healthy, 1, 0)


def fade(
    key: Array,
    x: Float[Array, "n variables features"],
    healthy: Float[Array, "n variables features"],
    strength: Float[Array, " n"],
) -> Float[Array, "n variables features"]:
    """Weaken each example at random, and most of all the variables that its fault moves least.

    Those are the side effects, which depend on the operating point. What is taken away is replaced by as much of a
    ``healthy`` example as keeps the noise of normal operation the same. A strength of 0 changes nothing.
    """
    draws = jax.random.uniform(key, (len(x), x.shape[1] + 2), x.dtype)
    whole, focus, each, strength = draws[:, :1], draws[:, 1:2], draws[:, 2:], strength[:, None]
    size = sizes(x) + 1e-6
    gain = (1 - FADE * strength * whole) * (1 + JITTER * strength * (2 * each - 1))
    gain *= jnp.exp(strength * focus * jnp.log(size / size.max(1, keepdims=True)))
    return gain[..., None] * x + jnp.sqrt(jnp.maximum(1 - gain**2, 0))[..., None] * healthy
