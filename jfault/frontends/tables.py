"""What the front ends of process tables share: columns matched by name, and a plant's normal operation."""

from collections.abc import Sequence

import numpy as np

from jfault.data.facts import fold
from jfault.data.recording import NORMAL, Recording
from jfault.errors import InputError, listed, warn
from jfault.frontends.series import forward_filled

# Fewer normal rows than this say more of the noise than of the plant, and a spread from elsewhere counts as this many.
FEWEST_NORMAL_ROWS = 5
# A variable that never moves in normal operation has no unit of its own, and gets this share of its size instead.
STILL = 0.01
# The rows in each stretch that stands for a long table, and the cells from which a table is kept in float32.
EXCERPT = 1000
LARGE = 2**24


def has_header(recording: Recording) -> bool:
    """Whether the columns have names of their own."""
    return recording.channels != tuple(str(i) for i in range(len(recording.channels)))


def places(recording: Recording, columns: Sequence[str], empty: bool = False) -> dict[str, list[int]]:
    """Where each of those columns is in the table. Case and spacing count only between names that differ in no more.

    A table without a header is taken in the order given. With ``empty``, a column that the reader has dropped for
    having no readings is at -1.
    """
    if not has_header(recording) and len(recording.channels) == len(columns):
        return {name: [number] for number, name in enumerate(columns)}
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    dropped = [(-1, column.name) for column in recording.columns if empty and column.why == "empty"]
    for number, name in [*enumerate(recording.channels), *dropped]:
        exact.setdefault(name, []).append(number)
        if name not in columns:
            loose.setdefault(fold(name), []).append(number)
    return {name: found for name in columns if (found := exact.get(name) or loose.get(fold(name)))}


def shared_columns(own: Sequence[Recording], other: Sequence[Recording], quiet: bool = False) -> tuple[str, ...]:
    """The variables that every table has, in an order that does not depend on which domain is which.

    A column that only counts the rows is no variable: a model would learn the row of the onset from it.
    """
    every = [*own, *other]
    named = [r for r in every if has_header(r)] or every
    order = min(next(r.channels for r in part if r in named) for part in (own, other) if set(part) & set(named))
    shared, counters = set(order), set(order)
    for recording in every:
        found = places(recording, order)
        if shared.isdisjoint(found) or (not has_header(recording) and len(recording.channels) != len(order)):
            raise InputError(
                f"{recording.name}: its columns ({listed(recording.channels)}) do not match those of the other tables "
                f"({listed(order)}); give every table a header with the same names"
            )
        shared &= set(found)
        counters &= {name for name, at in found.items() if (np.diff(recording.samples[:, at[0]] * 1.0) == 1).all()}
    kept = set(map(fold, shared))
    if not quiet and (dropped := sorted({name for r in named for name in r.channels if fold(name) not in kept})):
        warn(f"left out, because not every table has them: {listed(dropped)}")
    return tuple(name for name in order if name in (shared - counters or shared))


def readings(recording: Recording, columns: Sequence[str]) -> np.ndarray:
    """A copy of those columns, with NaN where there is no number. Only a very large table is not in float64."""
    if len(recording) == 0:
        raise InputError(f"{recording.name}: is empty, with no rows")
    found = places(recording, columns, empty=True)
    if missing := [name for name in columns if name not in found]:
        raise InputError(
            f"{recording.name}: lacks {len(missing)} of the model's {len(columns)} columns: {listed(missing)} "
            f"(it has {listed(recording.channels)})"
        )
    if twice := [name for name in found if len(found[name]) > 1 or columns.count(name) > 1]:
        raise InputError(f"{recording.name}: more than one column is named {listed(twice)}")
    at = np.array([found[name][0] for name in columns])
    table = np.empty((len(recording), len(at)), np.float32 if len(recording) * len(at) > LARGE else np.float64, "F")
    for start in range(0, len(table), EXCERPT):
        block = recording.samples[start : start + EXCERPT, at]
        table[start : start + EXCERPT] = np.where((np.abs(block) < 1e30) & (at >= 0), block, np.nan)
    return table


