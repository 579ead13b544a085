"""Distances between rows, and the one meaning of novelty."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Float

AT_ONCE = 16


def squared_distances(x: Float[Array, "n d"], y: Float[Array, "m d"]) -> Float[Array, "n m"]:
    """Squared Euclidean distances, whose gradient is finite everywhere."""
    return jnp.maximum((x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * jnp.matmul(x, y.T, precision="highest"), 0)


def pair_sums(term: Callable[..., Array], x: Float[Array, "n d"], *others: Float[Array, "#m d"]) -> Float[Array, "n m"]:
    """``term(x[:, None], *others).sum(2)``, for an elementwise term that is 0 at 0.

    A CPU would first write out all n x m x d terms, so they are added as they are made, `AT_ONCE` features at a time.
    """

    def add(total: Array, blocks: list[Array]) -> tuple[Array, None]:
        return reduce(jnp.add, [term(own[:, None], *rest) for own, *rest in zip(*blocks, strict=True)], total), None

    padded = (jnp.pad(a, ((0, 0), (0, -a.shape[1] % AT_ONCE))).T for a in (x, *others))
    blocks = [a.reshape(len(a) // AT_ONCE, AT_ONCE, a.shape[1]) for a in padded]
    return lax.scan(add, jnp.zeros((len(x), len(others[0])), x.dtype), blocks)[0]


def distances(x: Float[Array, "n d"], y: Float[Array, "m d"], manhattan: bool = False) -> Float[Array, "n m"]:
    """Euclidean or Manhattan distances, for use outside gradients."""
    if manhattan:
        return pair_sums(lambda a, b: jnp.abs(a - b), x, y)
    return jnp.sqrt(squared_distances(x, y))


def novelty(*tests: tuple[ArrayLike, ArrayLike]) -> Array:
    """An example's distance from its class, in units of how far that class reaches: 0 at its centre, 1 at its edge.

    Above 1 the example is ``unknown``. Each method has its own distance. One that has several gives a pair of distance
    and reach for each, and the largest ratio counts. A class that reaches nowhere is infinitely far.
    """
    ratios = (jnp.where(jnp.asarray(reach) > 0, jnp.divide(distance, reach), jnp.inf) for distance, reach in tests)
    return reduce(jnp.maximum, ratios)
