"""The shaft's true speed, from its tones, and whether a line is locked to it or to the mains."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jfault.frontends.families import MAINS_HZ
from jfault.vibration.spectra import Spectra, course, peak

# Bearings ring near the higher harmonics too, so those count for less.
_WEIGHTS = np.array([1, 0.6, 0.3, 0.25, 0.2, 0.15, 0.15, 0.1])
_NOISE_DB, _PLAIN_DB = 8.0, 25.0
# The scores from which the speed is taken as measured, and as beyond doubt.
_MEASURED, _SURE = 18.0, 28.0
# A locked line keeps its phase to the shaft's within about a third of a radian, besides what noise adds.
_LOCKED_VARIANCE = 0.1


def on_mains(hertz: np.ndarray | float, mains: float | None, slack: float = 0.1) -> np.ndarray:
    """Whether each frequency is a multiple of the mains': of the one given, or else of 50 or 60 Hz."""
    return np.any(
        [np.abs((hertz + f / 2) % f - f / 2) < slack + 0.001 * hertz for f in ([mains] if mains else MAINS_HZ)], 0
    )


@dataclass(frozen=True)
class Shaft:
    """The shaft as a recording shows it.

    Attributes:
        order: its speed as a multiple of the stated one; 1 if it does not show.
        score: how clearly it shows, as a weighted sum of dB.
        turning: segments x moments: its angle, as a complex number of size 1, from its clearest line.
        noise: the variance of that angle, in radians squared.
    """

    order: float
    score: float
    turning: np.ndarray
    noise: float

    @property
    def measured(self) -> bool:
        return self.score >= _MEASURED

    @property
    def sure(self) -> bool:
        return self.score >= _SURE

    @property
    def steady(self) -> bool:
        """Whether it plainly keeps one speed, so that a bearing's lines are as sharp as they can be."""
        steps = self.turning[:, 1:] * np.conj(self.turning[:, :-1])
        wander = np.cumsum(np.angle(steps * np.conj(steps.sum())), axis=1).var(1).mean()
        return bool(self.measured and self.noise < 0.01 and wander < 0.015 + self.noise)

    def locks(self, line: np.ndarray, order: float, height: float) -> bool:
        """Whether a line, given by its `course`, is a harmonic of the shaft. A bearing's line slips against it."""
        multiple = round(order / self.order)
        if not self.measured or not multiple or abs(order / self.order - multiple) > 0.02 * multiple:
            return False
        relative = line * np.conj(self.turning) ** multiple
        variance = np.median(1 - np.abs(relative.sum(1)) ** 2 / np.abs(relative).sum(1) ** 2)
        return bool(variance < _LOCKED_VARIANCE + 2 * min(multiple**2 * self.noise + 10 ** (-height / 10), 0.15))


def find_shaft(channels: Sequence[Spectra], low: float, high: float, mains: float | None, known: float | None) -> Shaft:
    """The speed between those multiples of the stated one that best accounts for the tones of all the channels.

    ``known`` is what a speed channel says. That may be a drive's set point, so clear tones overrule it.
    """
    first = channels[0]
    tones = np.max([channel.tone_heights for channel in channels], axis=0)
    modulations = np.max([channel.whitened.max(0) for channel in channels], axis=0)
    orders = np.arange(len(tones)) * first.step
    worth = np.clip(tones - _NOISE_DB, 0, _PLAIN_DB) * np.where(
        on_mains(orders * first.envelopes.hertz, mains, 0.3), 0.6, 1
    )
    speeds = np.arange(low, high, first.step / 8)
    harmonics = speeds[:, None] * np.arange(1, len(_WEIGHTS) + 1)
    scores = np.interp(harmonics, orders, worth) @ _WEIGHTS
    scores += np.interp(harmonics[:, :2], orders, np.clip(modulations - 12, 0, _PLAIN_DB)) @ [0.5, 0.3]
    scores *= np.where(np.abs(speeds / known - 1) < 0.02, 1, 0.6) if known else 1
    order, score = float(speeds[scores.argmax()]), float(scores.max())

    point = order / first.step
    lines = [(*peak(c.tone_heights, point - 1.5, point + 1.5), c.tones) for c in channels]
    if max(height for _, height, _ in lines) < 20:
        bands = [(c, c.whitened[:, round(point)].argmax()) for c in channels]
        lines += [(*peak(c.whitened[b], point - 1, point + 1), c.envelopes.spectra[:, b]) for c, b in bands]
    place, height, spectrum = max(lines, key=lambda line: line[1])
    turning = np.exp(1j * np.angle(course(spectrum, round(place))))
    order = known or 1.0 if score < _MEASURED else place * first.step if height >= 15 else order
    return Shaft(order, max(score, _MEASURED) if known else score, turning, 10 ** (-height / 10))
