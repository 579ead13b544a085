"""The one training loop.

A training is a sequence of stages. `fit` runs them as one pure function of a key. `jfault.training.runner` runs the
same steps a stretch at a time, to show progress, stop on divergence and keep checkpoints.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import PyTree

from jfault.errors import UsageError
from jfault.ops.precision import full_precision

# Adam at a ruinous rate often stays finite, so a loss this many times the first one also counts as divergence.
BLOW_UP = 1e3

Metrics = dict[str, Array]


@dataclass(frozen=True)
class Stage:
    """Pure functions that make a state. A closed-form stage has only ``init``.

    Attributes:
        name: shown beside the progress bar.
        init: ``(key, config, problem, previous stage's state or None) -> carry``.
        step: ``(key, index, carry, config, problem) -> (carry, metrics)``, with a new key at each step. The metrics
            are the loss, or a dict of numbers with the loss under ``"loss"``.
        finish: ``(carry, config, problem) -> state``.
        steps: ``config -> int``, from the config's static fields.
    """

    name: str
    init: Callable[..., PyTree]
    step: Callable[..., tuple[PyTree, PyTree]] | None = None
    finish: Callable[..., PyTree] = lambda carry, config, problem: carry
    steps: Callable[[PyTree], int] = lambda config: 0


class Health(NamedTuple):
    """Diagnostics that travel beside the carry. ``diverged_at`` counts steps from 1, and is 0 while all is well."""

    first_loss: Array
    diverged_at: Array


Run = tuple[PyTree, Health]


@cache
def _traced_once(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """A part of a stage is needed both to size a sweep's chunks and to run them."""
    return jax.jit(function, inline=True)


def begin(stage: Stage, number: int, key: Array, config: PyTree, problem: PyTree, previous: PyTree) -> Run:
    """The carry of a stage before its first step."""
    with full_precision():
        carry = _traced_once(stage.init)(jax.random.fold_in(key, 2 * number), config, problem, previous)
    return carry, Health(jnp.float32(0), jnp.int32(0))


def end(stage: Stage, run: Run, config: PyTree, problem: PyTree) -> PyTree:
    """The state of a stage after its last step."""
    with full_precision():
        return _traced_once(stage.finish)(run[0], config, problem)


def step_key(key: Array, number: int, index: Array | int) -> Array:
    """The key of a step, which depends on its stage and index alone, so that a run can be cut anywhere."""
    return jax.random.fold_in(jax.random.fold_in(key, 2 * number + 1), index)


@cache
def _with_metrics(step: Callable[..., tuple[PyTree, PyTree]]) -> Callable[..., tuple[PyTree, Metrics]]:
    """The step with its metrics as a dict. Under ``jit`` it is traced once, both to learn their names and to run."""

    def named(*arguments: PyTree) -> tuple[PyTree, Metrics]:
        carry, metrics = step(*arguments)
        metrics = metrics if isinstance(metrics, dict) else {"loss": metrics}
        if "loss" not in metrics or any(jnp.ndim(value) for value in metrics.values()):
            raise UsageError('a step must return its carry, and a dict of single numbers with the loss under "loss"')
        return carry, {name: jnp.asarray(value, jnp.float32) for name, value in metrics.items()}

    return jax.jit(named, inline=True)


def advance(
    stage: Stage,
    number: int,
    key: Array,
    config: PyTree,
    problem: PyTree,
    run: Run,
    start: Array | int,
    stop: Array | int,
) -> tuple[Run, Metrics]:
    """Steps ``start`` to ``stop``, and each metric at every step of the stage, which is NaN outside these."""
    if stage.step is None or not stage.steps(config):
        return run, {}
    step = _with_metrics(stage.step)

    def body(index: Array, state: tuple[Run, Metrics]) -> tuple[Run, Metrics]:
        (carry, health), history = state
        index = jnp.asarray(index, jnp.int32)
        carry, metrics = step(step_key(key, number, index), index, carry, config, problem)
        loss = metrics["loss"]
        first = jnp.where(index == 0, loss, health.first_loss)
        blown = ~jnp.isfinite(loss) | (jnp.abs(loss) > BLOW_UP * jnp.maximum(jnp.abs(first), 1))
        health = Health(first, jnp.where(blown & (health.diverged_at == 0), index + 1, health.diverged_at))
        return (carry, health), {name: values.at[index].set(metrics[name]) for name, values in history.items()}

    names = jax.eval_shape(step, key, jnp.int32(0), run[0], config, problem)[1]
    history = {name: jnp.full(stage.steps(config), jnp.nan, jnp.float32) for name in names}
    return jax.lax.fori_loop(start, stop, body, (run, history))


def fit(stages: Sequence[Stage], key: Array, config: PyTree, problem: PyTree) -> PyTree:
    """The whole training as a pure function, fit for ``jit`` and ``vmap``."""
    state = None
    for number, stage in enumerate(stages):
        run = begin(stage, number, key, config, problem, state)
        run, _ = advance(stage, number, key, config, problem, run, 0, stage.steps(config))
        state = end(stage, run, config, problem)
    return state
