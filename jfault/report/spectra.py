"""Spectra for the report's page, which draws them with uPlot so that they have a cursor and can be zoomed."""

import base64
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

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
    """A spectrum of evenly spaced values from 0 up, as a byte for each. A long one keeps the peak of each few points.

    A mark has a ``name``, a ``part`` that gives its colour, and the ``hertz`` of each of its lines.
    """
    group = -(-len(values) // MOST_POINTS)
    peaks = np.maximum.reduceat(np.maximum(values, 0), np.arange(0, len(values), group))
    top, step = float(peaks.max()) or 1.0, float(hertz[1] - hertz[0])
    data = base64.b64encode(np.rint(255 * np.sqrt(peaks / top)).astype(np.uint8)).decode()
    start = float(hertz[0]) + step * (group - 1) / 2
    return {
        "start": start,
        "step": step * group,
        "top": top,
        "data": data,
        "unit": unit,
        "shaft": shaft,
        "marks": marks,
    }
