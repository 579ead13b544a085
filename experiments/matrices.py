"""Plots of matrices, which several experiments share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jfault import Evaluation
from jfault.report.plots import plain


def heat_map(
    axes: Axes,
    values: np.ndarray,
    rows: Sequence[object],
    columns: Sequence[object],
    title: str,
    form: str = "{:.0f}",
    **scale: Any,
) -> None:
    """A matrix with its numbers written in. NaN cells stay empty. ``scale`` is ``vmin`` and ``vmax``."""
    image = axes.imshow(values, cmap="Blues", aspect="auto", **scale)
    axes.set_xticks(range(len(columns)), [plain(str(name)) for name in columns], rotation=45, ha="right", fontsize=8)
    axes.set_yticks(range(len(rows)), [plain(str(name)) for name in rows], fontsize=8)
    axes.set_title(plain(title), fontsize=10)
    for (i, j), value in np.ndenumerate(values):
        if np.isfinite(value):
            colour = "white" if np.asarray(image.norm(value)) > 0.6 else "black"
            size = 8 if len(columns) <= 10 else 6
            axes.text(j, i, form.format(value), ha="center", va="center", color=colour, fontsize=size)


def confusion(axes: Axes, score: Evaluation, title: str) -> None:
    """The confusion matrix, in percent of each true class."""
    columns = list(dict.fromkeys([*score.confusion, *(name for given in score.confusion.values() for name in given)]))
    counts = np.array([[given.get(name, np.nan) for name in columns] for given in score.confusion.values()])
    heat_map(
        axes, 100 * counts / np.nansum(counts, 1)[:, None], list(score.confusion), columns, title, vmin=0, vmax=100
    )
    axes.set(xlabel="predicted", ylabel="true")
