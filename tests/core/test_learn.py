"""What the DAG learns, told as stories to the pure core."""

from itertools import count, cycle

import pytest

from crabwrap import load_policy, replay
from crabwrap.core import learn
from crabwrap.core.learn.knowledge import Knowledge
from crabwrap.core.learn.observation import Peer, Surroundings
from crabwrap.core.node import Node
from crabwrap.testing import exited, held, missing_input, out_of_memory, removed, resubmitted


class Dag:
    def __init__(self, *settings, policy="default"):
        self.policy, self.knowledge = load_policy(policy, settings), Knowledge.blank()
        self.now, self.running, self.names, self.nodes = 1000, [], count(), {}
        self.around = Surroundings(
            peers=lambda: self.running, has_other_host=lambda *_: False, outlasting=lambda _: 0
        )

    def ends(self, outcome, host, node=None, wall_s=60, site=None, work="w"):
        self.now += 1
        node = node or f"n{next(self.names)}"
        outcome = outcome.replace(
            node=node, host=host, site=site, time=self.now, wall_s=wall_s, work=work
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

    def tidy(self, *settings):
        """Time has passed, and perhaps the policy was edited."""
        learn.tidy(self.knowledge, load_policy("default", settings), self.now)

    def takes_trial(self):
        return learn.take_trial(self.knowledge, self.policy, self.now, self.around)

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


def black_hole(dag, host="a", site=None):
    """Others do well, and new nodes fail on this host at once. Returns those nodes."""
    dag.succeed(10)
    return [dag.ends(exited(1), host, wall_s=1, site=site).node for _ in range(6)]


def test_the_policy_says_how_many_nodes_must_fail():
    dag = Dag("quarantine.nodes=7")
    black_hole(dag)
    assert not dag.barred
    dag.ends(exited(1), "a", wall_s=1)
    assert dag.barred == ["a"]


def test_a_host_is_blamed_only_by_work_that_does_better_elsewhere():
    dag = Dag()
    dag.succeed(20)
    for _ in range(8):
        dag.ends(exited(1), "a", wall_s=1, work="another kind")
    assert not dag.barred


def test_failures_that_are_not_alike_blame_nobody():
    dag = Dag()
    dag.succeed(20)
    for code in range(1, 9):
        dag.ends(exited(code), "a", wall_s=1)
    assert not dag.barred


def test_a_host_that_mostly_succeeds_is_not_blamed():
    dag = Dag()
    dag.succeed(20)
    for _ in range(8):
        dag.ends(exited(1), "a")
        dag.succeed(2, "a")
    assert not dag.barred


@pytest.mark.parametrize("outcome", [out_of_memory(), missing_input(), held(1), removed()])
def test_what_no_host_can_cause_blames_none_and_is_no_outage(outcome):
    dag = Dag()
    dag.succeed(10)
    decisions = [dag.ends(outcome, host) for host in "a" * 10 + "abc" * 10]
    assert not (dag.barred or dag.knowledge.pause or any(d.free for d in decisions))


def test_a_failure_that_ran_nowhere_blames_nobody():
    dag = Dag()
    dag.succeed(10)
    assert {dag.ends(exited(1), None).free for _ in range(30)} == {None}
    assert not (dag.barred or dag.knowledge.pause)


def test_runs_that_failed_in_the_queue_are_witnesses_but_evictions_are_not():
    for failed, barred in ((True, ["a"]), (False, [])):
        dag = Dag()
        dag.succeed(10)
        for n in range(6):
            rerun = {"host": "a", "wall_s": 1, "failed": failed}
            dag.ends(exited(n + 1, reruns=[rerun]), "bc"[n % 2], wall_s=3000)
        assert dag.barred == barred


def test_a_handlers_guilty_host_is_blamed_and_not_the_first_ranks():
    dag = Dag()
    dag.succeed(10)
    for _ in range(6):
        dag.ends(exited(1, findings={"guilty_hosts": ["g"]}), "b")
    assert dag.barred == ["g"]


def test_a_host_is_cleared_when_its_witnesses_fail_alike_elsewhere():
    dag = Dag("breaker.enabled=false")
    witnesses = black_hole(dag, site="N")
    assert dag.barred == ["a"]
    for node, host in zip(witnesses, cycle("bc")):
        dag.ends(exited(1), host, node=node, wall_s=1)
    assert not dag.barred


def test_a_failed_probe_is_proof_if_the_pool_has_another_host():
    dag = Dag()
    dag.around.has_other_host = lambda hosts, sites: "b" not in hosts
    assert dag.ends(exited(1, cause="host", message="No GPU"), "a").free == "host"
    assert dag.ends(exited(1, cause="host"), "b").free is None
    assert dag.barred == ["a"] and dag.knowledge.barred["host"]["a"].why == "No GPU"


def test_no_quarantine_is_longer_than_a_week_and_a_long_good_record_is_a_fresh_start():
    dag = Dag("quarantine.duration=3d", "breaker.enabled=false")
    dag.succeed(2)

    def days():
        dag.ends(exited(1, cause="host"), "a")
        began, dag.now = dag.now, dag.knowledge.barred["host"]["a"].until
        dag.tidy()
        return (dag.now - began) / 86400

    assert [days() for _ in range(4)] == [3, 6, 7, 7]
    dag.succeed(50, "a")
    assert days() == 3


def test_one_bad_host_does_not_condemn_its_site():
    dag = Dag()
    black_hole(dag, site="N")
    assert dag.barred == ["a"] and not dag.knowledge.barred["site"]


def test_a_site_is_spared_if_the_policy_says_so_or_most_of_its_hosts_do_well():
    spared, busy = Dag("quarantine.sites=false"), Dag()
    busy.running = [Peer(host=f"y{n}", site="bad", started=0, wall_s=900) for n in range(20)]
    for dag in (spared, busy):
        dag.succeed(40, "bcdefghij")
        for n in range(6):
            dag.ends(exited(1), f"x{n}", site="bad")
        assert not dag.knowledge.barred["site"]


def test_a_ban_outlasts_time_and_the_policy_until_it_is_lifted():
    dag = Dag()
    black_hole(dag)
    learn.ban(dag.knowledge, "host", "z", dag.now)
    learn.ban(dag.knowledge, "site", "N", dag.now)
    assert [list(bans) for bans in dag.knowledge.bans().values()] == [["z"], ["N"]]
    assert dag.ends(exited(1), "n1", site="N").free == "host"
    dag.tidy("quarantine.enabled=false")
    assert dag.barred == ["z"]
    dag.now += 10**8
    dag.tidy()
    assert dag.barred == ["z"]
    learn.lift(dag.knowledge, "host", "z")
    assert not dag.barred and dag.knowledge.is_barred("n1", "N")


def test_a_host_that_a_person_cleared_needs_new_witnesses():
    dag = Dag()
    black_hole(dag)
    learn.lift(dag.knowledge, "host", "a")
    assert dag.ends(exited(1), "a", wall_s=1).free is None and not dag.barred


def test_the_head_start_lasts_until_a_job_of_this_run_succeeds():
    dag = Dag("quarantine.head_start=40s")
    learn.first_wave_is_full(dag.knowledge, dag.policy, run_started=1000)
    assert dag.knowledge.head_start == 1040
    dag.succeed(1)
    learn.first_wave_is_full(dag.knowledge, dag.policy, run_started=1000)
    assert dag.knowledge.head_start is None
    learn.first_wave_is_full(dag.knowledge, dag.policy, run_started=2000)
    assert dag.knowledge.head_start == 2040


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


def run_short(dag, times=4, **fields):
    return [dag.ends(out_of_memory(**fields), "a") for _ in range(times)]


def test_a_size_is_for_one_kind_is_told_of_and_goes_when_sizing_is_turned_off():
    dag, told = Dag(), "came from what its siblings needed"
    run_short(dag)
    assert told in dag.ends(exited(1, memory_mb=4096), "a").reason
    assert told not in dag.ends(exited(1, memory_mb=2048), "a").reason
    assert told not in dag.ends(exited(1, memory_mb=4096), "a", work="another kind").reason
    assert told not in dag.ends(exited(1, memory_mb=4096), "a", node="n0").reason  # it grew itself
    dag.tidy("sizing.enabled=false")
    assert not dag.knowledge.sizes


def test_only_siblings_that_had_the_new_size_can_raise_it_again():
    dag = Dag()
    run_short(dag)
    run_short(dag, 8, used="10GB")
    assert dag.knowledge.sizes == {"w": {"memory": 4096}}
    run_short(dag, requested="4GB")
    assert dag.knowledge.sizes == {"w": {"memory": 8192}}


def test_one_node_is_one_sibling_however_often_it_runs_out():
    dag = Dag()
    for size in (100, 200, 400, 800, 1600):
        dag.ends(out_of_memory(requested=size), "a", node="greedy")
    assert not dag.knowledge.sizes


def test_siblings_that_still_run_well_count_against_a_larger_size():
    dag = Dag()
    dag.run_elsewhere(40, wall_s=3600)
    run_short(dag, 6)
    assert not dag.knowledge.sizes


def test_a_node_that_succeeded_only_after_it_grew_does_not_count_against_one():
    dag = Dag("sizing.share=0.9")
    for node in "pqrs":
        dag.ends(out_of_memory(), "a", node=node)
        dag.ends(exited(0), "a", node=node)
    assert dag.knowledge.sizes == {"w": {"memory": 4096}}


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


KEY_ERROR = exited(1, log="KeyError: 'y' in /data/y.txt, line 9")


def hopeless_dag():
    dag = Dag("breaker.enabled=false", "quarantine.enabled=false")
    for node in "pqr":
        exhaust(dag, node)
    return dag


def test_now_and_then_a_node_keeps_its_retries_and_its_recovery_brings_back_the_others():
    dag = hopeless_dag()
    (spared,) = [d.node for _ in range(20) if (d := dag.ends(KEY_ERROR, "a")).action == "retry"]
    assert dag.ends(KEY_ERROR, "b", node=spared).action == "retry"
    dag.ends(exited(0), "c", node=spared)
    assert dag.ends(KEY_ERROR, "a").action == "retry"


def test_after_a_resubmit_nothing_is_hopeless():
    dag = hopeless_dag()
    assert [learn.is_hopeless(f, dag.policy) for f in dag.knowledge.failures.values()] == [True]
    learn.resubmitted(dag.knowledge, dag.now)
    dag.nodes["p"] = dag.nodes["p"].resubmitted(resubmitted(node="p"), run=1)
    assert dag.ends(KEY_ERROR, "a", node="p").action == "retry"


def test_only_the_first_nodes_to_meet_a_failure_retry_ahead_of_the_rest():
    dag = Dag()
    scouts = [dag.nodes[dag.ends(KEY_ERROR, host).node].is_scout for host in "abcdefghij"]
    assert scouts[:3] == [True] * 3 and scouts[-3:] == [False] * 3


def test_the_dag_remembers_only_its_latest_500_failures():
    dag = Dag("breaker.enabled=false", "quarantine.enabled=false")
    for code in range(1, 503):
        dag.ends(exited(code), "a")
    texts = [failure.text for failure in dag.knowledge.failures.values()]
    assert (len(texts), texts[0], texts[-1]) == (500, "exit 3", "exit 502")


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


def test_jobs_that_only_the_queue_knows_of_keep_it_closed_too_and_it_is_seldom_asked():
    dag, asked = Dag(), []
    dag.around.outlasting = lambda seconds: asked.append(seconds) or 1000
    outage(dag, 60)
    assert not dag.knowledge.pause and 0 < len(asked) < 5


def test_one_hosts_failures_and_a_few_nodes_retries_are_no_outage():
    dag = Dag("quarantine.enabled=false")
    dag.succeed(3)
    for _ in range(17):
        dag.ends(exited(1), "a")
    assert not dag.knowledge.pause
    dag = Dag("rule.other.max_retries=9")
    for host in "abcdefgh":
        for node in "pqrst":
            dag.ends(exited(1), host, node=node)
    assert not dag.knowledge.pause


def test_a_quarantined_hosts_failures_are_no_outage():
    dag = Dag()
    black_hole(dag)
    assert {dag.ends(exited(1), "a", wall_s=1).free for _ in range(40)} == {"host"}
    assert not dag.knowledge.pause


def test_the_first_host_that_an_outage_reaches_is_pardoned():
    dag = Dag()
    black_hole(dag)
    learn.ban(dag.knowledge, "host", "z", dag.now)
    assert dag.barred == ["a", "z"]
    for n in range(20):
        dag.ends(exited(1), f"h{n}", wall_s=1)
    assert dag.knowledge.pause and dag.barred == ["z"]


def test_the_breaker_can_abort():
    assert [d.action for d in outage(Dag("breaker.action=abort"))] == ["retry"] * 19 + ["abort"]


def test_trials_grow_rarer_up_to_one_an_hour():
    dag = Dag()
    outage(dag)
    trials = [dag.now]
    for _ in range(8 * 3600 // 15):
        dag.now += 15
        trials += [dag.now] if dag.takes_trial() else []
    gaps = [later - earlier for earlier, later in zip(trials, trials[1:])]
    assert gaps == sorted(gaps) and (gaps[0], gaps[-1]) == (15, 3600)


def test_a_trial_that_has_run_well_for_long_ends_the_pause():
    dag = Dag()
    outage(dag)
    began, dag.now = dag.now + 20, dag.now + 7200
    dag.running = [Peer(host="a", started=0, wall_s=8000), Peer(host="b", started=began, wall_s=5)]
    assert dag.takes_trial() and dag.knowledge.pause
    dag.now += 7200
    dag.running = [Peer(host="b", started=began, wall_s=7200)]
    dag.takes_trial()
    assert not dag.knowledge.pause


def test_paused_jobs_start_by_themselves_within_the_park_limit():
    dag = Dag()
    outage(dag)
    pause = dag.knowledge.pause
    assert pause.next_trial < learn.jobs_wait_until(pause, dag.policy) < dag.now + 86400
    assert learn.jobs_wait_until(pause, Dag("limits.park=1m").policy) == dag.now + 60


def test_a_pause_ends_on_a_resubmit_or_when_the_breaker_is_turned_off():
    dag = Dag()
    outage(dag)
    learn.resubmitted(dag.knowledge, dag.now)
    assert not dag.knowledge.pause
    assert dag.ends(exited(2), "a").free is None
    outage(dag)
    assert dag.knowledge.pause
    dag.tidy("breaker.enabled=false")
    assert not dag.knowledge.pause


def test_a_resubmit_arms_a_breaker_whose_pause_ran_to_its_limit():
    dag = Dag("limits.park=1h")
    outage(dag)
    dag.now += 3600
    dag.tidy("limits.park=1h")
    learn.resubmitted(dag.knowledge, dag.now)
    assert outage(dag)[-1].free == "outage"


def eventful_dag():
    dag = Dag()
    witnesses = black_hole(dag)
    dag.ends(exited(2), "b", node=witnesses[0])
    dag.ends(removed(), "b", node="again")
    dag.nodes["again"] = dag.nodes["again"].resubmitted(resubmitted(node="again"), run=1)
    dag.ends(exited(0), "b", node="again")
    for _ in range(4):
        dag.ends(out_of_memory(), "b", work="large")
    return dag


def test_what_was_learned_can_be_learned_again_from_the_nodes_in_any_order():
    dag = eventful_dag()
    again = learn.relearn(dag.policy, reversed(dag.nodes.values()), dag.now)
    assert dag.barred == ["a"] and again.barred == dag.knowledge.barred
    assert again.sizes == dag.knowledge.sizes == {"large": {"memory": 4096}}
    assert again.places == dag.knowledge.places
    assert not learn.relearn(dag.policy, dag.nodes.values(), dag.now + 3600).barred["host"]


def test_a_replay_needs_no_store():
    dag = eventful_dag()
    outage(dag, 30)
    for node in dag.nodes.values():
        lines = [getattr(entry, "outcome", None) or entry.resubmit for entry in node.entries]
        assert replay(lines, dag.policy) == [attempt.decision for attempt in node.attempts]


def test_settling_changes_neither_the_node_nor_the_outcome_that_it_is_given():
    dag, node, outcome = Dag(), Node(name="A"), exited(1, host="a")
    learn.ban(dag.knowledge, "host", "a", 0)
    attempt = learn.settle(dag.knowledge, dag.policy, node, outcome, now=50, run=3).last_attempt
    assert (attempt.decision.free, attempt.decided, attempt.run) == ("host", 50, 3)
    assert (node, outcome) == (Node(name="A"), exited(1, host="a"))


def test_with_the_store_lost_nodes_carry_on_under_their_own_rules():
    dag = Dag()
    dag.knowledge = None
    assert {(d.action, d.free) for d in outage(dag, 30)} == {("retry", None)}


def test_crab_learns_nothing():
    dag = Dag(policy="crab")
    dag.succeed(10)
    assert {d.action for d in [*outage(dag, 40), dag.ends(exited(1, cause="host"), "a")]} == {
        "retry"
    }
    assert not (dag.barred or dag.knowledge.pause)
