"""From the blocks of a file to a Recording."""

import math
from itertools import chain, islice

import numpy as np

from jfault.data import roles, speed
from jfault.data.channels import Given, choose, find, left_out, speed_column
from jfault.data.readers.clock import Clock, split_clock
from jfault.data.readers.contents import Block, Contents, check_size
from jfault.data.readers.stated import own_facts
from jfault.data.recording import TIME, Column, Recording
from jfault.errors import InputError

RATE_TOLERANCE = 0.005
FLOAT32_ROWS = 2**20


def _outline(contents: Contents, first: Block, whole: bool, given: Given) -> tuple[dict[str, Column], Clock | None]:
    """Each column by its name in the blocks, and the clock."""
    parts = split_clock(first) if given.time_column is None else {}
    stated = contents.roles | dict.fromkeys(parts, TIME)
    if given.time_column not in (None, "none"):
        stated[name := find(given.time_column or 0, list(first), option="--time-column")] = TIME
        if first[name].dtype.kind not in "fiumM":
            raise InputError(f"--time-column {name} holds neither numbers nor times")
    columns = {column.name: column for column in roles.outline(first, contents.units, stated, whole)}
    times = [column for column in columns.values() if column.role == TIME]
    contents.stated |= {column.name: first[column.name][0] for column in times if column.unit == "Hz"}
    if given.time_column is not None:  # Other columns that merely rise are then measurements.
        columns |= {c.name: Column(c.name, unit=c.unit) for c in times if c.why == roles.RISES}
        times = [column for column in times if column.name in stated]
    times = [column for column in times if column.why != roles.COUNT and column.unit != "Hz"]
    # Unnamed channels count from 0 whether or not a time column stands before them.
    if list(first) == [str(number) for number in range(len(first))]:
        used = [name for name in columns if columns[name].used]
        columns = {n: c._replace(name=str(used.index(n)) if c.used else f"column {n}") for n, c in columns.items()}
    return columns, Clock(first, times, parts) if times else None


def assemble(contents: Contents, given: Given) -> Recording:
    """Read every block, keeping the channels, the times and the speed. The first block decides what each column is."""
    blocks, notes = iter(contents.blocks), contents.notes
    first, *second = list(islice(blocks, 2)) or [{}]
    if not first or not len(next(iter(first.values()))):
        raise InputError("is empty, with no samples")
    outlined, clock = _outline(contents, first, not second, given)
    keys = {column.name: key for key, column in outlined.items()}
    rate, rpm = own_facts(contents.stated, given.rate)
    one = sum(column.used and column.unit != "rpm" and column.name.lower() != "rpm" for column in outlined.values()) < 2
    timed = clock and clock.rate(given.rate or rate, given.shaft or bool(rpm) or one, notes)
    rate = own_facts(contents.stated, timed)[0] if timed else rate
    if rate and timed and not math.isclose(rate, timed, rel_tol=RATE_TOLERANCE):
        raise InputError(f"states a rate of {rate:g} Hz, but its time column gives {timed:g} Hz")
    rate, shaft, channel = rate or timed or None, given.shaft or bool(rpm), contents.channel or given.channel
    given = given._replace(rate=rate or given.rate, rpm=given.rpm or rpm, shaft=shaft, channel=channel)
    columns = choose(list(outlined.values()), {name: first[key] for name, key in keys.items()}, given)
    used, tachometer = [column for column in columns if column.used], speed_column(columns, given)
    check_size(contents.rows, len(used))

    dtype = np.result_type(*(first[keys[column.name]] for column in used)).newbyteorder("=")
    dtype = dtype if dtype == np.float32 else np.dtype(np.float64)
    store, ticks, turns, rows = bytearray(), bytearray(), bytearray(), 0  # They grow in place, unlike arrays.
    states: dict[str, list[np.ndarray]] = {c.name: [] for c in roles.states(columns)}
    for block in chain([first], second, blocks):
        check_size(rows := rows + len(block[keys[used[0].name]]), len(used))
        if rows >= FLOAT32_ROWS and dtype != np.float32:
            store, dtype = bytearray(np.frombuffer(store, dtype).astype(np.float32).data), np.dtype(np.float32)
        store += np.stack([block[keys[c.name]] for c in used], 1, dtype=dtype, casting="unsafe").ravel().data
        ticks += clock.of(block).tobytes() if clock else b""
        turns += block[keys[tachometer.name]].astype(np.float32).tobytes() if tachometer else b""
        states = {name: [*parts, block[keys[name]]] for name, parts in states.items()}
    rpms = np.frombuffer(turns, np.float32)[order := slice(None, None, -1 if clock and clock.backwards else 1)]
    columns = roles.with_unit(columns, str(contents.stated.get("unit", "")))
    return Recording(
        np.frombuffer(store, dtype).reshape(-1, len(used))[order],
        rate,
        tuple(column.name for column in used),
        rpm,
        units=tuple(column.unit for column in columns if column.used),
        times=clock.finish(np.frombuffer(ticks, clock.of(first).dtype), notes) if clock else None,
        speed=tachometer and speed.at_each_row(rpms, tachometer, given.rate, given.rpm),
        notes=(*left_out(columns, given), *notes),
        columns=tuple(columns),
        states={name: np.concatenate(parts)[order] for name, parts in states.items()},
    )
