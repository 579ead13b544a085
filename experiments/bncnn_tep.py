"""Transfer BN-CNN and its baselines on the Tennessee Eastman process, from operating mode 3 to mode 1.

The runs are jfault's own simulation, not the paper's data, and come with the package.

Tasks:
  paper            the paper's protocol (its table 4 and figure 4): 34 training and 34 test rows a fault, from one run
  study/distance   its five distances, with 34 and 68 transferred rows (table 3 and figure 2)
  study/frozen     0 to 12 frozen layers (figure 3), as one vmap
  other-run/N      N = 34, 5 or 0 labelled rows a fault, drawn at random from one run, and the target's normal
                   operation; scored on the two other runs
  first-rows/34    the same, but the run ends 34 rows after the onset

With no options: everything, with one seed. --full has five.
"""

from __future__ import annotations

import argparse
import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import bncnn_figures
import bncnn_scores
import bncnn_tasks
import common
import jax
import numpy as np

import jfault
from jfault.datasets import tep
from jfault.methods import bncnn
from jfault.methods.base import Domain, Plan
from jfault.methods.bncnn import baselines
from jfault.methods.bncnn.recipes import source_only, target_only
from jfault.nets.bncnn import LAYERS
from jfault.ops.sample_transfer import DISTANCES
from jfault.report.results import Results
from jfault.training.sweep import sweep, train

TASKS = ("paper", "study/distance", "study/frozen", "other-run/34", "other-run/5", "other-run/0", "first-rows/34")
ABLATIONS = ("model-transfer", "sample-transfer", "target-only", "source-only")
PAPER_METHODS = ("bncnn", *ABLATIONS, "cnn", "rnn", "svm", "forest")
TUNED_METHODS = ("bncnn-tuned", *ABLATIONS, "extra-trees")
PUBLISHED = {"bncnn": 0.804, "cnn": 0.662, "rnn": 0.608, "svm": 0.697, "forest": 0.692}
PUBLISHED_DISTANCES = {"kl/34": 0.804, "euclidean/34": 0.788, "manhattan/34": 0.795, "chebyshev/34": 0.780}
PUBLISHED_DISTANCES |= {"cosine/34": 0.782, "kl/68": 0.788}
# Neighbouring rows are nearly alike, so the trees lose nothing by skipping some of the plentiful ones.
TREE_STRIDE = 3


def variant(plan: Plan, method: str) -> Plan:
    """``model-transfer`` fine-tunes on the target's rows alone, and ``sample-transfer`` does not pretrain."""
    config = plan.config
    if method == "model-transfer":
        return plan._replace(config=config.replace(transferred=0))
    if method == "sample-transfer":
        steps = config.pretrain_steps + config.tune_steps
        return plan._replace(config=config.replace(pretrain_steps=0, tune_steps=steps, frozen=0))
    change = {"target-only": target_only, "source-only": source_only, "cnn": baselines.cnn, "rnn": baselines.rnn}
    return change[method](plan) if method in change else plan


