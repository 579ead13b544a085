import numpy as np
import pytest
from hypothesis import given, strategies as st

from jfault import Recording
from jfault.frontends import symptoms
from jfault.frontends.series import near_median
from jfault.frontends.symptoms import Symptoms

LEVEL, SPREAD, ROUGHNESS, STILLNESS = range(4)


def healthy(rows=400, seed=0):
    """Three variables that move together, one on its own and one that is constant."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, 5)) * [0.3, 0.3, 0.3, 1, 0]
    x[:, :3] += rng.standard_normal((rows, 1))
    return x + 50


@pytest.fixture(scope="module")
def front_end():
    return Symptoms().fit([Recording(healthy(), label="normal")], ())


@given(st.integers(0, 1000))
def test_the_running_median_is_exact(seed):
    z = 10 * np.random.default_rng(seed).standard_normal((12, 3))
    median = np.array([np.median(z[np.maximum(np.arange(t - 4, t + 1), 0)], axis=0) for t in range(12)])
    np.testing.assert_array_equal(near_median(z, 4), np.clip(z, median - 4, median + 4))


def test_the_statistics_equal_a_plain_loop():
    rng = np.random.default_rng(0)
    z, weights = rng.standard_normal((30, 1)), rng.uniform(1, 9, (30, 1))
    found = Symptoms()._statistics(z, weights, 8)[-1, 0]
    v, w = z[-8:, 0], weights[-8:, 0]
    squares = np.array([w @ (v - np.average(v, weights=w)) ** 2, w @ np.diff(z[-9:, 0]) ** 2])
    np.testing.assert_allclose(found, [w @ v / (w.sum() + 4), *np.sqrt(squares / (w.sum() + 4))])


def test_no_row_looks_ahead_and_blocks_leave_no_seam(front_end, monkeypatch):
    x = healthy(500, 1)
    x[200:, 0] += 5
    whole = front_end(Recording(x))
    np.testing.assert_allclose(front_end(Recording(x[:230])), whole[:230], atol=1e-5)
    monkeypatch.setattr(symptoms, "BLOCK", 64)
    np.testing.assert_allclose(front_end(Recording(x)), whole, atol=1e-4)


def test_normal_operation_stays_near_one_despite_a_wild_reading(front_end):
    x = healthy(seed=2)
    x[100, 1] = -9999
    assert np.abs(front_end(Recording(x))[..., 0]).max() < 2


def test_each_kind_of_fault_has_its_own_symptom(front_end):
    step, noise, frozen = (healthy(seed=3) for _ in range(3))
    step[300:, 3] += 8
    noise[300:, 3] = 50 + 5 * (noise[300:, 3] - 50)
    frozen[300:, 3] = 50
    assert not front_end(Recording(frozen))[-1, 3].any(), "a frozen tag is a sensor's failure, unless it is a class"
    taught = front_end.fit([Recording(healthy(), label="normal"), Recording(frozen, label="stuck", onset=300)], ())
    step, noise, frozen = (np.abs(taught(Recording(x))[-1, 3]) for x in (step, noise, frozen))
    assert step[LEVEL].min() > 5
    assert step[SPREAD].max() < 1.5, "the rows before the step have faded from the long span"
    assert noise[[SPREAD, ROUGHNESS]].min() > 2.5 > noise[LEVEL, 0]
    assert frozen[STILLNESS, 0] > 4


def test_a_bias_within_the_usual_swings_shows_in_the_unexplained_part(front_end):
    x = healthy(seed=4)
    x[:, 0] += 1.2
    levels = np.abs(front_end(Recording(x))[-1, :, LEVEL, 0])
    assert levels.argmax() == 5
    assert levels[5] > 2 * levels[0]
