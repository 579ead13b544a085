"""The paper's DenseNet with the softmax head that it was tuned through, in place of fuzzy clustering."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import PyTree

from jfault import Prediction, Problem, State
from jfault.methods.library.densenet import SoftmaxNet
from jfault.methods.library.method import References


class Head(State):
    net: SoftmaxNet

    def predict(self, x: Array) -> Prediction:
        return Prediction(jax.nn.softmax(self.net.logits(x)), jnp.zeros(len(x)))


class DenseNetSoftmax(References):
    def finish(self, carry: PyTree, problem: Problem) -> Head:  # type: ignore[override]
        return Head(carry[0])
