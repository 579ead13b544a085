"""Front ends turn a Recording into examples of a fixed shape."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self, cast

import numpy as np

from jfault.data.recording import Recording
from jfault.errors import UsageError, one_of
from jfault.registry import Entry, lookup, register

NAMES = ("raw", "spectrum", "fingerprint", "orders", "image", "signature", "rows", "dynamics", "symptoms")


class FrontEnd:
    """The base of all front ends. A subclass is a frozen dataclass, whose fields are saved with the model."""

    name: ClassVar[str] = "custom"
    per_row: ClassVar[bool] = False
    """True for process tables, which give one example, and get one verdict, per row."""

    def fit(self, own: Sequence[Recording], other: Sequence[Recording]) -> Self:
        """A copy for the domain that ``own`` comes from, whose examples compare with those of ``other``.

        ``other`` may be empty. Whatever the two domains must share (a rate, the columns) is kept if it is set already.
        """
        return self

    def __call__(self, recording: Recording) -> np.ndarray:
        """The examples, along the first axis."""
        raise NotImplementedError

    def channel(self, recording: Recording) -> str | None:
        """The channel that it reads, if it reads only one."""
        return None

    def labelled_part(self, recording: Recording) -> Recording:
        """What a recording's label speaks of: a signal from its onset on, or a whole table, row by row."""
        return recording.cut(recording.onset, len(recording)) if recording.onset and not self.per_row else recording


class OneChannel(FrontEnd):
    """The base of the front ends that read a recording's first channel as a vibration signal."""

    def channel(self, recording: Recording) -> str:
        return recording.channels[0]


@register("jfault.function")
@dataclass(frozen=True)
class Function(FrontEnd):
    """A plain function from a recording to its examples."""

    function: Callable[[Recording], np.ndarray]

    def __call__(self, recording: Recording) -> np.ndarray:
        return self.function(recording)


def get(given: str | FrontEnd | Callable[[Recording], np.ndarray]) -> FrontEnd:
    """A front end from its name, with its default settings; from a function; or itself."""
    if isinstance(given, str):
        return cast(Entry, lookup(f"jfault.{one_of('front end', given, NAMES)}")).target()
    if not (isinstance(given, FrontEnd | partial) or inspect.isroutine(given)):
        raise UsageError(f"a front end is a name, an instance of jfault.FrontEnd or a function, not {given!r}")
    return given if isinstance(given, FrontEnd) else Function(given)
