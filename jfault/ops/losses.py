"""Losses, and the weights that join them."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def cross_entropy(
    logits: Float[Array, "n classes"], labels: Int[Array, " n"], smoothing: float = 0.0, present: Array | None = None
) -> Array:
    """The mean cross-entropy over all rows, to which a row with a negative label adds nothing.

    A class that is not ``present`` in the data has to be beaten, but is not itself unlearnt.
    """
    import optax

    targets = jax.nn.one_hot(labels, logits.shape[1], dtype=logits.dtype)
    even: Array | float = 1 / logits.shape[1]
    if present is not None:
        logits = jnp.where(present, logits, jax.lax.stop_gradient(logits))
        even = jnp.where(present, 1 / jnp.maximum(present.sum(dtype=logits.dtype), 1), 0)
    targets += smoothing * (even * targets.sum(1, keepdims=True) - targets)
    return optax.softmax_cross_entropy(logits, targets).mean()


def entropy(logits: Float[Array, "... classes"]) -> Array:
    """That of each row's softmax, in nats."""
    return -(jax.nn.softmax(logits) * jax.nn.log_softmax(logits)).sum(-1)


def certainty(logits: Float[Array, "n classes"]) -> Float[Array, " n"]:
    """Weights in proportion to 1 + exp(-entropy), with a mean of 1, through which no gradient flows."""
    weights = 1 + jnp.exp(-entropy(jax.lax.stop_gradient(logits)))
    return weights / weights.mean()


def layer_weights(discrepancies: Float[Array, " layers"]) -> Float[Array, " layers"]:
    """FTNN's dynamic weights, 1 - D_l / sum(D) with D clipped at 0, through which no gradient flows.

    They are 1 when every D is 0, and for a single layer, which the formula would switch off.
    """
    clipped = jnp.maximum(jax.lax.stop_gradient(discrepancies), 0)
    total = clipped.sum()
    return 1 - clipped / jnp.where(total > 0, total, 1) if len(clipped) > 1 else jnp.ones_like(clipped)
