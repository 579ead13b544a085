"""One pretraining step of the BN-CNN's paper recipe (``bncnn-step``).

Both sides start from the same weights and see the same batches. Ours goes through the public sweep, so its time
includes initialising the weights and drawing the batches, which PyTorch is handed ready-made.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import OURS, Case, has_gpu

STEPS, ROWS = 300, 4624
# Small enough that rounding does not send the two sides down different paths; the rate does not affect the time.
RATE = 1e-4


def _setting(variables: int, classes: int, batch: int) -> tuple[Any, Any]:
    from jfault import Domain, Problem, recipes

    x = np.random.default_rng(0).normal(size=(ROWS, variables)).astype(np.float32)
    y = np.arange(ROWS, dtype=np.int32) % classes
    problem = Problem(Domain(x, y, y), Domain(x[:0], y[:0], y[:0]), tuple(map(str, range(classes))))
    return recipes.bncnn(batch=batch, pretrain_steps=STEPS, learning_rate=RATE).method.prepare(problem)


def _ours(*sizes: int) -> Callable[[], np.ndarray]:
    from jfault.training.sweep import sweep

    config, problem = _setting(*sizes)
    stages = [dataclasses.replace(config.stages[0], finish=lambda carry, config, problem: ())]
    return lambda: sweep(stages, config, problem, progress=False).history["loss"][:, -1]


def _theirs(how: str, *sizes: int) -> Callable[[], np.ndarray]:
    import jax

    from benchmarks import torch_bncnn
    from jfault.methods.finetune import schedule
    from jfault.training import loop

    config, problem = _setting(*sizes)
    with jax.default_device(jax.devices("cpu")[0]):
        key, problem, steps = jax.random.key(0), jax.device_put(problem), np.arange(STEPS, dtype=np.int32)
        carry = loop.begin(config.stages[0], 0, key, config, problem, None)[0]
        x, labels = jax.vmap(lambda i: config.draw(loop.step_key(key, 0, i), carry, problem))(steps)
        rates = RATE * np.asarray(schedule(jax.numpy.asarray(steps), STEPS))
    return torch_bncnn.trainer(carry.variables["params"], np.asarray(x), np.asarray(labels), rates.tolist(), how)


def case(large: bool) -> Case:
    """The large size is that of the Tennessee Eastman experiment, and the small one that of the simulated plant."""
    variables, _, batch = sizes = (53, 17, 64) if large else (11, 9, 32)
    contenders = {OURS: partial(_ours, *sizes)}
    for how in ("eager", "compiled", "cuda-graphs") if has_gpu() else ("eager", "compiled"):
        contenders[f"pytorch-{how}"] = partial(_theirs, how, *sizes)
    return Case(contenders, f"{batch} rows of {variables} variables", per=STEPS, tolerance=1e-2)
