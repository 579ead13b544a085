"""Means of groups of rows, and k-means within classes. A row whose group is negative belongs to none."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jfault.ops.distances import distances


def sizes(groups: Int[Array, " n"], count: int, weights: Array | None = None) -> Float[Array, " count"]:
    """The number of rows in each of ``count`` groups, or the sum of their weights."""
    return jax.ops.segment_sum(jnp.ones(len(groups), jnp.float32) if weights is None else weights, groups, count)


def means(values: Float[Array, "n ..."], groups: Int[Array, " n"], count: int, weights: Array | None = None) -> Array:
    """The mean row of each group, which is 0 for an empty one."""
    totals = jax.ops.segment_sum(values if weights is None else (values.T * weights).T, groups, count)
    return (totals.T / jnp.maximum(sizes(groups, count, weights), 1e-9).astype(totals.dtype)).T


def progress(labels: Int[Array, " n"], classes: int, weights: Array | None = None) -> Float[Array, " n"]:
    """How far through its class's rows each row comes, in [0, 1)."""
    members = jax.nn.one_hot(labels, classes, dtype=jnp.float32)
    shares = members if weights is None else members * weights[:, None]
    return (members * (jnp.cumsum(shares, 0) - shares / 2) / jnp.maximum(shares.sum(0), 1e-9)).sum(1)


def kmeans(
    points: Float[Array, "n d"], labels: Array, wanted: Array, most: int, rounds: int, weights: Array | None = None
) -> tuple[Float[Array, "centres d"], Int[Array, " n"]]:
    """``wanted[c]`` centres of each class c, in the rows from ``c * most`` on, and the row of each point's centre.

    They start from consecutive stretches of a class's points, so no randomness is needed.
    """
    stretch = progress(labels, len(wanted), weights) * wanted[labels].astype(jnp.float32)
    slots = jnp.where(labels < 0, -1, labels * most + stretch.astype(labels.dtype))
    owners = jnp.arange(len(wanted) * most, dtype=labels.dtype) // most

    def lloyd(_: Array, slots: Array) -> Array:
        allowed = (sizes(slots, len(owners)) > 0) & (owners == labels[:, None])
        nearest = jnp.where(allowed, distances(points, means(points, slots, len(owners), weights)), jnp.inf).argmin(1)
        return jnp.where(labels < 0, -1, nearest.astype(slots.dtype))

    slots = jax.lax.fori_loop(0, rounds * (most > 1), lloyd, slots)
    return means(points, slots, len(owners), weights), slots


def moving_means(values: Float[Array, "n d"], groups: Int[Array, " n"], reach: int) -> Float[Array, "n d"]:
    """For each row, the mean over the rows of its group that lie within ``reach`` places. ``groups`` is sorted."""
    place = jnp.arange(len(groups), dtype=jnp.int32)
    start = jnp.maximum(jnp.searchsorted(groups, groups).astype(jnp.int32), place - reach)
    stop = jnp.minimum(jnp.searchsorted(groups, groups, side="right").astype(jnp.int32), place + reach + 1)
    totals = jnp.pad(jnp.cumsum(values, axis=0), ((1, 0), (0, 0)))
    return (totals[stop] - totals[start]) / (stop - start).astype(values.dtype)[:, None]
