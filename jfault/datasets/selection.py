"""What the loaders of the bearing rigs share: checked selections, and simulated stand-ins."""

import zlib
from collections.abc import Iterable
from typing import Any

from jfault.data.recording import Recording
from jfault.errors import one_of

KINDS = ("normal", "inner", "ball", "outer")


def chosen(what: str, values: Any, known: Iterable[Any]) -> tuple[Any, ...]:
    """One value or several as a tuple, each checked to be known."""
    known = tuple(known)
    values = tuple(values) if isinstance(values, Iterable) and not isinstance(values, str) else (values,)
    return tuple(one_of(what, value, known) for value in values)


def stand_in(name: str, kind: str, **settings: Any) -> Recording:
    """A simulated recording in place of a real one. It depends on nothing but its arguments, and says what it is."""
    from jfault.datasets import simulated

    return simulated.bearing(kind, seed=zlib.crc32(name.encode()) // 2, **settings).replace(name=f"simulated {name}")