def values(recording: Recording, columns: Sequence[str]) -> np.ndarray:
    """Those columns as float64. A cell with no number has that of the row before, or else the column's first."""
    table = forward_filled(readings(recording, columns))
    return np.nan_to_num(forward_filled(table[::-1])[::-1]).astype(np.float64, order="C")


def excerpts(recordings: Sequence[Recording], rows: int) -> Sequence[Recording]:
    """The tables themselves or, if they have more rows than that, evenly spread stretches of them."""
    if (share := rows / sum(map(len, recordings))) >= 1:
        return recordings
    return [r.cut(at, at + EXCERPT) for r in recordings for at in range(0, len(r), int(EXCERPT / share))]


def normal_parts(recordings: Sequence[Recording]) -> list[Recording]:
    """The stretches that are known to be healthy: whole normal tables, and the rows before an onset."""
    return [r if r.label == NORMAL else r.cut(0, r.onset or 0) for r in recordings if r.label == NORMAL or r.onset]


def _moments(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation, after pulling in values far outside the central 90%, such as a logger's -9999."""
    low, middle, high = np.quantile(table, [0.05, 0.5, 0.95], axis=0, method="nearest")
    room = np.where(high > low, 1.5 * (high - low), np.inf)
    offsets = np.clip(table - middle, -room, room)
    return middle + offsets.mean(0), offsets.std(0)


def _by_class(recordings: Sequence[Recording], columns: Sequence[str]) -> dict[object, np.ndarray]:
    """The median row of each label, and of each unlabelled table."""
    tables: dict[object, list[np.ndarray]] = {}
    for recording in recordings:
        if len(faulty := values(recording, columns)[recording.onset or 0 :]):
            tables.setdefault(recording.label or recording, []).append(faulty)
    return {key: np.median(np.concatenate(parts), axis=0) for key, parts in tables.items()}


def _normal_rows(recordings: Sequence[Recording], columns: Sequence[str]) -> np.ndarray:
    return np.concatenate([np.zeros((0, len(columns))), *(values(r, columns) for r in normal_parts(recordings))])


def knows_normal(recordings: Sequence[Recording]) -> bool:
    """Whether there are enough healthy rows to measure normal operation."""
    return sum(map(len, normal_parts(recordings))) >= FEWEST_NORMAL_ROWS


def operating_point(
    own: Sequence[Recording], other: Sequence[Recording], columns: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each variable's mean and standard deviation in the normal operation of the plant that ``own`` comes from.

    With no healthy rows they are estimated. Most faults leave most variables alone, so the centre is the median over
    the classes, and the spread that of the quieter tables. Where the other plant's normal operation is known, the
    classes that both have give the offset from it, and if most variables show none it is the same plant.
    """
    tables = [values(r, columns) for r in own]
    everything = np.concatenate(tables)
    spreads = [_moments(table)[1] for table in tables if len(table) >= FEWEST_NORMAL_ROWS] or [everything.std(0)]
    scale = np.quantile(spreads, 0.25, axis=0)
    theirs = _moments(_normal_rows(other, columns)) if knows_normal(other) else None
    if knows_normal(own):
        normal = _normal_rows(own, columns)
        centre, measured = _moments(normal)
        # A few rows understate a spread, above all that of a slow variable.
        doubt = FEWEST_NORMAL_ROWS / len(normal)
        hint = np.clip(theirs[1] if theirs else scale, measured, 4 * measured)
        scale = (1 - doubt) * measured + doubt * hint
    else:
        mine, others = _by_class(own, columns), _by_class(other, columns)
        both = [key for key in mine if key in others]
        if theirs and both:
            centre = theirs[0] + np.median([mine[key] - others[key] for key in both], axis=0)
            scale = np.where(theirs[1] > 0, np.clip(scale, theirs[1] / 2, theirs[1] * 2), scale)
        else:
            centre = np.median([mine[key] for key in both or mine] or everything, axis=0)
        if theirs and (np.abs(centre - theirs[0]) <= theirs[1]).mean() > 0.5:
            centre, scale = theirs
    size = np.maximum(np.abs(centre), np.ptp(everything, axis=0))
    return centre, np.where(scale > 1e-9 * size, scale, STILL * np.where(size > 0, size, 1))
