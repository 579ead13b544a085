"""The settings of a method: the fields of its dataclass and of its parts, by name."""

import dataclasses
import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple, TypeVar

from flax import struct
from jaxtyping import PyTree

from jfault.errors import UsageError

T = TypeVar("T")


def static(default: object = dataclasses.MISSING, least: int | None = None) -> Any:
    """A field that is fixed at compilation, such as a size or a network, and so cannot be swept."""
    metadata = {} if least is None else {"least": least}
    return struct.field(pytree_node=False, default=default, metadata=metadata)


def learnt() -> Any:
    """A field of a part that training fills in, and that is no setting."""
    return struct.field(default=None, metadata={"learnt": True})


class Setting(NamedTuple):
    """A field, the dataclass that has it, and the names of the fields that lead to that."""

    field: dataclasses.Field[object]
    owner: PyTree
    path: tuple[str, ...]

    @property
    def value(self) -> PyTree:
        return getattr(self.owner, self.field.name)

    @property
    def traced(self) -> bool:
        return self.field.metadata.get("pytree_node", True)


def settings(config: PyTree) -> dict[str, Setting]:
    """Every setting. That of a part goes by its own name if that is still free, and otherwise by ``part.name``."""
    found: dict[str, Setting] = {}
    owners: list[tuple[PyTree, tuple[str, ...]]] = [(config, ())]
    for owner, path in owners:
        for field in dataclasses.fields(owner):
            setting = Setting(field, owner, (*path, field.name))
            if not field.metadata.get("learnt"):
                found[".".join(setting.path) if field.name in found else field.name] = setting
            if setting.traced and isinstance(setting.value, struct.PyTreeNode):
                owners.append((setting.value, setting.path))
    return found


def is_plain(value: object) -> bool:
    """Whether a value is a number, a word or several of them, and not a part."""
    return all(map(is_plain, value)) if isinstance(value, tuple | list) else isinstance(value, Real | str)


def _checked(name: str, value: PyTree, setting: Setting) -> PyTree:
    """``value`` in the type of the setting."""
    kind = float if setting.field.type in (float, "float") else type(setting.value)
    ours = type(setting.owner).__module__.startswith("jfault.")
    least = setting.field.metadata.get("least", 0 if ours else -math.inf)
    number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value) and value >= least
    if kind is tuple:
        return tuple(value) if isinstance(value, list | tuple) else (value,)
    if kind not in (bool, int, float, str):
        if isinstance(value, str):
            raise UsageError(f"the setting {name} cannot be typed; give it from Python")
        return value
    fits, needs = {
        bool: (isinstance(value, bool), "true or false"),
        int: (number and value == int(value), f"a whole number from {least}"),
        float: (number, f"a number from {least}, with a decimal point"),
        str: (isinstance(value, str), "a word"),
    }[kind]
    if not fits:
        raise UsageError(f"the setting {name} must be {needs.replace(' from -inf', '')}, not {value!r}")
    return kind(value)


def _put(owner: PyTree, path: tuple[str, ...], value: object) -> PyTree:
    return owner.replace(**{path[0]: _put(getattr(owner, path[0]), path[1:], value) if path[1:] else value})


def override(config: T, changes: Mapping[str, object]) -> T:
    """The config with those settings changed. A method lists in ``unused`` the settings that could have no effect."""
    for name in sorted(changes, key=lambda name: is_plain(changes[name])):  # a part first, and then its settings
        known = settings(config)
        setting = known.get(name) or next((s for s in known.values() if ".".join(s.path) == name), None)
        if setting is None:
            raise UsageError(f"there is no setting {name!r}; this method has {', '.join(known) or 'none'}")
        if cause := getattr(setting.owner, "unused", {}).get(setting.field.name):
            raise UsageError(f"the setting {name} would have no effect: {cause}")
        config = _put(config, setting.path, _checked(name, changes[name], setting))
    return config


def normalised(config: T) -> T:
    """With every number that is declared a float stored as one, so that 1 and 1.0 share a compilation."""
    for setting in settings(config).values():
        if setting.field.type in (float, "float") and isinstance(setting.value, int):
            config = _put(config, setting.path, float(setting.value))
    return config
