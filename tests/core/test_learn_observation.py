"""What the DAG sees in an attempt: whether a host can be blamed, and which failures are alike."""

import pytest
from core.dags import BUG, DOWN, T, policy_with
from core.nodes import after
from core.stories import DEFAULT, WITH_THE_DAG, ended, lost

from crabwrap.core.learn.observation import (
    EarlierFailure,
    FailedRun,
    Observation,
    observe,
    wants_matches,
)
from crabwrap.testing import (
    exited,
    held,
    killed,
    missing_input,
    out_of_disk,
    out_of_memory,
    out_of_time,
    removed,
    resubmitted,
    succeeded,
)

REPORTING = policy_with(report={"required": True})


def seen(outcome, before=(), policy=DEFAULT, **known):
    return observe(policy, before, outcome, T, **known)


def test_a_success_has_its_place_time_requests_and_uses():
    same = {"time": 500, "wall_s": 20, "host": "a", "site": "N", "work": "fit"}
    outcome = succeeded(work_name="fit.py", memory_mb=100, memory_used_mb=70, disk_mb=9, **same)
    amounts = {"requests": {"memory": 100, "disk": 9}, "uses": {"memory": 70, "runtime": 20}}
    assert seen(outcome) == Observation(node="A", name="fit.py", **same, **amounts)
    assert seen(succeeded()) == Observation(node="A", time=T)


def test_a_missing_report_is_a_failure_if_the_policy_requires_one():
    assert seen(ended(exit_code=0), policy=REPORTING).cause == "no-report"


@pytest.mark.parametrize(
    "outcome, text",
    [
        (exited(3, log=f"Traceback\n{BUG}\n"), f"exit 3: {BUG}"),
        (killed(9), "signal 9"),
        (held(6, reason="No starter"), "held 6: No starter"),
        (succeeded(post_code=4), "POST script exited 4"),
        (held(12, reason="No output", exit_code=1, log=BUG), f"exit 1: {BUG}"),
        (lost(), "lost"),
        (ended(cause="host", host="a", message="No GPU", log=BUG), "No GPU"),
        (ended(cause="host", host="a", log=BUG), BUG),
        (ended(cause="host", host="a"), "a probe failed"),
        (ended(cause="host"), "host"),
    ],
)
def test_a_failure_is_told_in_one_line(outcome, text):
    assert seen(outcome).text == text


@pytest.mark.parametrize(
    "one, other, is_alike",
    [
        ("Bad row 17", "Bad row 4242", True),
        ("Cannot read /data/a", "Cannot read /store/b", True),
        ("Cannot read a.root", "Cannot read b.root", True),
        ("KeyError: 'mu on'", 'KeyError: "tau"', True),
        ("A went wrong", "B went wrong", True),
        ("BAD went wrong", "BBD went wrong", False),
        ("Bad row 17", "Bad column 17", False),
    ],
)
def test_numbers_paths_and_names_do_not_tell_errors_apart(one, other, is_alike):
    first, second = seen(exited(1, log=one)), seen(exited(1, log=other, node="B"))
    assert (first.signature == second.signature) is is_alike


@pytest.mark.parametrize(
    "outcome, is_blameable",
    [
        (exited(1), True),
        (killed(), True),
        (held(6), True),
        (held(1), False),
        (held(6, remove_reason=WITH_THE_DAG[0]), False),
        (missing_input(), False),
        (out_of_memory(), False),
        (removed(), False),
        (lost(), False),
    ],
)
def test_only_some_failures_can_be_a_hosts_fault(outcome, is_blameable):
    assert seen(outcome.replace(host="a")).blameable is is_blameable
    assert seen(outcome).blameable is False


@pytest.mark.parametrize(
    "outcome, is_passing",
    [
        (exited(1, log=DOWN), True),
        (exited(1, log="503 Service UNAVAILABLE"), True),
        (held(13), True),
        (held(12), True),
        (exited(1, log=BUG), False),
        (exited(1, log="TypeError: unexpected keyword argument 'timeout'"), False),
        (missing_input(), False),
    ],
)
def test_some_errors_name_a_fault_that_tends_to_pass(outcome, is_passing):
    assert seen(outcome.replace(host="a")).is_passing is is_passing


@pytest.mark.parametrize("guilty, place", [(["b", "c"], ("b", None)), (["b", "a"], ("a", "N"))])
def test_a_handler_can_blame_another_host_of_a_distributed_job(guilty, place):
    failure = seen(exited(1, host="a", site="N", findings={"guilty_hosts": guilty}))
    assert (failure.host, failure.site) == place


def test_only_reruns_that_failed_on_a_known_host_are_seen():
    reruns = [
        {"host": "a", "site": "N", "wall_s": 5, "failed": True},
        {"host": "b", "failed": True},
        {"host": "evicted", "failed": False},
        {"failed": True},
        "as release 1.0 let a program write",
    ]
    assert seen(ended(exit_code=0, reruns=reruns)).reruns == [
        FailedRun(host="a", site="N", wall_s=5),
        FailedRun(host="b", site=None, wall_s=0),
    ]


def test_a_nodes_earlier_failures_count_from_its_last_resubmit():
    node = after(exited(1)).resubmitted(resubmitted(), 1)
    node = after(out_of_memory(host="a", wall_s=7), exited(1), node=node)
    assert seen(succeeded(), node.entries).earlier == [
        EarlierFailure(signature=None, rule="memory", host="a", wall_s=7, cause="memory"),
        EarlierFailure(signature=None, rule="other", host=None, wall_s=0, cause="exit"),
    ]


def test_at_most_the_latest_twenty_are_kept():
    entries = after(lost(host="old")).entries + after(lost(host="new")).entries * 20
    assert [failure.host for failure in seen(succeeded(), entries).earlier] == ["new"] * 20


def test_an_attempt_that_was_decided_keeps_its_verdict_but_not_what_was_learned():
    outcome = exited(1, host="a", learned={"bad_hosts": ["a"], "excused": True})
    decision = after(outcome).last_attempt.decision
    again = seen(outcome, recorded=decision.replace(rule="old"))
    assert (again.cause, again.rule, again.proof) == ("exit", "old", ())
    assert seen(out_of_memory()).rule == "memory"
    success = after(succeeded()).last_attempt.decision
    assert seen(ended(exit_code=0), policy=REPORTING, recorded=success).cause is None


def test_the_collector_is_asked_only_when_a_request_may_grow_or_a_probe_failed():
    asks = [out_of_memory(), out_of_disk(), ended(cause="host")]
    others = [out_of_time(), exited(1), succeeded()]
    assert [wants_matches(DEFAULT, o) for o in asks + others] == [True] * 3 + [False] * 3
