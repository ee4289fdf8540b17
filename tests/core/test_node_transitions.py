"""Which event takes a node from which state to which, and what it leaves on the node."""

import pytest
from core.stories import DEFAULT
from hypothesis import given, settings
from hypothesis import strategies as st

from crabwrap import Decision
from crabwrap.core.evidence import Evidence
from crabwrap.core.node import TRANSITIONS, Attempt, Node, Pending
from crabwrap.testing import exited, resubmitted

NEW = Node(name="A")
PENDING = Pending(token="abc", time=5)
EVIDENCE = Evidence(directory="/dag")


def attempt(action, cause="exit", **fields):
    decision = Decision(node="A", action=action, cause=cause, reason=f"To {action}.", **fields)
    return Attempt(outcome=exited(1 if cause else 0), decision=decision, decided=100, run=1)


EVENTS = {
    "prepare": lambda node: node.prepared(PENDING),
    "withdraw": lambda node: node.withdrawn(),
    "gather": lambda node: node.gathered(exited(1), EVIDENCE, {}),
    "succeed": lambda node: node.settled(attempt("succeed", cause=None)),
    "retry": lambda node: node.settled(attempt("retry", delay_s=60)),
    "park": lambda node: node.settled(attempt("park")),
    "fail": lambda node: node.settled(attempt("fail")),
    "skip": lambda node: node.skipped(7),
    "give up": lambda node: node.given_up(),
    "resubmit": lambda node: node.resubmitted(resubmitted(), run=1),
}
# These two are asked for in any state, and do nothing where they do not apply.
CHECKS = {
    "expire": lambda node: node.caught_up(DEFAULT, node.renewals, run=1, now=10**9),
    "reopen": lambda node: node.reopened(run=1, now=200),
}
STARTED = NEW.prepared(PENDING)
IN = {
    "ready": NEW,
    "started": STARTED,
    "waiting": EVENTS["retry"](STARTED),
    "parked": EVENTS["park"](STARTED),
    "failed": EVENTS["fail"](STARTED),
    "succeeded": EVENTS["succeed"](STARTED),
}

# Written out, so that a change to the table has to be made twice. A dash is a refusal.
CHART = """
            ready       started     waiting     parked      failed      succeeded
prepare     started     -           started     -           -           -
withdraw    -           ready       -           -           -           -
gather      started     started     started     -           -           -
succeed     succeeded   succeeded   succeeded   -           -           -
retry       waiting     waiting     waiting     -           -           -
park        parked      parked      parked      -           -           -
fail        failed      failed      failed      -           -           -
skip        succeeded   -           succeeded   -           -           -
resubmit    ready       started     ready       ready       ready       -
expire      -           -           -           failed      -           -
give-up     -           -           failed      -           -           -
reopen      -           -           -           ready       ready       ready
"""
STATES, *ROWS = (line.split() for line in CHART.strip().splitlines())
CELLS = [
    (state, event.replace("-", " "), to) for event, *row in ROWS for state, to in zip(STATES, row)
]
ALLOWED = [cell for cell in CELLS if cell[2] != "-"]
REFUSED = [(state, event) for state, event, to in CELLS if to == "-"]


def test_the_chart_is_the_whole_table():
    table = {(state, *move) for state, moves in TRANSITIONS.items() for move in moves.items()}
    assert table == set(ALLOWED)


@pytest.mark.parametrize("state, event, to", ALLOWED)
def test_an_allowed_event_returns_a_new_node(state, event, to):
    node = IN[state]
    before = repr(node)
    assert node.state == state and node.allows(event)
    assert {**EVENTS, **CHECKS}[event](node).state == to
    assert repr(node) == before


@pytest.mark.parametrize("state, event", REFUSED)
def test_any_other_event_is_refused(state, event):
    node = IN[state]
    assert not node.allows(event)
    if event in CHECKS:
        assert CHECKS[event](node) is node
    else:
        with pytest.raises(RuntimeError, match=f"^A is {state}, and cannot {event}$"):
            EVENTS[event](node)


