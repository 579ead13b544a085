"""The one training loop.

A training is a sequence of stages. `fit` runs them as one pure function of a key. `jfault.training.runner` runs the
same steps a stretch at a time, to show progress, stop on divergence and keep checkpoints.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# Adam at a ruinous rate often stays finite, so a loss this many times the first one also counts as divergence.
BLOW_UP = 1e3


@dataclass(frozen=True)
class Stage:
    """Pure functions that make a state. A closed-form stage has only ``init``.

    Attributes:
        name: shown beside the progress bar.
        init: ``(key, config, problem, previous stage's state or None) -> carry``.
        step: ``(key, index, carry, config, problem) -> (carry, loss)``. Its key is new at each step.
        finish: ``(carry, config, problem) -> state``.
        steps: ``config -> int``, from the config's static fields.
    """

    name: str
    init: Callable[..., Any]
    step: Callable[..., tuple[Any, Array]] | None = None
    finish: Callable[..., Any] = lambda carry, config, problem: carry
    steps: Callable[[Any], int] = lambda config: 0


class Health(NamedTuple):
    """Diagnostics that travel beside the carry. ``diverged_at`` counts steps from 1, and is 0 while all is well."""

    first_loss: Array
    loss: Array
    diverged_at: Array


def begin(stage: Stage, number: int, key: Array, config: Any, problem: Any, previous: Any) -> tuple[Any, Health]:
    """The carry of a stage before its first step."""
    carry = stage.init(jax.random.fold_in(key, 2 * number), config, problem, previous)
    return carry, Health(jnp.float32(0), jnp.float32(0), jnp.int32(0))


def step_key(key: Array, number: int, index: Any) -> Array:
    """The key of a step, which depends on its stage and index alone, so that a run can be cut anywhere."""
    return jax.random.fold_in(jax.random.fold_in(key, 2 * number + 1), index)


def advance(
    stage: Stage, number: int, key: Array, config: Any, problem: Any, run: tuple[Any, Health], start: Any, stop: Any
) -> tuple[Any, Health]:
    """Steps ``start`` to ``stop``."""
    step = stage.step
    if step is None:
        return run

    def body(index: Array, run: tuple[Any, Health]) -> tuple[Any, Health]:
        carry, health = run
        index = jnp.asarray(index, jnp.int32)
        carry, loss = step(step_key(key, number, index), index, carry, config, problem)
        loss = loss.astype(jnp.float32)
        first = jnp.where(index == 0, loss, health.first_loss)
        blown = ~jnp.isfinite(loss) | (jnp.abs(loss) > BLOW_UP * jnp.maximum(jnp.abs(first), 1))
        return carry, Health(first, loss, jnp.where(blown & (health.diverged_at == 0), index + 1, health.diverged_at))

    return jax.lax.fori_loop(start, stop, body, run)


def fit(stages: Sequence[Stage], key: Array, config: Any, problem: Any) -> Any:
    """The whole training as a pure function, fit for ``jit`` and ``vmap``."""
    state = None
    for number, stage in enumerate(stages):
        run = begin(stage, number, key, config, problem, state)
        carry, _ = advance(stage, number, key, config, problem, run, 0, stage.steps(config))
        state = stage.finish(carry, config, problem)
    return state


def precision_of(tree: Any) -> AbstractContextManager[Any]:
    """A context with JAX's float64 on if ``tree`` holds a float64 array. The global setting is left alone."""
    wide = any(isinstance(leaf, np.ndarray | Array) and leaf.dtype == np.float64 for leaf in jax.tree.leaves(tree))
    return jax.enable_x64(True) if wide else nullcontext()
