"""The mathematics of Transfer BN-CNN, against independent references."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from scipy.spatial.distance import cdist
from scipy.stats import entropy

from jfault.methods.base import Domain, Problem
from jfault.methods.sampling import Sampler
from jfault.nets import contract
from jfault.nets.bncnn import BNCNN
from jfault.ops.groups import moving_means
from jfault.ops.sample_transfer import DISTANCES, FLOOR, distance, nearest
from jfault.process.fading import Fading

RNG = np.random.default_rng(0)
SOURCE, TARGET = RNG.normal(size=(60, 5)).astype("f"), RNG.normal(size=(9, 5)).astype("f")
SOURCE[:, 2] = TARGET[:, 2] = 7


def reference_distance(name, rows, centres):
    if name == "kl":
        low, span = np.minimum(rows.min(0), centres.min(0)), np.ptp([*rows, *centres], axis=0)
        return entropy(*((a - low) / np.where(span > 0, span, 1) + FLOOR for a in (rows, centres)), axis=1)
    return cdist(rows, centres, name.replace("manhattan", "cityblock")).diagonal()


@pytest.mark.parametrize("name", DISTANCES)
def test_the_nearest_source_rows_are_transferred(name):
    source_y, target_y = np.arange(60, dtype="i") % 3, np.array([0, 0, 0, 1, 1, 1, 1, -1, -1], "i")
    centres = np.stack([TARGET[:3].mean(0), TARGET[3:7].mean(0), np.zeros(5, "f")])[source_y]
    gaps = reference_distance(name, SOURCE, centres)
    both = jax.jit(lambda: (distance(name, SOURCE, centres), nearest(name, SOURCE, source_y, TARGET, target_y, 3, 4)))
    ours, chosen = map(np.asarray, both())
    np.testing.assert_allclose(ours[source_y < 2], gaps[source_y < 2], rtol=1e-3, atol=1e-6)
    for label in (0, 1):
        own = np.flatnonzero(source_y == label)
        assert set(own[chosen[own]]) == set(own[np.argsort(gaps[own])[:4]])
    assert chosen[source_y == 2].all()


class Plain(nn.Module):
    """The twelve layers from Flax's own."""

    @nn.compact
    def __call__(self, x, train):
        def activate(h, name):
            return nn.elu(nn.BatchNorm(not train, momentum=0.9, name=name)(h))

        h = activate(nn.Conv(16, 3, padding="VALID", use_bias=False, name="conv1")(x[..., None]), "norm1")
        h = activate(nn.Conv(16, 3, padding="VALID", use_bias=False, name="conv2")(h), "norm2")
        h = activate(nn.Dense(64, use_bias=False, name="dense")(h.mT.reshape(len(x), -1)), "norm3")
        return {"logits": nn.Dense(3, name="head")(h)}


def test_the_network_and_its_gradient_equal_flax_layers():
    x = RNG.normal(size=(12, 9)).astype("f")
    shapes = jax.eval_shape(BNCNN(3).init, jax.random.key(0), x)
    variables = jax.tree.map(lambda leaf: RNG.normal(0, 0.3, leaf.shape).astype("f"), shapes)
    variables["batch_stats"] = jax.tree.map(lambda leaf: 1 + leaf / 2, variables["batch_stats"])

    def everything(net):
        def loss(params):
            held = {"norm1": jnp.bool(True), "norm2": jnp.bool(False)}
            acts, after = contract.in_training(net, variables | {"params": params}, x, jax.random.key(0), held)
            statistics = after["batch_stats"]
            return jnp.sin(acts["logits"]).sum(), (acts["logits"], statistics)

        return jax.tree.leaves(jax.jit(jax.grad(loss, has_aux=True))(variables["params"]))

    for ours, theirs in zip(everything(BNCNN(3)), everything(Plain()), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=2e-4)


def test_batches_balance_the_classes_and_reach_every_labelled_example():
    source_y, target_y = np.repeat([0, 1], [1000, 44]).astype("i"), np.array([1] * 10 + [-1] * 3, "i")
    x = np.arange(1057, dtype="f")[:, None]
    problem = Problem(Domain(x[:1044], source_y, source_y), Domain(x[1044:], target_y, target_y), ("a", "b"))
    sampler = jax.jit(Sampler.of)(problem, source_y, target_y, target_share=0.6)
    drawn, labels = map(np.asarray, jax.jit(sampler.draw, static_argnums=2)(jax.random.key(0), problem, 40000))
    assert set(drawn[:, 0]) == set(range(1054))
    assert (labels == (drawn[:, 0] >= 1000)).all()
    assert labels.mean() == pytest.approx(0.5, abs=0.01)
    assert (drawn >= 1044).mean() == pytest.approx(0.3, abs=0.01)


def test_fading_keeps_normal_noise_and_spares_classes_that_differ_in_size():
    x, healthy = RNG.normal(size=(2, 3000, 4, 2)).astype("f")
    faded = np.asarray(Fading(unrest=0.0, room=jnp.array([0.0, 1]))(jax.random.key(0), x, np.arange(3000) % 2, healthy))
    np.testing.assert_array_equal(faded[::2], x[::2])
    assert faded[1::2].std() == pytest.approx(1, abs=0.08) and not np.allclose(faded, x)
    means = np.array([[1, 1, 0], [3, 3.2, 0], [0, 1, 2]], "f")[..., None]
    assert Fading().fit(means, np.arange(3, dtype="i"), 3).room.tolist() == [0, 0, 1]


def test_pooling_stays_within_a_recording():
    values, group = np.arange(7, dtype="f")[:, None], np.array([0, 0, 0, 0, 1, 2, 2], "i")
    assert jax.jit(moving_means)(values, group, 1)[:, 0].tolist() == [0.5, 1, 2, 2.5, 4, 5.5, 5.5]
