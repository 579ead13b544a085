"""Entropic optimal transport by Sinkhorn's iteration, with fixed shares or with soft capacities."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float


def balanced_plan(costs: Float[Array, "n m"], blur: ArrayLike, rounds: int) -> Float[Array, "n m"]:
    """The plan P that minimises sum(P costs) - blur entropy(P), whose rows sum to 1 / n and whose columns to 1 / m."""

    def scale(_: Array, logs: Array) -> Array:
        return jax.nn.log_softmax(jax.nn.log_softmax(logs, axis=0), axis=1)

    return jnp.exp(jax.lax.fori_loop(0, rounds, scale, -costs / blur)) / len(costs)


def priced_plan(
    costs: Float[Array, "n m"],
    masses: Float[Array, " n"],
    capacities: Float[Array, " m"],
    prices: Float[Array, " m"],
    *,
    highest: ArrayLike,
    outside: ArrayLike,
    blur: ArrayLike,
    rounds: int,
) -> tuple[Float[Array, "n m+1"], Float[Array, " m"]]:
    """Unbalanced transport: each row's shares of the columns and, last, of staying out; and the columns' new prices.

    A column may stay empty. Mass beyond its capacity pays ``highest`` on top of its cost, and mass that goes nowhere
    pays ``outside``. Each round raises the price of a column that is over its capacity and lowers the others'.
    """

    def shares(prices: Array) -> Array:
        return jax.nn.softmax(-jnp.column_stack([costs + prices, jnp.full(len(costs), outside, costs.dtype)]) / blur)

    def reprice(_: Array, prices: Array) -> Array:
        loads = (masses[:, None] * shares(prices)[:, :-1]).sum(0)
        return jnp.clip(prices + blur * jnp.log((loads + 1e-30) / capacities), 0, highest)

    prices = jax.lax.fori_loop(0, rounds, reprice, prices)
    return shares(prices), prices
