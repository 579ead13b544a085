"""Facts about a recording as people and instruments write them: rates, speeds, bearings and labels."""

import math
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, TypedDict

from jfault.data import designations
from jfault.data.bearings import Bearing, Orders
from jfault.data.recording import ISO_LIMITS, NORMAL, UNKNOWN
from jfault.errors import InputError

SLOWEST_PLAIN_RPM = 100.0
HERTZ = {"": 1.0, "hz": 1.0, "s/s": 1.0, "sa/s": 1.0, "sps": 1.0, "samples/s": 1.0, "1/s": 1.0, "mhz": 1e6}
HERTZ |= dict.fromkeys(("k", "khz", "ks/s", "ksa/s", "ksps", "ksamples/s"), 1e3)
RPM = {"": 1.0, "rpm": 1.0, "1/min": 1.0, "r/min": 1.0, "rev/min": 1.0, "u/min": 1.0, "hz": 60.0, "rps": 60.0}
SECONDS = {
    name: seconds
    for seconds, names in {
        1.0: "s sec secs second seconds",
        1e-3: "ms msec millis millisecond milliseconds",
        1e-6: "us μs usec micros microsecond microseconds",
        1e-9: "ns nanos nanoseconds",
        60.0: "min mins minute minutes",
        3600.0: "h hr hrs hour hours",
    }.items()
    for name in names.split()
}
# Names with their spaces, punctuation and digits taken out. A bare `rate` or `speed` is doubtful and is not here.
_NAMES = {
    "rate": (re.compile(r"fs|sr|srate|sfreq|fsamp(le)?|(samp(le|ling)?|scan)(rate|freq(uency)?)|abtastrate"), HERTZ),
    "interval": (re.compile(r"dt|delta[tx]|(sampl(e|ing)|time)(interval|period|step)|(wf|x)?increment"), SECONDS),
    "rpm": (
        re.compile(
            r"(shaft|motor|mean|nominal)?rpm|drehzahl|(shaft|motor|rotor|running|rotation(al)?|rotating)(speed|rate)"
        ),
        RPM,
    ),
}
_QUANTITY = re.compile(r"([-+]?(?:\d{1,3}(?:[ ']\d{3})+|[.,]?\d)[\d.,]*(?:e[-+]?\d+)?)\s*(.*)")
_VERDICTS = (NORMAL, UNKNOWN, "inner", "outer", "ball", "cage")
_NO_LABEL = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "unlabelled", "unlabeled")


class Facts(TypedDict, total=False):
    """What the user may say of a recording; `jfault.read` explains each."""

    rate: float | str | None
    rpm: float | str | tuple[float, float] | None
    bearing: str | int | Sequence[str | int] | None
    bearings: str | os.PathLike[str] | None
    geometry: str | Sequence[float] | None
    orders: str | Sequence[float] | Orders | None
    channel: str | int | None
    label: str | None
    onset: int | str | datetime | None
    end: int | str | datetime | None
    unit: str | None
    sensitivity: str | None
    iso: str | None
    mains: float | str | None
    time_column: str | int | None
    speed_channel: str | int | None
    ignore: str | Sequence[str] | None


def fold(text: Any) -> str:
    """Text with its case, spacing and look-alike characters evened out, for comparing."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def words(name: str) -> list[str]:
    """The words and numbers of a name, in lower case: ``X105_DE_time`` has x, 105, de and time."""
    return re.findall(r"[^\W\d_]+|\d+", fold(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)))


def split_unit(name: str, units: Iterable[str]) -> tuple[str, str]:
    """The letters of a name and its unit, if it ends in one of these: ``Sample rate (kHz)`` is samplerate and khz."""
    spaced = fold(re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name))
    parts = re.fullmatch(r"(.+?)(?:[ _]in)?[\s_(\[,/-]+([^\s_(\[]+?)[)\]]?", spaced)
    base, unit = parts.groups() if parts and parts[2] in units else (spaced, "")
    return re.sub(r"[\W\d_]", "", base), unit


def named(name: str) -> tuple[str, str] | None:
    """The fact that a variable, column or note of this name states (``rate``, ``interval``, ``rpm``), and its unit."""
    for fact, (pattern, units) in _NAMES.items():
        base, unit = split_unit(name, units)
        if pattern.fullmatch(base) or (unit and base == {"rate": "rate", "rpm": "speed"}.get(fact)):
            return fact, unit or ("rpm" if base.endswith("rpm") else "")
    return None


def quantity(what: str, value: Any, units: dict[str, float]) -> float:
    """A positive number, or text such as ``25,6 kHz`` or ``12,000``, in the base unit."""
    parts = _QUANTITY.fullmatch(fold(value))
    if not parts or parts[2] not in units:
        raise InputError(f"the {what} must be a number, not {value!r}")
    digits, scale = re.sub(r"[ ']", "", parts[1]), units[parts[2]]
    if scale == 1 and units is not SECONDS and isinstance(value, str) and re.fullmatch(r"[1-9]\d?\.\d{3}", digits):
        raise InputError(
            f"the {what} {value} could be {digits.replace('.', '')} or {float(digits):g}; write it plainly"
        )
    if scale == 1 and re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", digits):
        digits = digits.replace(",", "")
    elif "," in digits:
        digits = digits.replace(".", "")
    number = _number(what, digits) * scale
    if not 0 < number < math.inf:
        raise InputError(f"the {what} must be a positive number, not {value}")
    return number


def _number(what: str, value: Any) -> float:
    try:
        return float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        raise InputError(f"the {what} must be a number, not {value!r}") from None


def _ungrouped(value: Any) -> Any:
    """A whole number without the marks between thousands that a spreadsheet may have given it."""
    grouped = re.fullmatch(r"[1-9]\d{0,2}([,. ']\d{3})+", fold(value))
    return re.sub(r"\D", "", grouped[0]) if grouped and isinstance(value, str) else value


def speed(value: Any, own: float | None = None) -> float:
    """A shaft speed in rpm. A low one counts only with its unit (``30 rpm``), or when the file's ``own`` agrees."""
    rpm = quantity("speed (--rpm)", value, RPM)
    has_unit = isinstance(value, str) and not value.strip()[-1].isdigit()
    low = math.isclose(60 * rpm, own, rel_tol=0.1) if own else False
    low |= rpm < SLOWEST_PLAIN_RPM and not (own and math.isclose(rpm, own, rel_tol=0.1))
    if low and not has_unit:
        raise InputError(
            f"the speed {rpm:g} looks like Hz, and {rpm:g} Hz is {60 * rpm:g} rpm"
            + (f" (the file states {own:g} rpm)" if own else "")
            + f"; give --rpm {60 * rpm:g}, or if the shaft really is that slow, write the unit: --rpm {rpm:g}rpm"
        )
    return rpm


