"""The ``orders`` front end: examples that mean the same on every bearing, speed, sampling rate and sensor gain."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from jfault.data.recording import Recording
from jfault.frontends.envelopes import BANDS, HIGHEST_HZ, PROFILE, Envelopes, envelopes
from jfault.frontends.families import CANDIDATES, FAULTS, Families, families
from jfault.frontends.windows import SHARED_BAND

CHARACTER = PROFILE + 2 * len(BANDS)


def examples(measured: Envelopes, found: Families) -> np.ndarray:
    """One vector for each segment: the readings of its candidate families, then its character."""
    readings = np.concatenate(list(found.readings.values()), axis=-1, dtype=np.float32)
    parts = [readings, measured.profile, measured.peakiness]
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1, dtype=np.float32)


def split(x: Any) -> tuple[Any, Any]:
    """Examples as their readings (examples x faults x candidates x readings) and their character.

    The readings compare between machines. The character (the shape of the spectrum, and how impulsive each band is)
    belongs to one machine and sensor, and can tell apart faults that show no line.
    """
    return x[:, :-CHARACTER].reshape(len(x), len(FAULTS), CANDIDATES, -1), x[:, -CHARACTER:]


@dataclass(frozen=True)
class OrderSpectra:
    """Envelope spectra of segments of about 2 seconds, read at the fault orders of the recording's own bearing.

    Attributes:
        highest: the frequency in Hz above which the signal is ignored. It is learnt as what all of a domain's
            recordings hold, so that their rates cannot give their classes away. None uses all that each one holds.
    """

    name: ClassVar[str] = "orders"
    per_row: ClassVar[bool] = False

    highest: float | None = None

    def fit(self, own: Sequence[Recording], other: Sequence[Recording]) -> Self:
        return replace(self, highest=shared_highest(own))

    def __call__(self, recording: Recording) -> np.ndarray:
        orders = recording.need("orders")
        return np.concatenate([examples(e, families(e, orders)) for e in envelopes(recording, self.highest)])


def shared_highest(recordings: Sequence[Recording]) -> float:
    """The highest frequency that all these recordings hold, clear of any anti-alias filter if their rates differ."""
    rates = [r.need("rate") for r in recordings]
    return min(min(rates) / 2 * (SHARED_BAND if max(rates) > 1.001 * min(rates) else 1), HIGHEST_HZ)
