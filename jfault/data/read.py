"""From a file, and what the user says of it, to a Recording."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jfault.data import facts
from jfault.data.bearings import Orders
from jfault.data.readers import open_file
from jfault.data.readers.channels import assemble, find
from jfault.data.readers.clock import Clock
from jfault.data.readers.contents import blaming
from jfault.data.readers.stated import own_facts
from jfault.data.recording import SLOWEST_VIBRATION_RATE, Recording
from jfault.errors import InputError

RATE_TOLERANCE = 0.005
SPEED_TOLERANCE = 0.05
_TIME_UNITS = {"seconds": 1.0, "milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}
_SPREADSHEET_DAYS = (32874, 73051)  # the years 1990 to 2100


def read(
    source: str | os.PathLike[str] | Recording,
    *,
    rate: float | str | None = None,
    rpm: float | str | None = None,
    bearing: str | int | None = None,
    geometry: str | Sequence[float] | None = None,
    orders: str | Sequence[float] | Orders | None = None,
    channel: str | int | None = None,
    label: str | None = None,
    onset: int | str | None = None,
) -> Recording:
    """Read a recording or a process table, or add facts to a Recording.

    Args:
        source: a text, XLSX, MAT, NPY, NPZ, WAV, Parquet, TDMS, UFF or HDF5 file, or a Recording.
        rate: samples per second, or text such as ``"25.6 kHz"``. It must agree with the file's own, if there is one.
        rpm: the shaft speed, which overrides the file's own. One below 100 needs its unit: ``"30 rpm"``, ``"30 Hz"``.
        bearing: a designation, such as ``"6205"``.
        geometry: the number of rolling elements, their diameter, the pitch diameter and the contact angle in degrees.
        orders: BPFO, BPFI, BSF and FTF, as multiples of the shaft speed.
        channel: a name, a word of one (``"DE"`` finds ``X105_DE_time``) or a position from 0. By default all are kept.
        label: the class.
        onset: the first faulty row, from 0.

    Raises:
        InputError: with the file's name and the cause.
    """
    if not isinstance(source, Recording | str | os.PathLike):
        raise InputError(f"cannot read a {type(source).__name__}; give a path, or Recording(samples, rate=...)")
    name = source.name if isinstance(source, Recording) else os.fspath(source)
    channel = None if channel == "" else channel
    with blaming(name):
        hertz = None if rate is None else facts.quantity("rate (--rate)", rate, facts.HERTZ)
        known = facts.fault_orders(bearing, geometry, orders)
        if isinstance(source, Recording):
            recording, doubt = _select(source, channel), None
        else:
            recording, doubt = _from_file(name, channel, hertz, rpm is not None or known is not None)
        if hertz and recording.rate and not math.isclose(hertz, recording.rate, rel_tol=RATE_TOLERANCE):
            raise InputError(
                f"the rate given is {hertz:g} Hz, but the file's own is {recording.rate:g} Hz; "
                "correct --rate or the manifest, or leave the rate out"
            )
        speed = recording.rpm if rpm is None else facts.speed(rpm, recording.rpm)
        notes = [doubt] if doubt and rpm is None else []
        if speed and recording.rpm and not math.isclose(speed, recording.rpm, rel_tol=SPEED_TOLERANCE):
            notes.append(f"used the speed given, {speed:g} rpm, though the file states {recording.rpm:g} rpm")
        first_faulty = recording.onset if onset is None else facts.row_number(onset)
        if onset is not None and (first_faulty or 0) >= len(recording):
            raise InputError(f"the onset is row {first_faulty}, but there are only {len(recording)} rows")
        return recording.replace(
            rate=hertz or recording.rate,
            rpm=speed,
            orders=known or recording.orders,
            label=facts.class_label(recording.label if label is None else label),
            onset=first_faulty,
            notes=(*recording.notes, *notes),
        )


def _select(recording: Recording, channel: str | int | None) -> Recording:
    if channel is None:
        return recording
    name = find(channel, recording.channels)
    return recording.replace(samples=recording.samples[:, recording.channels.index(name)], channels=(name,))


def _from_file(
    name: str, channel: str | int | None, given_rate: float | None, has_shaft: bool
) -> tuple[Recording, str | None]:
    """The file with its own facts alone, and a note to show if its speed is used."""
    contents = open_file(Path(name).expanduser(), channel)
    samples, names, clock, speed_column = assemble(contents, channel)
    rate, slack, rpm, doubt = own_facts(contents.stated)
    notes = contents.notes
    timed = None
    if clock:
        vibration = has_shaft or rpm is not None or len(names) <= 1 + bool(speed_column)
        timed = _rate_of(clock, rate or given_rate, vibration, notes)
        notes += clock.notes
    exact = timed or given_rate
    if rate and exact and slack and math.isclose(rate, exact, rel_tol=slack):
        rate = exact
    if rate and timed and not math.isclose(rate, timed, rel_tol=RATE_TOLERANCE):
        raise InputError(f"states a rate of {rate:g} Hz, but its time column gives {timed:g} Hz")
    rate = rate or timed
    # Beside a vibration signal, a column of rpm is the shaft speed. In a process table it is a variable.
    if speed_column and (rate or given_rate or 0) >= SLOWEST_VIBRATION_RATE:
        column, rpm, doubt = speed_column[0], rpm or speed_column[1], None
        if channel is None:
            samples = np.delete(samples, names.index(column), axis=1)
            names = tuple(other for other in names if other != column)
    return Recording(samples, rate, names, rpm, name=name, notes=tuple(notes)), doubt


def _rate_of(clock: Clock, expected: float | None, vibration: bool, notes: list[str]) -> float | None:
    """The rate that a time column gives. One with no unit counts in the one unit that makes sense, if there is one."""
    if clock.unit:
        return clock.rate(clock.unit)
    rates = {unit: rate for unit, seconds in _TIME_UNITS.items() if (rate := clock.rate(seconds))}
    for rate in rates.values():
        if expected and math.isclose(rate, expected, rel_tol=RATE_TOLERANCE):
            return rate
    # The units are a factor of 1,000 apart, so only one gives a rate between 100 Hz and 100 kHz.
    unit = next((unit for unit, rate in rates.items() if rate >= SLOWEST_VIBRATION_RATE), None)
    # A plant's table may well count in hours, or in days as spreadsheets do, and it needs no rate.
    plant = unit != "seconds" or rates[unit] < 1000 or _SPREADSHEET_DAYS[0] < clock.start < _SPREADSHEET_DAYS[1]
    if unit is None or (plant and not vibration):
        return None
    if unit != "seconds":
        notes.append(f"the time column states no unit; only {unit} give a rate for vibration, {rates[unit]:g} Hz")
    return rates[unit]
