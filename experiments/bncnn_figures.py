"""The plots of ``bncnn_tep.py``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import matrices
import numpy as np
from matplotlib.figure import Figure

from jfault import Evaluation
from jfault.report import plots


def bars(values: Mapping[str, Mapping[str, Sequence[float]]], title: str) -> Figure:
    """A group of bars for each outer key and a colour for each inner one: the mean and spread over the seeds."""
    figure, (axes,) = plots.panels(1, size=(8, 3.8))
    series = list(dict.fromkeys(name for group in values.values() for name in group))
    width = 0.8 / len(series)
    for number, name in enumerate(series):
        places, seeds = zip(
            *((i, group[name]) for i, group in enumerate(values.values()) if name in group), strict=True
        )
        heights = 100 * np.array(seeds)
        at = np.array(places) - 0.4 + (number + 0.5) * width
        axes.bar(at, heights.mean(1), width, yerr=heights.std(1), label=name)
    axes.set_xticks(range(len(values)), list(values))
    axes.set(title=title, ylabel="%", ylim=(0, 100))
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure


def frozen_depths(accuracy: np.ndarray, chosen: int) -> Figure:
    """``accuracy`` is depths x seeds."""
    figure, (axes,) = plots.panels(1, size=(6.5, 3.8))
    depths, mean = range(len(accuracy)), 100 * accuracy.mean(1)
    axes.errorbar(depths, mean, 100 * accuracy.std(1), marker="o", capsize=3)
    axes.axvline(7, color="grey", linestyle=":", label="the paper's choice")
    axes.plot(chosen, mean[chosen], "*", markersize=15, zorder=3, label="chosen without the test labels")
    axes.set(xlabel="frozen layers", ylabel="accuracy, %", xticks=depths, title="Model transfer")
    axes.legend(frameon=False)
    return figure


def confusion(score: Evaluation, title: str) -> Figure:
    figure, (axes,) = plots.panels(1, size=(7, 6.4))
    matrices.confusion(axes, score, title)
    return figure
