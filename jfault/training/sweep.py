"""Many trainings from one compilation: ``vmap`` or threads on a device, sharded over devices, shared out over hosts."""

import contextlib
import itertools
import math
import re
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jax
import numpy as np
from jaxtyping import PyTree

from jfault.errors import DivergenceError, UsageError
from jfault.ops.precision import devices_for, precision_of
from jfault.progress import progress_bar
from jfault.training import checkpoint, chunks, loop, runner
from jfault.training.loop import Stage
from jfault.training.runner import Outcome, Resumption, run_chunk
from jfault.training.settings import normalised, override, settings

Grid = Mapping[str, Sequence[float]]


@dataclass(frozen=True, repr=False)
class Members:
    """The outcome of a sweep.

    Attributes:
        settings: for each member, its seed and swept settings.
        results: the final states, or what ``measure`` made of them, with the members along the first axis.
        history: each metric, as members x steps.
        diverged_at: the step, from 1, at which a member diverged, or 0.
    """

    settings: list[dict[str, PyTree]]
    results: PyTree
    history: dict[str, np.ndarray]
    diverged_at: np.ndarray

    def __len__(self) -> int:
        return len(self.settings)

    def history_of(self, index: int) -> dict[str, np.ndarray]:
        """One member's metrics at every step."""
        return {name: values[index] for name, values in self.history.items()}

    def __getitem__(self, index: int) -> PyTree:
        """One member's result. A member that diverged has none."""
        if self.diverged_at[index]:
            raise DivergenceError(f"training diverged at step {self.diverged_at[index]}; lower the learning rate")
        return jax.tree.map(lambda leaf: np.asarray(leaf[index]), self.results)


def _members(config: PyTree, seeds: Sequence[int], grid: Grid) -> list[dict[str, float]]:
    traced = {name: s for name, s in settings(config).items() if s.traced and isinstance(s.value, int | float)}
    for name in grid.keys() - traced.keys() - {".".join(setting.path) for setting in traced.values()}:
        raise UsageError(f"{name!r} cannot be swept; the numeric settings are {', '.join(traced) or 'none'}")
    if not all(0 <= seed < 2**32 for seed in seeds):
        raise UsageError(f"a seed must lie between 0 and {2**32 - 1}")
    members = [dict(zip((*grid, "seed"), values, strict=True)) for values in itertools.product(*grid.values(), seeds)]
    if not members:
        raise UsageError("a sweep needs at least one seed, and one value of each setting")
    return members


def fingerprint(text: object, arrays: Sequence[PyTree]) -> str:
    """A hash of a description, less the memory addresses of any functions in it, and of some arrays."""
    return checkpoint.digest(re.sub(r"0x[0-9a-f]+", "", str(text)), [np.asarray(array) for array in arrays])[:16]


def sweep(
    stages: Sequence[Stage],
    config: PyTree,
    problem: PyTree,
    *,
    seeds: int | Sequence[int] = 1,
    grid: Grid | None = None,
    measure: Callable[..., PyTree] | None = None,
    chunk: int | None = None,
    devices: Sequence[jax.Device] | None = None,
    resume: checkpoint.PathLike | None = None,
    progress: bool = True,
) -> Members:
    """Train once for every combination of the grid's values and the seeds, the seeds varying fastest.

    Args:
        stages: the method's stages.
        config: the settings that the grid does not vary.
        problem: the data, which every member shares.
        seeds: the seeds, or how many, from 0.
        grid: values for some of the config's traced fields.
        measure: a pure ``(state, config, problem) -> arrays``, kept in place of each state.
        chunk: members in one ``vmap``. By default as many as fit in an accelerator's memory; on a CPU, each member but
            the tiniest trains on a thread of its own.
        devices: this host's devices to use; by default all.
        resume: a folder for checkpoints. The same call picks up from them, and removes them when it is done.
        progress: whether to show a bar on a terminal.

    Under ``jax.distributed`` every process makes the same call, trains its share and receives the whole result.
    """
    members = _members(config, range(seeds) if isinstance(seeds, int) else seeds, grid or {})
    config = normalised(config)
    configs = [override(config, {name: member[name] for name in grid or ()}) for member in members]
    hosts = jax.process_count()
    share = math.ceil(len(members) / hosts)
    devices = list(devices or devices_for(problem))[:share]
    folders: list[Path] = []
    started, title = time.monotonic(), " and ".join(stage.name for stage in stages if stage.steps(config))

    def whole(config: PyTree, problem: PyTree) -> PyTree:
        state = loop.fit(stages, jax.random.key(0), config, problem)
        return measure(state, config, problem) if measure else state

    program = cache(lambda: jax.make_jaxpr(whole)(jax.tree.map(np.asarray, config), problem))
    digest = cache(lambda: fingerprint(program(), program().consts))
    data = cache(lambda: fingerprint(jax.tree.structure(problem), jax.tree.leaves(problem)))

    def run(number: int, tick: chunks.Tick) -> Outcome:
        # The last chunk is filled with repeats, so that every chunk has the one compiled shape.
        first = jax.process_index() * share + number * parts.size
        rows = [min(first + i, len(members) - 1) for i in range(parts.size)]
        own_seeds = np.array([members[row]["seed"] for row in rows], np.uint32)
        own = own_seeds, jax.tree.map(lambda *leaves: np.array(leaves), *(configs[row] for row in rows))
        kept = None
        if resume:
            leaves, layout = jax.tree.flatten((own, first))
            folders.append(folder := Path(resume) / f"chunk-{fingerprint((layout, data()), leaves)}")
            kept = Resumption(folder, digest)
        outcome = run_chunk(stages, *own, shared, devices, measure=measure, tick=tick, resumption=kept)
        if kept and (hosts > 1 or (parts.number > 1 and time.monotonic() - started > runner.CHECKPOINT_SECONDS)):
            kept.save(len(stages), 0, outcome)
        return outcome

    with precision_of(problem):
        parts = chunks.divide(share, devices, chunk, lambda: program().jaxpr)
        # The threads share one copy of the data.
        shared = jax.device_put(problem, devices[0]) if parts.threads > 1 else problem
        with progress_bar(title, parts.number * sum(stage.steps(config) for stage in stages) or None, progress) as tick:
            outcomes = chunks.run_all(parts, run, tick)
        outcome = jax.tree.map(lambda *each: np.concatenate(each)[:share], *outcomes)
        if hosts > 1:
            from jax.experimental.multihost_utils import live_devices, process_allgather

            # This waits for the slowest host however long that takes, where the gather itself would give up.
            with live_devices(jax.devices()):
                outcome = process_allgather(outcome, tiled=True)
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
    if resume:
        with contextlib.suppress(OSError):  # It stays if it holds anything else.
            Path(resume).rmdir()
    return Members(members, *jax.tree.map(lambda leaf: leaf[: len(members)], outcome))
