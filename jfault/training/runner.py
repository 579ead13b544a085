"""Drives the loop from the host for a chunk of members: over devices, with progress, divergence and resumption."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jfault.training import checkpoint, loop
from jfault.training.loop import Stage

# Each stretch of steps allocates its working memory anew, which on a CPU can cost as much as a few steps.
FIRST_STRETCH, STRETCH_SECONDS = 8, 2.0
CHECKPOINT_SECONDS = 20.0
KIND = "training checkpoint"


class Outcome(NamedTuple):
    """Host arrays with the members along the first axis."""

    result: Any
    loss: np.ndarray
    diverged_at: np.ndarray


def _over_members(function: Callable[..., Any], mesh: Mesh, donate: bool = False) -> Callable[..., Any]:
    """Compile ``function(shared, own, run)`` for members along the first axis of ``own`` and ``run``."""

    def local(shared: Any, own: Any, run: Any) -> Any:
        if len(jax.tree.leaves(own)[0]) > 1:
            return jax.vmap(partial(function, shared))(own, run)
        # A batch axis of one would keep XLA from using its plain matrix kernels.
        alone = function(shared, *jax.tree.map(lambda leaf: leaf[0], (own, run)))
        return jax.tree.map(lambda leaf: jax.numpy.asarray(leaf)[None], alone)

    split = PartitionSpec("members")
    sharded = jax.shard_map(
        local, mesh=mesh, in_specs=(PartitionSpec(), split, split), out_specs=split, check_vma=False
    )
    return jax.jit(sharded if mesh.size > 1 else local, donate_argnums=(2,) if donate else ())


@cache
def _programs(stage: Stage, number: int, mesh: Mesh) -> tuple[Callable[..., Any], ...]:
    def begin(problem: Any, own: Any, previous: Any) -> Any:
        return loop.begin(stage, number, jax.random.key(own[0]), own[1], problem, previous)

    def advance(shared: Any, own: Any, run: Any) -> Any:
        return loop.advance(stage, number, jax.random.key(own[0]), own[1], shared[0], run, *shared[1:])

    def finish(problem: Any, own: Any, run: Any) -> Any:
        return stage.finish(run[0], own[1], problem)

    return _over_members(begin, mesh), _over_members(advance, mesh, donate=True), _over_members(finish, mesh)


@cache
def _measurer(measure: Callable[..., Any], mesh: Mesh) -> Callable[..., Any]:
    return _over_members(lambda problem, own, state: measure(state, own[1], problem), mesh)


def run_chunk(
    stages: Sequence[Stage],
    seeds: np.ndarray,
    configs: Any,
    problem: Any,
    devices: Sequence[Any],
    *,
    measure: Callable[..., Any] | None,
    tick: Callable[[float], None],
    folder: Path | None,
) -> Outcome:
    """Train the members, whose number is a multiple of the devices', and return ``measure(state, config, problem)``.

    ``folder`` holds the last checkpoint of this very chunk, if there is one, and receives new ones.
    """
    mesh = Mesh(np.array(devices), ("members",))
    split = NamedSharding(mesh, PartitionSpec("members"))
    own = jax.device_put((seeds, configs), split)
    problem = jax.device_put(problem, NamedSharding(mesh, PartitionSpec()))
    saved = checkpoint.load(folder, kind=KIND) if folder and folder.exists() else None
    last_save = time.monotonic()
    state, loss, diverged_at, offset = None, np.zeros(len(seeds), np.float32), np.zeros(len(seeds), np.int32), 0

    for number, stage in enumerate(stages):
        begin, advance, finish = _programs(stage, number, mesh)
        steps, step, stretch = stage.steps(configs), 0, FIRST_STRETCH
        if saved and number < saved["stage"]:
            state = jax.eval_shape(finish, problem, own, jax.eval_shape(begin, problem, own, state))
            offset += steps
            continue
        if saved and number == saved["stage"]:
            layout = jax.tree.structure(jax.eval_shape(begin, problem, own, state))
            run, step, diverged_at = jax.tree.unflatten(layout, saved["leaves"]), saved["step"], saved["diverged_at"]
            tick(offset + step)
        else:
            run = begin(problem, own, state)
        run = jax.device_put(run, split)

        while step < steps and not diverged_at.all():
            started, stop = time.monotonic(), min(step + stretch, steps)
            run = advance((problem, np.int32(step), np.int32(stop)), own, run)
            health = jax.device_get(run[1])
            loss = health.loss
            diverged_at = np.where(
                (diverged_at == 0) & (health.diverged_at > 0), offset + health.diverged_at, diverged_at
            )
            tick(stop - step)
            step, now = stop, time.monotonic()
            stretch = max(1, int(stretch * STRETCH_SECONDS / max(now - started, 1e-6)))
            if folder and step < steps and now - last_save > CHECKPOINT_SECONDS:
                content = {"stage": number, "step": step, "diverged_at": diverged_at, "leaves": jax.tree.leaves(run)}
                checkpoint.save(folder, content, kind=KIND, overwrite=True)
                last_save = time.monotonic()
        state = finish(problem, own, run)
        offset += steps

    result = _measurer(measure, mesh)(problem, own, state) if measure else state
    return Outcome(jax.device_get(result), loss, diverged_at)
