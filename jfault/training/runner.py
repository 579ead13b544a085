"""Drives the loop from the host for a chunk of members: over devices, with progress, divergence and resumption."""

import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from threading import RLock
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from jfault.training import checkpoint, loop
from jfault.training.loop import Stage

# Each stretch of steps allocates its working memory anew, which on a CPU can cost as much as a few steps.
FIRST_STRETCH, STRETCH_SECONDS = 8, 4.0
CHECKPOINT_SECONDS = 20.0
KIND = "training checkpoint"
# Threads take turns to start a program, so that only the first compiles it, and to use Orbax. They run side by side.
_TURN = RLock()


class Outcome(NamedTuple):
    """Host arrays with the members along the first axis. ``history`` has each metric at every step of every stage."""

    result: PyTree
    history: dict[str, np.ndarray]
    diverged_at: np.ndarray


class Resumption(NamedTuple):
    """Where a chunk keeps its checkpoint, and a digest of the training's code, which a checkpoint must match."""

    folder: Path
    program: Callable[[], str]

    def load(self) -> dict[str, PyTree] | None:
        with _TURN:
            saved = checkpoint.load(self.folder, kind=KIND) if (self.folder / checkpoint.HEADER).exists() else None
            return saved if saved and saved["program"] == self.program() else None

    def save(self, stage: int, step: int, so_far: Outcome) -> None:
        content = so_far._replace(result=jax.tree.leaves(so_far.result))._asdict() | {"stage": stage, "step": step}
        with _TURN:
            checkpoint.save(self.folder, content | {"program": self.program()}, kind=KIND, overwrite=True)


def _over_members(function: Callable[..., PyTree], mesh: Mesh, **options: PyTree) -> Callable[..., PyTree]:
    """``jit`` of ``function(shared, own, run)``, for members along the first axis of ``own`` and ``run``."""

    def local(shared: PyTree, own: PyTree, run: PyTree) -> PyTree:
        if len(jax.tree.leaves(own)[0]) > 1:
            return jax.vmap(partial(function, shared))(own, run)
        # A batch axis of one would keep XLA from using its plain matrix kernels.
        alone = function(shared, *jax.tree.map(lambda leaf: leaf[0], (own, run)))
        return jax.tree.map(lambda leaf: jax.numpy.asarray(leaf)[None], alone)

    split = PartitionSpec("members")
    sharded = jax.shard_map(
        local, mesh=mesh, in_specs=(PartitionSpec(), split, split), out_specs=split, check_vma=False
    )
    return jax.jit(sharded if mesh.size > 1 else local, **options)


def _started(program: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    with _TURN:
        return program(*arguments)


@cache
def _programs(stage: Stage, number: int, mesh: Mesh) -> tuple[Callable[..., PyTree], ...]:
    def begin(problem: PyTree, own: PyTree, previous: PyTree) -> PyTree:
        return loop.begin(stage, number, jax.random.key(own[0]), own[1], problem, previous)

    def advance(shared: PyTree, own: PyTree, run: PyTree) -> PyTree:
        return loop.advance(stage, number, jax.random.key(own[0]), own[1], shared[0], run, *shared[1:])

    def finish(problem: PyTree, own: PyTree, run: PyTree) -> PyTree:
        return loop.end(stage, run, own[1], problem)

    # Drawing the first weights takes no time, yet optimising that code fully takes a CPU as long as the steps' code.
    quickly = {"xla_backend_optimization_level": 1} if stage.step and mesh.devices[0].platform == "cpu" else None
    return (
        _over_members(begin, mesh, compiler_options=quickly),
        _over_members(advance, mesh, donate_argnums=2),
        _over_members(finish, mesh),
    )


@cache
def _measurer(measure: Callable[..., PyTree], mesh: Mesh) -> Callable[..., PyTree]:
    return _over_members(lambda problem, own, state: measure(state, own[1], problem), mesh)


def run_chunk(
    stages: Sequence[Stage],
    seeds: np.ndarray,
    configs: PyTree,
    problem: PyTree,
    devices: Sequence[jax.Device],
    *,
    measure: Callable[..., PyTree] | None,
    tick: Callable[[float], None],
    resumption: Resumption | None,
) -> Outcome:
    """Train the members, whose number is a multiple of the devices', and return ``measure(state, config, problem)``."""
    mesh = Mesh(np.array(devices), ("members",))
    # A mesh is part of an array's type, so without one the traces that sized the chunk serve again.
    split, whole = (
        NamedSharding(mesh, PartitionSpec(*axes)) if mesh.size > 1 else devices[0] for axes in (["members"], [])
    )
    own, problem = jax.device_put((seeds, configs), split), jax.device_put(problem, whole)
    saved = (resumption and resumption.load()) or {"stage": -1, "history": {}, "diverged_at": 0 * seeds.view(np.int32)}
    history, diverged_at = {name: np.array(values) for name, values in saved["history"].items()}, saved["diverged_at"]
    state, offset, total, last_save = None, 0, sum(stage.steps(configs) for stage in stages), time.monotonic()

    def restored(function: Callable[..., PyTree], state: PyTree) -> PyTree:
        return jax.tree.unflatten(jax.tree.structure(jax.eval_shape(function, problem, own, state)), saved["result"])

    with _TURN:
        programs = [_programs(stage, number, mesh) for number, stage in enumerate(stages)]
        measured = _measurer(measure, mesh) if measure else lambda problem, own, state: state
    for number, (stage, (begin, advance, finish)) in enumerate(zip(stages, programs, strict=True)):
        steps, stretch = stage.steps(configs), FIRST_STRETCH
        if number < saved["stage"]:
            state = jax.eval_shape(finish, problem, own, jax.eval_shape(begin, problem, own, state))
            offset += steps
            tick(steps)
            continue
        step = saved["step"] if number == saved["stage"] else 0
        run = jax.device_put(restored(begin, state) if step else _started(begin, problem, own, state), split)
        tick(step)

        while step < steps and not (step and diverged_at.all()):
            started, stop = time.monotonic(), min(step + stretch, steps)
            run, metrics = _started(advance, (problem, np.int32(step), np.int32(stop)), own, run)
            for name, values in jax.device_get(metrics).items():
                kept = history.setdefault(name, np.full((len(seeds), total), np.nan, np.float32))
                kept[:, offset + step : offset + stop] = values[:, step:stop]
            blown = np.asarray(run[1].diverged_at)
            diverged_at = np.where((diverged_at == 0) & (blown > 0), offset + blown, diverged_at)
            tick(stop - step)
            step, now = stop, time.monotonic()
            stretch = max(1, int(stretch * STRETCH_SECONDS / max(now - started, 1e-6)))
            if resumption and step < steps and now - last_save > CHECKPOINT_SECONDS:
                resumption.save(number, step, Outcome(run, history, diverged_at))
                last_save = time.monotonic()
        state, offset = _started(finish, problem, own, run), offset + steps

    result = restored(measured, state) if saved["stage"] == len(stages) else _started(measured, problem, own, state)
    return Outcome(jax.device_get(result), history, diverged_at)
