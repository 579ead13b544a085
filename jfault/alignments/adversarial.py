"""Alignments in which a discriminator learns to tell the domains apart, and the network learns to defeat it."""

from __future__ import annotations

from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import ArrayLike
from jaxtyping import Array, PyTree

from jfault.alignments.base import Alignment, Batch
from jfault.ops.losses import certainty
from jfault.training.settings import static


def reverse_gradient(x: Array, strength: ArrayLike = 1.0) -> Array:
    """``x`` with its gradient times ``-strength``, so that the network learns to defeat whatever reads it."""
    still = jax.lax.stop_gradient(x)
    return still + strength * (still - x)


class DANN(Alignment):
    """The cross-entropy of a discriminator of the domains, behind a gradient reversal (Ganin et al., JMLR 17, 2016).

    Attributes:
        ramp: the reversal's strength is 2 / (1 + exp(-ramp progress)) - 1.
        hidden: the width of the discriminator's one hidden layer.
    """

    name: ClassVar[str] = "discriminator"

    ramp: float = 10.0
    hidden: int = static(64, least=1)

    @property
    def _discriminator(self) -> nn.Module:
        return nn.Sequential([nn.Dense(self.hidden), nn.relu, nn.Dense(1)])

    def inputs(self, batch: Batch, layer: str) -> Array:
        """What the discriminator reads."""
        return batch.layers[layer]

    def weights(self, batch: Batch) -> Array | float:
        """Of the rows in the loss."""
        return 1.0

    def init(self, batch: Batch) -> PyTree:
        return {layer: self._discriminator.init(batch.key, self.inputs(batch, layer)) for layer in batch.layers}

    def distance(self, params: PyTree, batch: Batch, layer: str) -> Array:
        import optax

        rows = reverse_gradient(self.inputs(batch, layer), jnp.tanh(self.ramp * batch.progress / 2))
        logits = jnp.ravel(jnp.asarray(self._discriminator.apply(params[layer], rows)))
        in_target = jnp.repeat(jnp.arange(2, dtype=logits.dtype), len(rows) // 2)
        return (self.weights(batch) * optax.sigmoid_binary_cross_entropy(logits, in_target)).mean()


class CDAN(DANN):
    """DANN on the outer product of features and probabilities (Long, Cao, Wang and Jordan, 2018).

    No gradient flows through the probabilities.

    Attributes:
        by_certainty: whether each domain's rows are weighted by 1 + exp(-entropy), which is the paper's CDAN+E.
    """

    by_certainty: bool = static(True)

    def inputs(self, batch: Batch, layer: str) -> Array:
        products = jax.lax.stop_gradient(batch.probabilities)[:, :, None] * batch.layers[layer][:, None]
        return products.reshape(len(products), -1)

    def weights(self, batch: Batch) -> Array | float:
        return jnp.concatenate([certainty(half) for half in jnp.split(batch.logits, 2)]) if self.by_certainty else 1.0
