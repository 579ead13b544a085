"""FDAT's settings, and its two recipes."""

from __future__ import annotations

from flax import struct

from jfault.errors import InputError
from jfault.methods.base import static

CHOICES = {"learner": ("signatures", "bayes"), "among": ("all", "unseen"), "rule": ("distance", "posterior")}


class Config(struct.PyTreeNode):
    """The defaults are the tuned recipe.

    Attributes:
        learner: ``"bayes"``, supervised PCA and naive Bayes, or ``"signatures"``.
        among: the possible verdicts: ``"all"`` classes, or the ``"unseen"`` faults alone.
        rule: how ``bayes`` goes from attributes to a fault, by ``"distance"`` or by the ``"posterior"``.
        components: supervised components per attribute, for ``bayes``.
        standardise: whether ``signatures`` must measure the examples from normal, which ``symptoms`` has done already.
        margin: a row is normal while no symptom exceeds this many times its extreme in normal operation.
        reach: how far a seen fault extends, as a share of the squared distance from a held-out fault to the others.
    """

    learner: str = static("signatures")
    among: str = static("all")
    rule: str = static("distance")
    components: int = static(20)
    standardise: bool = static(False)
    margin: float = 1.3
    reach: float = 0.3

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"fdat has no {name} {getattr(self, name)!r}; choose from {', '.join(choices)}")
        if self.components < 1:
            raise InputError(f"components must be at least 1, not {self.components}")


PAPER = Config(learner="bayes", among="unseen")
TUNED = Config()
