"""Squared maximum mean discrepancy with Gaussian kernels (Gretton et al., JMLR 13, 2012)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jfault.errors import InputError, one_of
from jfault.ops import tricks

Estimator = Literal["unbiased", "biased", "linear"]
ESTIMATORS = ("unbiased", "biased", "linear")
# At most this many distances are in memory at once.
BLOCK = 2**22


def _median_bandwidth(squares: Array, where: Array) -> Array:
    """The median distance. Where over half of the pairs coincide it is 0, and the largest distance stands in."""
    squares = jax.lax.stop_gradient(squares)
    median = jnp.sqrt(tricks.middle_values(squares, where)).mean()
    return jnp.where(median > 0, median, jnp.sqrt(squares.max()))


def _kernel(squares: Array, bandwidth: ArrayLike) -> Array:
    """The mean over the bandwidths of exp(-d^2 / (2 bandwidth^2)). A floor under them keeps the gradient finite."""
    variances = jnp.maximum(jnp.asarray(bandwidth, squares.dtype).reshape(-1) ** 2, 1e-30)
    return jnp.exp(squares * (-0.5 / variances).reshape(-1, *(1,) * squares.ndim)).mean(0)


def _linear(squares: Float[Array, "4 pairs"], bandwidth: ArrayLike | None) -> Array:
    """From the ring x1, x2, y1, y2, whose four sides are the four terms of the linear-time estimator."""
    k = _kernel(squares, _median_bandwidth(squares, jnp.ones(squares.shape, bool)) if bandwidth is None else bandwidth)
    return (k[0] - k[1] + k[2] - k[3]).mean()


def _kernel_matrix(
    z: Float[Array, "n d"], bandwidth: ArrayLike | None = None, scales: Sequence[float] = (1.0,)
) -> Float[Array, "n n"]:
    """The kernel between all rows, by default at ``scales`` x their median distance, for symmetric weights."""
    n = len(z)
    # Distances do not depend on the origin, but their rounding error does.
    squares = tricks.pair_squares(z - jax.lax.stop_gradient(z[0]))
    if bandwidth is None:
        # The lower rows of the upper triangle, turned round, fill the gap in its upper rows: each pair stands once.
        half = (n + 1) // 2
        row, column = jnp.arange(half)[:, None], jnp.arange(n)
        pairs = jnp.where(column > row, squares[:half], squares[n - half :][::-1, ::-1])
        bandwidth = _median_bandwidth(pairs, (column > row) | ((column < row) & (row < n // 2)))
        bandwidth *= jnp.asarray(scales, squares.dtype)
    return _kernel(squares, bandwidth)


def _over_blocks(z: Array, function: Callable[[Array, Array], Array], start: Array) -> Array:
    """``start`` plus the sum of ``function(row numbers, their squared distances to all rows)`` over blocks of rows.

    The last block runs past the end. The gradient works each block out again, so that it too needs the memory of one.
    """
    size, z = max(BLOCK // len(z), 1), z - jax.lax.stop_gradient(z[0])
    norms = (z * z).sum(1)

    @jax.checkpoint
    def add(total: Array, rows: Array) -> tuple[Array, None]:
        both = norms[rows, None] + norms
        squares = both - 2 * jnp.matmul(z[rows], z.T, precision="highest")
        return total + function(rows[:, None], jnp.where(squares > 8 * jnp.finfo(z.dtype).eps * both, squares, 0)), None

    return jax.lax.scan(add, start, jnp.arange(len(z) + -len(z) % size).reshape(-1, size))[0]


def _median_in_blocks(z: Array) -> Array:
    """As `_median_bandwidth`. Positive floats order as their bits do, so two histograms of 16 bits each find it."""
    z, bins = jax.lax.stop_gradient(z), 2**16

    def at_most(key: Callable[[Array], Array]) -> Array:
        def count(rows: Array, squares: Array) -> Array:
            keys = jnp.where(jnp.arange(len(z)) > rows, key(squares.astype(jnp.float32).view(jnp.int32)), bins)
            return jnp.bincount(keys.ravel(), length=bins).astype(jnp.float32)

        return _over_blocks(z, count, jnp.zeros(bins, jnp.float32)).cumsum()

    coarse = at_most(lambda bits: bits // bins)
    high, top = jnp.searchsorted(coarse, coarse[-1] * jnp.array([0.5, 1], jnp.float32)).astype(jnp.int32)
    fine = at_most(lambda bits: jnp.where(bits // bins == high, bits % bins, bins))
    low = jnp.searchsorted(fine, fine[-1] - (coarse[high] - coarse[-1] / 2)).astype(jnp.int32)
    return jnp.sqrt(jnp.where(high > 0, high * bins + low, top * bins).view(jnp.float32))


def _quadratic(z: Array, n: int, estimator: str, bandwidth: ArrayLike | None) -> Array:
    m, drop, columns = len(z) - n, int(estimator == "unbiased"), jnp.arange(len(z))
    within = jnp.where(columns < n, 1 / (n * (n - drop)), 1 / (m * (m - drop))).astype(z.dtype)

    def weighted(rows: Array, k: Array) -> Array:
        weights = jnp.where((rows < n) == (columns < n), within, -1 / (n * m))
        return (jnp.where(rows < len(z), weights, 0) * jnp.where(rows == columns, 1 - drop, k)).sum()

    if len(z) ** 2 <= BLOCK:
        return weighted(columns[:, None], _kernel_matrix(z, bandwidth))
    width = _median_in_blocks(z) if bandwidth is None else bandwidth
    return _over_blocks(z, lambda rows, squares: weighted(rows, _kernel(squares, width)), jnp.zeros((), z.dtype))


def batch_mmd(batch: Float[Array, "n d"], estimator: Estimator) -> Float[Array, ""]:
    """MMD between the halves of a shuffled training batch, whose size is a multiple of 4, at the median bandwidth.

    The linear form pairs each half's first rows with its last, and reads the batch as the networks lay it out.
    """
    if estimator == "linear":
        return _linear(tricks.ring_squares(batch.T.reshape(batch.shape[1], 4, -1)), None)
    return _quadratic(batch, len(batch) // 2, estimator, None)


def joint_mmd(layers: Sequence[Float[Array, "n _"]], scales: Sequence[float] = (1.0,)) -> Float[Array, ""]:
    """The unbiased MMD between the halves of a batch, with the product of the layers' kernels.

    Each layer's is the mean of Gaussian kernels at ``scales`` times its median distance.
    """
    half = len(layers[0]) // 2
    in_first = np.arange(2 * half) < half
    weights = np.where(in_first[:, None] == in_first, (1 - np.eye(2 * half)) / (half * max(half - 1, 1)), -1 / half**2)
    kernel = reduce(jnp.multiply, [_kernel_matrix(rows, scales=scales) for rows in layers])
    return (weights.astype(kernel.dtype) * kernel).sum()


def class_mmd(batch: Float[Array, "n d"], members: Float[Array, "n classes"]) -> Float[Array, ""]:
    """MMD between the halves of a batch, class by class, weighted by each class's share of the second half.

    ``members`` gives each row's weight in each class. A class that either half lacks is not aligned at all, so rows
    are never pushed towards a class only to match the other half's proportions.
    """
    first, second = jnp.split(members, 2)
    share = jnp.where(first.sum(0) > 0, second.mean(0), 0)
    signed = jnp.concatenate([first / jnp.maximum(first.sum(0), 1e-9), -second / jnp.maximum(second.sum(0), 1e-9)])
    return ((signed * share) @ signed.T * _kernel_matrix(batch)).sum()


@partial(jax.jit, static_argnames="estimator")
def _mmd(x: Array, y: Array, estimator: str, bandwidth: Array | None) -> Array:
    dtype = jnp.float64 if jnp.float64 in (x.dtype, y.dtype) else jnp.float32

    @tricks.in_both_modes
    def value(x: Array, y: Array, bandwidth: Array | None) -> Array:
        if estimator != "linear":
            return _quadratic(jnp.concatenate([x, y]), len(x), estimator, bandwidth)
        pairs = min(len(x), len(y)) // 2
        return _linear(tricks.row_squares(*(a[: 2 * pairs].reshape(pairs, 2, -1) for a in (x, y))), bandwidth)

    x, y = (a.reshape(len(a), -1).astype(dtype) for a in (x, y))
    return value(x, y, None if bandwidth is None else jnp.asarray(bandwidth, dtype))


def mmd(
    x: ArrayLike, y: ArrayLike, estimator: Estimator = "unbiased", bandwidth: ArrayLike | Sequence[float] | None = None
) -> Float[Array, ""]:
    """How far apart two sets of rows are: their squared MMD, with the kernel k = exp(-d^2 / (2 bandwidth^2)).

    MMD^2 = mean k(x, x') + mean k(y, y') - 2 mean k(x, y). It is near 0 for two samples of one distribution. Large sets
    are taken in blocks, so memory grows only with the rows. It works under ``jit``, ``vmap``, ``grad`` and ``jvp``.

    Args:
        x: one example per row; further axes are flattened.
        y: the same, with any number of rows.
        estimator: ``"unbiased"`` leaves out each row's kernel with itself, and so can be negative; ``"biased"`` keeps
            it. ``"linear"`` is the mean of k(x1, x2) + k(y1, y2) - k(x1, y2) - k(x2, y1) over pairs of consecutive
            rows, as far as the smaller set goes: quick, but right only for shuffled rows.
        bandwidth: a number, or several, whose kernels are averaged. By default the median distance over the pairs of
            different rows that the estimator looks at, through which no gradient flows.

    >>> round(float(mmd([[0.0], [0.0]], [[1.0], [1.0]], bandwidth=1.0)), 4)
    0.7869
    """
    x, y = (a if isinstance(a, jax.Array) else np.asarray(a) for a in (x, y))
    fewest = 1 if one_of("estimator", estimator, ESTIMATORS) == "biased" else 2
    if min(x.ndim, y.ndim) == 0 or min(len(x), len(y)) < fewest:
        raise InputError(f"the {estimator} estimator needs {fewest} or more rows a side, not {x.shape} and {y.shape}")
    if x.size // len(x) != y.size // len(y):
        raise InputError(f"the rows of x and y must be the same size, not {x.shape[1:]} and {y.shape[1:]}")
    if bandwidth is not None and not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(bandwidth)):
        bandwidth = np.asarray(bandwidth, float)
        if bandwidth.size == 0 or not (bandwidth > 0).all():
            raise InputError(f"a bandwidth must be positive, not {bandwidth}")
    return _mmd(x, y, estimator, bandwidth)
