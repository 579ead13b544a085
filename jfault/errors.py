"""The errors that jfault raises for causes that the user can mend."""

import re
import warnings
from collections.abc import Collection, Sequence
from typing import TypeVar

T = TypeVar("T")


class JfaultError(Exception):
    """Base of every error whose message is meant for the user."""


class InputError(JfaultError, ValueError):
    """A file, a recording or an argument cannot be used as it is."""


class UsageError(InputError):
    """The options or settings are wrong, whatever the files hold. The command then ends with status 2."""


class MissingDataError(JfaultError, FileNotFoundError):
    """A data set or a set of weights is neither on disk nor downloadable."""


class DivergenceError(JfaultError, FloatingPointError):
    """Training blew up."""


class StorageError(JfaultError, OSError):
    """A model or checkpoint cannot be written or read."""


def warn(message: str) -> None:
    """Tell the user of a doubt that does not stop the work."""
    warnings.warn(message, stacklevel=2)


def one_of(what: str, value: T, choices: Collection[object]) -> T:
    """``value``, or an error that lists the choices."""
    if value not in choices:
        raise UsageError(f"there is no {what} {value!r}; choose from {', '.join(map(str, choices))}")
    return value


def visible(text: str) -> str:
    """Text in which the characters that could move a cursor or turn the writing round are spelt out."""
    return re.sub("[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]", lambda c: repr(c[0])[1:-1], text)


def listed(names: Sequence[str], most: int = 8) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
