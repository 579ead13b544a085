"""Which kind of lines each of the user's classes stands for, from its name and from what its examples show."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence

import numpy as np

from jfault.data.recording import NORMAL
from jfault.frontends.families import FAULTS
from jfault.methods.base import UNLABELLED, Domain
from jfault.methods.landmarks.state import KINDS, impulsiveness

_PARTS = {"inner": "inner", "outer": "outer", "ball": "ball|roller|rolling"}
_HEALTHY = re.compile(r"(healthy?|normal|good|ok|baseline|no.?fault)(?![a-z])", re.IGNORECASE)
# A word that says what a class is, unlike the codes `B007`, `3` and `class_d`.
_WORD = re.compile(r"(?<![a-z])(?!class|fault|label|state|type)[a-z]{3}", re.IGNORECASE)
# The share of a class's examples that must show a kind, and the probability from which a recording can teach it.
SHOWN = 0.3
# A class that only shows a kind yields to one that is named for it.
UNNAMED = 0.9
# The least probability of its recording's kind that an example needs to be taught as that kind.
TRACE = 0.05


def named_parts(name: str) -> list[str]:
    """The FAULTS that a class's name mentions."""
    return [part for part in FAULTS if re.search(_PARTS[part], name, re.IGNORECASE)]


def shown(name: str, kinds: np.ndarray) -> np.ndarray:
    """A weight for each of KINDS, with 0 for the first. ``kinds`` holds the probabilities of the class's examples."""
    named = [part in named_parts(name) for part in FAULTS]
    if any(named) or _HEALTHY.match(name) or not len(kinds):
        return np.array([0, *named], np.float32)
    shares = np.bincount(kinds.argmax(1), minlength=len(KINDS))[1:] / len(kinds)
    return np.array([0, *np.where(shares >= SHOWN, UNNAMED * shares, 0)], np.float32)


def healthy_class(classes: Sequence[str], meanings: dict[str, np.ndarray], examples: Domain) -> str:
    """The class of a signal with no fault line. It is ``normal``, even if that has no examples, when no other fits."""
    named = [name for name in classes if _HEALTHY.match(name)]
    if NORMAL in classes or named or set(classes) & set(FAULTS):
        return NORMAL if NORMAL in classes or not named else named[0]
    levels = {name: impulsiveness(examples.x[examples.y == number]).mean() for number, name in enumerate(classes)}
    lineless = [name for name in classes if not meanings[name].any()]
    if not lineless or len(classes) < 2:
        return NORMAL
    calmest = min(lineless, key=levels.__getitem__)
    warnings.warn(
        f"no class is called {NORMAL}, so {calmest}, the least impulsive of those that show no fault line, is taken "
        f"as healthy; label the healthy recordings {NORMAL} if that is wrong",
        stacklevel=1,
    )
    return calmest


def unseen_balls(meanings: dict[str, np.ndarray]) -> list[str]:
    """The classes, among those with a code for a name and no lines, that are taken for faults of a ball.

    A ball's lines often fail to show. Such a code starts with B, or is the one left when both races have a class.
    """
    codes = [name for name, weights in meanings.items() if not weights.any() and not _WORD.search(name)]
    _, inner, outer, ball = np.any(list(meanings.values()), axis=0)
    left = codes if len(codes) == 1 and inner and outer and not ball else []
    return [name for name in codes if name[:1] in "bB"] or left


def lessons(examples: Domain, kinds: np.ndarray, meanings: np.ndarray) -> np.ndarray:
    """The kind to teach for each example, or -1.

    A fault that shows no line looks healthy to the network. Teaching it as a fault would turn health into alarms.
    """
    taught = np.full(len(examples.y), UNLABELLED, np.int32)
    for group in np.unique(examples.group[examples.y >= 0]):
        own = np.flatnonzero(examples.group == group)
        meant = meanings[examples.y[own[0]]] > 0
        pooled = np.where(meant, kinds[own].mean(0), 0)
        if meant[0]:
            taught[own] = 0
        elif pooled.max() >= SHOWN:
            taught[own] = np.where(kinds[own, pooled.argmax()] >= TRACE, pooled.argmax(), UNLABELLED)
    return taught
