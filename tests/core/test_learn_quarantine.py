"""A host or a site is blamed only by work that is seen to do better elsewhere."""

import pytest
from core.dags import BUG, DOWN, OFF, Dag, T, machine, matching, policy_with

from crabwrap.core.learn import door
from crabwrap.core.learn.knowledge import Bar
from crabwrap.core.placement import to_avoid

DAY = 86400


def busy(jobs=8, works=("fit",), **tables):
    """So many jobs of each kind are doing well on other hosts."""
    dag = Dag(**{"breaker": OFF, **tables})
    for work in works:
        dag.beside(times=jobs, work=work, site="S")
    return dag


def with_black_hole(**tables):
    """n1 to n4 have failed on the host `bad`, by T + 40."""
    dag = busy(**tables)
    dag.fails(times=4, host="bad")
    return dag


def failures_to_blame(dag, level="host", most=26, **facts):
    place = {"host": "bad"} if level == "host" else {"site": "N"}
    for count in range(1, most + 1):
        dag.fails(**place, **facts)
        if place[level] in dag.barred(level):
            return count
    return None


def probe_fails(dag, **facts):
    return dag.ends(**{"cause": "host", "host": "bad", "message": "no CVMFS", **facts})


# The evidence.


def test_a_black_hole_is_caught_before_any_job_has_finished():
    why = f"4 nodes failed here, and the same work does better elsewhere: exit 1: {BUG}"
    bar = Bar(why=why, since=T + 40, until=T + 640, works=["fit"])
    assert with_black_hole().known.barred == {"host": {"bad": bar}, "site": {}}


@pytest.mark.parametrize(
    "jobs, failures", [(50, 4), (8, 4), (7, 5), (3, 9), (2, 13), (1, None), (0, None)]
)
def test_the_less_is_seen_elsewhere_the_more_failures_it_takes(jobs, failures):
    assert failures_to_blame(busy(jobs)) == failures


@pytest.mark.parametrize("table, failures", [({"nodes": 6}, 6), ({"nodes": 2}, 2), (OFF, None)])
def test_the_policy_says_how_many_nodes_must_fail(table, failures):
    assert failures_to_blame(busy(50, quarantine=table, hopeless=OFF)) == failures


def test_one_node_is_one_witness():
    dag = busy(50)
    for name in "ABC":
        dag.fails(name, times=2, host="bad")
    assert dag.barred() == []


@pytest.mark.parametrize(
    "peer, failures",
    [
        ({"wall_s": 26}, 4),
        ({"wall_s": 25}, None),
        ({"wall_s": 1, "failed": False}, 4),
        ({"wall_s": 60, "failed": True}, 4),
        ({"wall_s": 59, "failed": True}, None),
        ({"started": T - 2}, 4),
        ({"started": T - 3}, None),
        ({"work": "plot"}, None),
        ({"work": None}, None),
    ],
)
def test_doing_better_is_outlasting_the_failures_since_they_began(peer, failures):
    dag = busy(0)
    dag.beside(times=8, **peer)
    assert failures_to_blame(dag, most=6) == failures


@pytest.mark.parametrize("began, failures", [(T - 2, 4), (T - 3, None)])
def test_only_successes_since_then_count(began, failures):
    dag = busy(0)
    dag.succeeds(times=8, began=began, wall_s=2)
    assert failures_to_blame(dag, most=6) == failures


@pytest.mark.parametrize("failing, failures", [(1, 5), (4, 9), (8, 13)])
def test_the_more_the_kind_fails_elsewhere_the_more_it_takes(failing, failures):
    ended, running = busy(), busy()
    ended.fails(times=failing, began=T, wall_s=0)
    running.beside(times=failing, wall_s=10, failed=True)
    assert failures_to_blame(ended) == failures_to_blame(running) == failures


def test_failures_on_barred_hosts_excuse_no_other():
    dag = busy()
    dag.beside(times=4, host="worse", wall_s=10, failed=True)
    dag.beside(times=4, site="W", wall_s=10, failed=True)
    door.ban(dag.known, "host", "worse", T)
    door.ban(dag.known, "site", "W", T)
    assert failures_to_blame(dag) == 4


def test_failures_on_hosts_that_are_barred_to_another_kind_do():
    dag = busy(works=["fit", "plot"])
    dag.fails(times=4, host="worse", work="plot", wall_s=0)
    dag.beside(times=4, host="worse", wall_s=10, failed=True)
    assert failures_to_blame(dag) == 9


