"""From a file, and what the user says of it, to a Recording."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np

from jfault.data import channels, facts, speed, times, units
from jfault.data.bearings import Bearing, Orders, with_spin_order
from jfault.data.calibration import calibrated
from jfault.data.channels import Given
from jfault.data.readers import open_file
from jfault.data.readers.assembly import RATE_TOLERANCE, assemble
from jfault.data.readers.contents import Contents, blaming
from jfault.data.recording import VIBRATION, Column, Recording
from jfault.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Readable: TypeAlias = Union[str, os.PathLike[str], Recording, "pd.DataFrame"]

SPEED_TOLERANCE = 0.05


def is_frame(source: object) -> bool:
    """Whether it is a pandas DataFrame or Series. Whoever has one has imported pandas."""
    pandas = sys.modules.get("pandas")
    return hasattr(pandas, "DataFrame") and isinstance(source, pandas.DataFrame | pandas.Series)  # type: ignore[union-attr]


def name_of(source: Readable) -> str:
    """What messages call it."""
    if is_frame(source):
        return "DataFrame"
    if not isinstance(source, Recording | str | os.PathLike):
        raise InputError(f"cannot read a {type(source).__name__}; give a path, a DataFrame or Recording(samples, ...)")
    return source.name if isinstance(source, Recording) else os.fspath(source)


def read(
    source: Readable,
    *,
    rate: float | str | None = None,
    rpm: float | str | tuple[float, float] | None = None,
    bearing: str | int | Sequence[str | int] | None = None,
    bearings: str | os.PathLike[str] | None = None,
    geometry: str | Sequence[float] | None = None,
    orders: str | Sequence[float] | Orders | None = None,
    channel: str | int | None = None,
    label: str | None = None,
    onset: int | str | datetime | None = None,
    end: int | str | datetime | None = None,
    unit: str | None = None,
    sensitivity: str | None = None,
    iso: str | None = None,
    mains: float | str | None = None,
    time_column: str | int | None = None,
    speed_channel: str | int | None = None,
    ignore: str | Sequence[str] | None = None,
) -> Recording:
    """Read a recording or a process table, or add facts to a Recording.

    In text, the reader passes over notes above the header or beside the samples, the headers that LabVIEW repeats,
    empty rows and columns, and closing totals. Numbers may have marks between thousands. In a single column, an empty
    line is an empty row and not a NaN. A time may also be spread over four columns: hour, minute, second and fraction.
    One that counts 0, 1, 2, ... gives no rate. Other times with no unit are seconds, unless that gives a vibration
    recording under 100 Hz: they then count in the one of ms, µs and ns that gives 100 Hz to 100 kHz.

    A matrix with more than 256 columns, and more columns than rows, is taken as channels x time; so is text with a
    channel on each line. Named arrays are found at any depth, and those of MAT 7.3 and HDF5 files are in the order of
    their names. If none looks like vibration, the longest leads. A CWRU file gives its own variables, and not those of
    other files. A variable named just ``rate`` is the sampling rate from 1,000 on; beside MFPT's ``sr`` it is the
    shaft's speed in Hz.

    A file may have 8 GiB, 10,000 columns, and 2^30 values in the channels that are kept. A workbook may have 256 MiB,
    2 GiB unpacked and 100 million cells, and text with a channel on each line 128 MiB. From about a million rows,
    samples are kept as float32, and a time column takes as much memory as two channels. Text, NPY, audio and Parquet
    files, and vectors in HDF5 and TDMS files, are read in blocks. MAT, NPZ and UFF files, workbooks, and tables whose
    dates start with the day or the month are loaded whole, and need their own size in memory besides.

    Args:
        source: a text, workbook, MAT, NPY, NPZ, WAV, Parquet, TDMS, UFF or HDF5 file; a DataFrame; or a Recording.
        rate: samples per second, or text such as ``"25.6 kHz"``. It must agree with the file's own within 0.5%.
        rpm: the shaft speed, which overrides the file's own. One below 100 needs its unit: ``"30 rpm"``, ``"30 Hz"``.
            It may be a range of up to a factor of 4, such as ``"900-1500"``. A note says if the file's is over 5% off.
        bearing: a designation, such as ``"6205"``, or several.
        bearings: the path of a table of your own bearings, in which designations are looked up first.
        geometry: the number of rolling elements, their diameter, the pitch diameter and the contact angle in degrees.
        orders: BPFO, BPFI, BSF and FTF, as multiples of the shaft speed.
        channel: a name, a word of one (``"DE"`` finds ``X105_DE_time``) or a position from 0. By default a machine's
            channels of vibration are kept, and all the variables of a table; ``"all"`` keeps every measurement.
            A position counts the column of times only in ``time_column``.
        label: the class.
        onset: the first faulty row, from 0; or its time, such as ``"2024-03-05 14:30"``.
        end: likewise the first row after a table's fault.
        unit: of the vibration channels that state none: ``"g"``, ``"m/s2"``, ``"mm/s"`` or ``"in/s"``.
        sensitivity: of the sensor, such as ``"100mV/g"``, for channels in volts or counts. They are converted.
        iso: the machine's group and support in ISO 20816-3, from ``"1-flexible"``, the default, to ``"2-rigid"``.
        mains: the frequency of the mains. By default lines of both 50 and 60 Hz are put down to it.
        time_column: the column of times, or ``"none"``, where the reader takes the wrong one.
        speed_channel: the column of speed or of a tachometer's pulses, or ``"none"``.
        ignore: columns to leave out, as a list or with commas between them.

    Raises:
        InputError: with the file's name and the cause.
    """
    with blaming(name_of(source)):
        hertz = None if rate is None else facts.quantity("rate (--rate)", rate, facts.HERTZ)
        span = facts.speed_range(rpm)
        stated = f"{sum(span) / 2}rpm" if span else rpm
        turning = None if rpm is None else facts.quantity("speed (--rpm)", stated, facts.RPM)
        known = facts.bearings_of(bearing, geometry, orders, bearings)
        ignored = [ignore] if isinstance(ignore, str | int) else ignore or ()
        ignored = [part.strip() for names in ignored for part in re.split(r"[,;]", str(names)) if part.strip()]
        shaft = any(fact is not None for fact in (rpm, known or None, unit, sensitivity, speed_channel))
        given = Given(None if channel == "" else channel, time_column, speed_channel, ignored, hertz, turning, shaft)
        recording = _narrowed(source, given) if isinstance(source, Recording) else _opened(source, given)
        if hertz and recording.rate and not math.isclose(hertz, recording.rate, rel_tol=RATE_TOLERANCE):
            raise InputError(
                f"the rate given is {hertz:g} Hz, but the file's own is {recording.rate:g} Hz; "
                "correct --rate or the manifest, or leave the rate out"
            )
        first_faulty = recording.onset if onset is None else times.row_of("onset", onset, recording)
        if onset is not None and (first_faulty or 0) >= len(recording):
            raise InputError(f"the onset is row {first_faulty}, but there are only {len(recording)} rows")
        recording = _with_speed(recording, stated, span)
        return calibrated(_with_bearings(recording, known), unit, sensitivity).replace(
            rate=hertz or recording.rate,
            iso=recording.iso if iso is None else facts.iso_class(iso),
            mains=recording.mains if mains is None else facts.quantity("mains (--mains)", mains, facts.HERTZ),
            label=facts.class_label(recording.label if label is None else label),
            onset=first_faulty,
            end=recording.end if end is None else times.row_of("end", end, recording),
        )


def _opened(source: Readable, given: Given) -> Recording:
    """A file or a frame, with its own facts alone."""
    if isinstance(source, str | os.PathLike):
        kind, contents = open_file(Path(source).expanduser(), given.channel)
    else:
        import pandas as pd

        from jfault.data.readers.frames import from_frames

        frame = pd.DataFrame(source)
        counts_rows = frame.index.dtype.kind in "iu" and frame.index.name is None
        frame = frame.reset_index(drop=counts_rows, allow_duplicates=True)
        kind, contents = "DataFrame", from_frames([frame], Contents((), dict(frame.attrs)))
    return assemble(contents, given).replace(name=name_of(source), format=kind)


def _narrowed(recording: Recording, given: Given) -> Recording:
    """A Recording whose channels are chosen as a file's are, now that more may be known of it."""
    old = {column.name: column for column in recording.columns}
    block = dict(zip(recording.channels, recording.samples.T, strict=True))
    settled = not 1 < len(block) == len(recording.channels) or any(c.role == VIBRATION for c in old.values())
    if settled and given.channel is None and given.speed_channel is None and not given.ignore:
        return recording
    shaft = given.shaft or bool(recording.rpm or recording.orders)
    given = given._replace(rate=given.rate or recording.rate, rpm=given.rpm or recording.rpm, shaft=shaft)
    stated = {name: unit or units.in_name(name) for name, unit in zip(block, recording.units, strict=False)}
    columns = channels.choose([old.get(name, Column(name))._replace(unit=stated[name]) for name in block], block, given)
    if tachometer := channels.speed_column(columns, given):
        turns = speed.at_each_row(block[tachometer.name], tachometer, given.rate, given.rpm)
        recording = recording.replace(speed=turns)
    used = {column.name: column.unit for column in columns if column.used}
    return (recording if len(used) == len(block) else recording.pick(*used)).replace(
        units=tuple(used.values()),
        columns=tuple((old | {column.name: column for column in columns}).values()),
        notes=(*recording.notes, *channels.left_out(columns, given)),
    )


