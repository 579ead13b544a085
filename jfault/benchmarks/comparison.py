"""The results of a benchmark: as DataFrames, as a LaTeX table and as a chart."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from jfault.errors import one_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Level = Literal["task", "family"]
RESAMPLES = 2000
_NUMBERS: tuple[str, ...] = ("right", "right_without", "false_alarm", "false_alert")
_NUMBERS += ("windows", "windows_right", "windows_right_without")
_COLUMNS = ("task", "method", "seed", "recipe", "recording", "label", "novel", "verdict", *_NUMBERS)


def _figures(rows: pd.DataFrame) -> dict[str, object]:
    """Of one training."""
    known, novel = rows[~rows["novel"]], rows[rows["novel"]]
    windows = known[["windows_right", "windows_right_without"]].sum(min_count=1) / known["windows"].sum(min_count=1)
    return {
        "recipe": rows["recipe"].iloc[0],
        "accuracy": rows["right"].mean(),
        "window_accuracy": windows["windows_right"],
        "no_adaptation": rows["right_without"].mean(),
        "gain": (rows["right"] - rows["right_without"]).mean(),
        "window_gain": windows["windows_right"] - windows["windows_right_without"],
        "known_accuracy": known["right"].mean(),
        "novel_accuracy": novel["right"].mean(),
        "false_alarms": rows["false_alarm"].mean(),
        "false_alerts": rows["false_alert"].mean(),
        "diverged": rows["right"].isna().all(),
    }


def gain_interval(rows: pd.DataFrame) -> tuple[float, float]:
    """The 95% bootstrap interval of one method's mean gain over some tasks, by drawing seeds and recordings.

    A recording's two verdicts, with and without the target, stay together.
    """
    rng, means = np.random.default_rng(0), []
    for _, task in rows.groupby("task", sort=False):
        gains = (task["right"] - task["right_without"]).to_numpy().reshape(task["seed"].nunique(), -1)
        if len(gains := gains[~np.isnan(gains).any(1)]):
            seeds, recordings = (rng.multinomial(n, np.full(n, 1 / n), RESAMPLES) / n for n in gains.shape)
            means.append((seeds @ gains * recordings).sum(1))
    low, high = np.quantile(np.mean(means, axis=0), [0.025, 0.975]) if means else (np.nan, np.nan)
    return float(low), float(high)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `jfault.benchmark` found. All scores are fractions.

    Attributes:
        verdicts: a row for each task, method, seed and scored recording.
    """

    verdicts: pd.DataFrame

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, object]]) -> Comparison:
        """From the rows of ``verdicts``."""
        return cls(pd.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys(_NUMBERS, float)))

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row for each task, method and seed.

        ``accuracy`` is the share of the recordings with the right verdict. ``unknown`` is wrong, but for a class that
        the source lacks. ``window_accuracy`` is that of each window's likeliest class, over the known classes.
        ``false_alarms`` is the share of healthy recordings given a fault; ``false_alerts``, with more than ``watch``.
        """
        keys = ("task", "method", "seed")
        trainings = self.verdicts.groupby(list(keys), sort=False)
        frame = pd.DataFrame([dict(zip(keys, key, strict=True)) | _figures(rows) for key, rows in trainings])
        frame.insert(0, "family", [task.rpartition("/")[0] or task for task in frame["task"]])
        return frame

    def summary(self, by: Level = "task") -> pd.DataFrame:
        """Each method's means on each task or family, with the spread over the seeds and the gain's 95% interval."""
        keys = [one_of("level", by, ("task", "family")), "method"]
        means = self.frame.drop(columns="seed").groupby(keys, sort=False).mean(numeric_only=True)
        per_seed = self.frame.groupby([*keys, "seed"], sort=False)["accuracy"].mean()
        means.insert(1, "accuracy_std", per_seed.groupby(keys, sort=False).std())
        verdicts = self.verdicts.merge(self.frame[["task", "family"]].drop_duplicates())
        intervals = {key: gain_interval(rows) for key, rows in verdicts.groupby(keys, sort=False)}
        for side, name in enumerate(("gain_low", "gain_high")):
            means.insert(means.columns.get_loc("gain") + 1 + side, name, [intervals[key][side] for key in means.index])
        return means

    def __repr__(self) -> str:
        shown = self.summary().drop(columns="diverged").dropna(axis=1, how="all")
        return (100 * shown).to_string(float_format="{:.1f}".format, na_rep="")

    def to_latex(self, by: Level = "task") -> str:
        """A ``booktabs`` table of the accuracies in percent, with their spread over the seeds and the best in bold."""
        summary = self.summary(by)
        means, spreads = (100 * summary[name].unstack(by, sort=False) for name in ("accuracy", "accuracy_std"))
        plain = means.map("{:.1f}".format)
        cells = plain.mask(means.round(1) == means.round(1).max(), r"\textbf{" + plain + "}")
        cells = cells.mask(spreads.notna(), cells + spreads.map(r" $\pm$ {:.1f}".format)).mask(means.isna(), "--")
        style = cells.rename_axis(index=None, columns=None).style
        style = style.format_index(escape="latex", axis=0).format_index(escape="latex", axis=1)
        return style.to_latex(hrules=True, column_format="l" + "r" * cells.shape[1])

    def plot(self, by: Level = "task") -> Figure:
        """A panel for each task or family: each method's accuracy with and without the target, and the interval."""
        from jfault.report import plots

        summary = 100 * self.summary(by)
        groups = summary.groupby(by, sort=False)
        figure, axes = plots.panels(len(groups), size=(4.6, 1.4 + 0.3 * groups.size().max()), columns=3)
        for panel, (name, rows) in zip(axes, groups, strict=True):
            places, start = np.arange(len(rows)), rows["no_adaptation"]
            ends = (np.clip(start + rows[side], 0, 100) for side in ("gain_low", "gain_high"))
            panel.hlines(places, *ends, color="C0", alpha=0.3, linewidth=6, label="95% interval of the gain")
            panel.plot(start, places, "|", color="black", markersize=13, label="without the target")
            panel.plot(rows["accuracy"], places, "o", color="C0", label="accuracy")
            panel.set_yticks(places, [plots.plain(method) for method in rows.index.get_level_values("method")])
            panel.set(
                title=plots.plain(name), xlabel="recordings right, %", xlim=(-3, 103), ylim=(len(rows) - 0.5, -0.5)
            )
            panel.grid(axis="x", alpha=0.3)
        figure.legend(
            *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False, fontsize=8
        )
        return figure
