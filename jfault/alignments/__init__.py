"""Losses that pull a network's features of the target towards those of the source."""

from jfault.alignments.adversarial import CDAN, DANN, reverse_gradient
from jfault.alignments.base import Alignment, Batch, Function, Learnt, as_alignment
from jfault.alignments.confusion import MinimumClassConfusion
from jfault.alignments.discrepancies import MMD, ClassMMD, Coral, JointMMD, MultiKernelMMD, OptimalTransport

__all__ = [
    "CDAN",
    "DANN",
    "MMD",
    "Alignment",
    "Batch",
    "ClassMMD",
    "Coral",
    "Function",
    "JointMMD",
    "Learnt",
    "MinimumClassConfusion",
    "MultiKernelMMD",
    "OptimalTransport",
    "as_alignment",
    "reverse_gradient",
]
