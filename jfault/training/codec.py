"""Values as JSON plus a list of arrays, and back, without pickle."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np

# A file can name only dataclasses of these packages, so opening one runs none of its author's code. The names and the
# fields of those classes are part of the saved format.
_PACKAGES = ("data", "frontends", "methods", "model", "nets", "ops")
_FLAX_FIELDS = ("parent", "name")


def _is_allowed(module: str) -> bool:
    return module.startswith("jfault.") and module.split(".")[1] in _PACKAGES


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """The JSON form of ``value``. Its arrays are appended to ``arrays`` and referred to by position."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [encode(item, arrays) for item in value]}
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {"dict": {key: encode(item, arrays) for key, item in value.items()}}
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        array = np.asarray(value)
        if array.size == 0:  # Orbax refuses empty arrays.
            return {"empty": array.shape, "dtype": array.dtype.name}
        arrays.append(array)
        return {"array": len(arrays) - 1}
    cls = type(value)
    if dataclasses.is_dataclass(value) and _is_allowed(cls.__module__):
        skipped = _FLAX_FIELDS if hasattr(value, "scope") else ()
        names = [field.name for field in dataclasses.fields(value) if field.init and field.name not in skipped]
        return {
            "type": f"{cls.__module__}:{cls.__name__}",
            "fields": {name: encode(getattr(value, name), arrays) for name in names},
        }
    raise TypeError(
        f"cannot save a {cls.__module__}.{cls.__name__}: only arrays, plain values and jfault's own classes"
    )


def decode(tree: Any, arrays: Sequence[np.ndarray]) -> Any:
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
    module, name = tree["type"].split(":")
    cls = getattr(import_module(module), name) if _is_allowed(module) else None
    if not (isinstance(cls, type) and dataclasses.is_dataclass(cls) and _is_allowed(cls.__module__)):
        raise ValueError(f"{tree['type']} is not one of jfault's saved types")
    return cls(**{field: decode(item, arrays) for field, item in tree["fields"].items()})
