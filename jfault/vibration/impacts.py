"""Families of lines in a channel's envelopes: found strongest first, and each put down to a source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypedDict

import numpy as np

from jfault.data.bearings import Bearing, Orders
from jfault.vibration.shaft import Shaft, on_mains
from jfault.vibration.spectra import Spectra, course

SHAFT, MAINS, UNEXPLAINED = "shaft", "mains", "bearing"
HARMONICS = np.arange(1, 5)
# In the tallest of ten bands, noise passes these heights at about one point in 25, and in 5,000.
LINE_DB, CLEAR_DB = 9.0, 12.0
_FLOOR_DB = 6.0
# Beats between tones raise lines in a plain envelope too, so its heights count this much less.
_PLAIN_DISCOUNT_DB = 4.0
# A family at one of the bearing's orders is preferred to any other that is less than this much taller.
_EXPECTED_DB = 2.0
_MOST_FAMILIES = 6
# Below this order, modulation comes from other shafts and belts far more often than from a bearing.
_LOWEST_UNEXPLAINED = 1.5


class Line(TypedDict):
    """One line, as it appears in the evidence."""

    name: str
    order: float
    frequency_hz: float
    height_db: float
    sideband: bool


class Window(NamedTuple):
    """Where one part of one bearing would show, in orders of the shaft. ``symbol`` names the first harmonic."""

    kind: str
    symbol: str
    order: float
    low: float
    high: float
    bearing: Bearing
    orders: Orders


def windows(bearings: Sequence[Bearing], slip: tuple[float, float]) -> Iterator[Window]:
    """A cage runs between the shares ``slip`` of its speed without slip, which moves the two races opposite ways."""
    for bearing in bearings:
        slow, fast = slip[0] - bearing.doubt, slip[1] + bearing.doubt
        for o in bearing.variants:
            yield Window("outer", "BPFO", o.bpfo, o.bpfo * slow, o.bpfo * fast, bearing, o)
            yield Window(
                "inner", "BPFI", o.bpfi, o.bpfi + o.bpfo * (1 - fast), o.bpfi + o.bpfo * (1 - slow), bearing, o
            )
            for symbol, order in (("2xBSF", 2 * o.bsf), ("BSF", o.bsf)):
                yield Window("ball", symbol, order, order * slow, order * fast, bearing, o)
            yield Window("cage", "FTF", o.ftf, o.ftf * slow, o.ftf * fast, bearing, o)


@dataclass(frozen=True)
class Family:
    """Lines at the multiples of one order.

    Attributes:
        order: that of the first, in multiples of the stated speed.
        band: the band in which the whitened envelope shows them best.
        whitened: the harmonics' heights in dB there; ``plain`` in the best plain envelope; ``heights`` in any.
        depth: how deeply the first three together modulate a plain envelope, where each is a line.
        lasting: their power in the weakest third of a segment, as a share of that in the strongest.
        source: a part of a bearing, `SHAFT`, `MAINS` or `UNEXPLAINED`; and for a part, its ``window``.
    """

    order: float
    band: int
    whitened: np.ndarray
    plain: np.ndarray
    heights: np.ndarray
    depth: float
    lasting: float
    source: str = UNEXPLAINED
    window: Window | None = None

    @property
    def height(self) -> float:
        """The mean height of the whitened harmonics, in dB."""
        return float(np.maximum(self.whitened, _FLOOR_DB).mean())

    @property
    def clear(self) -> int:
        """How many harmonics stand clear of the noise."""
        return int((self.heights >= CLEAR_DB).sum())


class Search:
    """The families of one channel. ``span`` bounds the shaft's speed, in multiples of the stated one."""

    def __init__(
        self, spectra: Spectra, shaft: Shaft, span: tuple[float, float], places: Sequence[Window], mains: float | None
    ) -> None:
        self.spectra, self.shaft, self.span, self.places, self.mains = spectra, shaft, span, places, mains
        self.heights = np.maximum(spectra.whitened.max(0), spectra.plain.max(0) - _PLAIN_DISCOUNT_DB)

    def measure(self, order: float, own: np.ndarray | bool = True) -> Family:
        """The family at that order, whether or not anything shows there. Only its ``own`` harmonics count."""
        spectra = self.spectra
        points = spectra.points(order * HARMONICS)[:, None] + [-1, 0, 1]
        points = np.minimum(points, len(self.heights) - 1)
        whitened, plain, depths = (
            x[:, points].max(-1) * own for x in (spectra.whitened, spectra.plain, spectra.depths)
        )
        band = int(np.maximum(whitened, _FLOOR_DB).sum(1).argmax())
        power = sum(np.abs(course(spectra.envelopes.spectra[:, band], point)) ** 2 for point in points[:3, 1])
        thirds = np.reshape(power, (len(spectra.tones), 3, -1)).mean(-1)
        # Two tones beat deeply too, but whitening takes that away, and it leaves impacts.
        depth = (depths * (plain >= CLEAR_DB) * (whitened.max(0) >= LINE_DB + 1))[:, :3].sum(1).max()
        lasting = np.median(thirds.min(1) / thirds.max(1))
        heights = whitened[band], plain[plain.clip(0).sum(1).argmax()], self.heights[points].max(-1) * own
        return Family(order, band, *heights, float(depth), float(lasting))

    def tallest_near(self, order: float, slack: float) -> Family:
        """The best family within the share ``slack`` of that order."""
        orders = order * np.linspace(1 - slack, 1 + slack, 81)
        return self.measure(orders[self.heights[self.spectra.points(orders[:, None] * HARMONICS)].sum(1).argmax()])

    def depth_at(self, order: float) -> float:
        """That of one line, in the plain envelope that it modulates most."""
        return float(self.spectra.depths[:, self.spectra.points(order)].max())

    @property
    def rotor(self) -> np.ndarray:
        """The heights in dB of the shaft's first three tones, which unbalance and misalignment raise."""
        points = self.spectra.points(self.shaft.order * HARMONICS[:3])[:, None] + [-1, 0, 1]
        return np.maximum(self.spectra.tone_heights[points].max(1), LINE_DB)

    def sidebands(self, family: Family, spacing: float) -> np.ndarray:
        """2 x 2: the heights below and above each of the first two harmonics."""
        points = self.spectra.points(family.order * HARMONICS[:2, None] + [-spacing, spacing])
        return np.max([self.heights[np.clip(points + shift, 0, len(self.heights) - 1)] for shift in (-1, 0, 1)], 0)

    def spacing(self, family: Family, window: Window | None = None) -> float:
        """That of the family's sidebands: the cage's order for a ball, and otherwise the shaft's."""
        window = window or family.window
        if window and window.kind == "ball":
            return window.orders.ftf * family.order / window.order
        fits = not window or (self.shaft.measured and window.low <= family.order / self.shaft.order <= window.high)
        return self.shaft.order if fits or not window else family.order / window.order

    def _attributed(self, family: Family) -> Family:
        hertz, shaft, places = family.order * self.spectra.envelopes.hertz, self.shaft, self.places
        best = int(family.whitened[0] < family.whitened[1] - 6)
        line = course(
            self.spectra.envelopes.spectra[:, family.band], int(self.spectra.points(family.order * (best + 1)))
        )
        fitting = [w for w in places if shaft.measured and w.low <= family.order / shaft.order <= w.high]
        if not fitting and not shaft.sure:
            fitting = [w for w in places if w.low * self.span[0] <= family.order <= w.high * self.span[1]]

        def likelihood(window: Window) -> float:
            """An inner race turns through the load zone, and a ball goes round with the cage: both give sidebands."""
            shown = float(np.clip(self.sidebands(family, self.spacing(family, window)).min(1).max() - CLEAR_DB, -3, 6))
            gap = abs(np.log(family.order / window.order / shaft.order)) / (
                0.01 if shaft.measured else self.span[1] - 1
            )
            return {"inner": shown, "ball": shown - 2}.get(window.kind, 1) - min(gap, 4)

        family = replace(family, window=max(fitting, key=likelihood, default=None))
        # A ball's spin is too unsteady to be told from a harmonic of the shaft by its phase, but it has sidebands.
        loose = family.window and family.window.kind == "ball" and likelihood(family.window) < 0
        off = abs(family.order / shaft.order / max(round(family.order / shaft.order), 1) - 1)
        locked = off < 0.02 and shaft.locks(line, family.order * (best + 1), float(family.whitened[best]))
        if locked or (shaft.measured and off < (0.015 if loose else 0.0015)):
            return replace(family, source=SHAFT)
        # Magnetic forces go with the square of the current, so the mains modulate at even multiples of their frequency.
        # At an odd one they are believed only if their own tone is there.
        tone = self.spectra.tone_heights[self.spectra.points(family.order)] >= 25 and on_mains(hertz, self.mains, 0.02)
        turning = family.window and family.window.kind in ("inner", "ball") and likelihood(family.window) >= 2
        if hertz < 400 and (tone or on_mains(hertz / 2, self.mains)) and not turning:
            return replace(family, source=MAINS)
        if not family.window:
            return family
        # Where the orders or the speed are known only roughly, lines can fall on an inner race's by chance.
        rough = (
            family.window.bearing.estimated or not family.window.low <= family.order / shaft.order <= family.window.high
        )
        bare = self.sidebands(family, self.spacing(family)).min(1).max() < CLEAR_DB
        if rough and bare and family.window.kind in ("inner", "ball"):
            return replace(family, window=None)
        return replace(family, source=family.window.kind)

    def _taken(self, family: Family) -> np.ndarray:
        """The points of all the lines that belong to a family."""
        base = self.shaft.order if family.source == SHAFT else family.order
        multiples = np.arange(len(self.heights) * self.spectra.step / base + 1)[:, None] * base
        reach = {"inner": 5, "ball": 3, SHAFT: 0, "cage": 0, MAINS: 1}.get(family.source, 3)
        lines = multiples[1:] + self.spacing(family) * np.arange(-reach, reach + 1)
        if family.window and family.source == "outer":  # Unequal rolling elements add sidebands of the cage.
            lines = np.hstack(
                [lines, multiples[1:] + family.window.orders.ftf * base / family.window.order * np.r_[-1, 1]]
            )
        if family.source == "ball":
            lines = np.hstack([lines, lines - base / 2])
        # Slip broadens the higher harmonics of a tall family.
        width = np.ceil((1 + 0.002 * np.abs(lines) / self.spectra.step) * (1 + (family.height > 22))).astype(int)
        taken = np.zeros(len(self.heights), bool)
        shifts = np.arange(-width.max(), width.max() + 1)
        points = (self.spectra.points(lines)[..., None] + shifts)[width[..., None] >= np.abs(shifts)]
        taken[np.clip(points, 0, len(taken) - 1)] = True
        return taken

    @cached_property
    def families(self) -> list[Family]:
        """The strongest family, then the strongest among the lines that are left, and so on."""
        step, size = self.spectra.step, len(self.heights)
        orders = np.arange(round(0.25 / step) * 4, size - 2) * step / 4
        low, high = (self.shaft.order,) * 2 if self.shaft.sure else self.span
        expected = np.any([(w.low * low <= orders) & (orders <= w.high * high) for w in self.places] or [orders < 0], 0)
        sought = expected | (orders >= _LOWEST_UNEXPLAINED * self.shaft.order)
        orders, bonus = orders[sought], _EXPECTED_DB * expected[sought]
        points = self.spectra.points(orders[:, None] * HARMONICS)
        heights = np.maximum(np.interp(orders[:, None] * HARMONICS / step, np.arange(size), self.heights), _FLOOR_DB)
        # A family whose first harmonic is much the weakest starts higher up.
        heights = np.minimum(heights, heights[:, :1] + 10)
        taken, found = np.zeros(size, bool), []
        for _ in range(_MOST_FAMILIES):
            free = ~taken[points]
            scores = (heights * free).sum(1) / np.maximum(free.sum(1), 1)
            scores = np.where(free.sum(1) >= 2, scores - 1.5 * (~free).sum(1), 0)
            if scores[best := (scores + bonus).argmax()] < LINE_DB + 1.5:
                break
            family = self._attributed(self.measure(float(orders[best]), free[best]))
            found.append(family)
            taken |= self._taken(family)
            taken[points[best]] = True
        return found

    def lines(self, family: Family) -> list[Line]:
        """Those of a family that stand out, with their sidebands, by name."""
        symbol = family.window.symbol if family.window else "unexplained"
        names = [f"{2 * k}xBSF" if symbol == "2xBSF" else f"{k}x{symbol}".removeprefix("1x") for k in HARMONICS]
        read = [
            (name, k * family.order, h, False) for name, k, h in zip(names, HARMONICS, self._shown(family), strict=True)
        ]
        spacing, unit = self.spacing(family), "FTF" if family.source == "ball" else "1x"
        for (k, side), height in np.ndenumerate(self.sidebands(family, spacing)) if family.source != "cage" else ():
            read += [(f"{names[k]}{'-+'[side]}{unit}", (k + 1) * family.order + (2 * side - 1) * spacing, height, True)]
        hertz, shaft = self.spectra.envelopes.hertz, self.shaft.order
        return [
            Line(
                name=name,
                order=round(float(at / shaft), 3),
                frequency_hz=round(float(at * hertz), 2),
                height_db=round(float(height), 1),
                sideband=side,
            )
            for name, at, height, side in read
            if height >= (CLEAR_DB if side else LINE_DB)
        ]

    def _shown(self, family: Family) -> np.ndarray:
        return np.where(family.whitened >= LINE_DB, family.whitened, family.heights * (family.heights >= CLEAR_DB))
