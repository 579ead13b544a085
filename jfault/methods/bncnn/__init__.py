"""Transfer BN-CNN: few-shot transfer from a labelled source to a target with few labels."""

from jfault.methods.base import Method
from jfault.methods.bncnn.config import Config
from jfault.methods.bncnn.recipes import PAPER, TUNED, plan, without_transfer
from jfault.methods.bncnn.training import STAGES, fit, predict, score

METHOD = Method("bncnn", STAGES, plan, without_transfer, score)

__all__ = ["METHOD", "PAPER", "STAGES", "TUNED", "Config", "fit", "plan", "predict", "score"]
