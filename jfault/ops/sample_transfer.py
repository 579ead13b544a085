"""Sample transfer: the source examples that are most like the target's examples of their class."""

from __future__ import annotations

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jfault.ops import groups

DISTANCES = ("kl", "euclidean", "manhattan", "chebyshev", "cosine")
# What is left of a variable at its minimum, as a share of its range, so that no logarithm meets a zero.
FLOOR = 1e-3


def distance(name: str, rows: Float[Array, "n d"], centres: Float[Array, "n d"]) -> Float[Array, " n"]:
    """From each row to its own centre.

    ``kl`` is sum_i s_i log(s_i / c_i), after each variable is scaled to (0, 1] over all these rows and centres, and
    then each row to sum to 1.
    """
    if name == "kl":
        both = jnp.stack([rows, centres])
        low, high = both.min((0, 1)), both.max((0, 1))
        both = (both - low) / jnp.where(high > low, high - low, 1) + FLOOR
        s, c = both / both.sum(2, keepdims=True)
        return (s * jnp.log(s / c)).sum(1)
    if name == "cosine":
        lengths = jnp.linalg.norm(rows, axis=1) * jnp.linalg.norm(centres, axis=1)
        return 1 - (rows * centres).sum(1) / jnp.where(lengths > 0, lengths, 1)
    return jnp.linalg.norm(rows - centres, ord={"euclidean": 2, "manhattan": 1, "chebyshev": jnp.inf}[name], axis=1)


def nearest(
    name: str,
    source: Float[Array, "n ..."],
    source_labels: Int[Array, " n"],
    target: Float[Array, "m ..."],
    target_labels: Int[Array, " m"],
    classes: int,
    count: Int[Array, ""] | int,
) -> Bool[Array, " n"]:
    """Marks the ``count`` source examples of each class that lie nearest to the centre of that class in the target.

    A class of which the target has no labelled example has no centre, and keeps all its source examples.
    """
    sizes = groups.sizes(target_labels, classes)
    centres = groups.means(target.reshape(len(target), -1), target_labels, classes)
    gaps = distance(name, source.reshape(len(source), -1), centres[source_labels])
    order = jnp.lexsort((gaps, source_labels))
    ordered = jnp.asarray(source_labels)[order]
    place = jnp.arange(len(source), dtype=jnp.int32) - jnp.searchsorted(ordered, ordered).astype(jnp.int32)
    rank = jnp.zeros_like(place).at[order].set(place)
    return (source_labels >= 0) & ((rank < jnp.asarray(count, jnp.int32)) | (sizes[source_labels] == 0))
