"""A kind is paused while it fails as if something that it needs were down."""

import pytest
from core.dags import BUG, DOWN, OFF, Dag, T, policy_with
from core.stories import rules

from crabwrap.core.learn import door
from crabwrap.core.learn.knowledge import Outage, Pause
from crabwrap.core.outcome import Resubmit

HOUR = 3600


def working(successes=4, **tables):
    dag = Dag(**tables)
    dag.succeeds(times=successes)
    return dag


def paused(wall_s=10, **tables):
    """Four nodes succeed, and n5 to n20 fail. With quick failures, that takes until T + 200."""
    dag = working(**tables)
    dag.fails(times=16, wall_s=wall_s, work_name="fit.py")
    return dag


def failures_to_pause(dag, most=70, **facts):
    for count in range(1, most + 1):
        dag.fails(**facts)
        if dag.known.pauses:
            return count
    return None


def fail_on(dag, hosts, times=16, **facts):
    for n in range(times):
        dag.fails(host=hosts[n % len(hosts)], **facts)
    return dag


def ends_at(dag):
    return door.pause_ends(dag.known.pauses["fit"], dag.policy)


# When it trips.


def test_a_kind_that_has_worked_is_paused_when_most_of_its_latest_nodes_fail():
    why = f"its latest nodes failed (exit 1: {BUG})"
    times = {"began": T + 40, "since": T + 200, "next_trial": T + 215}
    assert paused().known.pauses == {"fit": Pause(name="fit.py", why=why, lasted=10, **times)}


@pytest.mark.parametrize(
    "successes, table, failures",
    [
        (30, {}, 16),
        (1, {}, 19),
        (9, {"sample": 10}, 8),
        (20, {"share": 0.5}, 10),
        (4, {"sample": 4, "share": 0.25}, 2),
        (5, {"sample": 70}, 65),
        (4, OFF, None),
    ],
)
def test_it_takes_the_share_of_a_whole_sample(successes, table, failures):
    assert failures_to_pause(working(successes, breaker=table)) == failures


@pytest.mark.parametrize("usual, failures", [(1, 16), (3, 33), (9, 48)])
def test_a_kind_that_often_fails_needs_a_longer_streak(usual, failures):
    dag = Dag()
    for _ in range(2):
        dag.fails(times=usual)
        dag.succeeds()
    assert failures_to_pause(dag) == failures


def test_the_outage_began_with_the_first_failure_since_the_last_success():
    dag = working()
    dag.fails()
    dag.succeeds()
    dag.fails(times=16)
    assert dag.known.pauses["fit"].began == T + 60
    dag = working(1)
    dag.fails(times=19)
    assert dag.known.pauses["fit"].began == T + 10


def test_a_kind_that_has_never_worked_has_a_bug_and_is_not_waited_for():
    dag = Dag()
    dag.succeeds(times=4, work="plot")
    assert failures_to_pause(dag, 30) is None


@pytest.mark.parametrize("passing, is_paused", [(8, False), (9, True)])
def test_it_is_waited_for_if_most_errors_name_a_passing_fault(passing, is_paused):
    dag = Dag()
    dag.fails(times=20 - passing)
    dag.fails(times=passing, log=DOWN)
    assert bool(dag.known.pauses) is is_paused


@pytest.mark.parametrize(
    "work, wall_s, failures", [("fit", 76, 20), ("fit", 75, None), ("plot", 99, None)]
)
def test_it_is_waited_for_if_a_job_has_got_far_past_the_failures(work, wall_s, failures):
    dag = Dag(hopeless=OFF)
    dag.beside(work=work, wall_s=wall_s)
    assert failures_to_pause(dag, 21) == failures


@pytest.mark.parametrize(
    "peer, is_paused",
    [
        ({"started": T + 43}, False),
        ({"started": T + 42}, True),
        ({"started": T + 43, "wall_s": 13}, True),
        ({"started": T + 43, "failed": True}, True),
        ({"started": T + 43, "work": "plot"}, True),
    ],
)
def test_nothing_is_down_if_a_job_has_passed_the_failing_point_meanwhile(peer, is_paused):
    dag = working()
    dag.beside(**peer)
    dag.fails(times=16)
    assert bool(dag.known.pauses) is is_paused


