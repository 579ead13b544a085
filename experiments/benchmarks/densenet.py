"""DenseNet-201's 1,920 pooled features of RGB images, in float32 with the ImageNet weights; times are per image."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import OURS, Case, has_gpu

# PyTorch's quickest batch on two cores; a GPU takes all the images at once.
TORCH_CPU_BATCH = 4


def _images(count: int, size: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(count, size, size, 3)).astype(np.float32)


def whole_network(params: Any, images: Any, blocks: tuple[int, ...] = ()) -> Any:
    """The activations of DenseNet's tail for some images, and its trunk's ``maps``."""
    from jfault.nets.densenet import BLOCKS, Tail, Trunk

    maps = Trunk(blocks or BLOCKS).apply({"params": params["trunk"]}, images)
    return {**Tail().apply({"params": params["tail"]}, maps), "maps": maps}  # type: ignore[dict-item]


def _ours(count: int, size: int) -> Callable[[], np.ndarray]:
    import jax

    from jfault.frontends.densenet import over_images
    from jfault.nets.densenet_weights import Weights

    images, params = _images(count, size), Weights().load()
    features = jax.jit(lambda params, x: whole_network(params, x)["pooled"])
    return lambda: over_images(partial(features, params), images)


def _theirs(count: int, size: int, channels_last: bool, compiled: bool) -> Callable[[], np.ndarray]:
    import timm
    import torch
    from safetensors.torch import load_file

    from jfault.nets.densenet_weights import Weights

    device = "cuda" if has_gpu() else "cpu"
    layout = torch.channels_last if channels_last else torch.contiguous_format
    net: Any = timm.create_model("densenet201")
    net.load_state_dict(load_file(Weights().path()))
    net.reset_classifier(0)
    net = net.eval().to(device, memory_format=layout)
    if compiled:
        # Freezing folds the norms into the convolutions and packs the weights.
        net = torch.compile(net, options={"freezing": True, "triton.cudagraphs": has_gpu()})
    images = torch.tensor(_images(count, size)).permute(0, 3, 1, 2).contiguous(memory_format=layout)
    batches = images.split(count if has_gpu() else TORCH_CPU_BATCH)

    def run() -> np.ndarray:
        with torch.no_grad():
            return torch.cat([net(batch.to(device)).cpu() for batch in batches]).numpy()

    return run


def case(large: bool) -> Case:
    """The small size leaves out the compiled peer, which takes minutes to compile."""
    count, size = (32, 224) if large else (8, 64)
    contenders = {
        OURS: partial(_ours, count, size),
        "pytorch-eager": partial(_theirs, count, size, False, False),
        "pytorch-channels-last": partial(_theirs, count, size, True, False),
    }
    if large:
        contenders["pytorch-compiled"] = partial(_theirs, count, size, True, True)
    return Case(contenders, f"{count} images of {size} x {size}", count, 1e-2 if has_gpu() else 1e-3)
