"""The two stages: fine-tuning, where there is a network, and building the library."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jfault.methods.base import Prediction, Problem
from jfault.methods.fuzzy.building import build
from jfault.methods.fuzzy.config import Config
from jfault.methods.fuzzy.densenet import SoftmaxNet, TunedTail
from jfault.methods.fuzzy.library import Library
from jfault.nets.densenet import GROWTH
from jfault.ops.losses import cross_entropy
from jfault.training import loop


def _examples(problem: Problem) -> tuple[Array, Array, Array]:
    """The examples, classes and recording numbers of both domains together."""
    source, target = problem.source, problem.target
    groups = source.group, target.group + jnp.max(source.group, initial=-1) + 1
    return jnp.concatenate([source.x, target.x]), jnp.concatenate([source.y, target.y]), jnp.concatenate(groups)


def _init(key: Array, config: Config, problem: Problem, previous: None) -> Any:
    if config.weights is None or problem.init is not None:
        return None
    from jfault.training.optimiser import adam_init

    tail = TunedTail(config.weights, jax.tree.map(jnp.zeros_like, config.weights.load()["tail"]))
    features, classes = problem.target.x.shape[-1] + GROWTH, len(problem.classes)
    net = SoftmaxNet(tail, 0.01 * jax.random.normal(key, (features, classes)), jnp.zeros(classes))
    return net, adam_init(net)


def _step(key: Array, index: Array, carry: Any, config: Config, problem: Problem) -> tuple[Any, Array]:
    if carry is None:
        return carry, jnp.float32(0)
    from jfault.training.optimiser import adam_step

    net, moments = carry
    x, y, _ = _examples(problem)
    # Every class is drawn equally often, and an unlabelled window never.
    members = jax.nn.one_hot(y, len(problem.classes))
    chosen = jax.random.categorical(key, jnp.log(members @ (1 / jnp.maximum(members.sum(0), 1))), shape=(config.batch,))

    def loss(net: SoftmaxNet) -> Array:
        return cross_entropy(net.logits(x[chosen]), y[chosen])

    value, gradient = jax.value_and_grad(loss)(net)
    return adam_step(net, moments, gradient, config.learning_rate), value


def library_of(config: Config, problem: Problem, net: SoftmaxNet | None) -> Library:
    """The library of the problem's labelled examples, added to ``problem.init`` if there is one. No head is kept."""
    owner = problem.init or net
    return build(config, owner.tail if owner else None, *_examples(problem), len(problem.classes), problem.init)


FINE_TUNING = loop.Stage(
    "fine-tuning",
    _init,
    _step,
    finish=lambda carry, config, problem: carry[0] if carry else None,
    steps=lambda config: config.steps if config.weights else 0,
)
STAGES = (FINE_TUNING, loop.Stage("library", lambda key, config, problem, net: library_of(config, problem, net)))


def fit(key: Array, config: Config, problem: Problem) -> Library:
    """The whole training, as a pure function."""
    return loop.fit(STAGES, key, config, problem)


def predict(state: Library, x: Array) -> Prediction:
    """Memberships and novelty; each example is judged alone."""
    return state.predict(x)