@pytest.mark.parametrize(
    "running, started, is_paused", [(5, T + 40, False), (4, T + 40, True), (5, T + 39, True)]
)
def test_nor_if_many_that_started_with_the_failures_run_on(running, started, is_paused):
    dag = working()
    dag.beside(times=running, started=started)
    dag.fails(times=16, began=T + 40)
    assert bool(dag.known.pauses) is is_paused


def test_nor_if_a_sibling_succeeds_among_the_failures():
    dag = working()
    dag.fails(times=3)
    dag.succeeds()
    assert failures_to_pause(dag) == 16


def test_the_retries_of_a_few_broken_nodes_pause_nothing():
    dag = working(10)
    for n in range(10):
        dag.fails(f"broken{n}", times=3)
    assert dag.known.pauses == {}


def test_running_out_of_memory_is_no_outage():
    dag = working()
    dag.runs_out(times=20)
    assert dag.known.pauses == {}


def test_failures_on_a_barred_host_are_no_outage():
    dag = working()
    dag.fails(times=15, host="a", site="N")
    door.ban(dag.known, "site", "N", dag.now)
    assert failures_to_pause(dag) == 16


@pytest.mark.parametrize("level, name", [("host", "a"), ("site", "N")])
def test_a_barred_place_explains_its_failures_better_than_a_pause_does(level, name):
    dag = paused()
    door.ban(dag.known, level, name, dag.now)
    assert dag.fails(host="a", site="N", wall_s=1).free == "host"
    assert dag.known.pauses["fit"].lasted == 10


def test_three_nodes_are_enough_when_one_would_fail_for_good_on_a_passing_fault():
    dag = Dag()
    dag.fails(times=2, log=DOWN)
    dag.fails("A", times=2, log=DOWN)
    assert dag.known.pauses == {}
    saved = dag.fails("A", log=DOWN)
    assert (saved.action, saved.free, saved.refunded) == ("retry", "outage", [0, 1])
    assert dag.known.pauses["fit"].began == T


@pytest.mark.parametrize("others, log", [(1, DOWN), (5, BUG)])
def test_fewer_are_not_and_nor_is_another_fault(others, log):
    dag = working()
    dag.fails(times=others, log=log)
    assert (dag.fails("A", times=3, log=log).action, dag.known.pauses) == ("fail", {})


def test_at_most_twenty_kinds_are_paused():
    dag = Dag(breaker={"sample": 2})
    for n in range(21):
        dag.fails(times=2, work=f"k{n}", log=DOWN)
    assert list(dag.known.pauses) == [f"k{n}" for n in range(20)]


# What a pause does.


def test_the_kinds_jobs_and_retries_wait_and_other_kinds_go_on():
    dag = paused()
    other = dag.fails("B", work="plot", wall_s=1)
    assert (dag.is_closed("new"), dag.turn("n5")) == (True, "wait")
    assert (dag.is_closed("new", work="plot"), dag.turn("B"), other.free) == (False, "go", None)
    assert door.waits(dag.known) == {"fit": T + 215}


def test_the_outages_failures_are_given_back_during_it_and_after_it():
    dag = paused()
    during = dag.fails("n5")
    assert (during.free, during.refunded, during.retries) == ("outage", [0], 0)
    dag.succeeds()
    after = dag.fails("n6")
    assert (after.free, after.refunded, after.retries) == (None, [0], 1)
    assert dag.nodes["n6"].last_attempt.outcome.learned == {
        "outage_from": T + 40,
        "outage_until": T + 220,
    }
    dag.fails("later", times=2)
    assert dag.nodes["later"].last_attempt.outcome.learned == {}


