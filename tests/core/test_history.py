"""What a node's past leaves for its next attempt, and what a resubmit does to that."""

from core.stories import rules

from crabwrap.core.decide import decide
from crabwrap.core.history import Charge, History
from crabwrap.core.outcome import Resubmit
from crabwrap.testing import exited, resubmitted, succeeded

POLICY = rules(
    {"exit_codes": [2], "disk_factor": 2},
    {"exit_codes": [9], "action": "fail"},
    {"memory_factor": 2, "change_host": True, "change_site": True},
)


def past(*lines):
    history = History()
    for line in lines:
        if isinstance(line, Resubmit):
            history = history.renewed(line)
        else:
            history = history.after(line, decide(POLICY, history, line))
    return history


def test_a_failure_is_charged_with_its_rule_place_and_time():
    history = past(exited(2), resubmitted(), exited(1, host="a", site="N", time=50))
    assert history.charges == [Charge(attempt=1, rule="r2", host="a", site="N", time=50)]
    assert (history.attempts, history.first_attempt, history.retries) == (2, 1, 1)


def test_a_success_ends_the_history_and_is_not_charged():
    history = past(exited(1), succeeded())
    assert (history.attempts, len(history.charges), history.stopped) == (2, 1, "succeed")


def test_attempts_that_the_policy_would_not_have_made_leave_no_trace():
    assert past(exited(9), exited(1), succeeded()) == past(exited(9))


def test_only_raised_requests_are_kept():
    asked = {"memory_mb": 100, "disk_mb": 10, "runtime_s": 60}
    assert past(exited(1, **asked)).requests == {"memory": 200}
    assert past(exited(1, **asked), exited(2, **asked)).requests == {"memory": 200, "disk": 20}


def test_a_persons_value_replaces_a_raised_request_even_when_it_is_smaller():
    history = past(exited(1, memory_mb=4000), exited(2, disk_mb=10), resubmitted(memory=500))
    assert (history.requests, history.fixed) == ({"memory": 500, "disk": 20}, ["memory"])


def test_a_persons_values_last_until_others_are_given():
    first = resubmitted(runtime="1h", cpus=4, priority=5)
    history = past(first, resubmitted(disk="1GB"), resubmitted())
    assert history.requests == {"runtime": 3600, "disk": 1024}
    assert history.fixed == ["disk", "runtime"]
    assert (history.cpus, history.priority, history.resubmits) == (4, 5, 3)
    history = past(first, resubmitted(cpus=2, priority=0))
    assert (history.cpus, history.priority) == (2, 0)


def test_denied_sites_add_up_across_resubmits_until_one_is_allowed():
    lines = [resubmitted(deny_sites=["N"]), exited(9), resubmitted(deny_sites=["S"]), exited(9)]
    assert past(*lines, resubmitted()).deny_sites == ["N", "S"]
    assert past(*lines, resubmitted(deny_sites=["N"])).deny_sites == ["S", "N"]
    assert past(*lines, resubmitted(allow_sites=["N"])).deny_sites == ["S"]


def test_allowed_sites_last_until_they_are_replaced_or_denied():
    first = resubmitted(allow_sites=["N", "S"])
    assert past(first, resubmitted()).allow_sites == ["N", "S"]
    assert past(first, resubmitted(allow_sites=["W"])).allow_sites == ["W"]
    assert past(first, resubmitted(deny_sites=["N"])).allow_sites == ["S"]


def test_a_resubmit_goes_on_avoiding_all_but_the_sites_that_it_allows():
    failures = [exited(1, host="a", site="N"), exited(1, host="b", site="S")]
    changes = past(*failures, resubmitted(allow_sites=["N"])).changes
    assert (changes.avoid_hosts, changes.avoid_sites) == (["a", "b"], ["S"])
