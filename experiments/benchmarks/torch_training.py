"""A training loop in PyTorch, in each of the ways that may be its fastest."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# JAX multiplies float32 matrices in TF32 on a GPU, and in full precision on a CPU.
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
torch.backends.cudnn.benchmark = True
torch.set_flush_denormal(True)

Weights = dict[str, Tensor]


def tensors(arrays: Mapping[str, Any]) -> Weights:
    """On the device. The kernels of convolutions get the channels-last layout."""
    found = {name: torch.tensor(np.array(array, order="C"), device=DEVICE) for name, array in arrays.items()}
    return {name: w.to(memory_format=torch.channels_last) if w.ndim == 4 else w for name, w in found.items()}


def gradient_difference(loss: Callable[..., Tensor], w: Weights, batch: Sequence[Tensor], theirs: Weights) -> float:
    """Between the gradient of ``loss`` and ``theirs``: the largest for any array, as a share of that array's norm."""
    own = torch.func.grad(loss)(w, *batch)
    least = 1e-4 * max(gradient.norm() for gradient in own.values())
    return max(float((own[name] - theirs[name]).norm() / own[name].norm().clamp(min=least)) for name in own)


def _whole_step(loss: Callable[..., Tensor], w: Weights, mode: str | None) -> Callable[..., Tensor]:
    """The gradient and Adam's update, compiled together."""
    first, second = ({name: torch.zeros_like(array) for name, array in w.items()} for _ in range(2))
    count = torch.zeros((), device=DEVICE)
    for array in (*w.values(), *first.values(), *second.values(), count):
        torch._dynamo.mark_static_address(array)  # CUDA graphs allow updates in place only to such arrays.

    @torch.compile(mode=mode, fullgraph=True)
    def step(rate: Tensor, *batch: Tensor) -> Tensor:
        gradient, value = torch.func.grad_and_value(lambda w: loss(w, *batch).sum())(w)
        count.add_(1)
        for name, g in gradient.items():
            mean, square = first[name].lerp_(g, 0.1), second[name].lerp_(g * g, 0.001)
            w[name].sub_(rate * mean / (1 - 0.9**count) / ((square / (1 - 0.999**count)).sqrt() + 1e-8))
        return value

    return step


def stepper(loss: Callable[..., Tensor], w: Weights, how: str) -> Callable[..., Tensor]:
    """``step(rate, *batch)`` updates ``w`` by Adam and returns the loss.

    ``how`` is ``eager``; ``compiled``, which leaves the update to fused Adam; ``whole-step``; or ``cuda-graphs``.
    """
    if how in ("whole-step", "cuda-graphs"):
        return _whole_step(loss, w, "reduce-overhead" if how == "cuda-graphs" else None)
    objective = torch.compile(loss) if how == "compiled" else loss
    optimiser = torch.optim.Adam([array.requires_grad_() for array in w.values()], fused=True)

    def step(rate: Tensor, *batch: Tensor) -> Tensor:
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        (value := objective(w, *batch).sum()).backward()
        optimiser.step()
        return value.detach()

    return step
