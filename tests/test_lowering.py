"""Every training lowers for TPUs and GPUs, which can be checked without either."""

import jax
import numpy as np
import pytest

import jfault
from jfault import Orders
from jfault.datasets import simulated, simulated_plant
from jfault.datasets.simulated_plant import DESCRIPTIONS
from jfault.training import loop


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

    with loop.precision_of(problem):
        sweep = jax.jit(jax.vmap(fit, (0, None)))
        exported = jax.export.export(sweep, platforms=["tpu", "cuda"])(np.arange(2, dtype="uint32"), arrays)
    assert exported.platforms == ("tpu", "cuda")
    assert all(result.shape[0] == 2 for result in exported.out_avals)
