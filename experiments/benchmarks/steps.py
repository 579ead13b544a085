"""A training step of each network, and of each model in a sweep of FTNN.

Both sides start from the same weights and see the same batches, and their first gradients and last losses must agree.
Ours goes through the public sweep, so its time includes initialising the weights and drawing the batches, which
PyTorch is handed ready-made.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import OURS, Case, has_gpu

ALPHAS, BETAS = (0.01, 0, 0.05, 0.1, 0.5, 1), (5, 0.01, 0.05, 0.1, 0.5, 1, 10, 50)
# Small enough that rounding does not send the two sides down different paths; the rate does not affect the time.
RATE = 1e-5
RESNET_CHANNELS = (64, 128, 256)


class Setting(NamedTuple):
    """``batch`` examples of ``length`` numbers come from each domain. The BN-CNN has only a source."""

    net: str
    length: int
    batch: int
    steps: int
    classes: int = 4
    grid: tuple[int, int] = (1, 1)

    @property
    def swept(self) -> dict[str, Any]:
        return {"alpha": ALPHAS[: self.grid[0]], "beta": BETAS[: self.grid[1]]} if self.net == "ftnn" else {}

    def prepared(self) -> tuple[Any, Any]:
        from jfault import Domain, Problem, alignments, nets, recipes

        rows = 4624 if self.net == "bncnn" else 404
        x = np.random.default_rng(0).normal(size=(2, rows, self.length)).astype(np.float32)
        y, classes = np.arange(rows, dtype=np.int32) % self.classes, tuple(map(str, range(self.classes)))
        source, target = Domain(x[0], y, y), Domain(1.2 * x[1], y, y)
        if self.net == "bncnn":
            recipe, target = recipes.bncnn(pretrain_steps=self.steps), target.emptied()
        else:
            recipe = {
                "ftnn": recipes.ftnn,
                "wdcnn": recipes.adapt(net=nets.WDCNN, alignment=alignments.DANN()),
                "resnet": recipes.adapt(
                    net=partial(nets.ResNet1D, channels=RESNET_CHANNELS), alignment=alignments.Coral()
                ),
            }[self.net](steps=self.steps)
        return recipe(batch=self.batch, learning_rate=RATE).method.prepare(Problem(source, target, classes))


def _nothing(state: Any, config: Any, problem: Any) -> tuple[()]:
    return ()


def _ours(setting: Setting) -> Callable[[], np.ndarray]:
    from jfault.training.sweep import sweep

    config, problem = setting.prepared()
    stages = [dataclasses.replace(config.stages[0], finish=_nothing)]
    return lambda: sweep(stages, config, problem, grid=setting.swept, progress=False).history["loss"][:, -1:].sum(0)


def _start(setting: Setting) -> tuple[Any, Any, list[np.ndarray], np.ndarray]:
    """From jfault: the first weights, their gradient halfway through the schedules, and each step's batch and rate."""
    import jax
    import optax

    from jfault.methods.finetune import schedule
    from jfault.training import loop

    config, problem = setting.prepared()
    stage, steps, tuned = config.stages[0], np.arange(setting.steps, dtype=np.int32), setting.net == "bncnn"
    with jax.default_device(jax.devices("cpu")[0]):
        key, problem, half = jax.random.key(0), jax.device_put(problem), steps[len(steps) // 2]
        carry = loop.begin(stage, 0, key, config, problem, None)[0]
        keys = jax.vmap(partial(loop.step_key, key, 0))(jax.numpy.asarray(steps))
        batches = jax.vmap(lambda key: config.draw(key, carry, problem) if tuned else config.draw(key, problem)[:2])(
            keys
        )
        after = jax.jit(stage.step)(keys[half], half, carry, config, problem)[0]
        # After one step, Adam's first moment is a tenth of the gradient.
        gradient = jax.tree.map(lambda mean: 10 * mean, optax.tree.get(after.optimiser, "mu"))
        rates = RATE * (np.asarray(schedule(jax.numpy.asarray(steps), len(steps))) if tuned else np.ones(len(steps)))
    first = carry.variables["params"], getattr(carry, "critic", {})
    return first, (gradient, {}) if tuned else gradient, list(map(np.asarray, batches)), rates


def _theirs(setting: Setting, how: str, stacked: bool) -> Callable[[], np.ndarray]:
    import torch

    from benchmarks import torch_bncnn, torch_ftnn, torch_nets
    from benchmarks.torch_training import DEVICE, gradient_difference, stepper

    peers: dict[str, tuple[Any, Any]] = {
        "ftnn": (torch_ftnn.weights, torch_ftnn.loss),
        "bncnn": (torch_bncnn.weights, torch_bncnn.loss),
        "wdcnn": (torch_nets.weights, partial(torch_nets.loss, torch_nets.wdcnn, torch_nets.dann)),
        "resnet": (torch_nets.weights, partial(torch_nets.loss, torch_nets.resnet, torch_nets.coral)),
    }
    weights, loss = peers[setting.net]
    first, gradient, (x, labels), rates = _start(setting)
    floats = partial(torch.tensor, device=DEVICE, dtype=torch.float32)
    progress = floats(np.arange(setting.steps) / setting.steps)
    batches = list(zip(floats(x), torch.tensor(labels, device=DEVICE).long(), progress, strict=True))
    members = floats(list(itertools.product(*setting.swept.values())) if setting.swept else [(0, 1)])
    halfway = (*batches[len(batches) // 2], *members[0])
    difference = gradient_difference(loss, weights(*first), halfway, weights(*gradient))
    models = [weights(*first) for _ in members]
    if stacked:
        models, members = [{name: torch.stack([w[name] for w in models]) for name in models[0]}], members.T[None]
        loss = torch.func.vmap(partial(loss, stacked=True), in_dims=(0, None, None, None, 0, 0))
    steps = [stepper(loss, w, how) for w in models]

    def train() -> np.ndarray:
        last = []
        for step, member in zip(steps, members, strict=True):
            for rate, batch in zip(floats(rates), batches, strict=True):
                value = step(rate, *batch, *member)
            last.append(value.clone())
        return torch.stack(last).sum()[None].cpu().numpy()

    train.gradient_difference = difference  # type: ignore[attr-defined]
    return train


def _case(setting: Setting) -> Case:
    models, contenders = setting.grid[0] * setting.grid[1], {OURS: partial(_ours, setting)}
    for how in ("eager", "compiled", "whole-step", *["cuda-graphs"] * has_gpu()):
        contenders[f"pytorch-{how}"] = partial(_theirs, setting, how, False)
        if models > 1:
            contenders[f"pytorch-ensemble-{how}"] = partial(_theirs, setting, how, True)
    size = f"{setting.batch} + {setting.batch} windows of {setting.length}" + f", {models} models" * (models > 1)
    size = f"{setting.batch} rows of {setting.length} variables" if setting.net == "bncnn" else size
    return Case(contenders, size, per=setting.steps * models, tolerance=1e-2)


def cases(large: bool) -> dict[str, Case]:
    """On a CPU the large sweep has 4 models, not 48, so that it ends in a minute."""
    ftnn = Setting("ftnn", 1200, 64, 400 if has_gpu() else 120) if large else Setting("ftnn", 512, 16, 400)
    settings = {
        "ftnn-step": ftnn,
        "ftnn-sweep": ftnn._replace(steps=ftnn.steps // 4, grid=(6, 8) if large and has_gpu() else (2, 2)),
        "wdcnn-step": Setting("wdcnn", 2048, 64, 200, 10) if large else Setting("wdcnn", 1024, 16, 400),
        "resnet-step": Setting("resnet", 1024, 32, 40, 10) if large else Setting("resnet", 256, 8, 60),
        "bncnn-step": Setting("bncnn", 53, 64, 300, 17) if large else Setting("bncnn", 11, 32, 300, 9),
    }
    return {name: _case(setting) for name, setting in settings.items()}
