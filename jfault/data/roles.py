"""What each column is. What the file states decides first, then a telling name, and then how the values behave."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from jfault.data import facts, speed, units
from jfault.data.recording import LABEL, MEASUREMENT, SPEED, TIME, VIBRATION, Column
from jfault.errors import InputError

Block = Mapping[str, np.ndarray]

COUNT, RISES = "counts the rows", "rises with the rows"
LONG = 2048
_TIME = re.compile(
    r"(elapsed|relative|rel|abs|absolute|sample|unix|epoch|utc|local)?(time(stamp)?s?|date(time)?)(utc|local)?"
    r"|elapsed|epoch|zeit|temps|tiempo|tempo|时间|xvalue"
)
_TIME_WITH_REMARK = re.compile(r"(time|date|zeit)(stamp)? ?([(\[]|[ _]since|[ _]elapsed)")
_INDEX = re.compile(r"index(level)?|idx|unnamed|(sample|row|record|scan|step|point)s?(no|nr|number|index|id)?")
# Each of these also names a measurement, such as T a temperature, and so needs values that only ever rise.
_SHORT_TIME, _SHORT_INDEX = ("t", "ts", "s", "ms", "us"), ("n", "i", "k", "no", "nr", "id", "count")
_FREQUENCY = re.compile(r"f|fre[qk]\w*|hz|cpm|orders?")
# As variables, these would hand a model the answer.
_ANSWERS = re.compile(
    r"(class|fault)?labels?|class(id)?|fault(number|no|id|type|code|class)?|(simulation)?run(id)?"
    r"|(is|has)?(anomal(y|ous)|attack|faulty|failure)(label|flag)?|changepoint|groundtruth"
)
_NAMES = {
    SPEED: re.compile(r"tach\w*|keyphasor|kph|rpm|drehzahl"),
    MEASUREMENT: re.compile(r"temp\w*|thermo\w*|current|strom|torque|force|pressure|humidity|trigger|sync"),
    VIBRATION: re.compile(r"acc[xyz]?|acce\w+|[ag][xyz]|vib\w*|beschl\w+|schwing\w+"),
}


def timing(name: str, unit: str | None, values: np.ndarray, first: bool) -> str | None:
    """What shows that a column holds times or row numbers, if it does. ``first``: it stands before the others."""
    if values.dtype.kind not in "fiu":
        return "dates or times" if values.dtype.kind in "mM" else None
    base, own = facts.split_unit(re.sub(r"^.*\w\.(?=[^\W\d])", "", name), facts.SECONDS)
    timed = bool(own) or base in facts.SECONDS or facts.fold(unit) in facts.SECONDS
    steps = (steps := np.diff(np.asarray(values[: 4 * LONG], np.float64)))[np.isfinite(steps)]
    moves, falls, few = steps[steps > 0], (steps < 0).sum(), 0.1 * len(steps) + 1
    spread = np.divide(*np.quantile(moves, [0.95, 0.05])) if len(moves) > 1 and not falls else np.inf
    long = len(steps) >= LONG and len(moves) > 0.005 * len(steps) and not falls
    if _TIME.fullmatch(base) or _INDEX.fullmatch(base) or _TIME_WITH_REMARK.match(facts.fold(name)):
        found = min(falls, len(moves)) <= few
    elif base.removesuffix("s") in ("day", *facts.SECONDS) or base in ("millis", "micros") or (timed and first):
        found = falls <= few and falls < len(moves) and (len(base) > 2 or not falls)
    elif timed or base in _SHORT_TIME + _SHORT_INDEX or (first and base in ("", "x")):
        rising = not base and len(moves) == len(steps) >= 100
        found = long or rising or (spread < 1.01 and (len(moves) == len(steps) >= 4 or (steps == 1).all()))
    else:
        found = first and len(steps) >= 100 and spread < 2.1 and (long or len(moves) == len(steps))
        found = found and not by_statement(Column(name, unit=unit)) and not (values[256::256] < values[:-256:256]).any()
    counts = not timed and (_INDEX.fullmatch(base) or base in _SHORT_INDEX or 10 * (steps == 1).sum() > 9 * len(steps))
    return None if not found else COUNT if counts and not values[0] > 1e9 else RISES


def outline(block: Block, stated_units: dict[str, str], stated_roles: dict[str, str], whole: bool) -> list[Column]:
    """Times, labels and empty columns; all the rest are measurements so far. ``whole``: there are no further rows."""
    columns: list[Column] = []
    for name, values in block.items():
        unit = units.spelled(stated_units.get(name, "")) or units.in_name(name)
        if role := stated_roles.get(name):
            columns.append(Column(name, role, unit, "the file says so", role != TIME))
        elif why := timing(name, unit, values, all(column.why == COUNT for column in columns)):
            columns.append(Column(name, TIME, unit, why, False))
        elif values.dtype.kind not in "fiub" or _ANSWERS.fullmatch("".join(facts.words(name))):
            columns.append(Column(name, LABEL, None, "its name" if values.dtype.kind in "fiub" else "text", False))
        elif whole and np.isnan(values).all():
            columns.append(Column(name, MEASUREMENT, unit, "empty", False))
        elif (facts.named(name) or [""])[0] == "rate" and values.min() == values.max() >= 1000:
            columns.append(Column(name, TIME, "Hz", "the sampling rate", False))
        else:
            columns.append(Column(name, MEASUREMENT, unit))
    if len(block) == 1 and columns[0].why != "empty" and block[columns[0].name].dtype.kind in "fiub":
        return [columns[0]._replace(role=MEASUREMENT, used=True) if not columns[0].used else columns[0]]
    name, unit, axis = columns[0].name, columns[0].unit, block[columns[0].name]
    spectral = unit in ("Hz", "kHz") or _FREQUENCY.fullmatch(facts.split_unit(name, [facts.fold(unit)])[0])
    if spectral and len(axis) > 16 and axis.dtype.kind in "fiu" and (np.diff(axis) > 0).all():
        raise InputError(f"is a spectrum: its rows go by {name}, not by time. Export the waveform")
    return columns


def by_statement(column: Column, directions: bool = False) -> Column | None:
    """The role that its unit or name gives a signal. With ``directions``, (A) is axial and no ampere."""
    name, unit, words = column.name, column.unit or "", facts.words(column.name)
    role = next((role for role, names in _NAMES.items() if any(map(names.fullmatch, words))), None)
    if unit in units.VIBRATION or unit == "rpm":
        return column._replace(role=SPEED if unit == "rpm" else VIBRATION, why=f"in {unit}")
    if units.OTHER.fullmatch(unit) and not (len(unit) == 1 and (directions or role == VIBRATION)):
        return column._replace(role=MEASUREMENT, why=f"in {unit}")
    if (facts.named(name) or [""])[0] == "rpm" or "speed" in words:
        role = SPEED
    return column._replace(role=role, why="its name") if role else None


def with_unit(columns: Sequence[Column], stated: str) -> list[Column]:
    """With the unit that the file states for all its vibration, where a column has none of its own."""
    return [c._replace(unit=c.unit or units.spelled(stated)) if c.role == VIBRATION else c for c in columns]


def states(columns: Sequence[Column]) -> list[Column]:
    """A table's columns of text and of labels, which may tell when the plant runs."""
    is_table = all(column.role != VIBRATION for column in columns)
    return [column for column in columns if is_table and column.role == LABEL and not column.used]


