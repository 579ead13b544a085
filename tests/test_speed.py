import json

import pytest
import speed
from benchmarks import harness


def test_the_script_races_the_contenders_and_compares_their_results(tmp_path):
    speed.main(["--task", "small/closure", "--repeats", "2", "--out", str(tmp_path)])
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert [(row["task"], row["method"]) for row in rows] == [("small/closure", "jfault"), ("small/closure", "scipy")]
    assert all(len(row["seconds"]) == 2 and row["agrees"] and row["peak_mb"] > 0 for row in rows)
    assert (tmp_path / "speed.png").exists()


@pytest.mark.parametrize("task", ["ftnn-step", "wdcnn-step", "bncnn-step"])
def test_pytorch_has_the_same_gradient_and_takes_the_same_steps(task):
    pytest.importorskip("torch", reason="needs the bench extra")
    contenders = harness.cases("steps", large=False)[task].contenders
    theirs = contenders["pytorch-eager"]()
    assert theirs.gradient_difference < 1e-3
    assert theirs() == pytest.approx(contenders["jfault"]()(), rel=1e-2)
