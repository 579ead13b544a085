"""Zero-sample diagnosis on the Tennessee Eastman process, from the descriptions of faults 1 to 15.

  group/A to group/E   train on twelve faults, and tell the other three apart, row by row
  all-triples          the mean over all 455 choices of the three
  generalised          any of the fifteen may be the fault: the harmonic mean of the accuracies on the seen and on the
                       unseen ones, on the faulty rows of the test runs, over the five groups

With no options every method runs on the groups; all but the forest and the SVM run on generalised; and fdat and
fdat-tuned run on all-triples. --full or --method adds the rest, and the forest takes hours on all-triples.
Only the forest, dap, iap and sje depend on the seed.
"""

from __future__ import annotations

import argparse
import itertools
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from statistics import harmonic_mean
from typing import Any

import common
import matrices
import numpy as np
from baselines import zero_shot as baselines
from results import Results
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import jfault
from jfault import Domain, Evaluation, Model, Problem, Recipe, Training
from jfault.data.descriptions import Descriptions, read_descriptions
from jfault.data.recording import NORMAL, Recording
from jfault.datasets import simulated_plant, tep, tep_descriptions
from jfault.examples import domain, with_normal_held_out
from jfault.methods.attribute_classifiers import AttributeClassifiers
from jfault.methods.attributes import present
from jfault.progress import progress_bar
from jfault.report import plots

# Baselines that get the examples of the tuned recipe.
ON_SYMPTOMS = {f"{name}-symptoms": name for name in ("sje", "eszsl")}
METHODS = ("fdat", "fdat-forest", "fdat-svm", "fdat-tuned", *baselines.NAMES, *ON_SYMPTOMS)
# The SVM reads standardised features, so that it converges.
EXTERNAL = {
    "fdat-forest": lambda seed: RandomForestClassifier(50, random_state=seed, n_jobs=-1),
    "fdat-svm": lambda seed: make_pipeline(StandardScaler(), LinearSVC(dual=False, tol=1e-3)),
}
SEEDED = ("fdat-forest", "dap", "iap", "sje", "sje-symptoms")
GROUPS = tuple(f"group/{name}" for name in tep_descriptions.GROUPS)
TASKS = (*GROUPS, "all-triples", "generalised")
PUBLISHED = {("group/B", "fdat"): 0.6264}
Faults = Sequence[str]


@dataclass(frozen=True, eq=False)
class Plant:
    """Training runs, which are faulty from their first row; test runs; and the unseen faults of each group."""

    train: Sequence[Recording]
    test: Sequence[Recording]
    descriptions: Descriptions
    groups: dict[str, Faults]


def load(simulated: bool) -> Plant:
    """The classic files, or the small simulated plant."""
    if not simulated:
        groups = [[tep.label(fault) for fault in faults] for faults in tep_descriptions.GROUPS.values()]
        runs = tep.classic(range(16)), tep.classic(range(16), test=True)
        return Plant(*runs, tep_descriptions.DESCRIPTIONS, dict(zip(GROUPS, groups, strict=True)))
    groups = [[simulated_plant.FAULTS[(first + step) % 8] for step in (0, 3, 5)] for first in range(5)]
    runs = simulated_plant.runs(onset=0), simulated_plant.runs(seed=1)
    return Plant(*runs, read_descriptions(simulated_plant.DESCRIPTIONS), dict(zip(GROUPS, groups, strict=True)))


def recipe_of(method: str) -> str:
    return "tuned" if method in ("fdat-tuned", *ON_SYMPTOMS) else "paper"


def prepared(plant: Plant, recipe: str, labels: Faults) -> Training:
    """The training of a user who has runs of those faults. Only the tuned recipe gets the normal run."""
    runs = [r for r in plant.train if r.label in labels or (r.label == NORMAL and recipe == "tuned")]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return jfault.prepare("fdat", runs, recipe=recipe, attributes=plant.descriptions)


@cache
def _examples(plant: Plant, recipe: str) -> Problem:
    """Every training run as examples, made once by a front end that was fitted to no fault."""
    training = prepared(plant, recipe, plant.descriptions.faults)
    if recipe == "paper":
        return training.problem
    normal = [r for r in plant.train if r.label == NORMAL]
    front_end = training.front_end.fit(normal, ())
    problem = training.problem.replace(source=domain(front_end, plant.train, training.problem.classes))
    return with_normal_held_out(problem, front_end, normal)


def without(problem: Problem, unseen: Faults) -> tuple[Problem, Domain]:
    """The problem with no example of those faults, and their examples."""
    hidden, source = np.isin(problem.classes, unseen), problem.source
    kept = problem.replace(source=source.take(~hidden[source.y]), attributes=problem.attributes.replace(seen=~hidden))
    return kept, source.take(hidden[source.y])


def recipe(method: str, seed: int) -> Recipe:
    """What runs under a method's name."""
    if method in EXTERNAL:
        return Recipe(method, AttributeClassifiers(classifier=EXTERNAL[method](seed)))
    if (name := ON_SYMPTOMS.get(method, method)) in baselines.NAMES:
        return Recipe(method, baselines.ZeroShot(name=name))
    return jfault.recipes.fdat if method == "fdat" else jfault.recipes.prototypes


def fitted(method: str, among: str, seed: int, problem: Problem) -> Model:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return jfault.fit(recipe(method, seed)(among=among), problem, seed, progress=False)


def _attributes_found(state: Any, x: np.ndarray) -> Any:
    return present(state.log_odds(x), state.attributes)


