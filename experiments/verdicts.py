"""The status and findings that a user gets on six real machines, each scored with limits chosen on the other five.

Tasks:
  given        the speed and the bearing are given; beside it, the plain rule and the network at equal false alarms
  ramp         the speed changes by 10% within a clip
  swing        it swings by 2% to either side, once a second
  tachometer   it changes by 30%, and there is a speed channel
  designation  the orders are estimated from an ISO designation, on the four machines that have one
  range        the speed is known only to 25% either way of a figure that is itself up to 15% off
  no-bearing   no bearing is given, and any bearing alarm counts

The last line gives the limits that all six machines choose, which are the defaults of `DefectRules`.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from operator import getitem

import common
import numpy as np
from baselines import envelope_rule
from clip_scores import clips
from results import Results

from jfault import load
from jfault.data import designations
from jfault.data.recording import NORMAL, Recording
from jfault.datasets import adi, ims, rigs
from jfault.diagnosis import ALARMS, Finding
from jfault.frontends.envelopes import Demodulation
from jfault.frontends.families import FAULTS
from jfault.progress import progress_bar
from jfault.vibration.defects import PARTS, DefectRules, Limits
from jfault.vibration.examination import Examination, examine
from jfault.vibration.judge import BearingJudge
from jfault.vibration.tracking import resampled

RACES = ("inner", "outer")
FIGURES = ("false_alarms", "healthy_ok", "race_named", "ball_flagged", "ball_named")
# ISO bearings of the size of each machine's own.
DESIGNATIONS = {"cwru": "6205", "cwru-fan": "6203", "uestc": "6204", "adi": "6204"}
# In choosing limits, a false alarm costs as much as this many missed faults, and a needless watch as much as that many.
ALARM_COST, WATCH_COST = 5.0, 2.0
# Scores this close count as equal. Lines that fit no bearing are weaker evidence, so this recall is enough for them.
AS_WELL, ENOUGH = 0.005, 0.85
DEPTHS, HEIGHTS = (0.36, 0.42, 0.48, 0.55, 0.63, 0.72, 0.83), (17, 19, 21, 23, 25)
WATCHES, KURTOSES = (0.6, 0.7, 0.8, 0.9), (4, 4.8, 5.8)
ALLOWED_FALSE_ALARMS = 0.01

Figures = dict[str, float]


def machines(simulated: bool) -> dict[str, list[Recording]]:
    """Clips of 2 s, or IMS's of 1 s. ADI's other faults have good bearings, and count only for false alarms."""
    found = {name: clips(rigs.load(name, simulated)) for name in rigs.NAMES}
    if simulated:
        return {name: tested[:: len(tested) // 12] for name, tested in found.items()}
    found["adi"], found["ims"] = adi.load(labels="kind"), []
    for number, snapshot in zip(ims.SNAPSHOTS[:-2], ims.load(ims.SNAPSHOTS[:-2]), strict=True):
        each = [snapshot.replace(times=None).pick(name) for name in snapshot.channels]
        found["ims"] += [r.replace(label=NORMAL) for r in each] if number < ims.HEALTHY_BEFORE else []
        found["ims"] += [each[0].replace(label="outer")] if number >= ims.LINE_FROM else []
    return found


def _warped(clip: Recording, speed: np.ndarray, channel: bool = False) -> Recording:
    """As if the machine's speed had been that multiple of its own, at evenly spaced moments of the original."""
    moments = np.cumsum(1 / speed)
    turning = np.interp(np.linspace(moments[0], moments[-1], len(clip)), moments, speed) * np.mean(1 / speed)
    return resampled(clip, moments).replace(speed=(turning * clip.need("rpm")).astype(np.float32) if channel else None)


def altered(task: str, machine: str, clip: Recording, rng: np.random.Generator) -> Recording:
    """The clip as that task gives it."""
    along = np.linspace(-0.5, 0.5, 2000) * rng.choice([-1, 1])
    if task in ("ramp", "tachometer"):
        return _warped(clip, 1 + (0.1 if task == "ramp" else 0.3) * along, task == "tachometer")
    if task == "swing":
        return _warped(clip, 1 + 0.02 * np.sin(2 * np.pi * (along * len(clip) / clip.need("rate") + rng.random())))
    if task == "designation":
        bearing = designations.estimated(DESIGNATIONS[machine])
        return clip.replace(orders=bearing.variants[0], bearings=(bearing,)) if bearing else clip
    if task == "range":
        middle = clip.need("rpm") * rng.uniform(0.87, 1.15)
        return clip.replace(rpm=middle, rpm_range=(0.75 * middle, 1.25 * middle))
    return clip.replace(orders=None) if task == "no-bearing" else clip