def test_a_retry_is_recorded_and_waits_out_its_delay():
    failure = attempt("retry", delay_s=60)
    node = STARTED.settled(failure)
    assert (node.entries, node.pending, node.reason) == ([failure], None, "To retry.")
    assert node.not_before == 160
    assert node.prepared(PENDING).not_before is None
    assert STARTED.settled(attempt("retry")).not_before is None


def test_a_node_is_a_scout_for_one_retry():
    scout = STARTED.settled(attempt("retry"), is_scout=True)
    assert scout.is_scout and scout.settled(attempt("retry")).is_scout is False


def test_an_abort_fails_the_node_unless_its_job_succeeded():
    assert STARTED.settled(attempt("abort")).state == "failed"
    assert STARTED.settled(attempt("abort", cause=None)).state == "succeeded"


def test_a_succeed_rule_ends_the_node_as_a_success():
    assert STARTED.settled(attempt("succeed", cause="exit")).state == "succeeded"


def test_an_attempt_that_was_never_submitted_leaves_no_trace():
    assert STARTED.pending == PENDING
    assert STARTED.withdrawn() == NEW


def test_the_outcome_is_kept_while_the_nodes_own_post_runs():
    facts = {"outcome": exited(3), "evidence": EVIDENCE, "known": {"RETURN": "3"}}
    assert STARTED.gathered(**facts).pending == Pending(token="abc", time=5, **facts)
    assert NEW.gathered(**facts).pending == Pending(**facts)


def test_a_skipped_node_says_why_and_has_no_attempt():
    node = NEW.skipped(7)
    assert (node.reason, node.attempts) == ("Its own PRE_SKIP 7 skipped the job.", [])


def test_a_deferring_script_changes_no_state_and_the_next_event_ends_it():
    node = STARTED.deferred(until=50)
    assert node == STARTED.replace(script_due=50)
    assert node.settled(attempt("fail")).script_due is None


@given(st.lists(st.sampled_from([*EVENTS, *CHECKS, "defer", "renew"]), max_size=40))
@settings(max_examples=200)
def test_no_order_of_events_loses_or_doubles_an_attempt(events):
    steps = {
        **EVENTS,
        **CHECKS,
        "defer": lambda node: node.deferred(until=150),
        "renew": lambda node: node.caught_up(DEFAULT, node.renewals + 1, run=1, now=100),
    }
    node, settled = NEW, 0
    for event in events:
        before = node
        if event in EVENTS and (node.state, event) in REFUSED:
            with pytest.raises(RuntimeError):
                steps[event](node)
            continue
        node = steps[event](node)
        settled += event in ("succeed", "retry", "park", "fail")

        assert len(node.attempts) == node.history.attempts == settled
        assert node.attempts[: len(before.attempts)] == before.attempts
        assert (node.pending is not None) == (node.state == "started")
        assert node.not_before is None or node.state == "waiting"
        assert node.renewals >= before.renewals
        assert node.history.resubmits <= settled + 1
        if before.state == "succeeded" and event != "reopen":
            assert node.state == "succeeded"
        if node.state == "succeeded" != before.state:
            assert event in ("succeed", "skip")
        may_start = node.before_job(DEFAULT, run=1, now=1000, is_news=False) is None
        assert may_start == node.allows("prepare")
        if may_start:
            assert node.history.stopped is None


def test_a_retry_that_is_given_up_says_why_and_awaits_nothing():
    node = NEW.settled(attempt("retry")).replace(awaits="a signature").given_up()
    assert (node.state, node.awaits) == ("failed", None)
    assert node.reason.startswith("To retry. The siblings that tried all failed alike")


KNOWN_TO_PRE = {
    "work": "w",
    "work_name": "fit",
    "input_mb": 3,
    "lowerable": ["disk"],
    "pinned": True,
}


def test_an_outcome_gains_what_only_pre_knew():
    outcome = exited(1)
    Pending(asked={"memory": 100, "disk": 200}, **KNOWN_TO_PRE).complete(outcome)
    assert outcome == exited(1).replace(own_memory_mb=100, own_disk_mb=200, **KNOWN_TO_PRE)


def test_what_an_outcome_says_for_itself_stands():
    outcome = exited(1).replace(work="its own", own_memory_mb=50)
    Pending(work="w", asked={"memory": 100}).complete(outcome)
    assert outcome == exited(1).replace(work="its own", own_memory_mb=50)
