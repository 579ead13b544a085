"""The rate and the speed that a file states, in its variables, its properties or the notes above its header."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal

from jfault.data import facts
from jfault.errors import InputError

_UNITS = {"rate": facts.HERTZ, "rpm": facts.RPM, "interval": facts.SECONDS | {"": 1.0}}
# A number with no unit counts only where it can hardly be in another one, such as kHz or Hz. An interval is in seconds.
_PLAUSIBLE = {"rate": (100, 1e8), "rpm": (300, 1e6), "interval": (1e-8, 1e6)}
_DOUBTFUL = {"rate": ("rate", 1000), "speed": ("rpm", 300)}


def own_facts(values: Mapping[str, object], expected: float | None) -> tuple[float | None, float | None]:
    """The rate and the speed. The earliest value of each wins, and an unset or unreadable one states nothing.

    An interval gives way to the ``expected`` rate if it is that one's, but rounded, or in milli- or microseconds.
    """
    found: dict[str, float] = {}
    for name, value in sorted(values.items(), key=lambda item: facts.fold(item[0]) in _DOUBTFUL):
        value = value.decode(errors="replace") if isinstance(value, bytes) else value
        fact, least = _DOUBTFUL.get(facts.fold(name), ("", 0))
        fact, unit = facts.named(name) or (fact, "")
        with suppress(InputError):
            if fact and fact not in found:
                has_unit = str(value).strip()[-1:].isalpha()
                number = facts.quantity(name, value, _UNITS[fact]) * (1 if has_unit else _UNITS[fact][unit])
                if unit or has_unit or max(_PLAUSIBLE[fact][0], least) <= number < _PLAUSIBLE[fact][1]:
                    found[fact] = number
                for scale in (1, 1e-3, 1e-6)[: 1 if unit or has_unit else 3] if fact == "interval" and expected else ():
                    if expected and math.isclose(number * scale * expected, 1, rel_tol=max(_rounding(value), 1e-3)):
                        found[fact] = 1 / expected
    from_interval = float(f"{1 / found['interval']:.7g}") if "interval" in found else None
    return found.get("rate", from_interval), found.get("rpm")


def _rounding(value: object) -> float:
    """The relative error that a printed number may have: 0.000020 stands for anything up to 2.5% away."""
    printed = re.match(r"\d*[.,]\d+", value) if isinstance(value, str) else None
    digits = Decimal(printed[0].replace(",", ".")).as_tuple().digits if printed else ()
    return 0.5 / max(int("".join(map(str, digits))), 1) if digits else 0.0
