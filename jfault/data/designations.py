"""From a bearing's designation to its orders: by the user's table, by the catalogue, or estimated from its series."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jfault.data.bearings import Bearing, Orders, with_spin_order
from jfault.errors import InputError, warn

Table = Mapping[str, Sequence[Orders]]

# Rolling elements, their diameter, the pitch diameter (mm) and the contact angle. docs/pretrained.md gives the sources.
CATALOGUE: dict[str, tuple[int, float, float, float]] = {
    "6203": (8, 6.7462, 28.4988, 0),
    "6205": (9, 7.94, 39.04, 0),
    "ER10K": (8, 7.939, 33.503, 0),
    "ER12K": (8, 7.939, 33.503, 0),
    "ER16K": (9, 7.94, 38.52, 0),
    "UER204": (8, 7.92, 34.55, 0),
    "ZA-2115": (16, 8.4074, 71.501, 15.17),
}
_CATALOGUED = {name: [Orders.from_geometry(*geometry)] for name, geometry in CATALOGUE.items()}
# For each diameter series of ISO 15: some bores in mm, and the outside diameters that go with them.
_SERIES = {
    "8": {10: 19, 20: 32, 30: 42, 50: 65, 100: 125, 200: 250, 500: 620},
    "9": {10: 22, 20: 37, 30: 47, 50: 72, 100: 140, 200: 280, 500: 670},
    "0": {4: 12, 10: 26, 20: 42, 25: 47, 40: 68, 50: 80, 80: 125, 100: 150, 150: 225, 200: 310, 500: 720},
    "1": {40: 75, 50: 85, 100: 165, 200: 340, 500: 830},
    "2": {4: 13, 10: 30, 17: 40, 20: 47, 25: 52, 40: 80, 50: 90, 65: 120, 80: 140, 100: 180, 200: 360, 500: 920},
    "3": {4: 16, 10: 35, 20: 52, 30: 72, 40: 90, 50: 110, 80: 170, 100: 215, 200: 420, 500: 1030},
    "4": {17: 62, 20: 72, 30: 90, 50: 130, 100: 250},
}
_SMALL_BORES = {"00": 10, "01": 12, "02": 15, "03": 17}
# Makers' elements number from this share of the usual count to that, and their orders differ by the last.
_FEWEST, _MOST, _DOUBT = 0.87, 1.15, 0.02


class _Type(NamedTuple):
    """``pattern`` catches the diameter series and the bore's code.

    An element's diameter is the share ``size`` of the outside diameter less the bore, and the elements take up the
    share ``fill`` of the pitch circle.
    """

    pattern: str
    size: float
    fill: float
    angle: float


_TYPES = (
    _Type(r"N(?:U|J|UP|F|CF)?[ -]?[12]?([0234])(\d\d)", 0.28, 0.80, 0),  # cylindrical rollers
    _Type(r"QJ[ -]?1?([023])(\d\d)", 0.32, 0.88, 35),  # four-point contact
    _Type(r"2[1-4]([0-3])(\d\d)", 0.25, 0.82, 11),  # spherical rollers
    _Type(r"3[0-3]([0-3])(\d\d)", 0.24, 0.83, 14),  # tapered rollers
    _Type(r"(?:6|61(?=[89])|16(?=0)|(?:UC[A-Z]{0,2}|YA[RT]|SB)[ -]?)([02-489])(\d\d)", 0.30, 0.58, 0),  # deep groove
    _Type(r"6([023])([4-9])", 0.29, 0.56, 0),  # small deep groove, whose last digit is the bore
    _Type(r"71?([02-49])(\d\d)", 0.31, 0.86, 30),  # angular contact
    _Type(r"[35]([23])(\d\d)", 0.29, 0.65, 28),  # double-row angular contact
    _Type(r"[12]([23])(\d\d)", 0.26, 0.72, 10),  # self-aligning balls
)


def _listed(text: str, table: Table) -> Sequence[Orders]:
    """The orders under the longest name in a table that the text holds, whatever its maker's name and suffixes."""
    for name in sorted(table, key=len, reverse=True):
        pattern = r"[\s-]?".join(re.findall(r"[A-Z]+|\d+", name.upper()))
        if pattern and re.search(rf"(?<!\d){pattern}(?!\d)", text):
            return table[name]
    return ()


