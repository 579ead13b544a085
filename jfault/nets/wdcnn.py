"""The deep CNN with wide first-layer kernels (Zhang, Peng, Li, Chen and Zhang, Sensors 17, 2017)."""

from __future__ import annotations

from flax import linen as nn
from jaxtyping import Array, Float

from jfault.nets.layers import batch_norm, halved, padded_conv, strided_conv
from jfault.ops import tricks
from jfault.registry import register


@register("jfault.wdcnn")
class WDCNN(nn.Module):
    """A wide, strided convolution and then narrow ones, each with batch norm, ReLU and pooling; then two dense layers.

    The activations are ``flat``, after the last pooling, ``features`` and ``logits``. Every convolution is padded.

    Attributes:
        channels: of each convolution.
        width: of the first, a multiple of its ``stride``. The others have width 3.
    """

    classes: int
    channels: tuple[int, ...] = (16, 32, 64, 64, 64)
    width: int = 64
    stride: int = 16
    hidden: int = 100

    @nn.compact
    def __call__(self, x: Float[Array, "batch ..."], train: bool = False) -> dict[str, Array]:
        for number, channels in enumerate(self.channels, 1):
            if number == 1:
                x = strided_conv(x, channels, self.width, self.stride, "conv1")
            else:
                x = padded_conv(x, channels, 3, f"conv{number}")
            x = tricks.relu(halved(batch_norm(x, train, f"norm{number}")))
        flat = x.reshape(-1, x.shape[-1]).T
        hidden = nn.Dense(self.hidden, use_bias=False, name="dense")(flat)
        features = nn.relu(batch_norm(hidden.T, train, "norm")).T
        return {"flat": flat, "features": features, "logits": nn.Dense(self.classes, name="head")(features)}
