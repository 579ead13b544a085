"""The figures of ftnn_cwru.py."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import matrices
import numpy as np
from jax import Array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jfault import Evaluation, Model
from jfault.benchmarks import Task
from jfault.examples import domain
from jfault.frontends.series import trailing_mean
from jfault.methods.classifier import Classifier
from jfault.nets import DomainCNN
from jfault.report import plots

POINTS_PER_DOMAIN = 300
SMOOTHING = 25


class View(NamedTuple):
    """One trained method: the features and the labels of the source and the test, and its score on the test."""

    features: Sequence[np.ndarray]
    labels: Sequence[np.ndarray]
    score: Evaluation

    @classmethod
    def of(cls, model: Model, task: Task) -> View:
        """The features are F2's where the network has that layer. The score is of each window's likeliest class."""
        source, test = (domain(model.front_end, part, model.classes) for part in (task.source, task.scored))
        has_f2 = isinstance(getattr(model.state, "net", None), DomainCNN)
        features = [model.apply(_last_layer, x) if has_f2 else model.embed(x) for x in (source.x, test.x)]
        score = Evaluation.of_numbers(test.y, model.predict(test.x).probabilities.argmax(1), model.classes)
        return cls(features, [np.array(model.classes)[y] for y in (source.y, test.y)], score)


def _last_layer(state: Classifier, x: Array) -> Array:
    return state.activations(x, "F2")[0]


def embeddings(views: Mapping[str, View]) -> Figure:
    """t-SNE of each method's last features, on an even sample of both domains."""
    from sklearn.manifold import TSNE

    classes = sorted({name for view in views.values() for y in view.labels for name in y})
    figure, axes = plots.panels(len(views))
    for panel, (method, view) in zip(axes, views.items(), strict=True):
        kept = [np.unique(np.linspace(0, len(y) - 1, POINTS_PER_DOMAIN).astype(int)) for y in view.labels]
        features = np.concatenate([np.asarray(x)[rows] for x, rows in zip(view.features, kept, strict=True)])
        points = TSNE(perplexity=min(30, len(features) // 4), max_iter=500, random_state=0).fit_transform(features)
        for xy, y, rows, marker in zip(np.split(points, [len(kept[0])]), view.labels, kept, "ox", strict=True):
            panel.scatter(
                xy[:, 0],
                xy[:, 1],
                c=[f"C{classes.index(name)}" for name in y[rows]],
                marker=marker,
                s=12,
                linewidths=0.7,
                alpha=0.6,
            )
        panel.set(title=method, xticks=[], yticks=[])
    keys = [(name, f"C{i}", "s") for i, name in enumerate(classes)] + [("source", "k", "o"), ("target", "k", "x")]
    handles = [Line2D([], [], label=name, color=colour, marker=marker, linestyle="") for name, colour, marker in keys]
    figure.legend(handles=handles, loc="outside right center")
    return figure


def confusions(views: Mapping[str, View]) -> Figure:
    """Each method's confusion matrix on the test."""
    figure, axes = plots.panels(len(views))
    for panel, (method, view) in zip(axes, views.items(), strict=True):
        matrices.confusion(panel, view.score, f"{method} (%)")
    return figure


def history(metrics: Mapping[str, np.ndarray], method: str) -> Figure:
    """The losses, each layer's MMD and each layer's kappa along a training, as running means."""
    figure, axes = plots.panels(3, size=(4.8, 3.6))
    for panel, part, title in zip(axes, ("loss", "mmd/", "kappa/"), ("loss", "MMD", "kappa"), strict=True):
        for name in sorted(name for name in metrics if part in name):
            panel.plot(trailing_mean(metrics[name][:, None], SMOOTHING), label=name.split("/")[-1].replace("_", " "))
        panel.set(title=f"{method}: {title}", xlabel=f"step (mean of the last {SMOOTHING})")
        panel.legend(frameon=False)
    return figure


def maps(values: Mapping[str, np.ndarray], grid: Mapping[str, Sequence[float]]) -> Figure:
    """Maps over alpha and beta, from arrays of settings x seeds."""
    figure, axes = plots.panels(3, size=(4.8, 4))
    forms = (
        ("accuracy", "test accuracy", "{:.0%}"),
        ("mmd", "MMD at F2", "{:.3f}"),
        ("score", "label-free score", "{:.2f}"),
    )
    for panel, (name, title, form) in zip(axes, forms, strict=True):
        means = np.ma.masked_invalid(values[name]).mean(1).filled(np.nan).reshape(len(grid["alpha"]), -1)
        matrices.heat_map(panel, means, grid["alpha"], grid["beta"], title, form)
        panel.set(xlabel="beta", ylabel="alpha")
    return figure