@pytest.mark.parametrize("place", [{"host": "worse"}, {"site": "W"}])
def test_failures_where_the_kind_is_paused_do_not(place):
    dag = Dag(quarantine=OFF)
    dag.succeeds(times=4, site="S", wall_s=0)
    dag.fails(times=16, wall_s=0, **place)
    dag.beside(times=8, wall_s=26)
    dag.policy = policy_with(breaker={"share": 1})
    assert failures_to_blame(dag) == 4


def test_old_jobs_do_not_count_once_the_failures_beside_them_are_forgotten():
    dag = busy(50, hopeless=OFF)
    dag.fails(host="bad")
    dag.fails(times=64)
    assert failures_to_blame(dag) is None


def test_failures_whose_neighbours_are_out_of_sight_do_not_count():
    dag = busy(0)
    dag.beside(times=8, started=T + 20)
    dag.seen_since = T + 20
    assert failures_to_blame(dag) == 6


@pytest.mark.parametrize("slow, failures", [(1, 4), (2, None)])
def test_one_slow_failure_does_not_hide_a_black_hole(slow, failures):
    dag = busy(0, quarantine={"nodes": 4})
    dag.beside(times=20, wall_s=26)
    dag.fails(times=slow, host="bad", wall_s=100)
    assert failures_to_blame(dag, most=4 - slow) == (failures and failures - slow)


@pytest.mark.parametrize("successes, failures", [(1, 5), (9, 6), (99, 10)])
def test_a_host_that_has_run_much_may_be_unlucky_for_longer(successes, failures):
    dag = busy()
    dag.succeeds(times=successes, host="bad", work="plot", wall_s=0)
    assert failures_to_blame(dag) == failures


def test_work_that_has_run_nowhere_else_blames_nobody():
    assert failures_to_blame(busy(50), work="plot") is None


def test_a_success_there_wipes_the_kinds_failures():
    dag = busy(50)
    dag.fails(times=3, host="bad")
    dag.succeeds(host="bad")
    dag.beside(times=50, started=dag.now)
    assert failures_to_blame(dag) == 4


def test_another_kinds_success_does_not():
    dag = busy(50)
    dag.fails(times=3, host="bad")
    dag.succeeds(host="bad", work="plot")
    assert failures_to_blame(dag) == 1


@pytest.mark.parametrize(
    "peer, failures",
    [
        ({"started": T - 3}, 4),
        ({"started": T - 2}, 6),
        ({"started": T + 22}, 8),
        ({"started": T + 23}, 9),
        ({"work": None}, 6),
        ({"work": "plot"}, 4),
        ({"wall_s": 13}, 4),
    ],
)
def test_a_job_that_runs_well_there_speaks_for_the_host(peer, failures):
    dag = busy()
    dag.beside(host="bad", **peer)
    assert failures_to_blame(dag) == failures


def test_a_node_that_then_fails_alike_on_another_host_blames_neither():
    dag = busy(50)
    dag.fails("A", host="bad", site="N")
    dag.fails("A", host="other", site="W")
    assert [place.marks for level in dag.known.places.values() for place in level.values()] == [
        []
    ] * 4
    assert failures_to_blame(dag, began=T) == 4


@pytest.mark.parametrize(
    "first, then, failures",
    [({"wall_s": 59}, {}, 4), ({"wall_s": 60}, {}, 3), ({}, {"log": "No space left"}, 3)],
)
def test_failing_far_faster_or_in_other_words_is_another_failure(first, then, failures):
    dag = busy(50)
    dag.fails("A", **first)
    dag.fails("A", host="bad", began=T, **then)
    assert failures_to_blame(dag, began=T) == failures


def test_a_quarantine_is_lifted_when_its_witnesses_fail_everywhere():
    dag = with_black_hole()
    dag.fails("n1")
    dag.fails("n2")
    assert dag.barred() == ["bad"]
    dag.fails("n3")
    assert (dag.barred(), dag.known.places["host"]["bad"].strikes) == ([], 0)


def test_the_hosts_other_failures_still_stand_in_a_row():
    dag = Dag()
    dag.fails(times=3, host="a")
    dag.fails("n1", times=2)
    assert dag.known.places["host"]["a"].in_a_row == 2
    dag.fails("n2")
    dag.fails("n3")
    assert dag.known.places["host"]["a"].in_a_row == 0


def test_a_ban_is_not():
    dag = busy()
    dag.fails("A", host="bad")
    door.ban(dag.known, "host", "bad", T)
    dag.fails("A")
    assert dag.barred() == ["bad"]


