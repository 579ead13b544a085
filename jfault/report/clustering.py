"""The dynamic clustering diagram: which items have joined at each lambda."""

from collections.abc import Sequence

import numpy as np
from jax.typing import ArrayLike
from matplotlib.figure import Figure

from jfault.errors import InputError
from jfault.ops.closure import transitive_closure
from jfault.report.plots import panels, plain


def dynamic_clustering(
    similarity: ArrayLike, names: Sequence[str], title: str = "", level: float | None = None
) -> Figure:
    """A Matplotlib figure of the lambda cuts of a similarity's closure, as lambda falls from left to right.

    Args:
        similarity: R, or its closure R*.
        names: of the items.
        title: written above.
        level: a cut to mark, whose clusters are coloured.
    """
    from scipy.cluster.hierarchy import dendrogram, linkage
    from scipy.spatial.distance import squareform

    closure = np.asarray(transitive_closure(similarity), np.float64)
    if len(names) != len(closure) or len(names) < 2:
        raise InputError(f"the diagram needs two or more items, each named; got {len(names)} names for {len(closure)}")
    figure, (axes,) = panels(1, (7, 1.2 + 0.22 * len(names)))
    dendrogram(
        linkage(squareform(np.maximum(1 - closure, 0), checks=False), "single"),
        labels=[plain(name) for name in names],
        orientation="right",
        color_threshold=0 if level is None else np.nextafter(1 - level, 2),
        above_threshold_color="dimgrey",
        leaf_font_size=9,
        ax=axes,
    )
    if level is not None:
        axes.axvline(1 - level, color="dimgrey", linestyle=":")
    ticks = np.linspace(0, 1, 11)
    axes.set_xticks(ticks, [f"{1 - tick:.1f}" for tick in ticks])
    axes.set(xlabel="λ", title=plain(title))
    axes.invert_yaxis()
    return figure