def figures(labels: Sequence[str | None], findings: Sequence[Sequence[Finding]], named: bool = True) -> Figures:
    """Each of FIGURES that a machine has the clips for. Without ``named``, any bearing alarm finds a race fault."""
    counted: dict[str, list[bool]] = {name: [] for name in FIGURES}
    for label, found in zip(labels, findings, strict=True):
        alarms = {f["kind"] for f in found if f["status"] in ALARMS and f["kind"] in (*PARTS, "bearing")}
        if label in RACES:
            counted["race_named"].append(label in alarms if named else bool(alarms))
        elif label == "ball":
            counted["ball_flagged"].append(any(f["kind"] in (*PARTS, "bearing") for f in found))
            counted["ball_named"].append(any(f["kind"] == "ball" for f in found))
        else:
            counted["false_alarms"].append(bool(alarms))
            counted["healthy_ok"] += [not found] * (label == NORMAL)
    return {name: float(np.mean(hits)) for name, hits in counted.items() if hits}


class Trial:
    """The clips of every machine, examined once for each task, and judged by any rules."""

    def __init__(self, tested: dict[str, list[Recording]]) -> None:
        self.tested = tested
        self.examined, self.figures = cache(self._examined), cache(self._figures)

    def _examined(self, task: str, machine: str) -> list[Examination]:
        rng, found = np.random.default_rng(0), []
        with progress_bar(f"{task}/{machine}", len(self.tested[machine])) as tick:
            for clip in self.tested[machine]:
                found.append(examine(altered(task, machine, clip, rng), Demodulation(), DefectRules.slip, False))
                for search in filter(None, (channel.search for channel in found[-1].channels.values())):
                    # Once the families are found, the complex spectra are not needed, and they would fill the memory.
                    _, spectra, none = search.families, search.spectra, np.zeros(0)
                    search.spectra = replace(spectra, envelopes=replace(spectra.envelopes, spectra=none, spectrum=none))
                tick(1)
        return found

    def findings(self, task: str, machine: str, rules: DefectRules) -> list[list[Finding]]:
        judge = BearingJudge(needs_evidence=True, defects=rules)
        # Only the two tasks that choose limits are judged more than once.
        examined = (self.examined if task in ("given", "no-bearing") else self._examined)(task, machine)
        return [judge.assess(replace(found, notes=[])).findings for found in examined]

    def _figures(self, task: str, machine: str, rules: DefectRules) -> Figures:
        return figures(
            [r.label for r in self.tested[machine]], self.findings(task, machine, rules), task != "no-bearing"
        )

    def mean(self, task: str, among: Sequence[str], rules: DefectRules, name: str) -> float:
        each = [self.figures(task, machine, rules).get(name) for machine in among]
        return float(np.mean([value for value in each if value is not None] or [0]))

    def choose(self, among: Sequence[str]) -> DefectRules:
        """The strictest limits that do about as well as any on those machines."""

        def alarms(task: str, enough: float = 1.0) -> Callable[[DefectRules], float]:
            share = partial(self.mean, task, among)
            return lambda rules: min(share(rules, "race_named"), enough) - ALARM_COST * share(rules, "false_alarms")

        def watches(rules: DefectRules) -> float:
            share = partial(self.mean, "given", among, rules)
            return share("ball_flagged") + WATCH_COST * share("healthy_ok")

        race = strictest(lambda *both: DefectRules(race=Limits(*both)), alarms("given"), DEPTHS, HEIGHTS)
        alarming = strictest(
            lambda *both: replace(race, unexplained=Limits(*both)), alarms("no-bearing", ENOUGH), DEPTHS, HEIGHTS
        )
        return strictest(lambda share, k: replace(alarming, watch=share, kurtosis=k), watches, WATCHES, KURTOSES)


def strictest(
    make: Callable[..., DefectRules], worth: Callable[[DefectRules], float], *axes: Sequence[float]
) -> DefectRules:
    """Of the rules that are made from values on those rising axes, and are within `AS_WELL` of the best."""
    tried = [(sum(places), make(*map(getitem, axes, places))) for places in np.ndindex(*map(len, axes))]
    best = max(worth(rules) for _, rules in tried)
    return max((one for one in tried if worth(one[1]) >= best - AS_WELL), key=lambda one: (one[0], worth(one[1])))[1]