def test_failing_again_on_a_second_bad_host_clears_nobody():
    dag = with_black_hole()
    door.ban(dag.known, "host", "worse", T)
    door.ban(dag.known, "site", "W", T)
    for name in ("n1", "n2"):
        dag.fails(name, host="worse")
    dag.fails("n3", site="W")
    assert len(dag.known.places["host"]["bad"].marks) == 4


def test_no_host_is_blamed_for_running_out_of_memory():
    dag = busy(50)
    dag.runs_out(times=8, host="bad")
    assert failures_to_blame(dag, began=T) == 4


def test_runs_that_failed_and_started_again_in_the_queue_are_witnesses():
    dag, reruns = busy(), [{"host": "bad", "site": "N", "wall_s": 10, "failed": True}]
    dag.now += 10
    dag.succeeds(times=3, reruns=reruns, wall_s=0)
    dag.runs_out(reruns=reruns, wall_s=0)
    assert dag.known.barred["host"]["bad"].why.endswith("elsewhere: they failed, and ran again")
    assert [(m.began, m.wall_s, m.host) for m in dag.known.places["site"]["N"].marks] == [
        (T, 10, "bad")
    ]
    assert dag.known.places["host"]["bad"].failures == 4


def test_each_places_record_counts_its_runs_and_failures():
    dag = Dag()
    dag.succeeds(times=2, host="a", site="N")
    dag.fails(times=2, host="a", site="N")
    dag.fails(host="b", site="N")
    dag.fails(host=None)
    assert {
        name: (place.site, place.runs, place.failures)
        for level in dag.known.places.values()
        for name, place in level.items()
    } == {"a": ("N", 4, 2), "b": ("N", 1, 1), "N": ("N", 5, 3)}


# Sites.


def test_a_site_is_blamed_on_stronger_evidence():
    dag = busy()
    assert (failures_to_blame(dag, "site"), dag.barred("site"), dag.barred()) == (7, ["N"], [])
    assert [dag.is_closed("new", site) for site in ("N", "S")] == [True, False]
    assert dag.fails(site="N").free == "host"
    assert dag.fails("n1").refunded == [0]
    assert dag.nodes["n1"].last_attempt.outcome.learned == {"bad_sites": ["N"]}


def test_its_hosts_are_the_witnesses():
    dag = busy(50, quarantine={"nodes": 4})
    for host in "abc" * 3:
        dag.fails(host=host, site="N")
    assert failures_to_blame(dag, "site") == 1


def test_hosts_of_a_barred_site_are_not_barred_as_well():
    dag = busy(50)
    failures_to_blame(dag, "site")
    assert failures_to_blame(dag, site="N", most=6) is None


def test_sites_can_be_left_alone():
    assert failures_to_blame(busy(50, quarantine={"sites": False}), "site") is None


# Probes.


@pytest.mark.parametrize(
    "other", [lambda dag: dag.succeeds(), lambda dag: dag.beside()], ids=["ended", "running"]
)
def test_a_failed_probe_is_proof_by_itself_and_closes_the_host_to_all(other):
    dag = Dag(hopeless=OFF, breaker=OFF)
    other(dag)
    assert probe_fails(dag).free == "host"
    assert dag.known.barred["host"] == {
        "bad": Bar(why="no CVMFS", since=dag.now, until=dag.now + 600)
    }
    assert dag.is_closed("bad", work="plot")


@pytest.mark.parametrize(
    "others, barred",
    [([], []), ([machine("banned")], []), ([machine("x", "W")], []), ([machine("good")], ["bad"])],
)
def test_but_only_if_the_job_has_another_host_to_go_to(others, barred):
    dag = Dag()
    dag.matches, dag.has_collector = matching(machine("bad"), *others), True
    door.ban(dag.known, "host", "banned", T)
    door.ban(dag.known, "site", "W", T)
    probe_fails(dag)
    assert dag.barred() == ["banned", *barred]


@pytest.mark.parametrize("has_collector, barred", [(True, ["bad"]), (False, [])])
def test_a_pool_that_the_collector_cannot_list_has_other_hosts(has_collector, barred):
    dag = Dag()
    dag.has_collector = has_collector
    probe_fails(dag)
    assert dag.barred() == barred


def test_further_probes_do_not_prolong_the_quarantine():
    dag = busy()
    probe_fails(dag)
    probe_fails(dag)
    assert dag.known.barred["host"]["bad"].until == T + 610


