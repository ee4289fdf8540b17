"""A retry needs room under the policy's budget and under its rule's."""

from core.stories import actions, last, rules

from crabwrap import replay
from crabwrap.testing import exited, resubmitted


def test_a_rules_budget_counts_down_and_then_says_that_it_is_used():
    decisions = replay([exited(1)] * 3, rules({"max_retries": 2}))
    assert [(d.action, d.retries, d.retries_left, d.exhausted) for d in decisions] == [
        ("retry", 1, 1, False),
        ("retry", 2, 0, False),
        ("fail", 2, 0, True),
    ]
    assert decisions[1].reason.endswith(". Retry 2 of 2 by rule r0.")
    assert decisions[2].reason.endswith(". Rule r0 allows 2 retries, all used.")


def test_a_budget_can_be_nothing():
    assert last([exited(1)], rules({"max_retries": 0})).reason.endswith("r0 allows no retry.")
    assert actions([exited(1)], rules({}, max_retries=0)) == ["fail"]
    assert actions([exited(1)], rules({"max_retries": 5}, max_retries=0)) == ["fail"]


def test_a_rule_with_no_budget_has_the_policys():
    assert actions([exited(1)] * 11, rules({})) == ["retry"] * 10 + ["fail"]
    assert "Retry 1 of 3 " in last([exited(1)], rules({}, max_retries=3)).reason


def test_one_cause_cannot_spend_anothers_allowance():
    policy = rules({"exit_codes": [1], "max_retries": 1}, {"exit_codes": [2], "max_retries": 2})
    assert actions([exited(2), exited(1), exited(2), exited(1)], policy) == ["retry"] * 3 + ["fail"]


def test_the_policys_budget_caps_the_rules_and_can_park():
    policy = rules({"max_retries": 5}, max_retries=1, when_exhausted="park")
    first, second = replay([exited(1)] * 2, policy)
    assert (first.action, first.retries_left, second.action) == ("retry", 0, "park")
    assert second.reason.endswith(". The policy allows 1 retry, all used.")


def test_nodes_do_not_share_budgets():
    failures = [exited(1, node=node) for node in "ABAB"]
    assert actions(failures, rules({"max_retries": 1})) == ["retry", "retry", "fail", "fail"]


def test_a_resubmit_renews_budgets_and_keeps_what_was_learned():
    policy = rules({"max_retries": 1, "memory_factor": 2}, max_retries=1)
    failure = exited(1, memory_mb=100)
    decisions = replay([failure, failure, resubmitted(), failure], policy)
    assert [(d.action, d.retries, d.resubmits, d.memory_mb) for d in decisions] == [
        ("retry", 1, 0, 200),
        ("fail", 1, 0, 200),
        ("retry", 1, 1, 400),
    ]


def test_a_hopeless_failure_gets_fewer_retries_and_never_more():
    def retries(budget, fewer, enabled=True, **fields):
        policy = rules(
            {"exit_codes": [1], "max_retries": budget},
            hopeless={"enabled": enabled, "max_retries": fewer},
        )
        return actions([exited(1, learned={"hopeless": 3}, **fields)] * 9, policy).count("retry")

    assert retries(5, fewer=0) == 0
    assert retries(5, fewer=1) == 1
    assert retries(2, fewer=4) == 2
    assert retries(5, fewer=0, enabled=False) == 5
    assert retries(5, fewer=0, own_retries=3) == 3


def test_hopelessness_is_named_only_when_it_took_retries_away():
    failure = exited(1, learned={"hopeless": 3})
    assert last([failure]).reason.endswith(
        ". Other nodes never recovered from this hopeless failure, so the DAG allows no retry."
    )
    policy = rules({"max_retries": 0}, hopeless={"enabled": True})
    assert last([failure], policy).reason.endswith(". Rule r0 allows no retry.")
