"""A failure on a request that we lowered is free, and the node gets back what it asked for."""

import pytest
from core.dags import DOWN, Dag
from core.stories import DEFAULT
from hypothesis import given
from hypothesis import strategies as st

from crabwrap import CrabwrapError, load_policy
from crabwrap.core.history import History
from crabwrap.core.lines import read_line
from crabwrap.core.lowering import is_retried, still_lowerable
from crabwrap.core.units import input_class

THRIFTY = load_policy("thrifty")
ASKED = {"memory": 8192, "disk": 9000}
OWN = {"own_memory_mb": 8192, "own_disk_mb": 9000}
LOWERED = {**OWN, "memory_mb": 1024, "disk_mb": 2048, "lowerable": ["memory", "disk"]}
MEMORY, DISK = {"hold_code": 34, "hold_subcode": 102}, {"hold_code": 34, "hold_subcode": 104}
FAILURES = [
    MEMORY,
    DISK,
    {"signal": 9},
    {"exit_code": 137},
    {"exit_code": 1, "log": "MemoryError"},
    {"exit_code": 0, "post_code": 1},
    {"hold_code": 26, "hold_reason": "Policy violation"},
    {"remove_reason": "The system macro SYSTEM_PERIODIC_REMOVE evaluated to TRUE"},
]


def dag_with(*rules, **top):
    dag = Dag()
    dag.policy = load_policy({"extends": "thrifty", "rule": list(rules), **top})
    return dag


@pytest.mark.parametrize("failure", FAILURES)
def test_it_spends_no_budget(failure):
    decision = dag_with().ends(**LOWERED, **failure)
    assert (decision.action, decision.free, decision.retries) == ("retry", "lowered", 0)
    assert decision.rule is None


def test_a_failure_that_does_not_say_why_restores_every_request():
    decision = dag_with().ends(**LOWERED, signal=9, host="a")
    assert (decision.memory_mb, decision.disk_mb) == (8192, 9000)
    assert decision.reason == (
        "The job was killed by signal 9. We had lowered its request, so this spends no budget. It"
        " runs again with 8 GB of memory, as it asked and 8.8 GB of disk, as it asked, away from a."
    )


def test_a_first_shortage_takes_a_step_and_a_second_restores():
    dag = dag_with()
    for use in (900, 1500, 1000, 1400) * 5:
        dag.succeeds(**{**LOWERED, "memory_mb": 8192}, memory_used_mb=use, wall_s=3600)
    first = dag.ends("A", **LOWERED, **MEMORY)
    assert (1500 <= first.memory_mb < 4096, first.disk_mb, first.grown) == (True, 2048, ["memory"])
    assert dag.nodes["A"].is_scout
    assert still_lowerable(THRIFTY, dag.nodes["A"].history, ASKED) == ["memory", "disk"]
    second = dag.ends("A", **{**LOWERED, "memory_mb": first.memory_mb}, **MEMORY)
    assert (second.free, second.memory_mb, second.disk_mb) == ("lowered", 8192, 9000)
    assert dag.ends("A", **LOWERED, **MEMORY).free is None


@pytest.mark.parametrize("action", ["fail", "abort", "park", "succeed"])
def test_a_rule_judges_only_the_attempt_that_had_what_it_asked_for(action):
    dag = dag_with({"name": "fatal", "exit_codes": [3], "action": action})
    assert dag.ends("A", **LOWERED, exit_code=3).action == "retry"
    assert not dag.known.kinds["fit"].successes
    assert dag.ends("A", **OWN, memory_mb=8192, exit_code=3).action == action


@pytest.mark.parametrize(
    "facts, action",
    [
        ({"remove_reason": "via condor_rm (by user ann)"}, "fail"),
        ({"hold_code": 13, "hold_subcode": 2, "hold_reason": "No such file"}, "park"),
        ({"cause": "submit"}, "fail"),
        ({"pre_code": 1}, "retry"),
        ({**MEMORY, "memory_mb": 8192}, "retry"),
        ({"exit_code": 1, "lowerable": []}, "retry"),
        ({"exit_code": 1, "memory_mb": 8192, "disk_mb": None}, "retry"),
    ],
)
def test_what_lowering_cannot_have_caused_is_judged_as_usual(facts, action):
    decision = dag_with().ends(**{**LOWERED, **facts})
    assert (decision.action, decision.free) == (action, None)


