"""Diagnosis from a small library of references: DenseNet-201, global average pooling and fuzzy clustering.

Tasks (references and test windows never share a stretch of a recording):
  same-load        seven CWRU classes at 0 HP: 20 references a class from the first half, 15 tests from the second
  cross-load/0     the same references; 20 test windows of each of the six faults at 2 HP
  cross-load/15    with 15 more references of each fault from the first half at 2 HP
  uestc, mfpt      one recording a class as the library; the test recordings have other speeds, or other loads
  xjtu             XJTU-SY condition 2, if you have put its files in the data folder
  left-out/TASK    each class in turn is missing from the library, and should be unknown

Methods: fuzzy (the paper's recipe), densenet-softmax, svm and ann, on windows of 1,000 samples; fuzzy-tuned, on its own
windows of 0.5 s; fuzzy-tuned-5, with five references a class; fuzzy-tuned-short, on windows of 1,000 samples.

With no options: three seeds of the CWRU tasks, and of left-out/same-load and left-out/cross-load/0. A seed chooses the
windows and starts the training.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import common
import jax
import numpy as np

from jfault.data.recording import Recording
from jfault.data.splits import by_time
from jfault.datasets import cwru, rigs, xjtu
from jfault.frontends.signature import Signature
from jfault.frontends.windows import Spectrum
from jfault.methods.base import UNLABELLED, Domain, Problem, class_names, domain
from jfault.methods.fuzzy import baselines
from jfault.methods.fuzzy.densenet import TrunkMaps
from jfault.methods.fuzzy.planning import config_for
from jfault.methods.fuzzy.training import FINE_TUNING, library_of
from jfault.report import plots
from jfault.report.clustering import dynamic_clustering
from jfault.report.results import Results
from jfault.training.sweep import train

CWRU_TASKS = ("same-load", "cross-load/0", "cross-load/15")
LEFT_OUT = "left-out/"
TASKS = (*CWRU_TASKS, "uestc", "mfpt", "xjtu", *(LEFT_OUT + t for t in ("same-load", "cross-load/0", "uestc", "mfpt")))
DEFAULT_TASKS = (*CWRU_TASKS, LEFT_OUT + "same-load", LEFT_OUT + "cross-load/0")
# Seeds draw from this many windows of each stretch, so that a window passes DenseNet's frozen part once in a run.
POOL = 32
FRONT_ENDS: dict[str, Any] = {
    "fuzzy": TrunkMaps(count=POOL),
    "fuzzy-tuned": Signature(count=POOL),
    "fuzzy-tuned-5": Signature(count=POOL),
    "fuzzy-tuned-short": Signature(count=POOL, length=1000),
    "densenet-softmax": TrunkMaps(count=POOL),
    "svm": Spectrum(count=POOL, length=1000),
    "ann": Spectrum(count=POOL, length=1000),
}
PUBLISHED = {
    "same-load": {"fuzzy": 0.9905, "densenet-softmax": 0.7904},
    "cross-load/0": {"fuzzy": 0.8417, "densenet-softmax": 0.5833, "svm": 0.4667, "ann": 0.4167},
}

_library = jax.jit(library_of)
_predict = jax.jit(lambda library, x: library.predict(x))
_logits = jax.jit(lambda net, x: net.logits(x))


class Draw(NamedTuple):
    """So many windows of each class, from some stretches."""

    stretches: tuple[Recording, ...]
    each: int


class Task(NamedTuple):
    """What the library is made of, and what it is tested on."""

    references: tuple[Draw, ...]
    test: Draw


def halves(recordings: Sequence[Recording]) -> tuple[tuple[Recording, ...], ...]:
    return tuple(map(tuple, by_time(recordings, 0.5)))


@cache
def cwru_tasks(simulated: bool) -> dict[str, Task]:
    first, second = halves(cwru.load(0, (7, 21), labels="size", simulated=simulated))
    early, late = halves(cwru.load(2, (7, 21), kinds=("inner", "ball", "outer"), labels="size", simulated=simulated))
    return {
        "same-load": Task((Draw(first, 20),), Draw(second, 15)),
        "cross-load/0": Task((Draw(first, 20),), Draw(late, 20)),
        "cross-load/15": Task((Draw(first, 20), Draw(early, 15)), Draw(late, 20)),
    }


@cache
def task_of(name: str, simulated: bool) -> Task:
    if name in CWRU_TASKS:
        return cwru_tasks(simulated)[name]
    if name == "xjtu":
        first, second = halves(xjtu.load(simulated=simulated))
        return Task((Draw(first, 20),), Draw(second, 20))
    recordings = rigs.load(name, simulated)
    by_class = [[r for r in recordings if r.label == label] for label in class_names(recordings)]
    library = tuple(members[(len(members) - 1) // 2] for members in by_class)
    return Task((Draw(library, 20),), Draw(tuple(r for r in recordings if r not in library), 60))


@dataclass
class Bench:
    """One method on one set of references. The examples and networks in ``made`` are shared with the others."""

    method: str
    references: tuple[Draw, ...]
    made: dict[Any, Any] = field(repr=False)

    def __post_init__(self) -> None:
        stretches = [r for draw in self.references for r in draw.stretches]
        self.classes = class_names(stretches)
        self.front_end = FRONT_ENDS[self.method].fit(stretches, ())

    def windows(self, draw: Draw, seed: int) -> Domain:
        key = (self.front_end, draw.stretches)
        if key not in self.made:
            self.made[key] = domain(self.front_end, draw.stretches, self.classes)
        pool, rng = self.made[key], np.random.default_rng(seed)
        rows = [rng.permutation(np.flatnonzero(pool.y == label))[: draw.each] for label in np.unique(pool.y)]
        return jax.tree.map(lambda leaf: leaf[np.sort(np.concatenate(rows))], pool)

    def fit(self, seed: int, left_out: int = UNLABELLED) -> Any:
        """The fitted method. A class that is left out only loses its label, so shapes stay the same."""
        draws = [d._replace(each=5) if self.method == "fuzzy-tuned-5" else d for d in self.references]
        *source, target = (self.windows(draw, seed) for draw in draws)
        target = target.replace(y=np.where(target.y == left_out, UNLABELLED, target.y))
        problem = Problem(source[0] if source else jax.tree.map(lambda leaf: leaf[:0], target), target, self.classes)
        if self.method in ("svm", "ann"):
            both = jax.tree.map(lambda *leaves: np.concatenate(leaves), problem.source, target)
            return (baselines.svm() if self.method == "svm" else baselines.ann(seed)).fit(both.x, both.y)
        config = config_for("tuned" if "tuned" in self.method else "paper", self.front_end, target.x[0].size)
        key = (self.references, seed, left_out)
        if config.weights and key not in self.made:
            self.made[key] = train([FINE_TUNING], config, problem, seed)
        net = self.made[key] if config.weights else None
        return net if self.method == "densenet-softmax" else _library(config, problem, net)

    def judge(self, fitted: Any, x: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The nearest class of each window and, from a library, whether the window is unknown."""
        if self.method in ("svm", "ann"):
            return fitted.predict(x), None
        if self.method == "densenet-softmax":
            return np.argmax(_logits(fitted, x), 1), None
        probabilities, novelty = jax.device_get(_predict(fitted, x))
        return probabilities.argmax(1), novelty > 1


