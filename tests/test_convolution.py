import jax
import numpy as np
import pytest
from flax import linen as nn

from jfault.nets import Conv, contract

CASES = [
    ((3, 50, 1), {"features": 4, "kernel_size": 16, "strides": 4}),
    ((3, 51, 2), {"features": 4, "kernel_size": 7, "strides": 2, "padding": "VALID"}),
    ((3, 20, 2), {"features": 4, "kernel_size": 1, "strides": 3, "padding": ((2, 1),)}),
    ((2, 3, 20, 2), {"features": 4, "kernel_size": 3, "kernel_dilation": 2, "strides": 2, "padding": "CAUSAL"}),
    ((2, 8, 64), {"features": 65, "kernel_size": 3}),
    ((2, 9, 8, 2), {"features": 3, "kernel_size": (3, 2), "strides": (2, 1), "padding": "CIRCULAR"}),
    ((2, 9, 4), {"features": 4, "kernel_size": 3, "feature_group_count": 2}),
]


@pytest.mark.parametrize(("shape", "options"), CASES)
def test_it_has_the_weights_values_and_gradients_of_flaxs(shape, options):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)

    def results(layer):
        variables = layer.init(jax.random.key(0), x)
        gradients = jax.grad(lambda *inputs: jax.numpy.sin(layer.apply(*inputs)).sum(), (0, 1))(variables, x)
        return variables, layer.apply(variables, x), gradients

    ours, flaxs = (jax.jit(results, static_argnums=0)(kind(**options)) for kind in (Conv, nn.Conv))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), ours, flaxs)


def test_a_network_of_flaxs_own_layers_trains_by_products_on_a_cpu_and_by_convolutions_elsewhere():
    class Net(nn.Module):
        @nn.compact
        def __call__(self, x, train):
            return {"logits": nn.Conv(2, 3)(x)}

    x, key = np.ones((2, 8, 1), np.float32), jax.random.key(0)
    forward = jax.jit(lambda x: contract.in_training(Net(), contract.initial(Net(), key, x), x, key)[0])
    programs = [jax.export.export(forward, platforms=[on])(x).mlir_module() for on in ("cpu", "cuda")]
    assert ["stablehlo.convolution" in program for program in programs] == [False, True]
