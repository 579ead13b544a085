import doctest

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import cdist, squareform

from jfault.errors import InputError
from jfault.ops import closure, similarity
from jfault.ops.closure import lambda_cut, transitive_closure
from jfault.ops.distances import distances
from jfault.report.clustering import dynamic_clustering

# R* times 10,000 as printed, slips included, by Wei, Zhang and Yang, J. Harbin Inst. Tech. 56(3), 2024. The rows are
# the references f0 to f6, then the queries d0 to d6.
PAPER = """
10000  2170  2170  2170  2170  2170  2170  4951  2170  2170  2170  2170  2170  2170
 2170 10000  3149  3794  3409  3409  3794  2170  6054  3149  3794  3409  3409  3794
 2170  3149 10000  3149  3149  3149  3149  2170  3149  6772  3149  3149  3149  3149
 2170  3794  3149 10000  3409  3409  3846  2170  3794  3149  5489  3409  3409  3846
 2170  3409  3149  3409 10000  3504  3409  2170  3409  3149  3409  6072  3540  3409
 2170  3409  3149  3409  3504 10000  3409  2170  3409  3149  3409  3540  7166  3409
 2170  3794  3149  3846  3409  3409 10000  2170  3794  3149  3846  3409  3409  5736
 4951  2170  2170  2170  2170  2170  2170 10000  2170  2170  2170  2170  2170  2170
 2170  6504  3149  3794  3409  3409  3794  2170 10000  3149  3794  3409  3409  3794
 2170  3149  6772  3149  3149  3149  3149  2170  3149 10000  3149  3149  3149  3149
 2170  3794  3149  5489  3409  3409  3846  2170  3794  3149 10000  3409  3409  3846
 2170  3409  3149  3409  6072  3540  3409  2170  3409  3149  3409 10000  3540  3409
 2170  3409  3149  3409  3540  7166  3409  2170  3409  3149  3409  3540 10000  3409
 2170  3794  3149  3846  3409  3409  5736  2170  3794  3149  3846  3409  3409 10000
"""
PRINTED = np.loadtxt(PAPER.splitlines(), dtype=np.float32) / 10000


def by_definition(r):
    while True:
        composed = np.maximum(r, np.minimum(r[:, :, None], r[None]).max(1))
        if (composed == r).all():
            return r
        r = composed


def random_similarity(n, seed=0, dtype=np.float32):
    r = np.random.default_rng(seed).random((n, n)).astype(dtype)
    r = np.minimum(r, r.T)
    np.fill_diagonal(r, 1)
    return r


@pytest.mark.parametrize("n", [1, 32, 33, 100])
@given(seed=st.integers(0, 2**16), steps=st.sampled_from([1, 4, 2**20]), reflexive=st.booleans(), signed=st.booleans())
def test_it_is_the_limit_of_max_min_composition(n, seed, steps, reflexive, signed):
    r = np.round(random_similarity(n, seed) * steps) / steps - 0.75 * signed
    if not reflexive:
        np.fill_diagonal(r, np.random.default_rng(seed).random(n) - 0.5)
    np.testing.assert_array_equal(transitive_closure(r), by_definition(r))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_it_equals_single_linkage_exactly_in_the_precision_given(dtype):
    r = random_similarity(100, dtype=dtype)
    result = np.asarray(transitive_closure(r))
    assert result.dtype == dtype
    expected = 1 - squareform(cophenet(linkage(squareform(1 - r.astype(float)), "single")))
    np.testing.assert_array_equal(result, expected)


def test_it_works_under_jit_and_vmap():
    batch = np.stack([random_similarity(33, seed) for seed in range(3)])
    np.testing.assert_array_equal(jax.jit(jax.vmap(transitive_closure))(batch), [by_definition(r) for r in batch])


def test_the_papers_matrix_pairs_each_query_with_its_reference():
    r = np.maximum(PRINTED, PRINTED.T)
    result = transitive_closure(r)
    np.testing.assert_array_equal(result, by_definition(r))
    assert lambda_cut(result, 0.45).tolist() == [*range(7)] * 2
    assert lambda_cut(result, 1.0).tolist() == [*range(14)]
    assert lambda_cut(result, 0.3).tolist() == [0, 1, 1, 1, 1, 1, 1] * 2
    assert lambda_cut(result, 0.2).tolist() == [0] * 14


