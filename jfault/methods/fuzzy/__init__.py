"""Fuzzy clustering against a small library of references, to which classes can be added without training."""

from jfault.methods.base import Method
from jfault.methods.fuzzy.config import PAPER, TUNED, TUNED_SIGNATURES, TUNED_TABLES, Config
from jfault.methods.fuzzy.planning import plan, without_transfer
from jfault.methods.fuzzy.training import STAGES, fit, predict

METHOD = Method("fuzzy", STAGES, plan, without_transfer)

__all__ = ["METHOD", "PAPER", "STAGES", "TUNED", "TUNED_SIGNATURES", "TUNED_TABLES", "Config", "fit", "predict"]