def test_at_most_five_hundred_hosts_are_quarantined_besides_the_bans():
    dag = busy(1, hopeless=OFF)
    door.ban(dag.known, "host", "banned", T)
    for n in range(499):
        dag.known.barred["host"][f"x{n}"] = Bar(why="", since=T, until=T + DAY)
    probe_fails(dag, host="last")
    probe_fails(dag, host="too many")
    assert dag.barred()[-2:] == ["x498", "last"]


# What a quarantine does.


def test_only_the_kinds_that_failed_there_keep_off():
    dag = with_black_hole()
    assert dag.is_closed("bad")
    assert not dag.is_closed("good")
    assert not dag.is_closed("bad", work="plot")
    dag.succeeds(host="bad", work="plot")
    assert dag.fails(host="bad", work="plot").free is None


def test_all_keep_off_once_it_has_failed_three_kinds():
    dag, works = busy(50, works="abc"), []
    for work in "abc":
        dag.fails(times=4, host="bad", work=work, began=T)
        works.append(dag.known.barred["host"]["bad"].works)
    assert works == [["a"], ["a", "b"], []]
    assert dag.known.places["host"]["bad"].strikes == 1


def test_failures_of_several_kinds_in_a_row_add_up():
    dag = busy(50, works="ab")
    for work in "abab":
        dag.fails(host="bad", work=work)
    assert dag.known.barred["host"]["bad"].works == ["a", "b"]


def test_a_success_of_any_kind_ends_the_row():
    dag = busy(50, works="ab")
    dag.fails(host="bad", work="a")
    dag.succeeds(host="bad", work="c")
    for work in "bab":
        dag.fails(host="bad", work=work, began=T)
    assert dag.barred() == []
    dag.fails(host="bad", work="a")
    assert dag.barred() == ["bad"]


def test_failures_there_are_given_back():
    dag = with_black_hole()
    assert dag.nodes["n4"].last_attempt.decision.free == "host"
    assert dag.nodes["n4"].last_attempt.outcome.learned == {"bad_hosts": ["bad"], "excused": True}
    later = dag.fails("n1", log="Another error")
    assert (later.free, later.refunded, later.retries) == (None, [0], 1)


def test_so_are_failures_on_a_host_that_a_person_bans_later():
    dag = Dag()
    dag.fails("A", host="bad")
    door.ban(dag.known, "host", "bad", dag.now)
    assert dag.fails("A").refunded == [0]


def test_also_after_it_has_ended_until_the_host_does_well():
    dag = with_black_hole()
    dag.tidy(at=T + 640)
    assert dag.fails("n1", log="Another error").refunded == [0]
    dag.succeeds(host="bad")
    assert dag.fails("n2", log="Another error").refunded == []


@pytest.mark.parametrize("at", [T + 100, T + 700])
def test_but_not_to_another_kind(at):
    dag = with_black_hole()
    dag.runs_out("B", host="bad", work="plot")
    dag.tidy(at)
    assert dag.fails("B", work="plot").refunded == []


# How it ends.


def test_it_ends_by_itself():
    dag = with_black_hole()
    assert [dag.is_closed("bad", at=T + s) for s in (639, 640)] == [True, False]
    dag.tidy(at=T + 639)
    assert dag.barred() == ["bad"]
    dag.tidy(at=T + 640)
    assert dag.barred() == []


def lengths(dag, times):
    found = []
    for _ in range(times):
        probe_fails(dag)
        bar = dag.known.barred["host"]["bad"]
        found.append(bar.until - bar.since)
        dag.tidy(at=bar.until)
    return found


@pytest.mark.parametrize(
    "first, then",
    [(600, [1200, 2400, 4800]), (2 * DAY, [4 * DAY, 7 * DAY]), (9 * DAY, [9 * DAY] * 2)],
)
def test_each_further_one_is_twice_as_long_up_to_a_week(first, then):
    assert lengths(busy(quarantine={"duration": first}), 1 + len(then)) == [first, *then]


def test_a_host_that_does_well_starts_afresh():
    dag = busy()
    lengths(dag, 2)
    dag.succeeds(host="bad")
    assert lengths(dag, 1) == [600]


def test_two_nodes_are_enough_if_it_has_not_done_well_since():
    dag = with_black_hole()
    dag.now = dag.seen_since = T + 1000
    dag.beside(times=50, started=dag.now)
    assert failures_to_blame(dag) == 2


