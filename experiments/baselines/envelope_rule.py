"""The classical envelope-peak rule, as a baseline that learns nothing.

It takes the envelope spectrum of the most impulsive band, and names the fault whose first three harmonics stand highest
over the noise floor, if they stand high enough.
"""

from __future__ import annotations

import numpy as np

from jfault.data.recording import NORMAL, Recording
from jfault.frontends.envelopes import Demodulation, decibels, envelopes, squared
from jfault.frontends.families import FAULTS, fault_orders

THRESHOLD_DB = 15.0
TOLERANCE = 0.05


def strongest(recording: Recording) -> tuple[str, float]:
    """One of FAULTS, and its height in dB. The harmonics must share one slip, and are read in the whole band too."""
    blocks = list(envelopes(recording, Demodulation()))
    spectra = decibels(squared(np.concatenate([block.spectra for block in blocks])).mean(0))
    impulsive = np.concatenate([block.peakiness[..., 0] for block in blocks]).mean(0).argmax()
    slips = np.linspace(1 - TOLERANCE, 1 + TOLERANCE, 301)
    orders = fault_orders(recording.need("orders"))[:, None, None] * slips[:, None] * np.arange(1, 4)
    heights = spectra[[0, impulsive]][:, np.rint(orders / blocks[0].step).astype(int)].mean(-1).max((0, 2))
    return FAULTS[heights.argmax()], float(heights.max())


def verdict(recording: Recording) -> str:
    """``normal`` or one of FAULTS."""
    fault, height = strongest(recording)
    return fault if height >= THRESHOLD_DB else NORMAL
