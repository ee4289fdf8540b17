"""No crash loses or doubles an attempt."""

import contextlib
import os
import random
import signal
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.pool


def next_dagman(project, spared):
    """Its process id. Only this test's own DAGMan has this name."""
    name = f"condor_scheduniv_exec.{project.dagman_cluster()}.0"

    def alive():
        with contextlib.suppress(OSError, IndexError):
            pid = project.dagman_pid()
            if pid != spared and name in Path(f"/proc/{pid}/cmdline").read_text():
                return pid
        return None

    return project.until(alive)


def test_dagman_killed_twenty_times(project):
    chance = random.Random(3)
    needs = {f"n{i}": chance.choice([1, 1, 2, 3]) for i in range(50)}
    project.job("a", '[ "$N" -ge "$1" ]', "arguments = $(needs)")
    project.job("last", "await killed")
    lines = [f'JOB {name} a.sub\nVARS {name} needs="{runs}"' for name, runs in needs.items()]
    lines += [f"PARENT n{i - 5} CHILD n{i}" for i in range(5, 50)]
    project.dag("\n".join([*lines, "JOB last last.sub"]))
    project.start(*project.policy('[[rule]]\nname = "again"'))

    pid = None
    for _ in range(20):
        pid = next_dagman(project, pid)
        time.sleep(chance.uniform(0.5, 5))
        os.kill(pid, signal.SIGKILL)
    project.write("killed", "")
    assert project.finish() == 0
    assert {name: len(project.runs(name)) for name in needs} == needs
    nodes = {node["name"]: node for node in project.status()["nodes"]}
    assert {name: nodes[name]["retries"] + 1 for name in needs} == needs
    assert not any(node["resubmits"] for node in nodes.values())


@pytest.mark.parametrize(
    "again", [("crabwrap", "submit", "my.dag"), ("condor_submit_dag", "my.crab.dag")]
)
def test_attempts_whose_post_never_finished_are_settled(project, again):
    """`submit` still has the event log. A plain rescue run has only condor_history."""
    project.job("quick")
    project.job("long", '[ "$N" = 2 ] || sleep 200')
    project.script("post", 'echo "$@" >>post.txt; until [ -e go ]; do sleep 0.3; done')
    project.dag("JOB Q quick.sub\nSCRIPT POST Q post $RETURN\nJOB L long.sub\nJOB U quick.sub")
    project.dag((project.path / "my.dag").read_text() + "CATEGORY U none\nMAXJOBS none 0")
    project.start(*project.policy(""))
    project.until(lambda: (project.path / "post.txt").exists() and project.runs("L"))
    cluster = project.dagman_cluster()
    project.run("condor_rm", cluster)
    project.finish()
    project.until(
        lambda: (
            not project.run(
                "condor_q", "-constraint", f"DAGManJobId == {cluster}", "-af", "Cmd"
            ).stdout
        )
    )

    project.write("go", "")
    for name in ("my.dag", "my.crab.dag"):
        project.write(name, (project.path / name).read_text().replace("MAXJOBS none 0", ""))
    project.run(*again)
    assert project.finish() == 0
    assert [len(project.runs(node)) for node in "QLU"] == [1, 2, 1]
    assert (project.path / "post.txt").read_text() == "0\n0\n"
    assert [(d["action"], d["retries"]) for d in project.decisions("L")] == [
        ("retry", 0),
        ("succeed", 0),
    ]
    assert len(project.decisions("U")) == len(project.decisions("Q")) == 1


def test_a_dagman_that_is_held_and_removed_recovers(project):
    project.job("a", '[ "$N" -ge 2 ] && await go')
    project.dag("JOB A a.sub")
    project.start()
    project.until(lambda: len(project.runs("A")) == 2)
    cluster = project.dagman_cluster()
    project.run("condor_hold", cluster)
    project.until(lambda: project.status()["state"] == "held")
    assert f"condor_release {cluster}" in project.crabwrap("status", "my.dag").stdout
    project.until(lambda: not Path(f"/proc/{project.dagman_pid()}").exists())
    project.run("condor_rm", cluster)
    project.finish()
    project.write("go", "")
    project.until(
        lambda: (
            not project.run(
                "condor_q", "-constraint", f"DAGManJobId == {cluster}", "-af", "Cmd"
            ).stdout
        )
    )
    project.submit()
    node = project.node("A")
    assert (node["retries"], node["resubmits"]) == (1, 0)
