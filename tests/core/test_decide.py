"""From one outcome to an action, a code and a reason."""

import pytest
from core.stories import DEFAULT, actions, ended, last, rules

from crabwrap import Decision, replay
from crabwrap.testing import (
    exited,
    held,
    missing_input,
    out_of_disk,
    out_of_memory,
    out_of_time,
    removed,
    resubmitted,
    succeeded,
)


def test_the_default_policy():
    assert last([out_of_memory(used="3GB")]).memory_mb == 6144
    assert last([out_of_disk()]).disk_mb == 20480
    assert last([out_of_time()]).runtime_s == 7200
    assert actions([removed()]) == ["fail"]
    assert actions([exited(1)] * 4) == ["retry", "retry", "fail", "unreached"]
    parked = last([missing_input("/data/x.dat")])
    assert parked.action == "park" and "/data/x.dat" in parked.reason
    first, second = replay([held(12, 28, host="a"), held(12, 28, host="b")], DEFAULT)
    assert second.delay_s > first.delay_s >= 60 and second.avoid_hosts == ["a", "b"]


def test_a_success_needs_no_rule_and_reports_the_counts_so_far():
    policy = rules({})
    assert last([exited(1), resubmitted(), exited(1), succeeded()], policy) == Decision(
        node="A",
        action="succeed",
        code=0,
        reason="The job succeeded.",
        retries=1,
        resubmits=1,
        policy=policy.hash,
    )


def test_a_reason_says_what_happened_then_the_rules_message_then_what_was_done():
    decision = last([exited(75)], rules({"max_retries": 4, "message": "Storage is down."}))
    assert (decision.rule, decision.cause, decision.code) == ("r0", "exit", 75)
    assert decision.reason == (
        "The job exited with code 75. Storage is down. Retry 1 of 4 by rule r0."
    )


@pytest.mark.parametrize("action", ["fail", "succeed", "park", "abort"])
def test_a_rule_can_end_the_retries(action):
    first, second = replay([exited(1), succeeded()], rules({"action": action}))
    assert (first.action, first.rule, first.retries, first.exhausted) == (action, "r0", 0, False)
    assert first.reason == f"The job exited with code 1. Rule r0 says to {action}."
    assert (second.action, second.exit_code) == ("unreached", 2)
    assert second.reason == f"This policy would already have stopped ({action})."


def test_a_failure_that_no_rule_matches_fails_the_node():
    decision = last([exited(1)], rules({"exit_codes": [2]}))
    assert (decision.action, decision.rule) == ("fail", None)
    assert decision.reason == "The job exited with code 1. No rule matches, so the node fails."


def test_a_failed_submit_is_final_whatever_the_rules_say():
    decision = last([ended(cause="submit")], rules({"action": "succeed"}))
    assert decision.action == "fail"
    assert decision.reason == "The job could not be submitted. DAGMan cannot retry that."


def test_exit_0_with_no_report_fails_only_where_one_is_required():
    strict = rules(report={"path": "report.json", "required": True})
    assert actions([ended(exit_code=0)], rules()) == ["succeed"]
    assert actions([ended(exit_code=0)], strict) == ["fail"]


def test_set_code_beats_a_handlers_code_which_beats_the_jobs():
    found = exited(1, findings={"code": 8028})
    assert last([found], rules({"set_code": 50660})).code == 50660
    assert last([found], rules({})).code == last([found], rules()).code == 8028


@pytest.mark.parametrize("finding", [0, True, "8028", None])
def test_a_handlers_code_must_be_a_failing_number(finding):
    assert last([exited(3, findings={"code": finding})]).code == 3


def test_a_request_that_came_from_siblings_is_told_of():
    reason = last([exited(1, learned={"sized": True})]).reason
    assert reason.endswith("rule other. Its request came from what its siblings needed.")


def test_the_breaker_can_end_the_dag_but_not_over_a_success():
    tripped = exited(1, learned={"breaker": "abort"})
    decision = last([tripped])
    assert decision.action == "abort"
    assert decision.reason.endswith(". Most recent nodes failed, so the breaker ends the DAG.")
    assert actions([tripped], rules({"action": "succeed"})) == ["succeed"]


def test_a_stored_decision_has_every_documented_field():
    decision = Decision(node="A", action="retry", avoid_hosts=("a",))
    assert decision.to_json() == {
        "node": "A", "action": "retry", "rule": None, "cause": None, "code": None, "reason": "",
        "retries": 0, "resubmits": 0, "delay_s": 0, "memory_mb": None, "disk_mb": None,
        "runtime_s": None, "avoid_hosts": ["a"], "avoid_sites": [], "grown": [],
        "retries_left": None, "exhausted": False, "free": None, "refunded": [], "policy": "",
        "ladder": None,
    }  # fmt: skip
    assert vars(decision.in_full()) == decision.to_json()
