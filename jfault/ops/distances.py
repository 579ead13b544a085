"""Distances between rows, and the one meaning of novelty."""

from __future__ import annotations

from functools import reduce

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float


def squared_distances(x: Float[Array, "n d"], y: Float[Array, "m d"]) -> Float[Array, "n m"]:
    """Squared Euclidean distances, whose gradient is finite everywhere."""
    return jnp.maximum((x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * jnp.matmul(x, y.T, precision="highest"), 0)


def distances(x: Float[Array, "n d"], y: Float[Array, "m d"], manhattan: bool = False) -> Float[Array, "n m"]:
    """Euclidean or Manhattan distances, for use outside gradients."""
    if manhattan:
        return jnp.abs(x[:, None] - y).sum(2)
    return jnp.sqrt(squared_distances(x, y))


def novelty(*tests: tuple[ArrayLike, ArrayLike]) -> Array:
    """An example's distance from its class, in units of how far that class reaches: 0 at its centre, 1 at its edge.

    Above 1 the example is ``unknown``. Each method has its own distance. One that has several gives a pair of distance
    and reach for each, and the largest ratio counts. A class that reaches nowhere is infinitely far.
    """
    ratios = (jnp.where(jnp.asarray(reach) > 0, jnp.divide(distance, reach), jnp.inf) for distance, reach in tests)
    return reduce(jnp.maximum, ratios)
