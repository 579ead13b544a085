"""Finds the normal operation in the unlabelled tables of another plant or operating mode."""

from collections.abc import Sequence

import numpy as np

from jfault.data.recording import NORMAL, Recording
from jfault.errors import InputError, warn
from jfault.frontends import tables
from jfault.frontends.rows import Rows
from jfault.frontends.series import runs

# A block of this many rows is calm if each variable's RMS deviation from normal is under this many spreads.
BLOCK, CALM = 50, 3.0
# Fewer calm rows than this cannot show how the variables relate.
ENOUGH = 200


def _mean_squares(rows: Rows, recording: Recording) -> np.ndarray:
    """Blocks x variables, of the deviations; infinite where the plant stands still."""
    table = rows.cleaned(recording)
    z = np.where(table.usable[:, None], rows.standardised(table), np.inf)
    return (z[: len(z) // BLOCK * BLOCK].reshape(-1, BLOCK, z.shape[1]) ** 2).mean(1)


def _calm_parts(target: Sequence[Recording], source: Sequence[Recording]) -> list[Recording]:
    """The calm stretches of the target's unlabelled tables, as normal tables; none if the source's normal will serve.

    Judged by the source's relations between variables, most healthy rows of another mode would be alarms.
    """
    unlabelled = [r for r in target if r.label is None]
    if sum(map(len, unlabelled)) < ENOUGH or tables.knows_normal(target) or not tables.knows_normal(source):
        return []
    rows, parts = Rows(columns=tables.shared_columns(target, source, quiet=True)), []
    own = rows.fit(target, source)
    if np.array_equal(np.asarray(own.centre), np.asarray(rows.fit(source, target).centre)):
        return []
    squares = [_mean_squares(own, recording) for recording in unlabelled]
    every = np.concatenate(squares)
    # A fault widens the spread that is estimated from its own table, but not that of the typical block.
    typical = np.clip(np.median(every, axis=0), 0.01, 1) if len(every) else 1
    for recording, blocks in zip(unlabelled, squares, strict=True):
        calm = (blocks / typical).max(1) < CALM**2
        spans = [(BLOCK * int(a), BLOCK * int(b)) for a, b in zip(*runs(calm), strict=True) if calm[a]]
        parts += [recording.cut(*span).replace(label=NORMAL) for span in spans]
    if sum(map(len, parts)) >= ENOUGH:
        return parts
    if len(unlabelled) == len(target):
        raise InputError(
            f"the target runs at another operating point than the source, and fewer than {ENOUGH} of its rows look "
            "like normal operation; add a table of that, with the label normal"
        )
    return []


def with_normal_found(target: Sequence[Recording], source: Sequence[Recording]) -> Sequence[Recording]:
    """The target's tables to train on.

    If none has a label they give only their calm parts, since guessed labels would then add false alarms.
    """
    if not (calm := _calm_parts(target, source)):
        return target
    warn(f"the target has no rows marked normal, so its {sum(map(len, calm)):,} calm rows were taken for them")
    return [*calm, *target] if any(r.label for r in target) else calm
