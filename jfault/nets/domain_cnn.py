"""The domain-shared CNN of FTNN."""

from __future__ import annotations

import math

import jax.numpy as jnp
from flax import linen as nn
from flax.core import FrozenDict
from jaxtyping import Array, Float

from jfault.errors import UsageError
from jfault.nets.layers import Conv1d, fold
from jfault.ops import tricks
from jfault.registry import register

SHORTEST_EXAMPLE = 16


@register("jfault.domain-cnn")
class DomainCNN(nn.Module):
    """Two convolutions, each with ReLU and max pooling by 2, then two dense layers.

    The activations ``C1``, ``C2``, ``F1`` and ``F2`` have one flat row per example. ``features``, in which novelty is
    measured, is the mean of ``F1`` over each of ``regions`` stretches of the input: 1 suits a waveform, where the
    place of an impact means nothing, and many suit a spectrum. Unlike ``F2`` it keeps what no known class depends on.
    """

    classes: int
    channels: int = 20
    hidden: int = 256
    regions: int = 1

    # Numbered as the like layers of the BN-CNN are, so that the same depth freezes the convolutions of both.
    depths = FrozenDict[str, int](C1=1, C2=4, F2=8, head=11)

    @nn.compact
    def __call__(self, x: Float[Array, "batch ..."], train: bool = False) -> dict[str, Array]:
        if x[0].size < SHORTEST_EXAMPLE:
            raise UsageError(f"FTNN's convolutions need examples of {SHORTEST_EXAMPLE} values or more; try bncnn")
        batch = len(x)
        x = fold(x.reshape(batch, -1), 4)
        # The linear MMD compares the quarters of a batch, and its gradient vectorises only if they are an axis.
        x = x.reshape(*x.shape[:2], math.gcd(batch, 4), -1)
        c1 = tricks.relu(Conv1d(self.channels, 5, phases=4, name="C1")(x))
        pooled = tricks.max_pool(c1, self.channels)
        c2 = tricks.relu(tricks.stored(Conv1d(self.channels, 5, phases=2, name="C2")(pooled)))
        f1 = tricks.stored(tricks.max_pool(c2, self.channels))
        flat = {name: a.reshape(-1, batch).T for name, a in (("C1", c1), ("C2", c2), ("F1", f1))}
        f2 = tricks.relu(nn.Dense(self.hidden, name="F2")(flat["F1"]))
        regions = min(self.regions, f1.shape[1])
        means = f1[:, : f1.shape[1] // regions * regions].reshape(self.channels * regions, -1, batch).mean(1)
        return flat | {"F2": f2, "features": jnp.transpose(means), "logits": nn.Dense(self.classes, name="head")(f2)}
