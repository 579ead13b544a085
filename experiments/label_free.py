"""How near each label-free score comes to the oracle, in choosing among twelve settings of dan on each task.

The regret is the accuracy of the best setting's verdicts less that of the chosen one's, each a mean over the seeds.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence

import common
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from results import Results
from scipy.special import softmax
from scipy.stats import entropy
from tables import markdown

import jfault
from jfault import benchmarks

TASKS = (
    "speed/adi",
    "healthy/speed/adi/1800-*",
    "partial-outer/speed/adi/1800-*",
    "load/cwru/0-2",
    "speed/uestc/800-1400",
    "speed/uestc/1400-800",
)
GRID = {"alpha": (0, 0.5), "beta": (0, 1, 10), "learning_rate": (1e-4, 3e-3)}
SND_TEMPERATURE = 0.05


def soft_neighbourhood_density(probabilities: np.ndarray) -> float:
    """The mean entropy of each row's softmax over its likeness to the others (Saito et al., 2021)."""
    rows = probabilities / np.linalg.norm(probabilities, axis=1, keepdims=True)
    likeness = rows @ rows.T / SND_TEMPERATURE
    np.fill_diagonal(likeness, -np.inf)
    return float(entropy(softmax(likeness, axis=1), axis=1).mean())


def table(rows: Sequence[dict[str, object]]) -> str:
    """Each score's mean regret in points, by family and over all tasks."""
    frame = pd.DataFrame(rows).rename(columns={"method": "score"})
    frame["family"] = frame["task"].str.rpartition("/")[0]
    means = frame.pivot_table("regret", "score", "family", sort=False)
    means["all tasks"] = frame.groupby("score")["regret"].mean()
    return markdown(means.map(lambda regret: f"{100 * regret:.1f}"))


def experiment(args: argparse.Namespace, results: Results) -> None:
    """Sweep each task, and let each score choose."""
    for name in (name for pattern in args.task or TASKS for name in benchmarks.names(pattern)):
        task = benchmarks.task(name, args.simulated)
        sweep = jfault.sweep("dan", task.source, task.target, grid=GRID, seeds=args.seeds)
        models = [sweep[member] for member in range(len(sweep))]
        accuracy = [jfault.evaluate(model, task.scored, progress=False).accuracy for model in models]
        on_target = [model.predict(sweep.training.problem.target.x).probabilities for model in models]
        scores: dict[str, ArrayLike] = {
            "agreement": sweep.scores,
            "margin": sweep.own_scores,
            "entropy": [-entropy(probabilities, axis=1).mean() for probabilities in on_target],
            "neighbourhood-density": list(map(soft_neighbourhood_density, on_target)),
        }
        reached = np.reshape(accuracy, (-1, args.seeds)).mean(1)
        for score, values in scores.items():
            chosen = reached[np.reshape(values, (-1, args.seeds)).mean(1).argmax()]
            results.add(name, score, accuracy=chosen, oracle=reached.max(), regret=reached.max() - chosen)
    print(table(results.rows))


def main(argv: Sequence[str] | None = None) -> None:
    """Run from the command line."""
    common.run(common.parser("label_free", __doc__, seeds=3), experiment, argv)


if __name__ == "__main__":
    main()