def speed_range(value: Any) -> tuple[float, float] | None:
    """The lowest and the highest rpm, if the speed is given as a range such as ``900-1500`` or ``15 to 25 Hz``."""
    ends = re.split(r"(?<![eE])\s*(?:[-\u2013]|\.\.|to)\s*(?=\d)", value.strip()) if isinstance(value, str) else value
    if not isinstance(ends, list | tuple) or len(ends) != 2 or ends[0] == "":
        return None
    unit = re.sub(r"^[\d\s.,']*", "", str(ends[1])) * str(ends[0])[-1].isdigit()
    low, high = sorted((speed(f"{ends[0]}{unit}" if unit else ends[0]), speed(ends[1])))
    if high > 4 * low:
        raise InputError(f"the speeds from {low:g} to {high:g} rpm are too wide a range; the limit is a factor of 4")
    return low, high


def iso_class(value: Any) -> str:
    """The group and support of ISO 20816-3, such as ``2-rigid``."""
    text = "-".join(word for word in words(str(value)) if word != "group")
    if text not in ISO_LIMITS:
        raise InputError(f"--iso is one of {', '.join(ISO_LIMITS)}, not {value!r}")
    return text


def _numbers(option: str, value: Any, form: str, counts: tuple[int, ...]) -> list[Any]:
    if isinstance(value, str):
        value = re.split(r"\s*;\s*" if ";" in value else r"\s*,\s*|\s+", value.strip(" ()[]"))
    numbers = [_number(f"value in --{option}", part) for part in (value if isinstance(value, Iterable) else [value])]
    if len(numbers) not in counts or not all(map(math.isfinite, numbers)):
        raise InputError(f"--{option} takes {form}, not {', '.join(f'{number:g}' for number in numbers)}")
    return numbers


def bearings_of(
    bearing: Any = None, geometry: Any = None, orders: Any = None, table: Any = None
) -> tuple[Bearing, ...]:
    """The bearings that one of the three ways of naming them gives. ``table`` is the path of the user's own."""
    if sum(way is not None for way in (bearing, geometry, orders)) > 1:
        raise InputError("give only one of --bearing, --geometry and --orders")
    if geometry is not None:
        orders = Orders.from_geometry(*_numbers("geometry", geometry, "N,BALL,PITCH,ANGLE", (3, 4)))
    elif isinstance(bearing, Orders):
        orders = bearing
    elif orders is not None and not isinstance(orders, Orders):
        orders = Orders(*_numbers("orders", orders, "BPFO,BPFI,BSF,FTF", (4,)))
    if orders is not None:
        return (Bearing("", (orders,)),)
    given = () if bearing is None else [bearing] if isinstance(bearing, str | int | float) else bearing
    names = [name.strip() for each in given for name in re.split(r"[;+&]|,|\band\b", str(_ungrouped(each)))]
    own = designations.read_table(table) if table and names else None
    # What follows a comma may be a mere suffix, as in 6205, C3.
    return tuple(
        designations.named(name, own) for n, name in enumerate(names) if not n or len(name) > 3 or name.isdigit()
    )


def row_number(what: str, value: Any) -> int | None:
    """An onset or an end as a whole number from 0, or None if it is no number and so may be a time."""
    if not re.fullmatch(r"[-+]?\d[\d]*([.,]\d*)?(e[-+]?\d+)?", fold(value := _ungrouped(value))):
        return None
    if not ((number := _number(what, value)) >= 0 and number.is_integer()):
        raise InputError(f"the {what} is a row number from 0, not {value}")
    return int(number)


def class_label(text: Any) -> str | None:
    """A label without stray spaces, or None for a blank. jfault's own verdicts, such as ``Normal``, get lower case."""
    if text is None or fold(text) in _NO_LABEL:
        return None
    verdict = fold(text).removesuffix(".")
    return verdict if verdict in _VERDICTS else " ".join(unicodedata.normalize("NFC", str(text)).split())


def spellings(labels: Iterable[str | None]) -> dict[str | None, str | None]:
    """Each label's one spelling among those that differ only in case: the lower-case one, or else the first."""
    known = [label for label in dict.fromkeys(labels) if label is not None]
    best: dict[str, str] = {}
    for label in sorted(known, key=lambda label: label != label.lower()):
        best.setdefault(fold(label), label)
    return {None: None, **{label: best[fold(label)] for label in known}}