class Experiment:
    """Keeps what several tasks share: each seed's pretrained checkpoint, and each run's examples."""

    def __init__(self, args: argparse.Namespace, results: Results) -> None:
        self.args, self.results, self.seeds = args, results, range(args.seeds)
        self.faults = bncnn_tasks.FAULTS[: args.faults]
        self.paper_task = cache(lambda seed: bncnn_tasks.paper(args.target, self.faults, seed))
        self.other_runs = cache(lambda run: bncnn_tasks.OtherRuns(args.target, self.faults, run))
        self.pretrained, self.from_source = cache(self._pretrained), cache(self._from_source)

    def shortened(self, config: bncnn.Config) -> bncnn.Config:
        steps = {name: getattr(config, name) for name in ("pretrain_steps", "tune_steps")}
        return config.replace(**{name: min(count, self.args.steps or count) for name, count in steps.items()})

    def model(self, plan: Plan, seed: int) -> jfault.Model:
        state = train(bncnn.STAGES, self.shortened(plan.config), plan.problem, seed)
        return jfault.Model("bncnn", plan.front_end, state, plan.problem.classes)

    def add(self, task: str, method: str, scores: Sequence[dict[str, float]], **more: Any) -> dict[str, Any]:
        print(f"{task}: {method}", file=sys.stderr)
        by_name = {name: [seed[name] for seed in scores] for name in scores[0]}
        self.results.add(task, method, **by_name, **more)
        return by_name

    def _pretrained(self, seed: int) -> jfault.Model:
        """The paper's network, pretrained on the source, written to a checkpoint and read back."""
        folder = self.args.out / f"pretrained-{seed}"
        self.model(source_only(self.paper_task(seed)[0]), seed).save(folder, overwrite=True)
        return jfault.load(folder)

    def fine_tuning(self, seed: int, **settings: Any) -> Plan:
        plan = self.paper_task(seed)[0]
        config = plan.config.replace(pretrain_steps=0, **settings)
        return plan._replace(config=config, problem=plan.problem.replace(init=self.pretrained(seed).state))

    def paper_scores(self, method: str, seed: int, **settings: Any) -> dict[str, float]:
        plan, source_test, test = self.paper_task(seed)
        if method in ("svm", "forest"):
            predicted = baselines.classical(method, plan.problem.target, seed=seed).predict(test.x)
            return bncnn_scores.classification(test.y, predicted)
        if method in ("bncnn", "model-transfer"):
            plan = self.fine_tuning(seed, **settings)
        model = self.pretrained(seed) if method == "source-only" else self.model(variant(plan, method), seed)
        scores = bncnn_scores.classification(test.y, model.predict(test.x).probabilities.argmax(1))
        if method == "source-only":
            scores["source_accuracy"] = (model.predict(source_test.x).probabilities.argmax(1) == source_test.y).mean()
        return scores

    def paper(self, methods: Sequence[str]) -> None:
        table = {}
        for method in methods:
            scores = [self.paper_scores(method, seed) for seed in self.seeds]
            table[method] = self.add("paper", method, scores, published=PUBLISHED.get(method))
        figures = {name: {m: table[m][name] for m in table} for name in ("accuracy", "precision", "recall", "f1")}
        self.results.plot(bncnn_figures.bars(figures, "The paper's protocol"), "paper")

    def distances(self) -> None:
        table: dict[str, dict[str, Any]] = defaultdict(dict)
        for distance in DISTANCES:
            for count in (34, 68):
                name = f"{distance}/{count}"
                scores = [self.paper_scores("bncnn", seed, distance=distance, transferred=count) for seed in self.seeds]
                row = self.add("study/distance", name, scores, published=PUBLISHED_DISTANCES.get(name))
                table[distance][f"{count} rows"] = row["accuracy"]
        self.results.plot(bncnn_figures.bars(table, "Sample transfer: accuracy"), "study-distance")

    def frozen(self) -> None:
        depths, accuracy, own = range(LAYERS + 1), [], []
        for seed in self.seeds:
            plan, test = self.fine_tuning(seed), self.paper_task(seed)[2]
            config, grid = self.shortened(plan.config), {"frozen": depths}
            states = sweep(bncnn.STAGES, config, plan.problem, seeds=[seed], grid=grid, chunk=len(depths)).results
            hits, scores = _judge(states, config, plan.problem, test)
            accuracy.append(np.asarray(hits))
            own.append(np.asarray(scores))
        chosen = int(np.mean(own, 0).argmax())
        for depth in depths:
            scores = [{"accuracy": float(seed[depth])} for seed in accuracy]
            self.add("study/frozen", f"frozen/{depth}", scores, chosen_without_test_labels=depth == chosen)
        self.results.plot(bncnn_figures.frozen_depths(np.transpose(accuracy), chosen), "study-frozen")

    def _from_source(self, seed: int) -> jfault.Model:
        return self.model(source_only(self.other_runs(seed % bncnn_tasks.RUNS).unlabelled), seed)

    def tuned_predictions(self, task: str, method: str, seed: int) -> tuple[Domain, np.ndarray, np.ndarray]:
        runs = self.other_runs(seed % bncnn_tasks.RUNS)
        plan, test = runs.plan(task, seed), runs.test
        if method == "extra-trees":
            source, target = plan.problem.source, plan.problem.target
            source = jax.tree.map(lambda a: a[::TREE_STRIDE], source)
            target = jax.tree.map(lambda a: a[(target.y > 0) | (np.arange(len(a)) % TREE_STRIDE == 0)], target)
            probabilities = baselines.classical(method, source, target, seed=seed).predict_proba(test.x)
            return test, probabilities, np.zeros(len(test.y), bool)
        model = self.from_source(seed) if method == "source-only" else self.model(variant(plan, method), seed)
        probabilities, novelty = model.predict(test.x)
        return test, probabilities, novelty > 1

    def tuned(self, task: str, methods: Sequence[str]) -> None:
        for method in methods:
            if task.endswith("/0") and method in ("model-transfer", "sample-transfer", "target-only"):
                continue  # These show what is made of labelled faults on the target, and there are none.
            predictions = [self.tuned_predictions(task, method, seed) for seed in self.seeds]
            self.add(task, method, [bncnn_scores.monitoring(*seed) for seed in predictions])
            if method == "bncnn-tuned":
                truth = np.concatenate([test.y for test, _, _ in predictions])
                chosen = np.concatenate([bncnn_scores.which_fault(p) for _, p, _ in predictions])
                names = [tep.label(fault) for fault in self.faults]
                figure = bncnn_figures.confusion(truth[truth > 0] - 1, chosen[truth > 0] - 1, names, task)
                self.results.plot(figure, f"{task}-confusion")