def test_the_rule_still_waits_and_raises_the_runtime():
    dag = dag_with()
    assert dag.ends(**LOWERED, exit_code=1, log="Connection refused").delay_s >= 60
    slow = dag.ends(**LOWERED, hold_code=46, runtime_s=100, wall_s=100)
    assert (slow.free, slow.runtime_s, slow.memory_mb) == ("lowered", 200, 8192)
    assert dag.ends(**LOWERED, exit_code=1, log="MemoryError").memory_mb == 8192


def test_such_failures_are_no_outage_and_not_hopeless():
    dag = dag_with()
    dag.succeeds(times=5)
    dag.fails(times=40, **LOWERED, log=DOWN)
    assert not (dag.known.pauses or dag.known.doubts)


def test_they_still_show_a_black_hole():
    dag = dag_with()
    for _ in range(8):
        dag.succeeds(times=4, **LOWERED)
        dag.fails(**LOWERED, host="hole")
    assert dag.barred() == ["hole"]


@given(st.lists(st.sampled_from(FAILURES), min_size=3, max_size=3), st.integers(1, 3))
def test_every_node_reaches_what_it_asked_for_with_its_whole_budget(failures, retries):
    dag, history = dag_with(), History()
    dag.succeeds(times=9, **LOWERED, memory_used_mb=900, disk_used_mb=900, wall_s=3600)
    for failure in failures:
        lowerable = still_lowerable(THRIFTY, history, ASKED)
        requests = {
            f"{r}_mb": max(history.requests.get(r, 0), 1024) if r in lowerable else asked
            for r, asked in ASKED.items()
        }
        is_short = {102: "memory" in lowerable, 104: "disk" in lowerable}
        if not is_short.get(failure.get("hold_subcode"), lowerable):
            break
        dag.ends("A", **OWN, **requests, **failure, lowerable=lowerable, own_retries=retries)
        history = dag.nodes["A"].history
    assert (history.retries, history.stopped, history.refunds) == (0, None, 0)
    assert history.mistakes <= 2


@pytest.mark.parametrize(
    "policy, history, resources",
    [
        (THRIFTY, History(), ["memory", "disk"]),
        (DEFAULT, History(), []),
        (load_policy("thrifty", ["sizing.enabled=false"]), History(), []),
        (THRIFTY, History(fixed=["memory"], requests={"memory": 100}), ["disk"]),
        (THRIFTY, History(requests={"memory": 8191, "disk": 9000}), ["memory"]),
        (THRIFTY, History(mistakes=2), []),
    ],
)
def test_what_a_nodes_past_lets_us_lower(policy, history, resources):
    assert still_lowerable(policy, history, ASKED) == resources


@pytest.mark.parametrize(
    "changes, own_retries, may",
    [
        ({}, None, True),
        ({}, 0, False),
        ({"max_retries": 0}, None, False),
        ({"max_retries": 0}, 1, True),
        ({"rule": [{"name": "x", "nodes": ["pub*"], "action": "fail"}]}, None, False),
        ({"rule": [{"name": "x", "nodes": ["other"], "action": "fail"}]}, None, True),
        ({"rule": [{"name": "x", "nodes": ["pub*"], "max_retries": 0}]}, None, False),
        ({"rule": [{"name": "x", "causes": ["memory"], "action": "fail"}]}, None, False),
        ({"rule": [{"name": "x", "causes": ["exit"], "action": "park"}]}, None, False),
    ],
)
def test_a_node_that_may_not_be_retried_is_known(changes, own_retries, may):
    policy = load_policy({"extends": "thrifty", **changes})
    assert is_retried(policy, "publish", own_retries) is may


def test_inputs_fall_into_few_classes():
    assert [input_class(n) for n in (0, 2**20, 2**20 + 9999, 3 * 2**30)] == [None, 1, 1, 3160]


def test_only_memory_and_disk_can_be_lowerable():
    with pytest.raises(CrabwrapError, match="lowerable can list only"):
        read_line({"node": "A", "exit_code": 1, "lowerable": ["cpus"]})
