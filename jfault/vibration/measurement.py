"""All that a machine's history needs of one recording, in a few kilobytes that can be kept in its place."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import fft

from jfault.data.recording import Recording
from jfault.diagnosis import WATCH, Diagnosis, Finding
from jfault.frontends.envelopes import FEWEST_TURNS, Demodulation, squared, taper
from jfault.vibration.examination import Channel, examine, examine_levels, stretches
from jfault.vibration.impacts import MAINS, SHAFT, Search
from jfault.vibration.judge import BearingJudge
from jfault.vibration.levels import Levels, worst_velocity
from jfault.vibration.traces import Trace
from jfault.vibration.windows import TYPICAL_RPM

# A worn bearing shows above this frequency, and a rotor below it. A slow recording has a quarter of its rate for it.
HIGH_HZ = 1000.0
TRACE_POINTS = 600
# A velocity from 10 Hz up needs this long.
BRIEF_SECONDS = 0.25
# A clock that was never set starts in 1904 or 1970.
EARLIEST = np.datetime64("1980")


class Tone(NamedTuple):
    """A family of lines in the envelope that is neither the shaft's nor the mains'. ``kind`` is its source."""

    kind: str
    bearing: str | None
    hertz: float
    height: float
    depth: float


@dataclass(frozen=True)
class Reading:
    """One channel. Amplitudes are in the unit of its ``levels``.

    Attributes:
        high: the RMS above `HIGH_HZ`, and ``velocity`` that of the velocity: in mm/s, if the unit is known.
        cause: what a high velocity would be put down to, and what shows that.
        spectrum: that of the velocity. ``envelope`` is the plain envelope's, if the recording can show lines.
    """

    levels: Levels
    high: float
    velocity: float
    cause: tuple[str, str]
    spectrum: Trace | None
    envelope: Trace | None
    tones: list[Tone]


@dataclass(frozen=True)
class Measurement:
    """One file.

    Attributes:
        findings: those of this file alone.
        channels: those that hold a measurement.
        brief: whether it is too short to measure a velocity well.
        by_model: whether the findings are those of a trained model.
        started: when it began by its own clock, in ISO 8601; ``clock`` is the seconds into the day if that is all.
    """

    findings: list[Finding]
    channels: dict[str, Reading] = field(default_factory=dict)
    rate: float | None = None
    rpm: float | None = None
    iso: str | None = None
    brief: bool = False
    by_model: bool = False
    started: str | None = None
    clock: float | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def velocity_mm_s(self) -> float | None:
        """On the worst channel, if the unit is known."""
        return worst_velocity({name: own.levels for name, own in self.channels.items()})

    def to_json(self) -> str:
        """As text, which `from_json` reads."""
        return json.dumps(asdict(self), default=float)

    @classmethod
    def from_json(cls, text: str) -> Measurement:
        """What `to_json` wrote."""
        fields = json.loads(text)
        for own in fields["channels"].values():
            own |= {name: own[name] and Trace(*own[name]) for name in ("spectrum", "envelope")}
            own |= {"cause": tuple(own["cause"]), "tones": [Tone(*tone) for tone in own["tones"]]}
        return cls(**fields | {"channels": {name: Reading(**own) for name, own in fields["channels"].items()}})


def _high(channel: Recording) -> float:
    """The median over eight blocks, so that one knock does not count."""
    x, rate = channel.samples[:, 0], channel.need("rate")
    length = fft.prev_fast_len(max(len(x) // 8, 1), real=True)
    blocks = x[: len(x) // length * length].reshape(-1, length)
    window = taper(length, 0.25)
    power = squared(fft.rfft((blocks - blocks.mean(1, keepdims=True)).astype(np.float32) * window))
    above = power[:, round(min(HIGH_HZ / rate, 0.25) * length) :].sum(1, dtype=np.float64)
    return float(np.sqrt(2 * np.median(above) / length / (window @ window)))


def _envelope(search: Search) -> Trace:
    """Of all the bands together that reach well above the rotor's tones."""
    spectra, tops = search.spectra, search.spectra.plain_bands[:, 1]
    amplitudes = (spectra.depths * spectra.means[:, None])[tops >= min(2 * HIGH_HZ, tops.max())]
    hertz = np.arange(amplitudes.shape[1] * 2 // 3) * spectra.step * spectra.envelopes.hertz
    return Trace.of(hertz, np.linalg.norm(amplitudes, axis=0)[: len(hertz)], TRACE_POINTS)


def _reading(channel: Channel, judge: BearingJudge, rpm: float | None) -> Reading:
    velocity, search = channel.velocity, channel.search
    if not velocity or len(velocity.hertz) < 2:
        return Reading(channel.levels, _high(channel.recording), 0.0, ("level", ""), None, None, [])
    tones = (
        [
            Tone(
                f.source,
                (f.window and f.window.bearing.name) or None,
                f.order * search.spectra.envelopes.hertz,
                f.height,
                f.depth,
            )
            for f in search.families
            if f.source not in (SHAFT, MAINS)
        ]
        if search
        else []
    )
    return Reading(
        channel.levels,
        _high(channel.recording),
        velocity.rms,
        judge.levels.cause(velocity, rpm / 60) if rpm and search else ("level", ""),
        Trace.of(velocity.hertz, velocity.amplitudes, TRACE_POINTS),
        _envelope(search) if search else None,
        tones,
    )


def _when(recording: Recording) -> dict[str, Any]:
    if recording.times is None or (first := recording.times[0]).dtype.kind not in "mM" or np.isnat(first):
        return {}
    if first.dtype.kind == "m":
        return {"clock": float(first / np.timedelta64(1, "s"))}
    return {"started": str(first.astype("M8[s]"))} if first >= EARLIEST else {}


def measure(recording: Recording, judge: BearingJudge, diagnosis: Diagnosis | None = None) -> Measurement:
    """Of the middle stretch of a long recording. A trained model's ``diagnosis`` takes the place of the judge's."""
    recording.need_vibration()
    rate, notes = recording.need("rate"), list(recording.notes)
    turning = recording.replace(rpm=recording.rpm or TYPICAL_RPM)
    each = stretches(turning, notes)
    part = turning.cut(*each[len(each) // 2])
    if shows_lines := bool(recording.rpm and len(part) / rate * recording.rpm / 60 >= FEWEST_TURNS):
        found = examine(part, Demodulation(), judge.defects.slip, compared=True)
    else:
        found = examine_levels(part)
        cause = "it is too short to show lines" if recording.rpm else "the speed is not known"
        notes.append(f"{cause}, so only its level is trended")
    findings = (diagnosis if diagnosis and found.channels else judge.assess(found)).findings
    if found.channels:
        # What is too little for a bearing's lines still has a level.
        findings = [f for f in findings if shows_lines or f["kind"] != "signal"]
        findings = [cast(Finding, f | {"status": WATCH}) if f["kind"] == "signal" else f for f in findings]
    rpm, brief = found.rpm or recording.rpm, len(part) / rate < BRIEF_SECONDS
    channels = {name: _reading(channel, judge, rpm) for name, channel in found.channels.items()}
    known = findings, channels, rate, rpm, recording.iso, brief, bool(diagnosis)
    return Measurement(*known, notes=notes + found.notes, **_when(recording))
