"""The ``orders`` front end: examples that mean the same on every bearing, speed, sampling rate and sensor gain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from jaxtyping import PyTree

from jfault.data.recording import Recording
from jfault.frontends import OneChannel
from jfault.frontends.envelopes import BANDS, HIGHEST_HZ, PROFILE, Demodulation, Envelopes, envelopes, mean_spectrum
from jfault.frontends.families import Families, families
from jfault.frontends.windows import SHARED_BAND
from jfault.registry import register

CHARACTER = PROFILE + 2 * len(BANDS)


def examples(measured: Envelopes, found: Families) -> np.ndarray:
    """One vector for each segment: the readings of its candidate families, then its character."""
    readings = np.concatenate(list(found.readings.values()), axis=-1, dtype=np.float32)
    parts = [readings, measured.profile, measured.peakiness]
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1, dtype=np.float32)


@dataclass(frozen=True)
class Survey:
    """Arrays with the segments along their first axis, as in `Envelopes`, and the mean of the envelope spectra.

    Everything is pooled over segments by a mean or a median, never by a sum or a maximum. A line therefore stands no
    higher in a long recording than in its parts, and length cannot turn a faint one into an alarm.

    Attributes:
        x: the examples.
        spectrum: bands x points, in dB over the noise floor.
        step: the orders between its points.
    """

    x: np.ndarray
    families: Families
    profile: np.ndarray
    peakiness: np.ndarray
    kurtosis: float
    spectrum: np.ndarray
    step: float
    bands: np.ndarray
    hertz: float

    @property
    def shaft(self) -> float:
        """The order at which the envelope shows the shaft, if it does: 1 when the stated speed is right."""
        return float(np.median(self.families.shaft))

    @property
    def spread(self) -> np.ndarray:
        """For each band, how much more its envelope varies than that of Gaussian noise, which has 0."""
        return np.median(self.peakiness[..., 0], axis=0)

    def height(self, band: int, order: float, slack: float) -> float:
        """The tallest point, in dB, within the share ``slack`` of ``order``."""
        low, high = round(order * (1 - slack) / self.step) - 1, round(order * (1 + slack) / self.step) + 2
        return float(self.spectrum[band, max(low, 0) : high].max(initial=0))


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

    def survey(self, recording: Recording) -> Survey:
        """The examples, with the measurements that a judge holds them against."""
        found, parts = [], []
        layout: list[PyTree] = []

        def spectra() -> Iterator[np.ndarray]:
            for block in envelopes(recording, self):
                found.append(families(block, recording.need("orders"), self.search))
                parts.append((examples(block, found[-1]), block.profile, block.peakiness, block.kurtosis))
                layout[:] = block.step, block.bands, block.hertz
                yield block.spectra

        spectrum = mean_spectrum(spectra())
        x, profile, peakiness, kurtosis = map(np.concatenate, zip(*parts, strict=True))
        joined = Families(
            **{name: np.concatenate([getattr(part, name) for part in found]) for name in ("order", "band", "shaft")},
            readings={name: np.concatenate([part.readings[name] for part in found]) for name in found[0].readings},
        )
        return Survey(x, joined, profile, peakiness, float(np.median(kurtosis)), spectrum, *layout)

    def __call__(self, recording: Recording) -> np.ndarray:
        return self.survey(recording).x


def shared_highest(recordings: Sequence[Recording]) -> float:
    """The highest frequency that all these recordings hold, clear of any anti-alias filter if their rates differ."""
    rates = [r.need("rate") for r in recordings]
    return min(min(rates) / 2 * (SHARED_BAND if max(rates) > 1.001 * min(rates) else 1), HIGHEST_HZ)