def test_lists_and_crisp_relations_are_taken():
    assert transitive_closure([[1, 0.3], [0.3, 1]]).tolist() == [[1, 0.3], [0.3, 1]]
    assert transitive_closure(np.array([[1, 1, 0], [1, 1, 1], [0, 1, 1]], bool)).min() == 1
    assert transitive_closure(np.zeros((0, 0))).shape == (0, 0)


def test_asymmetry_from_rounding_is_accepted():
    r = random_similarity(100)
    rounded = np.where(np.tri(100, k=-1, dtype=bool), np.nextafter(r, 2), r)
    np.testing.assert_allclose(transitive_closure(rounded), by_definition(r), atol=1e-6)


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (PRINTED, "not symmetric"),
        (np.where(PRINTED[0, 7] == PRINTED, np.nan, 0.5).astype(np.float32), "NaN"),
        (np.ones((3, 4)), "square"),
        (np.ones((2, 2), complex), "real numbers"),
        (np.broadcast_to(np.float32(1), (closure.MOST_ITEMS + 1,) * 2), "at most 32,768"),
    ],
)
def test_what_is_no_similarity_is_refused(matrix, cause):
    with pytest.raises(InputError, match=cause):
        transitive_closure(matrix)


def test_under_jit_an_asymmetric_matrix_gives_nan():
    assert np.isnan(jax.jit(transitive_closure)(PRINTED)).all()


def test_memory_is_the_input_and_the_result_and_little_more():
    n = 16_000
    used = closure._closure.lower(jax.ShapeDtypeStruct((n, n), jnp.float32)).compile().memory_analysis()
    assert used.temp_size_in_bytes < 0.2 * 4 * n * n


def test_the_docstring_example():
    assert doctest.testmod(closure) == (0, 1)


def test_unit_range_is_standardising_then_scaling_over_the_used_rows():
    x = np.random.default_rng(0).normal(3, 2, (12, 5)).astype(np.float32)
    x[:, 4] = 7
    shift, scale = similarity.unit_range(jnp.asarray(x), jnp.arange(12) < 10)
    z = (x[:10, :4] - x[:10, :4].mean(0)) / x[:10, :4].std(0)
    scaled = (x[:10] - shift) * scale
    np.testing.assert_allclose(scaled[:, :4], (z - z.min(0)) / np.ptp(z, axis=0), atol=1e-5)
    assert (scaled[:, 4] == 0).all()


def test_whitening_gives_the_shrunk_mahalanobis_distance():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(50, 4)) @ rng.normal(size=(4, 4))).astype(np.float32)
    scatter = x.T @ x
    inverse = np.linalg.inv(np.eye(4) + scatter / (0.2 * np.trace(scatter) / 4))
    points = x @ similarity.whitening(jnp.asarray(x), 0.2)
    np.testing.assert_allclose(cdist(points, points), cdist(x, x, "mahalanobis", VI=inverse), rtol=1e-3)


@pytest.mark.parametrize(("manhattan", "metric"), [(False, "euclidean"), (True, "cityblock")])
def test_similarity_falls_linearly_from_one_to_zero(manhattan, metric):
    x = np.random.default_rng(0).normal(size=(9, 6)).astype(np.float32)
    d = cdist(x, x, metric)
    r = similarity.fuzzy_similarity(distances(jnp.asarray(x), jnp.asarray(x), manhattan), float(d.max()))
    np.testing.assert_allclose(r, 1 - d / d.max(), atol=1e-5)


def test_the_diagram_puts_each_query_beside_its_reference():
    names = [f"{kind}{i}" for kind in "fd" for i in range(7)]
    (axes,) = dynamic_clustering(np.maximum(PRINTED, PRINTED.T), names, level=0.45).axes
    order = [label.get_text()[1] for label in axes.get_yticklabels()]
    assert order[::2] == order[1::2] and len(set(order)) == 7


@pytest.mark.parametrize("n", [3, 40])
def test_the_gradient_equals_finite_differences(n):
    rng = np.random.default_rng(n)
    r, move = (a + a.T for a in rng.random((2, n, n)))
    weights = rng.normal(size=(n, n))
    slope = (weights * (transitive_closure(r + 1e-8 * move) - transitive_closure(r))).sum() / 1e-8
    gradient = jax.grad(lambda r: (weights.astype("f") * transitive_closure(r)).sum())(r.astype("f"))
    assert (np.asarray(gradient) * move).sum() == pytest.approx(slope, rel=1e-3)
