"""A small plant's monthly rounds over a year: the story of each point, as simulated recordings."""

from collections.abc import Callable, Iterator
from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np

from jfault.data.designations import lookup
from jfault.data.recording import NORMAL, Recording
from jfault.datasets.simulated import bearing

RATE, SECONDS, YEAR = 12000, 1.5, 2026


class State(NamedTuple):
    """A point in one month: its bearing's faulty part, the ``damage`` from 0 up, and the unbalance in mm/s."""

    part: str = NORMAL
    damage: float = 0.0
    unbalance: float = 1.0
    running: bool = True


class Story(NamedTuple):
    """``state`` gives that of each month from 1, or None if the point was not measured."""

    machine: str
    point: str
    rpm: int
    bearing: str
    state: Callable[[int], State | None]
    repaired: str = ""


def _failing(month: int, share: float = 1.0) -> State:
    return State("outer", share * 0.2 * 1.55 ** (month - 7)) if month >= 7 else State()


STORIES = (
    Story("feed pump", "drive end", 1480, "6205", _failing),
    Story("feed pump", "free end", 1480, "6205", lambda month: _failing(month, 0.25)),
    Story("exhaust fan", "drive end", 2950, "6203", lambda month: State(unbalance=1.5 * 1.3 ** max(month - 5.5, 0))),
    Story("conveyor", "gearbox", 1770, "6205", lambda month: State("inner", 0.5)),
    Story(
        "mixer",
        "motor",
        1480,
        "6203",
        lambda month: State("inner", 0.4 * max(month - 4, 0) * (month < 9)),
        f"{YEAR}-08-25",
    ),
    Story("standby pump", "drive end", 1480, "6205", lambda month: State(running=month < 12)),
    Story("cooling fan", "drive end", 1770, "6205", lambda month: State() if month < 10 else None),
)


def recording(story: Story, state: State, seed: int, rate: float = RATE, seconds: float = SECONDS) -> Recording:
    """In m/s². ``seed`` chooses the noise, and the story's speed its machine."""
    made = partial(bearing, orders=lookup(story.bearing), rpm=story.rpm, rate=rate, seconds=seconds, machine=story.rpm)
    healthy, impacts = made(NORMAL, seed=seed), made(state.part, seed=seed + 1).signal()
    turning = 2 * np.pi * story.rpm / 60
    tone = state.unbalance * 1e-3 * 2**0.5 * turning * np.sin(turning * np.arange(len(healthy)) / rate)
    x = (healthy.signal() + state.damage * impacts + tone) * state.running
    return healthy.replace(samples=x + 1e-3 * np.random.default_rng(seed).standard_normal(len(x)), units="m/s2")


def year(story: Story) -> Iterator[tuple[date, Recording]]:
    """The point's measurements, each on the tenth of its month."""
    for month in range(1, 13):
        if state := story.state(month):
            yield date(YEAR, month, 10), recording(story, state, 100 * STORIES.index(story) + month)
