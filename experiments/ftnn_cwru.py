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

import common
import ftnn_figures
import numpy as np
from baselines.spectral import Dafd, Tca
from results import Results

import jfault
from jfault import Domain, Evaluation, Model, Recipe, Recording, Training
from jfault.data import splits
from jfault.datasets import cwru, rigs
from jfault.examples import domain
from jfault.frontends.windows import Raw, Spectrum

TASKS = [f"load{n}/{a}-{b}" for n in (4, 10) for a, b in ((0, 2), (2, 0))] + ["machine/cwru-uestc", "machine/cwru-mfpt"]
OTHER_TASKS = [f"load{n}/{a}-{b}" for n in (4, 10) for a, b in itertools.permutations(cwru.LOADS, 2)]
ON_SPECTRA = {"tca": Tca(), "dafd": Dafd()}
METHODS = ("cnn", "tca", "dafd", "ddc", "macnn", "ftnn", "cnn-tuned", "ftnn-tuned", "in-domain")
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

    def training(self, method: str, steps: int | None) -> tuple[Training, Domain]:
        """The method's training, which never reads the target's labels, and the labelled test examples."""
        source, target, test = self.source, self.target, self.test
        settings = {"steps": steps} if steps and method != "tca" else {}
        if method == "in-domain":
            (source, test), target = splits.by_time(self.whole_target, 0.5), []
        if method.endswith("-tuned"):
            front_end = None if self.name.startswith("machine") else Spectrum()
            training = jfault.prepare("ftnn", source, target, front_end=front_end, settings=settings)
        elif method in ON_SPECTRA:
            recipe = Recipe(method, ON_SPECTRA[method], Spectrum(length=1200, count=WINDOWS_PER_CLASS))
            training = jfault.prepare(recipe, source, target, settings=settings)
        else:
            recipe = getattr(jfault.recipes, "cnn" if method == "in-domain" else method)
            training = jfault.prepare(recipe, source, target, front_end=Raw(count=WINDOWS_PER_CLASS), settings=settings)
        if method in ("cnn", "cnn-tuned"):
            training = training.without_transfer() or training
        return training, domain(training.front_end, test, training.problem.classes)


def scores(model: Model, test: Domain) -> tuple[Evaluation, Evaluation]:
    """Of each window's most probable class, as in the paper, and of its verdict, which may be unknown."""
    prediction = model.predict(test.x)
    forced = Evaluation.of_numbers(test.y, prediction.probabilities.argmax(1), model.classes)
    return forced, Evaluation.of_numbers(test.y, prediction.verdicts, model.classes)


def _last_layer(state: jfault.State, x: np.ndarray) -> np.ndarray:
    return state.activations(x, "F2")[0]  # type: ignore[attr-defined]


def compare(task: Task, methods: Sequence[str], args: argparse.Namespace, results: Results) -> None:
    """The paper's table for one task, with its t-SNE and confusion plots, and the course of each training."""
    views, rows = {}, {}
    for method in methods:
        print(f"{task.name}: {method}", file=sys.stderr)
        training, test = task.training(method, args.steps)
        if method in ON_SPECTRA:
            models = [training.run(seed) for seed in range(args.seeds)]
        else:
            sweep = training.sweep(seeds=args.seeds, resume=args.out / "checkpoints")
            models = [sweep[seed] for seed in range(args.seeds)]
        forced, verdicts = zip(*(scores(model, test) for model in models), strict=True)
        accuracy, first = [score.balanced_accuracy for score in forced], models[0]
        protocol = "adapted on the test windows" if task.test is task.target and method != "in-domain" else "held out"
        facts = {"recipe": first.recipe_name, "front_end": first.front_end.name, "protocol": protocol}
        figures = {"accuracy": accuracy, "verdict_accuracy": [score.balanced_accuracy for score in verdicts]}
        results.add(task.name, method, **figures, **facts, test_examples=len(test.y))
        if any(name.startswith("kappa/") for name in first.history):
            results.plot(ftnn_figures.history(first.history, method), f"{task.name}-history-{method}")
        if method != "in-domain":
            source, has_f2 = training.problem.source, method not in ON_SPECTRA and first.front_end.name != "orders"
            features = [first.apply(_last_layer, x) if has_f2 else first.embed(x) for x in (source.x, test.x)]
            rows[method], names = results.rows[-1], np.array(first.classes)
            views[method] = ftnn_figures.View(features, (names[source.y], names[test.y]), forced[0])
        else:
            for row in rows.values():
                row["transfer_loss"] = np.mean(accuracy) - np.mean(row["accuracy"])
                row["transfer_ratio"] = np.mean(row["accuracy"]) / np.mean(accuracy)
    if views:
        results.plot(ftnn_figures.embeddings(views), f"{task.name}-tsne")
        results.plot(ftnn_figures.confusions(views), f"{task.name}-confusion")


def explore(task: Task, args: argparse.Namespace, results: Results) -> None:
    """The paper's maps over alpha and beta, with the member that the label-free score would choose."""
    training, test = task.training("ftnn", args.steps)
    grid = FULL_GRID if args.full else GRID
    sweep = training.sweep(grid=grid, seeds=args.seeds, resume=args.out / "checkpoints")
    accuracy, gap = np.full((2, len(sweep)), np.nan)
    for member in np.flatnonzero(sweep.diverged_at == 0):
        model = sweep[int(member)]
        accuracy[member] = scores(model, test)[0].balanced_accuracy
        gap[member] = jfault.mmd(*(model.apply(_last_layer, x) for x in (training.problem.source.x, test.x)))
    figures = {"accuracy": accuracy, "mmd": gap, "score": sweep.scores}
    maps = {name: values.reshape(-1, args.seeds) for name, values in figures.items()}
    settings = list(itertools.product(*grid.values()))
    chosen = np.nan_to_num(maps["score"], nan=-np.inf).argmax(0)
    best = int(np.nanargmax(np.nanmean(maps["accuracy"], 1)))
    for method, at in (("ftnn-label-free-choice", chosen), ("ftnn-oracle", [best] * args.seeds)):
        reached = maps["accuracy"][at, np.arange(args.seeds)]
        results.add(task.name, method, recipe="ftnn", accuracy=reached, alpha_beta=[settings[i] for i in at])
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
    results.show(("accuracy", "verdict_accuracy", "transfer_loss", "transfer_ratio"), transfer_ratio="{:.2f}".format)
    ratios = {
        m: [r["transfer_ratio"] for r in results.rows if r["method"] == m and "transfer_ratio" in r] for m in methods
    }
    results.extra["transfer_ratio"] = {method: np.mean(values) for method, values in ratios.items() if values}
    if len(names) > 1 and results.extra["transfer_ratio"]:
        means = ", ".join(f"{method} {ratio:.2f}" for method, ratio in results.extra["transfer_ratio"].items())
        print(f"Transfer ratio over the tasks: {means}")
    if not args.sweep:
        print("Accuracy is that of the likeliest class. load4 and machine score the windows that were adapted on.")


def main(argv: Sequence[str] | None = None) -> None:
    """Run from the command line."""
    parser = common.parser("ftnn_cwru", __doc__)
    parser.add_argument("--sweep", action="store_true", help="sweep ftnn over alpha and beta")
    parser.add_argument("--steps", type=common.positive, help="train for this many steps, not the recipe's")
    common.run(parser, experiment, argv, full_seeds=10)


if __name__ == "__main__":
    main()
