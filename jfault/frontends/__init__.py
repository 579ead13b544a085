"""Front ends turn a Recording into examples of a fixed shape."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import ClassVar, Protocol, Self

import numpy as np

from jfault.data.recording import Recording
from jfault.errors import InputError

_CLASSES = {
    "raw": "windows:Raw",
    "spectrum": "windows:Spectrum",
    "orders": "orders:OrderSpectra",
    "image": "image:Image",
    "signature": "signature:Signature",
    "rows": "rows:Rows",
    "dynamics": "dynamics:Dynamics",
    "symptoms": "symptoms:Symptoms",
}
NAMES = tuple(_CLASSES)


class FrontEnd(Protocol):
    """A frozen dataclass whose fields, learnt ones included, are saved with the model."""

    name: ClassVar[str]
    per_row: ClassVar[bool]
    """True for process tables, which give one example, and get one verdict, per row."""

    def fit(self, own: Sequence[Recording], other: Sequence[Recording]) -> Self:
        """A copy for the domain that ``own`` comes from, whose examples compare with those of ``other``.

        ``other`` may be empty. Whatever the two domains must share (a rate, the columns) is kept if it is set already.
        """

    def __call__(self, recording: Recording) -> np.ndarray:
        """The examples, along the first axis."""


def get(name: str) -> FrontEnd:
    """The front end of that name, with its default settings."""
    if name not in _CLASSES:
        raise InputError(f"there is no front end {name!r}; choose from {', '.join(NAMES)}")
    module, cls = _CLASSES[name].split(":")
    return getattr(import_module(f"{__name__}.{module}"), cls)()
