"""Installed outside the checkout, crabwrap runs the demo's DAG with a shipped policy."""

import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.pool
@pytest.mark.minutes
@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.thorough)])
def test_it_runs_the_demo(project, source):
    # The second has a space in its path, which no `#!` line can take.
    copy, venv = project.path / "copy", project.path / ("env" if source == "wheel" else "my env")
    junk = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "docs", "tests")
    shutil.copytree(ROOT, copy, symlinks=True, ignore=junk)
    if source == "wheel":
        project.run(sys.executable, "-m", "build", "-o", "dist", copy)  # by way of the sdist
        (package,) = project.path.glob("dist/*.whl")
    else:
        identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
        for words in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
            project.run("git", *words, cwd="copy")
        package = f"git+file://{copy}"
    project.run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = (sys.executable, "-m", "pip", "--python", venv / "bin/python")
    project.run(*pip, "install", "-q", "--no-compile", package)
    shutil.rmtree(copy)

    shutil.copytree(ROOT / "examples/demo", project.path, dirs_exist_ok=True)
    project.run(
        venv / "bin/crabwrap", "submit", "demo.dag", "--policy", "default", "--wait", code=1
    )
    assert (
        venv.name.replace(" ", "\\_") + "/bin/crabwrap-pre"
        in (project.path / "demo.crab.dag").read_text()
    )
    assert project.status("demo.dag")["counts"]["succeeded"] == 4
    assert project.decisions("hungry", "demo.dag")[0]["cause"] == "memory"
    project.run(venv / "bin/crabwrap", "report", "demo.dag", "-o", "report.html")
