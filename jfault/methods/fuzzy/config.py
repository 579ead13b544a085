"""The settings of fuzzy clustering, and its recipes."""

from __future__ import annotations

from flax import struct

from jfault.errors import InputError
from jfault.frontends import signature
from jfault.methods.base import static
from jfault.nets.densenet_weights import Weights

SCALINGS = ("none", "range", "whitened")


class Config(struct.PyTreeNode):
    """The defaults are the tuned recipe for features in no particular unit.

    Attributes:
        weights: the DenseNet whose trunk made the examples, or None to compare the examples themselves.
        steps: of fine-tuning, where there is a network.
        batch: windows in such a step.
        learning_rate: Adam's, in such a step.
        scaling: ``"range"`` puts each feature in [0, 1], ``"whitened"`` evens out the scatter within the classes, and
            ``"none"`` leaves the features as they are.
        shrinkage: the share of the mean variance that whitening adds in every direction.
        manhattan: whether distance is Manhattan rather than Euclidean.
        references: the most references that one training gives a class.
        examples_each: a class gets a reference for every so many examples, or for each recording if that is more.
        margin: a class reaches this many times as far as its held-out examples...
        share: ...and at least this share of the usual gap between classes...
        drift: ...averaged geometrically with this, the distance that a change of load or speed causes; 0 if unknown.
        watched: the start and stop of features whose rise is a sign of a new fault, however near the rest are.
        rise: their summed rise above every reference of the nearest class that makes a query unknown.
        sharpness: membership falls as this power of the distance.
    """

    weights: Weights | None = static(None)
    steps: int = static(100)
    batch: int = static(16)
    learning_rate: float = 1e-3
    scaling: str = static("none")
    shrinkage: float = 0.2
    manhattan: bool = static(False)
    references: int = static(16)
    examples_each: int = static(32)
    margin: float = 1.1
    share: float = 0.8
    drift: float = 0.0
    watched: tuple[int, int] = static((0, 0))
    rise: float = 1.0
    sharpness: float = 16.0

    def __post_init__(self) -> None:
        if self.scaling not in SCALINGS:
            raise InputError(f"there is no scaling {self.scaling!r}; choose from {', '.join(SCALINGS)}")
        for name in ("batch", "references", "examples_each"):
            if getattr(self, name) < 1:
                raise InputError(f"{name} must be at least 1, not {getattr(self, name)}")


PAPER = Config(scaling="range", references=1)
TUNED = Config()
TUNED_SIGNATURES = Config(
    manhattan=True, share=1.0, drift=0.26, watched=signature.LINES, rise=0.6 * signature.WEIGHTS[2], sharpness=8.0
)
TUNED_TABLES = Config(scaling="whitened", references=8, examples_each=200, sharpness=24.0)
