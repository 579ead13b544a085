"""The twelve-layer BN-CNN, and the recurrent network that it is compared with."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from jfault.nets.layers import Conv1d
from jfault.ops import tricks

# The number of each layer that has variables. Layers 3, 6 and 10 are ELU, 7 flattens and 12 is the softmax.
DEPTH = {"conv1": 1, "norm1": 2, "conv2": 4, "norm2": 5, "dense": 8, "norm3": 9, "head": 11}
LAYERS = 12
MOMENTUM = 0.9
EPSILON = 1e-5
# The mean square below which an example is not amplified further.
QUIET = 0.03


class NormElu(nn.Module):
    """Batch normalisation of each row of channels x values, then ELU.

    ``learning`` may be traced, which ``nn.BatchNorm`` does not allow, so that one ``vmap`` covers every frozen depth.
    While it is false, or None, the running statistics are used and left exactly as they are.
    """

    @nn.compact
    def __call__(self, x: Float[Array, "channels n"], learning: Any) -> Float[Array, "channels n"]:
        scale = self.param("scale", nn.initializers.ones, x.shape[:1], jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, x.shape[:1], jnp.float32)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, x.shape[:1], jnp.float32)
        running_var = self.variable("batch_stats", "var", jnp.ones, x.shape[:1], jnp.float32)
        mean, var, own = running_mean.value, running_var.value, jnp.float32(0)
        if learning is not None:
            values = jax.lax.stop_gradient(x)
            batch_mean = values.mean(1)
            batch_var = jnp.maximum((values * values).mean(1) - batch_mean**2, 0)
            running_mean.value = jnp.where(learning, MOMENTUM * mean + (1 - MOMENTUM) * batch_mean, mean)
            running_var.value = jnp.where(learning, MOMENTUM * var + (1 - MOMENTUM) * batch_var, var)
            mean, var = jnp.where(learning, batch_mean, mean), jnp.where(learning, batch_var, var)
            own = jnp.asarray(learning, jnp.float32)
        return tricks.norm_elu(x, mean, var + EPSILON, scale, bias, own)


def _positions(x: Array, stride: int) -> Float[Array, "batch positions channels"]:
    """Examples as a sequence, with ``stride`` neighbours joined as the channels of one position."""
    x = x.reshape(*x.shape[:2], -1)
    x = jnp.pad(x, ((0, 0), (0, -x.shape[1] % stride), (0, 0)))
    return x.reshape(len(x), -1, stride * x.shape[2])


class BNCNN(nn.Module):
    """conv, BN, ELU, conv, BN, ELU, flatten, dense, BN, ELU, dense; the softmax is left to the caller.

    The convolutions run along the first axis of an example: the variables of a row, or the bins of a spectrum.

    Attributes:
        classes: the number of outputs.
        channels: of the two convolutions.
        width: of their kernels. With 1 they treat each variable alone, so the order of the columns means nothing.
        stride: how many neighbouring inputs make one position of the first convolution.
        hidden: the units of the first dense layer.
        batch_norm: without it, this is the plain CNN.
        level: whether each example is first brought to one size, which becomes one more channel, so that its
            pattern counts for more than its strength.
        regions: if not 0, ``features``, in which novelty is measured, is the input's mean over this many stretches, and
            not the hidden layer. Of a spectrum that keeps what no known class depends on.
    """

    classes: int
    channels: tuple[int, int] = (16, 16)
    width: int = 3
    stride: int = 1
    hidden: int = 64
    batch_norm: bool = True
    level: bool = False
    regions: int = 0

    @nn.compact
    def __call__(self, x: Float[Array, "batch ..."], frozen: Any = None) -> dict[str, Array]:
        """``frozen`` is None to evaluate, and in training the number of layers whose statistics must not move."""

        def activate(h: Array, name: str) -> Array:
            if not self.batch_norm:
                return nn.elu(h)
            learning = None if frozen is None else frozen < DEPTH[name]
            return NormElu(name=name)(h.reshape(len(h), -1), learning).reshape(h.shape)

        biased = not self.batch_norm  # Normalising would take a bias straight out again.
        h = _positions(x, self.stride).T
        if self.level:
            power = (h * h).mean((0, 1)) + QUIET
            h = jnp.concatenate([h * jax.lax.rsqrt(power), jnp.broadcast_to(jnp.log(power) / 4, h[:1].shape)])
        width = min(self.width, (h.shape[1] + 1) // 2)
        h = activate(Conv1d(self.channels[0], width, use_bias=biased, name="conv1")(h), "norm1")
        h = activate(Conv1d(self.channels[1], width, use_bias=biased, name="conv2")(h), "norm2")
        flat = h.reshape(-1, len(x)).T
        hidden = activate(nn.Dense(self.hidden, use_bias=biased, name="dense")(flat).T, "norm3").T
        features = hidden
        if self.regions:
            features = _positions(x, -(-x.shape[1] // self.regions)).mean(2)
        return {"features": features, "logits": nn.Dense(self.classes, name="head")(hidden)}


class RNN(nn.Module):
    """A gated recurrent unit that reads the variables of a row ``stride`` at a time, and a dense layer."""

    classes: int
    hidden: int = 48
    stride: int = 4

    @nn.compact
    def __call__(self, x: Float[Array, "batch ..."]) -> dict[str, Array]:
        features: Any = nn.RNN(nn.GRUCell(self.hidden, name="gru"))(_positions(x, self.stride))
        return {"features": features[:, -1], "logits": nn.Dense(self.classes, name="head")(features[:, -1])}
