"""From labelled examples to a library: its space, its references and where its classes end."""

import math
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import PyTree

from jfault.errors import UsageError, one_of
from jfault.methods.base import UNLABELLED, Domain, Method, Problem
from jfault.methods.library.densenet import SoftmaxNet, TunedTail
from jfault.methods.library.state import Library, Space, by_class, features_of, widest
from jfault.nets.densenet import GROWTH
from jfault.nets.densenet_weights import Weights
from jfault.ops import groups, similarity
from jfault.ops.losses import cross_entropy
from jfault.training.loop import Metrics
from jfault.training.optimiser import descend
from jfault.training.settings import static

FOLDS = 4
# Whitening takes time as the cube of the features, and is saved as their square.
MOST_WHITENED = 2048


class References(Method):
    """Builds a `Library`, or adds to the one in the problem's ``init``, whose space and network then stay as they are.

    With DenseNet and one reference a class this is the fuzzy clustering of Wei, Zhang and Yang (J. Harbin Inst. Tech.
    56(3), 2024).

    Attributes:
        weights: the DenseNet whose trunk made the examples, or None to compare the examples themselves.
        steps: of fine-tuning DenseNet's last layers, each with ``batch`` windows and Adam at ``learning_rate``.
        scaling: ``"range"`` puts each feature in [0, 1], ``"whitened"`` evens out the scatter within the classes, and
            ``"none"`` leaves the features as they are.
        shrinkage: the share of the mean variance that whitening adds in every direction.
        manhattan: whether distance is Manhattan rather than Euclidean.
        references: the most references that one training gives a class.
        examples_each: a class gets a reference for every so many examples, or for each recording if that is more.
        margin: a class reaches this many times as far as the share ``covered`` of its held-out examples lie.
        share: it also reaches at least this share of the usual gap between classes.
        drift: the distance that a change of load or speed causes, with which that reach is averaged; 0 if unknown.
        watched: the start and stop of features whose rise is a sign of a new fault, however near the rest are.
        rise: their summed rise above every reference of the nearest class that makes a query unknown.
        sharpness: membership falls as this power of the distance.
    """

    starts_from: ClassVar[type[Library]] = Library

    weights: Weights | None = static(None)
    steps: int = static(100)
    batch: int = static(16, least=1)
    learning_rate: float = 1e-3
    scaling: str = static("none")
    shrinkage: float = 0.2
    manhattan: bool = static(False)
    references: int = static(16, least=1)
    examples_each: int = static(32, least=1)
    margin: float = 1.1
    covered: float = 0.95
    share: float = 0.8
    drift: float = 0.0
    watched: tuple[int, int] = static((0, 0))
    rise: float = 1.0
    sharpness: float = 16.0

    def __post_init__(self) -> None:
        one_of("scaling", self.scaling, ("none", "range", "whitened"))

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        source, target = (d.take(d.y >= 0) for d in (problem.source, problem.target))
        if not len(source.x) + len(target.x):
            raise UsageError("a library needs labelled references: a manifest with labels, or a folder for each class")
        if problem.init and len(source.x):
            raise UsageError("references are added to a saved library from --target; leave out --source")
        old = problem.init and problem.init.with_room(len(problem.classes))
        method = self if self.weights and not old else self.replace(steps=0)
        if self.scaling == "whitened" and math.prod(target.x.shape[1:]) > MOST_WHITENED:
            method = method.replace(scaling="none")
        return method, super().prepare(problem.replace(source=source, target=target, init=old))[1]

    def without_transfer(self, problem: Problem) -> tuple[Self, Problem] | None:
        """The library of the target's references alone, where there are references from a source too."""
        both = (problem.source.y >= 0).any() and (problem.target.y >= 0).any()
        return (self, problem.replace(source=problem.source.emptied())) if both else None

    def init(self, key: Array, problem: Problem) -> PyTree:
        if self.weights is None or problem.init is not None:
            return None
        import optax

        tail = TunedTail(self.weights, jax.tree.map(jnp.zeros_like, self.weights.load()["tail"]))
        features, classes = problem.target.x.shape[-1] + GROWTH, len(problem.classes)
        net = SoftmaxNet(tail, 0.01 * jax.random.normal(key, (features, classes)), jnp.zeros(classes))
        return net, optax.adam(self.learning_rate).init(net)

    def step(self, key: Array, index: Array, carry: PyTree, problem: Problem) -> tuple[PyTree, Metrics]:
        import optax

        (net, moments), examples = carry, problem.joined
        balance = -jnp.log(groups.sizes(examples.y, len(problem.classes)))[examples.y]
        chosen = jax.random.categorical(key, balance, shape=(self.batch,))
        x, y = examples.x[chosen], examples.y[chosen]
        loss, gradient = jax.value_and_grad(lambda net: cross_entropy(net.logits(x), y))(net)
        return descend(optax.adam(self.learning_rate), net, moments, gradient), {"loss": loss}

    def finish(self, carry: PyTree, problem: Problem) -> Library:
        """The head that DenseNet was tuned through is dropped."""
        old, classes = problem.init, len(problem.classes)
        tail = old.tail if old else carry and carry[0].tail
        examples = problem.joined.replace(x=features_of(tail, problem.joined.x))
        space = old.space if old else self._space(examples, classes)
        references, owners = self._references(examples.replace(x=space.place(examples.x)), classes)
        spreads = self.margin * self._spreads(examples, classes, space if old or space.rotation is None else None)
        if old:
            references, owners = jnp.concatenate([old.references, references]), jnp.concatenate([old.labels, owners])
            spreads = jnp.maximum(old.spreads, spreads)
        across = space.distances(references, references)
        between = by_class(by_class(across, owners, classes).T, owners, classes)
        gaps, watch = jnp.where(jnp.eye(classes, dtype=bool), jnp.inf, between).min(1), None
        if any(self.watched) and self.scaling == "none":
            watch = jnp.zeros(examples.x.shape[1], jnp.float32).at[slice(*self.watched)].set(1 / self.rise)
        reach, sharpness = self._reach(gaps), jnp.float32(self.sharpness)
        return Library(tail, space, references, owners, spreads, gaps, reach, watch, sharpness, widest(across, owners))

    def _space(self, examples: Domain, classes: int) -> Space:
        features, used = examples.x, examples.y >= 0
        shift, scale, rotation = features.mean(0, where=used[:, None]), jnp.ones_like(features[0]), None
        if self.scaling == "range":
            shift, scale = similarity.unit_range(features, used)
        if self.scaling == "whitened":
            residuals = features - groups.means(features, examples.y, classes)[examples.y]
            rotation = similarity.whitening(jnp.where(used[:, None], residuals, 0), self.shrinkage)
        return Space(shift, scale, rotation, self.manhattan)

    def _references(self, points: Domain, classes: int) -> tuple[Array, Array]:
        """The k-means centres of each class, and their labels, with -1 for a slot that is not used."""
        y, most = points.y, self.references
        starts = (points.group != jnp.roll(points.group, 1)) | (y != jnp.roll(y, 1))
        recordings = groups.sizes(y, classes, starts.astype(jnp.float32))
        wanted = jnp.clip(jnp.maximum(groups.sizes(y, classes) // self.examples_each, recordings), 1, most)
        centres, slots = groups.kmeans(points.x, y, wanted, most, rounds=5)
        owners = jnp.arange(len(centres), dtype=y.dtype) // most
        return centres, jnp.where(groups.sizes(slots, len(centres)) > 0, owners, UNLABELLED)

    def _spreads(self, examples: Domain, classes: int, fixed: Space | None) -> Array:
        """For each class, the distance from its references within which most of its held-out examples lie.

        The folds are consecutive stretches of a class, so whole recordings where it has several. The whitening is
        learnt again without each fold, because it pulls the examples that it has seen closer than new ones will be.
        """
        labels = examples.y
        folds = (groups.progress(labels, classes) * FOLDS).astype(jnp.int32)

        def held_out(fold: Array) -> Array:
            kept = examples.replace(y=jnp.where(folds == fold, UNLABELLED, labels))
            space = fixed or self._space(kept, classes)
            points = space.place(examples.x)
            references, owners = self._references(kept.replace(x=points), classes)
            own = jnp.where(owners == labels[:, None], space.distances(points, references), jnp.inf).min(1)
            return jnp.where(folds == fold, own, 0)

        distances = jax.lax.map(held_out, jnp.arange(FOLDS, dtype=jnp.int32)).sum(0)
        measured = (labels == jnp.arange(classes, dtype=labels.dtype)[:, None]) & jnp.isfinite(distances)
        return jnp.nan_to_num(jnp.nanquantile(jnp.where(measured, distances, jnp.nan), self.covered, axis=1))

    def _reach(self, gaps: Array) -> Array:
        """What every class covers. A few recordings understate how a class varies, so the gaps between classes set it.

        A library of one class has no gap to measure, and assumes one and a half drifts.
        """
        gap = jnp.nan_to_num(jnp.nanmedian(jnp.where(jnp.isfinite(gaps), gaps, jnp.nan)), nan=1.5 * self.drift)
        return jnp.maximum(jnp.where(self.drift > 0, jnp.sqrt(self.share * gap * self.drift), self.share * gap), 1e-6)
