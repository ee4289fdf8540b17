"""The payload cannot tell that the runner is there, and the report says how it ended."""

import json
import os
import signal
import subprocess

import pytest

from crabwrap.core.causes import cause_of

AWKWARD = ["two words", "", "it's", '"', "$HOME", "*", "--help", "-c", "a\nb", "é"]
SHOW_ARGUMENTS = 'for word in "$@"; do printf "[%s]" "$word"; done'


def test_it_keeps_its_arguments_stdin_and_directory(node):
    attempt = node.start(f"{SHOW_ARGUMENTS}; cat; pwd", *AWKWARD, stdin=subprocess.PIPE)
    attempt.process.communicate(b"from stdin\n")
    words = "".join(f"[{word}]" for word in AWKWARD)
    assert (attempt.out, attempt.err) == (f"{words}from stdin\n{attempt.scratch}\n", "")


def test_its_environment_gains_only_the_recorder(node):
    own = {"PYTHONHOME": "/nowhere", "PYTHONPATH": "/x", "odd.name": "a\nb=c", "LC_ALL": "C"}
    attempt = node.run(
        "", env=own, ad='CrabwrapPayload = "/usr/bin/env"\nCrabwrapPayloadSent = false'
    )
    lines = [line for line in attempt.out.splitlines() if not line.startswith("TORCH_")]
    assert lines == "\n".join(f"{k}={v}" for k, v in node.environment.items()).splitlines()


def test_it_gets_no_descriptor_or_signal_setting_of_the_runners(node):
    script = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd"
    bare = subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout
    assert node.run(script).out == bare


@pytest.mark.parametrize(
    ("script", "status", "code"),
    [("true", 0, 0), ("exit 84", 84, 84), ("kill -SEGV $$", -11, 139), ("kill -9 0", -9, 137)],
)
def test_the_job_ends_as_the_payload_did(node, script, status, code):
    attempt = node.run(script)
    assert (attempt.status, attempt.report["exitCode"]) == (status, code)
    assert attempt.facts["cause"] is None


def test_a_payload_that_cannot_start_is_named(node):
    attempt = node.run("#!/bin/sh\r\necho ran\r\n")
    assert attempt.status == 127
    log = attempt.post().log
    assert f"cannot run {attempt.scratch}/job" in log and "CRLF" in log


def test_the_report_has_the_place_the_peaks_and_the_tails(node):
    attempt = node.run("head -c 3145728 /dev/zero >big; seq 9999; echo bad >&2; sleep 4; exit 3")
    facts = attempt.facts
    assert (attempt.report["executed_site"], facts["host"]) == ("Here", "wn1")
    assert facts["stdout_tail"] == attempt.out[-8192:]
    assert 3 <= facts["disk_peak_mb"] < 4 and 1 < facts["memory_peak_mb"] < 50
    assert attempt.post().log.endswith("9999\nbad")


