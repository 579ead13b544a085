"""Several alignments in one compiled program."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from jfault.alignments.base import Alignment, Batch


class Choice(Alignment):
    """The alignment ``options[chosen]``. That number is traced, so the network is compiled once for all the options.

    The other options' metrics are NaN, and their parameters get no gradient.
    """

    options: tuple[Alignment, ...]
    chosen: int

    @classmethod
    def of(cls, own: Alignment, others: Iterable[Alignment]) -> Alignment:
        """``own`` among ``others``, or alone if it is not one of several kinds there."""
        kinds: list[PyTree] = []
        options: list[Alignment] = []
        own_kind: PyTree = jax.tree.structure(own)
        for other in others:
            if (kind := jax.tree.structure(other)) not in kinds:
                kinds.append(kind)
                options.append(own if own_kind == kind else other)
        chosen = [number for number, option in enumerate(options) if option is own]
        return cls(tuple(options), chosen[0]) if chosen and len(options) > 1 else own

    def init(self, batch: Batch) -> PyTree:
        return tuple(option.init(batch) for option in self.options)

    def loss(self, params: PyTree, batch: Batch) -> tuple[Array, dict[str, Array]]:
        batch = batch._replace(layers=OrderedDict(batch.layers))  # jit would sort a plain dict.
        # Under jit each is traced once, both to learn the names of its metrics and to run.
        losses = [jax.jit(type(option).loss, inline=True) for option in self.options]
        parts = list(zip(losses, self.options, params, strict=True))
        names = [name for loss, *own in parts for name in loss.eval_shape(*own, batch)[1]]

        def branch(number: int) -> tuple[Array, dict[str, Array]]:
            loss, *own = parts[number]
            gap, metrics = loss(*own, batch)
            return jnp.float32(gap), {name: jnp.float32(metrics.get(name, jnp.nan)) for name in names}

        return jax.lax.switch(self.chosen, [partial(branch, number) for number in range(len(parts))])
