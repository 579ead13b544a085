"""What the methods that train a network share: the network, its optimiser, and starting from a saved one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Self

import jax
import numpy as np
from flax import linen as nn
from jax import Array
from jaxtyping import PyTree

from jfault.augmentations import Augmentation
from jfault.errors import UsageError
from jfault.methods.base import UNLABELLED, Method, Problem
from jfault.methods.classifier import Boundary, Classifier, Spheres
from jfault.nets import contract
from jfault.training.settings import static

if TYPE_CHECKING:
    from optax import GradientTransformation


class NetworkMethod(Method):
    """The settings that `Adapt` and `FineTune` have in common.

    Attributes:
        net: a Flax module, or a callable that makes one from the number of classes; see `jfault.nets.contract`. When
            the problem has a state to start from, that state's network is trained.
        optimiser: a function from the learning rate to an Optax optimiser, such as ``optax.sgd``; by default Adam. Or a
            ready-made optimiser, which then brings its own rate, schedule and decay.
        augment: a random distortion of the examples in each step, or None.
        boundary: what decides ``unknown``.
        learning_rate: the optimiser's, before any schedule.
        weight_decay: decoupled from the gradient, on every parameter with two or more axes.
        smoothing: label smoothing.
        batch: the examples that a step draws from a domain.
    """

    starts_from: ClassVar[type[Classifier]] = Classifier

    net: nn.Module | Callable[[int], nn.Module] | None = static(None)
    optimiser: GradientTransformation | Callable[[Array | float], GradientTransformation] | None = static(None)
    augment: Augmentation | None = None
    boundary: Boundary = Spheres()
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    smoothing: float = 0.0
    batch: int = static(64, least=1)

    @property
    def unused(self) -> Mapping[str, str]:
        cause = "the optimiser is ready-made; give a function of the learning rate, such as optax.adamw, in its place"
        ready_made = self.optimiser is not None and not callable(self.optimiser)
        return dict.fromkeys(("learning_rate", "tuning_rate", "weight_decay", "decay") if ready_made else (), cause)

    def network(self, problem: Problem) -> nn.Module:
        """The module that is trained."""
        net = problem.init.net if problem.init else self.net
        if callable(net) and not isinstance(net, nn.Module):
            try:
                net = net(len(problem.classes))
            except TypeError as error:
                raise UsageError(f"net is a Flax module, or makes one from the number of classes: {error}") from None
        if not isinstance(net, nn.Module):
            raise UsageError(f"net gives a {type(net).__name__}. {contract.CONTRACT}")
        return net

    def variables(self, key: Array, problem: Problem) -> PyTree:
        """Those that the training starts from."""
        start = problem.init
        return start.variables if start else contract.initial(self.network(problem), key, problem.source.x)

    def optimiser_at(self, rate: Array | float) -> GradientTransformation:
        """The optimiser of a step with that learning rate. It is made anew in each, so that the rate can be swept."""
        import optax

        if self.optimiser is not None and not callable(self.optimiser):
            return self.optimiser
        decay = optax.add_decayed_weights(-rate * self.weight_decay, lambda p: jax.tree.map(lambda w: w.ndim > 1, p))
        return optax.chain((self.optimiser or optax.adam)(rate), decay)

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        _, problem = super().prepare(_continued(problem) if problem.init else problem)
        if len(problem.classes) < 2:
            have = f"only {problem.classes[0]}" if problem.classes else "none"
            raise UsageError(f"a network needs labelled examples of two or more classes, and there are {have}")
        net = self.network(problem)
        self.check(problem, *contract.check(net, problem.source.x.shape[1:], len(problem.classes)))
        return self.replace(net=net), problem

    def check(self, problem: Problem, activations: list[str], layers: list[str]) -> None:
        """Raise if the settings do not suit a network with those activations and top-level layers."""


def _continued(problem: Problem) -> Problem:
    """With a logit for each class in the network to start from. A known class keeps its weights; a new one starts at 0.

    The classes that the data lack are dropped if most of the labelled faults are new to the network.
    """
    state, known, classes = problem.init, problem.known or len(problem.classes), np.arange(len(problem.classes))
    present = np.intersect1d(classes, np.concatenate([problem.source.y, problem.target.y]))
    faults = present[present != problem.normal]
    kept = classes if 2 * (faults < known).sum() >= len(faults) else present
    if len(kept) == known == len(classes):
        return problem.replace(known=known)
    if "classes" not in vars(state.net):
        raise UsageError(f"{type(state.net).__name__} has no field `classes`, so it cannot learn other classes")

    def resized(weights: np.ndarray, wider: jax.ShapeDtypeStruct) -> np.ndarray:
        for axis in np.flatnonzero(np.not_equal(weights.shape, wider.shape)):
            padding = [(0, (len(classes) - known) * (each == axis)) for each in range(weights.ndim)]
            weights = np.pad(weights, padding).take(kept, axis)
        return weights

    # The axes that run over the classes are those that grow with one class more.
    wider = partial(contract.initial, state.net.clone(classes=known + 1))
    variables = jax.tree.map(resized, state.variables, jax.eval_shape(wider, jax.random.key(0), problem.source.x))
    state = state.replace(net=state.net.clone(classes=len(kept)), variables=variables)
    numbers = np.full(len(classes) + 1, UNLABELLED, np.int32)
    numbers[kept] = np.arange(len(kept))
    source, target = (d.replace(y=numbers[d.y]) for d in (problem.source, problem.target))
    names = tuple(problem.classes[number] for number in kept)
    return Problem(source, target, names, init=state, known=known if len(kept) == len(classes) else 0)
