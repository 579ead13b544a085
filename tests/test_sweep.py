import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import toy
from toy import GRID, PROBLEM, STAGES, Config

from jfault.errors import DivergenceError, InputError
from jfault.training import loop, runner
from jfault.training.sweep import sweep, train


@pytest.fixture(scope="module")
def whole():
    return sweep(STAGES, Config(), PROBLEM, seeds=3, grid=GRID)


def test_each_member_equals_the_pure_fit(whole):
    fit = jax.jit(lambda seed, rate: loop.fit(STAGES, jax.random.key(seed), Config(rate), PROBLEM))
    assert len(whole) == 9
    assert len(np.unique(whole.results[:, 0])) == 9
    for index, member in enumerate(whole.settings):
        np.testing.assert_allclose(whole[index], fit(member["seed"], member["rate"]), atol=1e-6)


@pytest.mark.parametrize("chunk", [1, 4])
def test_chunks_change_nothing(whole, chunk):
    parts = sweep(STAGES, Config(), PROBLEM, seeds=3, grid=GRID, chunk=chunk)
    np.testing.assert_allclose(parts.results, whole.results, atol=1e-6)


def test_seeds_settings_and_chunks_share_one_compilation():
    traces = []

    def step(*arguments):
        traces.append(1)
        return toy.step(*arguments)

    stages = [loop.Stage("counted", toy.init, step, steps=lambda config: config.steps)]
    sweep(stages, Config(), PROBLEM, seeds=5, chunk=2)
    sweep(stages, Config(), PROBLEM, seeds=[7], grid={"rate": [0, 0.5]}, chunk=2)
    assert len(traces) == 1


def test_divergence_names_the_step_and_marks_only_that_member():
    members = sweep(STAGES, Config(), PROBLEM, grid={"rate": [0.01, 50, 0.02]})
    assert list(members.diverged_at > 0) == [False, True, False]
    assert np.isfinite(members[2]).all()
    with pytest.raises(DivergenceError, match=f"step {members.diverged_at[1]};"):
        train(STAGES, Config(rate=50), PROBLEM)


@pytest.mark.parametrize("saves", [1, 2, 4])
def test_an_interrupted_sweep_resumes_to_the_same_result(tmp_path, monkeypatch, saves):
    options = {"seeds": 3, "chunk": 2, "resume": tmp_path / "resume"}
    expected = sweep(STAGES, Config(0.01), PROBLEM, seeds=3, chunk=2)
    save, saved, ticks = runner.checkpoint.save, [], []

    def save_then_stop(*arguments, **more):
        save(*arguments, **more)
        saved.append(1)
        if len(saved) == saves:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(runner, "CHECKPOINT_SECONDS", 0)
        patch.setattr(runner, "STRETCH_SECONDS", 1e9)
        patch.setattr(runner.checkpoint, "save", save_then_stop)
        with pytest.raises(KeyboardInterrupt):
            sweep(STAGES, Config(0.01), PROBLEM, **options)
    other = sweep(STAGES, Config(0.02), PROBLEM, **options)
    assert not np.allclose(other.results, expected.results)

    load = runner.checkpoint.load
    monkeypatch.setattr(runner.checkpoint, "load", lambda *a, **k: ticks.append(1) or load(*a, **k))
    np.testing.assert_array_equal(sweep(STAGES, Config(0.01), PROBLEM, **options).results, expected.results)
    assert ticks
    assert not (tmp_path / "resume").exists()


def test_a_static_setting_cannot_be_swept():
    with pytest.raises(InputError, match="numeric settings are rate"):
        sweep(STAGES, Config(), PROBLEM, grid={"steps": [1, 2]})


WORKER = """
import json, sys, jax
jax.config.update("jax_num_cpu_devices", 2)
if len(sys.argv) > 2:
    jax.distributed.initialize(sys.argv[2], 2, int(sys.argv[3]), coordinator_bind_address=sys.argv[2])
from toy import *
from jfault.training.sweep import sweep
members = sweep(STAGES, Config(), PROBLEM, seeds=3, grid=GRID, resume=sys.argv[1])
print(json.dumps([jax.device_count(), members.results.tolist()]))
"""


@pytest.mark.parametrize("hosts", [1, 2])
def test_several_devices_and_hosts_give_the_same_result(whole, hosts, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")} | {"JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-c", WORKER, tmp_path / "resume"]
    workers = [
        subprocess.Popen(command + place, cwd=Path(__file__).parent, env=environment, stdout=subprocess.PIPE, text=True)
        for place in ([[]] if hosts == 1 else [[address, "0"], [address, "1"]])
    ]
    try:
        for worker in workers:
            devices, results = json.loads(worker.communicate(timeout=240)[0].splitlines()[-1])
            assert devices == 2 * hosts
            np.testing.assert_allclose(results, whole.results, atol=1e-5)
    finally:
        for worker in workers:
            worker.kill()
