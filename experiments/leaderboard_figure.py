"""The picture of the guide to comparing methods."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from leaderboard import PAPERS, PLAIN
from matplotlib.figure import Figure

from jfault.report import plots

FAMILY = "speed/adi"
# `default` only repeats `matching` here, and the leaderboard names just one of SKADA's adapters.
HIDDEN = {"default", *PLAIN} - {"nearest", "skada-ot"}
OURS, BASELINES, SPECTRA, WAVEFORMS = "jfault's default", "baselines", "networks on spectra", "networks on waveforms"
COLOURS = {OURS: "#b42318", BASELINES: "#444444", SPECTRA: "#2f6fb3", WAVEFORMS: "#c98a00"}


def gains(rows: Sequence[dict[str, Any]]) -> Figure:
    """Each method's accuracy without the target and with it, best first: the mean over the family's tasks and seeds."""
    frame = pd.DataFrame([row for row in rows if row["family"] == FAMILY and row["method"] not in HIDDEN])
    means = frame[["no_adaptation", "accuracy"]].map(np.mean).groupby(frame["method"]).mean()
    means = 100 * means.sort_values("accuracy", kind="stable")
    groups = {"matching": OURS} | dict.fromkeys(PLAIN, BASELINES) | dict.fromkeys(PAPERS, WAVEFORMS)
    means = means.assign(place=range(len(means)), group=[groups.get(name, SPECTRA) for name in means.index])

    figure, (ax,) = plots.panels(1, size=(8.5, 4.6))
    for group, colour in COLOURS.items():
        part = means[means["group"] == group]
        ax.hlines(part["place"], part["no_adaptation"], part["accuracy"], color=colour, alpha=0.35, linewidth=3)
        ax.plot(part["no_adaptation"], part["place"], "o", color=colour, markerfacecolor="white")
        ax.plot(part["accuracy"], part["place"], "o", color=colour, label=group)
    ax.set_yticks(means["place"], list(means.index))
    ax.set(xlim=(0, 100), xlabel="recordings with the right verdict, %")
    ax.set_title(f"{FAMILY}: without the unlabelled target (○) and with it (●)", loc="left")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="x", alpha=0.3)
    ax.legend(loc="lower right", framealpha=1)
    return figure
