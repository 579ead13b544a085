"""Squared maximum mean discrepancy with Gaussian kernels (Gretton et al., JMLR 13, 2012)."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import partial, reduce
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jfault.errors import InputError

Estimator = Literal["linear", "unbiased", "biased"]
ESTIMATORS = ("linear", "unbiased", "biased")


def middle_values(values: Float[Array, "rows columns"], where: Any = True) -> Float[Array, " 2"]:
    """The two middle ones of the non-negative ``values[where]``; the same one twice if their count is odd.

    Such floats order as their bits do, so a bisection on the bits finds them exactly, and far sooner than a sort.
    """
    whole = jnp.int64 if values.dtype == jnp.float64 else jnp.int32
    values = jnp.abs(values)
    span = jnp.stack([jnp.where(where, values, jnp.inf).min(), jnp.where(where, values, 0).max()])
    values = jnp.where(where, values, jnp.inf)

    def count(chosen: Any) -> Array:
        return jnp.broadcast_to(chosen, values.shape).astype(jnp.float32).sum(1).astype(whole).sum()

    def halve(bits: Array) -> Array:
        middle = bits[0] + (bits[1] - bits[0]) // 2
        enough = count(values <= jax.lax.bitcast_convert_type(middle, values.dtype)) > (total - 1) // 2
        return jnp.where(enough, bits.at[1].set(middle), bits.at[0].set(middle + 1))

    total = count(where)
    bits = jax.lax.while_loop(lambda bits: bits[0] < bits[1], halve, jax.lax.bitcast_convert_type(span, whole))
    lower = jax.lax.bitcast_convert_type(bits[1], values.dtype)
    upper = jnp.where(count(values <= lower) > total // 2, lower, jnp.where(values > lower, values, jnp.inf).min())
    return jnp.stack([lower, upper])


def _median_bandwidth(squares: Array, where: Any = True) -> Array:
    """The median distance. Where over half of the pairs coincide it is 0, and the largest distance stands in."""
    squares = jax.lax.stop_gradient(squares)
    median = jnp.sqrt(middle_values(squares, where)).mean()
    return jnp.where(median > 0, median, jnp.sqrt(squares.max()))


def _kernel(squares: Array, bandwidth: ArrayLike) -> Array:
    """The mean over the bandwidths of exp(-d^2 / (2 bandwidth^2)). A floor under them keeps the gradient finite."""
    variances = jnp.maximum(jnp.asarray(bandwidth, squares.dtype).reshape(-1) ** 2, 1e-30)
    return jnp.exp(squares * (-0.5 / variances).reshape(-1, *(1,) * squares.ndim)).mean(0)


def _summed_squares(pieces: Iterable[Array], axis: int) -> Array:
    """The sum of the squares of all the pieces along an axis.

    The selection changes nothing. It keeps whatever makes the pieces in one fused loop, which adds them as it goes;
    without it a CPU copies each operand out for its library of reductions.
    """
    total = reduce(jnp.add, [piece**2 for piece in pieces])
    return jnp.where(total < 0, 0, total).sum(axis)


@jax.custom_vjp
def _ring_squares(ring: Float[Array, "features 4 pairs"]) -> Float[Array, "4 pairs"]:
    """Squared distances from each of four sets of examples to the next."""
    halves = ring.reshape(math.gcd(len(ring), 2), -1, 2, 2, ring.shape[2])
    within = _summed_squares((half[:, :, 0] - half[:, :, 1] for half in halves), 0)
    across = _summed_squares((half[:, 0] - half[:, 1, ::-1] for half in halves), 0)
    return jnp.stack([within[0], across[1], within[1], across[0]])


def _ring_backward(ring: Array, g: Array) -> tuple[Array]:
    """One pass over the ring, where automatic differentiation would pad and add eight arrays of its size."""
    sides = jnp.eye(4, dtype=g.dtype) - jnp.roll(jnp.eye(4, dtype=g.dtype), 1, axis=0)
    pulls = (2 * sides[:, None, :, None] * sides[None, :, :, None] * g).sum(2)
    return (reduce(jnp.add, [pulls[j] * ring[:, j : j + 1] for j in range(4)]),)


_ring_squares.defvjp(lambda ring: (_ring_squares(ring), ring), _ring_backward)


@jax.custom_vjp
def _row_squares(x: Float[Array, "pairs 2 d"], y: Float[Array, "pairs 2 d"]) -> Float[Array, "4 pairs"]:
    """`_ring_squares` for examples that are rows of two arrays, which it would be slow to join and transpose."""
    first, pieces = (jnp.arange(2) == 0)[:, None], math.gcd(x.shape[2], 8)

    def differences(a: Array, b: Array) -> Array:
        within = jnp.where(first, a - a[:, ::-1], b - b[:, ::-1])
        return jnp.where(first[:, None], (a - b[:, ::-1])[:, None], within[:, None])

    squares = _summed_squares(map(differences, jnp.split(x, pieces, 2), jnp.split(y, pieces, 2)), -1)
    return jnp.stack([squares[:, 1, 0], squares[:, 0, 1], squares[:, 1, 1], squares[:, 0, 0]])


def _row_backward(saved: tuple[Array, Array], g: Array) -> tuple[Array, Array]:
    x, y = saved
    within, across = 2 * g[::2, :, None, None], 2 * jnp.stack([g[3], g[1]], axis=1)[:, :, None]
    return (
        within[0] * (x - x[:, ::-1]) + across * (x - y[:, ::-1]),
        within[1] * (y - y[:, ::-1]) + across[:, ::-1] * (y - x[:, ::-1]),
    )


_row_squares.defvjp(lambda x, y: (_row_squares(x, y), (x, y)), _row_backward)


def _linear(squares: Float[Array, "4 pairs"], bandwidth: ArrayLike | None) -> Array:
    """From the ring x1, x2, y1, y2, whose four sides are the four terms of the linear-time estimator."""
    k = _kernel(squares, _median_bandwidth(squares) if bandwidth is None else bandwidth)
    return (k[0] - k[1] + k[2] - k[3]).mean()


@jax.custom_vjp
def _pair_squares(z: Float[Array, "n d"]) -> Float[Array, "n n"]:
    """All squared distances from one Gram matrix. What is within its rounding error of 0 counts as 0."""
    gram = jnp.matmul(z, z.T, precision="highest")
    norms = jnp.diagonal(gram)[:, None] + jnp.diagonal(gram)
    squares = norms - 2 * gram
    return jnp.where(squares > 4 * jnp.finfo(z.dtype).eps * norms, squares, 0)


def _pair_backward(saved: tuple[Array, Array], g: Array) -> tuple[Array]:
    """One matrix product, where automatic differentiation would make two. ``g`` must be symmetric."""
    z, squares = saved
    g = jnp.where(squares > 0, 4 * g, 0)
    return (g.sum(1, keepdims=True) * z - jnp.matmul(g, z, precision="highest"),)


def _pair_forward(z: Array) -> tuple[Array, tuple[Array, Array]]:
    squares = _pair_squares(z)
    return squares, (z, squares)


_pair_squares.defvjp(_pair_forward, _pair_backward)


def _kernel_matrix(z: Float[Array, "n d"], bandwidth: ArrayLike | None = None) -> Float[Array, "n n"]:
    """The kernel between all rows, by default at their median distance, for a sum with symmetric weights."""
    n = len(z)
    # Distances do not depend on the origin, but the rounding error of the Gram matrix does.
    squares = _pair_squares(z - jax.lax.stop_gradient(z[0]))
    if bandwidth is None:
        # The lower rows of the upper triangle, turned round, fill the gap in its upper rows: each pair stands once.
        half = (n + 1) // 2
        row, column = jnp.arange(half)[:, None], jnp.arange(n)
        pairs = jnp.where(column > row, squares[:half], squares[n - half :][::-1, ::-1])
        bandwidth = _median_bandwidth(pairs, (column > row) | ((column < row) & (row < n // 2)))
    return _kernel(squares, bandwidth)


def _quadratic(z: Array, n: int, estimator: str, bandwidth: ArrayLike | None) -> Array:
    m = len(z) - n
    k = _kernel_matrix(z, bandwidth)
    is_x = jnp.arange(n + m) < n
    drop = int(estimator == "unbiased")
    within = jnp.where(is_x, 1 / (n * (n - drop)), 1 / (m * (m - drop))).astype(z.dtype)
    weights = jnp.where(is_x[:, None] == is_x, within, -1 / (n * m))
    return ((jnp.where(jnp.eye(n + m, dtype=bool), 0, weights) if drop else weights) * k).sum()


def batch_mmd(batch: Float[Array, "n d"], estimator: Estimator) -> Float[Array, ""]:
    """MMD between the halves of a shuffled training batch, whose size is a multiple of 4, at the median bandwidth.

    The linear form pairs each half's first rows with its last, and reads the batch as the networks lay it out.
    """
    if estimator == "linear":
        return _linear(_ring_squares(batch.T.reshape(batch.shape[1], 4, -1)), None)
    return _quadratic(batch, len(batch) // 2, estimator, None)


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
def _mmd(x: Array, y: Array, estimator: str, bandwidth: Any) -> Array:
    kinds = [a.dtype if a.dtype == jnp.float64 else jnp.dtype("float32") for a in (x, y)]
    x, y = (a.reshape(len(a), -1).astype(np.result_type(*kinds)) for a in (x, y))
    if estimator != "linear":
        return _quadratic(jnp.concatenate([x, y]), len(x), estimator, bandwidth)
    pairs = min(len(x), len(y)) // 2
    x, y = (a[: 2 * pairs].reshape(pairs, 2, -1) for a in (x, y))
    return _linear(_row_squares(x, y), bandwidth)


def mmd(x: Any, y: Any, estimator: Estimator = "linear", bandwidth: Any = None) -> Float[Array, ""]:
    """The squared MMD between the rows of ``x`` and of ``y``, with k = exp(-d^2 / (2 bandwidth^2)).

    The linear form is the mean of k(x1, x2) + k(y1, y2) - k(x1, y2) - k(x2, y1) over pairs of consecutive rows, as far
    as the smaller set goes. It and the unbiased form can be negative. Values and gradients are finite for finite input.

    Args:
        x: one example per row; further axes are flattened.
        y: the same, with any number of rows.
        estimator: ``"linear"``, ``"unbiased"`` or ``"biased"``.
        bandwidth: a number, or several, whose kernels are averaged. By default the median distance over the pairs of
            different rows that the estimator looks at, through which no gradient flows.

    >>> round(float(mmd([[0.0], [0.0]], [[1.0], [1.0]], "biased", bandwidth=1.0)), 4)
    0.7869
    """
    x, y = (a if isinstance(a, jax.Array) else np.asarray(a) for a in (x, y))
    if estimator not in ESTIMATORS:
        raise InputError(f"there is no estimator {estimator!r}; choose from {', '.join(ESTIMATORS)}")
    fewest = 1 if estimator == "biased" else 2
    if min(x.ndim, y.ndim) == 0 or min(len(x), len(y)) < fewest:
        raise InputError(f"the {estimator} estimator needs {fewest} or more rows a side, not {x.shape} and {y.shape}")
    if x.size // len(x) != y.size // len(y):
        raise InputError(f"the rows of x and y must be the same size, not {x.shape[1:]} and {y.shape[1:]}")
    if bandwidth is not None and not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(bandwidth)):
        bandwidth = np.asarray(bandwidth, float)
        if bandwidth.size == 0 or not (bandwidth > 0).all():
            raise InputError(f"a bandwidth must be positive, not {bandwidth}")
    return _mmd(x, y, estimator, bandwidth)