@jax.jit
def _judge(states: Any, config: bncnn.Config, problem: Any, test: Domain) -> Any:
    """Each state's test accuracy, and its score without the test."""

    def one(state: Any) -> Any:
        hits = state.predict(test.x).probabilities.argmax(1) == test.y
        return hits.mean(dtype=np.float32), bncnn.score(state, config, problem)

    return jax.lax.map(one, states)


def experiment(args: argparse.Namespace, results: Results) -> None:
    methods = common.methods(args, list(dict.fromkeys(PAPER_METHODS + TUNED_METHODS)))
    run, compared = Experiment(args, results), defaultdict(dict)  # type: ignore[var-annotated]
    for task in common.tasks(args, TASKS, TASKS):
        if task == "paper" and (chosen := [name for name in PAPER_METHODS if name in methods]):
            run.paper(chosen)
        elif task.startswith("study") and "bncnn" in methods:
            run.distances() if task == "study/distance" else run.frozen()
        elif task in TASKS[3:]:
            run.tuned(task, [name for name in TUNED_METHODS if name in methods])
    for row in results.rows:
        if "delay" in row:
            compared[row["task"]][row["method"]] = row["accuracy"]
    if compared:
        results.plot(bncnn_figures.bars(compared, "Balanced accuracy on other runs"), "other-runs")
    columns = ("accuracy", "published", "precision", "recall", "f1", "verdict_accuracy", "detection_rate")
    results.show((*columns, "false_alarm_rate", "delay"), delay=lambda rows: f"{np.mean(rows):.1f} rows")


def main(argv: Sequence[str] | None = None) -> None:
    parser = common.parser("bncnn_tep", __doc__, downloads=False)
    shipped = tep.MODE_FILES / "mode1.npz"
    parser.add_argument("--target", type=Path, default=shipped, help="another target, made by generate_tep_modes.py")
    parser.add_argument("--steps", type=common.positive, metavar="N", help="at most N steps a stage, for a quick look")
    parser.add_argument("--faults", type=common.positive, metavar="N", help="only the first N faults, likewise")
    common.run(parser, experiment, argv, full_seeds=5)


if __name__ == "__main__":
    main()
