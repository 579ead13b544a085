"""One stretch of a recording, measured in the order in which an analyst works. Nothing here is a verdict yet."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from itertools import pairwise
from typing import Any

import numpy as np

from jfault.data import units
from jfault.data.recording import Recording
from jfault.diagnosis import Finding
from jfault.errors import InputError
from jfault.frontends.envelopes import Demodulation, Envelopes, envelopes, segments
from jfault.vibration import checks
from jfault.vibration.impacts import Search, windows
from jfault.vibration.levels import Levels, Velocity, levels_of
from jfault.vibration.shaft import find_shaft
from jfault.vibration.spectra import Spectra
from jfault.vibration.tracking import resampled, tracked

# A long recording is examined in stretches of about this many seconds, or turns if that is longer.
STRETCH_SECONDS, STRETCH_TURNS = 10.0, 64
# Impacts ring a structure at some kHz, less at low speed: a channel must reach this many Hz, or this many orders.
NEEDED_HZ, NEEDED_ORDERS = 1900.0, 80.0
# With no bearing given, lines are sought as for one with this BPFI.
TYPICAL_ORDER = 10.0
# A speed channel that varies by less than this share is even.
EVEN = 0.002
# Four harmonics this tall are not smeared, and a signal with less `Spectra.spread` than this has no impacts to smear.
SHARP_DB, ROUGH = 18.0, 0.45


@dataclass
class Channel:
    """``top`` is the frequency at which its content ends. ``search`` is None if that is too low to look for lines."""

    recording: Recording
    top: float
    levels: Levels
    velocity: Velocity | None
    search: Search | None = None


@dataclass
class Examination:
    """What was measured.

    Attributes:
        recording: the part that was judged, at an even speed.
        channels: those that hold a measurement, by name; ``faults`` says what is wrong with the others.
        rpm: the shaft's speed if it shows, and ``swing`` the share by which it varied.
    """

    recording: Recording
    channels: dict[str, Channel] = field(default_factory=dict)
    faults: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    rpm: float | None = None
    swing: float = 0.0

    @property
    def needed_hz(self) -> float:
        """How far a channel's content must reach to show a bearing's impacts."""
        return min(NEEDED_HZ, NEEDED_ORDERS * self.recording.need("rpm") / 60)


def stretches(recording: Recording, notes: list[str]) -> list[tuple[int, int]]:
    """The rows of each stretch, within the part in which the machine runs."""
    rate, rpm = recording.need("rate", "rpm"), recording.need("rpm")
    start, stop = checks.running_part(recording)
    if stop - start < len(recording):
        notes.append(f"the machine runs from {start / rate:.1f} to {stop / rate:.1f} s, and only that part was judged")
    count = max(round((stop - start) / rate / max(STRETCH_SECONDS, STRETCH_TURNS * 60 / rpm)), 1)
    edges = np.linspace(start, stop, count + 1).astype(int).tolist()
    return list(pairwise(edges))


def _joined(blocks: list[Envelopes]) -> Envelopes:
    by_segment = [f.name for f in fields(Envelopes) if f.name not in ("bands", "turns", "hertz")]
    joined: dict[str, Any] = {name: np.concatenate([getattr(block, name) for block in blocks]) for name in by_segment}
    return replace(blocks[0], **joined)


def _usable(recording: Recording, found: Examination) -> dict[str, float]:
    """The channels that hold a measurement, each with the frequency at which its content ends."""
    tops, errors = {}, []
    for name in recording.channels:
        try:
            fault, tops[name] = checks.examined(recording.pick(name))
        except InputError as error:
            errors.append(error)
            found.notes.append(f"channel {name} was not judged: {str(error).removeprefix(f'{recording.name}: ')}")
            continue
        if fault:
            found.faults.append(fault)
            del tops[name]
    if len(errors) == len(recording.channels):
        raise errors[0]
    return tops


def _searches(
    found: Examination, tops: dict[str, float], settings: Demodulation, slip: tuple[float, float]
) -> dict[str, Search]:
    """For each channel whose content reaches far enough to hold a bearing's lines at all."""
    recording, stated = found.recording, found.recording.need("rpm")
    low, high = (end / stated for end in recording.rpm_range or (stated, stated))
    slack = (0.02 if recording.rpm_range else settings.search) + (0 if found.rpm else found.swing / 2)
    span = low * (1 - slack), high * (1 + slack)
    orders = [max(o.bpfi, 2 * o.bsf) for bearing in recording.bearings for o in bearing.variants]
    order, spectra = max(orders, default=TYPICAL_ORDER) * high, {}
    for name, top in tops.items():
        # Whitening would raise the noise above a low-pass filter to the level of the signal.
        own = replace(settings, highest=min(top, settings.highest or top)) if top < found.needed_hz else settings
        if min(top, own.highest or top) >= 4 * order * stated / 60:
            spectra[name] = Spectra.of(_joined(list(envelopes(recording.pick(name), own, order))))
    if not spectra:
        return {}
    shaft = find_shaft(list(spectra.values()), *span, recording.mains, found.rpm and found.rpm / stated)
    places = list(windows(recording.bearings, slip))
    return {name: Search(each, shaft, span, places, recording.mains) for name, each in spectra.items()}


