"""A DenseNet of a few layers with made-up weights in timm's format, so that tests need no download."""

import hashlib

import numpy as np
from safetensors.numpy import save_file

from jfault.nets.densenet_weights import FILE, Weights


def write(folder, blocks=(1, 2)):
    """Write the file, and return what names it."""
    rng, tensors = np.random.default_rng(0), {}

    def conv(name, inputs, outputs, width):
        tensors[f"features.{name}.weight"] = rng.normal(size=(outputs, inputs, width, width)) / width / inputs**0.5

    def norm(name, size):
        for part, centre in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
            tensors[f"features.{name}.{part}"] = centre + rng.uniform(-0.3, 0.3, size)

    conv("conv0", 3, channels := 64, 7)
    norm("norm0", channels)
    for block, layers in enumerate(blocks, 1):
        for layer in range(1, layers + 1):
            name = f"denseblock{block}.denselayer{layer}"
            norm(f"{name}.norm1", channels)
            conv(f"{name}.conv1", channels, 128, 1)
            norm(f"{name}.norm2", 128)
            conv(f"{name}.conv2", 128, 32, 3)
            channels += 32
        if block < len(blocks):
            norm(f"transition{block}.norm", channels)
            conv(f"transition{block}.conv", channels, channels := channels // 2, 1)
    norm("norm5", channels)
    save_file({name: value.astype(np.float32) for name, value in tensors.items()}, folder / FILE)
    return Weights("tests/tiny", hashlib.sha256((folder / FILE).read_bytes()).hexdigest(), blocks)
