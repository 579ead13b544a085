"""Finds recordings that share samples, whatever their names, gains and offsets, and wherever they were cut."""

from collections.abc import Sequence

import numpy as np

from jfault.data.recording import Recording

SPAN = 32
# A stretch with fewer different values, such as a clipped or a frozen one, can be the same by chance.
FEWEST_VALUES = 8
# A stretch is compared at this many levels, so that the rounding of another gain seldom changes it.
LEVELS = 250


def _marks(recording: Recording) -> set[bytes]:
    """The stretches that start at a local maximum, which are the same ones wherever the recording was cut."""
    from scipy.ndimage import maximum_filter1d

    marks: set[bytes] = set()
    for x in np.nan_to_num(recording.samples.T.astype(np.float64)):
        peaks = np.flatnonzero(x == maximum_filter1d(x, SPAN + 1))
        stretches = x[peaks[peaks + SPAN <= len(x), None] + np.arange(SPAN)]
        stretches = stretches[(np.diff(np.sort(stretches)) > 0).sum(1) >= FEWEST_VALUES]
        shapes = (stretches - stretches.min(1, keepdims=True)) / np.ptp(stretches, axis=1, keepdims=True)
        # A smooth arc has one shape wherever it comes from, so only stretches that turn several times count.
        rough = (np.diff(np.sign(np.diff(shapes))) != 0).sum(1) >= 3
        marks.update(map(bytes, (LEVELS * shapes[rough]).round().astype(np.uint8)))
    return marks | {recording.samples.tobytes()}


def shared(first: Sequence[Recording], second: Sequence[Recording]) -> tuple[Recording, Recording] | None:
    """A recording of each side that have a stretch of samples in common, if there are such."""
    owners = {mark: recording for recording in first for mark in _marks(recording)}
    for recording in second:
        if common := _marks(recording) & owners.keys():
            return owners[min(common)], recording
    return None
