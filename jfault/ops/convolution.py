"""The one place that picks a convolution's form, by its shape and the device.

An accelerator gets its own library's. A CPU gets matrix products, since inside a compiled loop, as every training is,
XLA works out the gradient of its own convolution some twenty times more slowly.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PyTree

# Winograd's F(4, 3): four outputs of a kernel of three from six products, not twelve (Lavin and Gray, CVPR 2016).
_OF_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_OF_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_TO_OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
# With fewer channels than this, its sums cost more than the products that it saves.
WINOGRAD_CHANNELS = 64


def _mixed(matrix: np.ndarray, parts: Sequence[Array]) -> list[Array]:
    return [sum(float(weight) * part for weight, part in zip(row, parts, strict=True) if weight) for row in matrix]  # type: ignore[misc]


def _winograd(x: Float[Array, "batch n channels"], kernel: Float[Array, "3 channels features"]) -> Array:
    """Padded by 1 at each end, for a length that 4 divides."""
    tiles = x.reshape(len(x), -1, 4, x.shape[2])
    before = jnp.pad(tiles[:, :-1, 3], ((0, 0), (1, 0), (0, 0)))
    after = jnp.pad(tiles[:, 1:, 0], ((0, 0), (0, 1), (0, 0)))
    inputs, kernels = _mixed(_OF_INPUT, [before, *jnp.unstack(tiles, axis=2), after]), _mixed(_OF_KERNEL, list(kernel))
    products = [part.reshape(-1, x.shape[2]) @ weights for part, weights in zip(inputs, kernels, strict=True)]
    return jnp.stack(_mixed(_TO_OUTPUT, products), 1).reshape(*x.shape[:2], -1)


def _by_patches(x: Array, kernel: Array, strides: Sequence[int], dilations: Sequence[int]) -> Array:
    """Without padding: each output's inputs side by side, times the kernel as one matrix."""
    sizes = [
        (n - (k - 1) * d - 1) // s + 1
        for n, k, s, d in zip(x.shape[1:-1], kernel.shape, strides, dilations, strict=False)
    ]
    if len(sizes) == 1 and strides[0] > 1 and dilations[0] == 1:
        # A stride's samples count as channels, which makes every slice contiguous.
        reach = -(-len(kernel) // strides[0])
        length = (sizes[0] + reach - 1) * strides[0]
        x = jnp.pad(x, ((0, 0), (0, max(length - x.shape[1], 0)), (0, 0)))[:, :length]
        x = x.reshape(len(x), -1, strides[0] * x.shape[2])
        taps = [min(strides[0], len(kernel) - start * strides[0]) for start in range(reach)]
        pieces = [x[:, start : start + sizes[0], : count * kernel.shape[1]] for start, count in enumerate(taps)]
    else:
        starts = product(*(range(0, k * d, d) for k, d in zip(kernel.shape, dilations, strict=False)))
        pieces = [
            x[:, *(slice(at, at + (n - 1) * s + 1, s) for at, n, s in zip(start, sizes, strides, strict=True))]
            for start in starts
        ]
    matrix = kernel.reshape(-1, kernel.shape[-1])
    return (jnp.concatenate(pieces, -1).reshape(-1, len(matrix)) @ matrix).reshape(len(x), *sizes, -1)


def convolve(
    x: Array, kernel: Array, strides: Sequence[int], padding: str | Sequence[tuple[int, int]], **more: PyTree
) -> Array:
    """``lax.conv_general_dilated`` as Flax calls it, with the channels last."""

    def plain(x: Array, kernel: Array) -> Array:
        return lax.conv_general_dilated(x, kernel, strides, padding, **more)

    dilations = more.get("rhs_dilation") or (1,) * len(strides)
    reach = [(k - 1) * d + 1 for k, d in zip(kernel.shape, dilations, strict=False)]
    pads = lax.padtype_to_pads(x.shape[1:-1], reach, strides, padding) if isinstance(padding, str) else padding
    is_unusual = more.get("feature_group_count", 1) > 1 or max(more.get("lhs_dilation") or (1,)) > 1
    is_empty = any(n + sum(pad) < k for n, pad, k in zip(x.shape[1:], pads, reach, strict=False))
    if is_unusual or is_empty or np.min(pads) < 0:
        return plain(x, kernel)

    def on_cpu(x: Array, kernel: Array) -> Array:
        fits = (kernel.shape[:-2], reach, list(strides), [tuple(pad) for pad in pads]) == ((3,), [3], [1], [(1, 1)])
        if fits and x.shape[1] % 4 == 0 and min(kernel.shape[1:]) >= WINOGRAD_CHANNELS and x.dtype == jnp.float32:
            return _winograd(x, kernel)
        return _by_patches(jnp.pad(x, [(0, 0), *pads, (0, 0)]), kernel, strides, dilations)

    return jax.lax.platform_dependent(x, kernel, cpu=on_cpu, default=plain)
