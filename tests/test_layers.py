import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

from jfault.nets.domain_cnn import DomainCNN
from jfault.nets.layers import Conv1d


@pytest.mark.parametrize(("channels", "features", "width"), [(1, 4, 3), (5, 2, 4)])
def test_convolution_equals_flax(channels, features, width):
    x = np.random.default_rng(0).normal(size=(3, 17, channels)).astype("float32")
    theirs = nn.Conv(features, (width,), padding="VALID", bias_init=nn.initializers.normal())
    variables = theirs.init(jax.random.key(0), x)
    np.testing.assert_allclose(Conv1d(features, width).apply(variables, x.T).T, theirs.apply(variables, x), atol=1e-5)


def plain_network(params, x):
    for name in ("C1", "C2"):
        x = nn.relu(nn.Conv(3, (5,), padding="VALID").apply({"params": params[name]}, x))
        yield x
        x = nn.max_pool(x, (2,), (2,))
    hidden = nn.relu(x.swapaxes(1, 2).reshape(len(x), -1) @ params["F2"]["kernel"] + params["F2"]["bias"])
    yield hidden @ params["head"]["kernel"] + params["head"]["bias"]


@pytest.mark.parametrize("batch", [8, 3])
def test_the_folded_network_equals_the_plain_one_with_its_gradient(batch):
    x = np.random.default_rng(0).normal(size=(batch, 44)).astype("float32")
    net = DomainCNN(2, channels=3, hidden=5)
    params = jax.tree.map(lambda p: p + 0.05, jax.jit(net.init)(jax.random.key(0), x)["params"])

    def total(activations):
        return sum(jnp.sin(a).sum() for a in activations)

    ours = jax.value_and_grad(lambda p: total(map(net.apply({"params": p}, x).get, ("C1", "C2", "logits"))))
    theirs = jax.value_and_grad(lambda p: total(plain_network(p, x[:, :, None])))
    for a, b in zip(*(jax.tree.leaves(jax.jit(f)(params)) for f in (ours, theirs)), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4)


def test_the_sizes_are_the_papers():
    shapes, _ = jax.eval_shape(DomainCNN(4).init_with_output, jax.random.key(0), jnp.zeros((2, 1200)))
    assert [shapes[name].shape[1] for name in ("C1", "C2", "F1", "F2")] == [1196 * 20, 594 * 20, 5940, 256]


@pytest.mark.parametrize("features", [2, 3])
def test_the_forms_for_large_inputs_equal_those_for_small_ones(features, monkeypatch):
    x = np.random.default_rng(0).normal(size=(2, 17, 3)).astype("float32")
    small, variables = Conv1d(features, 3).init_with_output(jax.random.key(0), x)
    monkeypatch.setattr("jfault.nets.layers.SMALL", 0)
    np.testing.assert_allclose(Conv1d(features, 3).apply(variables, x), small, atol=1e-5)
