"""FTNN's paper recipe, for one model (``ftnn-step``) and per model of a sweep (``ftnn-sweep``).

Both sides start from the same weights and see the same batches. Ours goes through the public sweep, so its time
includes initialising the weights and drawing the batches, which PyTorch is handed ready-made.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import OURS, Case, has_gpu

ALPHAS, BETAS = (0.01, 0, 0.05, 0.1, 0.5, 1), (5, 0.01, 0.05, 0.1, 0.5, 1, 10, 50)
# Small enough that rounding does not send the two sides down different paths; the rate does not affect the time.
RATE = 1e-5


def _setting(length: int, batch: int, steps: int) -> tuple[Any, Any]:
    from jfault import Domain, Problem, recipes

    x = np.random.default_rng(0).normal(size=(2, 404, length)).astype(np.float32)
    y = np.arange(404, dtype=np.int32) % 4
    problem = Problem(Domain(x[0], y, y), Domain(1.2 * x[1], y, y), tuple("abcd"))
    return recipes.ftnn(batch=batch, steps=steps, learning_rate=RATE).method.prepare(problem)


def _nothing(state: Any, config: Any, problem: Any) -> tuple[()]:
    return ()


def _ours(sizes: tuple[int, int, int], grid: dict[str, Any]) -> Callable[[], np.ndarray]:
    from jfault.training.sweep import sweep

    config, problem = _setting(*sizes)
    stages = [dataclasses.replace(config.stages[0], finish=_nothing)]
    return lambda: sweep(stages, config, problem, grid=grid, progress=False).history["loss"][:, -1]


def _theirs(sizes: tuple[int, int, int], grid: dict[str, Any], how: str, ensemble: bool) -> Callable[[], np.ndarray]:
    import jax

    from benchmarks import torch_ftnn
    from jfault.training import loop

    config, problem = _setting(*sizes)
    with jax.default_device(jax.devices("cpu")[0]):
        key, problem = jax.random.key(0), jax.device_put(problem)
        params = loop.begin(config.stages[0], 0, key, config, problem, None)[0].variables["params"]
        batches = [config.draw(loop.step_key(key, 0, i), problem)[:2] for i in range(config.steps)]
    x, labels = (np.stack(part) for part in zip(*batches, strict=True))
    settings = list(itertools.product(*grid.values()))
    return torch_ftnn.trainer([torch_ftnn.weights(params) for _ in settings], x, labels, settings, RATE, how, ensemble)


def _case(length: int, batch: int, steps: int, alphas: int, betas: int) -> Case:
    sizes, grid, models = (length, batch, steps), {"alpha": ALPHAS[:alphas], "beta": BETAS[:betas]}, alphas * betas
    contenders = {OURS: partial(_ours, sizes, grid)}
    for how in ("eager", "compiled", "cuda-graphs") if has_gpu() else ("eager", "compiled"):
        contenders[f"pytorch-{how}"] = partial(_theirs, sizes, grid, how, False)
        if models > 1:
            contenders[f"pytorch-ensemble-{how}"] = partial(_theirs, sizes, grid, how, True)
    size = f"{batch} + {batch} windows of {length}" + (f", {models} models" if models > 1 else "")
    return Case(contenders, size, per=steps * models, tolerance=1e-2)


def cases(large: bool) -> dict[str, Case]:
    """On a CPU the large sweep has 4 models, not 48, so that it ends in a minute."""
    length, batch, steps = (1200, 64, 120) if large else (512, 16, 400)
    steps = 400 if has_gpu() else steps
    grid = (6, 8) if large and has_gpu() else (2, 2)
    return {"-step": _case(length, batch, steps, 1, 1), "-sweep": _case(length, batch, steps // 4, *grid)}
