"""What the DAG learns, told as stories to the pure core."""

from itertools import count, cycle

from crabwrap import load_policy
from crabwrap.core import learn
from crabwrap.core.learn.knowledge import Knowledge
from crabwrap.core.learn.observation import Peer, Surroundings
from crabwrap.core.node import Node
from crabwrap.testing import exited, out_of_memory


class Dag:
    def __init__(self, *settings, policy="default"):
        self.policy, self.knowledge = load_policy(policy, settings), Knowledge.blank()
        self.now, self.running, self.names, self.nodes = 1000, [], count(), {}
        self.around = Surroundings(
            peers=lambda: self.running, has_other_host=lambda *_: False, outlasting=lambda _: 0
        )

    def ends(self, outcome, host, node=None, wall_s=60, site=None):
        self.now += 1
        node = node or f"n{next(self.names)}"
        outcome = outcome.replace(
            node=node, host=host, site=site, time=self.now, wall_s=wall_s, work="w"
        )
        before = self.nodes.get(node) or Node(name=node)
        self.nodes[node] = learn.settle(
            self.knowledge, self.policy, before, outcome, self.now, around=self.around
        )
        return self.nodes[node].last_attempt.decision

    def succeed(self, times, hosts="bc"):
        for _, host in zip(range(times), cycle(hosts)):
            self.ends(exited(0), host, site=f"site-{host}")

    def run_elsewhere(self, jobs, wall_s):
        self.running = [Peer(host=f"h{n}", work="w", started=0, wall_s=wall_s) for n in range(jobs)]

    @property
    def barred(self):
        return list(self.knowledge.barred["host"])


def test_a_black_hole_is_caught_before_any_job_has_succeeded():
    dag = Dag()
    dag.run_elsewhere(10, wall_s=30)
    decisions = [dag.ends(exited(1), "a", wall_s=1) for _ in range(4)]
    assert dag.barred == ["a"]
    assert [d.free for d in decisions] == [None, None, None, "host"]
    later = dag.ends(exited(2), "b", node="n0")
    assert later.refunded == [0] and later.retries == 1 and "given back" in later.reason


def test_a_black_hole_that_only_gets_retries_is_caught_by_its_speed():
    dag = Dag()
    for node, host in zip("pqrs", "bcde"):
        dag.ends(exited(1), host, node=node, wall_s=3000)
    dag.succeed(20, "bcde")
    for node in "pqrs":
        dag.ends(exited(1), "a", node=node, wall_s=1)
    assert dag.barred == ["a"]


def test_one_node_is_one_witness_and_a_bug_blames_nobody():
    dag = Dag("breaker.enabled=false", "rule.other.max_retries=9")
    dag.succeed(10)
    for _ in range(8):
        dag.ends(exited(1), "a", node="same")
    assert not dag.barred
    dag = Dag("breaker.enabled=false")
    for _, host in zip(range(90), cycle("aaaaabc")):
        dag.ends(exited(1), host)
    assert not dag.barred


def test_a_quarantine_expires_and_the_next_is_longer():
    dag, lengths = Dag("breaker.enabled=false"), []
    for _ in range(2):
        dag.succeed(10)
        while not dag.barred:
            dag.ends(exited(1), "a", wall_s=1)
        bar = dag.knowledge.barred["host"]["a"]
        lengths.append(bar.until - bar.since)
        dag.now = bar.until
        learn.tidy(dag.knowledge, dag.policy, dag.now)
        assert not dag.barred
    assert lengths == [3600, 7200]


def test_the_last_healthy_host_is_never_quarantined():
    dag = Dag()
    for host in "ab":
        dag.ends(exited(1, cause="host"), host)
    dag.ends(exited(1, cause="host"), "a")
    assert dag.barred == ["b"]


def test_a_site_is_blamed_when_many_of_its_hosts_fail():
    dag = Dag()
    dag.succeed(40, "bcdefghij")
    for n in range(6):
        dag.ends(exited(1), f"x{n}", site="bad")
    assert list(dag.knowledge.barred["site"]) == ["bad"]


def test_refunds_have_a_bound():
    dag = Dag("max_refunds=3")
    dag.succeed(2)
    actions = [dag.ends(exited(1, cause="host"), "a", node="n").action for _ in range(6)]
    assert actions == ["retry"] * 5 + ["fail"]


def test_siblings_are_sized_but_not_by_outliers():
    dag = Dag()
    dag.succeed(40)
    for _ in range(6):
        dag.ends(out_of_memory(used="10GB"), "a")
    assert not dag.knowledge.sizes
    dag = Dag()
    for used in ("3GB", "3GB", "15GB", "2500MB"):
        dag.ends(out_of_memory(used=used), "a")
    assert dag.knowledge.sizes == {"w": {"memory": 6144}}


def exhaust(dag, node):
    for host in "abc":
        dag.ends(exited(1, log=f"KeyError: 'x{node}' in /data/{node}.txt, line 7"), host, node=node)
    dag.succeed(6, "abc")


def test_a_hopeless_failure_gets_fewer_retries_but_a_nodes_own_are_honoured():
    dag = Dag()
    for node in "pqr":
        exhaust(dag, node)
    log = "KeyError: 'y' in /data/y.txt, line 9"
    cut = dag.ends(exited(1, log=log), "a")
    assert cut.action == "fail" and "hopeless" in cut.reason
    assert dag.ends(exited(1, log=log, own_retries=2), "b").action == "retry"
    assert dag.ends(exited(1, log="Timeout"), "c").action == "retry"


def test_a_failure_that_once_recovered_is_not_hopeless():
    dag, log = Dag(), "KeyError: 'y' in /data/y.txt, line 9"
    dag.ends(exited(1, log=log), "a", node="lucky")
    dag.ends(exited(0), "b", node="lucky")
    for node in "pqrs":
        exhaust(dag, node)
    assert dag.ends(exited(1, log=log), "a").action == "retry"


def outage(dag, failures=20):
    return [dag.ends(exited(1), host) for _, host in zip(range(failures), cycle("abc"))]


def test_the_breaker_pauses_gives_back_and_ends_on_a_trials_success():
    dag = Dag()
    outage(dag, 19)
    assert not dag.knowledge.pause  # a small DAG is safe
    assert dag.ends(exited(1), "b").free == "outage" and dag.knowledge.pause
    assert not learn.take_trial(dag.knowledge, dag.policy, dag.now, dag.around)
    dag.ends(exited(0), "a", wall_s=500)  # it began before the pause
    dag.now += 100
    assert learn.take_trial(dag.knowledge, dag.policy, dag.now, dag.around)
    dag.ends(exited(0), "a", wall_s=5)
    assert not dag.knowledge.pause
    assert dag.ends(exited(2), "a", node="n0").refunded == [0]


def test_jobs_that_run_well_keep_the_breaker_closed():
    dag = Dag()
    dag.run_elsewhere(200, wall_s=3600)
    outage(dag, 40)
    assert not dag.knowledge.pause


def test_a_pause_lasts_no_longer_than_the_park_limit():
    dag = Dag("limits.park=1h")
    outage(dag)
    dag.now += 3600
    outage(dag, 30)
    assert not dag.knowledge.pause


def test_crab_learns_nothing():
    dag = Dag(policy="crab")
    dag.succeed(10)
    assert {d.action for d in [*outage(dag, 40), dag.ends(exited(1, cause="host"), "a")]} == {
        "retry"
    }
    assert not (dag.barred or dag.knowledge.pause)
