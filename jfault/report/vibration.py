"""What the report shows of a vibration recording."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from jfault.data.bearings import lookup
from jfault.data.recording import Recording
from jfault.diagnosis import Diagnosis
from jfault.errors import InputError
from jfault.frontends.envelopes import Demodulation, envelopes, mean_spectrum
from jfault.report.charts import Axis, Chart

BLOCK = 2**20
TURNS_IN_CLOSE_UP = 4
FEWEST_HARMONICS = 3
# Where the speed or the bearing is not known, these only set the resolution and the reach of the envelope spectrum.
TYPICAL_RPM, TYPICAL_BEARING = 1800.0, "6205"


def statistics(x: np.ndarray) -> dict[str, float]:
    """RMS, peak, crest factor and kurtosis (3 for Gaussian noise), all about the mean."""
    mean = x.mean(dtype=np.float64)
    second = fourth = 0.0
    for start in range(0, len(x), BLOCK):
        squares = np.square(x[start : start + BLOCK] - mean)
        second += squares.sum() / len(x)
        fourth += np.square(squares).sum() / len(x)
    rms, peak = float(np.sqrt(second)), float(max(x.max() - mean, mean - x.min()))
    return {"rms": rms, "peak": peak, "crest": peak / rms, "kurtosis": float(fourth / second**2)}


def _waveforms(recording: Recording, x: np.ndarray) -> dict[str, Chart]:
    """The whole signal, and a few turns of the shaft around its highest sample."""
    rate, y = recording.need("rate"), Axis.around(x)
    length = min(max(round(TURNS_IN_CLOSE_UP * 60 / (recording.rpm or TYPICAL_RPM) * rate), 2), len(x))
    start = int(np.clip(x.argmax() - length // 2, 0, len(x) - length))
    return {
        "waveform": Chart.of(x, Axis(0, len(x) / rate), y),
        "close_up": Chart.of(x[start : start + length], Axis(start / rate, (start + length) / rate), y),
    }


def envelope_spectrum(recording: Recording, band_hz: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Orders of the stated speed, and heights in dB over the noise floor, in the band that the evidence names."""
    blocks = envelopes(recording, Demodulation(), np.array([band_hz], float))
    first = next(blocks)
    (heights,) = mean_spectrum(block.spectra for block in chain([first], blocks))
    return np.arange(len(heights)) * first.step, heights


def _spectrum(recording: Recording, evidence: dict[str, Any]) -> dict[str, Any]:
    """The envelope spectrum against frequency, with the places where each fault's lines would stand."""
    rate, rpm, bearing = (
        recording.need("rate"),
        recording.rpm or TYPICAL_RPM,
        recording.orders or lookup(TYPICAL_BEARING),
    )
    band = evidence.get("band_hz") or [rate / 64, rate / 2]
    try:
        orders, heights = envelope_spectrum(recording.replace(rpm=rpm, orders=bearing), band)
    except InputError:
        return {}
    found = [line["order"] for line in evidence.get("lines", ())]
    shown = orders <= max([FEWEST_HARMONICS * max(bearing.bpfi, 2 * bearing.bsf), *found]) + 1.5
    hertz, heights = orders[shown] * rpm / 60, heights[shown]
    x, y = Axis(hertz[0], hertz[-1]), Axis(-5, max(25, 1.25 * float(heights.max())))
    expected = []
    if recording.rpm and recording.orders:
        families = {
            "outer": ("BPFO", bearing.bpfo),
            "inner": ("BPFI", bearing.bpfi),
            "ball": ("2xBSF", 2 * bearing.bsf),
        }
        for part, (name, order) in (families | {"cage": ("FTF", bearing.ftf)}).items():
            multiples = np.arange(1, 2 if part == "cage" else orders[-1] / order + 1)
            expected.append({"part": part, "name": name, "order": order, "hertz": multiples * order * rpm / 60})
    return {"spectrum": Chart.of(heights, x, y, peaks=True), "band": band, "expected": expected}


def details(recording: Recording, diagnosis: Diagnosis) -> dict[str, Any]:
    """The variables of the template ``vibration.html``."""
    x = recording.signal()
    return {"statistics": statistics(x)} | _waveforms(recording, x) | _spectrum(recording, diagnosis.evidence)
