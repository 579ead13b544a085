"""Splits of recordings, made before any window is cut, so that no sample is on both sides."""

from collections.abc import Sequence

import numpy as np

from jfault.data.recording import Recording
from jfault.errors import InputError

Split = tuple[list[Recording], list[Recording]]


def _check(fraction: float) -> None:
    if not 0 < fraction < 1:
        raise InputError(f"a split's fraction must lie between 0 and 1, not {fraction}")


def by_time(recordings: Sequence[Recording], fraction: float) -> Split:
    """The first ``fraction`` of every recording, and the rest."""
    _check(fraction)
    cuts = [(r, round(len(r) * fraction)) for r in recordings]
    return [r.cut(0, at) for r, at in cuts], [r.cut(at, len(r)) for r, at in cuts]


def by_recording(recordings: Sequence[Recording], fraction: float, seed: int = 0) -> Split:
    """About ``fraction`` of each class's recordings, and the rest. A class with one recording is split by time."""
    _check(fraction)
    rng = np.random.default_rng(seed)
    first: list[Recording] = []
    second: list[Recording] = []
    for label in dict.fromkeys(r.label for r in recordings):
        members = [r for r in recordings if r.label == label]
        if len(members) == 1:
            head, tail = by_time(members, fraction)
        else:
            members = [members[i] for i in rng.permutation(len(members))]
            at = min(max(round(len(members) * fraction), 1), len(members) - 1)
            head, tail = members[:at], members[at:]
        first += head
        second += tail
    return first, second


def clips(recording: Recording, seconds: float) -> list[Recording]:
    """Consecutive clips of that duration; a shorter remainder is dropped."""
    size = round(seconds * recording.need("rate"))
    return [recording.cut(start, start + size) for start in range(0, len(recording) - size + 1, size)]
