"""Convolutions: `Conv` for any network, and a layout that is faster still for one with few channels.

In that layout, activations are channels x length x **batch**. With the batch innermost, every shift, pooling and
elementwise step works on long contiguous runs, and a convolution is one matrix product. A long signal with few
channels is also *folded*: with ``phases`` P, row ``p * channels + c`` at position ``n`` is channel ``c`` at time ``n *
P + p``. That copies each activation fewer times, and turns pooling into a maximum of whole rows.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from jfault.ops import tricks
from jfault.ops.convolution import convolve

# Arrays up to this size stay in a CPU's caches.
SMALL = 2**18


class Conv(nn.Conv):
    """Flax's ``nn.Conv``, with the same options and weights, in the form that suits the shape and the device."""

    conv_general_dilated: Callable[..., Array] | None = convolve


class BatchNorm(nn.BatchNorm):
    """Flax's, with its variables, as one product and one sum, whose gradient takes fewer passes over the activations.

    Of the options it takes only ``use_running_average``, ``axis``, ``momentum`` and ``epsilon``.
    """

    @nn.compact
    def __call__(self, x: Array) -> Array:  # type: ignore[override]
        axis, size = self.axis % x.ndim, x.shape[self.axis]
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, size, jnp.float32)
        running_var = self.variable("batch_stats", "var", jnp.ones, size, jnp.float32)
        mean, var = running_mean.value, running_var.value
        if not self.use_running_average:
            mean = x.mean(tuple(other for other in range(x.ndim) if other != axis))
            var = jnp.maximum(tricks.mean_square(x, axis) - mean**2, 0)
            if not self.is_initializing():
                running_mean.value = self.momentum * running_mean.value + (1 - self.momentum) * mean
                running_var.value = self.momentum * running_var.value + (1 - self.momentum) * var
        gain = self.param("scale", nn.initializers.ones, size, jnp.float32) * jax.lax.rsqrt(var + self.epsilon)
        offset = self.param("bias", nn.initializers.zeros, size, jnp.float32) - mean * gain
        return tricks.scaled(x, gain, offset, axis)


def fold(x: Float[Array, "batch length"], phases: int) -> Float[Array, "phases n batch"]:
    """One-channel signals in the folded form. Samples that do not fill the last position are dropped."""
    n = x.shape[1] // phases
    return tricks.stored(x[:, : n * phases]).reshape(len(x), n, phases).T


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
        bias = None
        if self.use_bias:
            bias = jnp.tile(self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32), self.phases)
        # Either the input or the output is held ``reach`` times over: whichever has fewer rows.
        if rows < new_rows or (rows == new_rows and x.size <= SMALL):
            patches = jnp.concatenate([x[:, i : i + new_n] for i in range(reach)])
            if bias is not None and len(patches) < new_rows and new_rows * x[0].size > SMALL:
                return tricks.biased_product(band, bias, patches)
            y = band @ patches.reshape(reach * rows, -1)
        else:
            parts = jnp.concatenate(jnp.split(band, reach, axis=1)) @ x.reshape(rows, -1)
            blocks = jnp.unstack(parts.reshape(reach, new_rows, n, -1))
            y = reduce(jnp.add, [block[:, i : i + new_n] for i, block in enumerate(blocks)])
        y = y.reshape(new_rows, new_n, *batch)
        return y if bias is None else y + bias.reshape(-1, *(1,) * (y.ndim - 1))


def padded_conv(x: Float[Array, "channels n batch"], features: int, width: int, name: str) -> Array:
    """A convolution with no bias that keeps the length, for use inside a compact module."""
    padded = jnp.pad(x, ((0, 0), ((width - 1) // 2, width // 2), (0, 0)))
    return Conv1d(features, width, use_bias=False, name=name)(padded)


def strided_conv(x: Float[Array, "batch ..."], features: int, width: int, stride: int, name: str) -> Array:
    """A first layer: ``padded_conv`` of one-channel signals at every ``stride``-th sample, which divides ``width``."""
    x = x.reshape(len(x), -1)
    taps = width // stride
    padded = jnp.pad(x, ((0, 0), ((taps - 1) // 2 * stride, taps // 2 * stride + -x.shape[1] % stride)))
    return Conv1d(features, taps, use_bias=False, name=name)(fold(padded, stride))


def batch_norm(x: Float[Array, "channels ..."], train: bool, name: str) -> Array:
    """Of each channel, for use inside a compact module."""
    return BatchNorm(use_running_average=not train, axis=0, momentum=0.9, name=name)(x)


def halved(x: Float[Array, "channels n batch"]) -> Array:
    """Max pooling by 2, unless only one position is left."""
    pairs = x.shape[1] // 2
    return jnp.maximum(x[:, : 2 * pairs : 2], x[:, 1 : 2 * pairs : 2]) if pairs else x
