"""Few-shot transfer: pretrain on the source, then fine-tune on the target's labels and some of the source's."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import Array
from jaxtyping import PyTree

from jfault.errors import UsageError, listed, one_of
from jfault.methods.base import ONE_STAGE, UNLABELLED, Domain, Problem
from jfault.methods.classifier import Classifier, Spheres
from jfault.methods.network import NetworkMethod
from jfault.methods.sampling import Sampler
from jfault.nets import contract
from jfault.ops import groups
from jfault.ops.losses import cross_entropy
from jfault.ops.sample_transfer import DISTANCES, nearest
from jfault.training.loop import Metrics, Stage
from jfault.training.optimiser import descend
from jfault.training.settings import static

ALL = 2**30
WARM_UP_STEPS = 20
# Label smoothing flattens the probabilities; scaling the logits by 1 + this times the smoothing about undoes that.
SHARPENING = 3.0
_NO_DEPTHS = "freezing needs the network to number its top-level layers, as in `depths = {'conv': 1, 'head': 2}`"


def _depths(net: nn.Module) -> Mapping[str, int]:
    return getattr(net, "depths", {})


class Carry(NamedTuple):
    variables: PyTree
    optimiser: PyTree
    sampler: Sampler
    augment: PyTree


class FineTune(NetworkMethod):
    """Three stages, each of which runs only if the problem has examples for it. The rate falls to 0 in each.

    With the first two and the BN-CNN this is Transfer BN-CNN (Ou, Tian, Xiang and Song, Electronic Science and
    Technology 36(7), 2023).

    Attributes:
        pretrain_steps: on the source, at ``learning_rate``.
        tune_steps: on the target's labelled examples and the transferred ones, at ``tuning_rate``.
        relabel_steps: the same again, with the unlabelled target examples that the network is sure of.
        frozen: fine-tuning leaves alone the layers up to this number in the network's ``depths``, statistics included.
        transferred: how many source examples of each class join the target's: the nearest to them.
        distance: by which they are chosen: kl, euclidean, manhattan, chebyshev or cosine.
        target_share: the least share of a class's draws that goes to the target's examples of it.
        normal_weight: how many times as often ``normal`` is drawn as each fault.
        confidence: the probability that an unlabelled example needs to be trained on as its predicted class.
        neighbours: that probability is the mean over this many examples on either side, or with 0 over the recording.
        apart: with 0 neighbours, the novelty from which a recording is unlike the target's labelled classes.
        hold_statistics: whether no running statistics move, even those of layers that are not frozen.
        rehearse: whether each class's mean example is kept, to stand in for the source in a later fine-tuning.
        most_per_class: more examples of a class than this are thinned evenly, since neighbours are nearly alike.
    """

    pretrain_steps: int = static(800)
    tune_steps: int = static(300)
    relabel_steps: int = static(0)
    tuning_rate: float = 1e-3
    frozen: int = 0
    transferred: int = ALL
    distance: str = static("euclidean")
    target_share: float = 0.0
    normal_weight: float = 1.0
    confidence: float = 0.8
    neighbours: int = static(0)
    apart: float = 0.9
    hold_statistics: bool = static(False)
    rehearse: bool = static(False)
    most_per_class: int = static(5000, least=1)

    def __post_init__(self) -> None:
        one_of("distance", self.distance, DISTANCES)

    @property
    def stages(self) -> tuple[Stage, ...]:
        return _STAGES

    @property
    def unused(self) -> Mapping[str, str]:
        unnumbered = isinstance(self.net, nn.Module) and not _depths(self.net)
        return {**super().unused, **({"frozen": _NO_DEPTHS} if unnumbered else {})}

    def check(self, problem: Problem, activations: list[str], layers: list[str]) -> None:
        depths = _depths(self.network(problem))
        if (depths or self.frozen) and (missing := [name for name in layers if name not in depths]):
            raise UsageError(f"{_NO_DEPTHS}; there is no depth for {listed(missing)}")

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        thinned = problem.replace(source=self._thinned(problem.source), target=self._thinned(problem.target))
        method, problem = super().prepare(thinned)
        has_source, labels = len(problem.source.x) > 0, np.unique(problem.target.y[problem.target.y >= 0])
        tunes = len(labels) > (0 if has_source else 1)  # One class alone teaches nothing.
        if self.rehearse and not has_source and problem.known and problem.init.prototypes is not None:
            absent = np.setdiff1d(np.arange(problem.known), labels).astype(np.int32)
            problem = problem.replace(source=Domain(np.asarray(problem.init.prototypes)[absent], absent, absent))
            tunes = bool(set(labels) - {problem.normal})
        return method.replace(
            frozen=self.frozen if has_source or problem.init else 0,
            pretrain_steps=self.pretrain_steps if has_source else 0,
            tune_steps=self.tune_steps if tunes else 0,
            relabel_steps=self.relabel_steps if (problem.target.y < 0).any() else 0,
        ), problem

    def _thinned(self, examples: Domain) -> Domain:
        parts = [np.flatnonzero(examples.y == label) for label in np.unique(examples.y)]
        if all(len(part) <= self.most_per_class for part in parts):
            return examples
        kept = [part[np.linspace(0, len(part) - 1, self.most_per_class).astype(int)] for part in parts]
        return examples.take(np.unique(np.concatenate(kept)))

    def budgeted(self, problem: Problem) -> Self:
        """With the steps of a stage that has no examples given to the stage that can use them."""
        both = self.pretrain_steps + self.tune_steps
        if not len(problem.source.x):
            return self if problem.init else self.replace(tune_steps=both)
        rehearsed = self.pretrain_steps and self.transferred == ALL and not (problem.target.y >= 0).any()
        return self.replace(pretrain_steps=both) if rehearsed else self

    def source_only(self, problem: Problem) -> tuple[Self, Problem]:
        """The same network, which sees no example of the target."""
        alone = problem.replace(target=problem.target.emptied())
        return self.budgeted(alone) if (problem.target.y >= 0).any() else self, alone

    def target_only(self, problem: Problem) -> tuple[Self, Problem]:
        """The same network, trained from the start on the target alone."""
        method = self
        if problem.init:  # The gentle settings that suit a saved network would leave a new one untrained.
            continued, problem = self.prepare(problem)
            method = self.replace(net=continued.net, tuning_rate=max(self.tuning_rate, 3e-3), hold_statistics=False)
        alone = problem.replace(source=problem.source.emptied(), init=None, known=0)
        return method.budgeted(alone), alone

    def without_transfer(self, problem: Problem) -> tuple[Self, Problem] | None:
        """`target_only` or, if the target's labels are of fewer than two classes, `source_only`."""
        source, target = problem.source, problem.target
        if len(np.unique(target.y[target.y >= 0])) >= 2:
            return self.target_only(problem) if len(source.x) or problem.init else None
        return self.source_only(problem) if len(source.x) and len(target.x) and self.pretrain_steps else None

    def _begin(self, variables: PyTree, problem: Problem, target_y: Array, transfer: bool = True) -> Carry:
        source, classes = problem.source, len(problem.classes)
        source_y = source.y
        if transfer and len(source.x) and len(target_y):
            chosen = nearest(self.distance, source.x, source.y, problem.target.x, target_y, classes, self.transferred)
            source_y = jnp.where(chosen, source.y, UNLABELLED)
        sampler = Sampler.of(problem, source_y, target_y, self.target_share, self.normal_weight)
        augment = self.augment and self.augment.fit(problem.joined.x, sampler.labels, classes)
        return Carry(variables, self.optimiser_at(self.learning_rate).init(variables["params"]), sampler, augment)

    def _relabelled(self, state: Classifier, problem: Problem) -> Array:
        """The target's labels, with the gaps filled where neighbouring examples agree.

        A network that has seen some classes on the target and one only elsewhere takes the machine for a mark of those
        classes. So a whole recording that is unlike the labelled ones chooses among the classes that have no label.
        """
        target, reach = problem.target, self.neighbours or len(problem.target.x)
        if self.neighbours:
            p, novelty = state.predict(target.x)
            p = jnp.where(novelty[:, None] > 1, 0, p)
        else:
            logits, features = state.activations(target.x, "logits", "features")
            labelled = groups.sizes(target.y, len(problem.classes)) > 0
            known = Spheres().fit(problem.replace(source=problem.source.emptied()), features, target.y)
            outside = (known.apply(target.x, features, logits)[1] > self.apart).astype(jnp.float32)[:, None]
            barred = (groups.moving_means(outside, target.group, reach) > 0.5) & labelled
            p = jnp.where(barred, 0, jax.nn.softmax(jnp.where(barred, -1e4, state.gain * logits)))
        p = groups.moving_means(p, target.group, reach)
        guess = jnp.where(p.max(1) > self.confidence, p.argmax(1).astype(target.y.dtype), UNLABELLED)
        return jnp.where(target.y < 0, guess, target.y)

    def draw(self, key: Array, carry: Carry, problem: Problem) -> tuple[Array, Array]:
        """A batch of examples and their labels."""
        if not carry.augment:
            return carry.sampler.draw(key, problem, self.batch)
        keys = jax.random.split(key, 3)
        x, labels = carry.sampler.draw(keys[0], problem, self.batch)
        return carry.augment(keys[2], x, labels, carry.sampler.draw_healthy(keys[1], problem, self.batch)), labels

    def finish(self, carry: Carry, problem: Problem) -> Classifier:
        """The boundary covers the labelled examples, and whatever the model that it started from knew."""
        net, (x, labels) = self.network(problem), (problem.joined.x, problem.joined.y)
        if self.relabel_steps:
            labels = jnp.where(problem.in_target, carry.sampler.labels, labels)
        (features,) = contract.activations(net, carry.variables, x, "features")
        boundary = (problem.init.boundary if problem.known else self.boundary).fit(problem, features, labels)
        prototypes = groups.means(x, labels, len(problem.classes)) if self.rehearse else None
        return Classifier(net, carry.variables, boundary, 1 + SHARPENING * self.smoothing, prototypes)

    def score(self, state: Classifier, problem: Problem) -> Array:
        """The mean probability of the likeliest class over the target's examples; of its own, for a labelled one."""
        examples = problem.target if len(problem.target.x) else problem.source
        p = jax.nn.softmax(state.gain * state.activations(examples.x, "logits")[0])
        return jnp.where(examples.y < 0, p.max(1), jnp.take_along_axis(p, examples.y[:, None], axis=1)[:, 0]).mean()


