import json
import os
import pty
import subprocess
import sys
import time

import pytest
from analysis.made import HOSTILE, crabwrap, write_state

from crabwrap.testing import exited, held, out_of_memory, resubmitted, succeeded


@pytest.fixture
def explain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(lines, *flags, **options):
        write_state("my.dag", lines, **options)
        return crabwrap("explain", "my.dag", lines[0].node, *flags).stdout

    return run


def test_the_story_of_a_node(explain):
    told = explain(
        [
            out_of_memory("3GB", job_id="7.0", host="wn-a", site="SiteA", log_note="Not returned."),
            exited(1, report_code=None, host="wn-b", log="first\nKeyError: 'x'\n"),
            resubmitted("8GB", deny_sites=["SiteB"]),
            succeeded(report_code=None, memory_mb=8192, memory_used_mb=5120),
        ]
    )
    assert [" ".join(line.split()) for line in told.splitlines() if line] == [
        "A: 3 attempts, 1 resubmit",
        "Attempt 1: memory, job 7.0, on wn-a (SiteA)",
        "memory asked for 2 GB, used 3 GB",
        "evidence hold 34:102: Job has gone over cgroup memory limit.",
        "log (Not returned.)",
        "rule memory",
        "decision retry: The job ran out of memory (asked for 2 GB, used 3 GB)."
        " Retry 1 of 10 by rule memory, with 6 GB of memory.",
        "budget 9 retries left",
        "changed memory 2 GB -> 6 GB",
        "Attempt 2: exit, on wn-b",
        "evidence exit code 1",
        "log first",
        "KeyError: 'x'",
        "rule other",
        "decision retry: The job exited with code 1. Retry 1 of 2 by rule other, away from wn-b.",
        "budget 1 retry left",
        "changed avoids wn-b",
        "Resubmitted, with memory 8 GB; deny sites SiteB",
        "Attempt 3: success",
        "memory asked for 8 GB, used 5 GB",
        "evidence exit code 0",
        "The node succeeded.",
    ]


def test_json_has_each_attempts_own_log(explain):
    told = json.loads(
        explain([exited(1, log="one"), resubmitted(), exited(2, log="two")], "--json")
    )
    assert told["node"] == "A"
    assert [(one["outcome"]["log"], one["decision"]["code"]) for one in told["attempts"]] == [
        ("one", 1),
        ("two", 2),
    ]


def test_findings_that_are_words_are_shown(explain):
    findings = {"bad_file": "/store/a.root", "guilty_hosts": ["n1", "n2"], "raw": {"deep": 1}}
    told = explain([exited(1, findings=findings)])
    assert "bad file: /store/a.root\n" in told
    assert "guilty hosts: n1, n2\n" in told
    assert "deep" not in told


def test_a_long_log_is_cut_and_says_how_to_see_it(explain):
    lines = [exited(1, log="\n".join(f"line {n}." for n in range(30)))]
    assert "(20 lines more with --lines 30)" in explain(lines)
    assert "line 19." not in explain(lines)
    assert "line 0." in explain(lines, "--lines", 30)


def test_it_says_what_the_node_waits_for(explain):
    assert "waits for its delay, until" in explain([held(12)], now=time.time())
    assert "waits for DAGMan" in explain([held(12)], now=time.time() - 3600)
    assert "crabwrap resubmit my.dag 'a;b'" in explain([exited(1, node="a;b")] * 3)


def test_a_node_with_no_attempt_and_one_that_does_not_exist(explain, tmp_path):
    explain([succeeded()])
    (tmp_path / "my.dag").write_text("JOB A a.sub\nJOB fit_17 a.sub\n")
    assert json.loads(crabwrap("explain", "my.dag", "fit_17", "--json").stdout)["attempts"] == []
    assert "Did you mean fit_17?" in crabwrap("explain", "my.dag", "FIT17", code=2).stderr


def test_a_damaged_file_is_named(explain, tmp_path):
    explain([succeeded()])
    (tmp_path / "my.dag.crabwrap/nodes/A.json").write_text('{"version": 1}')
    assert "A.json is damaged" in crabwrap("explain", "my.dag", "A", code=2).stderr


def on_a_terminal(**environment):
    ours, theirs = pty.openpty()
    kept = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    command = [sys.executable, "-m", "crabwrap", "explain", "my.dag", "A"]
    subprocess.run(command, stdout=theirs, env={**kept, "TERM": "xterm", **environment}, check=True)
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb", buffering=0) as end:
        end.write(b"\0")
        shown = b""
        while not shown.endswith(b"\0"):
            shown += screen.read(65536)
    return shown.decode()


def test_hostile_text_is_text_on_a_terminal_and_no_color_is_respected(explain):
    explain([held(3, 0, HOSTILE, log=HOSTILE, host=HOSTILE, findings={HOSTILE: HOSTILE})])
    coloured, plain = on_a_terminal(), on_a_terminal(NO_COLOR="1")
    assert "\x1b[1m" in coloured
    assert "\x1b[2J" not in coloured
    assert "\x1b" not in plain
    assert "\\x1b[2J\\x1b]0;title\\x07[bold red]rich[/] <script>" in plain
