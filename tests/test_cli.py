import csv
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import jfault
from jfault import cli
from jfault.cli import terminal
from jfault.datasets import example_files
from jfault.training import checkpoint, runner

FACTS = "--rpm 1480 --bearing 6205"
FTNN = "train ftnn --source rig.csv --front-end spectrum --set steps=4 --set batch=4 --no-check"


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    example_files.write(folder)
    return folder


@pytest.fixture
def run(examples, tmp_path, monkeypatch, capsys):
    """Runs a command line in a copy of the demo's folder."""
    monkeypatch.chdir(shutil.copytree(examples, tmp_path / "demo"))

    def command(line):
        status = cli.run(shlex.split(line))
        out, err = capsys.readouterr()
        assert "Traceback" not in err
        assert "JFAULT_DEBUG" not in err
        return SimpleNamespace(status=status, out=out, err=err)

    return command


def test_the_demo_finds_the_faults_and_leaves_other_files_alone(run):
    Path("notes.txt").write_text("mine")
    done = run("demo --out .")
    assert done.status == 0
    for path, label, *_ in example_files.FLEET:
        assert any(line.startswith(label) and line.endswith(path) for line in done.out.splitlines())
    assert "no bearing defect was found" in done.out
    assert any(line.startswith("leak") and line.endswith("leak.csv") for line in done.out.splitlines())
    assert "Verdicts along time" in Path("plant/report.html").read_text(encoding="utf-8")
    assert Path("notes.txt").read_text() == "mine"


def test_the_demo_never_replaces_a_changed_file(run):
    Path("manifest.csv").write_text("mine")
    done = run("demo --out .")
    assert (done.status, Path("manifest.csv").read_text()) == (2, "mine")
    assert "manifest.csv exists" in done.err


def test_json_is_all_that_the_process_prints(examples):
    line = f"diagnose machines/pump.csv absent.npy machines/motor.npy {FACTS} --json"
    done = subprocess.run([sys.executable, "-m", "jfault", *line.split()], cwd=examples, capture_output=True, text=True)
    pump, absent, motor = json.loads(done.stdout, parse_constant=pytest.fail)
    assert done.returncode == 1
    assert " ".join(pump) == "path status verdict findings rpm velocity_mm_s levels probabilities evidence"
    assert (pump["path"], pump["verdict"]) == ("machines/pump.csv", "outer")
    assert absent == {"path": "absent.npy", "error": "no such file"}
    assert "--rate" in motor["error"]
    assert done.stderr.startswith("error: absent.npy: no such file\n")


def test_diagnosing_imports_no_heavy_library(examples):
    code = "import sys, jfault.cli; jfault.cli.run(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, "diagnose", "machines/fan.wav", *FACTS.split()]
    modules = subprocess.run(command, cwd=examples, capture_output=True, text=True, check=True).stdout.split()
    assert "jax" in modules
    assert not {"pandas", "sklearn", "scipy.signal", "matplotlib", "optax", "jinja2", "pooch"} & set(modules)


def test_json_has_no_nan():
    value = {"a": [float("nan"), np.float32("inf"), np.array([1, 2])]}
    assert terminal.strict_json(value) == '{"a": [null, null, [1, 2]]}'


def test_a_manifest_gives_a_report_and_a_table(run):
    for _ in range(2):
        assert run("diagnose --manifest manifest.csv --report out/fleet.html --csv out/fleet.csv").status == 0
    with open("out/fleet.csv", encoding="utf-8-sig") as file:
        assert [(row["path"], row["verdict"]) for row in csv.DictReader(file)] == [f[:2] for f in example_files.FLEET]
    assert Path("out/fleet.html").read_text(encoding="utf-8").count("<section") == 5


def test_results_left_among_the_recordings_are_not_diagnosed(run):
    outputs = [run("diagnose rig/ball --rpm 1797 --bearing 6205 --csv rig/ball/all.csv --json") for _ in range(2)]
    assert [(done.status, len(json.loads(done.out))) for done in outputs] == [(0, 2), (0, 2)]


def test_a_file_named_twice_takes_the_facts_of_the_manifest(run):
    done = run("diagnose machines --manifest manifest.csv --json")
    assert (done.status, len(json.loads(done.out))) == (0, 5)


