"""Nodes start with a larger request once that has worked for siblings that ran out."""

import pytest
from core.dags import OFF, Dag, machine, matching, policy_with

from crabwrap.core.causes import NO_MACHINE
from crabwrap.core.learn.knowledge import Size


def sized(worked=(2000, 2000, 2000), short=4, fitted=0, **tables):
    """So many nodes fit in 1000 MB, so many run out, and some of those succeed with more."""
    dag = Dag(**tables)
    for _ in range(fitted):
        dag.succeeds(memory_mb=1000)
    for n in range(short):
        dag.runs_out(f"big{n}")
    for n, request in enumerate(worked):
        dag.succeeds(f"big{n}", memory_mb=request)
    return dag


def size(dag):
    return dag.known.sizes["fit"]["memory"].amount if dag.known.sizes else None


def successes_to_shrink(dag, **facts):
    before = size(dag)
    for count in range(1, 40):
        dag.succeeds(**{"memory_mb": before, **facts})
        if size(dag) != before:
            return count
    return None


def test_the_others_start_with_the_median_of_the_requests_that_worked():
    dag = sized([8000, 2000, 3000])
    assert dag.known.sizes == {"fit": {"memory": Size(amount=3000, asked=1000)}}


@pytest.mark.parametrize(
    "story, amount",
    [
        ({"worked": [2000, 2000]}, None),
        ({"worked": [2000, 2000, None]}, None),
        ({"short": 3}, None),
        ({"fitted": 7}, 2000),
        ({"fitted": 8}, None),
        ({"fitted": 50, "short": 10}, None),
        ({"fitted": 50, "short": 11}, 2000),
        ({"fitted": 4, "sizing": {"share": 0.5}}, 2000),
        ({"fitted": 5, "sizing": {"share": 0.5}}, None),
        ({"sizing": {"nodes": 5}}, None),
        ({"short": 30, "sizing": {"nodes": 50}}, 2000),
        ({"sizing": OFF}, None),
    ],
)
def test_enough_must_run_out_and_three_must_succeed(story, amount):
    assert size(sized(**story)) == amount


def test_the_last_shortage_can_come_after_the_successes():
    dag = sized(short=3)
    dag.runs_out()
    assert size(dag) == 2000


def test_siblings_that_fit_meanwhile_count_against_it():
    dag = sized(short=3)
    dag.succeeds(times=8, memory_mb=1000, memory_used_mb=1000)
    dag.runs_out()
    assert size(dag) is None


def test_one_node_is_one_sibling_however_often_it_runs_out():
    dag = sized(short=2, worked=[2000, 2000])
    for request in (1000, 2000, 4000):
        dag.runs_out("huge", memory_mb=request)
    dag.succeeds("huge", memory_mb=8000)
    assert size(dag) is None


@pytest.mark.parametrize("other", [{"work": "plot"}, {"work": None}, {"memory_mb": 32 * 1024}])
def test_a_node_of_another_kind_or_whose_request_cannot_grow_does_not_count(other):
    dag = sized(short=3)
    dag.runs_out(**other)
    assert size(dag) is None


@pytest.mark.parametrize(
    "resource, field, hold",
    [("disk", "disk_mb", {"hold_subcode": 104}), ("runtime", "runtime_s", {"hold_code": 46})],
)
def test_disk_and_time_are_sized_too(resource, field, hold):
    dag = sized()
    for name in "ABCD":
        dag.runs_out(name, **hold, **{field: 100})
        dag.succeeds(name, **{field: 200})
    assert dag.known.sizes["fit"] == {
        "memory": Size(amount=2000, asked=1000),
        resource: Size(amount=200, asked=100),
    }


def test_it_rises_again_when_many_run_out_of_the_new_size():
    dag = sized()
    for name in "ABCD":
        assert size(dag) == 2000
        dag.runs_out(name, memory_mb=2000)
        dag.succeeds(name, memory_mb=4000)
    assert size(dag) == 4000


