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
from typing import Any

import common
import jax
import numpy as np

from jfault.data.descriptions import Descriptions, read_descriptions
from jfault.data.recording import NORMAL, Recording
from jfault.datasets import simulated_plant, tep, tep_descriptions
from jfault.methods import fdat
from jfault.methods.base import Plan, Prediction, Problem, Request, domain
from jfault.methods.fdat import baselines, external
from jfault.methods.fdat.recipes import with_normal_held_out
from jfault.methods.fdat.rules import present
from jfault.progress import progress_bar
from jfault.report import plots
from jfault.report.results import Results
from jfault.training import loop

METHODS = ("fdat", "fdat-forest", "fdat-svm", "fdat-tuned", *baselines.NAMES)
EXTERNAL = {"fdat-forest": external.forest, "fdat-svm": lambda seed: external.svm()}
SEEDED = ("fdat-forest", "dap", "iap", "sje")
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
    return "tuned" if method == "fdat-tuned" else "paper"


def planned(plant: Plant, recipe: str, labels: Faults) -> Plan:
    """The plan of a user who has runs of those faults. Only the tuned recipe gets the normal run."""
    runs = [r for r in plant.train if r.label in labels or (r.label == NORMAL and recipe == "tuned")]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return fdat.plan(Request(runs, recipe=recipe, attributes=plant.descriptions))


@cache
def _examples(plant: Plant, recipe: str) -> Plan:
    """Every training run as examples, made once by a front end that was fitted to no fault."""
    plan = planned(plant, recipe, plant.descriptions.faults)
    if recipe == "paper":
        return plan
    normal = [r for r in plant.train if r.label == NORMAL]
    front_end = plan.front_end.fit(normal, ())
    source = with_normal_held_out(domain(front_end, plant.train, plan.problem.classes), front_end, normal)
    return plan._replace(front_end=front_end, problem=plan.problem.replace(source=source))


def without(problem: Problem, unseen: Faults) -> tuple[Problem, Any]:
    """The problem with no example of those faults, and their examples."""
    hidden = np.isin(problem.classes, unseen)
    rows = hidden[problem.source.y]
    kept, queries = (jax.tree.map(lambda leaf, part=part: leaf[part], problem.source) for part in (~rows, rows))
    return problem.replace(source=kept, attributes=problem.attributes.replace(seen=~hidden)), queries


@partial(jax.jit, static_argnums=0)
def _fit_predict(stages: Any, seed: int, config: Any, problem: Problem, x: Any) -> tuple[Prediction, Any]:
    state = loop.fit(stages, jax.random.key(seed), config, problem)
    return state.predict(x), state.log_odds(x) if hasattr(state, "log_odds") else None


def fit_predict(method: str, among: str, seed: int, problem: Problem, x: np.ndarray) -> tuple[Prediction, Any]:
    """A method's prediction for ``x`` and, where it is one of the paper's, the log odds of each attribute."""
    if method in EXTERNAL:
        learners = external.fit(EXTERNAL[method](seed), fdat.PAPER.replace(among=among), problem)
        return learners.predict(x), learners.log_odds(x)
    stages = baselines.STAGES if method in baselines.NAMES else fdat.STAGES
    config: Any = {"fdat": fdat.PAPER, "fdat-tuned": fdat.TUNED}.get(method) or baselines.Config(method)
    with loop.precision_of(problem):
        return jax.device_get(_fit_predict(stages, seed, config.replace(among=among), problem, x))


def zero_shot(plant: Plant, method: str, unseen: Faults, seed: int) -> dict[str, Any]:
    """The accuracy among those faults and, for the paper's learners, that of each attribute."""
    problem, queries = without(_examples(plant, recipe_of(method)).problem, unseen)
    prediction, log_odds = fit_predict(method, "unseen", seed, problem, queries.x)
    figures = {"accuracy": np.mean(prediction.probabilities.argmax(1) == queries.y)}
    if log_odds is not None:
        found = np.asarray(present(log_odds, problem.attributes))
        figures["attribute_accuracy"] = np.mean(found == problem.attributes.matrix[queries.y], axis=0)
    return figures


def all_triples(plant: Plant, method: str, seed: int) -> dict[str, Any]:
    """The mean accuracy over every choice of three unseen faults, each trained afresh."""
    triples, scores, started = list(itertools.combinations(plant.descriptions.faults, 3)), [], time.perf_counter()
    with progress_bar(method, len(triples), True) as tick:
        for unseen in triples:
            scores.append(zero_shot(plant, method, unseen, seed)["accuracy"])
            tick(1)
    return {"accuracy": np.mean(scores), "seconds": time.perf_counter() - started}


def generalised(plant: Plant, method: str, seed: int) -> dict[str, Any]:
    """Accuracy with the choice among the faults and, for the tuned recipe, also with ``normal`` and ``unknown``."""
    each = []
    for unseen in plant.groups.values():
        plan = planned(plant, recipe_of(method), [name for name in plant.descriptions.faults if name not in unseen])
        classes = np.array(plan.problem.classes)
        test = domain(plan.front_end, plant.test, plan.problem.classes)
        (probabilities, novelty), _ = fit_predict(method, "all", seed, plan.problem, test.x)
        hidden, faulty = np.isin(classes, unseen), classes != NORMAL

        def accuracies(verdicts: np.ndarray, y: np.ndarray = test.y, parts: Any = (faulty & ~hidden, hidden)) -> Any:
            on_seen, on_unseen = (np.mean([np.mean(verdicts[y == c] == c) for c in np.flatnonzero(p)]) for p in parts)
            return 2 * on_seen * on_unseen / max(on_seen + on_unseen, 1e-9), on_seen, on_unseen

        names = "accuracy", "seen", "unseen"
        each.append(dict(zip(names, accuracies(np.where(faulty, probabilities, -1).argmax(1)), strict=True)))
        if NORMAL in classes:
            verdicts = np.where(novelty > 1, -1, probabilities.argmax(1))
            each[-1] |= {"as_diagnosed": accuracies(verdicts)[0], "false_alarms": np.mean(verdicts[test.y == 0] != 0)}
    return {name: np.mean([figures[name] for figures in each]) for name in each[0]}


def draw(plant: Plant, results: Results) -> None:
    """The attribute matrix, and each attribute's accuracy on the unseen faults."""
    said = plant.descriptions
    figure, (axes,) = plots.panels(1, (7.5, 6.5))
    plots.heat_map(axes, said.matrix.T.astype(float), said.attributes, said.faults, "The attributes of each fault")
    results.plot(figure, "attributes")
    rows = [row for row in results.rows if row["task"] in GROUPS and "attribute_accuracy" in row]
    if methods := list(dict.fromkeys(row["method"] for row in rows)):
        figure, panels = plots.panels(len(methods), (5.2, 6.5))
        for axes, method in zip(panels, methods, strict=True):
            own = {row["task"]: np.mean(row["attribute_accuracy"], axis=0) for row in rows if row["method"] == method}
            title = f"{method}: accuracy on the unseen faults, %"
            plots.heat_map(axes, 100 * np.array(list(own.values())).T, said.attributes, list(own), title)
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
        results.add(task, method, **{name: [one[name] for one in runs] for name in runs[0]}, published=published)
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
