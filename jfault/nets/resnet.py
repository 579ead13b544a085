"""ResNet (He, Zhang, Ren and Sun, 2016) along one axis."""

from __future__ import annotations

from flax import linen as nn
from jaxtyping import Array, Float

from jfault.nets.layers import batch_norm, halved, padded_conv, strided_conv
from jfault.registry import register


class _Block(nn.Module):
    """Two convolutions beside a shortcut, which is a projection if the shape changes."""

    channels: int
    stride: int

    @nn.compact
    def __call__(self, x: Float[Array, "channels n batch"], train: bool) -> Array:
        y = padded_conv(x, self.channels, 3, "conv1")[:, :: self.stride]
        y = batch_norm(padded_conv(nn.relu(batch_norm(y, train, "norm1")), self.channels, 3, "conv2"), train, "norm2")
        if x.shape != y.shape:
            x = batch_norm(padded_conv(x[:, :: self.stride], self.channels, 1, "shortcut"), train, "norm3")
        return nn.relu(x + y)


@register("jfault.resnet-1d")
class ResNet1D(nn.Module):
    """By default ResNet-18, with a first kernel of 8 for 7. ``features`` is the last block's mean over the length.

    Attributes:
        channels: of each stage. Every stage but the first halves the length.
        blocks: in each stage.
    """

    classes: int
    channels: tuple[int, ...] = (64, 128, 256, 512)
    blocks: int = 2

    @nn.compact
    def __call__(self, x: Float[Array, "batch ..."], train: bool = False) -> dict[str, Array]:
        x = halved(nn.relu(batch_norm(strided_conv(x, self.channels[0], 8, 2, "conv"), train, "norm")))
        for stage, channels in enumerate(self.channels):
            for block in range(self.blocks):
                x = _Block(channels, 2 if stage and not block else 1, name=f"block{stage + 1}_{block + 1}")(x, train)
        features = x.mean(1).T
        return {"features": features, "logits": nn.Dense(self.classes, name="head")(features)}
