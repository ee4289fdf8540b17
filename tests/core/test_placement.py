"""Where a retry should not go. Avoiding never leaves a job no machine."""

import pytest
from core.dags import machine, matching
from core.nodes import after
from core.stories import last, rules

from crabwrap.core.decision import Decision
from crabwrap.core.history import History
from crabwrap.core.placement import Avoid, PoolSeen, to_avoid
from crabwrap.core.pool import Matches
from crabwrap.testing import exited

SMALL, LARGE = PoolSeen(), PoolSeen(is_large=True)
THREE = matching(machine("a", "N"), machine("b", "N"), machine("c", "S"))


def avoiding(hosts="", sites="", memory_mb=None, disk_mb=None, **history):
    changes = Decision(node="A", action="retry", memory_mb=memory_mb, disk_mb=disk_mb)
    return History(changes=changes.replace(avoid_hosts=hosts, avoid_sites=sites), **history)


def numbered(hosts, site=None):
    return [machine(f"wn{n}.site7.org", site) for n in range(hosts)]


@pytest.mark.parametrize(
    "hosts, sites, kept",
    [
        ("ab", "", ("ab", "")),
        ("a", "N", ("a", "N")),
        ("abc", "", ("bc", "")),
        ("xabc", "", ("bc", "")),
        ("", "NS", ("", "S")),
        ("c", "N", ("c", "")),
        ("abc", "N", ("bc", "")),
        ("cab", "N", ("ab", "N")),
    ],
)
def test_a_retry_never_avoids_its_last_machine(hosts, sites, kept):
    avoid = to_avoid(avoiding(hosts, sites), THREE, (), SMALL)
    assert avoid == Avoid(hosts=list(kept[0]), sites=list(kept[1]))


@pytest.mark.parametrize(
    "history, barred",
    [
        ({}, ["b"]),
        ({}, ["S"]),
        ({"deny_sites": ["S"]}, []),
        ({"allow_sites": ["N"]}, []),
        ({"memory_mb": 2001}, []),
        ({"disk_mb": 3001}, []),
    ],
)
def test_a_machine_that_it_cannot_use_is_no_way_out(history, barred):
    two = matching(machine("a", "N"), machine("b", "S", 2000, 3000))
    assert not to_avoid(avoiding("a", **history), two, barred, SMALL)
    usable = avoiding("a", memory_mb=2000, disk_mb=3000, allow_sites=["S"])
    assert to_avoid(usable, two, (), SMALL) == Avoid(hosts=["a"])


def test_with_no_usable_machine_it_avoids_nothing():
    assert not to_avoid(avoiding("a", "N", memory_mb=9000), THREE, (), SMALL)


@pytest.mark.parametrize("failed_on, kept", [("ab", ["a", "b"]), ("aba", [])])
def test_with_no_collector_it_stops_avoiding_once_it_has_had_to_go_back(failed_on, kept):
    node = after(*(exited(1, host=host) for host in failed_on), policy=rules({"change_host": True}))
    assert to_avoid(node.history, None, (), SMALL) == Avoid(hosts=kept)


def test_failing_twice_on_a_host_that_it_never_avoided_shows_nothing():
    policy = rules({"exit_codes": [1], "change_host": True}, {})
    node = after(exited(2, host="a"), exited(2, host="a"), exited(1, host="b"), policy=policy)
    assert to_avoid(node.history, None, (), SMALL) == Avoid(hosts=["b"])


def test_with_no_collector_it_avoids_single_hosts_until_the_pool_is_seen_to_be_large():
    assert to_avoid(avoiding(["wn1"]), None, (), SMALL) == Avoid(hosts=["wn1"])


def test_with_no_collector_it_does_not_avoid_the_only_site_seen():
    assert to_avoid(avoiding("", "NS"), None, (), PoolSeen(only_site="N")) == Avoid(sites=["S"])


def test_after_failures_on_two_hosts_of_a_site_the_next_try_leaves_it():
    def avoided(host, site):
        return last([exited(1, host="a", site="N"), exited(1, host=host, site=site)]).avoid_sites

    assert [avoided("b", "N"), avoided("a", "N"), avoided("b", "S")] == [["N"], [], []]


@pytest.mark.parametrize(
    "hosts, avoid",
    [(32, Avoid(hosts=["wn13.site7.org"], sites=["W"])), (33, Avoid(endings="3", sites=["W"]))],
)
def test_in_a_pool_of_over_32_hosts_it_avoids_all_that_end_in_the_same_digit(hosts, avoid):
    history = avoiding(["wn13.site7.org"], "W")
    assert to_avoid(history, matching(*numbered(hosts)), (), SMALL) == avoid


@pytest.mark.parametrize(
    "hosts, endings",
    [
        (["a19b.x1.org", "b0", "c9", "d5"], "059"),
        (["a1", "a2", "a3", "a4"], ""),
        (["a1", "aX"], ""),
    ],
)
def test_up_to_three_digits_and_only_if_every_host_has_one(hosts, endings):
    avoid = to_avoid(avoiding(hosts), None, (), LARGE)
    assert avoid == (Avoid(endings=endings) if endings else Avoid(hosts=hosts))


@pytest.mark.parametrize("alike, endings", [(20, "1"), (21, "")])
def test_and_not_if_that_would_cost_it_most_of_its_machines(alike, endings):
    machines = [machine(f"a{n}1") for n in range(alike)] + [machine(f"b{n}2") for n in range(20)]
    pool = matching(machine("x1"), *machines, *numbered(10, "W"))
    assert to_avoid(avoiding(["x1"], "W"), pool, (), SMALL).endings == endings


def test_it_covers_its_hosts_sites_and_endings():
    avoid = Avoid(hosts=["a"], sites=["N"], endings="37")
    places = [("a", None), ("b", "N"), ("wn17.x1", None), ("wn71.x3", "S"), ("b", None)]
    assert [avoid.covers(*place) for place in places] == [True, True, True, False, False]
    assert all([Avoid(hosts=["a"]), Avoid(sites=["N"]), Avoid(endings="3")])


@pytest.mark.parametrize("hosts, step_s", [(36, 60), (37, 300)])
def test_its_end_is_rounded_coarsely_only_while_many_machines_are_left(hosts, step_s):
    pool = matching(*numbered(hosts), machine("wn8", "W"))
    assert to_avoid(avoiding(["wn3"], "W"), pool, (), SMALL).step_s(120) == step_s


def test_the_step_is_at_least_a_second():
    assert Avoid().step_s(0) == 1


def test_a_machine_fits_a_request_up_to_its_size_and_any_fits_none():
    small, large = machine("a", None, 0, 0), machine("b", None, 100, 200)
    pool = matching(small, large)
    assert pool.fitting(None, None) == [small, large]
    assert [pool.fitting(*asked) for asked in ((100, 200), (101, 0), (0, 201))] == [[large], [], []]


def test_a_list_of_machines_is_whole_if_it_has_every_host():
    slots = [machine("a"), machine("a"), machine("b")]
    assert [Matches(machines=slots, count=n).is_whole for n in (2, 3)] == [True, False]
