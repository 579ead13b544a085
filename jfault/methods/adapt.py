"""Unsupervised adaptation: one network learns the source's classes while it aligns the target with the source."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import PyTree

from jfault.alignments import MMD, Alignment, Batch, as_alignment
from jfault.alignments.choice import Choice
from jfault.errors import UsageError, one_of
from jfault.methods.base import UNLABELLED, Method, Problem
from jfault.methods.classifier import Boundary, Classifier
from jfault.methods.network import NetworkMethod
from jfault.methods.sampling import pick
from jfault.nets import contract
from jfault.ops import groups
from jfault.ops.distances import distances
from jfault.ops.losses import cross_entropy
from jfault.training.loop import Metrics
from jfault.training.optimiser import descend
from jfault.training.settings import static


class Carry(NamedTuple):
    """``critic`` has the alignment's own parameters, and ``pooled`` each target recording's running probabilities."""

    variables: PyTree
    critic: PyTree
    optimiser: PyTree
    pooled: Array
    augment: PyTree


def _below(bits: Array, count: Array | int) -> Array:
    """Random whole numbers below ``count``, from 32 random bits each."""
    return jax.lax.rem(bits, jnp.asarray(count, jnp.uint32)).astype(jnp.int32)


class Adapt(NetworkMethod):
    """loss = CE(source, labels) + alpha CE(target, pseudo labels) + beta alignment(source, target).

    With the linear MMD on four layers this is FTNN (Yang, Lei, Jia and Xing, MSSP 122, 2019).

    Attributes:
        alignment: from `jfault.alignments`; any function of the two domains' features; a Flax module of them; or None.
        layers: the activations to align.
        alpha: the weight of the pseudo-label loss.
        beta: the weight of the alignment.
        warm_up: the share of the steps, at the start, whose loss is the source's alone.
        by_recording: whether each target recording gets one pseudo label, and the source's classes are drawn equally
            often. Otherwise each example's pseudo label is its own most probable class.
        pooling_rate: with ``by_recording``, the share of a recording's probabilities that each visit to it replaces.
        confidence: with ``by_recording``, the probability that a recording needs to get a pseudo label.
        stray: a target example that is this many times as novel as the median one is taken for a new fault.
        decay: whether the learning rate falls to 0 along a cosine.
    """

    uses_target_labels: ClassVar[bool] = False
    refereed: ClassVar[bool] = True

    alignment: Alignment | None = MMD()
    layers: tuple[str, ...] = static(("features",))
    alpha: float = 0.0
    beta: float = 1.0
    warm_up: float = 0.0
    by_recording: bool = static(False)
    pooling_rate: float = 0.1
    confidence: float = 0.0
    stray: float = 1.5
    decay: bool = static(False)
    steps: int = static(800)

    def __post_init__(self) -> None:
        object.__setattr__(self, "alignment", as_alignment(self.alignment))

    def check(self, problem: Problem, activations: list[str], layers: list[str]) -> None:
        if not (problem.source.y >= 0).any():
            raise UsageError("adaptation needs labelled recordings as --source")
        if self.batch % 2:
            raise UsageError(f"the setting batch must be even, not {self.batch}")
        for layer in self.layers if self.alignment else ():
            one_of("activation", layer, activations)

    def draw(self, key: Array, problem: Problem, augment: PyTree = None) -> tuple[Array, Array, Array]:
        """A batch, source first, with the source's labels and the target's recordings.

        Of several sources it takes one at random, so that each is aligned with the target, and all count the same.
        """
        source, target = problem.source, problem.target
        # On a CPU every call to the generator is slow to compile, so one serves for the whole batch.
        for_source, for_target, for_origin = jax.random.bits(key, (3, self.batch), jnp.uint32)
        even = jnp.where(source.y < 0, 0, 1 / groups.sizes(source.y, len(problem.classes))[source.y])
        share = even if self.by_recording else None
        if problem.origins is not None:
            origins = problem.origins[source.group]
            one = _below(for_origin[0], origins.max() + 1)
            share = jnp.where(origins == one, 1.0 if share is None else share, 0)
        if share is None:
            s = _below(for_source, len(source.x))
        else:
            s = pick(_below(for_source, 2**24).astype(jnp.float32) / 2**24, jnp.cumsum(share))
        t = _below(for_target, len(target.x)) if len(target.x) else s[:0]
        x = problem.examples_at(jnp.concatenate([s, len(source.x) + t]))
        if augment:
            labels = jnp.pad(source.y[s], (0, len(t)), constant_values=UNLABELLED)
            x = augment(jax.random.fold_in(key, 3 * self.batch), x, labels, jnp.zeros_like(x))
        return x, source.y[s], target.group[t] if len(t) else t

    def _batch(self, acts: contract.Activations, labels: Array, progress: Array, key: Array) -> Batch:
        layers = {name: acts[name].reshape(len(labels), -1) for name in self.layers}
        return Batch(layers, acts["logits"], labels, progress, key)

    def init(self, key: Array, problem: Problem) -> Carry:
        variables, critic = self.variables(key, problem), {}
        if self.alignment and len(problem.target.x):
            x, labels, _ = self.draw(key, problem)
            acts, _ = contract.in_training(self.network(problem), variables, x, key)
            batch = self._batch(acts, jnp.tile(labels, 2), jnp.float32(0), jax.random.fold_in(key, 1))
            critic = self.alignment.init(batch)
        pooled = jnp.zeros((len(problem.target.x) if self.by_recording else 0, len(problem.classes)), jnp.float32)
        augment = self.augment and self.augment.fit(problem.source.x, problem.source.y, len(problem.classes))
        optimiser = self.optimiser_at(self.learning_rate).init((variables["params"], critic))
        return Carry(variables, critic, optimiser, pooled, augment)

    def _pseudo_labels(self, logits: Array, recordings: Array, pooled: Array) -> tuple[Array, Array]:
        """The target's pseudo labels, and the pooled probabilities after this batch."""
        if not self.by_recording:
            return logits.argmax(1), pooled
        seen = groups.means(jax.lax.stop_gradient(jax.nn.softmax(logits)), recordings, len(pooled))
        visited = groups.sizes(recordings, len(pooled))[:, None] > 0
        pooled = jnp.where(visited, pooled + self.pooling_rate * (seen - pooled), pooled)
        own = pooled[recordings]
        return jnp.where(own.max(1) > self.confidence * own.sum(1), own.argmax(1), UNLABELLED), pooled

    def loss(
        self, acts: contract.Activations, labels: Array, recordings: Array, carry: Carry, progress: Array, key: Array
    ) -> tuple[Metrics, Array]:
        """The metrics of a batch's activations, and the pooled probabilities after it."""
        source, target = acts["logits"][: len(labels)], acts["logits"][len(labels) :]
        total = cross_entropy(source, labels, self.smoothing)
        metrics = {"source_loss": total, "source_accuracy": (source.argmax(1) == labels).astype(jnp.float32).mean()}
        if not len(recordings):
            return metrics | {"loss": total}, carry.pooled
        pseudo, pooled = self._pseudo_labels(target, recordings, carry.pooled)
        metrics["pseudo_label_loss"] = cross_entropy(target, pseudo, self.smoothing)
        adaptation = self.alpha * metrics["pseudo_label_loss"]
        if self.alignment and self.layers:
            gap, more = self.alignment.loss(carry.critic, self._batch(acts, jnp.append(labels, pseudo), progress, key))
            adaptation, metrics = adaptation + self.beta * gap, metrics | more
        return metrics | {"loss": total + jnp.where(progress >= self.warm_up, adaptation, 0)}, pooled

    def step(self, key: Array, index: Array, carry: Carry, problem: Problem) -> tuple[Carry, Metrics]:
        import optax

        x, labels, recordings = self.draw(key, problem, carry.augment)
        for_dropout, for_alignment = jax.random.split(jax.random.fold_in(key, 3 * self.batch + 1))
        progress = index.astype(jnp.float32) / self.steps

        def objective(trained: PyTree) -> tuple[Array, PyTree]:
            variables, own = carry.variables | {"params": trained[0]}, carry._replace(critic=trained[1])
            acts, variables = contract.in_training(self.network(problem), variables, x, for_dropout)
            metrics, pooled = self.loss(acts, labels, recordings, own, progress, for_alignment)
            return metrics["loss"], (metrics, variables, pooled)

        trained = carry.variables["params"], carry.critic
        gradient, (metrics, variables, pooled) = jax.grad(objective, has_aux=True)(trained)
        rate = self.learning_rate * (optax.cosine_decay_schedule(1.0, 1)(progress) if self.decay else 1)
        (params, critic), optimiser = descend(self.optimiser_at(rate), trained, carry.optimiser, gradient)
        return Carry(variables | {"params": params}, critic, optimiser, pooled, carry.augment), metrics

    def finish(self, carry: Carry, problem: Problem) -> Classifier:
        net = self.network(problem)
        found = contract.activations(net, carry.variables, problem.joined.x, "logits", "features")
        return Classifier(net, carry.variables, self.bounded(problem, *found))

    def bounded(self, problem: Problem, logits: Array, features: Array) -> Boundary:
        """The boundary takes in the target's examples by their predicted class, but for strays, which stay unknown."""
        labels = jnp.pad(problem.source.y, (0, len(problem.target.x)), constant_values=UNLABELLED)
        _, novelty = self.boundary.fit(problem, features, labels).apply(problem.joined.x, features, logits)
        stray = novelty > jnp.maximum(self.stray * jnp.nanmedian(jnp.where(labels < 0, novelty, jnp.nan)), 1)
        labels = jnp.where((labels < 0) & ~stray, logits.argmax(1).astype(labels.dtype), labels)
        return self.boundary.fit(problem, features, labels)

    def score(self, state: Classifier, problem: Problem) -> Array:
        """Source accuracy x the mean margin of the target between the source's classes.

        An example's margin is 1 - a / b, with a and b its distances, in the last aligned layer, to the nearest and the
        second nearest class centre. It assumes nothing of the target's classes, and cannot see two swapped ones.
        """
        layer, y, classes = self.layers[-1] if self.layers else "logits", problem.source.y, len(problem.classes)
        logits, source = state.activations(problem.source.x, "logits", layer)
        accuracy = (logits.argmax(1) == y).astype(jnp.float32).mean()
        if not len(problem.target.x):
            return accuracy
        gaps = distances(state.activations(problem.target.x, layer)[0], groups.means(source, y, classes))
        nearest, _ = jax.lax.top_k(-jnp.where(groups.sizes(y, classes) > 0, gaps, jnp.inf), 2)
        return accuracy * jnp.where(nearest[:, 1] < 0, 1 - nearest[:, 0] / nearest[:, 1], 0).mean()

    def compiled_with(self, others: Sequence[Method]) -> Self:
        """Under the ``vmap`` of an accelerator every step would work out all the alignments, so only a CPU shares."""
        if not self.alignment or jax.default_backend() != "cpu":
            return self
        rest: PyTree = jax.tree.structure(self.replace(alignment=None))
        alike = [m for m in others if isinstance(m, Adapt) and rest == jax.tree.structure(m.replace(alignment=None))]
        return self.replace(alignment=Choice.of(self.alignment, [m.alignment for m in alike if m.alignment]))

    def without_transfer(self, problem: Problem) -> tuple[Self, Problem] | None:
        """The same network trained on the source alone."""
        plain = self.replace(alignment=None, layers=(), alpha=0.0, beta=0.0)
        return (plain, problem.without_target()) if len(problem.target.x) else None
