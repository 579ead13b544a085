"""How long there is until a rising level reaches the limit of danger."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np

FEWEST, MOST = 3, 200
# A slope counts if it is this many times its standard error.
SIGNIFICANT = 4.0
# No trend is carried further than this many times its own length.
FURTHEST = 20


def days_to_limit(times: Sequence[datetime], margins: Sequence[float]) -> float | None:
    """By a straight line through the dB that were left at those times, which is growth by a steady factor.

    None unless they are plainly falling, and still are.

    >>> round(days_to_limit([datetime(2026, 1, day) for day in (1, 2, 3, 4)], [9, 8, 7, 6]), 3)
    6.0
    """
    days = np.array([(time - times[-1]) / timedelta(days=1) for time in times[-MOST:]])
    left = np.array(margins[-MOST:])
    if len(days) < FEWEST or not days[0]:
        return None
    slope, now = np.polyfit(days, left, 1)
    scatter = np.sqrt(np.square(left - now - slope * days).sum() / (len(days) - 2))
    falling = -slope * np.linalg.norm(days - days.mean()) > SIGNIFICANT * scatter
    recent = slice(-max(len(days) // 3, FEWEST), None)
    if not falling or np.cov(days[recent], left[recent])[0, 1] >= 0 or left[-1] <= 0:
        return None
    ahead = float(left[-1] / -slope)
    return ahead if ahead <= FURTHEST * -days[0] else None