@pytest.mark.parametrize(
    "trial, ends",
    [
        ({}, True),
        ({"wall_s": 60}, False),
        ({"log": BUG}, False),
        ({"began": T + 199}, False),
    ],
    ids=["far past", "not far past", "may be the outage", "began before the pause"],
)
def test_three_trials_that_get_past_the_outage_and_meet_a_bug_end_the_pause(trial, ends):
    dag = paused()
    dag.fails(times=2, wall_s=61, log="KeyError: energy")
    assert dag.known.pauses
    decision = dag.fails(**{"wall_s": 61, "log": "KeyError: energy", **trial})
    assert (not dag.known.pauses, decision.free) == (ends, None if ends else "outage")


def test_an_outage_does_not_excuse_running_out_of_memory():
    assert paused().runs_out().free is None


def test_the_outages_failures_do_not_count_towards_the_next():
    dag = paused()
    dag.succeeds()
    assert dag.known.kinds["fit"].failures == 16
    assert [result.failed for result in dag.known.kinds["fit"].recent] == [False] * 5


def test_one_trial_starts_now_and_then():
    dag = paused()
    assert dag.turn("n5", at=T + 229) == "wait"
    assert [dag.turn(name, at=T + 230) for name in ("n5", "n6")] == ["trial", "wait"]
    assert not dag.is_closed("new", is_trial=True)


@pytest.mark.parametrize("so_far, gap", [(60, 15), (1200, 100), (24 * HOUR, HOUR)])
def test_the_gap_between_trials_grows_to_a_twelfth_of_the_pause_up_to_an_hour(so_far, gap):
    dag = paused(breaker={"patience": 48 * HOUR})
    assert dag.turn("n5", at=T + 200 + so_far) == "trial"
    assert door.waits(dag.known) == {"fit": dag.now + gap}


def test_trials_that_take_long_to_fail_are_further_apart():
    dag = paused(wall_s=200)
    assert dag.turn("n5", at=dag.now + 30) == "trial"
    assert door.waits(dag.known) == {"fit": dag.now + 50}


@pytest.mark.parametrize("tried, behind", [(2, 30), (9, 120)])
def test_nodes_that_have_tried_more_often_are_later_in_line(tried, behind):
    dag = paused()
    dag.fails("A", times=tried, wall_s=0)
    assert [dag.turn("A", at=T + 215 + behind + s) for s in (-1, 0)] == ["wait", "trial"]


def test_a_node_that_has_not_run_in_the_outage_is_first_in_line():
    dag = Dag()
    dag.fails("early")
    dag.succeeds(times=20)
    dag.fails(times=16)
    dag.ends("set aside", cause="lost", host=None, wall_s=0)
    assert dag.turn("early", at=dag.now + 15) == dag.turn("set aside", at=dag.now + 15) == "trial"


def test_idle_jobs_leave_the_queue_after_eight_trials():
    assert door.set_aside_after(policy_with(breaker={"trial": 10})) == 80


def test_jobs_start_by_themselves_if_no_hook_reaches_them():
    dag = paused()
    assert [dag.is_closed("new", at=T + HOUR + s) for s in (-1, 0)] == [True, False]
    dag.turn("n5", at=T + 1800)
    assert door.jobs_wait_until(dag.known.pauses["fit"], dag.policy) == T + HOUR + 1800
    dag = paused(breaker={"patience": 600})
    assert door.jobs_wait_until(dag.known.pauses["fit"], dag.policy) == T + 800


# Slow failures.


@pytest.mark.parametrize("wall_s, is_closed", [(300, True), (301, False)])
def test_new_jobs_go_on_where_failures_take_over_five_minutes(wall_s, is_closed):
    dag = paused(wall_s)
    assert (list(dag.known.pauses), dag.is_closed("new")) == (["fit"], is_closed)


def test_then_only_nodes_that_have_failed_twice_wait():
    dag = paused(wall_s=400)
    dag.fails("n5", wall_s=400, began=dag.now - 400)
    dag.fails("once", wall_s=400, began=dag.now - 400)
    assert [dag.turn(name) for name in ("n5", "n6", "once")] == ["wait", "go", "go"]
    assert dag.turn("n5", at=dag.now + 45) == "trial"
    assert door.jobs_wait_until(dag.known.pauses["fit"], dag.policy) == 0


