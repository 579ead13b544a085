"""Losses, and the weights that join them."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def cross_entropy(logits: Float[Array, "n classes"], labels: Int[Array, " n"], smoothing: float = 0.0) -> Array:
    """The mean cross-entropy over all rows, to which a row with a negative label adds nothing."""
    targets = jax.nn.one_hot(labels, logits.shape[1], dtype=logits.dtype)
    targets += smoothing * (targets.mean(1, keepdims=True) - targets)
    return -(targets * jax.nn.log_softmax(logits)).sum(1).mean()


def layer_weights(discrepancies: Float[Array, " layers"]) -> Float[Array, " layers"]:
    """FTNN's dynamic weights, 1 - D_l / sum(D) with D clipped at 0, through which no gradient flows.

    They are 1 when every D is 0, and for a single layer, which the formula would switch off.
    """
    clipped = jnp.maximum(jax.lax.stop_gradient(discrepancies), 0)
    total = clipped.sum()
    return 1 - clipped / jnp.where(total > 0, total, 1) if len(clipped) > 1 else jnp.ones_like(clipped)
