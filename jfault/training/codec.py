"""Values as JSON plus a list of arrays, and back, without pickle. Classes go by their tags in `jfault.registry`."""

import dataclasses
import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import jax
import numpy as np
from jaxtyping import PyTree

from jfault import registry
from jfault.errors import StorageError


def _fields(value: PyTree) -> dict[str, object]:
    """A field that still holds its default function or dtype, as Flax modules often do, need not be saved."""
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    links = ("parent", "name", "scope") if hasattr(value, "scope") else ()  # from a Flax module to the one above it
    public = {name for name in getattr(value, "__dict__", ()) if not name.startswith("_")}
    if loose := public - {*links, *(f.name for f in fields)}:
        raise StorageError(f"cannot save a {type(value).__name__}: make it a dataclass with {loose.pop()} as a field")
    held = [(f, getattr(value, f.name)) for f in fields if f.init and f.name not in links]
    return {f.name: v for f, v in held if v is not f.default or dataclasses.is_dataclass(v) or not callable(v)}


def _reference(entry: registry.Entry) -> dict[str, object]:
    """The tag and version, and for a user's own part its module, which only an error message ever reads."""
    module = entry.target.__module__
    if module == "__main__":
        module = Path(getattr(sys.modules[module], "__file__", module)).stem
    return {"tag": entry.tag, "version": entry.version} | ({} if module.startswith("jfault.") else {"module": module})


def encode(value: PyTree, arrays: list[np.ndarray]) -> PyTree:
    """The JSON form of ``value``. Its arrays are appended to ``arrays`` and referred to by position."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray | jax.Array):
        if value.size == 0:  # Orbax refuses empty arrays.
            return {"empty": value.shape, "dtype": value.dtype.name}
        arrays.append(np.asarray(value))
        return {"array": len(arrays) - 1}
    if type(value) in (list, tuple):
        items = [encode(item, arrays) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {"dict": {key: encode(item, arrays) for key, item in value.items()}}
    if entry := registry.entry_of(type(value)):
        return _reference(entry) | {"fields": {name: encode(item, arrays) for name, item in _fields(value).items()}}
    if callable(value) and not dataclasses.is_dataclass(value) and (entry := registry.entry_of(value)):
        return _reference(entry)
    name = getattr(value, "__name__", type(value).__name__)
    raise StorageError(
        f'cannot save {name}, which has no tag: put @jfault.register("lab.{name.lower()}") above its definition, '
        f'or call jfault.register("lab.{name.lower()}")({name}) and save again'
    )


def decode(tree: PyTree, arrays: Sequence[np.ndarray]) -> PyTree:
    """The inverse of `encode`."""
    if isinstance(tree, list):
        return [decode(item, arrays) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if "tuple" in tree:
        return tuple(decode(tree["tuple"], arrays))
    if "dict" in tree:
        return {key: decode(item, arrays) for key, item in tree["dict"].items()}
    if "array" in tree:
        return arrays[tree["array"]]
    if "empty" in tree:
        return np.zeros([0] if all(tree["empty"]) else tree["empty"], tree["dtype"])
    tag, version = tree["tag"], tree["version"]
    entry = registry.lookup(tag)
    if entry is None and not tag.startswith("jfault."):
        module = tree["module"] if re.fullmatch(r"[\w.]+", tree.get("module", "")) else "MODULE"
        raise StorageError(
            f"it holds {tag!r}, which nothing has registered. If you trust the code that defines it, import that "
            f"first: `import {module}` in Python, or `jfault --import {module} ...` on the command line"
        )
    later = f"it holds a later version of {tag!r} than this one; upgrade {tag.split('.')[0]}"
    if entry is None or version > entry.version:
        raise StorageError(later)
    if "fields" not in tree:
        return entry.target
    if not isinstance(entry.target, type):
        raise ValueError(f"{tag!r} is no class")
    fields = {name: decode(item, arrays) for name, item in tree["fields"].items()}
    if version < entry.version:
        if entry.upgrade is None:
            raise StorageError(f"it holds version {version} of {tag!r}, for which register was given no upgrade")
        fields = entry.upgrade(fields, version)
    if foreign := fields.keys() - inspect.signature(entry.target).parameters:
        raise StorageError(f"{later} (the field {foreign.pop()!r} is new)")
    return entry.target(**fields)
