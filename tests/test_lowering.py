"""What can be checked of TPUs and GPUs without either: that trainings lower for them, and bear their rounding."""

import jax
import numpy as np
import pytest

import jfault
from jfault import Orders
from jfault.datasets import simulated, simulated_plant
from jfault.datasets.simulated_plant import DESCRIPTIONS
from jfault.ops.precision import devices_for, precision_of


def vibration(seed):
    facts = {"orders": Orders(3.585, 5.415, 2.357, 0.3983), "rpm": 1800, "rate": 12000, "seconds": 4}
    return [simulated.bearing(kind, seed=seed, machine=seed, **facts) for kind in ("normal", "inner", "outer")]


def plant(mode):
    return simulated_plant.runs(rows=120, onset=60, mode=mode)


REQUESTS = {
    "ftnn-paper": lambda: jfault.prepare("ftnn", vibration(0), vibration(1), recipe="paper"),
    "ftnn-spectrum": lambda: jfault.prepare("ftnn", vibration(0), vibration(1), front_end="spectrum"),
    "matching": lambda: jfault.prepare("matching", vibration(0), vibration(1)),
    "ftnn-pretrained": lambda: jfault.prepare("ftnn", vibration(0), vibration(1), init="pretrained"),
    "bncnn-paper": lambda: jfault.prepare("bncnn", plant(0), plant(1), recipe="paper"),
    "bncnn-tuned": lambda: jfault.prepare("bncnn", plant(0), plant(1)),
    "bncnn-pretrained": lambda: jfault.prepare("bncnn", target=vibration(1), init="pretrained"),
    "fuzzy-tuned": lambda: jfault.prepare("fuzzy", target=vibration(0)),
    "fdat-paper": lambda: jfault.prepare("fdat", plant(0)[:-2], attributes=DESCRIPTIONS, recipe="paper"),
    "fdat-tuned": lambda: jfault.prepare("fdat", plant(0)[:-2], attributes=DESCRIPTIONS),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_sweep_lowers_for_tpu_and_cuda(name):
    training = REQUESTS[name]()
    method, problem = training.prepared

    arrays, layout = jax.tree.flatten(problem)

    def fit(seed, arrays):
        state = method.fit(jax.random.key(seed), jax.tree.unflatten(layout, arrays))
        return jax.tree.leaves(state)

    with precision_of(problem):
        sweep = jax.jit(jax.vmap(fit, (0, None)))
        exported = jax.export.export(sweep, platforms=["tpu", "cuda"])(np.arange(2, dtype="uint32"), arrays)
    assert exported.platforms == ("tpu", "cuda")
    assert all(result.shape[0] == 2 for result in exported.out_avals)
    # The one training that needs float64 is kept off a TPU.
    assert ("f64" in exported.mlir_module()) == (name == "fdat-paper")


def test_float64_goes_to_the_cpu_of_a_tpus_host(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    monkeypatch.setattr(jax, "local_devices", lambda backend=None: [backend or "tpu"])
    assert (devices_for(np.ones(1)), devices_for(np.ones(1, np.float32))) == (["cpu"], ["tpu"])


def test_an_accelerator_finds_the_bandwidth_without_a_loop():
    x = np.ones((8, 3), np.float32)
    programs = [jax.export.export(jax.jit(jfault.mmd), platforms=[on])(x, x).mlir_module() for on in ("cpu", "cuda")]
    assert ["stablehlo.while" in program for program in programs] == [True, False]


def round_products(patch, bits):
    """An accelerator's habit: at default precision, the factors of a product keep only that many bits of mantissa."""
    for primitive in (jax.lax.dot_general_p, jax.lax.conv_general_dilated_p):

        def rounded(a, b, bind=primitive.bind, **how):
            if a.dtype == b.dtype == np.float32 and how["precision"] is None:
                a, b = (jax.lax.reduce_precision(x, 8, bits) for x in (a, b))
            return bind(a, b, **how)

        patch.setattr(primitive, "bind", rounded, raising=False)
    jax.clear_caches()


@pytest.mark.slow
def test_results_hold_when_products_are_rounded_as_a_tpu_and_a_gpu_round_them(monkeypatch):
    closed = [REQUESTS[name]() for name in ("matching", "bncnn-pretrained", "fuzzy-tuned", "fdat-tuned")]
    network = jfault.prepare("coral", vibration(0), vibration(1), settings={"steps": 60})
    x = 1 + np.random.default_rng(0).random((2, 16, 8), np.float32)

    def results():
        trained = [(t.run(progress=False), t.problem.joined.x) for t in (*closed, network)]
        return [jax.jit(jax.numpy.matmul)(x[0], x[1].T), jfault.mmd(*x)] + [model.predict(x)[0] for model, x in trained]

    exact = results()
    for bits in (7, 10):
        with monkeypatch.context() as patch:
            round_products(patch, bits)
            found = results()
        jax.clear_caches()
        assert np.abs(found[0] - exact[0]).max() > 1e-3
        for now, before in zip(found[1:-1], exact[1:-1], strict=True):
            np.testing.assert_allclose(now, before, atol=1e-4)
        labelled = len(network.problem.source.x)
        np.testing.assert_allclose(found[-1][:labelled], exact[-1][:labelled], atol=0.02)
