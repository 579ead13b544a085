"""Spectra for the report's page, which draws them with uPlot so that they have a cursor and can be zoomed."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from jfault.vibration.traces import Trace

MOST_POINTS = 3000


@cache
def library(name: str) -> str:
    """One of uPlot's files, from its Python package, which is not imported since that would import IPython."""
    spec = find_spec("uplot")
    folder = Path(spec.origin).parent if spec and spec.origin else Path()
    return (folder / "static" / name).read_text(encoding="utf-8").replace("https://", "").replace("http://", "")


def spectrum(
    hertz: np.ndarray, values: np.ndarray, unit: str, shaft: float | None, marks: Sequence[dict[str, Any]] = ()
) -> dict[str, Any]:
    """One, ready to draw. A mark has a ``name``, a ``part`` for its colour, and the ``hertz`` of its lines."""
    return Trace.of(hertz, values, MOST_POINTS)._asdict() | {"unit": unit, "shaft": shaft, "marks": marks}
