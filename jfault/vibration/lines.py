"""The lines behind a verdict on a bearing, and whether an analyst would accept them."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from jfault.data.bearings import Orders
from jfault.frontends.envelopes import DB, POINTS
from jfault.frontends.families import FAULTS, MAINS_HZ, fault_orders
from jfault.frontends.orders import Survey
from jfault.registry import register

NAMES = {"inner": "BPFI", "outer": "BPFO", "ball": "2xBSF"}


class Line(TypedDict):
    """One line, as it appears in the evidence."""

    name: str
    order: float
    frequency_hz: float
    height_db: float
    sideband: bool


@dataclass(frozen=True)
class Family:
    """Lines that belong together.

    Attributes:
        order: that of its first harmonic.
        band: where it was read.
        harmonics: their heights in dB.
        lines: those that stand out, sidebands included.
        convincing: whether it is strong and lasting enough to name a fault.
    """

    order: float
    band: int
    harmonics: np.ndarray
    lines: list[Line]
    convincing: bool

    def describe(self) -> str:
        """The lines, in words."""
        main = [line for line in self.lines if not line["sideband"]] or self.lines
        listed = ", ".join(f"{line['name']} {line['height_db']:.0f} dB" for line in main[:3])
        sidebands = len(self.lines) - len(main)
        return listed + (f", with {sidebands} sideband{'s' * (sidebands > 1)}" if sidebands else "")


def _multiple(k: int, name: str) -> str:
    return f"{2 * k}xBSF" if name == NAMES["ball"] else name if k == 1 else f"{k}x{name}"


@register("jfault.line-rules")
@dataclass(frozen=True)
class LineRules:
    """What an analyst accepts as evidence. Heights are in dB over the median of the noise.

    Attributes:
        line: noise passes this at one point in 250, and ``clear`` at one in 60,000.
        faint: sound races show lines too. A defect's tallest passes this in 50 turns; fewer turns lift it less far.
        lasting: the mean of three harmonics in a segment's weakest third, which must be within ``fading`` of the best.
        hump: the mean height over a broad hump, where noise has 3.4.
        rough: the `Survey.spread` of a band with impacts in it.
        unexplained: the mean height of three harmonics that calls for an explanation. Sound machines have families of
            less, from other shafts and drives, but those leave the kurtosis under ``impulsive_kurtosis``. Above that,
            ``unexplained_if_impulsive`` is enough.
        plain_kurtosis: from this kurtosis, or from ``plain_spread``, impacts plainly run through the signal.
    """

    line: float = 9.0
    clear: float = 12.0
    faint: float = 18.0
    lasting: float = 6.5
    fading: float = 14.0
    hump: float = 5.0
    rough: float = 0.6
    unexplained: float = 22.0
    unexplained_if_impulsive: float = 16.0
    impulsive_kurtosis: float = 3.9
    plain_kurtosis: float = 6.0
    plain_spread: float = 2.0

    def _lines(self, survey: Survey, read: list[tuple[str, float, float, bool]]) -> list[Line]:
        return [
            {
                "name": name,
                "order": round(float(order), 3),
                "frequency_hz": round(float(order * survey.hertz), 2),
                "height_db": round(float(height), 1),
                "sideband": sideband,
            }
            for name, order, height, sideband in read
            if height >= self.line
        ]

    def fault_family(self, survey: Survey, fault: str, orders: Orders) -> Family:
        """The best family for one of FAULTS, with the heights that at least half of the segments reach."""
        number, found = FAULTS.index(fault), survey.families
        readings = {name: values[:, number] for name, values in found.readings.items()}
        # Of two families of like strength, show the one that is not a harmonic of the shaft or the mains.
        apart = np.minimum(readings["off shaft"].max(-1), readings["off mains"][..., 0])
        chosen = (readings["harmonics"][..., :3].mean(-1) + 0.7 * np.minimum(apart, 1)).argmax(1)
        rows = np.arange(len(chosen))

        def typical(name: str) -> np.ndarray:
            return DB * np.sort(readings[name][rows, chosen], axis=0)[(len(rows) - 1) // 2]

        order = float(np.sort(found.order[rows, number, chosen])[len(rows) // 2])
        band = int(np.bincount(found.band[rows, number, chosen]).argmax())
        harmonics = typical("harmonics")
        names = [_multiple(k + 1, NAMES[fault]) for k in range(len(harmonics))]
        read = [(name, (k + 1) * order, harmonics[k], False) for k, name in enumerate(names)]
        if fault == "ball":
            cage = orders.ftf * order / fault_orders(orders)[number]
            sides = {"-FTF": -cage, "+FTF": cage}
            read += [(_multiple(k + 1, "FTF"), (k + 1) * cage, h, False) for k, h in enumerate(typical("cage lines"))]
        else:
            sides = {f"{k:+d}x": k * survey.shaft for k in (-2, -1, 1, 2)}
        sidebands = typical("cage sidebands" if fault == "ball" else "shaft sidebands").reshape(len(sides), -1)
        for (suffix, offset), heights in zip(sides.items(), sidebands, strict=True):
            read += [(names[k] + suffix, (k + 1) * order + offset, h, True) for k, h in enumerate(heights)]
        lines = self._lines(survey, read)

        weakest, _, strongest = typical("lasting")
        several = (harmonics >= self.line).sum() >= 2 or (sidebands >= self.clear).sum() >= 2
        convincing = several and harmonics.max() >= self.clear and weakest >= max(self.lasting, strongest - self.fading)
        if fault == "ball" and lines and survey.spread.max() >= self.rough:
            # A ball's spin wanders and its defect comes and goes, so it may show only as a hump, or by the cage.
            hump = DB * np.median(readings["humps"][..., :2].max((1, 2)))
            convincing = convincing or hump >= self.hump or typical("cage lines").max() >= self.clear
        return Family(order, band, harmonics, lines, bool(convincing))

    def strongest_family(self, survey: Survey) -> Family:
        """The strongest three harmonics in the whole band, at any order from 1.5 but a multiple of the shaft's."""
        spectrum = survey.spectrum[0]
        grid = np.arange(round(4.5 / survey.step), len(spectrum) - 1) / 3
        heights = spectrum[np.rint(grid[:, None] * np.arange(1, 4)).astype(int)]
        shaft = survey.shaft
        multiple = np.rint(grid * survey.step / shaft)
        on_shaft = np.abs(grid * survey.step - multiple * shaft) < survey.step + 0.004 * multiple
        # A first harmonic that is much the weakest marks a family that starts higher up.
        scores = np.minimum(heights.mean(1), heights[:, 0] + 3)
        if survey.height(0, shaft, 0) >= self.clear:
            scores = np.where(on_shaft, 0, scores)
        best = int(scores.argmax())
        order = float(grid[best] * survey.step)
        read = [(_multiple(k + 1, "unexplained"), (k + 1) * order, h, False) for k, h in enumerate(heights[best])]
        needed = self.unexplained_if_impulsive if survey.kurtosis > self.impulsive_kurtosis else self.unexplained
        return Family(order, 0, heights[best], self._lines(survey, read), bool(scores[best] >= needed))

    def is_faint(self, survey: Survey, family: Family) -> bool:
        """Whether a race's family is no taller than the roughness of a sound race can make it."""
        turns = 1 / (POINTS * survey.step)
        return bool(family.harmonics.max() < self.faint + 5 * np.log10(min(turns / 50, 1)))

    def is_impulsive(self, survey: Survey) -> bool:
        """Whether impacts plainly run through the signal: by its kurtosis, or despite tones that keep that low."""
        by_kurtosis = survey.kurtosis > self.plain_kurtosis and survey.spread.max() > self.rough
        return bool(by_kurtosis or survey.spread[0] > self.plain_spread)

    def is_mains(self, survey: Survey, family: Family) -> bool:
        """Whether a clear family repeats at a low multiple of the mains, with no sidebands of a bearing's."""
        multiples = np.outer(MAINS_HZ, [1, 2, 4, 6])
        near = np.abs(family.order * survey.hertz - multiples) < 0.0015 * multiples + 0.1
        sidebands = sum(line["sideband"] and line["height_db"] >= self.clear for line in family.lines)
        return bool(family.harmonics[:3].mean() >= self.clear and near.any() and sidebands < 3)

    def is_offshoot(self, survey: Survey, family: Family, parent: Family) -> bool:
        """Whether ``family`` is only a harmonic or sideband of a stronger one, or the shaft that modulates it."""
        offshoots = parent.order * np.arange(1, 4)[:, None] + survey.shaft * np.arange(-3, 4)
        offshoots = np.append(offshoots, survey.shaft * round(family.order / survey.shaft))
        near = np.abs(offshoots - family.order) < 0.006 * family.order + survey.step
        stronger = parent.harmonics.mean() > family.harmonics[:3].mean() + 1
        return bool(parent.convincing and stronger and near.any() and abs(parent.order / family.order - 1) > 0.05)