def _may_be_smeared(searches: dict[str, Search]) -> bool:
    """Whether a changing speed could be hiding lines. Tracking takes long, so it is not tried idly."""
    for search in searches.values():
        lines = [] if search.shaft.measured else [family for family in search.families if family.window]
        if search.shaft.steady or any(family.whitened.min() >= SHARP_DB for family in lines):
            return False
    return any(search.shaft.measured or search.spectra.spread.max() >= ROUGH for search in searches.values())


def _channel(whole: Recording, steady: Recording, name: str, top: float, compared: bool) -> Channel:
    own = whole.pick(name)
    velocity = Velocity.of(steady.pick(name)) if compared or own.units[0] in units.VIBRATION else None
    return Channel(own, top, levels_of(own, velocity), velocity)


def examine_levels(recording: Recording) -> Examination:
    """Check the signal and take its levels, which is all that a short recording can show."""
    found = Examination(recording)
    for name, top in _usable(recording, found).items():
        found.channels[name] = _channel(recording, recording, name, top, compared=True)
    return found


def examine(recording: Recording, settings: Demodulation, slip: tuple[float, float], compared: bool) -> Examination:
    """Check the signal, even out and measure the speed, take the levels, and find the families of lines.

    ``compared`` asks for the velocity's spectrum even with no unit, since it will be held against a baseline's.
    """
    found = Examination(recording)
    if not (tops := _usable(recording, found)):
        return found
    whole = checks.mended(recording if len(tops) == len(recording.channels) else recording.pick(*tops), found.notes)
    if not isinstance(whole, Recording):
        return replace(found, faults=[whole])
    segments(whole, settings)  # It refuses too few turns.
    found = replace(found, recording=whole)
    if (speed := whole.speed) is not None and (turning := float(speed.mean())):
        whole = whole.replace(rpm=turning) if abs(turning / whole.need("rpm") - 1) > 0.02 else whole
        found = replace(found, recording=whole, rpm=turning, swing=float(np.ptp(speed)) / turning)
        if found.swing > EVEN:
            found.recording = resampled(whole, np.cumsum(speed[::8], dtype=np.float64))
    searches = _searches(found, tops, settings, slip)
    if _may_be_smeared(searches) and (steady := tracked(found.recording))[1]:
        found.recording, found.swing = steady[0], max(steady[1], found.swing)
        searches = _searches(found, tops, settings, slip)
    for name, top in tops.items():
        search = searches.get(name)
        found.channels[name] = replace(_channel(whole, found.recording, name, top, compared), search=search)
        found.rpm = search.shaft.order * found.recording.need("rpm") if search and search.shaft.measured else found.rpm
    return found
