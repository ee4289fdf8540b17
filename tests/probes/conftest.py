import os

import pytest

from crabwrap.worker.probes import process, run_packs


@pytest.fixture
def tool(tmp_path, monkeypatch):
    """Writes stand-in tools, and hides the host's own. `tool.calls()` lists how they were run."""
    folder, calls = tmp_path / "bin", tmp_path / "calls"
    folder.mkdir()
    calls.touch()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("ROCR_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(process, "TOOL_DIRS", ())

    def write(name, script):
        note = f'echo "${{CUDA_VISIBLE_DEVICES:+[$CUDA_VISIBLE_DEVICES] }}{name} $*" >> {calls}'
        (folder / name).write_text(f"#!/bin/sh\nPATH=$PATH:{os.defpath}\n{note}\n{script}\n")
        (folder / name).chmod(0o755)

    write.calls = lambda word="": [line for line in calls.read_text().splitlines() if word in line]
    return write


@pytest.fixture
def slot(tmp_path):
    (tmp_path / "scratch").mkdir()
    scratch = str(tmp_path / "scratch")
    return {"scratch": scratch, "cpus": 1, "memory_mb": 100, "disk_mb": 8.0, "gpus": []}


@pytest.fixture
def probe(tmp_path):
    """Runs one pack, and adds its `steps` by name to the summary."""

    def run(pack, slot=None, thorough=False, **options):
        summary = run_packs([pack], options, slot, str(tmp_path / "out"), thorough)
        return {**summary, "steps": {step["name"]: step for step in summary["packs"][0]["steps"]}}

    return run
