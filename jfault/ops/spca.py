"""Supervised principal components, for every binary attribute at once."""

from __future__ import annotations

import math

import jax.numpy as jnp
from jaxtyping import Array, Float

# A Gaussian kernel on 0/1 labels is 1 within a label and 1/e across, so its centred form is this times z z'.
SUPERVISION = 2 * (1 - 1 / math.e)
# The weight of the plain scatter, which supplies every component but the first.
SCATTER = 1e-5


def supervised_components(
    centred: Float[Array, "n d"], labels: Float[Array, "n attributes"], components: int
) -> Float[Array, "attributes d components"]:
    """For each attribute, the directions that depend most on it (Barshan et al., Pattern Recognition 44, 2011).

    They are the leading eigenvectors of ``SUPERVISION v v' + SCATTER X' X``, where ``X`` is the centred data and ``v``
    the sum of its rows that have the attribute. The two terms can differ by thirteen orders of magnitude, so the
    arguments must be float64. A row of zeros counts for nothing.
    """
    sums = labels.T @ centred
    matrices = SUPERVISION * sums[:, :, None] * sums[:, None, :] + SCATTER * (centred.T @ centred)
    return jnp.linalg.eigh(matrices)[1][:, :, : -components - 1 : -1]
