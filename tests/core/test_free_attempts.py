"""Attempts that spend no budget, and the bound on each kind."""

import pytest
from core.stories import WITH_THE_DAG, actions, last, lost, rules

from crabwrap import replay
from crabwrap.core.causes import OUT_OF_PATIENCE
from crabwrap.testing import exited, out_of_memory, out_of_time, removed, resubmitted

NO_RETRIES = rules({}, max_retries=0)
ONE_RETRY = rules({"max_retries": 1})
ON_BAD_HOST = exited(1, host="bad", learned={"bad_hosts": ["bad"], "excused": True})
BLAMELESS = [lost(), *map(removed, WITH_THE_DAG)]


@pytest.mark.parametrize("outcome", BLAMELESS)
def test_an_attempt_that_was_lost_or_removed_with_the_dag_spends_nothing(outcome):
    free, first, second = replay([outcome, exited(1), exited(1)], ONE_RETRY)
    assert (free.action, free.free, free.retries, free.rule) == ("retry", "blameless", 0, None)
    assert free.reason.endswith(". It runs again, and spends no budget.")
    assert (first.action, first.retries, second.action) == ("retry", 1, "fail")


def test_twenty_of_those_are_free_for_each_resubmit():
    attempts = [*BLAMELESS * 5, lost()]
    twenty = ["retry"] * 20 + ["fail"]
    assert actions([*attempts, resubmitted(), *attempts], NO_RETRIES) == twenty * 2


def test_the_next_is_a_failure_like_any_other():
    decision = last([lost()] * 21, ONE_RETRY)
    assert (decision.action, decision.free, decision.retries) == ("retry", None, 1)


def test_a_job_that_nowhere_else_would_run_stops_avoiding():
    policy = rules({"change_host": True, "change_site": True})
    failure = exited(1, host="a", site="N")
    kept, dropped = replay([failure, lost(), removed(OUT_OF_PATIENCE)], policy)[1:]
    assert (kept.avoid_hosts, kept.avoid_sites) == (["a"], ["N"])
    assert (dropped.avoid_hosts, dropped.avoid_sites, dropped.free) == ([], [], "blameless")


def test_going_on_from_a_checkpoint_is_free_up_to_its_bound():
    policy = rules(checkpoints={"max_continuations": 3})
    attempts = [out_of_time(checkpointed=True)] * 4
    decisions = replay([*attempts, resubmitted(), *attempts], policy)
    expected = [("retry", "checkpoint")] * 3 + [("fail", None)]
    assert [(d.action, d.free) for d in decisions] == expected * 2
    assert decisions[0].reason.endswith(
        ". It goes on from its new checkpoint, and spends no budget."
    )


def test_only_running_out_of_time_after_progress_is_a_continuation():
    assert last([out_of_time()]).free is last([out_of_memory(checkpointed=True)]).free is None


def test_a_failure_on_a_bad_host_is_free_even_with_no_rule():
    decision = last([ON_BAD_HOST], rules())
    assert (decision.action, decision.free, decision.retries) == ("retry", "host", 0)
    assert decision.reason == (
        "The host is bad. It runs again, and spends no budget: the host is at fault."
    )
    at_bad_site = exited(1, site="N", learned={"bad_sites": ["N"], "excused": True})
    assert last([at_bad_site]).free == "host"


def test_a_rule_that_says_fail_is_obeyed_on_a_bad_host_too():
    assert actions([ON_BAD_HOST], rules({"action": "fail"})) == ["fail"]


def test_a_failure_that_no_host_can_cause_is_not_excused():
    assert last([out_of_memory(host="bad", learned={"bad_hosts": ["bad"]})]).free is None


def test_a_failure_in_an_outage_is_free():
    learned = {"outage_from": 100, "excused": True}
    decision = last([exited(1, time=150, learned=learned)])
    assert decision.free == "outage"
    assert decision.reason.endswith("spends no budget: its siblings are failing too.")
    assert last([exited(1, learned=learned)]).free is None


def test_an_outage_gives_back_just_the_failures_within_it():
    earlier = [exited(1, time=time) for time in (99, 100, 200, 201, None)]
    later = exited(1, time=300, learned={"outage_from": 100, "outage_until": 200})
    decision = last([*earlier, later], rules({}))
    assert (decision.refunded, decision.retries, decision.free) == ([1, 2], 4, None)
    assert decision.reason.endswith(" Retry 4 of 10 by rule r0. 2 earlier retries given back.")


def test_a_retry_is_given_back_once():
    knows = exited(1, host="good", learned={"bad_sites": ["N"]})
    decisions = replay([exited(1, site="N"), knows, knows], ONE_RETRY)
    assert [(d.action, list(d.refunded), d.retries) for d in decisions] == [
        ("retry", [], 1),
        ("retry", [0], 1),
        ("fail", [], 1),
    ]
    assert decisions[1].reason.endswith("r0. 1 earlier retry given back.")
    assert decisions[2].reason.endswith("all used.")


def test_max_refunds_bounds_free_and_given_back_attempts_together():
    policy = rules({}, max_refunds=3)
    decisions = replay([exited(1, host="bad")] * 4 + [ON_BAD_HOST] * 2, policy)
    assert [(d.free, d.refunded, d.retries) for d in decisions[4:]] == [
        ("host", [0, 1], 2),
        (None, [], 3),
    ]


def test_refunds_add_up_until_a_resubmit():
    policy, knows = rules({}, max_refunds=3), exited(1, learned={"bad_hosts": ["bad"]})
    attempts = [ON_BAD_HOST, exited(1, host="bad"), knows, ON_BAD_HOST, ON_BAD_HOST]
    decisions = replay([*attempts, resubmitted(), *attempts], policy)
    assert [d.free for d in decisions] == ["host", None, None, "host", None] * 2


def test_no_mix_of_free_attempts_outlasts_dagmans_own_retry_count():
    policy = rules({}, checkpoints={"max_continuations": 100}, max_retries=900)
    attempts = [out_of_time(checkpointed=True)] * 100 + [exited(1)] * 900
    decisions = replay([exited(1), resubmitted(), *attempts], policy)
    assert [d.action for d in decisions[-2:]] == ["retry", "fail"]
    assert decisions[-1].reason.endswith(". It stops after 1000 attempts.")
