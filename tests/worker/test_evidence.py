"""Probes around the payload, and the Flight Recorder's dumps."""

import os

import pytest

SHOW = "env | grep ^TORCH_"


def variables(attempt):
    return dict(line.split("=", 1) for line in attempt.out.splitlines())


def test_the_recorder_is_on_where_the_user_has_not_spoken(node):
    found = variables(node.run(SHOW))
    assert (found["TORCH_FR_BUFFER_SIZE"], found["TORCH_NCCL_DUMP_ON_TIMEOUT"]) == ("2000", "1")
    own = {"TORCH_NCCL_TRACE_BUFFER_SIZE": "0", "TORCH_FR_DUMP_TEMP_FILE": "mine_"}
    assert variables(node.run(SHOW, env=own)) == {**own, "TORCH_NCCL_DUMP_ON_TIMEOUT": "1"}


def test_dumps_come_back_from_a_failure(node):
    attempt = node.run('for r in 0 1 1.tmp; do echo $r >"$TORCH_FR_DUMP_TEMP_FILE$r"; done; exit 1')
    assert attempt.report["runner"]["dumps"] == "dumps"
    assert attempt.post().findings["dumps"] == attempt.dumps
    assert sorted(os.listdir(attempt.dumps)) == ["rank_0", "rank_1"]


def test_of_the_users_own_place_only_this_attempts_dumps_come_back(node):
    attempt = node.run(
        "echo new >trace_0; ln -s trace_0 trace_2; truncate -s 65M trace_3; exit 1",
        env={"TORCH_FR_DUMP_TEMP_FILE": "trace_"},
        files={"trace_1": b"old"},
    )
    attempt.post()
    assert os.listdir(attempt.dumps) == ["trace_0"]


def test_a_failed_probe_keeps_the_payload_from_starting(node):
    node.policy = {"runner": {"probes": ["paths"]}, "probes": {"paths": ["/no/cvmfs"]}}
    attempt = node.run("echo ran")
    outcome = attempt.post()
    assert (attempt.status, attempt.out, outcome.cause) == (124, "", "host")
    assert "/no/cvmfs" in outcome.message
    assert "summary.json" in os.listdir(outcome.findings["probes"] + "/before")


def test_a_probe_that_cannot_keep_its_logs_still_has_its_say(node):
    check = ["/bin/sh", "-c", "exit 1"]
    node.policy = {
        "runner": {"probes_after_failure": ["own"]},
        "probes": {"commands": {"own": check}},
    }
    assert node.run("rm -r .crabwrap-work; touch .crabwrap-work; exit 1").post().cause == "host"


@pytest.mark.parametrize(("code", "cause"), [(0, None), (3, "host")])
def test_the_longer_probes_run_only_after_a_failure(node, code, cause):
    node.policy = {"runner": {"probes_after_failure": ["paths"]}, "probes": {"paths": ["/no"]}}
    attempt = node.run(f"exit {code}")
    assert (attempt.status, attempt.post().cause) == (code, cause)


def test_missing_tools_blame_no_host(node):
    missing = {"commands": {"own": ["/no/such/tool"]}}
    node.policy = {"runner": {"probes": ["scratch", "own"]}, "probes": missing}
    attempt = node.run("echo ran")
    assert (attempt.out, attempt.facts["probes"]["before"]["verdict"]) == ("ran\n", "PARTIAL")


def test_a_probe_cannot_outlast_the_job(node):
    slow = {"commands": {"own": ["/bin/sleep", "300"]}}
    node.policy = {"runner": {"probes_after_failure": ["own"]}, "probes": slow}
    outcome = node.run("exit 3", ad="AllowedJobDuration = 10").post()
    assert (outcome.cause, outcome.exit_code) == (None, 3)
    assert outcome.findings["probes_after"] == "the probes did not finish"
