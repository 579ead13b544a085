"""WDCNN and the 1-D ResNet in PyTorch, with three alignments, written to be as fast as PyTorch allows.

Signals are batch x channels x 1 x length, channels last. Batch norm is spared its running statistics.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.torch_training import Weights, tensors


def weights(params: Any, critic: Any) -> Weights:
    """Flax's weights, with those of any discriminator, in PyTorch's layouts."""
    from flax.traverse_util import flatten_dict

    own = next(iter(critic.values()), None) or {"params": {}}
    arrays = flatten_dict(dict(params) | own["params"], sep=".")
    if "dense.kernel" in arrays:  # WDCNN folds its first stride into channels, and flattens channel by channel.
        first, dense = arrays["conv1.kernel"], arrays["dense.kernel"]
        channels = max((name, len(a)) for name, a in arrays.items() if re.fullmatch(r"norm\d.scale", name))[1]
        arrays["conv1.kernel"] = first.reshape(-1, 1, first.shape[2])
        arrays["dense.kernel"] = dense.reshape(channels, -1, dense.shape[1]).transpose(1, 0, 2).reshape(dense.shape)
    return tensors(
        {name: np.asarray(a).T[:, :, None] if a.ndim == 3 else np.asarray(a).T for name, a in arrays.items()}
    )


def _channels_last(x: Tensor) -> Tensor:
    """``x.contiguous(memory_format=torch.channels_last)``, which ``vmap`` refuses."""
    return x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)


def _conv(w: Weights, name: str, x: Tensor, stride: int = 1) -> Tensor:
    """With Flax's ``SAME`` padding, which puts the odd sample at the end."""
    kernel = w[f"{name}.kernel"]
    missing = max((-(-x.shape[3] // stride) - 1) * stride + kernel.shape[3] - x.shape[3], 0)
    x = functional.pad(x, (0, 1)) if missing % 2 else x
    y = functional.conv2d(x, kernel, stride=(1, stride), padding=(0, missing // 2))
    return _channels_last(y)


def _norm(w: Weights, name: str, x: Tensor) -> Tensor:
    return functional.batch_norm(x, None, None, w[f"{name}.scale"], w[f"{name}.bias"], training=True)


def _dense(w: Weights, name: str, x: Tensor) -> Tensor:
    return functional.linear(x, w[f"{name}.kernel"], w.get(f"{name}.bias"))


def wdcnn(w: Weights, x: Tensor, stride: int = 16) -> Tensor:
    """The features."""
    # jfault pads the first layer by whole strides.
    strides = w["conv1.kernel"].shape[3] // stride
    x, number = functional.pad(x[:, None, None], ((strides - 1) // 2 * stride, strides // 2 * stride)), 1
    while f"conv{number}.kernel" in w:
        x = _conv(w, f"conv{number}", x) if number > 1 else functional.conv2d(x, w["conv1.kernel"], stride=(1, stride))
        x = _norm(w, f"norm{number}", _channels_last(x))
        x, number = functional.max_pool2d(x.relu_(), (1, 2)), number + 1
    return _norm(w, "norm", _dense(w, "dense", x.permute(0, 2, 3, 1).flatten(1))).relu_()


def resnet(w: Weights, x: Tensor) -> Tensor:
    """The features."""
    x = functional.max_pool2d(_norm(w, "norm", _conv(w, "conv", x[:, None, None], 2)).relu_(), (1, 2))
    for block in sorted({name.partition(".")[0] for name in w if name.startswith("block")}):
        projects = f"{block}.conv3.kernel" in w
        y = _norm(w, f"{block}.norm1", _conv(w, f"{block}.conv1", x, 1 + projects)).relu_()
        y = _norm(w, f"{block}.norm2", _conv(w, f"{block}.conv2", y))
        x = (y + (_norm(w, f"{block}.norm3", _conv(w, f"{block}.conv3", x, 2)) if projects else x)).relu_()
    return x.mean((2, 3))


def logits(w: Weights, features: Tensor) -> Tensor:
    return _dense(w, "head", features)


def dann(w: Weights, features: Tensor, progress: Tensor) -> Tensor:
    """The discriminator's loss, behind a gradient reversal."""
    rows = features.detach() + torch.tanh(5 * progress) * (features.detach() - features)
    odds = _dense(w, "layers_2", _dense(w, "layers_0", rows).relu_())[:, 0]
    in_target = torch.arange(len(rows), device=rows.device) >= len(rows) // 2
    return functional.binary_cross_entropy_with_logits(odds, in_target.to(odds.dtype))


def coral(w: Weights, features: Tensor, progress: Tensor) -> Tensor:
    """From products of rows, as in jfault."""
    s, t = ((rows - rows.mean(0)) / (len(rows) - 1) ** 0.5 for rows in features.chunk(2))
    return ((s @ s.T).square().sum() + (t @ t.T).square().sum() - 2 * (s @ t.T).square().sum()) / (4 * s.shape[1] ** 2)


def mcc(w: Weights, features: Tensor, progress: Tensor) -> Tensor:
    """Minimum class confusion."""
    p = (logits(w, features[len(features) // 2 :]) / 2.5).softmax(1)
    confusion = p.T * (1 + torch.exp(-torch.special.entr(p.detach()).sum(1))) @ p
    return 1 - (confusion.diagonal() / confusion.sum(1)).mean()


def loss(net: Any, gap: Any, w: Weights, x: Tensor, labels: Tensor, progress: Tensor, alpha: Any, beta: Any) -> Tensor:
    """The source's cross-entropy, and ``gap`` between the domains if there is one."""
    features = net(w, x)
    total = functional.cross_entropy(logits(w, features[: len(labels)]), labels)
    return total + beta * gap(w, features, progress) if gap else total
