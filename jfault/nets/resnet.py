"""ResNet (He, Zhang, Ren and Sun, 2016) along one axis."""

from __future__ import annotations

from flax import linen as nn
from jaxtyping import Array, Float

from jfault.nets.layers import BatchNorm, Conv
from jfault.ops import tricks
from jfault.registry import register


def _normed(x: Array, channels: int, width: int, stride: int, train: bool, number: str) -> Array:
    x = Conv(channels, width, stride, use_bias=False, name=f"conv{number}")(x)
    norm = BatchNorm(use_running_average=not train, momentum=0.9, name=f"norm{number}")
    return norm(x.reshape(-1, channels)).reshape(x.shape)  # A CPU sums over one axis far sooner than over two.


class _Block(nn.Module):
    """Two convolutions beside a shortcut, which is a projection if the shape changes."""

    channels: int
    stride: int

    @nn.compact
    def __call__(self, x: Float[Array, "batch n channels"], train: bool) -> Array:
        y = tricks.stored(tricks.relu(_normed(x, self.channels, 3, self.stride, train, "1")))
        y = _normed(y, self.channels, 3, 1, train, "2")
        if x.shape != y.shape:
            x = _normed(x, self.channels, 1, self.stride, train, "3")
        return tricks.stored(tricks.relu(x + y))


@register("jfault.resnet-1d")
class ResNet1D(nn.Module):
    """By default ResNet-18, with pooling by 2. ``features`` is the last block's mean over the length.

    Attributes:
        channels: of each stage. Every stage but the first halves the length.
        blocks: in each stage.
    """

    classes: int
    channels: tuple[int, ...] = (64, 128, 256, 512)
    blocks: int = 2

    @nn.compact
    def __call__(self, x: Float[Array, "batch ..."], train: bool = False) -> dict[str, Array]:
        x = tricks.relu(_normed(x.reshape(len(x), -1, 1), self.channels[0], 7, 2, train, ""))
        if pairs := x.shape[1] // 2:
            x = tricks.max_pool(x[:, : 2 * pairs].reshape(-1, x.shape[2]), 1).reshape(len(x), pairs, -1)
        for stage, channels in enumerate(self.channels):
            for block in range(self.blocks):
                x = _Block(channels, 2 if stage and not block else 1, name=f"block{stage + 1}_{block + 1}")(x, train)
        features = x.mean(1)
        return {"features": features, "logits": nn.Dense(self.classes, name="head")(features)}
