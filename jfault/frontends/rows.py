"""The ``rows`` front end: each row of a process table is one example."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from jfault.data.recording import Recording
from jfault.errors import InputError, one_of
from jfault.frontends import FrontEnd, tables
from jfault.registry import register


@register("jfault.rows")
@dataclass(frozen=True, eq=False)
class Rows(FrontEnd):
    """The variables of each row, matched by name and measured from the plant's own normal operation.

    Attributes:
        scaling: ``"linear"`` gives z, the distance from normal in standard deviations, and ``"compressed"`` asinh(z),
            which keeps a fault of 1 in sight beside one of 100. ``"none"`` gives the values as they are, in float64.
        columns: the variables, learnt as those that every training table has.
        centre: each variable's mean in normal operation.
        scale: its standard deviation there.
    """

    name: ClassVar[str] = "rows"
    per_row: ClassVar[bool] = True

    scaling: str = "compressed"
    columns: tuple[str, ...] = ()
    centre: np.ndarray | None = field(default=None, repr=False)
    scale: np.ndarray | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        one_of("scaling", self.scaling, ("compressed", "linear", "none"))

    def fit(self, own: Sequence[Recording], other: Sequence[Recording]) -> Self:
        if self.centre is not None and not tables.knows_normal([*own, *other]):
            return self  # What it has measured before is better than an estimate.
        columns = self.columns or tables.shared_columns(own, other)
        centre, scale = tables.operating_point(own, other, columns)
        return replace(self, columns=columns, centre=centre, scale=scale)

    def deviations(self, recording: Recording) -> np.ndarray:
        """Rows x variables: the distance from normal operation, in standard deviations."""
        if self.centre is None or self.scale is None:
            raise InputError(f"the {self.name} front end must first be fitted to the plant's tables")
        return (tables.values(recording, self.columns) - self.centre) / self.scale

    def __call__(self, recording: Recording) -> np.ndarray:
        if self.scaling == "none":
            return tables.values(recording, self.columns or recording.channels)
        z = self.deviations(recording)
        return (np.arcsinh(z) if self.scaling == "compressed" else z).astype(np.float32)
