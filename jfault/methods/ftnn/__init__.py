"""FTNN: transfer from a labelled source to an unlabelled target."""

from jfault.methods.base import Method
from jfault.methods.ftnn.network import STAGES, Config, fit, predict, score
from jfault.methods.ftnn.recipes import PAPER, TUNED, plan, without_transfer

METHOD = Method("ftnn", STAGES, plan, without_transfer, score)

__all__ = ["METHOD", "PAPER", "STAGES", "TUNED", "Config", "fit", "predict", "score"]
