"""The max-min transitive closure of a fuzzy similarity, in O(n^2), and its lambda cuts."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from jfault.errors import InputError
from jfault.ops import tricks
from jfault.ops.precision import precision_of

# The input and the result take 4 GiB each at this size, in float32.
MOST_ITEMS = 32_768
_BLOCK = 32


@jax.custom_jvp
def spanning_order(similarity: Float[Array, "n n"]) -> tuple[Int[Array, " n"], Float[Array, " n"]]:
    """The order in which Prim's maximum spanning tree visits the items, and the level at which each joins.

    Every lambda cut is a set of runs in this order: a new cluster starts at each level below lambda. The first level is
    minus infinity.
    """
    n = len(similarity)
    rows = -(-n // _BLOCK)
    items = jnp.arange(rows * _BLOCK, dtype=jnp.int32)
    whole = jnp.iinfo(f"int{8 * similarity.dtype.itemsize}")

    # XLA vectorises the maximum of integers, but neither that of floats nor an argmax. So the search runs on integers
    # that sort as the floats do, and takes the argmax of two short vectors.
    def flip(bits: Array) -> Array:
        return bits ^ ((bits >> (whole.bits - 1)) & whole.max)

    def visit(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        best, item = carry
        level = best[item]
        row = jnp.pad(flip(similarity[item].view(whole.dtype)), (0, len(items) - n))
        best = jnp.where((best == whole.min) | (items == item), whole.min, jnp.maximum(best, row))
        blocks = best.reshape(rows, _BLOCK)
        block = lax.argmax(blocks.max(1), 0, jnp.int32)
        return (best, block * _BLOCK + lax.argmax(blocks[block], 0, jnp.int32)), (item, level)

    waiting = whole.min + (items < n).astype(whole.dtype)
    order, levels = lax.scan(visit, (waiting, jnp.int32(0)), length=n)[1]
    return order, flip(levels).view(similarity.dtype).at[0].set(-jnp.inf)


@spanning_order.defjvp
def _moving_links(inputs: tuple[Array], tangents: tuple[Array]) -> PyTree:
    """Each level is one entry of the similarity: the item's strongest link to those that were visited before it."""
    order, levels = spanning_order(*inputs)
    parents = order[jnp.where(jnp.tri(len(order), k=-1, dtype=bool), inputs[0][order][:, order], -jnp.inf).argmax(1)]
    moves = (tangents[0][order, parents] + tangents[0][parents, order]) / 2
    return (order, levels), (np.zeros(len(order), jax.dtypes.float0), moves.at[0].set(0))


def _range_minima(levels: Float[Array, " m"]) -> Float[Array, "m m"]:
    """``levels[i + 1 : j + 1].min()`` at (i, j) and (j, i), with infinity on the diagonal."""
    index = jnp.arange(len(levels))
    upper = lax.cummin(jnp.where(index > index[:, None], levels, jnp.inf), axis=1)
    return jnp.minimum(upper, upper.T)


def _fill(order: Int[Array, " n"], levels: Float[Array, " n"], diagonal: Float[Array, " n"]) -> Float[Array, "n n"]:
    """The range minima of ``levels`` in the items' own order, written in one pass.

    The visiting order is cut into blocks. A range between two blocks is the rest of the first block, the stretch
    between them and the start of the second, all of which come from small tables.
    """
    n = len(order)
    spare = -n % _BLOCK
    place = jnp.zeros_like(order).at[order].set(jnp.arange(n, dtype=order.dtype))
    block = place // _BLOCK
    levels = jnp.pad(levels, (0, spare), constant_values=-jnp.inf).reshape(-1, _BLOCK)
    within = jax.vmap(_range_minima)(levels)
    to_start, to_end = within[:, 0].ravel()[place], within[:, -1].ravel()[place]
    between = _range_minima(jnp.stack([levels[:, 0], within[:, 0, -1]], 1).ravel())

    def from_ends(own: Array) -> Array:
        earlier = jnp.minimum(between[2 * own, 2 * block + 1], to_end)
        return jnp.where(block < own, earlier, jnp.minimum(between[2 * own + 1, 2 * block], to_start))

    # As a loop, this table is made once; XLA would otherwise work it out again for each of the n^2 entries.
    from_block = lax.map(from_ends, jnp.arange(len(levels), dtype=block.dtype))
    closure = jnp.minimum(from_block[block], jnp.where(place < place[:, None], to_start[:, None], to_end[:, None]))
    members = jnp.pad(order, (0, spare), constant_values=n).reshape(-1, _BLOCK)
    # An item reaches itself directly, or through its closest neighbour.
    others = ~jnp.eye(_BLOCK, dtype=bool)
    closest = jnp.maximum(levels, jnp.roll(levels, -1))
    own = jnp.maximum(diagonal.at[members].get(mode="clip"), closest)
    within = jnp.where(others, within, own[:, :, None])
    return closure.at[members[:, :, None], members[:, None, :]].set(within, mode="drop")


