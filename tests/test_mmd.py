import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st

import jfault
import jfault.ops.mmd
from jfault.errors import InputError
from jfault.ops.losses import cross_entropy, layer_weights
from jfault.ops.mmd import ESTIMATORS, batch_mmd, class_mmd
from jfault.ops.tricks import middle_values


def terms(x, y, estimator):
    """Each pair of rows that the estimator looks at, with its weight, by plain loops."""
    x, y = (np.asarray(a, float).reshape(len(a), -1) for a in (x, y))
    n, m = len(x), len(y)
    if estimator == "linear":
        pairs = min(n, m) // 2
        for i in range(0, 2 * pairs, 2):
            yield from ((1 / pairs, x[i], x[i + 1]), (1 / pairs, y[i], y[i + 1]))
            yield from ((-1 / pairs, x[i], y[i + 1]), (-1 / pairs, x[i + 1], y[i]))
        return
    drop = estimator == "unbiased"
    for rows in (x, y):
        for a, b in itertools.combinations(rows, 2):
            yield 2 / (len(rows) * (len(rows) - drop)), a, b
    for a, b in itertools.product(x, y):
        yield -2 / (n * m), a, b


def median(x, y, estimator):
    return np.median([np.linalg.norm(a - b) for _, a, b in terms(x, y, estimator)])


def reference(x, y, estimator, bandwidth=None):
    widths = np.atleast_1d(median(x, y, estimator) if bandwidth is None else bandwidth)
    total = sum(w * np.exp(-np.sum((a - b) ** 2) / (2 * widths**2)).mean() for w, a, b in terms(x, y, estimator))
    return total + (1 / len(x) + 1 / len(y) if estimator == "biased" else 0)


def sets(x_shape, y_shape, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=x_shape).astype("float32"), (1.3 * rng.normal(size=y_shape) + 0.4).astype("float32")


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("shapes", "bandwidth"),
    [
        (((20, 5), (64, 5)), None),
        (((7,), (9,)), [0.5, 1, 2]),
        (((32, 600, 8), (32, 600, 8)), None),
        (((5, 3), (6, 3)), 2),
    ],
)
def test_equals_a_double_loop(estimator, shapes, bandwidth):
    x, y = sets(*shapes)
    assert jfault.mmd(x, y, estimator, bandwidth) == pytest.approx(reference(x, y, estimator, bandwidth), abs=2e-6)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_gradient_equals_finite_differences_at_a_fixed_median(estimator):
    x, y = sets((7, 3), (6, 3))
    dx, dy = sets((7, 3), (6, 3), seed=1)
    gx, gy = jax.grad(lambda x, y: jfault.mmd(x, y, estimator), (0, 1))(x, y)
    width, h = median(x, y, estimator), 1e-4
    ahead, behind = (reference(x + s * dx.astype(float), y + s * dy.astype(float), estimator, width) for s in (h, -h))
    assert (gx * dx).sum() + (gy * dy).sum() == pytest.approx((ahead - behind) / (2 * h), abs=1e-5)


def test_the_default_does_not_depend_on_the_order_of_the_rows():
    x = np.sort(sets((40, 1), (1,))[0], axis=0)
    assert jfault.mmd(x, x[::-1]) == pytest.approx(reference(x, x, "unbiased"), abs=1e-6)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_forward_mode_and_the_hessian_equal_finite_differences(estimator):
    (x, y), (dx, _), h = sets((5, 2), (6, 2)), sets((5, 2), (1,), seed=1), 1e-3
    behind, here, ahead = (reference(x + s * dx.astype(float), y, estimator, 1.5) for s in (-h, 0, h))

    def value(x, width=1.5):
        return jfault.mmd(x, y, estimator, width)

    assert jax.jvp(value, (x,), (dx,))[1] == pytest.approx((ahead - behind) / (2 * h), abs=1e-5)
    curvature = np.einsum("ij,ijkl,kl", dx, jax.jit(jax.hessian(value))(x), dx)
    assert curvature == pytest.approx((ahead - 2 * here + behind) / h**2, abs=1e-4)
    slope = (reference(x, y, estimator, 1.5 + h) - reference(x, y, estimator, 1.5 - h)) / (2 * h)
    assert jax.grad(value, 1)(x, 1.5) == pytest.approx(slope, abs=1e-5)


@pytest.mark.parametrize("estimator", ["unbiased", "biased"])
@pytest.mark.parametrize("repeats", [0, 34])
def test_blocks_change_neither_the_value_nor_the_gradient(estimator, repeats, monkeypatch):
    x, y = sets((35, 3), (8, 3))
    x[1 : 1 + repeats] = x[1]
    both = jax.value_and_grad(lambda x: jfault.ops.mmd._mmd.__wrapped__(x, y, estimator, None))
    whole = jax.jit(both)(x)
    monkeypatch.setattr(jfault.ops.mmd, "BLOCK", 200)
    for ours, theirs in zip(jax.jit(lambda x: both(x))(x), whole, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0.01 if repeats else 0, atol=2e-6)


