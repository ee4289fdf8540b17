import pytest
from analysis.made import HOSTILE, Log, as_text, crabwrap, json_lines, write_state
from hypothesis import given, settings

from crabwrap import replay
from crabwrap.analysis.changes import Comparison
from crabwrap.analysis.replay import Replayer
from crabwrap.testing import (
    exited,
    histories,
    out_of_memory,
    policies,
    resubmitted,
    succeeded,
)

HOUR = {"wall_s": 3600, "cpus": 2}
PAST = [
    *[exited(1, node="bug", **HOUR)] * 3,
    *[exited(75, node="flaky", **HOUR), succeeded(node="flaky", **HOUR)],
    *[out_of_memory("2GB", node="big"), succeeded(node="big", memory_mb=4096)],
    succeeded(node="fine"),
]


@pytest.fixture
def dag(tmp_path):
    return write_state(tmp_path / "my.dag", PAST)


def changed(dag, *flags):
    lines = json_lines("replay", dag, "--changed", "--json", *flags)
    return [(one["node"], one["attempt"], one["was"]["action"], one["action"]) for one in lines]


def test_its_own_policy_changes_nothing(dag):
    assert crabwrap("replay", dag, "--changed").stdout == "0 of 8 decisions would change.\n"


def test_nor_does_it_once_the_decisions_are_stripped(dag):
    assert changed(dag) == []
    stripped = crabwrap("history", dag).stdout
    assert crabwrap("replay", "-", "--changed", "--json", stdin=stripped).stdout == ""


def test_fewer_retries_save_runs_and_lose_a_success(dag):
    edit = ("--set", "rule.other.max_retries=0")
    assert changed(dag, *edit) == [
        ("bug", 1, "retry", "fail"),
        ("bug", 2, "retry", "unreached"),
        ("bug", 3, "fail", "unreached"),
        ("flaky", 1, "retry", "fail"),
        ("flaky", 2, "succeed", "unreached"),
    ]
    told = crabwrap("replay", dag, "--changed", *edit).stdout
    assert "Runs saved: 3 (6 core-hours)\nSuccesses lost: 1 (flaky)\n" in told


def test_more_retries_change_only_the_last_decision_and_history_cannot_tell(dag):
    edit = ("--set", "rule.other.max_retries=5")
    assert changed(dag, *edit) == [("bug", 3, "fail", "retry")]
    told = crabwrap("replay", dag, "--changed", *edit).stdout
    assert "History cannot tell:\n  - whether 1 retry that never ran would have worked" in told


def test_another_factor_changes_only_the_request(dag):
    told = crabwrap("replay", dag, "--changed", "--set", "rule.memory.memory_factor=3").stdout
    assert told.startswith("big, attempt 1: memory 4 GB -> 6 GB.")
    assert "1 of 8 decisions" in told
    assert "how 1 retry would have ended with another request" in told


def test_a_node_that_would_be_called_done_earlier_is_not_lost(dag):
    told = crabwrap("replay", dag, "--changed", "--set", "rule.other.action=succeed").stdout
    assert "Successes lost: 0\nFailures that would count as successes: 2\n" in told


def test_a_dag_is_replayed_under_its_last_policy_as_that_now_stands(tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text('version = 1\n[[rule]]\nname = "all"\nmax_retries = 1\n')
    dag = write_state(tmp_path / "my.dag", [exited(1), exited(1)], policy)
    assert changed(dag) == []
    policy.write_text('version = 1\n[[rule]]\nname = "all"\nmax_retries = 2\n')
    assert changed(dag) == [("A", 2, "fail", "retry")]


def test_a_plain_run_is_compared_with_what_happened():
    log = Log()
    for job in range(1, 7):
        log.run(job, "A", int(job < 6))
    told = crabwrap("replay", "-", "--changed", stdin=log.text).stdout
    assert told.startswith("A, attempt 3: retry -> fail.")
    assert "Runs saved: 3 (60 core-seconds)\nSuccesses lost: 1 (A)" in told
    assert "since none is recorded" in told


def test_against_another_policy():
    past = as_text([*[exited(8028, wall_s=3600)] * 4, succeeded(wall_s=3600)])
    told = crabwrap("replay", "-", "--policy", "crab", "--against", "default", stdin=past).stdout
    assert "Runs added: 2 (2 core-hours)\nSuccesses lost: 0\nSuccesses gained: 1\n" in told


def test_one_decision_for_each_outcome_and_none_for_a_resubmit():
    past = [*[exited(1)] * 4, resubmitted(), succeeded()]
    printed = json_lines("replay", "-", "--json", stdin=as_text(past))
    assert [one["action"] for one in printed] == ["retry", "retry", "fail", "unreached", "succeed"]
    assert printed == [decision.to_json() for decision in replay(past, "default")]


def test_the_seed_moves_the_jitter():
    line = '{"node": "A", "hold_code": 12}'
    delays = [
        json_lines("replay", "-", "--json", "--seed", seed, stdin=line)[0]["delay_s"]
        for seed in (0, 0, 1)
    ]
    assert delays[0] == delays[1] != delays[2]


@pytest.mark.parametrize("flags", [(), ("--changed",)])
def test_a_hostile_name_is_text(flags):
    past = as_text([*[exited(1, node=HOSTILE)] * 3, succeeded(node=HOSTILE)])
    told = crabwrap("replay", "-", *flags, stdin=past).stdout
    assert "\\x1b[2J" in told
    assert "\x1b" not in told


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(histories(nodes="AB"), policies(), policies())
def test_the_runs_saved_are_the_difference_of_two_replays(history, old, new):
    entries = [("", line, None) for line in history]
    assert list(Comparison().changes(entries, Replayer(old), Replayer(old))) == []
    totals = Comparison()
    list(totals.changes(entries, Replayer(new), Replayer(old)))
    before, after = (sum(d.action != "unreached" for d in replay(history, p)) for p in (old, new))
    assert totals.runs_saved == before - after
