import json
import os
import re

import pytest
from offline import NOTE, Offline, event, started, submitted

from crabwrap import load_policy, settle
from crabwrap.analysis.status import status_of
from crabwrap.store.paths import locate
from crabwrap.testing import held, out_of_memory, out_of_time, removed


def failing(project, nodes=300):
    lines = [f"JOB n{n} a.sub\nJOB c{n} a.sub\nPARENT n{n} CHILD c{n}\n" for n in range(nodes)]
    dag = Offline(project.path, "".join(lines), policy={})
    for n in range(nodes):
        assert dag.pre(f"n{n}") == 0
        project.write("a.err", f"cannot open /data/{n}.root" if n % 2 else f"kind {'x' * (n % 40)}")
        dag.post(dag.run_job(1, f"n{n}"), 1, f"n{n}")
    return dag


def test_many_failures_fit_one_screen_grouped_by_their_line(project):
    failing(project)
    screen = project.crabwrap("status", "my.dag").stdout
    assert "600 nodes: 300 failed, 300 futile" in screen
    assert "150 x exit 1: cannot open /data/1.root" in screen
    assert "they block c1, c101, c103 and 147 more" in screen
    assert "in 15 other ways" in screen and len(screen.splitlines()) <= 24


CERN = "Job removed by SYSTEM_PERIODIC_REMOVE due to wall time exceeded allowed max."
OSPOOL = "The job exceeded allowed execute duration of 1+16:00:00"


@pytest.mark.parametrize(
    "outcome, advice",
    [
        (out_of_memory("40GB", "2GB"), "--memory 61440MB"),
        (out_of_time("3d", "3d"), "--runtime 4d12h"),
        (removed(CERN, ladder="JobFlavour", runtime_s=259200, wall_s=259200), "--runtime 7d"),
        (held(47, 0, OSPOOL, ladder="JobDurationCategory", runtime_s=144000, wall_s=144000), None),
        (held(21, 103, runtime_s=200000, wall_s=86400), None),
    ],
)
def test_a_larger_request_is_advised_only_where_it_could_help(project, outcome, advice):
    dag = Offline(project.path)
    with dag.inside():
        assert settle(str(dag.state), outcome, load_policy("default")).action == "fail"
    screen = project.crabwrap("status", "my.dag").stdout
    assert re.findall(r"resubmit my.dag A (--.*)", screen) == [advice] * bool(advice)


def test_a_doubt_is_shown_only_while_a_node_awaits_it(project):
    dag = Offline(project.path, "".join(f"JOB n{n} a.sub\n" for n in range(6)))
    for node in ("n0", "n1", "n2", "n3", "n4", "n5", "n5"):
        assert dag.pre(node) == 0
        project.write("a.err", "KeyError: energy")
        dag.post(dag.run_job(1, node), 1, node)

    def doubts():
        return status_of(locate(dag.state), False).knowledge.doubts.values()

    assert [doubt.text for doubt in doubts()] == ["exit 1: KeyError: energy"]
    (dag.state / "nodes/n5.json").unlink()
    assert not doubts()


def test_several_dags_get_a_line_each_by_any_of_their_names(project):
    for name in ("one", "two"):
        (project.path / name).mkdir()
        Offline(project.path / name)
    names = ("one/my.dag", "two/my.crab.dag", "two/my.dag.crabwrap")
    lines = project.crabwrap("status", *names, "--json", "--watch").stdout.splitlines()
    assert [json.loads(line)["state"] for line in lines] == ["pending", "pending"]


def test_resubmit_names_what_it_cannot_do_and_records_the_rest(project):
    failing(project, 3)
    for words, said in (
        (["n11"], "Did you mean n1?"),
        (["c1"], "c1 is futile"),
        (["--disk", "20"], "needs a unit"),
    ):
        assert (
            said in project.crabwrap("resubmit", "my.dag", "--record-only", *words, code=2).stderr
        )
    project.crabwrap("resubmit", "my.dag", "--record-only", "n[01]", "--memory", "4 gb")
    project.crabwrap("resubmit", "my.dag", "--record-only", "n1", "--cpus", "2")
    assert [project.node(f"n{n}")["resubmits"] for n in range(3)] == [1, 1, 0]
    recorded = project.state("n1")["history"][-1]["resubmit"]
    assert (recorded["memory_mb"], recorded["cpus"]) == (4096, 2)