def test_once_the_failures_are_quick_it_holds_every_job():
    dag = paused(wall_s=400)
    dag.fails(times=7, wall_s=5)
    assert (dag.known.pauses["fit"].lasted, dag.is_closed("new")) == (400, False)
    dag.fails(wall_s=5)
    assert (dag.known.pauses["fit"].lasted, dag.is_closed("new")) == (5, True)
    dag.fails(times=16, wall_s=400)
    assert dag.known.pauses["fit"].lasted == 5


@pytest.mark.parametrize(
    "failed_s, running_s, goes_on",
    [(1, 53, False), (1, 54, True), (50, 113, False), (50, 114, True), (60, 54, True)],
    ids=["a quick one", "past the others", "a slow one", "past that", "one of another sort"],
)
def test_a_trial_must_get_past_the_longest_of_the_failures(failed_s, running_s, goes_on):
    dag = paused()
    dag.fails(wall_s=failed_s)
    dag.beside(started=dag.now, wall_s=running_s)
    assert (dag.turn("n5", at=dag.now + 200) == "go") is goes_on


def test_slow_failures_on_a_few_hosts_pause_nothing():
    assert fail_on(working(), "ab", wall_s=301).known.pauses == {}
    assert fail_on(working(), "ab", wall_s=300).known.pauses["fit"].hosts == ["a", "b"]


# Failures at a few places.


def test_it_keeps_off_a_few_failing_hosts_for_some_minutes_and_goes_on_elsewhere():
    dag = fail_on(working(), "ab")
    assert [dag.is_closed(host) for host in "abc"] == [True, True, False]
    assert dag.is_closed("a", is_trial=True)
    assert (dag.turn("n5"), door.waits(dag.known), ends_at(dag)) == ("go", {}, T + 320)
    assert [dag.is_closed("a", at=T + s) for s in (319, 320)] == [True, False]


@pytest.mark.parametrize(
    "failing, others, is_local",
    [(2, 1, True), (3, 8, False), (3, 9, True), (20, 70, True), (21, 70, False), (1, 0, False)],
)
def test_few_is_two_or_a_quarter_of_the_kinds_hosts_up_to_twenty(failing, others, is_local):
    dag, hosts = Dag(breaker={"sample": 21, "share": 1}), [f"x{n:02}" for n in range(failing)]
    dag.beside(times=others, wall_s=1)
    fail_on(dag, hosts, times=21, log=DOWN)
    assert dag.known.pauses["fit"].hosts == (hosts if is_local else [])


def test_failures_on_those_hosts_are_given_back():
    dag = fail_on(working(), "ab")
    assert dag.fails(host="a").free == "outage"


def test_a_success_at_the_failing_site_ends_its_pause():
    dag = at_one_site()
    dag.succeeds(site="N")
    assert dag.known.pauses == {}


def test_a_barred_host_is_nowhere_else_to_go():
    dag = Dag()
    dag.beside(host="banned", wall_s=1)
    dag.beside(host="other kind's", work="plot", wall_s=1)
    door.ban(dag.known, "host", "banned", T)
    assert fail_on(dag, "a", times=20, log=DOWN).is_closed("new")


def at_one_site(**tables):
    dag = Dag(**tables)
    dag.succeeds(times=4, site="S")
    dag.fails(times=16, site="N")
    return dag


def test_it_keeps_off_one_failing_site():
    dag = at_one_site()
    assert [dag.is_closed("new", site) for site in ("N", "S", None)] == [True, False, False]
    assert dag.fails(site="N").free == "outage"


def test_a_kinds_only_site_is_paused_whole():
    dag = Dag()
    dag.fails(times=20, site="N", log=DOWN)
    assert door.waits(dag.known) == {"fit": T + 215}


def test_failures_on_more_hosts_widen_the_pause():
    dag = fail_on(working(), "a")
    dag.fails(host="b")
    assert dag.known.pauses["fit"].hosts == ["a", "b"]
    dag.fails(host="c")
    pause = dag.known.pauses["fit"]
    assert (pause.hosts, pause.began, pause.since) == ([], T + 40, T + 200)


