import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

from jfault.nets import WDCNN, DomainCNN, ResNet1D, contract
from jfault.nets.layers import BatchNorm, Conv1d


@pytest.mark.parametrize(("channels", "features", "width"), [(1, 4, 3), (5, 2, 4)])
def test_convolution_equals_flax(channels, features, width):
    x = np.random.default_rng(0).normal(size=(3, 17, channels)).astype("float32")
    theirs = nn.Conv(features, (width,), padding="VALID", bias_init=nn.initializers.normal())
    variables = theirs.init(jax.random.key(0), x)
    np.testing.assert_allclose(Conv1d(features, width).apply(variables, x.T).T, theirs.apply(variables, x), atol=1e-5)


@pytest.mark.parametrize("still", [False, True])
@pytest.mark.parametrize("axis", [0, -1])
def test_batch_norm_equals_flax_with_its_gradient_and_statistics(axis, still):
    x = np.random.default_rng(0).normal(3, 2, size=(3, 7, 4)).astype("float32")
    ours, theirs = (layer(still, axis, momentum=0.9) for layer in (BatchNorm, nn.BatchNorm))
    first = theirs.init(jax.random.key(0), x)
    jax.tree.map(np.testing.assert_array_equal, ours.init(jax.random.key(0), x), first)

    def outcome(layer, variables, x):
        y, moved = layer.apply(variables, x, mutable="batch_stats")
        return jnp.sin(y).sum(), (y, moved)

    gradient = jax.jit(jax.grad(outcome, (1, 2), has_aux=True), static_argnums=0)
    found, expected = (gradient(layer, jax.tree.map(lambda v: v + 0.3, first), x) for layer in (ours, theirs))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), found, expected)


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


class PlainWDCNN(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = x[..., None]
        for number, (width, stride, padding) in enumerate([(8, 4, (0, 4)), (3, 1, (1, 1))], 1):
            x = nn.Conv(3, width, stride, [padding], use_bias=False, name=f"conv{number}")(x)
            x = nn.max_pool(nn.relu(nn.BatchNorm(False, name=f"norm{number}")(x)), (2,), (2,))
        return x.swapaxes(1, 2).reshape(len(x), -1)


def test_wdcnn_equals_the_plain_one_and_adabn_takes_the_statistics_of_the_batch():
    x = np.random.default_rng(0).normal(3, 2, size=(5, 40)).astype("float32")
    net = WDCNN(2, channels=(3, 3), width=8, stride=4, hidden=4)

    @jax.jit
    def both():
        variables = net.init(jax.random.key(0), x)
        plain = variables["params"] | {"conv1": {"kernel": variables["params"]["conv1"]["kernel"].reshape(8, 1, 3)}}
        expected, _ = PlainWDCNN().apply(variables | {"params": plain}, x, mutable="batch_stats")
        return net.apply(contract.with_statistics_of(net, variables, x), x, train=False)["flat"], expected

    np.testing.assert_allclose(*both(), atol=1e-4)


@pytest.mark.parametrize("length", [1024, 7])
@pytest.mark.parametrize("net", [WDCNN(3), ResNet1D(3, channels=[4, 8], blocks=1)], ids=["wdcnn", "resnet"])
def test_the_networks_keep_the_contract_at_any_length(net, length):
    """The list makes the ResNet unhashable, as a user's network may be."""
    assert {"features", "logits"} <= set(contract.check(net, (length,), 3)[0])


def test_the_default_resnet_has_the_eighteen_layers():
    params = jax.eval_shape(ResNet1D(3).init, jax.random.key(0), jnp.zeros((2, 64)))["params"]
    kernels = [path for path, _ in jax.tree.leaves_with_path(params) if path[-1].key == "kernel"]
    assert len([path for path in kernels if path[-2].key != "conv3"]) == 18
