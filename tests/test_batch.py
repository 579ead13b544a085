import threading
import time
import weakref

import numpy as np
from benchmarks.diagnose import cases

from jfault.data.recording import Recording
from jfault.data.sources import Entry, entries
from jfault.workflows import batch
from jfault.workflows.batch import Failure, over_files


def numbered(count):
    return entries([Recording(np.full(4, float(i)), name=str(i)) for i in range(count)])


def test_results_keep_the_order_of_the_files():
    def slow_for_some(recording):
        time.sleep(0.02 * (int(recording.name) % 3 == 1))
        return recording.name

    assert list(over_files(slow_for_some, numbered(12))) == [str(i) for i in range(12)]


def test_a_bad_file_fails_alone():
    files = [*numbered(3), Entry("absent.csv")]
    results = list(over_files(lambda recording: 1 / (int(recording.name) - 1), files))
    assert results[0::2] == [-1, 1]
    assert results[1] == Failure("1", "ZeroDivisionError: division by zero")
    assert results[3] == Failure("absent.csv", "no such file")


def test_files_are_read_only_as_results_are_taken_and_then_let_go():
    seen = []
    results = over_files(lambda recording: seen.append(weakref.ref(recording)), numbered(200))
    for _ in range(50):
        next(results)
    assert len(seen) <= 51 + 2 * batch.MOST_THREADS
    assert sum(ref() is not None for ref in seen) <= batch.MOST_THREADS


def test_large_files_are_open_one_at_a_time(tmp_path, monkeypatch):
    for number in range(5):
        np.save(tmp_path / f"{number}.npy", np.arange(1000.0))
    monkeypatch.setattr(batch, "BYTES_AT_ONCE", 10_000)
    lock = threading.Lock()

    def is_alone(recording):
        if not lock.acquire(blocking=False):
            return False
        time.sleep(0.02)
        lock.release()
        return True

    assert list(over_files(is_alone, entries(tmp_path))) == [True] * 5


def test_the_benchmark_runs_the_command():
    case = cases(large=False)["-long"]
    (healthy,) = case.contenders["jfault"]()()
    assert healthy < 0.5