def test_memory_grows_only_with_the_rows():
    rows = jax.ShapeDtypeStruct((50_000, 16), "float32")
    program = jax.jit(jax.value_and_grad(jfault.mmd, (0, 1))).lower(rows, rows).compile()
    assert program.memory_analysis().temp_size_in_bytes < 2**28


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_degenerate_rows_give_finite_values_and_gradients(estimator):
    x, y = sets((8, 4), (8, 4))
    repeated = np.repeat(x[:1], 8, 0)
    column = np.array([0, 1, 1, 1], "float32")
    both = jax.jit(jax.value_and_grad(lambda x, y: jfault.mmd(x, y, estimator), (0, 1)))
    for pair in [(0 * x, 0 * y), (repeated, repeated), (repeated, y), (x * column, y * column), (x * 1e-20, y * 1e-20)]:
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(both(*pair)))
    assert both(repeated, repeated)[0] == pytest.approx(0, abs=1e-6)


@given(st.integers(0, 99), st.sampled_from(ESTIMATORS), st.floats(1e-3, 1e3), st.floats(-100, 100))
def test_is_symmetric_and_blind_to_units_and_origin(seed, estimator, scale, shift):
    x, y = sets((20, 5), (20, 5), seed)
    moved = jfault.mmd(scale * (y + shift), scale * (x + shift), estimator)
    assert moved == pytest.approx(float(jfault.mmd(x, y, estimator)), abs=1e-4)


@given(st.lists(st.tuples(st.floats(0, 1e6, width=32, allow_subnormal=False), st.booleans()), min_size=9, max_size=9))
def test_middle_values_match_a_sort(items):
    values, where = (np.array(part) for part in zip(*items, strict=True))
    where[0] = True
    kept = np.sort(values[where])
    found = jax.jit(middle_values)(values.astype("float32").reshape(3, 3), where.reshape(3, 3))
    assert list(found) == [kept[(len(kept) - 1) // 2], kept[len(kept) // 2]]


def test_the_batch_form_equals_the_public_one_with_its_gradient():
    batch = np.concatenate(sets((8, 5), (8, 5)))

    def public(batch):
        return jfault.mmd(*batch.reshape(2, 2, 4, 5).swapaxes(1, 2).reshape(2, 8, 5), "linear")

    ours, theirs = (jax.jit(jax.value_and_grad(f))(batch) for f in (lambda b: batch_mmd(b, "linear"), public))
    np.testing.assert_allclose(ours[0], theirs[0], atol=1e-6)
    np.testing.assert_allclose(ours[1], theirs[1], atol=1e-6)


def test_class_mmd_ignores_classes_that_the_target_lacks():
    x, y = sets((8, 3), (8, 3))
    members = jnp.eye(3)[np.array([0, 0, 0, 1, 1, 1, 2, 2] + [0] * 6 + [1] * 2)]
    width = median(x, y, "biased")
    expected = 0.75 * reference(x[:3], y[:6], "biased", width) + 0.25 * reference(x[3:6], y[6:], "biased", width)
    assert jax.jit(class_mmd)(np.concatenate([x, y]), members) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.ones((1, 3)), np.ones((4, 3))), "2 or more rows"),
        ((np.ones((4, 3)), np.ones((4, 2))), "same size"),
        ((np.ones((4, 3)), np.ones((4, 3)), "quadratic"), "no estimator"),
        ((np.ones((4, 3)), np.ones((4, 3)), "linear", 0), "positive"),
    ],
)
def test_bad_arguments_name_the_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        jfault.mmd(*arguments)


def test_layer_weights():
    np.testing.assert_allclose(layer_weights(jnp.array([3.0, 1, -2])), [0.25, 0.75, 1])
    np.testing.assert_array_equal(layer_weights(jnp.array([0.0, -1])), [1, 1])
    np.testing.assert_array_equal(layer_weights(jnp.array([0.4])), [1])
    np.testing.assert_array_equal(jax.grad(lambda d: layer_weights(d)[0])(jnp.array([3.0, 1])), [0, 0])


def test_cross_entropy_equals_optax_and_skips_unlabelled_rows():
    import optax

    logits, labels = sets((4, 3), (1,))[0], np.array([0, 2, 1, -1])
    expected = optax.softmax_cross_entropy(logits[:3], optax.smooth_labels(jnp.eye(3)[labels[:3]], 0.1)).sum() / 4
    assert cross_entropy(logits, labels, 0.1) == pytest.approx(float(expected), rel=1e-6)
