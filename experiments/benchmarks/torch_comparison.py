"""The peer of `benchmarks.comparison`: runs the pickled trainings, and prints the aligned ones' mean accuracy.

Its arguments are the file, a way of stepping from `torch_training.stepper`, and ``stacked`` to train seeds together.
"""

from __future__ import annotations

import pickle
import sys
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks import torch_nets
from benchmarks.torch_training import DEVICE, Weights, stepper

NET = partial(torch_nets.wdcnn, stride=4)


def accuracy(training: dict[str, Any], models: list[Weights], how: str) -> float:
    """Of these models on the target, after they have trained together."""
    source, labels, target, truth = (
        torch.tensor(training[name], device=DEVICE) for name in ("source", "labels", "target", "truth")
    )
    gap, steps = getattr(torch_nets, training["alignment"], None), training["steps"]
    loss: Any = partial(torch_nets.loss, NET, gap)
    w, shape = models[0], [steps, training["batch"]]
    if len(models) > 1:
        w = {name: torch.stack([model[name] for model in models]) for name in w}
        loss, shape = torch.func.vmap(loss, in_dims=(0, 0, 0, None, None, None)), [steps, len(models), shape[1]]
    step, progress = stepper(loss, w, how), torch.arange(steps, device=DEVICE) / steps
    rates = training["learning_rate"] * (1 + torch.cos(torch.pi * progress)) / 2
    betas, labels = training["beta"] * (progress >= training["warm_up"]), labels.long()
    drawn = (torch.randint(len(x), shape, device=DEVICE) for x in (source, target))
    for rate, share, beta, s, t in zip(rates, progress, betas, *drawn, strict=True):
        step(rate, torch.cat([source[s], target[t]], -2) if gap else source[s], labels[s], share, beta, beta)
    with torch.no_grad():
        trained = [{name: stack[i] for name, stack in w.items()} for i in range(len(models))] if models[1:] else [w]
        # With no running statistics, batch norm is given both domains, as it was in training.
        found = [torch_nets.logits(one, NET(one, torch.cat([target, source])))[: len(target)] for one in trained]
    return float((torch.stack(found).argmax(2) == truth).float().mean())


def main(path: str, how: str, stacked: str = "") -> None:
    scores = []
    for training in pickle.loads(Path(path).read_bytes()):
        for models in [training["first"]] if stacked else [[model] for model in training["first"]]:
            scores += [accuracy(training, models, how)] * bool(training["alignment"])
    print(sum(scores) / len(scores))


if __name__ == "__main__":
    main(*sys.argv[1:])
