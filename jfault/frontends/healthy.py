"""Tables made fit to learn from: without their stops, gaps, failed sensors and upsets, and with notes on each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from jfault.data.recording import NORMAL, Recording
from jfault.data.times import time_of
from jfault.errors import InputError, listed
from jfault.frontends import modes, tables
from jfault.frontends.cleaning import FROZEN, Cleaning, Table, cell_notes
from jfault.frontends.series import forward_filled, runs

LEFT_OUT = -1
# Upsets in a smaller share of the normal rows sway no classifier's front end, and teach it what is no fault.
RARE = 0.02


@dataclass(frozen=True)
class Healthy:
    """Some tables of one plant, cleaned.

    Attributes:
        cleaning: as it was fitted to them.
        tables: one for each.
        modes: for each table, the operating mode of each normal row, or `LEFT_OUT`.
        notes: what was left out.
    """

    cleaning: Cleaning
    tables: list[Table]
    modes: list[np.ndarray]
    notes: list[str]

    @classmethod
    def of(
        cls, recordings: Sequence[Recording], columns: Sequence[str], cleaning: Cleaning, rare: float = 0
    ) -> Healthy:
        """Fit the cleaning, and sort the normal rows into modes and upsets. Upsets below the share ``rare`` stay."""
        cleaning = cleaning.fit(recordings, columns)
        cleaned = [cleaning(recording, columns) for recording in recordings]
        found = _modes(recordings, cleaned, rare)
        if rests := _rests(cleaned, found):
            for values in rests:
                cleaning = cleaning.resting_at(values)
            cleaned = [cleaning(recording, columns) for recording in recordings]
            found = _modes(recordings, cleaned, rare)
        return cls(cleaning, cleaned, found, _notes(recordings, columns, cleaned, found))


def _normal(recording: Recording) -> np.ndarray:
    return np.arange(len(recording)) < (len(recording) if recording.label == NORMAL else recording.onset or 0)


def _modes(recordings: Sequence[Recording], cleaned: Sequence[Table], rare: float) -> list[np.ndarray]:
    kept = [_normal(recording) & table.usable for recording, table in zip(recordings, cleaned, strict=True)]
    parts = [table.values[: _normal(recording).sum()] for recording, table in zip(recordings, cleaned, strict=True)]
    values = parts[0] if len(parts) == 1 else np.concatenate(parts)
    rows = np.flatnonzero(np.concatenate([own[: len(part)] for own, part in zip(kept, parts, strict=True)]))
    numbers = np.repeat(np.arange(len(kept)), [own.sum() for own in kept])
    found = modes.find(values, rows, numbers)
    for mode in np.unique(found):
        own = np.flatnonzero(found == mode)
        if (upset := modes.outlying(values, rows[own])).mean() >= rare:
            found[own[upset]] = LEFT_OUT
    each = [np.full(len(rows), LEFT_OUT, np.int8) for rows in kept]
    for number, rows in enumerate(kept):
        each[number][rows] = found[numbers == number]
    return each


def _rests(cleaned: Sequence[Table], found: Sequence[np.ndarray]) -> list[np.ndarray]:
    """A tag that stands still throughout one of several modes has not failed: it is switched off in that mode."""
    rests, sizes = [], np.bincount(np.concatenate(found) + 1)[1:]
    for mode in range(len(sizes) * (len(sizes) > 1)):
        rows, values = np.zeros(cleaned[0].values.shape[1]), np.full(cleaned[0].values.shape[1], np.nan)
        for table, its in zip(cleaned, found, strict=True):
            for failure in (f for f in table.failures if f.how == FROZEN or f.value == 0):
                if inside := (its[failure.start : failure.stop] == mode).sum():
                    rows[failure.tag] += inside
                    values[failure.tag] = failure.value
        if (rows > 0.9 * sizes[mode]).any():
            rests.append(np.where(rows > 0.9 * sizes[mode], values, np.nan))
    return rests


def where(recordings: Sequence[Recording], masks: Sequence[np.ndarray]) -> str:
    """How many rows are marked, and where the first of them are."""
    spans = [
        (recording, start, stop - 1)
        for recording, mask in zip(recordings, masks, strict=True)
        for start, stop in zip(*runs(mask), strict=True)
        if mask[start]
    ]
    places = []
    for recording, first, last in spans[:3]:
        ends = time_of(recording, first), time_of(recording, last)
        place = ("rows " * isinstance(ends[0], int) + "{} to {}").format(*ends)
        places.append(place + f" of {recording.name}" * (len(recordings) > 1))
    count = sum(int(mask.sum()) for mask in masks)
    more = f" and {len(spans) - 3} more" * (len(spans) > 3)
    return f"{count:,} of {sum(map(len, masks)):,} rows ({', '.join(places)}{more})"


def _notes(
    recordings: Sequence[Recording], columns: Sequence[str], cleaned: Sequence[Table], found: Sequence[np.ndarray]
) -> list[str]:
    upsets = [_normal(r) & t.usable & (m == LEFT_OUT) for r, t, m in zip(recordings, cleaned, found, strict=True)]
    causes = {
        "a shutdown": [table.stopped for table in cleaned],
        "a shutdown or a failure of the record, since most tags stand still or are empty": [t.blank for t in cleaned],
        "outlying, far from the rest of normal operation": upsets,
    }
    notes = [f"left out {where(recordings, masks)} as {why}" for why, masks in causes.items() if any(map(any, masks))]
    if failed := dict.fromkeys(f"{columns[f.tag]} ({f.how})" for table in cleaned for f in table.failures):
        notes.append(f"left out the readings of sensors while they had failed: {listed([*failed])}")
    return notes + cell_notes(columns, *np.sum([(table.bad_cells, table.held.sum(0)) for table in cleaned], axis=0))


def without_dead(recordings: Sequence[Recording], columns: Sequence[str]) -> tuple[tuple[str, ...], list[str]]:
    """The columns that hold something besides 0 and error codes, and a note on the others."""
    alive = np.zeros(len(columns), bool)
    for part in tables.excerpts(recordings, 2**22 // len(columns)):
        x = tables.readings(part, columns)
        alive |= (np.isfinite(x) & ~np.isin(x, (0, *Cleaning.codes))).any(0)
    if not alive.any():
        raise InputError(f"{recordings[0].name}: every tag is dead: empty, at 0 or at an error code throughout")
    dead = [name for name, lives in zip(columns, alive, strict=True) if not lives]
    dead += dict.fromkeys(c.name for r in recordings for c in r.columns if c.why == "empty" and c.name not in columns)
    note = f"left out the dead tags, which are empty, at 0 or at an error code throughout: {listed(dead)}"
    return tuple(name for name in columns if name not in dead), [note] * bool(dead)


def tidied(recordings: Sequence[Recording], when: str | None = None) -> tuple[list[Recording], list[str]]:
    """The tables of one plant as unbroken stretches of numbers, for any front end to learn from; and the notes.

    A table with nothing to mend stays as it is. One with an end stops there, since a plant takes time to recover.
    """
    recordings = [r if r.end is None else r.cut(0, r.end).replace(end=None) for r in recordings]
    if not recordings:
        return [], []
    columns = tables.shared_columns(recordings, (), quiet=True)
    healthy, pieces = Healthy.of(recordings, columns, Cleaning(when), RARE), []
    for recording, table, found in zip(recordings, healthy.tables, healthy.modes, strict=True):
        normal = _normal(recording)
        kept = np.where(normal, found != LEFT_OUT, table.usable)
        cuts = np.union1d(np.flatnonzero(table.breaks), [*runs(kept)[0], len(kept)]).tolist()
        if len(cuts) == 2 and kept.all() and not np.isnan(table.values).any():
            pieces.append(recording)
            continue
        samples, failed = recording.samples.astype(np.float64), table.failed()
        places = [at for at, *_ in tables.places(recording, columns, empty=True).values()]
        for failure in (f for f in table.failures if f.how == FROZEN):  # In a fault, that may be what the plant did.
            table.values[max(failure.start, normal.sum()) : failure.stop, failure.tag] = failure.value
        for tag, at in enumerate(places):
            if at >= 0:
                samples[:, at] = _mended(table.values[:, tag], samples[:, at], failed[:, tag] & normal)
        for start, stop in ((a, b) for a, b in pairwise(cuts) if kept[a]):
            piece = recording.replace(samples=samples).cut(start, stop)
            pieces.append(piece.replace(label=NORMAL, onset=None) if normal[stop - 1] else piece)
    if not pieces:
        raise InputError(f"no rows are left to learn from: {'; '.join(healthy.notes)}")
    return pieces, healthy.notes


def _mended(clean: np.ndarray, raw: np.ndarray, failed: np.ndarray) -> np.ndarray:
    """A bad cell takes the reading before it. A failure in normal rows is filled with the tag's good readings."""
    good = clean[np.isfinite(clean)]
    if not len(good):
        return np.nan_to_num(raw)
    mended = forward_filled(clean)
    mended[failed] = np.resize(good, failed.sum())
    return np.where(np.isnan(mended), good[0], mended)
