"""Diagnosis from a small library of references: DenseNet-201, global average pooling and fuzzy clustering.

Tasks (references and test windows never share a stretch of a recording):
  same-load        seven CWRU classes at 0 HP: 20 references a class from the first half, 15 tests from the second
  cross-load/0     the same references; 20 test windows of each of the six faults at 2 HP
  cross-load/15    with 15 more references of each fault from the first half at 2 HP
  uestc, mfpt      one recording a class as the library; the test recordings have other speeds, or other loads
  xjtu             XJTU-SY condition 2, if you have put its files in the data folder
  left-out/TASK    each class in turn is missing from the library, and should be unknown

Methods: fuzzy (the paper's recipe), densenet-softmax, svm and ann, on windows of 1,000 samples; fuzzy-tuned, on its own
windows of 0.5 s; fuzzy-tuned-5, with five references a class; fuzzy-tuned-short, on windows of 1,000 samples;
svm-long, the SVM on spectra of 6,000 samples, which is 0.5 s of CWRU; svm-signature, on fuzzy-tuned's own examples.

With no options: three seeds of the CWRU tasks, and of left-out/same-load and left-out/cross-load/0. A seed chooses the
windows and starts the training.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple, cast

import common
import matrices
import numpy as np
from baselines.classical import Classical
from baselines.densenet_softmax import DenseNetSoftmax
from results import Results
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

import jfault
from jfault import Evaluation, Model, Recipe, auto, recipes
from jfault.data.recording import UNKNOWN, Recording
from jfault.data.splits import by_time
from jfault.datasets import cwru, rigs, xjtu
from jfault.examples import class_names, domain
from jfault.frontends.densenet import TrunkMaps
from jfault.frontends.signature import Signature
from jfault.frontends.windows import Spectrum
from jfault.methods.base import UNLABELLED, Domain, Problem
from jfault.report import plots
from jfault.report.clustering import dynamic_clustering

CWRU_TASKS = ("same-load", "cross-load/0", "cross-load/15")
LEFT_OUT = "left-out/"
TASKS = (*CWRU_TASKS, "uestc", "mfpt", "xjtu", *(LEFT_OUT + t for t in ("same-load", "cross-load/0", "uestc", "mfpt")))
DEFAULT_TASKS = (*CWRU_TASKS, LEFT_OUT + "same-load", LEFT_OUT + "cross-load/0")
# Seeds draw from this many windows of each stretch, so that a window passes DenseNet's frozen part once in a run.
POOL = 32
# The paper does not give its classifiers' inputs or sizes. Ours read spectra, and the network has 32 hidden units.
SVM = Classical(lambda seed: SVC(kernel="linear"))
ANN = Classical(lambda seed: MLPClassifier((32,), solver="lbfgs", max_iter=100, random_state=seed))
RECIPES = {
    "fuzzy": recipes.fuzzy(front_end=TrunkMaps(count=POOL)),
    "fuzzy-tuned": recipes.nearest_reference(front_end=Signature(count=POOL)),
    "fuzzy-tuned-5": recipes.nearest_reference(front_end=Signature(count=POOL)),
    "fuzzy-tuned-short": recipes.nearest_reference(front_end=Signature(count=POOL, length=1000)),
    "densenet-softmax": Recipe("densenet-softmax", DenseNetSoftmax(), TrunkMaps(count=POOL), published=True),
    "svm": Recipe("svm", SVM, Spectrum(count=POOL, length=1000)),
    "ann": Recipe("ann", ANN, Spectrum(count=POOL, length=1000)),
    "svm-long": Recipe("svm", SVM, Spectrum(count=POOL, length=6000)),
    "svm-signature": Recipe("svm", Classical(lambda seed: SVC(kernel="linear", C=1e4)), Signature(count=POOL)),
}
PUBLISHED = {
    "same-load": {"fuzzy": 0.9905, "densenet-softmax": 0.7904},
    "cross-load/0": {"fuzzy": 0.8417, "densenet-softmax": 0.5833, "svm": 0.4667, "ann": 0.4167},
}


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
    by_class = [[r for r in recordings if r.label == label] for label in class_names(Spectrum(), recordings)]
    library = tuple(members[(len(members) - 1) // 2] for members in by_class)
    return Task((Draw(library, 20),), Draw(tuple(r for r in recordings if r not in library), 60))


@dataclass
class Bench:
    """One method on one set of references. The examples in ``made`` are shared with the others."""

    method: str
    references: tuple[Draw, ...]
    made: dict[Any, Any] = field(repr=False)

    def __post_init__(self) -> None:
        stretches = [r for draw in self.references for r in draw.stretches]
        self.classes = class_names(Spectrum(), stretches)
        self.front_end = jfault.frontends.get(RECIPES[self.method].front_end or "").fit(stretches, ())

    def windows(self, draw: Draw, seed: int) -> Domain:
        key = (self.front_end, draw.stretches)
        if key not in self.made:
            self.made[key] = domain(self.front_end, draw.stretches, self.classes)
        pool, rng = self.made[key], np.random.default_rng(seed)
        rows = [rng.permutation(np.flatnonzero(pool.y == label))[: draw.each] for label in np.unique(pool.y)]
        return pool.take(np.sort(np.concatenate(rows)))

    def fit(self, seed: int, left_out: int = UNLABELLED) -> Model:
        """The fitted method. A class that is left out loses its label."""
        draws = [d._replace(each=5) if self.method == "fuzzy-tuned-5" else d for d in self.references]
        *source, target = (self.windows(draw, seed) for draw in draws)
        target = target.replace(y=np.where(target.y == left_out, UNLABELLED, target.y))
        problem = Problem(source[0] if source else target.emptied(), target, self.classes)
        recipe = replace(RECIPES[self.method], front_end=self.front_end)
        return jfault.fit(replace(recipe, method=auto.suited(recipe, problem)), problem, seed)


def draw_plots(results: Results, name: str, method: str, model: Model, test: Domain, score: Evaluation) -> None:
    """The confusion matrix, and the diagram of the references with one test window of each class."""
    title, library = f"{method}, {name}", cast(Any, model.state)
    figure, (axes,) = plots.panels(1)
    matrices.confusion(axes, score, title)
    results.plot(figure, f"confusion-{name}-{method}")
    labels, firsts = np.unique(test.y, return_index=True)
    names = [f"reference {model.classes[label]}" for label in library.labels if label >= 0]
    names += [f"query {model.classes[label]}" for label in labels]
    results.plot(dynamic_clustering(library.relation(test.x[firsts]), names, title), f"clustering-{name}-{method}")


def known_classes(results: Results, name: str, bench: Bench, test_draw: Draw, seeds: int) -> None:
    """``accuracy`` is that of the nearest class, as in the paper; ``verdict_accuracy`` counts unknown as wrong."""
    figures = []
    for seed in range(seeds):
        model, test = bench.fit(seed), bench.windows(test_draw, seed)
        prediction = model.predict(test.x)
        forced = Evaluation.of_numbers(test.y, prediction.probabilities.argmax(1), model.classes)
        verdicts = Evaluation.of_numbers(test.y, prediction.verdicts, model.classes)
        figures.append([forced.accuracy, verdicts.accuracy, verdicts.share(UNKNOWN)])
        if seed == 0 and bench.method in ("fuzzy", "fuzzy-tuned"):
            draw_plots(results, name, bench.method, model, test, forced)
    columns = dict(zip(("accuracy", "verdict_accuracy", "false_unknown"), np.transpose(figures), strict=True))
    results.add(
        name, bench.method, **columns, published=PUBLISHED.get(name, {}).get(bench.method), recipe=model.recipe_name
    )


def left_out_classes(results: Results, name: str, bench: Bench, test_draw: Draw, seeds: int) -> None:
    """Means over the class that is left out. Accuracy takes ``unknown`` as the right verdict for that class alone."""
    figures = []
    for seed in range(seeds):
        test, by_class = bench.windows(test_draw, seed), []
        for label in np.unique(test.y):
            model = bench.fit(seed, int(label))
            score = Evaluation.of_numbers(test.y, model.predict(test.x).verdicts, model.classes)
            new, known = score.only([model.classes[label]]), score.only(set(model.classes) - {model.classes[label]})
            right = np.average(
                [new.share(UNKNOWN), known.accuracy], weights=[(test.y == label).sum(), (test.y != label).sum()]
            )
            by_class.append([right, new.share(UNKNOWN), known.share(UNKNOWN)])
        figures.append(np.mean(by_class, 0))
    columns = dict(zip(("accuracy", "true_unknown", "false_unknown"), np.transpose(figures), strict=True))
    results.add(name, bench.method, **columns, recipe=model.recipe_name)


def experiment(args: argparse.Namespace, results: Results) -> None:
    made: dict[Any, Any] = {}
    for name in common.tasks(args, TASKS, DEFAULT_TASKS):
        if name == "xjtu" and not (args.task or args.simulated or xjtu.root().exists()):
            results.extra["skipped"] = f"xjtu: its files are not under {xjtu.root()}"
            continue
        task = task_of(name.removeprefix(LEFT_OUT), args.simulated)
        for method in common.methods(args, list(RECIPES)):
            bench = Bench(method, task.references, made)
            if not name.startswith(LEFT_OUT):
                known_classes(results, name, bench, task.test, args.seeds)
            elif method.startswith("fuzzy"):
                left_out_classes(results, name, bench, task.test, args.seeds)
    results.show(("accuracy", "published", "verdict_accuracy", "true_unknown", "false_unknown"))
    if "skipped" in results.extra:
        print("Skipped", results.extra["skipped"])


def main(argv: Sequence[str] | None = None) -> None:
    common.run(common.parser("fuzzy_cwru", __doc__, seeds=3), experiment, argv)


if __name__ == "__main__":
    main()