def test_an_empty_folder_fails_alone(run):
    Path("empty").mkdir()
    empty, pump = json.loads(run(f"diagnose empty machines/pump.csv {FACTS} --json").out)
    assert empty["error"].startswith("has no recordings")
    assert pump["verdict"] == "outer"


def test_only_the_healthy_part_of_a_baseline_is_used(run):
    done = run("diagnose later/normal/1.wav later/outer/1.wav --baseline field --rpm 1480 --bearing 6203 --json")
    normal, outer = json.loads(done.out)
    assert normal["evidence"]["baseline_distance"] < 1
    assert outer["verdict"] == "outer"


def test_a_baseline_takes_its_facts_from_the_manifest(run):
    assert run("diagnose --manifest field.csv --baseline field/normal/1.wav").status == 0


@pytest.mark.parametrize(
    "output", ["--csv manifest.csv", "--csv rig.csv", "--report machines/pump.csv", "--report rig"]
)
def test_an_output_destroys_nothing(run, output):
    before = {path: path.read_bytes() for path in Path().rglob("*.csv")}
    assert run(f"diagnose --manifest manifest.csv {output}").status == 2
    assert before == {path: path.read_bytes() for path in Path().rglob("*.csv")}


def test_odd_names_stay_text(run):
    names = ["[red]", "<b>x", "$a_$", "=1+1", "a\x1b[2Jb"]
    for name in names:
        shutil.copy("machines/fan.wav", f"{name}.wav")
    done = run(f"diagnose {shlex.join(f'{name}.wav' for name in names)} '[/red].wav' {FACTS}")
    assert all(f"  {name}.wav\n" in done.out for name in [*names[:4], r"a\x1b[2Jb"])
    assert done.err == "error: [/red].wav: no such file\n"


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("diagnose", 2, "--manifest"),
        ("diagnose x.wav --bearing 9999", 2, "catalogue"),
        ("diagnose x.wav --bearing 6205 --orders 3,5,2,0.4", 2, "only one"),
        ("diagnose x.wav --rate fast", 2, "--rate"),
        ("diagnose x.wav --csv same --report same", 2, "another use"),
        ("diagnose x.wav --model rig", 1, "not a jfault model"),
        ("diagnose machines/pump.csv --bearing 6205", 1, "--rpm"),
        ("diagnose machines/pump.csv --report manifest.csv/x.html", 1, "cannot write"),
        ("diagnose plant/test/leak.csv", 1, "process table"),
        ("evaluate", 2, "DATA"),
        ("evaluate machines", 1, "label"),
        ("train svm --out m", 2, "ftnn"),
        ("train ftnn --target field --out m", 2, "--source"),
        ("train ftnn --source absent.csv --out m", 1, "absent.csv"),
        ("train ftnn --source absent.csv --out rig", 2, "not a jfault model"),
        (f"{FTNN} --out m --set steps", 2, "NAME=VALUE"),
        (f"{FTNN} --out m --set speed=1", 2, "learning_rate"),
    ],
)
def test_errors_are_plain(run, line, status, cause):
    done = run(line)
    assert done.status == status
    assert cause in done.err
    assert not Path("m").exists()


def test_help_and_version(run):
    assert run("--version").out == f"jfault {jfault.__version__}\n"
    manual = (Path(__file__).parents[1] / "docs" / "commands.md").read_text(encoding="utf-8")
    for command in ("demo", "diagnose", "train", "evaluate"):
        done = run(f"{command} --help")
        assert done.status == 0
        assert all(line.split()[0] in manual for line in done.out.splitlines() if line.startswith("  --"))


def test_evaluate_scores_what_it_can_read_and_warns_plainly(run):
    with open("manifest.csv", "a") as file:
        file.write("absent.wav,inner,,,\nmachines/fan.wav,,,,\n")
    done = run("evaluate manifest.csv --json")
    result = json.loads(done.out)
    assert (done.status, result["balanced_accuracy"], len(result["failures"])) == (1, 1, 1)
    assert done.err.startswith("warning: 1 of 7 files have no label")
    assert "Balanced accuracy 100.0% on 5 recordings, without" in run("evaluate --manifest manifest.csv").out