def test_what_was_learned_can_be_rebuilt_from_the_node_files(project):
    dag = Offline(project.path, "".join(f"JOB n{n} a.sub\n" for n in range(15)))
    for n in range(15):
        dag.attempt(int(n >= 10), f"n{n}", "bad" if n >= 10 else f"good{n % 3}")
    project.env["PATH"] = project.env["PATH"].split(os.pathsep)[0]  # no schedd to tell
    before = json.loads(project.crabwrap("hosts", "my.dag", "--json").stdout)
    assert (before["hosts"][0]["name"], before["hosts"][0]["state"]) == ("bad", "quarantined")
    (dag.state / "learned.json").unlink()
    assert json.loads(project.crabwrap("hosts", "my.dag", "--json", "--rebuild").stdout) == before
    assert "quarantined until" in project.crabwrap("hosts", "my.dag").stdout


@pytest.mark.pool
def test_a_dagman_that_is_gone_from_the_queue_has_died(project):
    project.job("a")
    project.dag("JOB A a.sub")
    project.crabwrap("wrap", "my.dag")
    project.write("my.crab.dag.dagman.log", event(0, 99999999, "Job submitted from host: <x>"))
    assert project.status()["dagman"]["state"] == "died"
    screen = project.crabwrap("status", "my.dag").stdout
    assert "has died" in screen and screen.endswith("crabwrap resubmit my.dag\n")
    project.crabwrap("resubmit", "my.dag")
    assert "my.dag: succeeded" in project.crabwrap("status", "my.dag", "--watch").stdout


@pytest.mark.pool
def test_a_dag_that_dagman_refuses_says_why(project):
    project.job("a")
    project.dag("JOB Child a.sub")
    assert "reserved word" in project.submit(code=1).stdout


def test_a_nodes_own_name_in_its_error_does_not_split_a_group(project):
    dag = Offline(project.path, "JOB A a.sub\nJOB B a.sub\n", policy={})
    for node in "AB":
        assert dag.pre(node) == 0
        project.write("a.err", f"AssertionError: Bad sample '{node}'")
        dag.post(dag.run_job(1, node), 1, node)
    assert "2 x exit 1: AssertionError" in project.crabwrap("status", "my.dag").stdout


def test_sites_that_are_denied_one_after_another_add_up(project):
    dag = failing(project, 1)
    for site in "XYZ":
        project.crabwrap("resubmit", "my.dag", "n0", "--deny-site", site, "--record-only")
    project.crabwrap("resubmit", "my.dag", "n0", "--allow-site", "Z", "--record-only")
    assert dag.pre("n0") == 0
    assert '!member(TARGET.GLIDEIN_Site ?: "", {"X", "Y"})' in dag.submit_text("n0")
    assert project.node("n0")["resubmits"] == 1


@pytest.mark.parametrize(
    "code, reason, advice",
    [
        ("34 Subcode 102", "over the limit", ["RequestMemory 256"]),
        ("34 Subcode 104", "over the limit", ["RequestDisk 20480"]),
        ("34 Subcode 0", "Job has exceeded request_disk", ["RequestDisk 20480"]),
        ("26 Subcode 0", "memory usage exceeded", ["RequestMemory 256"]),
        ("1 Subcode 0", "via condor_hold", []),
    ],
)
def test_a_held_job_is_advised_more_of_what_it_ran_out_of(project, code, reason, advice):
    dag = Offline(project.path)
    assert dag.pre() == 0
    project.write("my.crab.dag.dagman.log", event(0, dag.dagman, "Job submitted from host: <x>"))
    token, _ = NOTE.search(dag.submit_text()).groups()
    held = event(12, 7, "Job was held.", f"\t{reason}", f"\tCode {code}")
    dag.append(submitted(7, "A", token) + started(7) + held)
    project.env["PATH"] = project.env["PATH"].split(os.pathsep)[0]  # no schedd to ask
    screen = project.crabwrap("status", "my.dag").stdout
    assert re.findall(r"condor_qedit 7\.0 (.*)", screen) == advice
    assert "condor_release 7.0" in screen


@pytest.mark.parametrize(
    "hook, mode, said",
    [
        ("PRE", 0o755, "PRE script exited 3: check.sh strict\n"),
        ("POST", 0o755, "POST script exited 3: check.sh strict\n"),
        ("POST", 0o644, "POST script exited 1: check.sh strict (not executable)\n"),
    ],
)
def test_a_nodes_own_script_that_failed_is_named(project, hook, mode, said):
    project.script("check.sh", "exit 3").chmod(mode)
    dag = Offline(project.path, f"JOB A a.sub\nSCRIPT {hook} A check.sh strict\n", policy={})
    assert (dag.pre() if hook == "PRE" else dag.attempt(0)) != 0
    assert f"1 x {said}" in project.crabwrap("status", "my.dag").stdout
    assert ": check.sh strict" in project.node("A")["reason"]
