"""The tasks of cross_machine.py that learn from five labelled clips a class, and are tested on other recordings."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from clip_scores import clips, figures, score
from results import Results

from jfault import train
from jfault.data.recording import Recording
from jfault.datasets import rigs
from jfault.frontends.orders import OrderSpectra
from jfault.frontends.windows import Spectrum
from jfault.model import load

SHOTS = 5
DRAWS = 20

Verdict = Callable[[Recording], str]

_pretrained = cache(load)
_rig = cache(rigs.load)
_clips = cache(lambda recording: clips([recording]))
_spectrum = cache(lambda front_end, clip: front_end(clip).mean(0))


def draw(recordings: Sequence[Recording], seed: int) -> tuple[list[Recording], list[Recording]]:
    """For each class, SHOTS clips from a random half of its recordings, and every clip of the recordings left unused.

    A class whose half holds fewer clips makes do with those.
    """
    rng = np.random.default_rng(seed)
    labelled, tested = [], []
    for label in sorted({str(r.label) for r in recordings}):
        own = [r for r in recordings if r.label == label]
        half = rng.permutation(len(own))[: (len(own) + 1) // 2]
        offered = [(number, clip) for number in half for clip in _clips(own[number])]
        chosen = [offered[i] for i in rng.permutation(len(offered))[:SHOTS]]
        labelled += [clip for _, clip in chosen]
        tested += [clip for number, r in enumerate(own) if number not in dict(chosen) for clip in _clips(r)]
    return labelled, tested


def from_pretrained(labelled: Sequence[Recording], every: Sequence[Recording]) -> Verdict:
    """What ``jfault train bncnn --init pretrained --target LABELLED`` makes."""
    model = train("landmarks", target=labelled, init=_pretrained(), progress=False)
    return lambda clip: model.diagnose(clip).verdict


def nearest_neighbour(labelled: Sequence[Recording], every: Sequence[Recording]) -> Verdict:
    """The label of the clip with the nearest mean log spectrum, in the band that ``every`` recording holds."""
    front_end = Spectrum().fit(every, ())
    known = np.array([_spectrum(front_end, clip) for clip in labelled])
    return lambda clip: str(labelled[np.linalg.norm(known - _spectrum(front_end, clip), axis=1).argmin()].label)


def nearest_orders(labelled: Sequence[Recording], every: Sequence[Recording]) -> Verdict:
    """The same on five-shot's own front end: by Manhattan distance, which does a little better there than Euclidean."""
    front_end = OrderSpectra().fit(every, ())
    known = np.array([_spectrum(front_end, clip) for clip in labelled])
    return lambda clip: str(labelled[np.abs(known - _spectrum(front_end, clip)).sum(1).argmin()].label)


LEARNERS = {
    "five-shot": from_pretrained,
    "nearest-neighbour": nearest_neighbour,
    "nearest-orders": nearest_orders,
}


def five_shot_task(rig: str, method: str, args: argparse.Namespace, results: Results) -> None:
    """A row with one figure for each draw. All methods get the same draws."""
    recordings = _rig(rig, args.simulated)
    draws = (draw(recordings, seed) for seed in range(args.draws))
    scores = [score(tested, LEARNERS[method](labelled, recordings)) for labelled, tested in draws]
    results.add(f"rig/{rig}", method, **figures(scores), recipe="landmarks" if method == "five-shot" else method)


RUNNERS = dict.fromkeys(LEARNERS, five_shot_task)