def test_a_ban_holds_under_any_policy_until_it_is_cleared():
    dag = with_black_hole()
    door.ban(dag.known, "host", "x", T)
    banned = {"host": {"x": Bar(why="banned by a person", since=T)}, "site": {}}
    assert dag.known.bans() == banned
    dag.policy = policy_with(quarantine=OFF)
    dag.tidy(at=dag.now)
    assert dag.known.barred == banned
    assert dag.is_closed("x", work="plot", at=T + 99 * DAY)
    door.lift(dag.known, "host", "x", forgive=True)
    assert dag.barred() == []


def test_clearing_a_host_that_is_not_barred_does_nothing():
    dag = with_black_hole()
    door.lift(dag.known, "host", "unknown", forgive=True)
    assert dag.barred() == ["bad"]


def test_clearing_a_host_forgives_its_failures():
    dag = with_black_hole()
    door.lift(dag.known, "host", "bad", forgive=True)
    place = dag.known.places["host"]["bad"]
    assert (dag.barred(), place.marks, place.in_a_row, place.strikes) == ([], [], 0, 0)


def test_a_host_is_pardoned_when_its_failures_turn_out_to_be_an_outage():
    dag = busy(works=["fit", "plot"], breaker={})
    dag.fails(times=4, host="plot's", work="plot")
    dag.fails(times=4, host="bad", began=T, log=DOWN)
    assert dag.barred() == ["plot's", "bad"]
    dag.fails(times=20, log=DOWN)
    assert (dag.barred(), dag.known.places["host"]["bad"].strikes) == (["plot's"], 0)


def test_no_host_is_quarantined_while_the_kind_is_paused():
    dag = Dag()
    dag.fails(times=20, log=DOWN)
    dag.beside(times=50, started=dag.now)
    assert failures_to_blame(dag, most=6, log=DOWN) is None


def test_failures_in_an_outage_blame_no_host_during_it_or_after_it():
    dag = Dag()
    dag.fails(times=20, log=DOWN)
    dag.fails(times=6, host="bad", log=DOWN)
    dag.succeeds()
    dag.now += 1
    dag.beside(times=50, started=dag.now)
    assert failures_to_blame(dag) == 4


# A kind's only host.


def test_a_kind_that_has_run_nowhere_else_is_not_kept_off():
    dag = with_black_hole()
    dag.fails(host="bad", work="plot")
    assert dag.is_closed("bad") and not dag.is_closed("bad", work="plot")


def test_a_host_where_one_kind_still_succeeds_is_never_closed_to_all():
    dag = busy(works=("a", "b", "c"))
    for work in "abc":
        dag.succeeds(host="bad", work="special")
        dag.fails(times=6, host="bad", work=work, began=T)
    assert [dag.is_closed("bad", work=work) for work in ("c", "special")] == [True, False]


def test_a_failed_probe_does_not_bar_the_only_host_that_matches():
    dag = busy(works=("plot",))
    dag.matches, dag.has_collector = matching(machine("bad")), True
    probe_fails(dag)
    assert dag.barred() == []


def test_a_host_whose_failures_htcondor_requeues_is_blamed_too():
    dag = Dag()
    dag.succeeds(times=20, reruns=[{"host": "bad", "wall_s": 1, "failed": True}])
    assert dag.barred() == ["bad"]


def test_after_a_retry_had_to_go_back_a_first_failure_avoids_nothing():
    dag = Dag()

    def avoided(node):
        return to_avoid(dag.nodes[node].history, None, (), door.pool_seen(dag.known)).hosts

    dag.fails("A", host="a")
    dag.succeeds("A", host="a")
    dag.fails("B", host="a")
    assert avoided("B") == []
    dag.fails("B", host="b")
    assert avoided("B") == ["a", "b"]
    dag.succeeds("B", host="c")
    dag.fails("C", host="a")
    assert avoided("C") == ["a"]


def burst():
    """Seven nodes fail on one host before any job has run for long elsewhere."""
    dag = Dag(breaker=OFF, hopeless=OFF)
    for n in range(7):
        dag.fails(f"b{n}", host="bad", began=T, wall_s=1)
    dag.succeeds(times=8, began=T)
    assert not dag.barred()
    return dag


def test_a_burst_of_failures_is_judged_when_its_retries_succeed():
    dag = burst()
    dag.succeeds("b0")
    assert dag.barred() == ["bad"]
    dag.tidy(dag.now + DAY)
    dag.succeeds("b1")
    assert not dag.barred()


def test_but_not_if_jobs_have_been_doing_well_there_since():
    dag = burst()
    dag.beside(times=2, host="bad", started=T + 5)
    dag.succeeds("b0")
    assert not dag.barred()
