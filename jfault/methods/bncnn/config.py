"""The settings of Transfer BN-CNN."""

from __future__ import annotations

from flax import linen as nn
from flax import struct

from jfault.methods.base import static


class Config(struct.PyTreeNode):
    """The defaults are the paper's recipe.

    Attributes:
        learning_rate: Adam's at the start of pretraining, from which it falls linearly to 0.
        tuning_rate: the same for fine-tuning.
        weight_decay: decoupled, on the kernels.
        smoothing: label smoothing.
        frozen: how many of the twelve layers fine-tuning leaves alone.
        transferred: how many source examples of each class join the target's in fine-tuning.
        target_share: the least share of a class's draws that goes to the target's examples of it.
        normal_weight: how many times as often ``normal`` is drawn as each fault.
        confidence: the probability that an unlabelled example needs to be trained on as its predicted class.
        distortion: the strength of ``augment``; 0 leaves the examples as they are.
        unrest: with the ``plant`` distortion, how much more than in its record normal operation may wander.
        net: a network with named activations; by default the paper's, or that of the state to start from.
        distance: by which the transferred examples are chosen: kl, euclidean, manhattan, chebyshev or cosine.
        augment: the kind of random distortion: none, plant (for ``dynamics``) or spectrum.
        per_row: whether examples are the consecutive rows of tables, and not the windows of one state of a machine.
        limits: whether the state is a `Monitor`, which watches a plant's control limits.
        hold_statistics: whether no running statistics move, even those of layers that are not frozen.
        inherit: whether the classes begin with those of the state to start from, whose territory is then kept.
        batch: examples in a step.
        pretrain_steps: on the source.
        tune_steps: on the target's labelled examples and the transferred ones.
        relabel_steps: the same again, with the unlabelled target examples that the network is sure of.
    """

    learning_rate: float = 3e-3
    tuning_rate: float = 3e-3
    weight_decay: float = 0.0
    smoothing: float = 0.0
    frozen: int = 7
    transferred: int = 34
    target_share: float = 0.0
    normal_weight: float = 1.0
    confidence: float = 0.8
    distortion: float = 1.0
    unrest: float = 1.0
    net: nn.Module | None = static(None)
    distance: str = static("kl")
    augment: str = static("none")
    per_row: bool = static(True)
    limits: bool = static(False)
    hold_statistics: bool = static(False)
    inherit: bool = static(False)
    batch: int = static(64)
    pretrain_steps: int = static(800)
    tune_steps: int = static(300)
    relabel_steps: int = static(0)
