"""Transfer BN-CNN (Ou, Tian, Xiang and Song, Electronic Science and Technology 36(7), 2023).

Pretrain on the source. Add to the target's labelled examples the source's that lie nearest to them. Fine-tune on
those with the first layers frozen. A third stage, which the paper lacks, takes in the target's unlabelled examples.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from jfault.methods import landmarks
from jfault.methods.base import UNLABELLED, Problem
from jfault.methods.bncnn.batches import Diet, diet, draw
from jfault.methods.bncnn.config import Config
from jfault.methods.bncnn.relabel import relabel
from jfault.methods.bncnn.state import conclude
from jfault.methods.classifier import Classifier, activations
from jfault.nets.bncnn import BNCNN, DEPTH, LAYERS
from jfault.ops.sample_transfer import nearest
from jfault.training import loop
from jfault.training.optimiser import adam_init, adam_step

WARM_UP_STEPS = 20


class Carry(NamedTuple):
    variables: Any
    moments: Any
    diet: Diet


def network(config: Config, problem: Problem) -> nn.Module:
    """The config's network, or that of the state to start from, or the paper's."""
    return config.net or (problem.init.net if problem.init else BNCNN(len(problem.classes)))


def _depth(name: str, layer: Any) -> int:
    """Of a layer of any network. In another than the BN-CNN, dense layers count as layer 8 and the rest as layer 1."""
    is_dense = isinstance(layer, dict) and jnp.ndim(layer.get("kernel", 0)) == 2
    return DEPTH.get(name, DEPTH["dense" if is_dense else "conv1"])


def _carry(variables: Any, menu: Diet) -> Carry:
    return Carry(variables, adam_init(variables["params"]), menu)


def _begin_pretraining(key: Array, config: Config, problem: Problem, previous: None) -> Carry:
    example = jnp.zeros((1, *problem.source.x.shape[1:]), jnp.float32)
    variables = problem.init.variables if problem.init else network(config, problem).init(key, example)
    return _carry(variables, diet(config, problem, problem.source.y, jnp.full_like(problem.target.y, UNLABELLED)))


def _with_transferred(config: Config, problem: Problem, labels: Array) -> Diet:
    source, target = problem.source, problem.target
    if not len(source.x) or not len(target.x):
        return diet(config, problem, source.y, labels)
    chosen = nearest(config.distance, source.x, source.y, target.x, labels, len(problem.classes), config.transferred)
    return diet(config, problem, jnp.where(chosen, source.y, UNLABELLED), labels)


def _begin_tuning(key: Array, config: Config, problem: Problem, previous: Carry) -> Carry:
    if not config.tune_steps:
        return previous
    return _carry(previous.variables, _with_transferred(config, problem, problem.target.y))


def _begin_relabelled(key: Array, config: Config, problem: Problem, previous: Carry) -> Carry:
    if not config.relabel_steps:
        return previous
    labels = relabel(_finish(previous, config, problem), config, problem)
    return _carry(previous.variables, _with_transferred(config, problem, labels))


def _cross_entropy(logits: Array, labels: Array, smoothing: float, present: Array) -> Array:
    """A class that is not ``present`` has to be beaten, but is not itself unlearnt."""
    even = present.astype(jnp.float32) / jnp.maximum(present.sum(dtype=jnp.float32), 1)
    targets = jax.nn.one_hot(labels, len(present), dtype=jnp.float32)
    targets += jnp.asarray(smoothing, jnp.float32) * (even - targets)
    return -(targets * jax.nn.log_softmax(jnp.where(present, logits, jax.lax.stop_gradient(logits)))).sum(1).mean()


def schedule(index: Any, steps: int) -> Array:
    """The share of the full learning rate at a step."""
    done = jnp.asarray(index, jnp.float32)
    return jnp.minimum((done + 1) / WARM_UP_STEPS, 1) * (1 - done / max(steps, 1))


def _step(
    steps: Callable[[Config], int],
    tuning: bool,
    key: Array,
    index: Array,
    carry: Carry,
    config: Config,
    problem: Problem,
) -> tuple[Carry, Array]:
    net, old = network(config, problem), carry.variables["params"]
    # A stage that has been given steps but has no examples changes nothing.
    frozen = jnp.where(carry.diet.present.any(), jnp.asarray(config.frozen if tuning else 0, jnp.int32), LAYERS)
    x, labels = draw(key, config, problem, carry.diet)

    def objective(params: Any) -> tuple[Array, Any]:
        variables = carry.variables | {"params": params}
        statistics: Any = {}
        if "batch_stats" in variables:
            acts, statistics = net.apply(
                variables, x, None if config.hold_statistics else frozen, mutable="batch_stats"
            )
        else:
            acts = net.apply(variables, x)
        return _cross_entropy(acts["logits"], labels, config.smoothing, carry.diet.present), statistics

    (loss, statistics), gradient = jax.value_and_grad(objective, has_aux=True)(old)
    rate = jnp.asarray(config.tuning_rate if tuning else config.learning_rate, jnp.float32)
    rate *= schedule(index, steps(config))
    new, moments = adam_step(old, carry.moments, gradient, rate)

    def moved(depth: int, before: Array, after: Array) -> Array:
        if before.ndim > 1:
            after -= rate * jnp.asarray(config.weight_decay, jnp.float32) * before
        return jnp.where(frozen < depth, after, before)

    params = {name: jax.tree.map(partial(moved, _depth(name, old[name])), old[name], new[name]) for name in old}
    return Carry(carry.variables | dict(statistics) | {"params": params}, moments, carry.diet), loss


def _stage(name: str, begin: Callable[..., Carry], steps: Callable[[Config], int], **last: Any) -> loop.Stage:
    return loop.Stage(name, begin, partial(_step, steps, begin is not _begin_pretraining), steps=steps, **last)


def _finish(carry: Carry, config: Config, problem: Problem) -> Classifier:
    if config.relabel_steps:
        problem = problem.replace(target=problem.target.replace(y=carry.diet.labels[len(problem.source.x) :]))
    return conclude(network(config, problem), carry.variables, config, problem)


@landmarks.scored
def score(state: Classifier, config: Config, problem: Problem) -> Array:
    """The mean probability of the most likely class, over the target's examples; of its own, for a labelled one."""
    examples = problem.target if len(problem.target.x) else problem.source
    p = jax.nn.softmax(activations(state.net, state.variables, examples.x, "logits")[0])
    return jnp.where(examples.y < 0, p.max(1), jnp.take_along_axis(p, examples.y[:, None], axis=1)[:, 0]).mean()


STAGES = landmarks.around(
    [
        _stage("pretraining", _begin_pretraining, lambda config: config.pretrain_steps),
        _stage("fine-tuning", _begin_tuning, lambda config: config.tune_steps),
        _stage("relabelling", _begin_relabelled, lambda config: config.relabel_steps, finish=_finish),
    ]
)
fit = partial(loop.fit, STAGES)


def predict(state: Classifier, x: Array) -> Any:
    """Probabilities and novelty."""
    return state.predict(x)
