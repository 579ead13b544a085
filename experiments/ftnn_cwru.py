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
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import common
import ftnn_figures
import numpy as np
from baselines.spectral import Dafd, Tca
from results import Results

import jfault
from jfault import Model, Recipe, benchmarks
from jfault.benchmarks import Task
from jfault.data import splits
from jfault.datasets import cwru, rigs
from jfault.frontends.windows import Raw, Spectrum

TASKS = [f"load{n}/{a}-{b}" for n in (4, 10) for a, b in ((0, 2), (2, 0))] + ["machine/cwru-uestc", "machine/cwru-mfpt"]
OTHER_TASKS = [f"load{n}/{a}-{b}" for n in (4, 10) for a, b in itertools.permutations(cwru.LOADS, 2)]
METHODS = ("cnn", "tca", "dafd", "ddc", "macnn", "ftnn", "cnn-tuned", "ftnn-tuned", "in-domain")
GRID = {"alpha": (0, 0.01, 0.5), "beta": (0.1, 5, 50)}
FULL_GRID = {"alpha": (0, 0.01, 0.05, 0.1, 0.5, 1), "beta": (0.01, 0.05, 0.1, 0.5, 1, 5, 10, 50)}
WINDOWS_PER_CLASS = 101


def load(name: str, simulated: bool) -> Task:
    """The task of that name."""
    family, a, b = name.replace("/", "-").split("-")
    if family == "load10":
        return replace(benchmarks.task(f"load/cwru/{a}-{b}", simulated), name=name)
    source = cwru.load(int(a) if family == "load4" else 0, 14, simulated=simulated)
    target = cwru.load(int(b), 14, simulated=simulated) if family == "load4" else rigs.load(b, simulated)
    return Task(name, [r for r in source if r.label in {t.label for t in target}], target)


def recipe(method: str, steps: int | None) -> Recipe | str:
    """A paper's method on its 101 windows a class, or the default."""
    if method == "ftnn-tuned":
        return "default"
    if method in ("tca", "dafd"):
        made = Recipe(method, Tca() if method == "tca" else Dafd(), Spectrum(length=1200, count=WINDOWS_PER_CLASS))
    else:
        made = getattr(jfault.recipes, method)(front_end=Raw(count=WINDOWS_PER_CLASS))
    return made(steps=steps) if steps and method != "tca" else made


def compare(task: Task, methods: Sequence[str], args: argparse.Namespace, results: Results) -> None:
    """The paper's table for one task, with its t-SNE and confusion plots, and the course of each training."""
    views, frames = {}, {}

    def look(task: Task, method: str, models: Sequence[Model | None]) -> None:
        if model := models[0]:
            views[method.replace("default", "ftnn-tuned")] = ftnn_figures.View.of(model, task)
            if any(name.startswith("kappa/") for name in model.history):
                results.plot(ftnn_figures.history(model.history, method), f"{task.name}-history-{method}")

    run = partial(jfault.benchmark, seeds=args.seeds, resume=args.out / "checkpoints")
    if names := dict.fromkeys(m.replace("cnn-tuned", "ftnn-tuned") for m in methods if m != "in-domain"):
        found = run(task, [recipe(method, args.steps) for method in names], inspect=look).frame
        frames = {method.replace("default", "ftnn-tuned"): rows for method, rows in found.groupby("method")}
    if "cnn-tuned" in methods:
        tuned = frames["ftnn-tuned"]
        frames["cnn-tuned"] = tuned.eval("accuracy = no_adaptation\nwindow_accuracy = window_accuracy - window_gain")
    if "in-domain" in methods:
        known, test = splits.by_time(task.target, 0.5)
        frames["in-domain"] = run(Task(task.name, known, [], test), recipe("cnn", args.steps)).frame
    for method in methods:
        accuracy, verdicts = (frames[method][name].tolist() for name in ("window_accuracy", "accuracy"))
        figures = {"recipe": frames[method]["recipe"].iloc[0], "accuracy": accuracy, "verdict_accuracy": verdicts}
        if "in-domain" in frames.keys() - {method}:
            own = frames["in-domain"]["window_accuracy"].mean()
            figures |= {"transfer_loss": own - np.mean(accuracy), "transfer_ratio": np.mean(accuracy) / own}
        results.add(task.name, method, **figures)
    if views:
        results.plot(ftnn_figures.embeddings(views), f"{task.name}-tsne")
        results.plot(ftnn_figures.confusions(views), f"{task.name}-confusion")


def explore(task: Task, args: argparse.Namespace, results: Results) -> None:
    """The paper's maps over alpha and beta, with the setting that the label-free score would choose."""
    grid = FULL_GRID if args.full else GRID
    options = {"seeds": args.seeds, "resume": args.out / "checkpoints"}
    sweep = jfault.sweep(recipe("ftnn", args.steps), task.source, task.target, grid=grid, **options)
    accuracy, gap = np.full((2, len(sweep)), np.nan)
    for member in np.flatnonzero(sweep.diverged_at == 0):
        view = ftnn_figures.View.of(sweep[int(member)], task)
        accuracy[member], gap[member] = view.score.accuracy, jfault.mmd(view.features[0], view.features[1])
    figures = {"accuracy": accuracy, "mmd": gap, "score": sweep.scores}
    maps = {name: values.reshape(-1, args.seeds) for name, values in figures.items()}
    settings = list(itertools.product(*grid.values()))
    for method, by in (("ftnn-label-free-choice", "score"), ("ftnn-oracle", "accuracy")):
        best = np.nan_to_num(maps[by].mean(1), nan=-np.inf).argmax()
        results.add(task.name, method, recipe="ftnn", accuracy=maps["accuracy"][best], alpha_beta=settings[best])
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
    for task in [load(name, args.simulated) for name in names]:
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
        print(
            "Accuracy is of windows, and verdict accuracy of recordings. load4 and machine score what was adapted on."
        )


def main(argv: Sequence[str] | None = None) -> None:
    """Run from the command line."""
    parser = common.parser("ftnn_cwru", __doc__)
    parser.add_argument("--sweep", action="store_true", help="sweep ftnn over alpha and beta")
    parser.add_argument("--steps", type=common.positive, help="train for this many steps, not the recipe's")
    common.run(parser, experiment, argv, full_seeds=10)


if __name__ == "__main__":
    main()
