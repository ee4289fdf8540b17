"""Retries that look hopeless wait while a few scouts try theirs."""

import pytest
from core.dags import BUG, DOWN, OFF, Dag, T, policy_with

from crabwrap.core.learn import door
from crabwrap.core.learn.knowledge import Doubt

SCOUTS = ["n1", "n2", "n3", "n4", "n5"]


def broken(nodes=7, tables=None, **facts):
    """A kind that has never worked. Its nodes fail at T + 10, but for one that did so earlier."""
    dag = Dag(**tables or {})
    dag.fails(began=T - max(60 - facts.get("wall_s", 10), 0), **facts)
    dag.fails(times=nodes - 1, began=T, **facts)
    return dag


def spend(dag, scouts=SCOUTS, **facts):
    for name in scouts:
        dag.fails(name, times=2, began=dag.now - facts.get("wall_s", 10), **facts)
    return dag


def waiting(dag):
    return [name for name, node in dag.nodes.items() if node.awaits in dag.known.doubts]


def next_look(dag):
    return door.waits(dag.known)[dag.nodes["n7"].awaits]


def until(dag):
    (doubt,) = dag.known.doubts.values()
    return doubt.until


# Who waits.


def test_the_first_few_nodes_and_one_in_ten_are_scouts_and_the_others_wait():
    dag = broken(21)
    assert [name for name in dag.nodes if dag.turn(name) == "go"] == [*SCOUTS, "n10", "n20"]
    assert not any(node.is_scout for node in dag.nodes.values())


def test_the_decision_and_the_dag_say_so():
    dag = broken(work_name="fit.py")
    said = " No sibling has recovered from this, so it waits while a few try."
    assert [dag.nodes[name].reason.endswith(said) for name in ("n5", "n6")] == [False, True]
    doubt = Doubt(name="fit.py", text=f"exit 1: {BUG}", next_look=T + 40, until=T + 190)
    assert list(dag.known.doubts.values()) == [doubt]


def test_a_scout_keeps_its_last_retry_until_a_short_fault_would_be_over():
    dag = broken()
    assert dag.fails("n1").action == "retry"
    assert door.doubt_of(dag.known, dag.nodes["n1"]).until == T + 190
    assert door.turn(dag.known, dag.policy, dag.nodes["n1"], T + 189) == "wait"
    assert [dag.turn("n1", at=T + s) for s in (189, 190)] == ["wait", "go"]
    assert dag.fails("n1").exhausted


def test_there_are_at_most_thirty_scouts_at_a_time():
    dag = broken(260, {"breaker": OFF, "quarantine": OFF})
    assert [dag.turn(name) for name in ("n250", "n260")] == ["go", "wait"]


@pytest.mark.parametrize(
    "tables, facts",
    [
        ({}, {"log": None}),
        ({}, {"log": DOWN}),
        ({}, {"own_retries": 2}),
        ({}, {"host": None}),
        ({"hopeless": OFF}, {}),
        ({"hopeless": {"nodes": 5}}, {}),
        ({"hopeless": {"max_retries": 1}}, {}),
    ],
)
def test_no_retry_waits_without_good_reason(tables, facts):
    assert waiting(broken(7, tables, **facts)) == []


def test_a_rules_delay_is_honoured():
    dag = Dag()
    dag.policy = dag.policy.replace(delay=60)
    dag.fails(times=7)
    assert waiting(dag) == []


def test_a_node_waits_once_it_has_had_the_retries_that_all_get():
    dag = broken(7, {"hopeless": {"max_retries": 1}})
    dag.fails("n6")
    assert waiting(dag) == ["n6"]


@pytest.mark.parametrize("other", [{"work": "plot"}, {"exit_code": 2}, {"log": "Disk on fire"}])
def test_another_kind_code_or_error_is_another_failure(other):
    dag = broken()
    dag.fails("B", **other)
    assert waiting(dag) == ["n6", "n7"]


def test_failures_that_a_bad_host_explains_do_not_count():
    dag = Dag()
    door.ban(dag.known, "host", "bad", T)
    dag.fails(times=7, host="bad")
    dag.fails()
    assert waiting(dag) == []


@pytest.mark.parametrize("wall_s, waits", [(9, ["n7"]), (10, ["n6", "n7"])])
def test_no_first_retry_waits_in_the_first_minute_of_a_failure(wall_s, waits):
    dag = Dag()
    dag.fails(times=7, wall_s=wall_s)
    assert waiting(dag) == waits


def test_later_retries_do_and_the_scouts_keep_their_last():
    dag = Dag()
    dag.fails(times=7, wall_s=1)
    for name in ("n1", "n6"):
        dag.fails(name, wall_s=1)
    assert [dag.turn(name) for name in ("n1", "n6", "n7")] == ["wait", "wait", "go"]
    assert dag.turn("n1", at=T + 187) == "go"


