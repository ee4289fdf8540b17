"""A node's own RETRY, UNLESS-EXIT and ABORT-DAG-ON keep their meaning."""

import pytest
from core.stories import actions, ended, last, rules

from crabwrap.core.decide import backstop, decide
from crabwrap.core.history import History
from crabwrap.testing import exited, killed, succeeded


def retries(policy, own):
    return actions([exited(1, own_retries=own)] * 14, policy).count("retry")


def test_retry_is_the_catch_alls_budget_and_raises_the_policys():
    policy = rules({"max_retries": 2})
    assert [retries(policy, own) for own in (None, 0, 1, 12)] == [2, 0, 1, 12]
    reason = last([exited(1, own_retries=1)] * 2, policy).reason
    assert reason.endswith(". The node's own RETRY allows 1 retry, all used.")


def test_retry_applies_where_no_rule_matches():
    assert [retries(rules(), own) for own in (None, 0, 3)] == [0, 0, 3]
    assert last([exited(1, own_retries=3)], rules()).rule == "RETRY"


def test_a_rule_with_a_condition_keeps_its_own_budget():
    assert retries(rules({"exit_codes": [1], "max_retries": 2}), own=12) == 2
    assert [retries(rules({"exit_codes": [1]}), own) for own in (1, 12)] == [10, 12]


def test_dagmans_retry_count_leaves_room_above_the_nodes_own():
    assert [backstop(own) for own in (None, 5, 2000)] == [1000, 1000, 2100]
    late = History(attempts=1500, retries=1500)
    assert decide(rules({}), late, exited(1, own_retries=2000)).action == "retry"


@pytest.mark.parametrize(
    "outcome, seen, unseen",
    [
        (exited(7), 7, 8),
        (exited(8020), 84, 8020),
        (killed(9), -9, 9),
        (exited(7, post_code=1), 1, 7),
        (ended(pre_code=3), 3, 0),
        (exited(7, pre_code=0, job_id="1.0"), 7, 0),
    ],
)
def test_unless_exit_and_abort_see_the_value_that_dagman_saw(outcome, seen, unseen):
    forbidden = last([outcome.replace(unless_exit=seen)])
    assert forbidden.action == "fail"
    assert forbidden.reason.endswith(f". The node's own UNLESS-EXIT {seen} forbids a retry.")
    aborted = last([outcome.replace(abort_on=seen)])
    assert aborted.action == "abort"
    assert aborted.reason == f"The node's own ABORT-DAG-ON {seen} applies."
    assert actions([outcome.replace(unless_exit=unseen, abort_on=unseen)]) == ["retry"]


@pytest.mark.parametrize("outcome", [succeeded(), exited(1, post_code=0), ended(pre_code=0)])
def test_abort_on_0_ends_the_dag_on_a_success(outcome):
    assert actions([outcome.replace(abort_on=0)]) == ["abort"]


def test_a_policys_abort_never_looks_like_a_success():
    policy = rules({"action": "abort"})
    decision = last([exited(1, abort_on=7, abort_return=0)], policy)
    assert decision.action == "fail"
    assert decision.reason.endswith(
        ". The node fails: its own ABORT-DAG-ON would make an abort look like a success."
    )
    assert actions([exited(1, abort_on=7, abort_return=1)], policy) == ["abort"]
    assert actions([exited(1, abort_on=7, abort_return=0)]) == ["retry"]
    assert actions([exited(7, abort_on=7, abort_return=0)]) == ["abort"]
