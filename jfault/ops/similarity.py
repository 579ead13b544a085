"""From feature vectors to a fuzzy similarity matrix."""

from __future__ import annotations

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def unit_range(x: Float[Array, "n d"], used: Bool[Array, " n"]) -> tuple[Float[Array, " d"], Float[Array, " d"]]:
    """The shift and the factor that put each feature of the used rows in [0, 1]; a constant one gets factor 0.

    Standardising first, as the paper does, changes nothing: both steps are affine, and the second undoes the first.
    """
    low = x.min(0, where=used[:, None], initial=jnp.inf)
    high = x.max(0, where=used[:, None], initial=-jnp.inf)
    varies = high - low > 1e-5 * jnp.maximum(jnp.abs(low), jnp.abs(high))
    return low, jnp.where(varies, 1 / jnp.where(varies, high - low, 1), 0)


def whitening(residuals: Float[Array, "n d"], shrinkage: float) -> Float[Array, "d d"]:
    """A map that evens out the scatter of ``residuals``, to which ``shrinkage`` times its mean variance is first added.

    Directions with no scatter keep their length, and the others shrink.
    """
    scatter = jnp.matmul(residuals.T, residuals, precision="highest")
    variances, axes = jnp.linalg.eigh(scatter)
    variances = jnp.maximum(variances, 0)
    return axes / jnp.sqrt(1 + variances / jnp.maximum(shrinkage * variances.mean(), 1e-20))


def fuzzy_similarity(distance: Float[Array, "n n"], diameter: Float[Array, ""] | float) -> Float[Array, "n n"]:
    """r = 1 - distance / diameter, kept within [0, 1], and exactly symmetric and reflexive whatever the rounding."""
    similarity = jnp.maximum(1 - jnp.minimum(distance, distance.T) / jnp.maximum(diameter, 1e-30), 0)
    return jnp.where(jnp.eye(len(distance), dtype=bool), 1, similarity)