def test_scouts_with_no_one_to_scout_for_keep_nothing():
    dag = broken(5)
    dag.fails("n1")
    assert (dag.turn("n1"), dag.known.doubts) == ("go", {})


def test_a_job_on_a_slow_host_has_not_got_further_than_the_slowest_failure():
    dag = Dag()
    dag.beside(wall_s=125)
    dag.fails(began=T, wall_s=100)
    dag.fails(times=5, began=T + 100, wall_s=10)
    assert waiting(dag) == ["n6"]
    dag.beside(wall_s=126)
    assert dag.turn("n6", at=T + 140) == "go"


@pytest.mark.parametrize(
    "work, wall_s, waits", [("fit", 14, []), ("fit", 13, ["n6"]), ("plot", 99, ["n6"])]
)
def test_a_job_that_has_got_further_shows_that_the_kind_can_work(work, wall_s, waits):
    dag = Dag()
    dag.beside(work=work, wall_s=wall_s)
    dag.fails(times=6)
    assert waiting(dag) == waits


def retries_to_doubt(dag):
    for count in range(1, 40):
        dag.fails(f"broken{count}", times=2)
        if waiting(dag):
            return count
    return None


@pytest.mark.parametrize(
    "successes, nodes, retries", [(100, 3, 12), (100, 4, 16), (8, 3, 13), (5, 3, None)]
)
def test_in_a_kind_that_works_more_retries_must_fail_than_chance_explains(
    successes, nodes, retries
):
    dag = Dag(breaker=OFF, hopeless={"nodes": nodes})
    dag.succeeds(times=successes)
    assert retries_to_doubt(dag) == retries


# How the wait ends.


def test_they_wait_for_as_long_as_a_scout_is_out():
    dag = spend(broken(), SCOUTS[:4])
    assert (dag.turn("n6", at=T + 310), next_look(dag)) == ("wait", T + 340)
    assert (dag.turn("n6", at=T + 2010), next_look(dag)) == ("wait", T + 2112.5)


def test_all_come_back_for_good_if_one_scout_recovers():
    dag = broken()
    dag.succeeds("n1")
    assert (dag.turn("n6"), dag.known.doubts) == ("go", {})
    dag.policy = policy_with(breaker=OFF)
    dag.succeeds(times=100)
    assert retries_to_doubt(dag) is None


def test_a_recovery_from_a_bad_host_shows_nothing():
    dag = broken()
    door.ban(dag.known, "host", "h1", T)
    dag.succeeds("n1")
    assert waiting(dag) == ["n6", "n7"]


@pytest.mark.parametrize("sign", [Dag.succeeds, Dag.beside])
def test_they_come_back_if_the_kind_turns_out_to_work(sign):
    dag = broken()
    sign(dag)
    assert (dag.turn("n6", at=T + 40), dag.known.doubts) == ("go", {})


def test_they_come_back_on_a_resubmit_and_the_count_starts_again():
    dag = broken()
    dag.now += 1
    dag.resubmit()
    assert dag.turn("n6") == "go"
    dag.fails(times=6)
    assert waiting(dag)[-2:] == ["n7", "n13"]


def test_they_come_back_if_the_policy_turns_it_off():
    dag = broken()
    dag.policy = policy_with(hopeless=OFF)
    assert dag.turn("n6", at=T + 40) == "go"


@pytest.mark.parametrize("silent_s, turn", [(6 * 3600 + 99, "wait"), (6 * 3600 + 100, "go")])
def test_they_come_back_if_the_scouts_go_silent(silent_s, turn):
    dag = broken()
    assert dag.turn("n6", at=until(dag) + silent_s) == turn


@pytest.mark.parametrize("spent, turn", [(2, "go"), (3, "fail")])
def test_they_come_back_if_too_few_scouts_spent_their_retries_on_it(spent, turn):
    dag = spend(broken(), SCOUTS[:spent])
    for name in SCOUTS[spent:]:
        dag.fails(name, log=None)
    assert dag.turn("n6", at=T + 1000) == turn


def test_they_fail_once_the_scouts_have_and_it_has_lasted_three_minutes_more():
    dag = spend(broken(wall_s=31), wall_s=31)
    dag.beside(wall_s=1)  # so that no further scout is sent
    assert (dag.turn("n6", at=T + 210), next_look(dag)) == ("wait", T + 211)
    assert [dag.turn(name, at=T + 211) for name in ("n6", "n7")] == ["fail", "fail"]
    assert [(d.is_proven, d.next_look) for d in dag.known.doubts.values()] == [(True, 0)]


