"""The same process fault as it might look on another plant."""

from __future__ import annotations

from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jfault.augmentations import Augmentation
from jfault.ops import groups
from jfault.training.settings import learnt


class Fading(Augmentation):
    """Weakens each fault at random, and most of all the variables that it moves least. Examples are 0 when normal.

    Those variables are side effects, which depend on the operating point. What is taken away is replaced by as much of
    a healthy example as keeps the noise of normal operation the same.

    Attributes:
        distortion: the strength of the fading; 0 leaves the faults as they are.
        fade: the largest share that is taken from a whole example.
        jitter: the largest further change of each variable, as a share.
        unrest: how much more than in its record normal operation may wander. Without this a network knows each training
            run by its small offsets, and takes any new offset for a fault.
        same_direction: classes whose mean examples have a cosine above this differ mainly in size, and are not faded.
        room: for each class 1, or 0 if it is not faded.
    """

    distortion: float = 1.0
    fade: float = 0.4
    jitter: float = 0.15
    unrest: float = 1.0
    same_direction: float = 0.9
    room: Float[Array, " classes"] = learnt()

    def fit(self, x: Array, labels: Array, classes: int) -> Self:
        means = groups.means(x.reshape(len(x), -1), labels, classes)
        directions = means / jnp.maximum(jnp.linalg.norm(means, axis=1, keepdims=True), 1e-12)
        alike = (directions @ directions.T > self.same_direction) & ~jnp.eye(classes, dtype=bool)
        return self.replace(room=1 - alike.any(1).astype(x.dtype))

    def __call__(self, key: Array, x: Float[Array, "n variables ..."], labels: Array, healthy: Array) -> Array:
        for_fading, for_unrest = jax.random.split(key)
        draws = jax.random.uniform(for_fading, (len(x), x.shape[1] + 2), x.dtype)
        whole, focus, each = draws[:, :1], draws[:, 1:2], draws[:, 2:]
        size, strength = jnp.abs(x).reshape(*x.shape[:2], -1).max(2) + 1e-6, self.distortion * self.room[labels, None]
        gain = (1 - self.fade * strength * whole) * (1 + self.jitter * strength * (2 * each - 1))
        gain *= jnp.exp(strength * focus * jnp.log(size / size.max(1, keepdims=True)))
        wander = self.unrest * jax.random.uniform(for_unrest, x.shape[:2], x.dtype, -1, 1)
        gain, wander = (a.reshape(a.shape + (1,) * (x.ndim - 2)) for a in (gain, wander))
        return gain * x + jnp.sqrt(jnp.maximum(1 - gain**2, 0)) * healthy + wander * jnp.roll(healthy, 1, 0)
