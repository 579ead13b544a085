"""Each trick gives the value and the gradient of its plain version."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jfault.ops import tricks

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape).astype("f")


def norm_elu(own):
    def call(function, x, scale, bias):
        moments = jax.lax.stop_gradient((x.mean(1), x.var(1) + 1e-5))
        return function(x, *moments, scale, bias, jnp.float32(own))

    return "norm_elu", call, (normal(3, 20), normal(3), normal(3))


CASES = [
    ("relu", lambda f, x: f(x), (normal(9),)),
    ("stored", lambda f, x: f(x), (normal(9),)),
    ("max_pool", lambda f, x: f(x, 3), (normal(12, 5, 2),)),
    norm_elu(0),
    norm_elu(1),
    ("mean_square", lambda f, x: f(x, 0), (normal(3, 12, 5),)),
    ("mean_square", lambda f, x: f(x, 1), (normal(16, 3),)),
    ("scaled", lambda f, *inputs: f(*inputs, 0), (normal(3, 7, 5), normal(3), normal(3))),
    ("scaled", lambda f, *inputs: f(*inputs, 2), (normal(16, 5, 3), normal(3), normal(3))),
    ("biased_product", lambda f, *inputs: f(*inputs), (normal(6, 2), normal(6), normal(2, 5, 3))),
    ("ring_squares", lambda f, ring: f(ring) / 10, (normal(6, 4, 5),)),
    ("row_squares", lambda f, x, y: f(x, y) / 10, (normal(5, 2, 12), normal(5, 2, 12))),
    ("pair_squares", lambda f, z: f(z) / 10, (normal(7, 3),)),
    ("middle_values", lambda f, x: f(jax.lax.stop_gradient(x) ** 2, x > -0.5), (normal(6, 7),)),
]


@pytest.mark.parametrize(("name", "call", "inputs"), CASES, ids=[case[0] for case in CASES])
def test_a_trick_equals_its_plain_version(name, call, inputs):
    def outcome(function):
        def loss(inputs):
            result = call(function, *inputs)
            return jnp.sin(result).sum(), result

        return jax.tree.leaves(jax.jit(jax.grad(loss, has_aux=True))(inputs))

    for ours, plain in zip(outcome(getattr(tricks, name)), outcome(tricks.PLAIN[name]), strict=True):
        np.testing.assert_allclose(ours, plain, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_aligned_array_keeps_its_values(dtype):
    x = normal(9, 9)[1:, ::2]
    np.testing.assert_array_equal(tricks.aligned(x, dtype), tricks.PLAIN["aligned"](x, dtype), strict=True)
    assert tricks.aligned(x, dtype).ctypes.data % 64 == 0


def test_every_trick_with_a_result_is_compared():
    assert set(tricks.PLAIN) == {case[0] for case in CASES} | {"aligned", "keep_freed_memory"}
