"""FTNN and its baselines, between CWRU's loads and from CWRU to other machines.

Tasks:
  load4/A-B    the paper's protocol from A to B horsepower: four classes, 101 windows each, scored on the unlabelled
               windows that were adapted on
  load10/A-B   ten classes; adapt on the first 80% of each target recording and test on the rest
  machine/cwru-uestc, machine/cwru-mfpt   as load4, from CWRU at 0 HP to another rig

With no options: every method on load4/0-2, one seed. A prefix covers the loads 0 and 2; name a task in full, such as
load10/1-3, for the others. --sweep draws the paper's alpha x beta maps, 3 x 3 with one seed; with --full that is 48
settings x 10 seeds, which is work for a GPU.
"""

from __future__ import annotations

import argparse
import itertools
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import common
import ftnn_figures
import jax
import numpy as np
from sklearn.metrics import recall_score

from jfault import Recording, mmd
from jfault.data import splits
from jfault.datasets import cwru, rigs
from jfault.frontends.windows import Raw, Spectrum
from jfault.methods import ftnn
from jfault.methods.base import Domain, Plan, Request, domain
from jfault.methods.classifier import activations
from jfault.methods.ftnn import baselines
from jfault.report.results import Results
from jfault.training.sweep import sweep

TASKS = [f"load{n}/{a}-{b}" for n in (4, 10) for a, b in ((0, 2), (2, 0))] + ["machine/cwru-uestc", "machine/cwru-mfpt"]
OTHER_TASKS = [f"load{n}/{a}-{b}" for n in (4, 10) for a, b in itertools.permutations(cwru.LOADS, 2)]
PAPER = {"cnn": baselines.CNN, "ddc": baselines.DDC, "macnn": baselines.MACNN, "ftnn": ftnn.PAPER}
METHODS = ("cnn", "tca", "dafd", "ddc", "macnn", "ftnn", "cnn-tuned", "ftnn-tuned", "in-domain")
# From CWRU to a private locomotive set, and so no like-for-like figure for any task here.
PUBLISHED = {"cnn": 0.5104, "tca": 0.4604, "dafd": 0.5505, "ddc": 0.7623, "macnn": 0.8055, "ftnn": 0.8432}
GRID = {"alpha": (0, 0.01, 0.5), "beta": (0.1, 5, 50)}
FULL_GRID = {"alpha": (0, 0.01, 0.05, 0.1, 0.5, 1), "beta": (0.01, 0.05, 0.1, 0.5, 1, 5, 10, 50)}
WINDOWS_PER_CLASS = 101


@dataclass(frozen=True)
class Task:
    """``test`` is ``target`` itself under the paper's protocol."""

    name: str
    source: list[Recording]
    target: list[Recording]
    test: list[Recording]
    whole_target: list[Recording]

    @classmethod
    def load(cls, name: str, simulated: bool) -> Task:
        family, pair = name.split("/")
        a, b = pair.split("-")
        if family == "load10":
            source, whole = (cwru.load(int(load), labels="size", simulated=simulated) for load in (a, b))
            return cls(name, source, *splits.by_time(whole, 0.8), whole)
        source = cwru.load(int(a) if family == "load4" else 0, 14, simulated=simulated)
        target = cwru.load(int(b), 14, simulated=simulated) if family == "load4" else rigs.load(b, simulated)
        return cls(name, [r for r in source if r.label in {t.label for t in target}], target, target, target)

    def plan(self, method: str) -> tuple[Plan, Domain]:
        """The method's problem, in which the target has no labels, and the labelled test examples."""
        source, target, test = self.source, self.target, self.test
        if method == "in-domain":
            (source, test), target = splits.by_time(self.whole_target, 0.5), []
        if method.endswith("-tuned"):
            front_end = None if self.name.startswith("machine") else Spectrum()
            plan = ftnn.METHOD.plan(Request(source, target, "tuned", front_end))
        else:
            windows = (Spectrum if method in ("tca", "dafd") else Raw)(length=1200, count=WINDOWS_PER_CLASS)
            plan = ftnn.METHOD.plan(Request(source, target, "paper", windows))
            plan = plan._replace(config=PAPER.get(method, baselines.CNN).replace(net=plan.config.net))
        if method in ("cnn", "cnn-tuned"):
            plan = ftnn.METHOD.without_transfer(plan) or plan
        return plan, domain(plan.front_end, test, plan.problem.classes)


def balanced_accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    """The mean recall of the classes in the test."""
    return recall_score(truth, predicted, labels=np.unique(truth), average="macro")


def _train(plan: Plan, args: argparse.Namespace, **options: Any) -> Any:
    config = plan.config.replace(steps=args.steps or plan.config.steps)
    return sweep(ftnn.STAGES, config, plan.problem, seeds=args.seeds, resume=args.out / "checkpoints", **options)


def _run(method: str, plan: Plan, test: Domain, args: argparse.Namespace) -> tuple[list[np.ndarray], Any]:
    """Each seed's predictions for the test, and the first seed's features of the source and the test."""
    problem = plan.problem
    if method == "tca":
        project = baselines.tca(problem)
        codes: list[Any] = [[project(problem.source.x), project(test.x)]] * args.seeds
    elif method == "dafd":
        config = baselines.DafdConfig(steps=args.steps or baselines.DafdConfig.steps)
        members = sweep(baselines.DAFD, config, problem, seeds=args.seeds)
        codes = [[baselines.encode(members[i], x) for x in (problem.source.x, test.x)] for i in range(args.seeds)]
    else:
        members = _train(plan, args)
        states = [members[i] for i in range(args.seeds)]
        layer = plan.config.layers[-1] if plan.config.layers else "F2"
        look = jax.jit(lambda s, x: (s.predict(x).probabilities, *activations(s.net, s.variables, x, layer)))
        predictions = [np.argmax(look(state, test.x)[0], 1) for state in states]
        return predictions, [np.asarray(look(states[0], x)[1]) for x in (problem.source.x, test.x)]
    return [baselines.svm(source, problem.source.y, target) for source, target in codes], codes[0]


