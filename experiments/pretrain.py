"""Train the pretrained model on simulated machines alone, calibrate it, and save it in OUT/model.

To replace the model that the package ships, add `--install`.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import jax
import numpy as np
import optax
from flax import struct
from jax import Array

from jfault.data.recording import NORMAL
from jfault.datasets.simulated_fleet import as_stated, random_geometry, random_machine
from jfault.frontends.envelopes import Envelopes, decibels, envelopes, squared
from jfault.frontends.families import CANDIDATES, FAULTS, families, fault_orders
from jfault.frontends.orders import CHARACTER, examples
from jfault.methods.base import Problem, static
from jfault.methods.classifier import Classifier
from jfault.nets.order_net import OrderNet
from jfault.ops.losses import cross_entropy
from jfault.training.loop import Stage

CLASSES = (NORMAL, *FAULTS)
NET = OrderNet(len(CLASSES), (len(FAULTS), CANDIDATES, CHARACTER))
# What is simulated, and how often: the part with a defect, and whether the defect is faint.
MIX = {(NORMAL, False): 0.34, ("inner", True): 0.05, ("outer", True): 0.07} | {(part, False): 0.18 for part in FAULTS}


VIEWS = 3


class Config(struct.PyTreeNode):
    steps: int = static(6000)
    batch: int = static(256)
    learning_rate: float = 4e-3
    decay: float = 0.1
    blur: float = 0.25


def visibility(measured: Envelopes, order: float) -> float:
    """The mean height in dB of the first three harmonics of ``order``, in the band where it is greatest."""
    points = np.rint(order * np.linspace(0.99, 1.01, 41)[:, None] * np.arange(1, 4) / measured.step).astype(int)
    return float(decibels(1 + squared(measured.spectra[0][:, points])).mean(-1).max())


def draw(seed: int, number: int) -> list[tuple[np.ndarray, int, bool, float]]:
    rng = np.random.default_rng([seed, number])
    part, faint = list(MIX)[rng.choice(len(MIX), p=list(MIX.values()))]
    recording = random_machine(rng, part, faint)
    rpm, true = recording.need("rpm"), recording.need("orders")
    views = [(part, true)] * VIEWS
    for view in range(1, VIEWS):
        other = random_geometry(rng)
        if other.bpfi > 1.3 * true.bpfi:
            continue
        if part == NORMAL or (
            rng.random() < 0.25
            and np.abs(fault_orders(other) / fault_orders(true)[FAULTS.index(part)] - 1).min() > 0.05
            and part != "ball"
        ):
            views[view] = (NORMAL, other)
    measured = next(envelopes(recording.replace(orders=max((o for _, o in views), key=lambda o: o.bpfi))))
    seen = 0 if part == NORMAL else visibility(measured, fault_orders(true)[FAULTS.index(part)])
    out = []
    for label, orders in views:
        stated_rpm, stated = as_stated(rng, rpm, orders)
        view = replace(measured, turns=measured.turns * stated_rpm / rpm, hertz=stated_rpm / 60)
        out.append((examples(view, families(view, stated))[0], CLASSES.index(label), faint and label != NORMAL, seen))
    return out


def _optimiser(config: Config) -> Any:
    schedule = optax.warmup_cosine_decay_schedule(0, 1, config.steps // 20, config.steps)
    return optax.adamw(lambda step: config.learning_rate * schedule(step), weight_decay=config.decay)


def _init(key: Array, config: Config, problem: Problem, previous: None) -> Any:
    variables = NET.init(key, problem.source.x[:1])
    return variables, _optimiser(config).init(variables)


def _step(key: Array, index: Array, carry: Any, config: Config, problem: Problem) -> tuple[Any, Array]:
    variables, moments = carry
    pick, shake = jax.random.split(key)
    rows = jax.random.randint(pick, (config.batch,), 0, len(problem.source.x))
    x = problem.source.x[rows]
    # Noise on the readings keeps the network from leaning on fine details of the simulator.
    x += config.blur * jax.random.uniform(shake, x.shape, minval=-1.7, maxval=1.7)

    def loss(variables: Any) -> Array:
        out: Any = NET.apply(variables, x)
        return cross_entropy(out["logits"], problem.source.y[rows])

    value, gradients = jax.value_and_grad(loss)(variables)
    updates, moments = _optimiser(config).update(gradients, moments, variables)
    return (optax.apply_updates(variables, updates), moments), value


STAGES = (
    Stage(
        "pretraining",
        _init,
        _step,
        lambda carry, config, problem: Classifier.of(NET, carry[0], problem),
        lambda config: config.steps,
    ),
)
