"""The ``rows`` front end: each row of a process table is one example."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from jfault.data.recording import Recording
from jfault.errors import InputError, one_of
from jfault.frontends import FrontEnd, tables
from jfault.frontends.cleaning import Cleaning, Table
from jfault.frontends.series import forward_filled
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
        cleaning: finds the stops, gaps, bad cells and failed sensors of a table.
    """

    name: ClassVar[str] = "rows"
    per_row: ClassVar[bool] = True

    scaling: str = "compressed"
    columns: tuple[str, ...] = ()
    centre: np.ndarray | None = field(default=None, repr=False)
    scale: np.ndarray | None = field(default=None, repr=False)
    cleaning: Cleaning = field(default_factory=Cleaning, repr=False)

    def __post_init__(self) -> None:
        one_of("scaling", self.scaling, ("compressed", "linear", "none"))

    def fit(self, own: Sequence[Recording], other: Sequence[Recording]) -> Self:
        if self.centre is not None and not tables.knows_normal([*own, *other]):
            return self  # What it has measured before is better than an estimate.
        columns = self.columns or tables.shared_columns(own, other)
        centre, scale = tables.operating_point(own, other, columns)
        return replace(self, columns=columns, centre=centre, scale=scale, cleaning=self.cleaning.fit(own, columns))

    def cleaned(self, recording: Recording) -> Table:
        """The table's columns, as the model may believe them."""
        if self.centre is None:
            raise InputError(f"the {self.name} front end must first be fitted to the plant's tables")
        return self.cleaning(recording, self.columns)

    def standardised(self, table: Table) -> np.ndarray:
        """The `deviations` of a cleaned table."""
        z = forward_filled((np.ascontiguousarray(table.values, np.float64) - np.asarray(self.centre)) / self.scale)
        z[table.failed() | ~table.usable[:, None]] = 0
        return np.nan_to_num(z, copy=False)

    def deviations(self, recording: Recording) -> np.ndarray:
        """Rows x variables: the distance from normal operation, in standard deviations.

        A bad cell has the value before it. A failed sensor and a stopped plant are at 0.
        """
        return self.standardised(self.cleaned(recording))

    def __call__(self, recording: Recording) -> np.ndarray:
        if self.scaling == "none":
            return tables.values(recording, self.columns or recording.channels)
        z = self.deviations(recording)
        return (np.arcsinh(z) if self.scaling == "compressed" else z).astype(np.float32)
