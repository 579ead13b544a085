"""Plots that several experiments share. They are Matplotlib figures that need no display."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure


def plain(text: str) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")


def panels(count: int, size: tuple[float, float] = (4.2, 3.8), columns: int = 4) -> tuple[Figure, list[Any]]:
    """A figure with that many axes, each of about that size in inches."""
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def heat_map(
    axes: Any,
    values: np.ndarray,
    rows: Sequence[Any],
    columns: Sequence[Any],
    title: str,
    form: str = "{:.0f}",
    **scale: float,
) -> None:
    """A matrix with its numbers written in. NaN cells stay empty. ``scale`` is ``vmin`` and ``vmax``."""
    image = axes.imshow(values, cmap="Blues", aspect="auto", **scale)
    axes.set_xticks(range(len(columns)), [plain(str(name)) for name in columns], rotation=45, ha="right", fontsize=8)
    axes.set_yticks(range(len(rows)), [plain(str(name)) for name in rows], fontsize=8)
    axes.set_title(plain(title), fontsize=10)
    for (i, j), value in np.ndenumerate(values):
        if np.isfinite(value):
            colour = "white" if image.norm(value) > 0.6 else "black"
            size = 8 if len(columns) <= 10 else 6
            axes.text(j, i, form.format(value), ha="center", va="center", color=colour, fontsize=size)


def confusion(axes: Any, truth: np.ndarray, predicted: np.ndarray, classes: Sequence[str], title: str) -> None:
    """The confusion matrix of class numbers, in percent of each true class."""
    counts = np.zeros((len(classes), len(classes)))
    np.add.at(counts, (truth, predicted), 1)
    shares = 100 * counts / np.maximum(counts.sum(1, keepdims=True), 1)
    heat_map(axes, np.where(counts > 0, shares, np.nan), classes, classes, title, vmin=0, vmax=100)
    axes.set(xlabel="predicted", ylabel="true")