def test_a_pause_that_widens_keeps_its_first_hosts_and_its_beginning():
    dag = fail_on(working(), "a")
    dag.succeeds()
    dag.policy = policy_with(quarantine=OFF)
    pause = fail_on(dag, "b", times=34, wall_s=5).known.pauses["fit"]
    assert (pause.hosts, pause.began) == (["a", "b"], T + 40)


def test_a_failure_at_a_second_site_pauses_the_kind_everywhere():
    dag = at_one_site()
    dag.fails(site="S")
    assert dag.is_closed("new", "W")


@pytest.mark.parametrize("at, ends", [(319, 320), (320, 440), (440, 560)])
def test_a_host_that_still_fails_afterwards_is_kept_off_again(at, ends):
    dag = fail_on(working(), "a")
    dag.fails(host="a", began=T + at - 10)
    assert ends_at(dag) == T + ends


def test_each_time_for_half_as_long_as_it_has_been_failing():
    dag = fail_on(working(), "a")
    for at in (400, 800):
        dag.fails(host="a", began=T + at - 10)
    assert ends_at(dag) == T + 1100


def test_a_success_elsewhere_does_not_end_it_and_one_there_does():
    dag = fail_on(working(), "a")
    dag.succeeds(host="b")
    assert dag.is_closed("a")
    dag.succeeds(host="a")
    assert dag.known.pauses == {}


def test_it_is_forgotten_once_nothing_has_failed_there_for_long():
    dag = fail_on(working(), "a")
    dag.tidy(at=T + 440)
    assert list(dag.known.pauses) == ["fit"]
    dag.tidy(at=T + 441)
    assert (dag.known.pauses, dag.known.given_up) == ({}, [])


def test_the_quarantine_takes_over_once_other_hosts_do_well():
    dag = fail_on(working(), "a")
    dag.succeeds(times=4)
    dag.fails(host="a")
    dag.tidy(at=dag.now)
    assert (dag.barred(), dag.known.pauses) == (["a"], {})


def test_and_so_does_a_ban_of_the_site():
    dag = at_one_site()
    door.ban(dag.known, "site", "N", dag.now)
    dag.tidy(at=dag.now)
    assert dag.known.pauses == {}


# How it ends.


def test_a_trial_that_succeeds_ends_the_pause():
    dag = paused()
    dag.succeeds("n5")
    assert (dag.turn("n6"), dag.is_closed("new")) == ("go", False)
    assert dag.known.kinds["fit"].outage == Outage(began=T + 40, ended=T + 210)


@pytest.mark.parametrize("began, is_over", [(189, False), (190, True)])
def test_a_job_that_was_past_the_failing_point_already_does_not(began, is_over):
    dag = paused()
    dag.succeeds(began=T + began, wall_s=100)
    assert dag.is_closed("new") is not is_over


@pytest.mark.parametrize(
    "started, wall_s, turn", [(190, 54, "go"), (190, 53, "trial"), (189, 99, "trial")]
)
def test_a_trial_need_only_get_well_past_where_the_others_failed(started, wall_s, turn):
    dag = paused()
    dag.beside(started=T + started, wall_s=wall_s)
    assert dag.turn("n5", at=T + 300) == turn
    assert dag.known.kinds["fit"].outage == (
        Outage(began=T + 40, ended=T + 300) if turn == "go" else None
    )


def test_a_resubmit_ends_it():
    dag = paused()
    dag.resubmit()
    assert (dag.turn("n5"), dag.known.kinds["fit"].outage.ended) == ("go", T + 200)


@pytest.mark.parametrize("table", [OFF, {"action": "abort"}])
def test_so_does_a_policy_that_no_longer_pauses(table):
    dag = paused()
    dag.policy = policy_with(breaker=table)
    assert dag.turn("n5", at=T + 215) == "go"
    assert dag.known.kinds["fit"].outage.ended == T + 215


@pytest.mark.parametrize(
    "tables, seconds",
    [({}, 6 * HOUR), ({"breaker": {"patience": 600}}, 600), ({"limits": {"park": 900}}, 900)],
)
def test_it_lasts_no_longer_than_patience_and_the_park_limit(tables, seconds):
    dag = paused(**tables)
    assert ends_at(dag) == T + 200 + seconds
    dag.tidy(at=T + 199 + seconds)
    assert list(dag.known.pauses) == ["fit"]
    dag.tidy(at=T + 200 + seconds)
    assert (dag.turn("n5"), dag.known.given_up) == ("go", ["fit"])


