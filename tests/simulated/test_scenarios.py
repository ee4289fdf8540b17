"""A quick, seeded few of `scripts/bench scenarios`."""

from dataclasses import replace

import pytest

from bench.scenarios import GAINS, SETTINGS, Comparison, compare
from bench.simulator.engine import Tally, Way
from bench.simulator.named import NAMED, drawn
from bench.simulator.ways import Wrapped, simulate
from bench.simulator.world import Hosts, Program, Scenario

QUICK = [
    "4 of 24 need 700 MB, on 1 GB hosts",
    "100 fail on an import",
    "100 broken, then 30 of another program",
    "silent failures, in two programs",
    "5 buggy of 15, on one special host",
    "an outage of 25 s, on one host",
    "an outage of 5 minutes",
    "a vague outage of 15 minutes, from the start",
    "a vague outage of 40 minutes, from the start, of flaky jobs",
    "a tenth always time out",
    "a layer fails 80% of its nodes",
]


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("name", QUICK)
def test_a_named_scenario_keeps_the_promise(name, setting):
    found = compare(NAMED[name], setting, range(1))
    assert not found.falls_short, found
    assert not found.wrapped.wronged


def test_quick_failures_delay_no_short_stage():
    found = compare(NAMED["30 short stages, where most nodes fail once"], "no RETRY", range(1))
    assert found.wrapped.seconds <= 1.1 * found.plain.seconds


def test_a_broken_layer_on_uneven_hosts_still_saves_most_retries():
    world = Scenario([Program(nodes=300, broken=1, fails_after=1200)], [Hosts(100)], uneven=0.5)
    found = compare(world, "no RETRY", range(1))
    assert found.wrapped.wasted_hours <= found.plain.wasted_hours / 2


@pytest.mark.parametrize("number", range(8))
def test_a_random_scenario_keeps_the_promise(number):
    found = compare(drawn(number), list(SETTINGS)[number % 2], range(1))
    assert not found.falls_short, found


@pytest.mark.parametrize("name", GAINS)
def test_a_gain_stays(name):
    found = compare(NAMED[name], "no RETRY", range(1))
    assert GAINS[name][1](found), found


def test_a_black_hole_that_opens_late_is_no_outage():
    found = compare(NAMED["a black hole from the second hour"], "no RETRY", range(2, 3))
    assert found.wrapped.finished == found.nodes


def test_where_nothing_is_learned_both_ways_have_the_same_luck():
    world = NAMED["evictions"]
    plain, wrapped = simulate(world, Way(3), 7), simulate(world, Wrapped(3), 7)
    assert plain.wasted_runs == wrapped.wasted_runs > 50
    assert plain.wasted_hours == pytest.approx(wrapped.wasted_hours)


PLAIN = Tally(finished=1000, seconds=1000, last_finish=500)


@pytest.mark.parametrize(
    "wrapped, verdict",
    [
        ({"finished": 998, "seconds": 1400}, "kept"),
        ({"finished": 997}, "FEWER NODES"),
        ({"seconds": 1401}, "SLOWER"),
        ({"seconds": 9999, "finished": 1003}, "finishes more"),
        ({"seconds": 9999, "waited_out": True}, "waits out"),
        ({"seconds": 99999, "waited_out": True}, "SLOWER"),
        ({"never_ends": True}, "NEVER ENDS"),
    ],
)
def test_the_verdict(wrapped, verdict):
    assert Comparison(1003, PLAIN, replace(PLAIN, **wrapped), None, True).verdict == verdict


@pytest.mark.parametrize("last_finish, verdict", [(850, "kept"), (851, "SLOWER")])
def test_where_plain_never_ends_the_last_finished_node_gives_the_time(last_finish, verdict):
    wrapped = replace(PLAIN, seconds=9999, last_finish=last_finish)
    assert (
        Comparison(1000, replace(PLAIN, never_ends=True), wrapped, None, False).verdict == verdict
    )


def test_a_wait_with_no_outage_is_told_apart():
    wrapped = replace(PLAIN, seconds=9999, waited_out=True)
    assert Comparison(1000, PLAIN, wrapped, None, False).verdict == "waits in vain"