def _with_speed(recording: Recording, given: object, span: tuple[float, float] | None) -> Recording:
    """With the speed given, or else the file's own: that of its speed channel while it runs, or the one it states."""
    turns, own = recording.speed, recording.rpm
    measured = float(np.median(turns[turns > 0])) if turns is not None and (turns > 0).any() else None
    own = own or measured
    if span and not (own and span[0] <= own <= span[1]):
        return recording.replace(rpm=sum(span) / 2, rpm_range=span)
    rpm, notes = own if given is None or span else facts.speed(given, own), recording.notes
    if rpm and own and not math.isclose(rpm, own, rel_tol=SPEED_TOLERANCE):
        notes += (f"used the speed given, {rpm:g} rpm, though the file states {own:g} rpm",)
    # The channel may be that of another shaft, such as the motor's ahead of a gearbox.
    if turns is not None and rpm and measured and abs(measured / rpm - 1) > speed.AGREEMENT:
        turns = turns * np.float32(rpm / measured)
    return recording.replace(rpm=rpm, speed=turns, notes=notes)


def _with_bearings(recording: Recording, given: tuple[Bearing, ...]) -> Recording:
    if not given:
        return recording
    if not given[0].name and (orders := with_spin_order(given[0].variants[0])) != given[0].variants[0]:
        note = f"the BSF given, {2 * orders.bsf:g}, is twice the spin order that the races imply, so it was halved"
        return recording.replace(orders=orders, notes=(*recording.notes, note))
    return recording.replace(orders=given[0].variants[0], bearings=given)
