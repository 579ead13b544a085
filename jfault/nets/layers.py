"""Convolution and pooling in the one form that is fast on a CPU and under ``vmap``.

Activations are channels x length x **batch**. With the batch innermost, every shift, pooling and elementwise step works
on long contiguous runs, and a convolution is one matrix product; ``lax.conv`` is several times slower on a CPU and
slows down under ``vmap``. A long signal with few channels is also *folded*: with ``phases`` P, row ``p * channels + c``
at position ``n`` is channel ``c`` at time ``n * P + p``. That copies each activation fewer times, and turns pooling
into a maximum of whole rows.
"""

from __future__ import annotations

from functools import partial

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float


def fold(x: Float[Array, "batch length"], phases: int) -> Float[Array, "phases n batch"]:
    """One-channel signals in the folded form. Samples that do not fill the last position are dropped."""
    n = x.shape[1] // phases
    return x[:, : n * phases].reshape(len(x), n, phases).T


class Conv1d(nn.Module):
    """Cross-correlation without padding, with a kernel of width x channels x features as in ``nn.Conv``."""

    features: int
    width: int
    phases: int = 1
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "rows n batch"]) -> Float[Array, "new_rows new_n batch"]:
        rows, n, batch = x.shape
        shape = (self.width, rows // self.phases, self.features)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape, jnp.float32)
        reach = -(-(self.phases + self.width - 1) // self.phases)
        slack = reach * self.phases - self.width
        banded = jnp.stack([jnp.pad(kernel, ((p, slack - p), (0, 0), (0, 0))) for p in range(self.phases)], axis=2)
        n -= reach - 1
        patches = jnp.concatenate([x[:, shift : shift + n].reshape(rows, -1) for shift in range(reach)])
        y = banded.reshape(reach * rows, -1).T @ patches
        if self.use_bias:
            bias = self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32)
            y += jnp.tile(bias, self.phases)[:, None]
        return y.reshape(-1, n, batch)


def _neighbours(x: Array, channels: int) -> tuple[Array, Array]:
    pairs = x.reshape(-1, 2, channels, x[0].size)
    return pairs[:, 0], pairs[:, 1]


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def max_pool(x: Float[Array, "rows n batch"], channels: int) -> Float[Array, "half_rows n batch"]:
    """Max pooling by 2 of a folded signal with an even number of phases, which it halves."""
    return jnp.maximum(*_neighbours(x, channels)).reshape(-1, *x.shape[1:])


def _max_pool_backward(channels: int, x: Array, g: Array) -> tuple[Array]:
    """The gradient goes to the first of equal values, which takes one pass where sharing it would take several."""
    even, odd = _neighbours(x, channels)
    g = g.reshape(even.shape)
    first = even >= odd
    return (jnp.stack([jnp.where(first, g, 0), jnp.where(first, 0, g)], axis=1).reshape(x.shape),)


max_pool.defvjp(lambda x, channels: (max_pool(x, channels), x), _max_pool_backward)
