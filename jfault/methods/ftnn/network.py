"""FTNN: unsupervised transfer by multi-layer MMD and pseudo labels (Yang, Lei, Jia and Xing, MSSP 122, 2019).

loss = source cross-entropy + alpha x target cross-entropy against pseudo labels + beta x sum_l kappa_l MMD_l
"""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import struct
from jax import Array

from jfault.errors import InputError
from jfault.methods import landmarks
from jfault.methods.base import UNLABELLED, Problem, static
from jfault.methods.classifier import Classifier, activations
from jfault.nets.domain_cnn import DomainCNN
from jfault.ops.augment import distort
from jfault.ops.losses import cross_entropy, layer_weights
from jfault.ops.mmd import ESTIMATORS, Estimator, batch_mmd, class_mmd
from jfault.ops.novelty import distances
from jfault.training import loop
from jfault.training.optimiser import adam_init, adam_step

# The share of a recording's pooled probabilities that each visit to it replaces.
POOLING_RATE = 0.1


class Config(struct.PyTreeNode):
    """The defaults are the paper's recipe.

    Attributes:
        alpha: the weight of the pseudo-label loss.
        beta: the weight of the MMD.
        learning_rate: Adam's.
        warm_up: the share of the steps, at the start, that use the source alone.
        confidence: with ``by_class``, the pooled probability that a recording needs to get a pseudo label.
        smoothing: label smoothing.
        stretch: the largest random stretch of an example along its axis, as a share; needs ``augment``.
        ripple: the size of a random smooth curve added along the axis; needs ``augment``.
        net: a network with named activations; by default the paper's, or that of the state to start from.
        layers: the activations to align.
        estimator: the form of the MMD, unless ``by_class``.
        by_class: align each class with itself, on pseudo labels pooled over each recording, and draw the source's
            classes equally often. The paper aligns the whole domains, and so assumes the same shares of classes.
        augment: whether examples are distorted.
        decay: whether the learning rate falls to 0 along a cosine.
        batch: examples from each domain in a step; even.
    """

    alpha: float = 0.01
    beta: float = 5.0
    learning_rate: float = 1e-3
    warm_up: float = 0.0
    confidence: float = 0.0
    smoothing: float = 0.0
    stretch: float = 0.0
    ripple: float = 0.0
    net: nn.Module | None = static(None)
    layers: tuple[str, ...] = static(("C1", "C2", "F1", "F2"))
    estimator: Estimator = static("linear")
    by_class: bool = static(False)
    augment: bool = static(False)
    decay: bool = static(False)
    batch: int = static(64)
    steps: int = static(1500)


class Carry(NamedTuple):
    """``pooled`` holds the running mean probabilities of each target recording."""

    variables: Any
    moments: Any
    pooled: Array


def _net(config: Config, problem: Problem) -> nn.Module:
    return config.net or (problem.init.net if problem.init else DomainCNN(len(problem.classes)))


def _check(config: Config, names: Collection[str]) -> None:
    if config.batch % 2:
        raise InputError(f"the setting batch must be even, not {config.batch}")
    if config.estimator not in ESTIMATORS:
        raise InputError(f"there is no estimator {config.estimator!r}; choose from {', '.join(ESTIMATORS)}")
    if missing := set(config.layers) - set(names):
        raise InputError(f"the network has no activation {missing.pop()!r}; choose layers from {', '.join(names)}")


def _init(key: Array, config: Config, problem: Problem, previous: None) -> Carry:
    variables = problem.init.variables if problem.init else _net(config, problem).init(key, problem.source.x[:1])
    _check(config, jax.eval_shape(_net(config, problem).apply, variables, problem.source.x[:1]))
    pooled = jnp.zeros((len(problem.target.x) if config.by_class else 0, len(problem.classes)), jnp.float32)
    return Carry(variables, adam_init(variables["params"]), pooled)


def draw(key: Array, config: Config, problem: Problem) -> tuple[Array, Array, Array]:
    """A batch, source first, with the source's labels and the target's recordings. Target labels are never read."""
    source, target = problem.source, problem.target
    keys = jax.random.split(key, 3)
    share = 1 / jax.nn.one_hot(source.y, len(problem.classes), dtype=jnp.float32).sum(0)[source.y]
    share = jnp.where(source.y < 0, 0, share)
    s = jax.random.choice(keys[0], len(source.x), (config.batch,), p=share if config.by_class else None)
    t = jax.random.choice(keys[1], len(target.x), (config.batch,)) if len(target.x) else s[:0]
    x = jnp.take(jnp.concatenate([source.x, target.x]), jnp.concatenate([s, len(source.x) + t]), axis=0, mode="clip")
    if config.augment:
        x = distort(keys[2], x, config.stretch, config.ripple)
    return x, source.y[s], target.group[t] if len(t) else t


