"""Physical units as headers and options spell them, and the sensitivity that turns volts into one of them."""

import re
import unicodedata
from functools import lru_cache

from jfault.errors import InputError

# For each unit of vibration: how often displacement is differentiated to give it, and its size in metres and seconds.
VIBRATION = {
    "g": (2, 9.80665),
    "mg": (2, 9.80665e-3),
    "m/s2": (2, 1.0),
    "mm/s2": (2, 1e-3),
    "in/s2": (2, 0.0254),
    "m/s": (1, 1.0),
    "mm/s": (1, 1e-3),
    "in/s": (1, 0.0254),
    "um": (0, 1e-6),
    "mil": (0, 25.4e-6),
}
VOLTS = {"V": 1.0, "mV": 1e-3}
_SPELLINGS = {
    spelling: unit
    for unit, spellings in {
        "g": "g gs g's gn",
        "mg": "mg",
        "m/s2": "m/s2 m/s/s ms-2 ms2 m_s2 mps2 m/sec2 m/ss",
        "mm/s2": "mm/s2 mm_s2",
        "in/s2": "in/s2 in/sec2",
        "m/s": "m/s m_s ms-1",
        "mm/s": "mm/s mm_s mms mms-1 mmps mm/sec",
        "in/s": "in/s in_s ips in/sec inch/s",
        "um": "um μm micron microns",
        "mil": "mil mils",
        "V": "v volt volts",
        "mV": "mv millivolts",
        "°C": "°c degc celsius oc",
        "°F": "°f degf",
        "rpm": "rpm 1/min r/min rev/min u/min min-1",
        "Hz": "hz rps",
        **{unit: unit.lower() for unit in ("bar", "psi", "Pa", "kPa", "Nm", "kN", "kW", "mA")},
    }.items()
    for spelling in spellings.split()
}
# Units of what is certainly not vibration.
OTHER = re.compile(
    r"°[CF]|m?bar[ag]?|psi[ag]?|[hkM]?Pa|k?N[ .·]?m?|[km]?A|[Aa]mps?|k?W|K|%.*|dB.*|kg.*|[lL]/.+|m[3³].*"
)


@lru_cache(1024)
def spelled(text: str) -> str | None:
    """A unit in jfault's spelling if it knows it, else as it stands; None for a blank."""
    text = text.strip().strip("[]").strip()
    folded = re.sub(r"[\s^*·()]", "", unicodedata.normalize("NFKC", text).casefold().replace("\u2212", "-"))
    return None if folded in ("", "-", "none") else _SPELLINGS.get(folded, re.sub(r"^\((.*)\)$", r"\1", text))


def in_name(name: str) -> str | None:
    """The unit that a header ends in: anything in brackets, or a known unit as in ``accel_g`` and ``X, m/s²``."""
    name = name.translate({0xFF08: "(", 0xFF09: ")"})
    if bracketed := re.search(r"\(([^()]+)\)(\.\d+)?$|\[([^][]+)\](\.\d+)?$", name):
        return spelled(bracketed[1] or bracketed[3])
    ends = [name[mark.end() :] for mark in re.finditer(r"(?<=.)[\s_,/]+", name)]
    # A last letter, as in Sensor_V or Point G, is more often a direction or a place. Small g is the exception.
    return next((unit for end in ends if (unit := spelled(end)) in _SPELLINGS.values() and end not in "GVv"), None)


def of_vibration(text: str) -> str:
    """The unit that ``--unit`` names."""
    if (unit := spelled(str(text))) not in VIBRATION:
        raise InputError(f"the unit (--unit) is one of {', '.join(VIBRATION)}, not {text!r}; volts need --sensitivity")
    return str(unit)


def sensitivity(text: str) -> tuple[str, float]:
    """The unit of vibration, and how many of it a volt or a count stands for.

    >>> sensitivity("100 mV/g"), sensitivity("50g/V")
    (('g', 10.0), ('g', 50.0))
    """
    if parts := re.fullmatch(r"\s*(\d*[.,]?\d+(?:[eE][-+]?\d+)?)\s*(.+)", str(text)):
        number, raw = float(parts[1].replace(",", ".")), {**VOLTS, "count": 1.0, "counts": 1.0, "LSB": 1.0}
        for slash in re.finditer("/", parts[2]) if number else ():
            above, below = spelled(parts[2][: slash.start()]), spelled(parts[2][slash.end() :])
            if above in raw and below in VIBRATION:
                return below, 1 / (number * raw[above])
            if above in VIBRATION and below in raw:
                return above, number / raw[below]
    raise InputError(f"the sensitivity is written like 100mV/g, 50g/V, 4mV/mm/s or 16384counts/g, not {text!r}")
