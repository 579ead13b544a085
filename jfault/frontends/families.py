"""Families of harmonics in envelope spectra: the search for each fault's, and what an analyst would read off them."""

from dataclasses import dataclass

import numpy as np

from jfault.data.bearings import Orders
from jfault.frontends.envelopes import HARMONICS, POINTS, Envelopes, local_median, squared

FAULTS = ("inner", "outer", "ball")
# For each fault: its best family of sharp lines, the best at another slip, and its best family of broad humps.
CANDIDATES = 3
MAINS_HZ = (50.0, 60.0)

_MULTIPLES = np.arange(1, HARMONICS + 1)
_WEIGHTS = np.array([1, 1, 0.8, 0.6, 0.5], np.float32)
_HUMP = 0.03
_NEAR = np.arange(-8, 9)
# Weights on the points around a line that give its amplitude in the first, middle and last part of the segment.
_PARTS = np.cos(np.pi * _NEAR[:, None] / 18) ** 2 * np.exp(1j * np.pi * _NEAR[:, None] * np.array([0.2, 0.5, 0.8]))
_PARTS = (_PARTS / np.sqrt(POINTS * squared(_PARTS).sum(0))).astype(np.complex64)


def fault_orders(orders: Orders) -> np.ndarray:
    """Impacts in a turn for each of FAULTS. A spinning ball strikes both races, so twice in a spin."""
    return np.array([orders.bpfi, orders.bpfo, 2 * orders.bsf])


@dataclass(frozen=True)
class Families:
    """Candidate families, as arrays of segments x faults x candidates.

    Attributes:
        order: where the first harmonic lies, in orders of the stated speed.
        band: the band in which the family is strongest.
        shaft: for each segment, the order at which the envelope shows the shaft itself, if it does.
        readings: named measurements, with a last axis of their own. Heights are ``log(1 + power / floor)``.
    """

    order: np.ndarray
    band: np.ndarray
    shaft: np.ndarray
    readings: dict[str, np.ndarray]


