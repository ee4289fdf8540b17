"""How a node is started again: by name, with the whole DAG, or behind crabwrap's back."""

from core.nodes import NEW, after
from core.stories import DEFAULT, rules

from crabwrap.core.node import Pending, Renewal
from crabwrap.core.outcome import Resubmit
from crabwrap.testing import exited, missing_input, removed, resubmitted, succeeded

FAILED = after(removed(), now=1000)
PARKED = after(missing_input(), now=1000)
WEEK = 7 * 86400


def again(node, run=1, **overrides):
    return node.resubmitted(resubmitted(**overrides), run)


def test_a_resubmit_keeps_the_past_and_renews_the_budget():
    node = again(after(exited(1), exited(1), exited(1)), run=4, memory="4GB")
    assert node.entries[3:] == [Renewal(resubmit=resubmitted(memory="4GB"), run=4, had_failed=True)]
    assert (node.reason, len(node.attempts), node.last_attempt) == ("Resubmitted.", 3, None)
    decision = after(exited(1), node=node).last_attempt.decision
    assert (decision.action, decision.retries, decision.resubmits) == ("retry", 1, 1)


def test_two_resubmits_with_no_attempt_between_are_one_and_the_later_word_wins():
    node = again(after(exited(1), removed()), memory="4GB", cpus=2, allow_sites=["N"], priority=5)
    node = again(node, memory="8GB", priority=0, allow_sites=[])
    history = node.history
    assert (history.attempts, history.resubmits, history.requests) == (2, 1, {"memory": 8192})
    assert (history.cpus, history.priority, history.allow_sites) == (2, 0, ["N"])


def test_a_node_that_never_ran_takes_amended_resubmits_too():
    assert again(again(NEW, cpus=2), priority=1).entries == [
        Renewal(resubmit=resubmitted(cpus=2, priority=1), run=1)
    ]


def test_an_amended_resubmit_adds_up_denied_sites_until_one_is_allowed():
    node = again(again(FAILED, deny_sites=["N"]), deny_sites=["S"])
    assert node.history.deny_sites == ["N", "S"]
    assert again(node, allow_sites=["N"]).history.deny_sites == ["S"]


def test_a_resubmit_does_not_lose_the_attempt_that_is_running():
    assert again(NEW.prepared(Pending(token="abc"))).pending == Pending(token="abc")


def test_a_job_that_ran_without_pre_counts_as_a_resubmit():
    node = after(succeeded()).reopened(run=2, now=2000)
    assert (node.entries[-1].resubmit, node.entries[-1].run) == (Resubmit(node="A", time=2000), 2)


def test_a_resubmit_of_the_whole_dag_starts_failed_and_parked_nodes_once():
    for stopped in (FAILED, PARKED):
        node = stopped.caught_up(DEFAULT, renewals=3, run=2, now=2000)
        assert (node.state, node.renewals) == ("ready", 3)
        (renewal,) = node.entries[1:]
        assert (renewal.resubmit, renewal.run) == (Resubmit(node="A", time=2000), 2)
        failed = after(removed(), node=node)
        assert failed.caught_up(DEFAULT, renewals=3, run=2, now=3000) is failed


def test_other_nodes_only_note_it_so_that_it_cannot_revive_them_later():
    for node in (NEW, after(exited(1)), after(succeeded())):
        assert node.caught_up(DEFAULT, renewals=1, run=2, now=2000) == node.replace(renewals=1)


def test_a_running_attempt_is_settled_before_the_resubmit_is_taken_in():
    started = NEW.prepared(Pending())
    assert started.caught_up(DEFAULT, renewals=1, run=2, now=2000) is started


def test_a_parked_node_fails_when_nobody_comes():
    assert PARKED.caught_up(DEFAULT, 0, run=1, now=1000 + WEEK - 1) is PARKED
    node = PARKED.caught_up(DEFAULT, 0, run=1, now=1000 + WEEK)
    assert node.state == "failed"
    assert node.reason == f"{PARKED.reason} Nobody resubmitted it in 7d, so it failed."
    assert PARKED.caught_up(rules(limits={"park": "1m"}), 0, run=1, now=1060).state == "failed"


def test_a_late_resubmit_beats_the_park_limit():
    assert PARKED.caught_up(DEFAULT, 1, run=1, now=1000 + 2 * WEEK).state == "ready"


def test_dagman_still_polls_a_parked_node_but_has_given_up_a_failed_one():
    expired = PARKED.caught_up(DEFAULT, 0, run=1, now=1000 + WEEK)
    assert PARKED.was_parked and again(PARKED).was_parked
    assert not (NEW.was_parked or FAILED.was_parked or expired.was_parked)
    assert again(FAILED, run=1).awaits_run_after(1)
    assert again(after(exited(1), removed()), run=1).awaits_run_after(1)
    assert not again(FAILED, run=1).awaits_run_after(2)
    assert not any(node.awaits_run_after(1) for node in (again(PARKED), again(NEW), FAILED))


def test_the_arrival_of_what_it_was_parked_for_is_a_resubmit():
    node = PARKED.supplied("/dag/in.dat", run=2, now=1500)
    renewal = Renewal(resubmit=Resubmit(node="A", time=1500), run=2, found="/dag/in.dat")
    assert node.entries == [*PARKED.entries, renewal]
    assert (node.state, node.reason) == ("ready", "/dag/in.dat is there.")