def _pool(pooled: Array, groups: Array, probabilities: Array) -> Array:
    visits = jnp.zeros(len(pooled), pooled.dtype).at[groups].add(1)[:, None]
    means = jnp.zeros_like(pooled).at[groups].add(probabilities) / jnp.maximum(visits, 1)
    return jnp.where(visits > 0, pooled + POOLING_RATE * (means - pooled), pooled)


def loss(
    acts: dict[str, Array], labels: Array, groups: Array, pooled: Array, config: Config, adapting: Any = True
) -> tuple[Array, Array]:
    """The loss of a batch's activations, and the pooled probabilities after it."""
    source_logits, target_logits = acts["logits"][: len(labels)], acts["logits"][len(labels) :]
    total = cross_entropy(source_logits, labels, config.smoothing)
    if not len(groups):
        return total, pooled
    if config.by_class:
        pooled = _pool(pooled, groups, jax.lax.stop_gradient(jax.nn.softmax(target_logits)))
        own = pooled[groups]
        pseudo = jnp.where(own.max(1) > config.confidence * own.sum(1), own.argmax(1), UNLABELLED)
        members = jax.nn.one_hot(jnp.concatenate([labels, pseudo]), own.shape[1], dtype=own.dtype)
        gaps = [class_mmd(acts[layer], members) for layer in config.layers]
    else:
        pseudo = target_logits.argmax(1)
        gaps = [batch_mmd(acts[layer], config.estimator) for layer in config.layers]
    adaptation = config.alpha * cross_entropy(target_logits, pseudo, config.smoothing)
    if gaps:
        adaptation += config.beta * layer_weights(jnp.stack(gaps)) @ jnp.stack(gaps)
    return total + jnp.where(adapting, adaptation, 0), pooled


def _step(key: Array, index: Array, carry: Carry, config: Config, problem: Problem) -> tuple[Carry, Array]:
    x, labels, groups = draw(key, config, problem)
    done = index.astype(jnp.float32) / config.steps

    def objective(params: Any) -> tuple[Array, Array]:
        acts: Any = _net(config, problem).apply(carry.variables | {"params": params}, x)
        return loss(acts, labels, groups, carry.pooled, config, done >= config.warm_up)

    (value, pooled), gradient = jax.value_and_grad(objective, has_aux=True)(carry.variables["params"])
    rate = config.learning_rate * ((1 + jnp.cos(jnp.pi * done)) / 2 if config.decay else 1)
    params, moments = adam_step(carry.variables["params"], carry.moments, gradient, rate)
    return Carry(carry.variables | {"params": params}, moments, pooled), value


def _finish(carry: Carry, config: Config, problem: Problem) -> Classifier:
    unlabelled = problem.target.replace(y=jnp.full_like(problem.target.y, UNLABELLED))
    return Classifier.of(_net(config, problem), carry.variables, problem.replace(target=unlabelled))


@landmarks.scored
def score(state: Classifier, config: Config, problem: Problem) -> Array:
    """A label-free score: source accuracy x the mean margin of the target between the source's classes.

    An example's margin is 1 - a / b, with a and b its distances, in the last aligned layer, to the nearest and second
    nearest class centre of the source. It assumes nothing of the target's classes, and cannot see two swapped ones.
    """
    layer = config.layers[-1] if config.layers else "logits"
    logits, source = activations(state.net, state.variables, problem.source.x, "logits", layer)
    accuracy = (logits.argmax(1) == problem.source.y).astype(jnp.float32).mean()
    if not len(problem.target.x):
        return accuracy
    (target,) = activations(state.net, state.variables, problem.target.x, layer)
    members = jax.nn.one_hot(problem.source.y, len(problem.classes), dtype=source.dtype)
    centres = members.T @ source / jnp.maximum(members.sum(0), 1)[:, None]
    nearest, _ = jax.lax.top_k(-jnp.where(members.sum(0) > 0, distances(target, centres), jnp.inf), 2)
    return accuracy * jnp.where(nearest[:, 1] < 0, 1 - nearest[:, 0] / nearest[:, 1], 0).mean()


STAGES = landmarks.around([loop.Stage("ftnn", _init, _step, _finish, lambda config: config.steps)])
fit = partial(loop.fit, STAGES)
predict = Classifier.predict