def estimated(designation: str) -> Bearing | None:
    """A bearing of a common ISO series, with the orders of each plausible number of elements."""
    for kind in _TYPES:
        if found := re.search(rf"(?<![\d.]){kind.pattern}(?!\d)", designation.upper()):
            bore = _SMALL_BORES.get(found[2]) or int(found[2]) * (5 if len(found[2]) == 2 else 1)
            sizes = _SERIES[found[1]]
            section = bore * (np.interp(bore, list(sizes), [outside / inside for inside, outside in sizes.items()]) - 1)
            usual = kind.fill * math.pi * (bore + section / 2) / (kind.size * section)
            counts = sorted(range(round(_FEWEST * usual), round(_MOST * usual) + 1), key=lambda n: abs(n - usual))
            variants = (Orders.from_geometry(n, kind.fill * math.pi / n, 1, kind.angle) for n in counts)
            return Bearing(designation, tuple(variants), _DOUBT)
    return None


def named(designation: str | int, table: Table | None = None) -> Bearing:
    """The bearing of that designation. A maker's name, and suffixes for seals or clearance, are ignored."""
    text = str(designation).upper()
    # A table's own suffixes, as in 6203ZZ, need not be typed.
    bare = {re.sub(r"(?<=\d{3})\D.*", "", name): orders for name, orders in (table or {}).items()}
    if known := _listed(text, table or {}) or _listed(text, bare) or _listed(text, _CATALOGUED):
        return Bearing(str(designation), tuple(known))
    if guessed := estimated(str(designation)):
        return guessed
    raise InputError(
        f"the bearing {designation!r} is of no common ISO series, and not in the catalogue ({', '.join(CATALOGUE)}); "
        "give --geometry N,BALL,PITCH,ANGLE, --orders BPFO,BPFI,BSF,FTF or --bearings CSV from its maker's data"
    )


def lookup(designation: str | int) -> Orders:
    """The orders of a bearing, or the likeliest if they are estimated.

    >>> round(lookup("SKF 6205-2RS").bpfo, 3)
    3.585
    """
    return named(designation).variants[0]


def read_table(path: str | os.PathLike[str]) -> Table:
    """The user's own bearings: a row for each, with its designation and its orders or its geometry."""
    from jfault.data.sheets import read_sheet

    headings = {
        "name": "designation|bearing|name|type|model",
        **{order: order for order in ("bpfo", "bpfi", "bsf", "ftf")},
        "count": "(n|z|elements|balls|rollers|count)$",
        "ball": "(element|ball|roller)(?!s)",
        "pitch": "pitch",
        "angle": "(contact.?)?angle",
    }
    sheet = read_sheet(path, lambda row: any(re.match("(?i)bpfo|pitch", cell) for cell in row))
    at = {
        key: [i for i, h in enumerate(sheet.header) if re.match(f"(?i){start}", h)] for key, start in headings.items()
    }
    table: dict[str, list[Orders]] = {}
    for line, row in zip(sheet.lines, sheet.rows, strict=True):
        cells = {key: row[places[0]] for key, places in at.items() if places and row[places[0]]}
        try:
            number = {key: float(cell.replace(",", ".")) for key, cell in cells.items() if key != "name"}
            if "bpfo" in number:
                given = Orders(*(number[key] for key in ("bpfo", "bpfi", "bsf", "ftf")))
                if (orders := with_spin_order(given)) != given:
                    warn(f"{path}: a BSF that is twice the spin order that its races imply was halved")
            else:
                orders = Orders.from_geometry(number["count"], number["ball"], number["pitch"], number.get("angle", 0))
            table.setdefault(cells["name"], []).append(orders)
        except (KeyError, ValueError) as error:
            needs = "a designation, and bpfo, bpfi, bsf and ftf or else elements, element_mm and pitch_mm"
            raise InputError(f"{path}: line {line} needs {needs} ({error})") from None
    return table
