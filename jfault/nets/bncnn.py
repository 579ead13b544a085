"""The twelve-layer BN-CNN, and the recurrent network that it is compared with."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax.core import FrozenDict
from jaxtyping import Array, Float, PyTree

from jfault.nets.layers import Conv1d
from jfault.ops import tricks
from jfault.registry import register


class NormElu(nn.Module):
    """Batch normalisation of each row of channels x values, then ELU. It obeys `jfault.nets.contract.in_training`."""

    momentum: float = 0.9
    epsilon: float = 1e-5

    @nn.compact
    def __call__(self, x: Float[Array, "channels n"], train: bool) -> Float[Array, "channels n"]:
        scale = self.param("scale", nn.initializers.ones, x.shape[:1], jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, x.shape[:1], jnp.float32)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, x.shape[:1], jnp.float32)
        running_var = self.variable("batch_stats", "var", jnp.ones, x.shape[:1], jnp.float32)
        mean, var, own = running_mean.value, running_var.value, jnp.bool(False)
        if train and not self.is_initializing():
            values, own = jax.lax.stop_gradient(x), jnp.logical_not(self.get_variable("held", "flag", False))
            batch_mean = values.mean(1)
            batch_var = jnp.maximum((values * values).mean(1) - batch_mean**2, 0)
            running_mean.value = self.momentum * mean + (1 - self.momentum) * batch_mean
            running_var.value = self.momentum * var + (1 - self.momentum) * batch_var
            mean, var = jnp.where(own, batch_mean, mean), jnp.where(own, batch_var, var)
        return tricks.norm_elu(x, mean, var + self.epsilon, scale, bias, own.astype(jnp.float32))


def _positions(x: Array, stride: int) -> Float[Array, "batch positions channels"]:
    """Examples as a sequence, with ``stride`` neighbours joined as the channels of one position."""
    x = x.reshape(*x.shape[:2], -1)
    x = jnp.pad(x, ((0, 0), (0, -x.shape[1] % stride), (0, 0)))
    return x.reshape(len(x), -1, stride * x.shape[2])


@register("jfault.bncnn")
class BNCNN(nn.Module):
    """conv, BN, ELU, conv, BN, ELU, flatten, dense, BN, ELU, dense; the softmax is left to the caller.

    The convolutions run along the first axis of an example: the variables of a row, or the bins of a spectrum.

    Attributes:
        classes: the number of outputs.
        channels: of the two convolutions.
        width: of their kernels. With 1 they treat each variable alone, so the order of the columns means nothing.
        stride: how many neighbouring inputs make one position of the first convolution; with 0, as many as leave
            128 positions.
        hidden: the units of the first dense layer.
        batch_norm: without it, this is the plain CNN.
        level: whether each example is first brought to one size, which becomes one more channel, so that its
            pattern counts for more than its strength.
        regions: if not 0, ``features``, in which novelty is measured, is the input's mean over this many stretches, and
            not the hidden layer. Of a spectrum that keeps what no known class depends on.
        quiet: with ``level``, the mean square below which an example is not amplified further.
    """

    classes: int
    channels: tuple[int, int] = (16, 16)
    width: int = 3
    stride: int = 1
    hidden: int = 64
    batch_norm: bool = True
    level: bool = False
    regions: int = 0
    quiet: float = 0.03

    # The paper's numbers of the layers that have variables. 3, 6 and 10 are ELU, 7 flattens and 12 is the softmax.
    depths = FrozenDict[str, int](conv1=1, norm1=2, conv2=4, norm2=5, dense=8, norm3=9, head=11)

    @nn.compact
    def __call__(self, x: Float[Array, "batch ..."], train: bool = False) -> dict[str, Array]:
        def activate(h: Array, name: str) -> Array:
            return NormElu(name=name)(h.reshape(len(h), -1), train).reshape(h.shape) if self.batch_norm else nn.elu(h)

        biased = not self.batch_norm  # Normalising would take a bias straight out again.
        # Otherwise the batch is drawn and transposed again for each tap of the first convolution.
        h = tricks.stored(_positions(tricks.stored(x), self.stride or -(-x.shape[1] // 128)).T)
        if self.level:
            power = (h * h).mean((0, 1)) + self.quiet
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


@register("jfault.rnn")
class RNN(nn.Module):
    """A gated recurrent unit that reads the variables of a row ``stride`` at a time, and a dense layer."""

    classes: int
    hidden: int = 48
    stride: int = 4

    @nn.compact
    def __call__(self, x: Float[Array, "batch ..."], train: bool = False) -> dict[str, Array]:
        features: PyTree = nn.RNN(nn.GRUCell(self.hidden, name="gru"))(_positions(x, self.stride))
        return {"features": features[:, -1], "logits": nn.Dense(self.classes, name="head")(features[:, -1])}
