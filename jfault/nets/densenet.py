"""DenseNet-201 (Huang, Liu, van der Maaten and Weinberger, CVPR 2017), split where fine-tuning begins.

Images and maps are batch x height x width x channels. Batch normalisation always uses ImageNet's running statistics, so
each norm is a scale and a bias.
"""

import itertools

import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import Array, lax

BLOCKS = (6, 12, 48, 32)
STEM = 64
GROWTH = 32
BOTTLENECK = 128


class Norm(nn.Module):
    """A batch norm with its statistics folded in."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        return x * scale + self.param("bias", nn.initializers.zeros, x.shape[-1:])


def _pointwise(features: int, name: str) -> nn.Module:
    return nn.Dense(features, use_bias=False, kernel_init=nn.initializers.he_normal(), name=name)


class DenseLayer(nn.Module):
    """The `GROWTH` new channels that a layer adds to maps of that height and width, given as pixels x channels."""

    height: int
    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = _pointwise(BOTTLENECK, "conv1")(nn.relu(Norm(name="norm1")(x)))
        # The 3 x 3 convolution is one product for all nine taps, then a sum of shifted slices. With only 32 outputs,
        # that beats both XLA's convolution and a matrix of patches.
        pixels, margin = len(x), self.width + 1
        x = jnp.pad(nn.relu(Norm(name="norm2")(x)), ((margin, margin), (0, 0)))
        taps = _pointwise(9 * GROWTH, "conv2")(x)
        row, column = np.divmod(np.arange(pixels)[:, None] % (self.height * self.width), self.width)
        new = jnp.zeros((pixels, GROWTH), x.dtype)
        for tap, (i, j) in enumerate(itertools.product((-1, 0, 1), repeat=2)):
            inside = (row + i >= 0) & (row + i < self.height) & (column + j >= 0) & (column + j < self.width)
            start = margin + i * self.width + j
            new += taps[start : start + pixels, tap * GROWTH : (tap + 1) * GROWTH] * inside.astype(x.dtype)
        return new


class Transition(nn.Module):
    """Halves the channels and the size. Pooling commutes with the convolution, and going first saves 3/4 of it."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = nn.relu(Norm(name="norm")(x[:, : x.shape[1] // 2 * 2, : x.shape[2] // 2 * 2]))
        pooled = (x[:, ::2, ::2] + x[:, ::2, 1::2] + x[:, 1::2, ::2] + x[:, 1::2, 1::2]) / 4
        return _pointwise(x.shape[-1] // 2, "conv")(pooled)


def _max_pool(x: Array) -> Array:
    """3 x 3 with stride 2 and padding 1, one axis at a time: several times faster than XLA's window on a CPU."""
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=-jnp.inf)
    x = jnp.maximum(jnp.maximum(x[:, :-2:2], x[:, 1:-1:2]), x[:, 2::2])
    return jnp.maximum(jnp.maximum(x[:, :, :-2:2], x[:, :, 1:-1:2]), x[:, :, 2::2])


class Trunk(nn.Module):
    """All but the last dense layer: normalised RGB images to maps of 1/32 their size, with 1,888 channels."""

    blocks: tuple[int, ...] = BLOCKS

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = nn.Conv(STEM, (7, 7), strides=2, padding=3, use_bias=False, name="conv0")(x)
        x = _max_pool(nn.relu(Norm(name="norm0")(x)))
        for block, layers in enumerate(self.blocks, 1):
            last = block == len(self.blocks)
            batch, height, width, filled = x.shape
            # A block works on pixels x channels, the one shape whose passes XLA vectorises well on a CPU.
            first = x.reshape(-1, filled)
            x = lax.dynamic_update_slice_in_dim(jnp.zeros((len(first), filled + (layers - last) * GROWTH)), first, 0, 1)
            for layer in range(1, layers - last + 1):
                new = DenseLayer(height, width, name=f"denseblock{block}_denselayer{layer}")(x[:, :filled])
                x = lax.dynamic_update_slice_in_dim(x, new, filled, 1)
                filled += GROWTH
            x = x.reshape(batch, height, width, filled)
            if not last:
                x = Transition(name=f"transition{block}")(x)
        return x


class Tail(nn.Module):
    """The last dense layer, the final norm and global average pooling.

    ``features`` is pooled before the final ReLU, and so is signed; ``pooled``, after it, is what a head reads.
    """

    @nn.compact
    def __call__(self, maps: Array) -> dict[str, Array]:
        batch, height, width, channels = maps.shape
        x = maps.reshape(-1, channels)
        x = jnp.concatenate([x, DenseLayer(height, width, name="layer")(x)], 1).reshape(batch, height * width, -1)
        x = Norm(name="norm")(x)
        return {"features": x.mean(1), "pooled": nn.relu(x).mean(1)}