def test_streamed_output_arrives_whole_and_in_order(node):
    script = "seq 50000; echo bad >&2; echo last; exit 1"
    attempt = node.start(script, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    lines = attempt.process.communicate()[0].split()
    assert lines == [*map(str, range(1, 50001)), "bad", "last"]
    assert attempt.facts["stdout_tail"].endswith("bad\nlast\n")


@pytest.mark.parametrize("status", [0, 84, 124])
def test_its_own_report_and_long_code_are_kept(node, status):
    node.policy = {"report": {"path": "logs/report.json"}}
    own = {"exitCode": 8020, "exitMsg": "no file", "executed_site": "T2", "steps": {"a": 1}}
    attempt = node.run(f"echo '{json.dumps(own)}' >report.json; exit {status}")
    assert attempt.status == status
    assert own.items() <= attempt.report.items()
    outcome = attempt.post()
    assert (cause_of(outcome), outcome.code, outcome.message) == ("exit", 8020, "no file")


@pytest.mark.parametrize("written", ['"8020"', "8020.0"])
def test_its_own_code_counts_however_it_is_written(node, written):
    node.policy = {"report": {"path": "report.json"}}
    assert node.run(f"""echo '{{"exitCode": {written}}}' >report.json""").post().code == 8020


def test_an_own_report_that_was_there_before_is_not_this_attempts(node):
    node.policy = {"report": {"path": "report.json"}}
    attempt = node.run("exit 1", files={"report.json": b'{"exitCode": 8020}'})
    assert attempt.post().code == 1


def test_the_runners_report_does_not_stand_in_for_a_required_one(node):
    node.policy = {"report": {"path": "report.json", "required": True}}
    assert cause_of(node.run("echo '{' >report.json").post(), report_required=True) == "no-report"


def test_a_missing_output_is_excused_only_after_a_failure(node):
    listed = 'TransferOutput = "made,never,../outside"'
    failed = node.run("touch made; exit 3", ad=listed)
    assert (failed.scratch / "never").is_socket()
    assert not os.path.lexists(failed.scratch.parent / "outside")
    assert "never" in failed.post().findings["missing_outputs"]
    assert not os.path.lexists(node.run("touch made", ad=listed).scratch / "never")


def test_a_payload_may_empty_the_scratch_folder(node):
    node.policy = {"checkpoints": {"enabled": True}}
    attempt = node.run("find . -mindepth 1 -delete")
    assert (attempt.status, attempt.report["exitCode"], attempt.err) == (0, 0, "")


def test_htcondors_sigterm_is_passed_on(node):
    attempt = node.start("trap 'echo saved; exit 7' TERM; touch ready; sleep 30 & wait")
    attempt.wait_for("ready")
    attempt.process.send_signal(signal.SIGTERM)
    assert (attempt.finish().status, attempt.out) == (7, "saved\n")


def test_with_no_python_the_payload_runs_bare(node, worker_python):
    worker_python("/no/python")
    node.policy = {"checkpoints": {"enabled": True}}
    commit = 'mkdir "$CRABWRAP_CHECKPOINTS/1" && "$CRABWRAP_COMMIT" 1'
    attempt = node.run(f"{SHOW_ARGUMENTS}; {commit} && exit 5", *AWKWARD)
    assert attempt.out == "".join(f"[{word}]" for word in AWKWARD)
    assert "runs without the runner" in attempt.err
    outcome = attempt.post()
    assert (outcome.exit_code, outcome.findings, outcome.checkpointed) == (5, {}, None)


def test_everything_runs_on_python_36(node, python36):
    node.policy = {
        "runner": {"silence": 6, "probes": ["scratch"], "probes_after_failure": ["paths"]},
        "probes": {"paths": ["/"]},
        "checkpoints": {"enabled": True},
    }
    script = f"""readlink /proc/$PPID/exe; {SHOW_ARGUMENTS}
        [ -z "$CRABWRAP_RESTART" ] || exec cat "$CRABWRAP_RESTART/é"
        cd "$CRABWRAP_CHECKPOINTS"; mkdir 1; echo state >1/é; "$CRABWRAP_COMMIT" 1; sleep 30"""
    first = node.run(script, "é", machine="PREEMPT = MemoryUsage > Memory")
    assert first.out == f"{python36}\n[é]"
    assert [probe["verdict"] for probe in first.facts["probes"].values()] == ["OK", "OK"]
    outcome = first.post()
    assert (outcome.cause, outcome.checkpointed) == ("hang", True)
    assert node.run(script).out == f"{python36}\nstate\n"


def test_python_36_can_import_every_module(node, python36):
    attempt = node.run("true")
    program = """import pkgutil, sys
sys.path.insert(0, sys.argv[1])
import crabwrap_worker as package
for module in pkgutil.walk_packages(package.__path__, "crabwrap_worker."):
    print(__import__(module.name) and module.name)"""
    done = subprocess.run(
        [python36, "-I", "-S", "-c", program, attempt.process.args[0]],
        capture_output=True,
        text=True,
    )
    assert done.stderr == ""
    assert "crabwrap_worker.probes.judges.dcgm" in done.stdout.split()