def compare(task: Task, methods: Sequence[str], args: argparse.Namespace, results: Results) -> None:
    """The paper's table for one task, with its t-SNE and confusion plots."""
    views, rows = {}, {}
    for method in methods:
        print(f"{task.name}: {method}", file=sys.stderr)
        plan, test = task.plan(method)
        predictions, features = _run(method, plan, test, args)
        accuracy = [balanced_accuracy(test.y, np.asarray(predicted)) for predicted in predictions]
        protocol = "adapted on the test windows" if task.test is task.target and method != "in-domain" else "held out"
        facts = {"front_end": plan.front_end.name, "protocol": protocol, "test_examples": len(test.y)}
        results.add(task.name, method, accuracy=accuracy, published=PUBLISHED.get(method), **facts)
        if method != "in-domain":
            rows[method] = results.rows[-1]
            views[method] = ftnn_figures.View(features, (plan.problem.source.y, test.y), np.asarray(predictions[0]))
        else:
            for row in rows.values():
                row["transfer_loss"] = np.mean(accuracy) - np.mean(row["accuracy"])
                row["transfer_ratio"] = np.mean(row["accuracy"]) / np.mean(accuracy)
    if views:
        results.plot(ftnn_figures.embeddings(views, plan.problem.classes), f"{task.name}-tsne")
        results.plot(ftnn_figures.confusions(views, plan.problem.classes), f"{task.name}-confusion")


def explore(task: Task, args: argparse.Namespace, results: Results) -> None:
    """The paper's maps over alpha and beta, with the member that the label-free score would choose."""
    plan, test = task.plan("ftnn")
    grid = FULL_GRID if args.full else GRID

    def measure(state: Any, config: Any, problem: Any) -> Any:
        source, target = (
            activations(state.net, state.variables, d.x, "F2")[0] for d in (problem.source, problem.target)
        )
        predicted = state.predict(test.x).probabilities.argmax(1)
        return predicted, mmd(source, target, "unbiased"), ftnn.score(state, config, problem)

    members = _train(plan, args, grid=grid, measure=measure)
    predicted, gap, score = members.results
    accuracy = np.array([balanced_accuracy(test.y, p) for p in predicted])
    maps = {
        name: np.where(members.diverged_at > 0, np.nan, values).reshape(-1, args.seeds)
        for name, values in (("accuracy", accuracy), ("mmd", gap), ("score", score))
    }
    settings = list(itertools.product(*grid.values()))
    chosen = np.nan_to_num(maps["score"], nan=-np.inf).argmax(0)
    best = int(np.nanargmax(np.nanmean(maps["accuracy"], 1)))
    for method, at in (("ftnn-label-free-choice", chosen), ("ftnn-oracle", [best] * args.seeds)):
        scores = maps["accuracy"][at, np.arange(args.seeds)]
        results.add(task.name, method, accuracy=scores, alpha_beta=[settings[i] for i in at])
    results.extra.setdefault("sweep", {})[task.name] = {
        **grid,
        **{name: np.ma.masked_invalid(values) for name, values in maps.items()},
    }
    results.plot(ftnn_figures.maps(maps, grid), f"{task.name}-sweep")


def experiment(args: argparse.Namespace, results: Results) -> None:
    """Run the chosen tasks."""
    named = [task for task in OTHER_TASKS if task not in TASKS and task in (args.task or ())]
    names = common.tasks(args, TASKS + named, TASKS[:1]) if args.task or not args.sweep else TASKS[:1]
    methods = common.methods(args, METHODS)
    for task in [Task.load(name, args.simulated) for name in names]:
        if args.sweep:
            explore(task, args, results)
        else:
            compare(task, methods, args, results)
    results.show(("accuracy", "transfer_loss", "transfer_ratio", "published"), transfer_ratio="{:.2f}".format)
    ratios = {
        m: [r["transfer_ratio"] for r in results.rows if r["method"] == m and "transfer_ratio" in r] for m in methods
    }
    results.extra["transfer_ratio"] = {method: np.mean(values) for method, values in ratios.items() if values}
    if len(names) > 1 and results.extra["transfer_ratio"]:
        means = ", ".join(f"{method} {ratio:.2f}" for method, ratio in results.extra["transfer_ratio"].items())
        print(f"Transfer ratio over the tasks: {means}")
    if not args.sweep:
        print("Published: CWRU to a private locomotive set. load4 and machine score the windows that were adapted on.")


def main(argv: Sequence[str] | None = None) -> None:
    """Run from the command line."""
    parser = common.parser("ftnn_cwru", __doc__)
    parser.add_argument("--sweep", action="store_true", help="sweep ftnn over alpha and beta")
    parser.add_argument("--steps", type=common.positive, help="train for this many steps, not the recipe's")
    common.run(parser, experiment, argv, full_seeds=10)


if __name__ == "__main__":
    main()
