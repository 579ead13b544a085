"""Many trainings from one compilation: ``vmap`` within a device, sharded over devices, shared out over hosts."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jfault.errors import DivergenceError, InputError
from jfault.progress import progress_bar
from jfault.training import checkpoint, loop
from jfault.training.loop import Stage
from jfault.training.runner import KIND, Outcome, run_chunk

# A CPU reports no limit, and gains from ``vmap`` only while a chunk's arrays stay near the size of its caches.
CPU_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Members:
    """The outcome of a sweep.

    Attributes:
        settings: for each member, its seed and swept settings.
        results: the final states, or what ``measure`` made of them, with the members along the first axis.
        loss: each member's last loss.
        diverged_at: the step, from 1, at which a member diverged, or 0.
    """

    settings: list[dict[str, Any]]
    results: Any
    loss: np.ndarray
    diverged_at: np.ndarray

    def __len__(self) -> int:
        return len(self.settings)

    def __getitem__(self, index: int) -> Any:
        """One member's result. A member that diverged has none."""
        if self.diverged_at[index]:
            raise DivergenceError(f"training diverged at step {self.diverged_at[index]}; lower the learning rate")
        return jax.tree.map(lambda leaf: np.asarray(leaf[index]), self.results)


def _members(config: Any, seeds: Sequence[int], grid: Mapping[str, Sequence[float]]) -> list[dict[str, Any]]:
    traced = [field.name for field in dataclasses.fields(config) if field.metadata.get("pytree_node", True)]
    for name in grid:
        if name not in traced:
            raise InputError(f"{name!r} cannot be swept; the numeric settings are {', '.join(traced) or 'none'}")
    if not all(0 <= seed < 2**32 for seed in seeds):
        raise InputError(f"a seed must lie between 0 and {2**32 - 1}")
    members = [dict(zip((*grid, "seed"), values, strict=True)) for values in itertools.product(*grid.values(), seeds)]
    if not members:
        raise InputError("a sweep needs at least one seed, and one value of each setting")
    return members


def _stack(config: Any, members: Sequence[dict[str, Any]]) -> tuple[np.ndarray, Any]:
    """Seeds and configs as arrays. A setting keeps the type that its field declares, whether typed as 1 or 1.0."""
    floats = {field.name for field in dataclasses.fields(config) if field.type in (float, "float")}
    floats &= {field.name for field in dataclasses.fields(config) if field.metadata.get("pytree_node", True)}
    base = {name: getattr(config, name) for name in floats}
    changes = [base | {k: v for k, v in member.items() if k != "seed"} for member in members]
    configs = [config.replace(**{k: float(v) if k in floats else v for k, v in c.items()}) for c in changes]
    return np.array([m["seed"] for m in members], np.uint32), jax.tree.map(lambda *leaves: np.array(leaves), *configs)


def _bytes(jaxpr: Any) -> int:
    """The size of all the arrays that a program makes, an upper bound on the memory that it holds at once."""
    from jax.extend.core import jaxprs_in_params

    total = 0
    for equation in jaxpr.eqns:
        inner = sum(_bytes(part) for part in jaxprs_in_params(equation.params))
        total += inner or sum(4 * math.prod(getattr(var.aval, "shape", ())) for var in equation.outvars)
    return total


def _members_per_device(stages: Sequence[Stage], config: Any, problem: Any, device: Any) -> int:
    program = jax.make_jaxpr(lambda c, p: loop.fit(stages, jax.random.key(0), c, p))(config, problem)
    room = (device.memory_stats() or {}).get("bytes_limit", CPU_BYTES)
    return max(1, room // max(_bytes(program.jaxpr), 1))


def _fingerprint(*parts: Any) -> str:
    leaves, layout = jax.tree.flatten(parts)
    return checkpoint.digest(str(layout), [np.asarray(leaf) for leaf in leaves])[:16]


def _resumable(folder: Path | None, run: Callable[[Path | None], Outcome], layout: Callable[[], Any]) -> Outcome:
    """Run a chunk, unless an earlier attempt finished it."""
    if folder is None:
        return run(None)
    if (folder / "done").exists():
        return jax.tree.unflatten(layout(), checkpoint.load(folder / "done", kind=KIND))
    outcome = run(folder / "last")
    checkpoint.save(folder / "done", jax.tree.leaves(outcome), kind=KIND)
    shutil.rmtree(folder / "last", ignore_errors=True)
    return outcome


def sweep(
    stages: Sequence[Stage],
    config: Any,
    problem: Any,
    *,
    seeds: int | Sequence[int] = 1,
    grid: Mapping[str, Sequence[float]] | None = None,
    measure: Callable[..., Any] | None = None,
    chunk: int | None = None,
    devices: Sequence[Any] | None = None,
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
        chunk: members on a device at once; by default as many as fit in its memory.
        devices: this host's devices to use; by default all.
        resume: a folder for checkpoints. The same call picks up from them, and removes them when it is done.
        progress: whether to show a bar on a terminal.

    Under ``jax.distributed`` every process makes the same call, trains its share and receives the whole result.
    """
    members = _members(config, range(seeds) if isinstance(seeds, int) else seeds, grid or {})
    hosts = jax.process_count()
    share = math.ceil(len(members) / hosts)
    devices = list(devices or jax.local_devices())[:share]
    folders: list[Path] = []
    outcomes = []
    with loop.precision_of(problem):
        most = chunk or (1 if share <= len(devices) else _members_per_device(stages, config, problem, devices[0]))
        chunks = math.ceil(share / (most * len(devices)))
        size = len(devices) * math.ceil(share / (chunks * len(devices)))
        steps = sum(stage.steps(config) for stage in stages)

        def layout() -> Any:
            def result(config: Any, problem: Any) -> Any:
                state = loop.fit(stages, jax.random.key(0), config, problem)
                return measure(state, config, problem) if measure else state

            return jax.tree.structure(Outcome(jax.eval_shape(result, config, problem), np.zeros(0), np.zeros(0)))

        with progress_bar(" and ".join(stage.name for stage in stages), chunks * steps or None, progress) as tick:
            for number in range(chunks):
                # The last chunk is filled with repeats, so that every chunk has the one compiled shape.
                first = jax.process_index() * share + number * size
                own = _stack(config, [members[min(first + i, len(members) - 1)] for i in range(size)])
                folder = None
                if resume:
                    names = str([stage.name for stage in stages] + [getattr(measure, "__name__", None), first])
                    folder = (
                        Path(resume) / f"chunk-{_fingerprint(own, problem, np.frombuffer(names.encode(), np.uint8))}"
                    )
                    folders.append(folder)

                def run(folder: Path | None, own: tuple[np.ndarray, Any] = own) -> Outcome:
                    return run_chunk(stages, *own, problem, devices, measure=measure, tick=tick, folder=folder)

                outcomes.append(_resumable(folder, run, layout))

        outcome = jax.tree.map(lambda *parts: np.concatenate(parts)[:share], *outcomes)
        if hosts > 1:
            from jax.experimental.multihost_utils import process_allgather

            outcome = process_allgather(outcome, tiled=True)
    for folder in folders:
        shutil.rmtree(folder)
    if resume:
        with contextlib.suppress(OSError):  # It stays if it holds anything else.
            Path(resume).rmdir()
    return Members(members, *jax.tree.map(lambda leaf: leaf[: len(members)], outcome))


def train(stages: Sequence[Stage], config: Any, problem: Any, seed: int = 0, **options: Any) -> Any:
    """One training, as a sweep of one member. Returns its state, or raises if it diverged."""
    return sweep(stages, config, problem, seeds=[seed], **options)[0]