def zero_shot(plant: Plant, method: str, unseen: Faults, seed: int, by_attribute: bool = True) -> dict[str, Any]:
    """The accuracy among those faults and, for the paper's learners, that of each attribute."""
    problem, queries = without(_examples(plant, recipe_of(method)), unseen)
    model = fitted(method, "unseen", seed, problem)
    chosen = model.predict(queries.x).probabilities.argmax(1)
    figures = {"accuracy": Evaluation.of_numbers(queries.y, chosen, model.classes).accuracy}
    if by_attribute and method in ("fdat", *EXTERNAL):
        found = model.apply(_attributes_found, queries.x)
        figures["attribute_accuracy"] = np.mean(found == problem.attributes.matrix[queries.y], axis=0)
    return figures


def all_triples(plant: Plant, method: str, seed: int) -> dict[str, Any]:
    """The mean accuracy over every choice of three unseen faults, each trained afresh."""
    triples, scores, started = list(itertools.combinations(plant.descriptions.faults, 3)), [], time.perf_counter()
    with progress_bar(method, len(triples), True) as tick:
        for unseen in triples:
            scores.append(zero_shot(plant, method, unseen, seed, by_attribute=False)["accuracy"])
            tick(1)
    return {"accuracy": np.mean(scores), "seconds": time.perf_counter() - started}


def generalised(plant: Plant, method: str, seed: int) -> dict[str, Any]:
    """Accuracy with the choice among the faults and, for the tuned recipe, also with ``normal`` and ``unknown``."""
    each = []
    for unseen in plant.groups.values():
        seen = [name for name in plant.descriptions.faults if name not in unseen]
        training = prepared(plant, recipe_of(method), seen)
        classes = training.problem.classes
        test = domain(training.front_end, plant.test, classes)
        test = test.take(test.y >= 0)
        prediction = fitted(method, "all", seed, training.problem).predict(test.x)
        among_faults = np.where(np.array(classes) != NORMAL, prediction.probabilities, -1).argmax(1)
        forced, verdicts = (
            Evaluation.of_numbers(test.y, given, classes) for given in (among_faults, prediction.verdicts)
        )
        on_seen, on_unseen = (forced.only(part).balanced_accuracy for part in (seen, unseen))
        each.append({"accuracy": harmonic_mean([on_seen, on_unseen]), "seen": on_seen, "unseen": on_unseen})
        if method == "fdat-tuned":
            as_diagnosed = harmonic_mean([verdicts.only(part).balanced_accuracy for part in (seen, unseen)])
            each[-1] |= {"as_diagnosed": as_diagnosed, "false_alarms": 1 - verdicts.recall[NORMAL]}
    return {name: np.mean([figures[name] for figures in each]) for name in each[0]}


def draw(plant: Plant, results: Results) -> None:
    """The attribute matrix, and each attribute's accuracy on the unseen faults."""
    said = plant.descriptions
    figure, (axes,) = plots.panels(1, (7.5, 6.5))
    matrices.heat_map(axes, said.matrix.T.astype(float), said.attributes, said.faults, "The attributes of each fault")
    results.plot(figure, "attributes")
    rows = [row for row in results.rows if row["task"] in GROUPS and "attribute_accuracy" in row]
    if methods := list(dict.fromkeys(row["method"] for row in rows)):
        figure, panels = plots.panels(len(methods), (5.2, 6.5))
        for axes, method in zip(panels, methods, strict=True):
            own = {row["task"]: np.mean(row["attribute_accuracy"], axis=0) for row in rows if row["method"] == method}
            title = f"{method}: accuracy on the unseen faults, %"
            matrices.heat_map(axes, 100 * np.array(list(own.values())).T, said.attributes, list(own), title)
            axes.images[0].set_clim(0, 100)
        results.plot(figure, "attribute-accuracy")


def experiment(args: argparse.Namespace, results: Results) -> None:
    tasks, methods = common.tasks(args, TASKS, TASKS), common.methods(args, METHODS)
    plant = load(args.simulated)
    quick = {"all-triples": ("fdat", "fdat-tuned"), "generalised": [name for name in METHODS if name not in EXTERNAL]}
    others = {"all-triples": all_triples, "generalised": generalised}
    for task, method in itertools.product(tasks, methods):
        if not (args.full or args.method or method in quick.get(task, METHODS)):
            continue
        run = (
            partial(others[task], plant, method)
            if task in others
            else partial(zero_shot, plant, method, plant.groups[task])
        )
        runs = [run(seed) for seed in range(args.seeds)] if method in SEEDED else [run(0)] * args.seeds
        published = None if args.simulated else PUBLISHED.get((task, method))
        results.add(
            task,
            method,
            **{name: [one[name] for one in runs] for name in runs[0]},
            published=published,
            recipe=recipe(method, 0).name,
        )
    if set(GROUPS) <= set(tasks):
        for method in methods:
            own = [row["accuracy"] for row in results.rows if row["task"] in GROUPS and row["method"] == method]
            results.add("mean of A-E", method, accuracy=np.mean(own, axis=0))
    columns = "accuracy", "published", "seen", "unseen", "as_diagnosed", "false_alarms", "seconds"
    results.show(columns, seconds=lambda seconds: f"{np.mean(seconds):.0f}")
    draw(plant, results)


def main(argv: Sequence[str] | None = None) -> None:
    common.run(common.parser("fdat_tep", __doc__), experiment, argv, full_seeds=5)


if __name__ == "__main__":
    main()
