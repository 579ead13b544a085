"""The rate and the speed that a file states, in its variables, its properties or the notes above its header."""

import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from jfault.data import facts
from jfault.errors import InputError

_UNITS = {"rate": facts.HERTZ, "rpm": facts.RPM, "interval": facts.SECONDS | {"": 1.0}}
# A number with no unit counts only where it can hardly be in another one, such as kHz, Hz or milliseconds.
_PLAUSIBLE = {"rate": (100, 1e8), "rpm": (300, 1e6), "interval": (1e-8, 1e-2)}
_SLOWEST_BARE_RATE = 1000


class Stated(NamedTuple):
    """``slack`` is how far a rate from a rounded interval may be off, and ``doubt`` a note on the speed's name."""

    rate: float | None
    slack: float
    rpm: float | None
    doubt: str | None


def own_facts(values: Mapping[str, Any]) -> Stated:
    """The facts among some named values. The earliest of each wins, and an unset or unreadable one states nothing."""
    found: dict[str, float] = {}
    slack = bare = 0.0
    for name, value in values.items():
        value = value.decode(errors="replace") if isinstance(value, bytes) else value
        fact, unit = facts.named(name) or ("rpm" if facts.fold(name) == "speed" else "", "")
        with suppress(InputError):
            if facts.fold(name) == "rate":
                bare = bare or facts.quantity(name, value, facts.HERTZ)
            elif fact and fact not in found:
                has_unit = str(value).strip()[-1:].isalpha()
                number = facts.quantity(name, value, _UNITS[fact]) * (1 if has_unit else _UNITS[fact][unit])
                if unit or has_unit or _PLAUSIBLE[fact][0] <= number < _PLAUSIBLE[fact][1]:
                    found[fact] = number
                    slack = _rounding(value) if fact == "interval" else slack
    rate, rpm = found.get("rate"), found.get("rpm")
    if rate is None and "interval" in found:
        return Stated(float(f"{1 / found['interval']:.7g}"), slack, rpm, None)
    if rate is None and bare >= _SLOWEST_BARE_RATE:
        return Stated(bare, 0.0, rpm, None)
    if rate and rpm is None and 0 < bare < min(rate / 20, _SLOWEST_BARE_RATE):
        # Beside a proper sampling rate, a far lower `rate` can only be the shaft's.
        doubt = f"took the file's `rate`, {bare:g}, as the shaft speed in Hz; --rpm overrides it"
        return Stated(rate, 0.0, 60 * bare, doubt)
    return Stated(rate, 0.0, rpm, None)


def _rounding(value: Any) -> float:
    """The relative error that a printed number may have: 0.000020 stands for anything up to 2.5% away."""
    printed = re.match(r"\d*[.,]\d+", value) if isinstance(value, str) else None
    digits = Decimal(printed[0].replace(",", ".")).as_tuple().digits if printed else ()
    return 0.5 / max(int("".join(map(str, digits))), 1) if digits else 0.0
