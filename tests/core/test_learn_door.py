"""What all the mechanisms share: the store's bounds, its rebuilding, and what a hook must fetch."""

import pytest
from core.dags import BUG, DOWN, OFF, Dag, T
from core.stories import DEFAULT, ended

from crabwrap.core.learn import door
from crabwrap.core.learn.knowledge import Knowledge, Result
from crabwrap.core.node import Node
from crabwrap.core.placement import PoolSeen


def wants_peers(dag, **facts):
    outcome = ended(**{"exit_code": 1, "log": BUG, "host": "a", "work": "fit", **facts})
    return door.wants_peers(dag.known, dag.policy, Node(name="A"), outcome)


def test_an_attempt_is_stored_with_its_time_and_run():
    for code, state in ((0, "succeeded"), (1, "waiting")):
        node = door.settle(Knowledge.blank(), DEFAULT, Node(name="A"), ended(exit_code=code), T, 7)
        assert (node.state, node.last_attempt.decided, node.last_attempt.run) == (state, T, 7)


def test_an_outcome_with_no_time_ended_now():
    known = Knowledge.blank()
    node = door.settle(known, DEFAULT, Node(name="A"), ended(exit_code=0, wall_s=5), T)
    assert (known.kinds[""].recent[0].began, node.last_attempt.run) == (T - 5, 0)


def test_a_kinds_record_counts_each_node_once_and_only_what_a_host_could_cause():
    dag = Dag()
    dag.fails("A", times=2, host="a", site="N", log=DOWN, work_name="fit.py")
    dag.runs_out()
    dag.succeeds(times=3)
    kind = dag.known.kinds["fit"]
    assert (kind.name, kind.successes, kind.failures, kind.usual_rate) == ("fit.py", 3, 1, 0.25)
    facts = {"failed": True, "host": "a", "site": "N", "wall_s": 10, "is_passing": True}
    assert kind.recent[:2] == [
        Result(began=T, is_repeat=False, **facts),
        Result(began=T + 10, is_repeat=True, **facts),
    ]


def test_failures_at_a_barred_place_are_not_the_kinds_own():
    dag = Dag()
    door.ban(dag.known, "host", "bad", T)
    door.ban(dag.known, "site", "N", T)
    dag.fails(host="bad")
    dag.fails(site="N")
    assert dag.known.kinds["fit"].failures == 0


@pytest.mark.parametrize("sample, kept", [(20, 64), (33, 66)])
def test_a_kind_keeps_only_its_latest_results(sample, kept):
    dag = Dag(breaker={"sample": sample})
    dag.succeeds(times=70)
    assert [r.host for r in dag.known.kinds["fit"].recent] == [
        f"h{n}" for n in range(71 - kept, 71)
    ]


def test_a_lost_store_is_learned_again_from_the_nodes():
    dag = Dag()
    dag.fails(host="bad")
    dag.succeeds(times=12)
    dag.fails(times=3, host="bad")
    dag.fails(times=20, work="fetch", log=DOWN, wall_s=0.5)
    dag.fails(work="broken", began=dag.now - 59, wall_s=60)
    dag.fails(times=6, work="broken", wall_s=0.5)
    for name in "ABCD":
        dag.runs_out(name, work="big")
        dag.succeeds(name, work="big", memory_mb=2000)
    known = dag.known
    assert all([dag.barred(), known.pauses, known.doubts, known.sizes])
    assert door.relearn(dag.policy, reversed(dag.nodes.values()), dag.now) == known
    assert door.relearn(dag.policy, dag.nodes.values(), T + 800).barred["host"] == {}


def test_a_resubmit_among_a_nodes_attempts_is_no_attempt():
    dag = Dag()
    dag.fails("A", times=3)
    dag.resubmit("A")
    dag.fails("A")
    kind = door.relearn(dag.policy, dag.nodes.values(), dag.now).kinds["fit"]
    assert [result.is_repeat for result in kind.recent] == [False, True, True, False]


@pytest.mark.parametrize("on, failures", [("quarantine", 3), ("hopeless", 4), ("breaker", 15)])
def test_a_hook_looks_at_other_jobs_only_when_a_mechanism_is_about_to_act(on, failures):
    dag = Dag(**{name: OFF for name in ("quarantine", "hopeless", "breaker") if name != on})
    dag.fails(times=failures - 1, host="a")
    assert not wants_peers(dag)
    dag.fails(host="a")
    assert wants_peers(dag)
    assert not wants_peers(dag, exit_code=0)
    assert not wants_peers(dag, cause="memory")


def test_or_when_a_probe_failed_or_the_error_names_a_passing_fault():
    assert wants_peers(Dag(), cause="host")
    assert wants_peers(Dag(), log=DOWN)


@pytest.mark.parametrize("hosts, is_large", [(32, False), (33, True)])
def test_a_pool_is_large_once_jobs_have_run_on_over_32_hosts(hosts, is_large):
    dag = Dag()
    dag.succeeds(times=hosts)
    assert door.pool_seen(dag.known) == PoolSeen(is_large=is_large)


@pytest.mark.parametrize("sites, only", [("N" * 19, None), ("N" * 20, "N"), ("N" * 20 + "S", None)])
def test_a_site_is_the_only_one_once_many_jobs_have_all_run_there(sites, only):
    dag = Dag()
    for site in sites:
        dag.succeeds(site=site)
    assert door.pool_seen(dag.known).only_site == only