def test_a_model_is_replaced_only_on_request_and_never_by_a_diverged_one(run):
    assert run(f"{FTNN} --out m").status == 0
    assert run(f"{FTNN} --out m --seed 1").status == 2
    done = run(f"{FTNN} --out m --seed 1 --overwrite --set learning_rate=1e9")
    assert (done.status, jfault.load("m").info["seed"]) == (1, 0)
    assert "diverged at step" in done.err
    assert run(f"{FTNN} --out m --seed 1 --overwrite").status == 0
    assert jfault.load("m").info["seed"] == 1
    assert not Path("m.resume").exists()


def test_an_interrupted_training_resumes_to_the_same_model(run, monkeypatch):
    def save_and_stop(*arguments, **options):
        save(*arguments, **options)
        raise KeyboardInterrupt

    save = checkpoint.save
    with monkeypatch.context() as patch:
        patch.setattr(runner, "CHECKPOINT_SECONDS", -1)
        patch.setattr(runner, "FIRST_STRETCH", 2)
        patch.setattr(checkpoint, "save", save_and_stop)
        assert run(f"{FTNN} --out resumed").status == 130
    assert not Path("resumed").exists()
    Path("resumed.resume", "chunk-" + "0" * 16).mkdir()
    assert "Resuming" in run(f"{FTNN} --out resumed").err
    run(f"{FTNN} --out straight")
    headers = [json.loads(Path(name, checkpoint.HEADER).read_text()) for name in ("resumed", "straight")]
    assert headers[0]["sha256"] == headers[1]["sha256"]
    assert not Path("resumed.resume").exists()


def test_a_class_is_added_to_a_library(run):
    assert run("train fuzzy --target field --out m --no-check").status == 0
    assert run("train fuzzy --init m --target new --out m --overwrite --no-check").status == 0
    assert run("diagnose new/cage/1.wav --model m").out.splitlines()[1].startswith("cage")


def test_a_fault_is_described_later(run):
    lines = Path("plant/descriptions.csv").read_text().splitlines(keepends=True)
    Path("early.csv").write_text("".join(line for line in lines if not line.startswith("warm_coolant")))
    assert run("train fdat --source plant/seen.csv --attributes early.csv --out m --no-check").status == 0
    done = run("train fdat --init m --attributes plant/descriptions.csv --out later-model")
    assert "description alone: coolant_swings, warm_coolant" in done.out
    (result,) = json.loads(run("diagnose plant/source/leak.csv --model later-model --json").out)
    assert (result["verdict"], len(result["rows"])) == ("leak", 300)


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("ending", [">&-", "| true", "--json 2>&1 | true"])
def test_the_report_is_written_though_nobody_reads_the_output(run, ending):
    line = f"{sys.executable} -m jfault diagnose manifest.csv --report r.html {ending}"
    done = subprocess.run(["bash", "-o", "pipefail", "-c", line], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "</html>" in Path("r.html").read_text(encoding="utf-8")


def test_no_escape_or_turn_of_direction_reaches_the_terminal_or_a_table(run):
    name = "a\x1b[2J\u202eb.csv"
    shutil.copy("machines/pump.csv", name)
    done = run(f"diagnose '{name}' 'no {name}' {FACTS} --csv out.csv")
    for text in (done.out, done.err, Path("out.csv").read_text(encoding="utf-8")):
        assert r"a\x1b[2J\u202eb.csv" in text and not {"\x1b", "\u202e"} & set(text)


def test_a_spoilt_compiled_program_is_dropped_in_silence(tmp_path):
    code = "from jfault.training.cache import *; keep_compilations(); import jax; "
    code += "jax.config.update('jax_persistent_cache_min_compile_time_secs', 0); jax.jit(lambda x: x + 1)(1)"
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    environment |= {"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    (entry,) = tmp_path.rglob("jit__lambda*-cache")
    entry.write_bytes(entry.read_bytes()[:20])
    assert not subprocess.run([sys.executable, "-c", code], env=environment, check=True, capture_output=True).stderr
    assert entry.stat().st_size > 20
    assert not subprocess.run([sys.executable, "-c", code], env=environment, check=True, capture_output=True).stderr
