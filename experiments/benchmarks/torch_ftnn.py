"""FTNN's loss in PyTorch, written to be as fast as PyTorch allows."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.torch_training import Weights, tensors


def weights(params: Any, critic: Any) -> Weights:
    """Flax's weights in PyTorch's layouts. F1 is flattened time first, as a view of a channels-last array."""
    hidden = np.asarray(params["F2"]["kernel"])
    channels = len(params["C2"]["bias"])
    arrays = {f"{name}.bias": layer["bias"] for name, layer in params.items()} | {
        "C1": np.asarray(params["C1"]["kernel"]).T[:, :, None],
        "C2": np.asarray(params["C2"]["kernel"]).T[:, :, None],
        "F2": hidden.reshape(channels, -1, hidden.shape[1]).T.reshape(hidden.shape[1], -1),
        "head": np.asarray(params["head"]["kernel"]).T,
    }
    return tensors(arrays)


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


def loss(
    w: Weights, x: Tensor, labels: Tensor, progress: Tensor, alpha: Tensor, beta: Tensor, stacked: bool = False
) -> Tensor:
    """The loss of a batch, source first. Models that are ``stacked`` under ``vmap`` cannot choose their layout."""
    c1 = functional.conv2d(x.view(len(x), 1, -1, 1).permute(0, 3, 1, 2), w["C1"], w["C1.bias"])
    c1 = (c1 if stacked else c1.contiguous(memory_format=torch.channels_last)).relu_()
    c2 = functional.conv2d(functional.max_pool2d(c1, (1, 2)), w["C2"], w["C2.bias"]).relu_()
    f1 = _rows(functional.max_pool2d(c2, (1, 2)))
    f2 = functional.linear(f1, w["F2"], w["F2.bias"]).relu_()
    source, target = functional.linear(f2, w["head"], w["head.bias"]).chunk(2)
    gaps = torch.stack([_linear_mmd(a) for a in (_rows(c1), _rows(c2), f1, f2)])
    clipped = gaps.detach().clamp(min=0)
    kappa = 1 - clipped / clipped.sum().clamp(min=1e-30)
    pseudo = functional.cross_entropy(target, target.argmax(1))
    return functional.cross_entropy(source, labels) + alpha * pseudo + beta * kappa @ gaps