def draw_plots(results: Results, name: str, bench: Bench, library: Any, test: Domain, predicted: np.ndarray) -> None:
    """The confusion matrix, and the diagram of the references with one test window of each class."""
    title = f"{bench.method}, {name}"
    figure, (axes,) = plots.panels(1)
    plots.confusion(axes, test.y, predicted, bench.classes, title)
    results.plot(figure, f"confusion-{name}-{bench.method}")
    labels, firsts = np.unique(test.y, return_index=True)
    names = [f"reference {bench.classes[label]}" for label in library.labels if label >= 0]
    names += [f"query {bench.classes[label]}" for label in labels]
    figure = dynamic_clustering(library.relation(test.x[firsts]), names, title)
    results.plot(figure, f"clustering-{name}-{bench.method}")


def known_classes(results: Results, name: str, bench: Bench, test_draw: Draw, seeds: int) -> None:
    """Accuracy is that of the nearest class, as in the paper; ``false_unknown`` is what the level would refuse."""
    accuracy, refused = [], []
    for seed in range(seeds):
        fitted, test = bench.fit(seed), bench.windows(test_draw, seed)
        predicted, unknown = bench.judge(fitted, test.x)
        accuracy.append((predicted == test.y).mean())
        refused += [] if unknown is None else [unknown.mean()]
        if seed == 0 and bench.method in ("fuzzy", "fuzzy-tuned"):
            draw_plots(results, name, bench, fitted, test, predicted)
    published = PUBLISHED.get(name, {}).get(bench.method)
    results.add(name, bench.method, accuracy=accuracy, published=published, false_unknown=refused or None)


def left_out_classes(results: Results, name: str, bench: Bench, test_draw: Draw, seeds: int) -> None:
    """Means over the class that is left out. Accuracy takes ``unknown`` as the right verdict for that class alone."""
    figures = []
    for seed in range(seeds):
        test, by_class = bench.windows(test_draw, seed), []
        for label in np.unique(test.y):
            predicted, unknown = bench.judge(bench.fit(seed, int(label)), test.x)
            assert unknown is not None
            new = test.y == label
            right = np.where(new, unknown, ~unknown & (predicted == test.y))
            by_class.append([right.mean(), unknown[new].mean(), unknown[~new].mean()])
        figures.append(np.mean(by_class, 0))
    accuracy, found, refused = np.transpose(figures)
    results.add(name, bench.method, accuracy=accuracy, true_unknown=found, false_unknown=refused)


def experiment(args: argparse.Namespace, results: Results) -> None:
    made: dict[Any, Any] = {}
    for name in common.tasks(args, TASKS, DEFAULT_TASKS):
        if name == "xjtu" and not (args.task or args.simulated or xjtu.root().exists()):
            results.extra["skipped"] = f"xjtu: its files are not under {xjtu.root()}"
            continue
        task = task_of(name.removeprefix(LEFT_OUT), args.simulated)
        for method in common.methods(args, list(FRONT_ENDS)):
            bench = Bench(method, task.references, made)
            if not name.startswith(LEFT_OUT):
                known_classes(results, name, bench, task.test, args.seeds)
            elif method.startswith("fuzzy"):
                left_out_classes(results, name, bench, task.test, args.seeds)
    results.show(("accuracy", "published", "true_unknown", "false_unknown"))
    if "skipped" in results.extra:
        print("Skipped", results.extra["skipped"])


def main(argv: Sequence[str] | None = None) -> None:
    common.run(common.parser("fuzzy_cwru", __doc__, seeds=3), experiment, argv)


if __name__ == "__main__":
    main()
