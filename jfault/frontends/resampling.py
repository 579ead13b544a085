"""Change of sampling rate."""

from __future__ import annotations

from fractions import Fraction

import numpy as np


def resample(signal: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
    """The signal at ``new_rate``, by a polyphase filter that removes what would alias."""
    ratio = Fraction(new_rate / rate).limit_denominator(2000)
    if ratio == 1:
        return signal
    from scipy.signal import resample_poly

    return resample_poly(signal, ratio.numerator, ratio.denominator, padtype="mean")


def low_pass(signal: np.ndarray, cutoff: float) -> np.ndarray:
    """The signal without what lies above ``cutoff``, given as a share of its Nyquist frequency."""
    from scipy.signal import firwin, oaconvolve

    taps = firwin(129, cutoff, window=("kaiser", 8.0)).astype(signal.dtype)
    return oaconvolve(signal, taps, mode="same")
