"""The methods. Each module has a frozen config, ``fit``, ``predict`` and a ``METHOD`` that ties them together."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from jfault.errors import InputError

if TYPE_CHECKING:
    from jfault.methods.base import Method

NAMES = ("ftnn", "bncnn", "fuzzy", "fdat")
RECIPES = ("paper", "tuned")


def get(name: str) -> Method:
    """The method of that name."""
    if name not in NAMES:
        raise InputError(f"there is no method {name!r}; choose from {', '.join(NAMES)}")
    return import_module(f"{__name__}.{name}").METHOD
