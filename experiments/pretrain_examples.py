"""The examples that the pretrained model learns from: simulated machines, labelled by what can be seen of them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from simulated_fleet import as_stated, random_geometry, random_machine

from jfault.data.bearings import Orders
from jfault.data.recording import NORMAL
from jfault.frontends.envelopes import Demodulation, Envelopes, decibels, envelopes, squared
from jfault.frontends.families import FAULTS, fault_orders
from jfault.frontends.orders import OrderSpectra
from jfault.methods.base import Domain
from jfault.progress import progress_bar

CLASSES = (NORMAL, *FAULTS)
# What is simulated, and how often: the part with a defect, and whether the defect is faint.
MIX = {(NORMAL, False): 0.32, ("inner", True): 0.05, ("outer", True): 0.06} | {(part, False): 0.19 for part in FAULTS}
# Sound races show faint lines too. So a faint defect is `normal` while its visibility in dB stays under FAINT, any
# other is a fault from VISIBLE, and the machines that fit neither are left out.
FAINT = 18.5
VISIBLE = {"inner": 17.5, "outer": 17.5, "ball": 11.5}
# Each machine is read this many times, with another stated speed and bearing, which costs far less than a new machine.
VIEWS = 3
WRONG_BEARING = 0.25


def visibility(measured: Envelopes, order: float) -> float:
    """Midway between the mean and the tallest of the first three harmonics of ``order``, in dB, in their best band."""
    points = np.rint(order * np.linspace(0.99, 1.01, 41)[:, None] * np.arange(1, 4) / measured.step).astype(int)
    heights = decibels(1 + squared(measured.spectra[0][:, points]))
    return float((heights.mean(-1) + heights.max(-1)).max() / 2)


def _other_bearing(rng: np.random.Generator, part: str, true: Orders) -> Orders | None:
    """A bearing of which this machine shows no fault, or None to keep the true one."""
    other = random_geometry(rng)
    if other.bpfi > 1.3 * true.bpfi:  # Its lines would lie beyond the spectra.
        return None
    if part == NORMAL:
        return other
    gaps = np.abs(fault_orders(true)[FAULTS.index(part)] / fault_orders(other) - 1)
    apart = (gaps > [0.06, 0.06, 0.02]).all()
    return other if part != "ball" and apart and rng.random() < WRONG_BEARING else None


def machine_examples(rng: np.random.Generator) -> list[tuple[np.ndarray, int]]:
    """The examples of one new machine, each with its class number."""
    part, faint = list(MIX)[rng.choice(len(MIX), p=list(MIX.values()))]
    recording = random_machine(rng, part, faint)
    rpm, true = recording.need("rpm"), recording.need("orders")
    others = [None, *(_other_bearing(rng, part, true) for _ in range(VIEWS - 1))]
    widest = max((other or true for other in others), key=lambda orders: orders.bpfi)
    measured = next(envelopes(recording.replace(orders=widest), Demodulation()))
    if part != NORMAL:
        seen = visibility(measured, fault_orders(true)[FAULTS.index(part)])
        if part == "ball":
            seen = max(seen, visibility(measured, true.ftf) - 2)
        if seen > FAINT if faint else seen < VISIBLE[part]:
            return []
    made = []
    for other in others:
        stated_rpm, stated = as_stated(rng, rpm, other or true)
        view = replace(measured, turns=measured.turns * stated_rpm / rpm, hertz=stated_rpm / 60)
        made.append(
            (
                OrderSpectra().of(view, stated)[0],
                0 if faint or other else CLASSES.index(part),
            )
        )
    return made


def simulate(seed: int, first: int, count: int) -> Domain:
    """The examples of machines ``first`` to ``first + count`` of that seed's fleet, grouped by machine."""
    rows = []
    with progress_bar("simulating", count, True) as tick:
        for number in range(first, first + count):
            rows += [(*made, number) for made in machine_examples(np.random.default_rng([seed, number]))]
            tick(1)
    x, y, group = zip(*rows, strict=True)
    return Domain(np.stack(x), np.array(y, np.int32), np.array(group, np.int32))
