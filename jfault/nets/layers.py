"""Convolution and pooling in the one form that is fast on a CPU and under ``vmap``.

Activations are channels x length x **batch**. With the batch innermost, every shift, pooling and elementwise step works
on long contiguous runs, and a convolution is one matrix product; ``lax.conv`` is several times slower on a CPU and
slows down under ``vmap``. A long signal with few channels is also *folded*: with ``phases`` P, row ``p * channels + c``
at position ``n`` is channel ``c`` at time ``n * P + p``. That copies each activation fewer times, and turns pooling
into a maximum of whole rows.
"""

from __future__ import annotations

from functools import partial, reduce

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

# Arrays up to this size are not worth sharing out over threads.
SMALL = 2**16


def fold(x: Float[Array, "batch length"], phases: int) -> Float[Array, "phases n batch"]:
    """One-channel signals in the folded form. Samples that do not fill the last position are dropped."""
    n = x.shape[1] // phases
    return x[:, : n * phases].reshape(len(x), n, phases).T


def _stacked(blocks: list[Array]) -> Array:
    """Their concatenation. A CPU concatenates on one thread, so large blocks are padded and added."""
    if blocks[0].size <= SMALL:
        return jnp.concatenate(blocks)
    rows, rest = len(blocks[0]), [(0, 0)] * (blocks[0].ndim - 1)
    return reduce(
        jnp.add, [jnp.pad(b, [(i * rows, (len(blocks) - 1 - i) * rows), *rest]) for i, b in enumerate(blocks)]
    )


class Conv1d(nn.Module):
    """Cross-correlation without padding, with a kernel of width x channels x features as in ``nn.Conv``."""

    features: int
    width: int
    phases: int = 1
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "rows n *batch"]) -> Float[Array, "new_rows new_n *batch"]:
        rows, n, *batch = x.shape
        shape = (self.width, rows // self.phases, self.features)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape, jnp.float32)
        reach = -(-(self.phases + self.width - 1) // self.phases)
        new_rows, new_n = self.phases * self.features, n - reach + 1
        # Output phase p is the kernel shifted by p, in a band that is ``reach`` positions wide.
        taps, slack = kernel.reshape(-1, self.features).T, reach * self.phases - self.width
        shifted = [jnp.pad(taps, ((0, 0), (p * shape[1], (slack - p) * shape[1]))) for p in range(self.phases)]
        band = jnp.concatenate(shifted)
        # Either the input or the output is held ``reach`` times over: whichever has fewer rows.
        if rows < new_rows or (rows == new_rows and x.size <= SMALL):
            y = band @ _stacked([x[:, i : i + new_n] for i in range(reach)]).reshape(reach * rows, -1)
        else:
            parts = jnp.concatenate(jnp.split(band, reach, axis=1)) @ x.reshape(rows, -1)
            blocks = jnp.unstack(parts.reshape(reach, new_rows, n, -1))
            y = reduce(jnp.add, [block[:, i : i + new_n] for i, block in enumerate(blocks)])
        y = y.reshape(new_rows, new_n, *batch)
        if self.use_bias:
            bias = self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32)
            y += jnp.tile(bias, self.phases).reshape(-1, *(1,) * (y.ndim - 1))
        return y


@jax.custom_jvp
def relu(x: Array) -> Array:
    """ReLU as a selection: one instruction on a CPU, where a maximum that minds NaN is several. NaN still passes."""
    return jnp.where(x < 0, 0, x)


relu.defjvps(lambda tangent, y, x: jnp.where(x > 0, tangent, 0))


@jax.custom_vjp
def stored(x: Array) -> Array:
    """``x``, worked out once, and likewise its gradient.

    XLA repeats cheap arithmetic in every consumer, however much memory that reads, and on a CPU it drops optimisation
    barriers before it fuses. It does not repeat a division, so this divides by a 1 that it cannot see through.
    """
    return x / jnp.where(jnp.isnan(x), x, 1)


stored.defvjp(lambda x: (stored(x), None), lambda _, g: (stored(g),))


def _pairs(x: Array, channels: int) -> Array:
    return x.reshape(-1, 2, channels, *x.shape[1:])


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def max_pool(x: Float[Array, "rows n *batch"], channels: int) -> Float[Array, "half_rows n *batch"]:
    """Max pooling by 2 of a folded signal with an even number of phases, which it halves."""
    pairs = _pairs(x, channels)
    return jnp.where(pairs[:, 0] >= pairs[:, 1], pairs[:, 0], pairs[:, 1]).reshape(-1, *x.shape[1:])


def _max_pool_backward(channels: int, x: Array, g: Array) -> tuple[Array]:
    """The gradient goes to the first of equal values. Made of broadcasts alone, this fuses into one vectorised pass."""
    pairs = _pairs(x, channels)
    won = (pairs[:, :1] >= pairs[:, 1:]) == (jax.lax.broadcasted_iota(jnp.int32, pairs.shape, 1) == 0)
    return (jnp.where(won, g.reshape(pairs[:, :1].shape), 0).reshape(x.shape),)


max_pool.defvjp(lambda x, channels: (max_pool(x, channels), x), _max_pool_backward)
