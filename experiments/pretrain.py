"""Train the pretrained model on simulated machines alone, calibrate it, and save it in OUT/model.

`--install` also replaces the model that the package ships. Scores on real rigs come from cross_machine.py.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any

import common
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from pretrain_examples import CLASSES, simulate
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from jfault.frontends.families import CANDIDATES, FAULTS
from jfault.frontends.orders import CHARACTER, OrderSpectra
from jfault.methods.base import Domain, Problem, static
from jfault.methods.classifier import Classifier, activations
from jfault.model.model import Model
from jfault.nets.order_net import OrderNet
from jfault.ops.losses import cross_entropy
from jfault.report.plots import confusion, panels
from jfault.report.results import Results
from jfault.training.checkpoint import PRETRAINED
from jfault.training.loop import Stage
from jfault.training.optimiser import adam_init, adam_step
from jfault.training.sweep import train

NET = OrderNet(len(CLASSES), (len(FAULTS), CANDIDATES, CHARACTER))
MACHINES = 30_000
# Further machines, as a share of those trained on: this many to calibrate on, and as many again to test.
HELD_OUT = 0.05


class Config(struct.PyTreeNode):
    """``blur`` is noise on the readings, which keeps the network from leaning on fine details of the simulator."""

    steps: int = static(6000)
    batch: int = static(256)
    learning_rate: float = 4e-3
    decay: float = 0.3
    blur: float = 0.5


def _init(key: Array, config: Config, problem: Problem, previous: None) -> Any:
    variables = NET.init(key, problem.source.x[:1])
    return variables, adam_init(variables)


def _step(key: Array, index: Array, carry: Any, config: Config, problem: Problem) -> tuple[Any, Array]:
    variables, moments = carry
    pick, shake = jax.random.split(key)
    rows = jax.random.randint(pick, (config.batch,), 0, len(problem.source.x))
    x = problem.source.x[rows]
    x += config.blur * 3**0.5 * jax.random.uniform(shake, x.shape, minval=-1)

    def loss(variables: Any) -> Array:
        out: Any = NET.apply(variables, x)
        return cross_entropy(out["logits"], problem.source.y[rows])

    value, gradients = jax.value_and_grad(loss)(variables)
    done = index.astype(jnp.float32) / config.steps
    rate = config.learning_rate * jnp.minimum(20 * done, 1) * jnp.cos(jnp.pi / 2 * done) ** 2
    shrunk = jax.tree.map(lambda weights: weights * (1 - rate * config.decay), variables)
    return adam_step(shrunk, moments, gradients, rate), value


def _finish(carry: Any, config: Config, problem: Problem) -> Classifier:
    return Classifier.of(NET, carry[0], problem)


STAGES = (Stage("pretraining", _init, _step, _finish, lambda config: config.steps),)


def calibrate(state: Classifier, held_out: Domain) -> Classifier:
    """Scale the head by the temperature that best fits unseen machines, and widen the territory to hold them all."""
    logits, features = activations(state.net, state.variables, held_out.x, "logits", "features")
    rows = np.arange(len(logits))
    scale = minimize_scalar(
        lambda scale: -log_softmax(scale * np.asarray(logits), axis=1)[rows, held_out.y].mean(), bounds=(0.1, 4)
    ).x
    params = state.variables["params"]
    head = jax.tree.map(lambda weights: np.float32(scale) * weights, params["head"])
    widening = np.float32(max(1.0, 1.05 * float(state.territory.novelty(features).max())))
    territory = state.territory.replace(radii=widening * state.territory.radii)
    return state.replace(variables={"params": params | {"head": head}}, territory=territory)


def assess(model: Model, test: Domain, results: Results | None = None) -> dict[str, float]:
    """The network's own scores on unseen machines, before the rules on evidence; with ``results``, their plot too."""
    probabilities = model.predict(test.x).probabilities
    predicted, confidence = probabilities.argmax(1), probabilities.max(1)
    right = predicted == test.y
    bins = np.minimum(10 * confidence, 9).astype(int)
    if results:
        figure, (left, reliability) = panels(2)
        confusion(left, test.y, predicted, CLASSES, "unseen simulated machines")
        filled = [bins == number for number in np.unique(bins) if (bins == number).sum() >= 10]
        reliability.plot([0, 1], [0, 1], ":", color="grey")
        reliability.plot([confidence[b].mean() for b in filled], [right[b].mean() for b in filled], "o-")
        reliability.set(xlabel="stated probability", ylabel="share that is right", title="calibration")
        results.plot(figure, "pretrain")
    return {
        "accuracy": float(np.mean([right[test.y == label].mean() for label in np.unique(test.y)])),
        "false_alarms": float((~right)[test.y == 0].mean()),
        "calibration_error": float(np.abs(np.bincount(bins, right - confidence)).sum() / len(right)),
    }


def experiment(args: argparse.Namespace, results: Results) -> None:
    common.tasks(args, ["simulation"], ["simulation"])
    common.methods(args, ["pretrained"])
    results.simulated = True
    spare = max(round(HELD_OUT * args.machines), 10)
    source = simulate(0, 0, args.machines)
    held_out, test = (simulate(0, args.machines + part * spare, spare) for part in range(2))
    problem = Problem(source, jax.tree.map(lambda part: part[:0], source), CLASSES)
    scores = []
    for seed in range(args.seeds):
        state = calibrate(train(STAGES, Config(steps=args.steps), problem, seed), held_out)
        info = {"seed": seed, "settings": {"machines": args.machines, "steps": args.steps}}
        model = Model("pretrained", OrderSpectra(), state, CLASSES, info)
        scores.append(assess(model, test, None if seed else results))
        if seed == 0:
            for folder in [args.out / "model"] + [PRETRAINED] * args.install:
                model.save(folder, overwrite=True)
    results.add("simulation", "pretrained", **{name: [one[name] for one in scores] for name in scores[0]})
    results.show(tuple(scores[0]))


def main(argv: Sequence[str] | None = None) -> None:
    parser = common.parser("pretrain", __doc__, downloads=False)
    parser.add_argument("--machines", type=common.positive, default=MACHINES, help="machines to train on")
    parser.add_argument("--steps", type=common.positive, default=Config.steps, help="training steps")
    parser.add_argument("--install", action="store_true", help="replace the package's model with that of seed 0")
    common.run(parser, experiment, argv)


if __name__ == "__main__":
    main()
