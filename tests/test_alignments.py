"""Each alignment against its formula, written out with plain loops."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment, linprog
from scipy.spatial.distance import cdist, pdist
from scipy.special import expit, softmax
from scipy.stats import entropy

from jfault import alignments
from jfault.ops.transport import priced_plan

N = 6
RNG = np.random.default_rng(0)
ROWS, OTHER, LOGITS = (RNG.normal(size=(2 * N, width)).astype("float32") for width in (4, 2, 3))
ROWS[N:] += 0.5
LABELS = np.array([0, 0, 1, 1, 2, 2, 0, 0, 0, 1, -1, 1], "int32")
P = softmax(LOGITS.astype(float), axis=1)
PROGRESS = 0.1


def batch(rows, **more):
    return alignments.Batch({"a": rows, **more}, LOGITS, LABELS, jnp.float32(PROGRESS), jax.random.key(0))


def value(alignment, **more):
    return float(jax.jit(lambda: alignment.loss({}, batch(ROWS, **more))[0])())


def kernel(rows, scales=(1,)):
    return np.mean(
        [np.exp(-cdist(rows, rows, "sqeuclidean") / (2 * (s * np.median(pdist(rows))) ** 2)) for s in scales], 0
    )


def unbiased(k):
    within = sum(k[i, j] + k[N + i, N + j] for i, j in itertools.permutations(range(N), 2))
    return within / (N * (N - 1)) - 2 * k[:N, N:].mean()


def test_multi_kernel_mmd():
    assert value(alignments.MultiKernelMMD()) == pytest.approx(unbiased(kernel(ROWS, (0.25, 0.5, 1, 2, 4))), abs=1e-5)


def test_joint_mmd():
    expected = unbiased(kernel(ROWS) * kernel(OTHER) * kernel(P))
    assert value(alignments.JointMMD(), b=OTHER) == pytest.approx(expected, abs=1e-5)


def test_class_wise_mmd():
    k, expected = kernel(ROWS), 0
    for label in (0, 1):
        s, t = np.flatnonzero(LABELS[:N] == label), N + np.flatnonzero(LABELS[N:] == label)
        expected += len(t) / N * (k[np.ix_(s, s)].mean() + k[np.ix_(t, t)].mean() - 2 * k[np.ix_(s, t)].mean())
    assert value(alignments.ClassMMD()) == pytest.approx(expected, abs=1e-5)


def test_coral():
    expected = ((np.cov(ROWS[:N].T) - np.cov(ROWS[N:].T)) ** 2).sum() / (4 * 4**2)
    assert value(alignments.Coral()) == pytest.approx(expected, rel=1e-4)


def test_minimum_class_confusion():
    p = softmax(LOGITS[N:] / 2.5, axis=1)
    confusion = sum((1 + np.exp(-entropy(row))) * np.outer(row, row) for row in p)
    expected = sum(confusion[i, j] / confusion[i].sum() for i, j in itertools.permutations(range(3), 2)) / 3
    assert value(alignments.MinimumClassConfusion()) == pytest.approx(expected, rel=1e-5)


def test_optimal_transport_nears_the_best_assignment():
    costs = cdist(ROWS[:N], ROWS[N:], "sqeuclidean")
    expected = costs[linear_sum_assignment(costs)].mean() / costs.mean()
    assert value(alignments.OptimalTransport(blur=0.002, rounds=3000)) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("alignment", [alignments.DANN(hidden=5), alignments.CDAN(hidden=5)], ids=["dann", "cdan"])
def test_a_discriminator_and_its_reversed_gradient(alignment):
    params = jax.jit(lambda: alignment.init(batch(ROWS)))()
    first, last = jax.tree.map(np.asarray, list(params["a"]["params"].values()))

    def expected(rows):
        weights = np.ones((2, N))
        if isinstance(alignment, alignments.CDAN):
            rows = np.array([np.outer(p, row).ravel() for p, row in zip(P, rows, strict=True)])
            weights += np.exp(-entropy(P, axis=1)).reshape(2, N)
        in_target = expit(np.maximum(rows @ first["kernel"] + first["bias"], 0) @ last["kernel"] + last["bias"])[:, 0]
        losses = -np.log([1 - in_target[:N], in_target[N:]])
        return np.average(losses, axis=1, weights=weights).mean()

    found, gradient = jax.jit(jax.value_and_grad(lambda rows: alignment.loss(params, batch(rows))[0]))(ROWS)
    step = 1e-6 * np.random.default_rng(1).normal(size=ROWS.shape)
    assert found == pytest.approx(expected(ROWS), rel=1e-5)
    strength = 2 / (1 + np.exp(-10 * PROGRESS)) - 1
    change = (expected(ROWS + step) - expected(ROWS - step)) / 2
    assert (np.asarray(gradient) * step).sum() == pytest.approx(-strength * change, rel=1e-3)


@pytest.mark.parametrize("name", ["MultiKernelMMD", "JointMMD", "OptimalTransport"])
def test_all_zero_features_give_finite_values_and_gradients(name):
    loss = jax.jit(jax.value_and_grad(lambda rows: getattr(alignments, name)().loss({}, batch(rows))[0]))
    assert all(np.isfinite(part).all() for part in loss(0 * ROWS))


@pytest.mark.parametrize("seed", range(3))
def test_the_priced_plan_solves_its_linear_programme(seed):
    rng = np.random.default_rng(seed)
    costs, masses, capacities = (rng.uniform(0.1, 1, size).astype("float32") for size in ((7, 3), 7, 3))
    options = {"highest": 0.3, "outside": 0.6, "blur": 0.002}
    shares, _ = jax.jit(priced_plan)(costs, masses, capacities, 0 * capacities, rounds=2000, **options)
    plan = masses[:, None] * np.asarray(shares)
    found = (plan[:, :3] * costs).sum() + 0.6 * plan[:, 3].sum() + 0.3 * (plan[:, :3].sum(0) - capacities).clip(0).sum()
    # The variables are the plan, row by row, and then each column's excess.
    prices = np.r_[np.c_[costs, np.full(7, 0.6)].ravel(), [0.3] * 3]
    columns, rows = (
        np.c_[np.tile(np.eye(4)[:3], 7), -np.eye(3)],
        np.c_[np.kron(np.eye(7), np.ones(4)), np.zeros((7, 3))],
    )
    assert found == pytest.approx(linprog(prices, columns, capacities, rows, masses).fun, abs=0.005)
