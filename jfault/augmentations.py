"""Random distortions of training examples."""

from __future__ import annotations

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from jfault.training.settings import static


class Augmentation(struct.PyTreeNode):
    """A part of a method that distorts each batch. Its numeric fields can be swept."""

    def fit(self, x: Array, labels: Array, classes: int) -> Self:
        """Pure. A copy that knows what it needs of the training examples."""
        return self

    def __call__(self, key: Array, x: Array, labels: Array, healthy: Array) -> Array:
        """The distorted batch. ``healthy`` has as many normal examples, or zeros where the method draws none."""
        raise NotImplementedError


class Stretch(Augmentation):
    """Stretches each example and adds a smooth curve: on a log spectrum, another speed and another path to the sensor.

    Attributes:
        stretch: the largest change of scale along the axis, as a share.
        ripple: the typical height of the curve.
        waves: the number of cosines that make it up.
    """

    stretch: float = 0.02
    ripple: float = 0.1
    waves: int = static(8, least=1)

    def __call__(self, key: Array, x: Float[Array, "n length"], labels: Array, healthy: Array) -> Array:
        n, length = x.shape
        for_stretch, for_ripple = jax.random.split(key)
        axis = jnp.arange(length, dtype=x.dtype)
        scale = 1 + self.stretch * jax.random.uniform(for_stretch, (n, 1), x.dtype, -1, 1)
        places = jnp.minimum(axis * scale, length - 1)
        left = jnp.minimum(places.astype(jnp.int32), length - 2)
        lower, upper = (jnp.take_along_axis(x, left + i, axis=1, mode="clip") for i in (0, 1))
        x = lower + (places - left.astype(x.dtype)) * (upper - lower)
        waves = jnp.cos(jnp.pi * jnp.arange(1, self.waves + 1, dtype=x.dtype)[:, None] * axis / length)
        heights = self.ripple * (2 / self.waves) ** 0.5 * jax.random.normal(for_ripple, (n, self.waves), x.dtype)
        return jax.nn.standardize(x + heights @ waves, axis=1)
