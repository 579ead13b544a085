"""Train the pretrained model on simulated machines alone, calibrate it, and save it in OUT/model.

`--install` also replaces the model that the package ships. Scores on real rigs come from cross_machine.py.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import common
import jax
import matrices
import numpy as np
import optax
from jax import Array
from jaxtyping import PyTree
from pretrain_examples import CLASSES, simulate
from results import Results
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from jfault import Domain, Evaluation, Method, Model, Problem, Recipe, Training, static
from jfault.frontends.families import CANDIDATES, FAULTS
from jfault.frontends.orders import CHARACTER
from jfault.methods.classifier import Classifier, Spheres
from jfault.nets.contract import activations
from jfault.nets.order_net import OrderNet
from jfault.ops.losses import cross_entropy
from jfault.report.plots import panels
from jfault.training.checkpoint import PRETRAINED
from jfault.training.optimiser import descend
from jfault.vibration.judge import BearingJudge

NET = OrderNet(len(CLASSES), (len(FAULTS), CANDIDATES, CHARACTER))
MACHINES = 30_000
# Further machines, as a share of those trained on: this many to calibrate on, and as many again to test.
HELD_OUT = 0.05


class Pretraining(Method):
    """``blur`` is noise on the readings, which keeps the network from leaning on fine details of the simulator."""

    steps: int = static(6000)
    batch: int = static(256)
    learning_rate: float = 4e-3
    decay: float = 0.3
    blur: float = 0.5

    def init(self, key: Array, problem: Problem) -> PyTree:
        variables = NET.init(key, problem.source.x[:1])
        return variables, optax.adamw(self.learning_rate).init(variables)

    def step(self, key: Array, index: Array, carry: PyTree, problem: Problem) -> PyTree:
        pick, shake = jax.random.split(key)
        batch = problem.source.take(jax.random.randint(pick, (self.batch,), 0, len(problem.source.x)))
        x = batch.x + self.blur * 3**0.5 * jax.random.uniform(shake, batch.x.shape, minval=-1)
        loss, gradient = jax.value_and_grad(lambda v: cross_entropy(cast(dict, NET.apply(v, x))["logits"], batch.y))(
            carry[0]
        )
        done = index.astype(np.float32) / self.steps
        rate = (
            self.learning_rate
            * optax.linear_schedule(0.0, 1.0, 1)(20 * done)
            * optax.cosine_decay_schedule(1.0, 1)(done)
        )
        return descend(optax.adamw(rate, weight_decay=self.decay), carry[0], carry[1], gradient), {"loss": loss}

    def finish(self, carry: PyTree, problem: Problem) -> Classifier:
        (features,) = activations(NET, carry[0], problem.source.x, "features")
        return Classifier(NET, carry[0], Spheres().fit(problem, features, problem.source.y))


def calibrate(state: Classifier, held_out: Domain) -> Classifier:
    """Scale the head by the temperature that best fits unseen machines, and widen the boundary to hold them all."""
    logits, features = state.activations(held_out.x, "logits", "features")
    rows = np.arange(len(logits))
    scale = minimize_scalar(
        lambda scale: -log_softmax(scale * np.asarray(logits), axis=1)[rows, held_out.y].mean(), bounds=(0.1, 4)
    ).x
    params = state.variables["params"]
    head = jax.tree.map(lambda weights: np.float32(scale) * weights, params["head"])
    spheres = cast(Spheres, state.boundary)
    widening = np.float32(max(1.0, 1.05 * float(spheres.apply(held_out.x, features, logits)[1].max())))
    return state.replace(
        variables={"params": params | {"head": head}}, boundary=spheres.replace(radii=widening * spheres.radii)
    )


def assess(model: Model, test: Domain, results: Results | None = None) -> dict[str, float]:
    """The network's own scores on unseen machines, before the rules on evidence; with ``results``, their plot too."""
    probabilities = model.predict(test.x).probabilities
    predicted, confidence = probabilities.argmax(1), probabilities.max(1)
    right, score = predicted == test.y, Evaluation.of_numbers(test.y, predicted, CLASSES)
    bins = np.minimum(10 * confidence, 9).astype(int)
    if results:
        figure, (left, reliability) = panels(2)
        matrices.confusion(left, score, "unseen simulated machines")
        filled = [bins == number for number in np.unique(bins) if (bins == number).sum() >= 10]
        reliability.plot([0, 1], [0, 1], ":", color="grey")
        reliability.plot([confidence[b].mean() for b in filled], [right[b].mean() for b in filled], "o-")
        reliability.set(xlabel="stated probability", ylabel="share that is right", title="calibration")
        results.plot(figure, "pretrain")
    return {
        "accuracy": score.balanced_accuracy,
        "false_alarms": score.false_alarms or 0.0,
        "calibration_error": float(np.abs(np.bincount(bins, right - confidence)).sum() / len(right)),
    }


def experiment(args: argparse.Namespace, results: Results) -> None:
    common.tasks(args, ["simulation"], ["simulation"])
    common.methods(args, ["pretrained"])
    results.simulated = True
    spare = max(round(HELD_OUT * args.machines), 10)
    source = simulate(0, 0, args.machines)
    held_out, test = (simulate(0, args.machines + part * spare, spare) for part in range(2))
    recipe = Recipe("pretrained", Pretraining(steps=args.steps), "orders", BearingJudge(needs_evidence=True))
    training, scores = Training(recipe, Problem(source, source.emptied(), CLASSES)), []
    for seed in range(args.seeds):
        model = training.run(seed)
        info = {"seed": seed, "settings": {"machines": args.machines, "steps": args.steps}}
        model = replace(model, state=calibrate(cast(Classifier, model.state), held_out), info=info, history={})
        scores.append(assess(model, test, None if seed else results))
        if seed == 0:
            for folder in [args.out / "model"] + [PRETRAINED] * args.install:
                model.save(folder, overwrite=True)
    results.add("simulation", "pretrained", **{name: [one[name] for one in scores] for name in scores[0]})
    results.show(tuple(scores[0]))


def main(argv: Sequence[str] | None = None) -> None:
    parser = common.parser("pretrain", __doc__, downloads=False)
    parser.add_argument("--machines", type=common.positive, default=MACHINES, help="machines to train on")
    parser.add_argument("--steps", type=common.positive, default=Pretraining.steps, help="training steps")
    parser.add_argument("--install", action="store_true", help="replace the package's model with that of seed 0")
    common.run(parser, experiment, argv)


if __name__ == "__main__":
    main()