def schedule(index: Array, steps: int) -> Array:
    """The share of the full learning rate at a step: a short rise, times a fall to 0."""
    import optax

    rise = optax.linear_schedule(1 / WARM_UP_STEPS, 1.0, WARM_UP_STEPS - 1)(index.astype(jnp.float32))
    return rise * optax.linear_schedule(1.0, 0.0, steps)(index.astype(jnp.float32))


def _step(
    length: str, key: Array, index: Array, carry: Carry, method: FineTune, problem: Problem
) -> tuple[Carry, Metrics]:
    tuning, old = length != "pretrain_steps", carry.variables["params"]
    frozen = {name: depth <= method.frozen for name, depth in _depths(method.network(problem)).items() if tuning}
    held = dict.fromkeys(old, True) if method.hold_statistics else frozen
    x, labels = method.draw(key, carry, problem)

    def objective(params: PyTree) -> tuple[Array, PyTree]:
        variables, for_dropout = carry.variables | {"params": params}, jax.random.fold_in(key, 3)
        acts, variables = contract.in_training(method.network(problem), variables, x, for_dropout, held)
        accuracy = (acts["logits"].argmax(1) == labels).astype(jnp.float32).mean()
        return cross_entropy(acts["logits"], labels, method.smoothing, carry.sampler.present), (variables, accuracy)

    (loss, (variables, accuracy)), gradient = jax.value_and_grad(objective, has_aux=True)(old)
    rate = (method.tuning_rate if tuning else method.learning_rate) * schedule(index, getattr(method, length))
    new, optimiser = descend(method.optimiser_at(rate), old, carry.optimiser, gradient)
    variables |= {"params": contract.kept(frozen, old, new)}
    return carry._replace(variables=variables, optimiser=optimiser), {"loss": loss, "accuracy": accuracy}


def _pretraining(key: Array, method: FineTune, problem: Problem, previous: None) -> Carry:
    return method._begin(method.variables(key, problem), problem, jnp.full_like(problem.target.y, UNLABELLED), False)


def _tuning(key: Array, method: FineTune, problem: Problem, previous: Carry) -> Carry:
    return method._begin(previous.variables, problem, problem.target.y) if method.tune_steps else previous


def _relabelling(key: Array, method: FineTune, problem: Problem, previous: Carry) -> Carry:
    if not method.relabel_steps:
        return previous
    return method._begin(previous.variables, problem, method._relabelled(method.finish(previous, problem), problem))


_STAGES = (
    Stage("pretraining", _pretraining, partial(_step, "pretrain_steps"), steps=lambda m: m.pretrain_steps),
    Stage("fine-tuning", _tuning, partial(_step, "tune_steps"), steps=lambda m: m.tune_steps),
    Stage("relabelling", _relabelling, partial(_step, "relabel_steps"), ONE_STAGE.finish, lambda m: m.relabel_steps),
)