@pytest.mark.parametrize(
    "others, ready, laps_s",
    [(0, 0, 2 * 2100), (3, 0, 2 * (500 + 100)), (0, T + 1800, 2 * 300)],
    ids=["alone", "with a quarter of the slots", "fed slowly by its parents"],
)
def test_it_must_last_until_plain_dagman_would_have_made_its_last_retry(others, ready, laps_s):
    dag = broken(wall_s=100)
    dag.beside(times=others, work="plot")
    dag.fails(began=T + 2000, wall_s=100, ready=ready)
    assert until(dag) == T + 2100 + laps_s - 100


def test_once_no_new_nodes_come_one_that_waits_tries_now_and_then():
    dag = broken(9)

    def turn(name, seconds):
        return door.turn(dag.known, dag.policy, dag.nodes[name], T + seconds)

    assert [turn("n6", 69), turn("n6", 70)] == ["wait", "go"]
    assert [turn("n7", 129), turn("n7", 130)] == ["wait", "go"]
    dag.succeeds("n7")
    assert turn("n8", 131) == "go"


def test_one_that_was_sent_waits_again_and_the_end_does_not_wait_for_it():
    dag = broken(9)
    assert [dag.turn("n6", at=T + 70), dag.turn("n7", at=T + 130)] == ["go", "go"]
    dag.fails("n6")
    assert "n6" in waiting(dag)
    spend(dag)
    assert dag.turn("n8", at=T + 200) == "fail"


def test_where_no_scout_is_left_the_one_that_is_sent_becomes_one():
    dag = spend(broken(9))
    assert dag.turn("n6", at=T + 70) == "go"
    assert dag.turn("n7", at=T + 500) == "wait"
    assert spend(dag, ["n6"]).turn("n7") == "fail"


def test_a_retry_that_came_through_a_short_queue_does_not_bring_the_end_forward():
    dag = broken(wall_s=100)
    dag.fails("flaky", began=T, log="Segmentation fault")
    dag.fails(began=T + 2000, wall_s=100)
    before = until(dag)
    dag.fails("flaky", wall_s=100, ready=dag.now)
    assert until(dag) == before > dag.now + 3000


def test_new_nodes_do_when_slow_failures_turn_quick():
    dag = broken(wall_s=3600)
    dag.fails(times=8, wall_s=2, ready=dag.now)
    assert until(dag) == dag.now + 180


def test_the_slowest_host_does_not_set_the_length_of_a_lap():
    dag = broken(wall_s=300)
    dag.fails(began=T, wall_s=900, ready=T)
    assert until(dag) == T + 900 + 300


def test_none_is_sent_that_could_not_end_in_time():
    dag = broken(wall_s=100)
    assert [dag.turn("n6", at=T + 160), dag.turn("n7", at=T + 260)] == ["go", "wait"]


def test_where_nodes_park_in_the_end_each_gets_its_own_retries():
    dag = Dag()
    dag.policy = dag.policy.replace(when_exhausted="park")
    dag.fails(times=7)
    assert waiting(dag) == []


def test_they_come_back_when_their_submit_file_is_mended():
    dag = broken()
    dag.fails(times=7, work="fit2")
    door.mended(dag.known, "fit", dag.now)
    assert waiting(dag) == ["n13", "n14"]


def test_where_siblings_succeed_nothing_is_down_and_they_fail_at_once():
    dag = Dag(breaker=OFF)
    dag.succeeds(times=100)
    retries_to_doubt(dag)
    dag.succeeds()
    for n in (1, 2, 3, 4, 5, 10):
        dag.fails(f"broken{n}")
    assert dag.turn("broken12") == "fail"


def test_no_retry_is_doubted_during_a_pause():
    dag = Dag()
    dag.policy = dag.policy.replace(max_refunds=0)
    dag.fails(times=20, log=DOWN)
    dag.fails(times=7)
    assert waiting(dag) == []


# Leaks.


def leaking(nodes=6):
    dag = Dag()
    dag.succeeds(times=9)
    for n in range(1, nodes + 1):
        dag.runs_out(f"leak{n}")
    return dag


def test_one_raise_is_always_tried():
    assert waiting(leaking(9)) == []


def test_the_first_three_to_run_out_are_scouts_and_go_ahead_of_new_nodes():
    dag = Dag(sizing=OFF)
    dag.runs_out(times=10)
    assert [name for name, node in dag.nodes.items() if node.is_scout] == SCOUTS[:3]


def test_a_node_waits_if_it_ran_out_twice_as_several_siblings_have():
    dag = leaking()
    for name in ("leak4", "leak5", "leak6", "leak1"):
        dag.runs_out(name, memory_mb=2000)
    assert waiting(dag) == ["leak6"]
    assert dag.turn("leak6", at=dag.now + 60) == "wait"


def test_it_fails_once_the_scouts_have_reached_the_limit():
    dag = leaking()
    for name in ("leak1", "leak2", "leak3"):
        assert dag.runs_out(name, memory_mb=32 * 1024).action == "fail"
    dag.runs_out("leak4", memory_mb=2000)
    assert dag.turn("leak4", at=dag.now + 30) == "fail"
