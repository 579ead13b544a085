import dataclasses
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import chex
import jax
import numpy as np
import pytest
import toy
from toy import GRID, PROBLEM, STAGES, Config

from jfault.errors import DivergenceError, InputError
from jfault.training import chunks, loop, runner
from jfault.training.sweep import sweep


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
    chex.clear_trace_counter()
    stages = [loop.Stage("counted", toy.init, chex.assert_max_traces(toy.step, n=1), steps=lambda config: config.steps)]
    sweep(stages, Config(), PROBLEM, seeds=5, chunk=2)
    assert len(sweep(stages, Config(), PROBLEM, seeds=[7], grid={"rate": [0, 0.5]}, chunk=2)) == 2


def test_divergence_names_the_step_and_marks_only_that_member():
    members = sweep(STAGES, Config(), PROBLEM, grid={"rate": [0.01, 50, 0.02]})
    assert list(members.diverged_at > 0) == [False, True, False]
    assert np.isfinite(members[2]).all()
    with pytest.raises(DivergenceError, match=f"step {members.diverged_at[1]};"):
        sweep(STAGES, Config(rate=50), PROBLEM)[0]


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
    resumed = sweep(STAGES, Config(0.01), PROBLEM, **options)
    chex.assert_trees_all_equal((resumed.results, resumed.history), (expected.results, expected.history))
    assert ticks
    assert not (tmp_path / "resume").exists()


def test_the_history_has_every_step_of_every_stage(whole, monkeypatch):
    def step(*arguments):
        weights, loss = toy.step(*arguments)
        return weights, {"loss": loss, "index": arguments[1]}

    monkeypatch.setattr(runner, "STRETCH_SECONDS", 0)
    stages = [STAGES[0], dataclasses.replace(STAGES[1], step=step)]
    history = sweep(stages, Config(), PROBLEM, seeds=3, grid=GRID).history
    np.testing.assert_allclose(history["loss"], whole.history["loss"], rtol=1e-5)
    np.testing.assert_array_equal(history["index"][4], [np.nan] * 40 + list(range(40)))
    assert np.isfinite(history["loss"]).all() and history["loss"].shape == (9, 80)


def test_a_checkpoint_of_other_code_is_not_resumed(tmp_path, monkeypatch):
    def scaled(factor):
        def step(*arguments):
            weights, loss = toy.step(*arguments)
            return factor * weights, loss

        return [dataclasses.replace(STAGES[0], step=step)]

    with monkeypatch.context() as patch:
        patch.setattr(runner, "CHECKPOINT_SECONDS", 0)
        patch.setattr(shutil, "rmtree", lambda *a, **k: None)
        sweep(scaled(1.0), Config(0.001), PROBLEM, resume=tmp_path)
    assert list(tmp_path.glob("chunk-*/jfault.json"))
    resumed, fresh = (sweep(scaled(0.9), Config(0.001), PROBLEM, resume=folder) for folder in (tmp_path, None))
    np.testing.assert_array_equal(resumed.results, fresh.results)


def on_threads(step, **options):
    """The names of the threads that ran the steps' programs."""
    names, run_chunk = set(), runner.run_chunk
    with pytest.MonkeyPatch.context() as patch:
        noted = lambda *a, **k: names.add(threading.current_thread().name) or run_chunk(*a, **k)  # noqa: E731
        patch.setattr("jfault.training.sweep.run_chunk", noted)
        members = sweep([dataclasses.replace(STAGES[0], step=step)], Config(), PROBLEM, seeds=4, **options)
    return members, names - {"MainThread"}


def test_on_a_cpu_large_members_train_on_threads_exactly_as_they_would_alone(monkeypatch):
    assert not on_threads(toy.step)[1]
    monkeypatch.setattr(chunks, "TINY_BYTES", 0)
    members, threads = on_threads(toy.step)
    assert bool(threads) == (jax.default_backend() == "cpu")
    if threads:
        np.testing.assert_array_equal(members[3], sweep(STAGES[:1], Config(), PROBLEM, seeds=[3])[0])


def test_threads_are_not_used_where_they_would_hang_or_lose_the_callers_context():
    def with_lapack(*arguments):
        weights, loss = toy.step(*arguments)
        return weights, loss + 0 * jax.numpy.linalg.eigvalsh(loss * np.ones((4, 2, 2), "f")).sum()

    assert not on_threads(with_lapack, chunk=1)[1]
    for context in (jax.default_matmul_precision("bfloat16"), jax.numpy_rank_promotion("warn")):
        with context:
            assert not on_threads(toy.step, chunk=1)[1]


def test_an_error_in_one_chunk_stops_the_others():
    begun = []

    def run(number, tick):
        begun.append(number)
        while number != 1:
            tick(1)
        raise InputError("chunk 1")

    with pytest.raises(InputError, match="chunk 1"):
        chunks.run_all(chunks.Chunks(number=1000, size=1, threads=2), run, lambda steps: None)
    assert len(begun) < 5


def test_a_static_setting_cannot_be_swept():
    with pytest.raises(InputError, match="numeric settings are rate"):
        sweep(STAGES, Config(), PROBLEM, grid={"steps": [1, 2]})


WORKER = """
import json, sys, time, jax
jax.config.update("jax_num_cpu_devices", 2)
if len(sys.argv) > 2:
    jax.distributed.initialize(sys.argv[2], 2, int(sys.argv[3]), coordinator_bind_address=sys.argv[2])
from toy import *
from jfault.training.sweep import sweep
time.sleep(SECONDS_APART * jax.process_index())
members = sweep(STAGES, Config(), PROBLEM, seeds=3, grid=GRID, resume=sys.argv[1])
print(json.dumps([jax.device_count(), members.results.tolist()]))
"""


@pytest.mark.parametrize(("hosts", "seconds_apart"), [(1, 0), (2, 0), pytest.param(2, 60, marks=pytest.mark.slow)])
def test_several_devices_and_hosts_give_the_same_result(whole, hosts, seconds_apart, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")} | {"JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-c", f"SECONDS_APART = {seconds_apart}{WORKER}", tmp_path / "resume"]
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
