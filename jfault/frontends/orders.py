"""The ``orders`` front end: examples that mean the same on every bearing, speed, sampling rate and sensor gain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from jfault.data.bearings import Orders
from jfault.data.recording import Recording
from jfault.frontends import OneChannel
from jfault.frontends.envelopes import BANDS, HIGHEST_HZ, PROFILE, Demodulation, Envelopes, envelopes
from jfault.frontends.families import families
from jfault.frontends.windows import SHARED_BAND
from jfault.registry import register

CHARACTER = PROFILE + 2 * len(BANDS)


@register("jfault.orders")
@dataclass(frozen=True)
class OrderSpectra(Demodulation, OneChannel):
    """Envelope spectra of segments of about 2 seconds, read at the fault orders of the recording's own bearing.

    An example's readings compare between machines. Its last `CHARACTER` numbers (the shape of the spectrum, and how
    impulsive each band is) belong to one machine and sensor. ``highest`` is learnt as what all of a domain's recordings
    hold, so that their rates cannot give their classes away.
    """

    name: ClassVar[str] = "orders"

    def fit(self, own: Sequence[Recording], other: Sequence[Recording]) -> Self:
        return replace(self, highest=shared_highest(own))

    def of(self, measured: Envelopes, orders: Orders) -> np.ndarray:
        """One vector for each segment: the readings of its candidate families, then its character."""
        readings = np.concatenate(list(families(measured, orders, self.search).readings.values()), axis=-1)
        parts = [readings, measured.profile, measured.peakiness]
        return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1, dtype=np.float32)

    def __call__(self, recording: Recording) -> np.ndarray:
        orders = recording.need("orders", "rate", "rpm")
        return np.concatenate([self.of(block, orders) for block in envelopes(recording, self)])


def shared_highest(recordings: Sequence[Recording]) -> float:
    """The highest frequency that all these recordings hold, clear of any anti-alias filter if their rates differ."""
    rates = [r.need("rate") for r in recordings]
    return min(min(rates) / 2 * (SHARED_BAND if max(rates) > 1.001 * min(rates) else 1), HIGHEST_HZ)