class _Reader:
    """Reads spectra at any orders, for every candidate in its own band."""

    def __init__(self, envelopes: Envelopes) -> None:
        self.step = envelopes.step
        self.heights = np.log1p(squared(envelopes.spectra))
        self.sums = np.cumsum(self.heights, axis=-1)
        self.size = self.heights.shape[-1]

    def points(self, orders: np.ndarray) -> np.ndarray:
        return np.minimum(np.abs(orders) / self.step + 0.5, self.size - 1).astype(np.intp)

    def comb(self, orders: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Segments x bands x orders: the weighted mean height of the harmonics of each order."""
        lines = self.heights[..., self.points(orders[:, None] * np.arange(1, len(weights) + 1))]
        return lines @ (weights / weights.sum())

    def humps(self, orders: np.ndarray) -> np.ndarray:
        """As `comb`, for the mean height around the first three harmonics."""
        centres = orders[:, None] * _MULTIPLES[:3]
        low, high = self.points(centres * (1 - _HUMP)) - 1, self.points(centres * (1 + _HUMP))
        return ((self.sums[..., high] - self.sums[..., low]) / (high - low)).mean(-1)


def _search(reader: _Reader, order: float, search: float) -> tuple[np.ndarray, np.ndarray]:
    """The orders and bands, segments x candidates, of the best families within the share ``search`` of ``order``."""
    count = int(2 * search * order * 4 / reader.step) + 2
    grid = order * np.linspace(1 - search, 1 + search, count)
    scores = reader.comb(grid, _WEIGHTS)
    best = scores.max(1)
    first = best.argmax(1)
    apart = np.abs(grid - grid[first, None]) > min(2 * reader.step, search * order / 2)
    second = np.where(apart, best, -1).argmax(1)
    coarse = order * np.linspace(1 - search + _HUMP, 1 + search - _HUMP, 9)
    band, third = np.divmod(reader.humps(coarse).reshape(len(best), -1).argmax(1), len(coarse))
    rows = np.arange(len(best))
    bands = [scores[rows, :, first].argmax(1), scores[rows, :, second].argmax(1), band]
    return np.stack([grid[first], grid[second], coarse[third]], 1), np.stack(bands, 1)


def _shaft_scores(envelopes: Envelopes, reader: _Reader, speeds: np.ndarray) -> np.ndarray:
    """2 x segments x speeds: how well each speed accounts for tones in the signal, and for lines in its envelope."""
    power = squared(envelopes.spectrum[:, : int(14 * envelopes.turns)])
    tones = np.log1p(power / local_median(power, 32))
    at = np.minimum(speeds[:, None] * np.arange(1, 13) * envelopes.turns, tones.shape[1] - 2)
    below, share = at.astype(np.intp), (at % 1).astype(np.float32)
    weights = np.arange(1, 13, dtype=np.float32) ** -0.5
    in_signal = (tones[:, below] * (1 - share) + tones[:, below + 1] * share) @ (weights / weights.sum())
    return np.stack([in_signal, reader.comb(speeds, np.array([2, 1], np.float32)).max(1)])


def _join(*parts: np.ndarray | int) -> np.ndarray:
    """Concatenate along the last axis, and broadcast along the others."""
    arrays = [np.atleast_1d(part) for part in parts]
    zeros = np.zeros((*np.broadcast_shapes(*(array.shape[:-1] for array in arrays)), 1), np.int8)
    return np.concatenate([array + zeros for array in arrays], -1)


def families(envelopes: Envelopes, orders: Orders, search: float) -> Families:
    """Find each segment's candidates within the share ``search`` of the fault orders, and measure them."""
    reader = _Reader(envelopes)
    nominal = fault_orders(orders)
    order, band = (np.stack(part, 1) for part in zip(*(_search(reader, o, search) for o in nominal), strict=True))
    segment = np.arange(len(order))[:, None, None, None]
    f, b, scale = order[..., None], band[..., None], (order / nominal[:, None])[..., None]
    harmonics = f * _MULTIPLES

    def height(at: np.ndarray, slack: int = 0, bands: np.ndarray | int = b) -> np.ndarray:
        at = reader.points(at)
        around = [np.clip(at + shift, 0, reader.size - 1) for shift in range(-slack, slack + 1)]
        return np.max([reader.heights[segment, bands, points] for points in around], axis=0)

    def level(at: np.ndarray, half_width: np.ndarray | float) -> np.ndarray:
        low, high = reader.points(at - half_width) - 1, reader.points(at + half_width)
        return (reader.sums[segment, b, high] - reader.sums[segment, b, np.maximum(low, 0)]) / (high - low)

    def sidebands(count: int, spacings: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([harmonics[..., :count] + spacing for spacing in spacings], -1)

    # The shaft's own speed, from its tones and from its lines in the envelope.
    speeds = np.linspace(1 - 1.3 * search, 1 + 1.3 * search, 161)
    shaft_scores = _shaft_scores(envelopes, reader, speeds)
    best_score = shaft_scores.max(-1).T[:, None, None]
    best_speed = speeds[shaft_scores.argmax(-1)].T[:, None, None]
    turn = best_speed[..., 1:]
    # The rival account: the family is every n-th harmonic of a shaft that turns at f / n.
    n = np.maximum(np.rint(f / turn), 1)
    rival = f / n

    def support(speed: np.ndarray) -> np.ndarray:
        at = np.clip(np.rint((speed[..., 0] - speeds[0]) / (speeds[1] - speeds[0])), 0, len(speeds) - 1)
        return np.moveaxis(shaft_scores[:, segment[..., 0], at.astype(np.intp)], 0, -1)

    around = np.clip(reader.points(harmonics[..., :3])[..., None] + _NEAR, 0, reader.size - 1)
    parts = np.log1p(squared(envelopes.spectra[segment[..., None], b[..., None], around] @ _PARTS)).mean(-2)
    every_band = reader.heights[segment, :, reader.points(harmonics[..., :3])]
    hertz, bin_hz = f * envelopes.hertz, envelopes.hertz / envelopes.turns
    mains = np.array(MAINS_HZ)
    off_mains = np.abs([hertz - 2 * mains, (hertz + mains / 2) % mains - mains / 2]).min(-1).transpose(1, 2, 3, 0)
    tallest = reader.heights[..., int(1.5 / reader.step) :].max(-1)
    cage = scale * orders.ftf

    readings = {
        "harmonics": height(harmonics, 1),
        "skirts": level(harmonics[..., :3], 6 * reader.step),
        "humps": level(harmonics[..., :4], _HUMP * harmonics[..., :4]),
        "mounds": level(harmonics[..., :3], cage),
        "whole band": height(harmonics[..., :3], 1, 0),
        "breadth": every_band.mean(-1),
        "lasting": np.sort(parts),
        "shaft sidebands": height(sidebands(3, [-2 * turn, -turn, turn, 2 * turn]), 1),
        "cage sidebands": height(sidebands(2, [-cage, cage]), 1),
        "shaft lines": height(turn * _join(1, 2, n - 1, n, n + 1, 2 * n, 3 * n)),
        "rival lines": height(rival * _join(1, 2, n + 2, 2 * n - 2, 2 * n + 2)),
        "cage lines": height(cage * _MULTIPLES[:4], 1),
        "fractions": height(f * np.array([1 / 2, 3 / 2, 5 / 2, 1 / 3, 2 / 3, 4 / 3]), 1),
        "tallest": tallest[segment, b],
        "shaft support": _join(best_score, support(scale), support(rival)),
        "slip": 4 * np.tanh(25 * _join(scale - 1, scale / best_speed - 1)) ** 2,
        "off shaft": np.minimum(np.abs(f - n * best_speed) * envelopes.turns, 3),
        "off mains": np.minimum(off_mains / max(bin_hz, 0.3), 3),
        "floor": np.log(envelopes.floors[segment, b] + 1e-4) + 7,
        "peakiness": _join(envelopes.peakiness[segment[..., 0], band], envelopes.peakiness[:, None, None, 0]),
        "turns": np.full_like(f, np.log(envelopes.turns)),
    }
    return Families(order, band, turn.ravel(), readings)
