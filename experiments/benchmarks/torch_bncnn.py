"""The BN-CNN's loss in PyTorch, written to be as fast as PyTorch allows."""

from __future__ import annotations

from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional

from benchmarks.torch_training import Weights, tensors


def weights(params: Any, critic: Any) -> Weights:
    """Flax's weights in PyTorch's layouts."""
    arrays = {name: np.asarray(params[name]["kernel"]).T for name in ("conv1", "conv2", "dense", "head")}
    arrays |= {f"norm{i}.{part}": params[f"norm{i}"][part] for i in (1, 2, 3) for part in ("scale", "bias")}
    arrays["head.bias"] = params["head"]["bias"]
    return tensors(arrays)


def loss(w: Weights, x: Tensor, labels: Tensor, *unused: Tensor) -> Tensor:
    """The cross-entropy of a batch. It is spared the running statistics, which jfault keeps."""

    def activate(h: Tensor, name: str) -> Tensor:
        h = functional.batch_norm(h, None, None, w[f"{name}.scale"], w[f"{name}.bias"], training=True)
        return functional.elu_(h)

    h = activate(functional.conv1d(x[:, None], w["conv1"]), "norm1")
    h = activate(functional.conv1d(h, w["conv2"]), "norm2")
    h = activate(functional.linear(h.flatten(1), w["dense"]), "norm3")
    return functional.cross_entropy(functional.linear(h, w["head"], w["head.bias"]), labels)
