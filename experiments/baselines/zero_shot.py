"""The usual zero-shot baselines, each linear in the standardised variables.

``dap`` and ``iap``: Lampert, Nickisch and Harmeling, TPAMI 36(3), 2014. ``sje``: Akata et al., CVPR 2015.
``eszsl``: Romera-Paredes and Torr, ICML 2015.
"""

from __future__ import annotations

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PyTree

from jfault import Prediction, Problem, State, static
from jfault.methods.attributes import decide, memberships
from jfault.methods.descriptions import Attributes, DescribedMethod, among_candidates
from jfault.training.optimiser import descend

NAMES = ("dap", "iap", "sje", "eszsl")


class Linear(State):
    """A linear map to the attributes or, for ``iap``, to the seen classes."""

    centre: Float[Array, " d"]
    scale: Float[Array, " d"]
    weights: Float[Array, "inputs outputs"]
    attributes: Attributes
    name: str = static()
    among: str = static()

    def inputs(self, x: Array) -> Float[Array, "n inputs"]:
        """The standardised variables, and a constant."""
        z = (x.reshape(len(x), -1).astype(self.centre.dtype) - self.centre) / self.scale
        return jnp.pad(z.astype(jnp.float32), [(0, 0), (0, 1)], constant_values=1)

    @property
    def matrix(self) -> Float[Array, "classes attributes"]:
        """The descriptions; ``sje`` has them at length 1."""
        matrix = jnp.asarray(self.attributes.matrix, jnp.float32)
        return matrix / jnp.sqrt(jnp.maximum(matrix.sum(1, keepdims=True), 1)) if self.name == "sje" else matrix

    def predict(self, x: Array) -> Prediction:
        outputs = self.inputs(x) @ self.weights
        if self.name in ("sje", "eszsl"):
            probabilities = among_candidates(outputs @ self.matrix.T, self.attributes.candidates(self.among))
            return Prediction(probabilities, jnp.zeros(len(x), jnp.float32))
        if self.name == "iap":
            present = among_candidates(outputs, self.attributes.teachers) @ self.matrix
            outputs = jax.scipy.special.logit(jnp.clip(present, 1e-4, 1 - 1e-4))
        return decide(outputs, self.attributes, "posterior", self.among)


def _losses(weights: Array, state: Linear, x: Array, y: Array) -> Float[Array, " n"]:
    outputs, teachers = state.inputs(x) @ weights, state.attributes.teachers
    if state.name == "dap":
        return optax.sigmoid_binary_cross_entropy(outputs, state.matrix[y]).sum(1)
    own = jax.nn.one_hot(y, len(teachers), dtype=outputs.dtype)
    if state.name == "iap":
        return jax.nn.logsumexp(outputs, 1, where=teachers) - (outputs * own).sum(1)
    scores = outputs @ state.matrix.T
    return (scores + 1 - own).max(1, where=teachers, initial=-jnp.inf) - (scores * own).sum(1)


class ZeroShot(DescribedMethod):
    """``ridges`` are ESZSL's two, on the variables and on the attributes; the other three learn by Adam."""

    name: str = static("dap")
    steps: int = static(500)
    batch: int = static(128)
    learning_rate: float = 0.02
    decay: float = 1e-3
    ridges: tuple[float, float] = (100.0, 1.0)

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        return self.replace(steps=0) if self.name == "eszsl" else self, problem.as_type(np.float64)

    def init(self, key: Array, problem: Problem) -> tuple[Linear, PyTree]:
        x = problem.source.x.reshape(len(problem.source.x), -1)
        outputs = problem.attributes.matrix.shape[self.name != "iap"]
        weights = jnp.zeros((x.shape[1] + 1, outputs), jnp.float32)
        scale = jnp.where(x.std(0) > 0, x.std(0), 1)
        state = Linear(x.mean(0), scale, weights, problem.attributes, self.name, self.among)
        if self.name == "eszsl":
            members = memberships(problem, jnp.float32)
            teachers = jnp.asarray(problem.attributes.teachers, jnp.float32)[:, None]
            z, s = state.inputs(x) * members.sum(1, keepdims=True), state.matrix * teachers
            left, right = (
                a.T @ a + jnp.float32(ridge) * jnp.eye(a.shape[1], dtype=a.dtype)
                for a, ridge in zip((z, s), self.ridges, strict=True)
            )
            state = state.replace(weights=jnp.linalg.solve(right, jnp.linalg.solve(left, z.T @ members @ s).T).T)
        return state, optax.adam(self.learning_rate).init(weights)

    def step(self, key: Array, index: Array, carry: PyTree, problem: Problem) -> PyTree:
        state, moments = carry
        rows = jax.random.randint(key, (self.batch,), 0, len(problem.source.y))
        x, y = problem.source.x[rows], problem.source.y[rows]

        def loss(weights: Array) -> Array:
            used = state.attributes.teachers[y] & (y >= 0)
            return (
                jnp.where(used, _losses(weights, state, x, y), 0).mean() + jnp.float32(self.decay) * (weights**2).sum()
            )

        value, gradient = jax.value_and_grad(loss)(state.weights)
        weights, moments = descend(optax.adam(jnp.float32(self.learning_rate)), state.weights, moments, gradient)
        return (state.replace(weights=weights), moments), {"loss": value}

    def finish(self, carry: PyTree, problem: Problem) -> Linear:
        return carry[0]
