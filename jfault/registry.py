"""Stable tags for whatever a saved model holds, so that code can move and a file can name nothing else."""

import pkgutil
from collections.abc import Callable, Hashable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from jfault.errors import UsageError

T = TypeVar("T")
Upgrade = Callable[[dict[str, Any], int], dict[str, Any]]

# Importing these registers all that jfault itself saves.
_OWN = ("frontends", "nets", "methods", "vibration", "process")


class Entry(NamedTuple):
    """A registered class or function, with the arguments of `register`."""

    target: Any
    tag: str
    version: int
    upgrade: Upgrade | None


_by_tag: dict[str, Entry] = {}
_by_target: dict[Hashable, Entry] = {}


def register(tag: str, version: int = 1, upgrade: Upgrade | None = None) -> Callable[[T], T]:
    """A decorator that lets models which hold a class of yours be saved and loaded.

    It takes a Flax module, any other dataclass or a named tuple, whose fields are then saved; or a function that such a
    field holds. A model stores the tag, and opens wherever something has been registered under it.

    Args:
        tag: a name that you will keep, such as ``"lab.wdcnn"``.
        version: raise it when the fields change their meaning. A new field with a default needs no new version.
        upgrade: ``(fields, their version) -> today's fields``, for models that were saved with an earlier version.
    """
    if not isinstance(tag, str):
        raise UsageError('register takes a tag first: write @jfault.register("lab.name")')

    def enter(target: Any) -> Any:
        old = _by_tag[tag].target if tag in _by_tag else target
        # Running a script or a notebook's cell again makes a new class of the same name, which takes over.
        moved = old.__module__ != target.__module__ and "__main__" not in (old.__module__, target.__module__)
        reserved = tag.startswith("jfault.") and not target.__module__.startswith("jfault.")
        if reserved or moved or old.__name__ != target.__name__:
            raise UsageError(f"the tag {tag!r} is taken; choose another for {target.__name__}")
        _by_tag[tag] = _by_target[target] = Entry(target, tag, version, upgrade)
        return target

    return enter


def entry_of(target: object) -> Entry | None:
    """How a class or function is registered, if it is. A subclass needs a tag of its own."""
    return _by_target.get(target) if isinstance(target, Hashable) else None


def lookup(tag: str) -> Entry | None:
    """What is registered under a tag, if anything. Only jfault's own modules are ever imported to find out."""
    if tag not in _by_tag:
        _import_own()
    return _by_tag.get(tag)


@cache
def _import_own() -> None:
    for package in map(import_module, (f"jfault.{name}" for name in _OWN)):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
