"""A user's changes to a method's config, checked once."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from jfault.errors import InputError

# Counts that may be 0, which switches their stage or feature off.
_MAY_BE_ZERO = ("steps", "frozen", "transfer")


def _checked(name: str, value: Any, present: Any) -> Any:
    """``value`` in the type of the setting's present value."""
    number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if isinstance(present, bool):
        fits, needs = isinstance(value, bool), "true or false"
    elif isinstance(present, int):
        least = 0 if present == 0 or any(word in name for word in _MAY_BE_ZERO) else 1
        fits, needs = number and value == int(value) and value >= least, f"a whole number from {least}"
    elif isinstance(present, float):
        fits, needs = number and value >= 0, "a number, not negative, with a decimal point"
    elif isinstance(present, tuple):
        return tuple(value) if isinstance(value, list | tuple) else (value,)
    elif isinstance(present, str):
        fits, needs = isinstance(value, str), "a word"
    else:
        if isinstance(value, str):
            raise InputError(f"the setting {name} cannot be typed; give it from Python")
        return value
    if not fits:
        raise InputError(f"the setting {name} must be {needs}, not {value!r}")
    return type(present)(value)


def override(config: Any, settings: Mapping[str, Any]) -> Any:
    """The config with those settings changed."""
    known = [field.name for field in dataclasses.fields(config)]
    for name in settings:
        if name not in known:
            raise InputError(f"there is no setting {name!r}; this method has {', '.join(known)}")
    return config.replace(**{name: _checked(name, value, getattr(config, name)) for name, value in settings.items()})
