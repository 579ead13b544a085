"""All that a verdict needs to know of a vibration recording, gathered in one pass over its segments."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jfault.data.recording import Recording
from jfault.frontends.envelopes import decibels, envelopes, squared
from jfault.frontends.families import Families, families
from jfault.frontends.orders import examples


@dataclass(frozen=True)
class Survey:
    """Arrays with the segments along their first axis, as in `Envelopes`, and the mean of the envelope spectra.

    Everything is pooled over segments by a mean or a median, never by a sum or a maximum. A line therefore stands no
    higher in a long recording than in its parts, and length cannot turn a faint one into an alarm.

    Attributes:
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

    @classmethod
    def of(cls, recording: Recording, highest: float | None = None) -> Survey:
        """Survey the recording's content below ``highest`` Hz."""
        found, blocks, power = [], [], np.float32(0)
        for measured in envelopes(recording, highest):
            found.append(families(measured, recording.need("orders")))
            blocks.append((examples(measured, found[-1]), measured.profile, measured.peakiness, measured.kurtosis))
            power = power + squared(measured.spectra).sum(0)
        x, profile, peakiness, kurtosis = map(np.concatenate, zip(*blocks, strict=True))
        joined = Families(
            **{name: np.concatenate([getattr(part, name) for part in found]) for name in ("order", "band", "shaft")},
            readings={name: np.concatenate([part.readings[name] for part in found]) for name in found[0].readings},
        )
        spectrum = decibels(power / len(x))
        return cls(
            x,
            joined,
            profile,
            peakiness,
            float(np.median(kurtosis)),
            spectrum,
            measured.step,
            measured.bands,
            measured.hertz,
        )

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
