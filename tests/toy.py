"""A line fitted by stochastic gradient descent: a training that compiles at once."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jfault import static
from jfault.training.loop import Stage


class Config(struct.PyTreeNode):
    rate: float = 0.1
    steps: int = static(40)


def init(key, config, problem, previous):
    return jax.random.normal(key, (3,)) if previous is None else previous


def step(key, index, weights, config, problem):
    x = jax.random.choice(key, problem, (8,))
    loss, gradient = jax.value_and_grad(lambda w: jnp.mean((x @ w - x[:, 0]) ** 2))(weights)
    return weights - config.rate * gradient, loss


STAGES = tuple(Stage(name, init, step, steps=lambda config: config.steps) for name in ("first", "second"))
PROBLEM = np.random.default_rng(0).normal(size=(50, 3)).astype("float32")
GRID = {"rate": [0.001, 0.003, 0.01]}
