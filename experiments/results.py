"""The one results table of the experiments: printed beside the published figures, and written as ``results.json``."""

from __future__ import annotations

import json
import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

SIMULATED = "SIMULATED DATA: these figures say nothing of real machines"


def percent(values: Any) -> str:
    """Fractions as their mean percentage, with the standard deviation when there are several."""
    mean = f"{100 * np.mean(values):.2f}"
    return f"{mean} ± {100 * np.std(values, ddof=1):.2f}" if np.size(values) > 1 else mean


@dataclass
class Results:
    """Rows of an experiment, saved after each addition so that an interruption loses none."""

    out: Path
    settings: Mapping[str, Any]
    simulated: bool = False
    rows: list[dict[str, Any]] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)

    def add(self, task: str, method: str, **figures: Any) -> None:
        """Add a row. ``accuracy`` and its kin are lists with one fraction per seed; ``published`` is one fraction.

        ``recipe`` is the name of the algorithm that ran, where jfault trained one.
        """
        self.rows.append({"task": task, "method": method, **figures})
        self.save()

    def save(self) -> None:
        """Write ``results.json``."""
        import jax

        content = {
            "rows": self.rows,
            **self.extra,
            "simulated": self.simulated,
            "settings": self.settings,
            "versions": {"python": platform.python_version()} | {p: version(p) for p in ("jfault", "jax", "flax")},
            "device": {"kind": jax.devices()[0].device_kind, "count": jax.device_count(), "cores": os.cpu_count()},
        }
        text = json.dumps(content, indent=1, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
        self.out.mkdir(parents=True, exist_ok=True)
        (self.out / "results.json").write_text(text, encoding="utf-8")

    def show(self, columns: Sequence[str] = ("accuracy", "published"), **formats: Any) -> None:
        """Print those columns, as percentages unless ``formats`` has a function for them, for rows that have any."""
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        columns = [name for name in columns if any(row.get(name) is not None for row in self.rows)]
        if any(row.get("recipe", row["method"]) != row["method"] for row in self.rows):
            columns, formats = ["recipe", *columns], formats | {"recipe": str}
        table = Table("task", "method", title=SIMULATED if self.simulated else None, box=None)
        for name in columns:
            table.add_column(name.replace("_", " ") + ("" if name in formats else " %"), justify="right")
        for row in self.rows:
            cells = ["" if row.get(name) is None else formats.get(name, percent)(row[name]) for name in columns]
            if any(cells["recipe" in formats :]):
                table.add_row(*map(Text, (row["task"], row["method"], *cells)))
        Console(width=200).print(table)

    def plot(self, figure: Any, name: str) -> None:
        """Save a Matplotlib figure as ``name``.png."""
        if self.simulated:
            figure.supxlabel(SIMULATED, color="firebrick")
        self.out.mkdir(parents=True, exist_ok=True)
        figure.savefig(self.out / f"{name.replace('/', '-')}.png", dpi=130)
