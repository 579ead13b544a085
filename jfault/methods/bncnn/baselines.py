"""What Transfer BN-CNN is compared with: networks and classical learners that have no transfer of their own."""

from __future__ import annotations

from typing import Any

import numpy as np

from jfault.methods.base import Domain, Plan
from jfault.methods.bncnn.recipes import target_only
from jfault.nets.bncnn import BNCNN, RNN


def cnn(plan: Plan) -> Plan:
    """The paper's network without batch normalisation, on the target alone."""
    net = BNCNN(len(plan.problem.classes), batch_norm=False)
    return target_only(plan._replace(config=plan.config.replace(net=net)))


def rnn(plan: Plan) -> Plan:
    """A recurrent network along the variables, on the target alone."""
    return target_only(plan._replace(config=plan.config.replace(net=RNN(len(plan.problem.classes)))))


def classical(name: str, *domains: Domain, seed: int = 0) -> Any:
    """scikit-learn's ``svm``, ``forest`` or ``extra-trees``, fitted to the domains' labelled examples.

    The result takes examples of any shape.
    """
    from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer
    from sklearn.svm import SVC

    learner = {
        "svm": SVC(C=10),
        "forest": RandomForestClassifier(200, random_state=seed),
        "extra-trees": ExtraTreesClassifier(100, random_state=seed, n_jobs=-1),
    }[name]
    x, y = np.concatenate([d.x[d.y >= 0] for d in domains]), np.concatenate([d.y[d.y >= 0] for d in domains])
    return make_pipeline(FunctionTransformer(lambda x: x.reshape(len(x), -1)), learner).fit(x, y)
