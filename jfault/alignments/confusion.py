"""An alignment that looks at the target's probabilities alone."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from jfault.alignments.base import Alignment, Batch
from jfault.ops.losses import certainty


class MinimumClassConfusion(Alignment):
    """The mean share of a class's row of P' W P that lies off the diagonal (Jin, Wang, Long and Wang, 2020).

    P is the target's softmax at that ``temperature``, and W weighs each row by 1 + exp(-entropy).
    """

    name: ClassVar[str] = "confusion"

    temperature: float = 2.5

    def loss(self, params: PyTree, batch: Batch) -> tuple[Array, dict[str, Array]]:
        logits = jnp.split(batch.logits, 2)[1] / self.temperature
        probabilities = jax.nn.softmax(logits)
        confusion = probabilities.T * certainty(logits) @ probabilities
        value = 1 - (jnp.diag(confusion) / jnp.maximum(confusion.sum(1), 1e-12)).mean()
        return value, {self.name: value}
