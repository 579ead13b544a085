"""FTNN's training step in PyTorch, written to be as fast as PyTorch allows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# JAX multiplies float32 matrices in TF32 on a GPU, and in full precision on a CPU.
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
torch.backends.cudnn.benchmark = True
torch.set_flush_denormal(True)


def weights(params: Any) -> dict[str, Tensor]:
    """Flax's weights in PyTorch's layouts. F1 is flattened time first, as a view of a channels-last array."""
    hidden = np.asarray(params["F2"]["kernel"])
    channels = len(params["C2"]["bias"])
    arrays = {f"{name}.bias": layer["bias"] for name, layer in params.items()} | {
        "C1": np.asarray(params["C1"]["kernel"]).T[:, :, None],
        "C2": np.asarray(params["C2"]["kernel"]).T[:, :, None],
        "F2": hidden.reshape(channels, -1, hidden.shape[1]).T.reshape(hidden.shape[1], -1),
        "head": np.asarray(params["head"]["kernel"]).T,
    }
    return {name: torch.tensor(np.array(array, order="C"), device=DEVICE) for name, array in arrays.items()}


def _rows(a: Tensor) -> Tensor:
    return a.permute(0, 2, 3, 1).flatten(1)


def _linear_mmd(a: Tensor) -> Tensor:
    """The four distances of each pair come from one batched product, which beats subtracting the rows."""
    ring = a.view(4, -1, a.shape[1]).transpose(0, 1)
    gram = ring @ ring.mT
    norms = gram.diagonal(dim1=1, dim2=2)
    squares = (norms + norms.roll(-1, 1) - 2 * gram.roll(-1, 2).diagonal(dim1=1, dim2=2)).clamp(min=0)
    ordered = squares.detach().flatten().sort().values.sqrt()
    bandwidth = (ordered[len(ordered) // 2 - 1] + ordered[len(ordered) // 2]) / 2
    k = torch.exp(-squares / (2 * bandwidth**2).clamp(min=1e-30))
    return (k[:, 0] - k[:, 1] + k[:, 2] - k[:, 3]).mean()


def loss(w: dict[str, Tensor], x: Tensor, labels: Tensor, alpha: Any, beta: Any, layout: Any) -> Tensor:
    """The loss of a batch, source first."""
    c1 = functional.conv2d(x.view(len(x), 1, -1, 1).permute(0, 3, 1, 2), w["C1"], w["C1.bias"])
    c1 = (c1.contiguous(memory_format=layout) if layout else c1).relu_()
    c2 = functional.conv2d(functional.max_pool2d(c1, (1, 2)), w["C2"], w["C2.bias"]).relu_()
    f1 = _rows(functional.max_pool2d(c2, (1, 2)))
    f2 = functional.linear(f1, w["F2"], w["F2.bias"]).relu_()
    source, target = functional.linear(f2, w["head"], w["head.bias"]).chunk(2)
    gaps = torch.stack([_linear_mmd(a) for a in (_rows(c1), _rows(c2), f1, f2)])
    clipped = gaps.detach().clamp(min=0)
    kappa = 1 - clipped / clipped.sum().clamp(min=1e-30)
    pseudo = functional.cross_entropy(target, target.argmax(1))
    return functional.cross_entropy(source, labels) + alpha * pseudo + beta * kappa @ gaps


def trainer(
    models: list[dict[str, Tensor]], x: Any, labels: Any, settings: Any, rate: float, how: str, ensemble: bool
) -> Callable[[], np.ndarray]:
    """A function that trains the models on the batches ``x`` and returns their last losses.

    ``how`` is eager, compiled or cuda-graphs. An ensemble is one ``torch.func.vmap``; otherwise models take turns.
    """
    x, labels = torch.tensor(x, device=DEVICE), torch.tensor(labels, device=DEVICE).long()
    settings = torch.tensor(settings, device=DEVICE, dtype=torch.float32)
    objective: Any = loss
    if ensemble:
        models, settings = [{name: torch.stack([m[name] for m in models]) for name in models[0]}], settings.T[None]
        objective = torch.func.vmap(loss, in_dims=(0, None, None, 0, 0, None))
    else:
        for w in models:
            w |= {name: w[name].to(memory_format=torch.channels_last) for name in ("C1", "C2")}
    if how != "eager":
        objective = torch.compile(objective, mode="reduce-overhead" if how == "cuda-graphs" else None)
    optimisers = [torch.optim.Adam([p.requires_grad_() for p in w.values()], lr=rate, fused=True) for w in models]

    def train() -> np.ndarray:
        last = []
        for w, optimiser, (alpha, beta) in zip(models, optimisers, settings, strict=True):
            for batch, truth in zip(x, labels, strict=True):
                optimiser.zero_grad()
                value = objective(w, batch, truth, alpha, beta, None if ensemble else torch.channels_last)
                value.sum().backward()
                optimiser.step()
            last.append(value.detach().clone())
        return torch.stack(last).flatten().cpu().numpy()

    return train