@pytest.mark.parametrize("used, successes", [(900, 20), (910, None), (2000, None), (None, None)])
def test_it_comes_back_down_when_few_of_the_latest_nodes_needed_it(used, successes):
    dag = sized()
    assert successes_to_shrink(dag, memory_used_mb=used) == successes
    assert size(dag) == (None if successes else 2000)


def test_it_comes_down_to_a_smaller_request_that_has_worked():
    dag = sized([2000, 8000, 8000], sizing={"share": 0.5})
    assert (size(dag), successes_to_shrink(dag, memory_used_mb=1500), size(dag)) == (8000, 1, 2000)


def test_few_is_half_the_share_that_raised_it():
    assert successes_to_shrink(sized(sizing={"share": 0.5}), memory_used_mb=500) == 12


def test_a_policy_that_turns_it_off_drops_the_sizes():
    dag = sized()
    dag.policy = policy_with(sizing=OFF)
    dag.tidy(at=dag.now)
    assert dag.known.sizes == {}


def test_a_decision_says_when_the_request_came_from_siblings():
    dag, said = sized(), " Its request came from what its siblings needed."
    assert dag.fails(memory_mb=2000).reason.endswith(said)
    assert not dag.fails(memory_mb=1000).reason.endswith(said)
    assert not dag.fails("big3", memory_mb=2000).reason.endswith(said)


def test_the_first_retries_go_ahead_of_new_nodes_to_find_a_size_early():
    dag = sized(short=9, worked=[], hopeless=OFF)
    assert [node.is_scout for node in dag.nodes.values()] == [True] * 8 + [False]


@pytest.mark.parametrize("worked, is_scout", [(2, True), (3, False)])
def test_not_once_three_have_worked(worked, is_scout):
    dag = sized([2000] * worked, hopeless=OFF)
    dag.runs_out("A")
    assert dag.nodes["A"].is_scout is is_scout


def test_the_dag_notes_which_requests_the_pool_enforces():
    dag = Dag(sizing=OFF)
    dag.ends(cause="memory")
    dag.runs_out(hold_code=46)
    assert list(dag.known.held_for) == []
    dag.runs_out(times=2, hold_subcode=104)
    dag.runs_out()
    assert dag.known.held_for == ["disk", "memory"]


# Asking the pool.


def test_growth_stops_at_the_largest_machine_and_tries_that_size():
    dag = Dag()
    dag.matches = matching(machine("a", memory_mb=1024), machine("b", memory_mb=1536))
    grown = dag.runs_out("A")
    assert (grown.memory_mb, dag.nodes["A"].has_unproven_request) == (1536, False)
    assert grown.reason.endswith("with 1.5 GB of memory, which is all that any machine has.")
    stopped = dag.runs_out("A", memory_mb=1536)
    assert stopped.action == "fail"
    assert stopped.reason.endswith("the largest machine that it matches has 1.5 GB.")


def test_the_largest_machine_must_also_fit_the_other_request():
    dag = Dag()
    dag.matches = matching(machine("a", None, 1500, 9000), machine("b", None, 9000, 1700))
    assert dag.runs_out(disk_mb=2000).memory_mb == 1500
    assert dag.runs_out(hold_subcode=104, memory_mb=2000, disk_mb=1000).disk_mb == 1700


def test_growth_goes_on_and_says_so_if_the_collector_does_not_know():
    dag = Dag()
    dag.has_collector = True
    grown = dag.runs_out("A")
    assert (grown.memory_mb, dag.nodes["A"].has_unproven_request) == (2000, True)
    assert grown.reason.endswith(", though the collector cannot say whether any machine has that.")
    dag.ends("A", cause="lost", host=None)
    assert dag.nodes["A"].has_unproven_request
    dag.resubmit("A")
    assert not dag.nodes["A"].has_unproven_request


def test_a_node_fails_if_no_machine_takes_its_raised_request_in_a_day():
    decision = Dag().ends(host=None, remove_reason=NO_MACHINE)
    assert decision.action == "fail"
    assert decision.reason.endswith(
        " Resubmit it with a smaller request, or with other requirements."
    )


def test_with_no_pool_nothing_is_said_of_machines():
    assert Dag().runs_out(memory_mb=1024).reason.endswith("by rule memory, with 2 GB of memory.")
