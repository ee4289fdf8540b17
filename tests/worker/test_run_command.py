"""`crabwrap run`, and the payloads in docs/runner.md."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "runner.md"


@pytest.fixture
def run(tmp_path):
    def run(*words, **how):
        command = [sys.executable, "-m", "crabwrap", "run", *words]
        how = {"input": "", "capture_output": True, "text": True, "timeout": 60, **how}
        return subprocess.run(command, cwd=tmp_path, **how)

    return run


def test_the_payload_is_as_it_would_be_alone(run, tmp_path):
    done = run("sh", "-c", 'cat; echo "$0"; echo bad >&2; exit 9', "--help", input="in\n")
    assert (done.returncode, done.stdout, done.stderr) == (9, "in\n--help\n", "bad\n")
    assert run("--", "sh", "-c", "kill -SEGV $$").returncode == -11
    assert run("no-such-program").returncode == 127


def test_the_report_and_its_evidence(run, tmp_path):
    script = 'echo dump >"${TORCH_FR_DUMP_TEMP_FILE}0"; echo begun; sleep 30'
    done = run("--silence", "4s", "--report", "report.json", "sh", "-c", script)
    facts = json.loads((tmp_path / "report.json").read_text())["runner"]
    assert (done.returncode, facts["cause"], facts["stdout_tail"]) == (124, "hang", "begun\n")
    assert Path(facts["dumps"], "rank_0").read_text() == "dump\n"


def test_a_policy_gives_the_other_settings(run, tmp_path):
    (tmp_path / "p.toml").write_text(
        'version = 1\n[runner]\nenabled = true\nprobes = ["paths"]\n[probes]\npaths = ["/no/cvmfs"]'
    )
    done = run("--policy", "p.toml", "echo", "ran")
    assert (done.returncode, done.stdout) == (124, "")
    assert "/no/cvmfs" in done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--memory lots", "--memory"),
        ("--runtime 0", "above zero"),
        ("--probe scrach", "scratch"),
        ("--report no/such/report.json", "cannot be written"),
        ("--local-checkpoints fast", "Add --checkpoints"),
        ("--checkpoints results", "not crabwrap's"),
    ],
)
def test_bad_options_run_and_remove_nothing(run, tmp_path, options, message):
    (tmp_path / "results/2024").mkdir(parents=True)
    done = run(*options.split(), "echo", "ran")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr and "Traceback" not in done.stderr
    assert (tmp_path / "results/2024").exists()


@pytest.mark.parametrize(
    ("name", "program", "limit"),
    [("count.sh", "sh", "--runtime=2s"), ("count.py", sys.executable, "--silence=4s")],
)
def test_the_documented_payloads_resume(run, tmp_path, name, program, limit):
    [source] = re.findall(rf"```\w+\n(#![^\n]*\n# {name}.*?)```", PAGE.read_text(), re.S)
    # count.py saves within the grace, of which a short runtime leaves too little. So it stalls.
    stall = "while step == 3 and not stopping: time.sleep(0.05)"
    (tmp_path / name).write_text(source.replace("time.sleep(0.2)", stall))
    command = (limit, "--checkpoints", "saved", program, name)
    runs = [run(*command)]
    while runs[-1].returncode == 124 and len(runs) < 30:
        runs.append(run(*command))
    assert len(runs) > 1
    assert runs[-1].returncode == 0
    assert runs[-1].stdout.endswith("total 55\n")
    assert "step 1\n" not in runs[-1].stdout