@pytest.mark.parametrize("sign", [Dag.succeeds, Dag.resubmit])
def test_then_the_kind_is_not_paused_again_until_it_works_or_is_resubmitted(sign):
    dag = paused()
    dag.tidy(at=T + 7 * HOUR)
    assert failures_to_pause(dag, 20) is None
    sign(dag)
    assert dag.known.given_up == []


# With action = "abort".


def test_abort_ends_the_dag_when_most_nodes_fail_bug_or_not():
    dag = Dag(breaker={"action": "abort"})
    assert [fail_on(dag, "ab", 18).fails(host="a").action, dag.fails(host="a").action] == [
        "retry",
        "abort",
    ]
    assert dag.known.pauses == {}


def test_one_black_hole_aborts_nothing():
    assert Dag(breaker={"action": "abort"}).fails(times=25, host="a").action == "retry"


@pytest.mark.parametrize("wall_s, failures", [(13, 16), (14, 20)])
def test_jobs_that_are_doing_well_count_against_an_abort(wall_s, failures):
    dag = working(20, breaker={"action": "abort"})
    dag.beside(times=5, wall_s=wall_s)
    assert [dag.fails().action for _ in range(failures)] == ["retry"] * (failures - 1) + ["abort"]


# What only looks like an outage.


def test_an_error_that_names_a_mistake_is_not_waited_for():
    assert failures_to_pause(working(), log="KeyError: 'pt'") is None


def test_failures_that_a_rule_accepts_are_successes():
    dag = working()
    dag.policy = dag.policy.replace(rules=rules({"action": "succeed"}).rules)
    assert failures_to_pause(dag) is None
    assert dag.known.kind("fit").successes == 74


@pytest.mark.parametrize("began, is_paused", [(T - 3, True), (T - 2, False)])
@pytest.mark.parametrize("has_ended", [True, False])
def test_a_few_that_time_out_beside_one_that_does_well_are_no_outage(began, is_paused, has_ended):
    dag = Dag()
    if has_ended:
        dag.succeeds(began=began, wall_s=5)
    else:
        dag.beside(started=began)
    dag.fails(times=3, began=T, log="the solver timed out", own_retries=0)
    assert bool(dag.known.pauses) == is_paused


@pytest.mark.parametrize(
    "line", ["unrecognized arguments: --timeout 5", "no such file: '/temporary/a'"]
)
def test_a_path_or_an_option_names_no_passing_fault(line):
    assert failures_to_pause(Dag(), log=line) is None


def test_a_pause_on_a_few_hosts_widens_when_a_last_retry_fails_on_another():
    dag = Dag()
    dag.beside(host="b", wall_s=1)
    for node, host in zip("ABC", "aca"):
        dag.fails(node, host=host, log=DOWN, own_retries=1)
    dag.fails("A", host="c", log=DOWN, own_retries=1)
    assert dag.known.pauses["fit"].hosts == ["a", "c"]
    assert dag.fails("B", host="b", log=DOWN, own_retries=1).free == "outage"
    assert not dag.known.pauses["fit"].is_local


def test_it_ends_when_the_submit_file_is_mended():
    dag = paused()
    door.mended(dag.known, "plot", dag.now)
    assert dag.known.pauses
    door.mended(dag.known, "fit", dag.now)
    assert not dag.known.pauses


@pytest.mark.parametrize("failures", [0, 1])
def test_a_pause_that_a_resubmit_ended_is_not_learned_again(failures):
    dag = paused()
    assert door.relearn(dag.policy, dag.nodes.values(), dag.now).pauses
    dag.nodes["n5"] = dag.nodes["n5"].resubmitted(Resubmit(node="n5", time=dag.now + 1), 1)
    dag.resubmit()
    for _ in range(failures):
        dag.fails()
    assert not door.relearn(dag.policy, dag.nodes.values(), dag.now).pauses
