"""What PRE and POST tell DAGMan. The exit codes are those of docs/how-it-works.md."""

import pytest
from core.nodes import NEW, after
from core.stories import DEFAULT, last, rules

from crabwrap.core.node import Answer, Pending
from crabwrap.testing import exited, missing_input, removed, resubmitted, succeeded

GO_ON, RETRY, FAIL, ABORT, DEFER, SKIP = 0, 1, 2, 3, 4, 5
SLOW = rules({"delay": 100, "backoff": 2})
ABORTS = exited(7, abort_on=7)


def pre(node, policy=DEFAULT, now=1000, run=1, is_news=False):
    return node.before_job(policy, run, now, is_news)


def test_a_new_node_and_a_retry_with_no_delay_start_at_once():
    assert pre(NEW) is None
    assert pre(after(exited(1))) is None


@pytest.mark.parametrize("outcome, code", [(succeeded(), SKIP), (removed(), FAIL), (ABORTS, ABORT)])
def test_a_node_that_has_ended_never_runs_again(outcome, code):
    node = after(outcome)
    assert pre(node) == Answer(exit_code=code, reason=node.last_attempt.decision.reason)


def test_a_node_that_its_own_pre_skipped_stays_skipped():
    assert pre(NEW.skipped(7)).exit_code == SKIP


def test_an_abort_ends_only_the_run_that_hears_of_it():
    node = after(ABORTS, run=1)
    assert pre(node, run=2).exit_code == FAIL
    assert pre(node, run=2, is_news=True).exit_code == ABORT
    assert pre(after(exited(0, abort_on=0), run=1), run=2).exit_code == SKIP


def test_pre_defers_until_the_delay_is_over():
    node = after(exited(1), policy=SLOW, now=1000)
    waits = Answer(exit_code=DEFER, reason=node.reason, not_before=1100)
    assert pre(node, SLOW, now=1099) == waits
    assert pre(node, SLOW, now=1100) is None


def test_an_edit_of_the_policy_shortens_a_wait_and_never_lengthens_it():
    node = after(exited(1), exited(1), exited(1), policy=SLOW, now=1000)
    assert pre(node, SLOW).not_before == 1400
    assert pre(node, rules({"delay": 10, "backoff": 2})).not_before == 1040
    assert pre(node, rules({"delay": 500})).not_before == 1400
    assert pre(node, rules({})) is None
    assert pre(after(exited(1)), SLOW) is None


def test_the_hooks_draw_the_same_jitter_as_a_replay():
    policy = rules({"delay": 100, "jitter": 0.5})
    node = after(exited(1), policy=policy, now=1000)
    assert pre(node, policy).not_before == 1000 + last([exited(1)], policy).delay_s


def test_a_resubmit_ends_a_wait():
    node = after(exited(1), policy=SLOW).resubmitted(resubmitted(), run=1)
    assert pre(node, SLOW) is None


def test_a_parked_node_waits_with_no_end():
    node = after(missing_input())
    assert pre(node, now=10**6) == Answer(exit_code=DEFER, reason=node.reason)


def test_no_attempt_starts_beside_another():
    answer = pre(NEW.prepared(Pending()))
    assert answer == Answer(exit_code=DEFER, reason="Its last attempt is not over.")


def test_the_nodes_own_script_can_defer():
    node = NEW.deferred(until=1030)
    waits = Answer(exit_code=DEFER, reason="Its own script defers.", not_before=1030)
    assert pre(node, now=1029) == waits
    assert pre(node, now=1030) is None


@pytest.mark.parametrize(
    "outcome, code",
    [
        (succeeded(), GO_ON),
        (exited(1), RETRY),
        (missing_input(), RETRY),  # it then waits in PRE
        (removed(), FAIL),
        (ABORTS, ABORT),
    ],
)
def test_post_gives_the_decision_and_gives_it_again_when_there_is_no_job(outcome, code):
    node = after(outcome)
    assert node.last_attempt.decision.exit_code == code
    assert node.without_job(pre_failed=False) == code


def test_post_never_turns_a_failed_pre_into_a_success():
    assert NEW.without_job(pre_failed=True) == FAIL
    assert after(succeeded()).without_job(pre_failed=True) == FAIL
    assert after(exited(1)).without_job(pre_failed=True) == RETRY


def test_a_repeated_post_finds_the_decision_on_its_own_job():
    node = after(exited(1, job_id="12"), exited(1), exited(2, job_id="120.3"), run=1)
    assert node.decision_on(1, 12).code == 1
    assert node.decision_on(1, "120").code == 2
    assert node.decision_on(1, 1) is None
    assert node.decision_on(2, 12) is None  # another schedd may use the number again