_window = lru_cache(8)(np.hanning)


def _behaviour(x: np.ndarray, rate: float | None, rpm: float | None) -> str:
    """What marks a signal as no vibration, or nothing."""
    steps = np.diff(x)
    if speed.pulses(x) is not None:
        return "regular pulses"
    if (steps > 0).mean() > 0.95 or (steps < 0).mean() > 0.95:
        return "a counter"
    # A quiet sensor stands still on one step of its converter too, but near 0, and it leaves that for single samples.
    moved, steady = steps != 0, abs(x.mean()) > 20 * x.std()
    if moved.mean() < 0.2 and (steady or (moved[1:] & moved[:-1]).sum() <= 0.05 * moved.sum()):
        return "constant or held"
    x = x[max(len(x) // 2 - 2**13, 0) :][: 2**14]
    power = np.abs(np.fft.rfft((x - x.mean()) * _window(len(x)))) ** 2 + 1e-300
    hertz, share = np.arange(len(power)) * (rate or 0) / len(x), power / power.sum()
    if share[: max(3, int(2 * len(x) / (rate or np.inf)))].sum() > 0.9:
        return "changes slowly"
    # An unbalanced shaft can give as pure a tone as a current does, but at its own speed and not at that of the mains.
    near = slice(max(int(power.argmax()) - 3, 0), power.argmax() + 4)
    tone = np.average(hertz[near], weights=power[near])
    if share[near].sum() > 0.97 and not (rpm and abs(60 * tone / rpm - 1) < 0.05 and min(abs(tone - [50, 60])) > 0.2):
        return "a pure tone, as a current is"
    bands = np.array([band.mean() for band in np.array_split(power[len(power) // 64 :], 16)])
    smooth = np.square(np.square(x - x.mean())).mean() < 3.5 * x.var() ** 2
    white = smooth and bands.max() < bands.min() * (1 + 40 / len(power) ** 0.5)
    return "" if not white else "a steady value with noise" if steady else "noise"


def of_signals(columns: Sequence[Column], block: Block, rate: float | None, rpm: float | None) -> list[Column]:
    """Sort the measurements of a machine into vibration, speed and the rest. ``block`` has their first rows."""
    found, signs = {}, {}
    for column in columns:
        x = (x := block[column.name][: 2**18].astype(np.float64))[np.isfinite(x)]
        stated = column if column.why else by_statement(column, any(other.unit == "H" for other in columns))
        found[column.name] = stated or column._replace(role=VIBRATION, why="nothing speaks against it")
        if len(x) < 256 or (stated and stated.role != VIBRATION):
            continue
        low, middle = x.min(), np.median(x[:: len(x) // 4096 + 1]) if x.min() >= 0 else 0
        if 0 <= low < 0.1 * middle < 0.095 * x.mean() and (x == low).mean() < 0.05 and speed.pulses(x) is None:
            found[column.name] = column._replace(role=MEASUREMENT, why="never below 0, like a spectrum or a level")
        elif not stated and len(columns) > 1:
            signs[column.name] = _behaviour(x, rate, rpm), x.mean()
    # Noise about a steady value is set aside only beside more than noise, and anything else only beside some vibration.
    lively = {signs.get(name, [""])[0] for name, column in found.items() if column.role == VIBRATION}
    harmless = ("", "noise") if "" in lively else ("", "noise", "a steady value with noise")
    for name, (sign, mean) in signs.items():
        if sign not in harmless and (lively.intersection(harmless) or sign in ("regular pulses", "a counter")):
            at_speed = rpm and sign in ("changes slowly", "constant or held") and abs(mean / rpm - 1) < 0.05
            role = SPEED if at_speed or sign == "regular pulses" else MEASUREMENT
            found[name] = found[name]._replace(role=role, why=sign)
    return list(found.values())
