"""What holds for any policy and any history."""

import json
from tempfile import TemporaryDirectory

from hypothesis import given, settings
from hypothesis import strategies as st
from offline import Offline

from crabwrap import Outcome, replay, settle
from crabwrap.core.causes import RESOURCES
from crabwrap.core.decide import MOST_BLAMELESS
from crabwrap.testing import histories, outcomes, policies


def decided(history, policy):
    return zip([line for line in history if isinstance(line, Outcome)], replay(history, policy))


@given(policies(), st.lists(outcomes(successes=False), min_size=1, max_size=4))
@settings(max_examples=50)
def test_attempts_are_bounded(policy, cycle):
    history = (cycle * 150)[:150]
    own = max(outcome.own_retries or 0 for outcome in cycle)
    free = MOST_BLAMELESS + policy.max_refunds + policy.checkpoints.max_continuations
    retries = [decision for decision in replay(history, policy) if decision.action == "retry"]
    assert len([d for d in retries if not d.free]) <= max(policy.max_retries, own)
    assert len(retries) <= max(policy.max_retries, own) + free < 150


@given(policies(), histories())
def test_no_failure_becomes_a_success_without_a_succeed_rule(policy, history):
    for outcome, decision in decided(history, policy):
        signs = (
            outcome.signal,
            outcome.report_code,
            outcome.hold_code,
            outcome.remove_reason,
            outcome.pre_code,
            outcome.post_code,
            outcome.cause,
        )
        is_success = outcome.post_code == 0 or (outcome.exit_code == 0 and not any(signs))
        if decision.action == "succeed" and not is_success:
            assert policy.rule_named(decision.rule).action == "succeed"


@given(policies(), histories(resubmits=False))
def test_a_request_never_shrinks_nor_grows_past_its_limit(policy, history):
    for resource, field, _ in RESOURCES:
        grown = asked = 0
        for outcome, decision in decided(history, policy):
            request, amount = getattr(outcome, field) or 0, getattr(decision, field) or 0
            asked = max(asked, request)
            assert max(request, grown) <= amount <= max(asked, getattr(policy.limits, resource))
            grown = amount if resource in decision.grown else grown


@given(policies(), histories(nodes=("A", "B"), resubmits=False, max_size=12))
@settings(max_examples=30)
def test_replaying_what_the_hooks_recorded_gives_their_decisions(policy, history):
    with TemporaryDirectory() as folder, Offline(folder).inside():
        made = {"A": [], "B": []}
        for outcome in history:
            made[outcome.node].append(settle("state", outcome.replace(job_id=None), policy))
        for node in filter(made.get, made):
            with open(f"state/nodes/{node}.json") as file:
                entries = json.load(file)["history"]
            assert (
                replay([e.get("outcome") or e["resubmit"] for e in entries], policy) == made[node]
            )
