"""Which families of lines are defects of a bearing, and how sure that is.

A line's height over the noise says that it exists. How deeply it modulates the vibration says that it matters.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jfault.diagnosis import ALERT, WATCH, Finding, worst_first
from jfault.registry import register
from jfault.vibration.impacts import CLEAR_DB, MAINS, SHAFT, UNEXPLAINED, Family, Search

PARTS = {"inner": "the inner race", "outer": "the outer race", "ball": "a rolling element", "cage": "the cage"}
# The height of the shaft's own tone under a load that can make a sound bearing knock.
_HEAVY_DB = 45.0
REPLACE = "Order the bearing and plan its change. Until then check its grease, and measure it weekly."
AGAIN = "Measure again in two to four weeks, at the same point and speed, and give this recording as --baseline."
_IDENTIFY = (
    "Check the bearing's number and the speed. If they are right, look for the source: another bearing or shaft."
)


@register("jfault.limits")
class Limits(NamedTuple):
    """A family reaches these by its depth of modulation, or by the mean height of its harmonics in dB."""

    depth: float
    height: float

    def reached(self, family: Family) -> float:
        """1 or more if it does."""
        return max(family.depth / self.depth, 10 ** ((family.height - self.height) / 20))


@register("jfault.defect-rules")
@dataclass(frozen=True)
class DefectRules:
    """What an analyst accepts as a defect. ``experiments/verdicts.py`` chooses ``race`` and scores the rest.

    Attributes:
        slip: a cage runs between these shares of its speed without slip.
        race, ball, cage, unexplained: where an alarm begins. Sound machines have lines of other sources, and a sound
            cage modulates a bearing's noise, so those two need more.
        watch: the share of such a limit that is worth watching; ``watch_unexplained`` for lines that fit no bearing.
        tall: the mean height in dB of three harmonics of a ball or cage in a plain envelope that is worth watching.
        faint: the mean height in dB under which lines are no alarm, however deep, since tones beat deeply too.
        lasting: the least `Family.lasting` of an alarm. What is briefer may be a rattle.
        kurtosis, spread: impacts with no rhythm are worth watching from this kurtosis of a band's envelope, where
            noise has 2, if they run through the signal as far as this spread shows; or from twice the kurtosis alone.
    """

    slip: tuple[float, float] = (0.96, 1.02)
    race: Limits = Limits(0.48, 19)  # noqa: RUF009
    ball: Limits = Limits(0.6, 20.0)  # noqa: RUF009
    cage: Limits = Limits(1.1, 21.0)  # noqa: RUF009
    unexplained: Limits = Limits(0.72, 25)  # noqa: RUF009
    watch: float = 0.7
    watch_unexplained: float = 0.9
    tall: float = 17.0
    faint: float = 11.0
    lasting: float = 0.08
    kurtosis: float = 4.0
    spread: float = 2.05

    def strength(self, family: Family) -> float:
        """1 where an alarm begins."""
        limits = {"inner": self.race, "outer": self.race, "ball": self.ball, "cage": self.cage}
        own = limits.get(family.source, self.unexplained)
        # Estimated orders catch other lines by chance. So the likeliest need halfway to what lines at no known order
        # do, and those of any other number of elements all of it.
        if (window := family.window) and window.bearing.estimated:
            share = 0.5 if window.orders == window.bearing.variants[0] else 1
            own = Limits(*np.maximum(own, (1 - share) * np.array(own) + share * np.array(self.unexplained)))
        return float(own.reached(family))

    def _doubt(self, search: Search, family: Family, shaken: bool) -> str:
        """Why strong lines are still no alarm, if there is a reason."""
        if family.height < self.faint:
            return "they barely stand out of the noise"
        if family.lasting < self.lasting:
            return "they come and go"
        if family.clear < 2 and search.sidebands(family, search.spacing(family)).max() < CLEAR_DB:
            return "there is only one line"
        if family.source == "outer" and _knocks_more(search, family, shaken):
            return "a knock at each turn of the shaft is stronger"
        near = abs(family.order / search.shaft.order - round(family.order / search.shaft.order)) < 0.04
        if (
            family.source == "ball"
            and near
            and search.sidebands(family, search.spacing(family)).min(1).max() < CLEAR_DB
        ):
            return "they may be harmonics of the shaft"
        return ""

    def of_family(
        self, search: Search, family: Family, channel: str, shaken: bool = False, is_new: bool = False
    ) -> Finding | None:
        """The finding on one family, if it is worth one.

        ``shaken`` says that the rotor's own level is an alarm. Weak lines of a race count if they are new.
        """
        kind, strength, window = family.source, self.strength(family), family.window
        least = {UNEXPLAINED: self.watch_unexplained, "cage": self.watch * self.ball.depth / self.cage.depth}.get(
            kind, self.watch
        )
        tall = kind in ("ball", "cage") and np.sort(family.plain)[-3:].mean() >= self.tall
        if not tall and (strength < least or (strength < 1 and family.depth < least * self.race.depth)):
            return None
        strong = strength >= 1 or (is_new and kind in ("inner", "outer"))
        doubt = self._doubt(search, family, shaken) if strong else "they are weak, as a sound machine's can be"
        order, lines = family.order / search.shaft.order, search.lines(family)
        where = f"{order:.2f} times a turn ({family.order * search.spectra.envelopes.hertz:.1f} Hz)"
        evidence = {"band_hz": search.spectra.envelopes.bands[family.band].round().astype(int).tolist(), "lines": lines}
        evidence |= {"order": round(order, 3), "depth": round(family.depth, 3), "height_db": round(family.height, 1)}
        if window is None:
            reason, action = (
                f"impacts at order {order:.2f} ({where.split('(')[1]} are not locked to the shaft",
                _IDENTIFY,
            )
            reason += ", and match no fault of this bearing" if search.places else ", as a bearing's are not"
            action = action if search.places else "Give --bearing to name the part; listen to the bearing meanwhile."
            evidence["unexplained_order"] = round(order, 3)
        else:
            # A cage's lines are more often those of one damaged element going round, until they are very strong.
            kind = "ball" if kind == "cage" and doubt else kind
            part = "a rolling element or the cage" if kind != family.source else PARTS[kind]
            name = f" of {window.bearing.name}" * bool(window.bearing.name)
            reason, action = f"impacts on {part}{name}, {where}", REPLACE
            reason += "; its orders are estimated, so the part is a likely guess" * window.bearing.estimated
            evidence |= {"bearing": window.bearing.name or None, "estimated": window.bearing.estimated}
            evidence["slip"] = round(order / window.order - 1, 4)
        status, reason, action = (WATCH, f"{reason}, but {doubt}", AGAIN) if doubt else (ALERT, reason, action)
        return Finding(
            kind=kind,
            status=status,
            channel=channel,
            reason=reason,
            action=action,
            severity=strength,
            evidence=evidence,
        )

    def of_knocks(self, search: Search, channel: str) -> Finding | None:
        """Impacts in no family, as a rolling element's often are; or a harmonic that may hide a race's."""
        kurtosis, spread = float(search.spectra.kurtosis.max()), float(search.spectra.spread.max())
        driven = [
            family for family in search.families if family.source in (SHAFT, MAINS) and family.depth >= self.ball.depth
        ]
        if driven:
            locked = [f for f in driven if f.window and f.window.kind != "ball" and kurtosis >= 2 * self.kurtosis]
            if not locked or search.depth_at(search.shaft.order) > search.depth_at(locked[0].order):
                return None
            part, source = locked[0].window.kind, locked[0].source  # type: ignore[union-attr]
            reason = (
                f"sharp impacts fit {PARTS[part]}, but keep step with the {source}, as those of pistons or a drive do"
            )
            action = "Measure again at another speed or load, where a bearing's lines part from those."
            return Finding(kind=part, status=WATCH, channel=channel, reason=reason, action=action, severity=0.9)
        if kurtosis < self.kurtosis * (1 if spread >= self.spread else 2):
            return None
        reason = f"the signal is impulsive, with no rhythm (kurtosis {kurtosis:.1f}): a rolling element, dirt or a rub"
        action = "Check the grease for dirt and metal, and measure again in two weeks."
        return Finding(kind=UNEXPLAINED, status=WATCH, channel=channel, reason=reason, action=action, severity=0.5)

    def findings(self, search: Search, channel: str, shaken: bool = False) -> list[Finding]:
        """Those of one channel."""
        found = [self.of_family(search, f, channel, shaken) for f in search.families if f.source not in (SHAFT, MAINS)]
        return list(filter(None, found)) or list(filter(None, [self.of_knocks(search, channel)]))


def _knocks_more(search: Search, family: Family, shaken: bool) -> bool:
    """Whether a heavy rotating load knocks more deeply, once a turn, than the family does."""
    heavy = shaken or search.shaft.noise <= 10 ** (-_HEAVY_DB / 10)
    return bool(heavy and search.depth_at(search.shaft.order) > search.depth_at(family.order))


def merged(findings: Sequence[Finding]) -> list[Finding]:
    """The worst finding on each part, over all channels. Beside a named alarm, lesser signs are only its echoes."""
    named = any(finding["status"] == ALERT and finding["kind"] in PARTS for finding in findings)
    kept: dict[object, Finding] = {}
    for finding in worst_first(findings):
        if not named or (finding["status"] == ALERT and finding["kind"] in PARTS):
            kept.setdefault((finding["kind"], finding.get("evidence", {}).get("bearing")), finding)
    return list(kept.values())
