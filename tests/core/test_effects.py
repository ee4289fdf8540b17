"""What a rule changes for the next attempt: its requests, its place and its start."""

import pytest
from core.stories import actions, last, lost, rules

from crabwrap import replay
from crabwrap.testing import exited, out_of_disk, out_of_memory, out_of_time

DOUBLE = rules({"memory_factor": 2, "disk_factor": 2, "runtime_factor": 2})
MOVE = rules({"change_host": True, "change_site": True})


def delays(policy, times=4):
    return [decision.delay_s for decision in replay([exited(1)] * times, policy)]


@pytest.mark.parametrize(
    "asked, used, then", [(2000, None, 2600), (2000, 500, 2600), (2000, 3001, 3902), (None, 10, 13)]
)
def test_a_request_grows_from_the_larger_of_asked_and_used(asked, used, then):
    failure = exited(1, memory_mb=asked, memory_used_mb=used, disk_mb=50, disk_used_mb=70)
    decision = last([failure], rules({"memory_factor": 1.3}))
    assert (decision.memory_mb, decision.disk_mb, decision.grown) == (then, 50, ["memory"])


def test_nothing_grows_from_nothing_and_no_runtime_is_made_up():
    decision = last([exited(1, wall_s=100)], DOUBLE)
    assert (decision.memory_mb, decision.disk_mb, decision.runtime_s) == (None, None, None)
    assert not decision.grown


def test_a_raised_request_lasts_until_the_submit_file_asks_for_more():
    history = [exited(1, memory_mb=100), lost(memory_mb=100), lost(), lost(memory_mb=500)]
    assert [d.memory_mb for d in replay(history, DOUBLE)] == [200, 200, 200, 500]


@pytest.mark.parametrize(
    "short, resource, field, below, limit, amount",
    [
        (out_of_memory, "memory", "memory_mb", "20GB", "32 GB", 32 * 1024),
        (out_of_disk, "disk", "disk_mb", "150GB", "200 GB", 200 * 1024),
        (out_of_time, "runtime", "runtime_s", "2d", "3d", 72 * 3600),
    ],
)
def test_a_job_that_runs_out_at_the_limit_fails_at_once(
    short, resource, field, below, limit, amount
):
    grown, stopped = replay([short(requested=below), short(requested=limit)], DOUBLE)
    assert getattr(grown, field) == amount
    assert (stopped.action, stopped.retries) == ("fail", 1)
    assert stopped.reason.endswith(f". It cannot get more: limits.{resource} is {limit}.")


def test_a_limit_never_lowers_a_request_nor_stops_another_failures_retry():
    for asked in (32 * 1024, 64 * 1024):
        decision = last([exited(1, memory_mb=asked)], DOUBLE)
        assert (decision.action, decision.memory_mb, list(decision.grown)) == ("retry", asked, [])


def test_a_rule_that_raises_nothing_is_not_stopped_by_the_limit():
    assert actions([out_of_memory(requested="32GB")], rules({"change_host": True})) == ["retry"]


def test_a_job_that_set_no_request_is_not_at_the_limit():
    assert actions([out_of_time(requested=None)]) == ["retry"]


def test_hosts_and_sites_are_avoided_only_where_the_rule_says():
    def avoided(failure, **rule):
        decision = last([failure], rules(rule))
        return decision.avoid_hosts, decision.avoid_sites

    failure = exited(1, host="a", site="N")
    assert avoided(failure) == ([], [])
    assert avoided(failure, change_host=True) == (["a"], [])
    assert avoided(failure, change_site=True) == ([], ["N"])
    assert avoided(exited(1), change_host=True, change_site=True) == ([], [])


def test_avoided_places_add_up_with_the_newest_last():
    decision = last([exited(1, host=host, site=host.upper()) for host in "abca"], MOVE)
    assert (decision.avoid_hosts, decision.avoid_sites) == (["b", "c", "a"], ["B", "C", "A"])


def test_a_handler_can_name_the_hosts_to_avoid():
    def avoided(guilty):
        return last([exited(1, host="a", findings={"guilty_hosts": guilty})], MOVE).avoid_hosts

    assert avoided(["b", 7]) == ["b", "7"]
    assert avoided([]) == avoided("b") == ["a"]
    many = [f"h{n}" for n in range(150)]
    assert avoided(many) == many[50:]


def test_delays_back_off_to_their_cap():
    assert delays(rules({"delay": "10s", "backoff": 3}, limits={"delay": "1m"})) == [10, 30, 60, 60]
    assert delays(rules({"delay": 1, "backoff": 1.5}), 5) == [1, 1.5, 2.25, 3.375, 5.062]


def test_a_whole_delay_is_stored_as_a_whole_number():
    assert repr(delays(rules({"delay": 10, "backoff": 2}), 2)) == "[10, 20]"


def test_a_backoff_too_large_for_a_float_is_the_cap():
    assert delays(rules({"delay": 1, "backoff": 100}, max_retries=160), 160)[-1] == 6 * 3600


def test_the_policys_delay_is_for_rules_that_give_none():
    assert delays(rules({}, delay=30)) == [30] * 4
    assert delays(rules({"delay": 0}, delay=30)) == delays(rules({})) == [0] * 4


def test_each_rule_backs_off_by_its_own_count():
    policy = rules({"exit_codes": [1], "delay": 10, "backoff": 2}, {"delay": 7, "backoff": 2})
    assert [d.delay_s for d in replay([exited(1), exited(2)] * 2, policy)] == [10, 7, 20, 14]


def test_jitter_only_adds_and_is_seeded_by_node_and_attempt():
    policy = rules({"delay": 100, "jitter": 0.5})
    failures = [exited(1, node=f"n{n}") for n in range(50)]
    spread = [d.delay_s for d in replay(failures, policy)]
    assert 100 <= min(spread) < 110 < 140 < max(spread) <= 150
    assert spread == [d.delay_s for d in replay(failures, policy)]
    assert spread != [d.delay_s for d in replay(failures, policy, seed=1)]
    assert len(set(delays(policy))) == 4


def test_the_reason_lists_every_change():
    rule = {"memory_factor": 2, "runtime_factor": 2, "change_host": True, "change_site": True}
    failure = exited(1, memory_mb=1024, runtime_s=3600, host="a", site="N")
    decision = last([failure], rules({**rule, "delay": 90}))
    assert decision.grown == ["memory", "runtime"]
    assert decision.reason == (
        "The job exited with code 1. Retry 1 of 10 by rule r0, with 2 GB of memory,"
        " with 2h of runtime, away from a and N, after 1m30s."
    )
