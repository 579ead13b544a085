"""The condition under which a plant is running, as ``--when`` gives it."""

import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from jfault.data.facts import fold
from jfault.data.recording import Recording
from jfault.errors import InputError, UsageError, listed

_COMPARISONS: dict[str, Callable[..., Any]] = {"=": operator.eq, "==": operator.eq, "!=": operator.ne}
_COMPARISONS |= {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
# The readers turn a column of these words into numbers.
_SWITCH = {"on": 1, "true": 1, "yes": 1, "off": 0, "false": 0, "no": 0}


def _number(text: str) -> float | None:
    try:
        return float(_SWITCH.get(fold(text), text))
    except ValueError:
        return None


def parsed(condition: str) -> tuple[str, str, str]:
    """The tag, the comparison and the value."""
    parts = re.fullmatch(r"\s*(\S.*?)\s*([<>!=]=|[<>=])\s*([^\s<>=].*?)\s*", condition)
    if not parts or (parts[2][0] in "<>" and _number(parts[3]) is None):
        raise UsageError(f'--when takes "TAG=VALUE" or "TAG>NUMBER", with =, !=, <, <=, > or >=, not {condition!r}')
    return parts[1], parts[2], parts[3].strip("'\"")


def holds(condition: str, recording: Recording) -> np.ndarray:
    """For each row, whether it meets the condition. An empty cell has the value of the one before it."""
    import pandas as pd

    tag, comparison, wanted = parsed(condition)
    columns = dict(zip(recording.channels, recording.samples.T, strict=True)) | dict(recording.states)
    name = tag if tag in columns else next((name for name in columns if fold(name) == fold(tag)), None)
    if name is None:
        raise InputError(f"{recording.name}: has no column {tag} for --when {condition}; it has {listed([*columns])}")
    cells, number = pd.Series(columns[name]).ffill().bfill(), _number(wanted)
    if cells.dtype.kind in "fiub":
        if number is None:
            raise InputError(f"{recording.name}: {name} holds numbers, which --when cannot compare with {wanted}")
        return _COMPARISONS[comparison](cells, number).to_numpy()
    if comparison[0] in "<>":
        raise InputError(f"{recording.name}: {name} holds text, which --when compares only with = or !=")
    return _COMPARISONS[comparison](cells.map({cell: fold(cell) for cell in cells.unique()}), fold(wanted)).to_numpy()
