"""Rare turns in a node's life, each of which once gave a wrong answer."""

from crabwrap import load_policy, replay
from crabwrap.core.node import Node
from crabwrap.testing import missing_input, removed, resubmitted


def test_a_node_that_was_parked_too_long_needs_a_new_run():
    policy = load_policy("default", ["limits.park=1h"])
    parked = Node(name="A").decided(policy, missing_input(), now=1, run=1)
    assert parked.resubmitted(resubmitted(), 1).was_parked
    node = parked.caught_up(policy, 0, 1, now=4000)
    for _ in range(2):
        node = node.resubmitted(resubmitted(), 1)
        assert node.awaits_run_after(1) and not node.was_parked


def test_a_nodes_name_in_dagmans_remove_reason_is_no_cause():
    outcome = removed().replace(remove_reason="Node Error: DAG node fit_memory reached its limit")
    assert replay([outcome], "default")[0].cause == "removed"


def test_a_bare_cause_is_worded_without_a_code():
    (decision,) = replay([{"node": "A", "cause": "signal"}], "default")
    assert decision.reason.startswith("The job was killed. ")
