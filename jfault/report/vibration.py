"""What the report shows of a vibration recording."""

from typing import Any

import numpy as np

from jfault.data import units
from jfault.data.recording import Recording
from jfault.diagnosis import Diagnosis
from jfault.errors import InputError
from jfault.frontends.envelopes import Demodulation
from jfault.report.charts import Axis, Chart
from jfault.report.spectra import spectrum
from jfault.vibration.defects import DefectRules
from jfault.vibration.examination import STRETCH_SECONDS, Channel, examine
from jfault.vibration.impacts import Search
from jfault.vibration.windows import TYPICAL_RPM

TURNS_IN_CLOSE_UP = 4


def _waveforms(recording: Recording) -> dict[str, Chart]:
    """The whole signal, and a few turns of the shaft around its highest sample."""
    x, rate = np.nan_to_num(recording.samples[:, 0]), recording.need("rate")
    length = min(max(round(TURNS_IN_CLOSE_UP * 60 / recording.need("rpm") * rate), 2), len(x))
    start, y = int(np.clip(x.argmax() - length // 2, 0, len(x) - length)), Axis.around(x)
    return {
        "waveform": Chart.of(x, Axis(0, len(x) / rate), y),
        "close_up": Chart.of(x[start : start + length], Axis(start / rate, (start + length) / rate), y),
    }


def _velocity(channel: Channel, shaft: float | None) -> dict[str, Any]:
    if channel.velocity is None or len(channel.velocity.hertz) < 8:
        return {}
    amplitudes, known = channel.velocity.amplitudes, channel.levels["unit"] in units.VIBRATION
    marks = [{"part": "shaft", "hertz": [round(k * shaft, 2) for k in (1, 2, 3)]}] if shaft else []
    amplitudes, unit = (amplitudes, "mm/s RMS") if known else (amplitudes / amplitudes.max(), "share of the tallest")
    return {"velocity": spectrum(channel.velocity.hertz, amplitudes, unit, shaft, marks)}


def _envelopes(search: Search, recording: Recording, diagnosis: Diagnosis, shaft: float | None) -> dict[str, Any]:
    """Both envelope spectra, with the places where each fault's lines would stand, and the lines that were found."""
    spectra, evidence, orders = search.spectra, diagnosis.evidence, recording.orders
    lines = [
        line
        for f in diagnosis.findings
        if f["channel"] == evidence.get("channel")
        for line in f.get("evidence", {}).get("lines", ())
    ]
    hertz = np.arange(spectra.depths.shape[1]) * spectra.step * spectra.envelopes.hertz
    shown = hertz <= max([0.66 * hertz[-1], *(1.05 * line["frequency_hz"] for line in lines)])
    expected = []
    if shaft and orders:
        parts = {"outer": ("BPFO", orders.bpfo), "inner": ("BPFI", orders.bpfi), "ball": ("2xBSF", 2 * orders.bsf)}
        for part, (name, order) in (parts | {"cage": ("FTF", orders.ftf)}).items():
            multiples = np.arange(1, 2 if part == "cage" else 5)
            expected.append({"part": part, "name": name, "hertz": (multiples * order * shaft).round(2).tolist()})
    found = [{"part": "found", "name": "" if x["sideband"] else x["name"], "hertz": [x["frequency_hz"]]} for x in lines]
    bands = spectra.envelopes.bands
    band = int(np.abs(bands - evidence.get("band_hz", bands[0])).sum(1).argmin())
    points = np.searchsorted(hertz[:-1], [line["frequency_hz"] for line in lines])
    plain = int((spectra.depths[:, points].sum(1) if lines else spectra.kurtosis).argmax())
    amplitudes, unit = spectra.depths[plain] * spectra.means[plain], recording.units[0] or "the file's unit"
    return {
        "whitened": spectrum(hertz[shown], spectra.whitened[band, shown], "dB", shaft, expected + found),
        "plain": spectrum(hertz[shown], amplitudes[shown], unit, shaft, expected + found),
        "whitened_band": bands[band],
        "plain_band": spectra.plain_bands[plain],
        "expected": expected,
        "lines": lines,
    }


def details(recording: Recording, diagnosis: Diagnosis) -> dict[str, Any]:
    """The variables of the template ``vibration.html``, for the channel and the stretch that decided."""
    name = diagnosis.evidence.get("channel") or recording.channels[0]
    rpm = diagnosis.measured.get("rpm") or recording.rpm
    channel = recording.pick(name).replace(rpm=rpm or TYPICAL_RPM)
    drawn: dict[str, Any] = {"channel": name, "unit": channel.units[0], "rpm": rpm} | _waveforms(channel)
    rows = diagnosis.evidence.get("rows") or (0, round(STRETCH_SECONDS * channel.need("rate")))
    try:
        found = examine(channel.cut(*rows), Demodulation(), DefectRules.slip, compared=True).channels.get(name)
    except InputError:
        return drawn
    drawn |= _velocity(found, rpm and rpm / 60) if found else {}
    return drawn | (_envelopes(found.search, channel, diagnosis, rpm and rpm / 60) if found and found.search else {})