def at_equal_false_alarms(trial: Trial, rules: dict[str, DefectRules]) -> dict[str, dict[str, Figures]]:
    """The rivals, each with the lowest threshold at which the other machines have at most 1% of false alarms."""
    model = load()

    def network(clip: Recording) -> tuple[str, float]:
        shares = model.predict(model.front_end(clip)).probabilities.mean(0)
        return FAULTS[shares[1:].argmax()], float(np.log(shares[1:].max() / (shares[0] + 1e-12) + 1e-12))

    scored = {
        method: {
            machine: [max((rule(clip.pick(name)) for name in clip.channels), key=lambda s: s[1]) for clip in tested]
            for machine, tested in trial.tested.items()
        }
        for method, rule in (("envelope-rule", envelope_rule.strongest), ("network", network))
    }
    # The network as a second opinion: it may raise to an alarm a part that the judge is watching.
    scored["judge-and-network"] = {
        machine: [
            next(((f["kind"], np.inf) for f in found if f["status"] in ALARMS and f["kind"] in PARTS), None)
            or (kind, score if any(f["kind"] == kind for f in found) else -np.inf)
            for found, (kind, score) in zip(trial.findings("given", machine, rules[machine]), own, strict=True)
        ]
        for machine, own in scored["network"].items()
    }

    def judged(machine: str, scores: Sequence[tuple[str, float]], threshold: float) -> Figures:
        found: list = [[{"kind": kind, "status": ALARMS[0]}] * bool(score > threshold) for kind, score in scores]
        each = figures([clip.label for clip in trial.tested[machine]], found)
        return {name: value for name, value in each.items() if name != "healthy_ok"}

    rivals: dict[str, dict[str, Figures]] = {}
    for method, by_machine in scored.items():
        thresholds = np.unique(
            [score for scores in by_machine.values() for _, score in scores if np.isfinite(score)] + [99]
        )
        table = {m: [judged(m, scores, threshold) for threshold in thresholds] for m, scores in by_machine.items()}
        for machine in table:
            others = np.mean([[one["false_alarms"] for one in table[m]] for m in table if m != machine], axis=0)
            rivals.setdefault(method, {})[machine] = table[machine][
                int(np.argmax(others <= max(ALLOWED_FALSE_ALARMS, others[-1])))
            ]
    return rivals


def report(results: Results, task: str, method: str, by_machine: dict[str, Figures]) -> None:
    for machine, each in by_machine.items():
        results.add(f"{task}/{machine}", method, **each)
    means = {name: [each[name] for each in by_machine.values() if name in each] for name in FIGURES}
    results.add(f"{task}: mean", method, **{name: float(np.mean(values)) for name, values in means.items() if values})


def experiment(args: argparse.Namespace, results: Results) -> None:
    every = ["given", "ramp", "swing", "tachometer", "designation", "range", "no-bearing"]
    tasks, methods = common.tasks(args, every, every), common.methods(args, ["pretrained", "rivals"])
    trial = Trial(machines(args.simulated))
    rules = {machine: trial.choose([m for m in trial.tested if m != machine]) for machine in trial.tested}
    for task in tasks if "pretrained" in methods else ():
        scored = [machine for machine in rules if task != "designation" or machine in DESIGNATIONS]
        report(
            results, task, "pretrained", {machine: trial.figures(task, machine, rules[machine]) for machine in scored}
        )
    for method, by_machine in (
        at_equal_false_alarms(trial, rules) if "given" in tasks and "rivals" in methods else {}
    ).items():
        report(results, "given", method, by_machine)
    results.show(FIGURES)
    rules["all"] = trial.choose(list(trial.tested))
    results.extra["limits"] = {m: [r.race, r.unexplained, r.watch, r.kurtosis] for m, r in rules.items()}
    for machine, limits in results.extra["limits"].items():
        print(
            "all machines:" if machine == "all" else f"without {machine}:",
            "race {}, unexplained {}, watch {}, kurtosis {}".format(*limits),
        )


def main(argv: Sequence[str] | None = None) -> None:
    common.run(common.parser("verdicts", __doc__), experiment, argv)


if __name__ == "__main__":
    main()