def _is_sound(similarity: Float[Array, "n n"], scale: Array) -> Array:
    """Whether the matrix is finite, and symmetric but for rounding: Freivalds' check, far cheaper than a transpose."""
    n = len(similarity)
    rng = np.random.default_rng(0)
    probe = jnp.asarray(rng.uniform(1, 2, n) * rng.choice([-1, 1], n), similarity.dtype)
    left, right = jnp.matmul(probe, similarity, precision="highest"), jnp.matmul(similarity, probe, precision="highest")
    return jnp.isfinite(scale) & (jnp.abs(left - right) <= scale * (1e-4 + 1e-6 * n)).all()


@jax.jit
def _closure(similarity: Float[Array, "n n"]) -> tuple[Float[Array, "n n"], Array]:
    order, levels = spanning_order(similarity)
    diagonal = jnp.diagonal(similarity)
    sound = _is_sound(similarity, jnp.abs(jnp.concatenate([diagonal, levels[1:], similarity[0]])).max())
    return _fill(order, jnp.where(sound, levels, jnp.nan), diagonal), sound


def transitive_closure(similarity: Float[ArrayLike, "n n"]) -> Float[ArrayLike, "n n"]:
    """The fuzzy equivalence R* of a symmetric similarity R: the least max-min transitive relation that contains it.

    R*[i, j] is the greatest, over all chains from i to j, of the chain's weakest link. That is the limit of
    R <- max(R, R o R), with (R o R)[i, j] = max_k min(R[i, k], R[k, j]). Here it comes from a maximum spanning tree, in
    O(n^2) time, and every entry is exactly one of R's.

    It works under ``jit``, ``vmap`` and ``grad``; an entry's gradient is shared between the two copies of its link. A
    float64 NumPy matrix keeps its precision, and so comes back as NumPy unless JAX's float64 is on.

    Example:
        >>> transitive_closure(jnp.array([[1, 0.75, 0.25], [0.75, 1, 0.5], [0.25, 0.5, 1]]))[0].tolist()
        [1.0, 0.75, 0.5]

    Raises:
        InputError: if R is not square, has over `MOST_ITEMS` rows, or is not finite and symmetric. Under ``jit`` or
            ``vmap``, where nothing can be raised, the last gives NaN.
    """
    matrix: PyTree = similarity if isinstance(similarity, jax.Array) else np.asarray(similarity)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"a similarity is a square matrix, not of shape {matrix.shape}; use jax.vmap for a batch")
    if not any(jnp.issubdtype(matrix.dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool)):
        raise InputError(f"a similarity holds real numbers, not {matrix.dtype}")
    if len(matrix) > MOST_ITEMS:
        raise InputError(f"the closure takes at most {MOST_ITEMS:,} items, not {len(matrix):,}; cluster a sample")
    if len(matrix) == 0:
        return jnp.zeros((0, 0))
    dtype = np.float64 if matrix.dtype == np.float64 else np.float32
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        with precision_of(matrix):
            closure = transitive_closure(matrix)
        return closure if isinstance(closure, jax.core.Tracer) else np.asarray(closure)
    closure, sound = _closure(tricks.aligned(matrix, dtype) if isinstance(matrix, np.ndarray) else matrix.astype(dtype))
    if not isinstance(sound, jax.core.Tracer) and not sound:
        if not np.isfinite(matrix).all():
            raise InputError("the similarity has entries that are NaN or infinite")
        raise InputError("the similarity is not symmetric; np.maximum(r, r.T) makes it so")
    return closure


def lambda_cut(equivalence: Float[Array | np.ndarray, "n n"], level: Array | float) -> Int[Array, " n"]:
    """The cluster of each item when those with R* >= ``level`` are joined, numbered by first appearance."""
    joined = jnp.asarray(equivalence >= level)
    items = jnp.arange(len(joined))
    first = (joined | (items == items[:, None])).argmax(1)
    return (jnp.cumsum(first == items) - 1)[first]
