"""The BN-CNN's training step in PyTorch, written to be as fast as PyTorch allows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.torch_ftnn import DEVICE


def weights(params: Any) -> dict[str, Tensor]:
    """Flax's weights in PyTorch's layouts."""
    arrays = {name: np.asarray(params[name]["kernel"]).T for name in ("conv1", "conv2", "dense", "head")}
    arrays |= {f"norm{i}.{part}": params[f"norm{i}"][part] for i in (1, 2, 3) for part in ("scale", "bias")}
    arrays["head.bias"] = params["head"]["bias"]
    return {name: torch.tensor(np.array(array, order="C"), device=DEVICE) for name, array in arrays.items()}


def loss(w: dict[str, Tensor], running: dict[str, tuple[Tensor, Tensor]], x: Tensor, labels: Tensor) -> Tensor:
    """The cross-entropy of a batch. The running statistics are updated in place."""

    def activate(h: Tensor, name: str) -> Tensor:
        h = functional.batch_norm(h, *running[name], w[f"{name}.scale"], w[f"{name}.bias"], training=True)
        return functional.elu_(h)

    h = activate(functional.conv1d(x[:, None], w["conv1"]), "norm1")
    h = activate(functional.conv1d(h, w["conv2"]), "norm2")
    h = activate(functional.linear(h.flatten(1), w["dense"]), "norm3")
    return functional.cross_entropy(functional.linear(h, w["head"], w["head.bias"]), labels)


def trainer(params: Any, x: Any, labels: Any, rates: Sequence[float], how: str) -> Callable[[], np.ndarray]:
    """A function that trains on the batches ``x`` and returns the last loss. ``how``: eager, compiled, cuda-graphs."""
    w = weights(params)
    scales = {f"norm{i}": w[f"norm{i}.scale"] for i in (1, 2, 3)}
    running = {name: (torch.zeros_like(scale), torch.ones_like(scale)) for name, scale in scales.items()}
    x, labels = torch.tensor(x, device=DEVICE), torch.tensor(labels, device=DEVICE).long()
    objective: Any = loss
    if how != "eager":
        objective = torch.compile(loss, mode="reduce-overhead" if how == "cuda-graphs" else None)
    optimiser = torch.optim.Adam([p.requires_grad_() for p in w.values()], fused=True)

    def train() -> np.ndarray:
        for batch, truth, rate in zip(x, labels, rates, strict=True):
            optimiser.param_groups[0]["lr"] = rate
            optimiser.zero_grad()
            value = objective(w, running, batch, truth)
            value.backward()
            optimiser.step()
        return value.detach()[None].cpu().numpy()

    return train
