"""Compiler and allocator tricks. Each gives the result of the plain version that it names, only sooner on a CPU.

The tests compare every pair in `PLAIN`, and ``experiments/speed.py --task tricks`` measures what each trick gains.
Call them as ``tricks.name(...)``, so that the measurement can put the plain version in its place.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, PyTree

F = TypeVar("F", bound=Callable[..., object])

PLAIN: dict[str, Callable[..., PyTree]] = {}


def _instead_of(plain: Callable[..., PyTree]) -> Callable[[F], F]:
    def enter(trick: F) -> F:
        PLAIN[trick.__name__] = plain
        return trick

    return enter


@_instead_of(jax.nn.relu)
@jax.custom_jvp
def relu(x: Array) -> Array:
    """ReLU as a selection: one instruction on a CPU, where a maximum that minds NaN is several. NaN still passes."""
    return jnp.where(x < 0, 0, x)


relu.defjvps(lambda tangent, y, x: jnp.where(x > 0, tangent, 0))


@_instead_of(lambda x: x)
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


@_instead_of(lambda x, channels: _pairs(x, channels).max(1).reshape(-1, *x.shape[1:]))
@partial(jax.custom_vjp, nondiff_argnums=(1,))
def max_pool(x: Float[Array, "rows n *batch"], channels: int) -> Float[Array, "half_rows n *batch"]:
    """Max pooling by 2 of a folded signal (see `jfault.nets.layers`), whose even number of phases it halves."""
    pairs = _pairs(x, channels)
    return jnp.where(pairs[:, 0] >= pairs[:, 1], pairs[:, 0], pairs[:, 1]).reshape(-1, *x.shape[1:])


def _max_pool_backward(channels: int, x: Array, g: Array) -> tuple[Array]:
    """The gradient goes to the first of equal values. Made of broadcasts alone, this fuses into one vectorised pass."""
    pairs = _pairs(x, channels)
    won = (pairs[:, :1] >= pairs[:, 1:]) == (jax.lax.broadcasted_iota(jnp.int32, pairs.shape, 1) == 0)
    return (jnp.where(won, g.reshape(pairs[:, :1].shape), 0).reshape(x.shape),)


max_pool.defvjp(lambda x, channels: (max_pool(x, channels), x), _max_pool_backward)


def _plain_norm_elu(x: Array, mean: Array, var: Array, scale: Array, bias: Array, own: Array) -> Array:
    # These terms are 0, but have the gradients of the rows' own mean and variance.
    shift, growth = (own * (moment - jax.lax.stop_gradient(moment)) for moment in (x.mean(1), x.var(1)))
    return jax.nn.elu((x - (mean + shift)[:, None]) * (scale * jax.lax.rsqrt(var + growth))[:, None] + bias[:, None])


@_instead_of(_plain_norm_elu)
@jax.custom_vjp
def norm_elu(x: Float[Array, "channels n"], mean: Array, var: Array, scale: Array, bias: Array, own: Array) -> Array:
    """Batch normalisation and ELU. ``own`` is 1 if ``mean`` and ``var`` are those of the rows of ``x``, or else 0.

    The written gradient takes half as many passes as autodiff's, and XLA vectorises ``exp`` but not ``expm1``.
    """
    y = (x - mean[:, None]) * (scale * jax.lax.rsqrt(var))[:, None] + bias[:, None]
    return jnp.where(y > 0, y, jnp.exp(jnp.minimum(y, 0)) - 1)


def _norm_elu_backward(saved: tuple[Array, ...], g: Array) -> tuple[Array | None, ...]:
    y, x, mean, var, scale, _, own = saved
    g, inverse_spread = g * (jnp.minimum(y, 0) + 1), jax.lax.rsqrt(var)
    for_bias = g.sum(1)
    for_scale = ((g * x).sum(1) - mean * for_bias) * inverse_spread
    slope, level = own * for_scale * inverse_spread / x.shape[1], own * for_bias / x.shape[1]
    for_x = (scale * inverse_spread)[:, None] * (g - level[:, None] - (x - mean[:, None]) * slope[:, None])
    return for_x, None, None, for_scale, for_bias, None


norm_elu.defvjp(lambda *inputs: ((y := norm_elu(*inputs)), (y, *inputs)), _norm_elu_backward)


def _with_gradient(function: F, backward: Callable[..., PyTree]) -> F:
    """``function`` with the gradient ``backward(inputs, output, cotangent)``, which can be differentiated again."""
    fast = jax.custom_vjp(function)
    fast.defvjp(lambda *inputs: ((y := function(*inputs)), (inputs, y)), lambda saved, g: backward(*saved, g))
    return fast  # type: ignore[return-value]


def _others(x: Array, axis: int) -> tuple[int, ...]:
    return tuple(other for other in range(x.ndim) if other != axis)


def _product_sums(x: Array, y: Array, axis: int) -> Array:
    """For each channel. A CPU writes out whatever it sums, so the eighths of the product are added up first."""
    others = _others(x, axis)
    pieces = (jnp.split(factor, math.gcd(x.shape[others[0]], 8), others[0]) for factor in (x, y))
    return reduce(jnp.add, map(jnp.multiply, *pieces)).sum(others)


def _along(axis: int, values: Array, x: Array) -> Array:
    return values.reshape(-1, *[1] * (x.ndim - 1 - axis))


@_instead_of(lambda x, axis: (x * x).mean(_others(x, axis)))
@partial(jax.custom_jvp, nondiff_argnums=(1,))
def mean_square(x: Array, axis: int) -> Array:
    """Of each channel along ``axis``."""
    return _product_sums(x, x, axis) * (x.shape[axis] / x.size)


mean_square.defjvp(lambda axis, x, dx: (mean_square(x[0], axis), 2 * (dx[0] * x[0]).mean(_others(x[0], axis))))


def _scaled(x: Array, gain: Array, offset: Array, axis: int) -> Array:
    return x * _along(axis, gain, x) + _along(axis, offset, x)


@_instead_of(_scaled)
@partial(jax.custom_vjp, nondiff_argnums=(3,))
def scaled(x: Array, gain: Array, offset: Array, axis: int) -> Array:
    """With a gain and an offset for each channel along ``axis``."""
    return _scaled(x, gain, offset, axis)


def _scaled_backward(axis: int, saved: tuple[Array, Array], g: Array) -> tuple[Array, Array, Array]:
    return g * _along(axis, saved[1], g), _product_sums(g, saved[0], axis), g.sum(_others(g, axis))


scaled.defvjp(lambda x, gain, offset, axis: (_scaled(x, gain, offset, axis), (x, gain)), _scaled_backward)


def _biased(weights: Array, bias: Array, x: Array) -> Array:
    return (weights @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:]) + _along(0, bias, x)


def _biased_backward(inputs: tuple[Array, ...], y: Array, g: Array) -> tuple[Array, ...]:
    """The term that is 0 gives ``g`` a second use. With one, XLA would work it out flattened, several times slower."""
    weights, _, x = inputs
    g = stored(g)
    flat, corner = g.reshape(len(g), -1), g[:, *[0] * (g.ndim - 1)]
    both = flat @ jnp.concatenate([x, jnp.ones_like(x[:1])]).reshape(len(x) + 1, -1).T
    return both[:, :-1], both[:, -1] + 0 * corner, (weights.T @ flat).reshape(x.shape)


@_instead_of(_biased)
@partial(_with_gradient, backward=_biased_backward)
def biased_product(weights: Float[Array, "rows d"], bias: Float[Array, " rows"], x: Float[Array, "d ..."]) -> Array:
    """For a small ``d``. As the weight of a row of ones, the bias needs no pass of its own over the gradient."""
    return _biased(weights, bias, x)


def in_both_modes(function: Callable[..., Array]) -> Callable[..., Array]:
    """A scalar function that uses the written gradients below, made to work under ``jvp`` and ``hessian`` too."""
    both = jax.custom_jvp(function)

    @both.defjvp
    def along(inputs: tuple[PyTree, ...], tangents: tuple[PyTree, ...]) -> tuple[Array, Array]:
        value, gradients = jax.value_and_grad(lambda inputs: function(*inputs))(inputs)
        return value, reduce(jnp.add, jax.tree.leaves(jax.tree.map(lambda g, t: (g * t).sum(), gradients, tangents)))

    return both


def _summed_squares(pieces: Iterable[Array], axis: int) -> Array:
    """The selection changes nothing. It keeps the sum in one fused loop, where a CPU would copy each operand out."""
    total = reduce(jnp.add, [piece**2 for piece in pieces])
    return jnp.where(total < 0, 0, total).sum(axis)


def _ring_backward(inputs: tuple[Array], squares: Array, g: Array) -> tuple[Array]:
    sides = jnp.eye(4, dtype=g.dtype) - jnp.roll(jnp.eye(4, dtype=g.dtype), 1, axis=0)
    pulls = (2 * sides[:, None, :, None] * sides[None, :, :, None] * g).sum(2)
    return (reduce(jnp.add, [pulls[j] * inputs[0][:, j : j + 1] for j in range(4)]),)


@_instead_of(lambda ring: ((ring - jnp.roll(ring, -1, 1)) ** 2).sum(0))
@partial(_with_gradient, backward=_ring_backward)
def ring_squares(ring: Float[Array, "features 4 pairs"]) -> Float[Array, "4 pairs"]:
    """Squared distances from each of four sets of examples to the next. Autodiff would pad and add eight rings."""
    halves = ring.reshape(math.gcd(len(ring), 2), -1, 2, 2, ring.shape[2])
    within = _summed_squares((half[:, :, 0] - half[:, :, 1] for half in halves), 0)
    across = _summed_squares((half[:, 0] - half[:, 1, ::-1] for half in halves), 0)
    return jnp.stack([within[0], across[1], within[1], across[0]])


def _row_backward(inputs: tuple[Array, Array], squares: Array, g: Array) -> tuple[Array, Array]:
    x, y = inputs
    within, across = 2 * g[::2, :, None, None], 2 * jnp.stack([g[3], g[1]], axis=1)[:, :, None]
    for_x = within[0] * (x - x[:, ::-1]) + across * (x - y[:, ::-1])
    return for_x, within[1] * (y - y[:, ::-1]) + across[:, ::-1] * (y - x[:, ::-1])


@_instead_of(lambda x, y: PLAIN["ring_squares"](jnp.concatenate([x, y], 1).T))
@partial(_with_gradient, backward=_row_backward)
def row_squares(x: Float[Array, "pairs 2 d"], y: Float[Array, "pairs 2 d"]) -> Float[Array, "4 pairs"]:
    """`ring_squares` for examples that are rows of two arrays, which it would be slow to join and transpose."""
    first, pieces = (jnp.arange(2) == 0)[:, None], math.gcd(x.shape[2], 8)

    def differences(a: Array, b: Array) -> Array:
        within = jnp.where(first, a - a[:, ::-1], b - b[:, ::-1])
        return jnp.where(first[:, None], (a - b[:, ::-1])[:, None], within[:, None])

    squares = _summed_squares(map(differences, jnp.split(x, pieces, 2), jnp.split(y, pieces, 2)), -1)
    return jnp.stack([squares[:, 1, 0], squares[:, 0, 1], squares[:, 1, 1], squares[:, 0, 0]])


def _gram_squares(z: Array) -> Array:
    gram = jnp.matmul(z, z.T, precision="highest")
    norms = jnp.diagonal(gram)[:, None] + jnp.diagonal(gram)
    squares = norms - 2 * gram
    return jnp.where(squares > 4 * jnp.finfo(z.dtype).eps * norms, squares, 0)


def _pair_backward(inputs: tuple[Array], squares: Array, g: Array) -> tuple[Array]:
    g = jnp.where(squares > 0, 4 * g, 0)
    return (g.sum(1, keepdims=True) * inputs[0] - jnp.matmul(g, inputs[0], precision="highest"),)


@_instead_of(_gram_squares)
@partial(_with_gradient, backward=_pair_backward)
def pair_squares(z: Float[Array, "n d"]) -> Float[Array, "n n"]:
    """All squared distances, with 0 for any within rounding of it, for use in a sum with symmetric weights.

    The gradient of such a sum is one matrix product, where autodiff would make two.
    """
    return _gram_squares(z)


def _sorted_middle(values: Array, where: Array) -> Array:
    count = where.sum(dtype=jnp.int32)
    return jnp.where(where, values, jnp.inf).ravel().sort()[jnp.stack([(count - 1) // 2, count // 2])]


@_instead_of(_sorted_middle)
def middle_values(values: Float[Array, "rows columns"], where: Bool[Array, "rows columns"]) -> Float[Array, " 2"]:
    """The two middle ones of the non-negative ``values[where]``; the same one twice if their count is odd.

    An accelerator sorts them, since each trip of a loop would make it wait for the host.
    """
    return jax.lax.platform_dependent(values, where, cpu=_bisected_middle, default=_sorted_middle)


def _bisected_middle(values: Array, where: Array) -> Array:
    """Such floats order as their bits do, so a bisection on the bits finds them exactly, and far sooner than a sort."""
    whole = jnp.int64 if values.dtype == jnp.float64 else jnp.int32
    values = jnp.abs(values)
    span = jnp.stack([jnp.where(where, values, jnp.inf).min(), jnp.where(where, values, 0).max()])
    values = jnp.where(where, values, jnp.inf)

    def count(chosen: Array) -> Array:
        return chosen.astype(jnp.float32).sum(1).astype(whole).sum()

    def halve(bits: Array) -> Array:
        middle = bits[0] + (bits[1] - bits[0]) // 2
        enough = count(values <= jax.lax.bitcast_convert_type(middle, values.dtype)) > (total - 1) // 2
        return jnp.where(enough, bits.at[1].set(middle), bits.at[0].set(middle + 1))

    total = count(where)
    bits = jax.lax.while_loop(lambda bits: bits[0] < bits[1], halve, jax.lax.bitcast_convert_type(span, whole))
    lower = jax.lax.bitcast_convert_type(bits[1], values.dtype)
    upper = jnp.where(count(values <= lower) > total // 2, lower, jnp.where(values > lower, values, jnp.inf).min())
    return jnp.stack([lower, upper])


@_instead_of(np.asarray)
def aligned(x: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """``x`` on a boundary of 64 bytes, which JAX uses in place. Its own copy is several times slower than NumPy's."""
    if x.dtype == dtype and x.flags.c_contiguous and x.ctypes.data % 64 == 0:
        return x
    size = x.size * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    copy = memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(x.shape)
    copy[...] = x
    return copy


@_instead_of(lambda: None)
def keep_freed_memory() -> None:
    """Free one large block. glibc then keeps that much freed memory, and need not ask the kernel for each file."""
    np.empty(30_000_000, np.uint8)
