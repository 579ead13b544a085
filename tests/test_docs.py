"""The manual's examples run: each page's python and sh blocks, in order, beside the files of the demo."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import leaderboard_figure
import manual
import pytest

from jfault.datasets import example_files

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)


def examples(page):
    """The language and code of each block that is meant to run, padded so that an error names its line of the page."""
    text = page.read_text(encoding="utf-8")
    return [
        (found[2], "\n" * text.count("\n", 0, found.start(3)) + re.sub(f"(?m)^{found[1]}", "", found[3]))
        for found in FENCE.finditer(text)
        if found[2] in ("python", "sh")
    ]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs") / "jfault-demo"
    example_files.write(folder)
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, demo, tmp_path, monkeypatch):
    if not shutil.which("bash"):
        pytest.skip("needs bash")
    shutil.copytree(demo, tmp_path / demo.name)
    (tmp_path / "experiments").symlink_to(ROOT / "experiments")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    names = {"__name__": "__main__"}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
        else:
            done = subprocess.run(["bash", "-euo", "pipefail", "-c", code], capture_output=True, text=True)
            assert done.returncode == 0, f"{code.strip()}\n{done.stdout[-2000:]}{done.stderr[-2000:]}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w\- ]", "", h.lower()).replace(" ", "-") for h in headings], (
                f"{path}#{anchor}"
            )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_of_results_are_those_that_are_kept(page):
    text = page.read_text(encoding="utf-8")
    assert manual.filled(text) == text, "run python experiments/manual.py"


def test_the_picture_of_the_leaderboard_shows_the_figures_of_its_table():
    (ax,) = leaderboard_figure.gains(manual.rows_of("leaderboard")).axes
    methods = [label.get_text() for label in ax.get_yticklabels()]
    shown = {
        (methods[place], "no_adaptation" if line.get_markerfacecolor() == "white" else "accuracy"): percent
        for line in ax.lines
        for percent, place in zip(*line.get_data(), strict=True)
    }
    assert len(shown) == 2 * len(methods)
    assert {"matching", "nearest", "skada-ot"} < set(methods)
    for (method, figure), percent in shown.items():
        assert percent == pytest.approx(float(manual.cell("leaderboard", "speed/adi/*", method, figure)), abs=0.06)
