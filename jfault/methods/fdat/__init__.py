"""FDAT: diagnosis of faults that have no examples, from their descriptions."""

from __future__ import annotations

from typing import Any

from jax import Array

from jfault.methods.base import Method, Prediction, Problem
from jfault.methods.fdat.bayes import NaiveBayes
from jfault.methods.fdat.config import PAPER, TUNED, Config
from jfault.methods.fdat.recipes import plan
from jfault.methods.fdat.signatures import Signatures
from jfault.training import loop


def _learn(key: Array, config: Config, problem: Problem, previous: None) -> NaiveBayes | Signatures:
    if problem.init is not None:
        return problem.init.redescribed(config, problem.attributes)
    return (NaiveBayes if config.learner == "bayes" else Signatures).of(config, problem)


STAGES = (loop.Stage("fdat", _learn),)


def fit(key: Array, config: Config, problem: Problem) -> Any:
    """Learn the attributes; the key is not used. With ``problem.init``, only the descriptions change."""
    return loop.fit(STAGES, key, config, problem)


def predict(state: NaiveBayes | Signatures, x: Array) -> Prediction:
    """Probabilities of the classes, seen and described, and novelty."""
    return state.predict(x)


METHOD = Method("fdat", STAGES, plan)

__all__ = ["METHOD", "PAPER", "STAGES", "TUNED", "Config", "fit", "predict"]
