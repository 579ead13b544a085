"""The shaft's speed at each row, from a channel of speed or of a tachometer's pulses."""

import numpy as np

from jfault.data import facts
from jfault.data.recording import Column

# A speed channel that is this near the stated speed is in the unit that makes it so.
AGREEMENT = 0.25
SLOWEST_BARE_RPM = 300


def pulses(x: np.ndarray) -> np.ndarray | None:
    """The rows at which each pulse begins, to a fraction of a row, if the signal is a regular train of pulses."""
    low, high = x.min(), x.max()
    if np.mean(np.abs(x[::17] - (low + high) / 2) < 0.2 * (high - low)) > 0.2:  # The quick answer for vibration.
        return None
    level = (x - low) / ((high - low) or 1)
    level = 1 - level if level.mean() > 0.6 else level
    clear = np.flatnonzero(np.abs(level - 0.5) > 0.2)
    # A train of pulses is nearly always at one of two levels, where vibration is mostly between its extremes.
    if len(clear) < 0.9 * len(x):
        return None
    after = clear[1:][np.diff((level[clear] > 0.5).astype(np.int8)) > 0]
    before = clear[np.searchsorted(clear, after) - 1]
    edges = before + (after - before) * (0.5 - level[before]) / (level[after] - level[before])
    periods = np.diff(edges)
    regular = len(periods) >= 3 and np.mean(np.abs(np.diff(periods)) < 0.1 * periods[1:] + 1) > 0.8
    return edges if regular else None


def at_each_row(x: np.ndarray, column: Column, rate: float | None, stated: float | None) -> np.ndarray | None:
    """The speed in rpm, or None where the channel's scale is open and no ``stated`` speed settles it."""
    rows, known = np.arange(len(x)), np.isfinite(x)
    if not known.any():
        return None
    x = x if known.all() else np.interp(rows, rows[known], x[known])
    if (edges := pulses(x)) is not None and column.unit != "rpm" and x.min() < 0.5 * x.max() + 0.5 * x.min():
        if not rate or not (stated or column.why != "regular pulses"):
            return None
        each = 60 * rate / np.diff(edges)
        per_turn = max(round(np.median(each) / stated), 1) if stated else 1
        # Over whole turns, so that unevenly spaced marks do not show as a swing in speed.
        edges = edges[::per_turn] if len(edges) > 2 * per_turn else edges
        turns = 60 * rate / np.diff(edges) / (per_turn if len(edges) == len(each) + 1 else 1)
        return turns[np.clip(np.searchsorted(edges, rows) - 1, 0, len(turns) - 1)].astype(np.float32)
    x, usual = np.abs(x), abs(float(np.median(x[x != 0]))) if x.any() else 0.0
    scale = facts.RPM.get(facts.fold(column.unit or (facts.named(column.name) or ("", ""))[1]) or "?")
    if scale is None and stated and usual:
        scale = next((s for s in (1.0, 60.0) if abs(s * usual / stated - 1) < AGREEMENT), None)
        scale = scale or (stated / usual if np.std(x) < usual and np.std(np.diff(x)) < 0.1 * usual else None)
    scale = scale or (1.0 if usual >= SLOWEST_BARE_RPM and not stated else None)
    return (x * scale).astype(np.float32) if scale else None
