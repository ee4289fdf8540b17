"""Nodes of several jobs: the others finish, and only the unfinished run again."""

import os
import signal
from collections import Counter

import pytest
from pool.harness import Project

pytestmark = [pytest.mark.pool, pytest.mark.main_job]

# Job 2 is held on its first run. Job 3 runs until DAGMan has asked for its removal.
BODY = """
    echo "$1 $2" >>"$RECORD/../$NODE.starts"; echo "result of $2"
    if [ "$1" = 2 ] && mkdir "$RECORD/../$NODE.held"; then
        until [ "$(wc -l <"$RECORD/../$NODE.starts")" -ge 4 ]; do sleep 0.3; done
        exit 42
    fi
    [ "$1" = 3 ] || exit 0
    until grep -qs "Error:.*'$NODE'" "$RECORD"/../*.dagman.out; do sleep 0.3; done
    [ ! -e "$RECORD/../slow" ] || await go
    sleep 2
"""
SUBMIT = """
    arguments = $(Process) $(item)
    output = $(JOB).$(Process).out
    error = $(JOB).$(Process).err
    on_exit_hold = ExitCode =?= 42
"""
ITEMS = "queue item in (w, x, y, z)"
ONE_MORE = {"0 w": 1, "1 x": 1, "2 y": 2, "3 z": 1}


def starts(project, node):
    return Counter((project.path / f"{node}.starts").read_text().splitlines())


def test_only_the_held_job_runs_again(project):
    made = Project(project.path / "My Analysis")
    made.job("a", BODY, SUBMIT, ITEMS)
    made.job("late", BODY, SUBMIT + "    max_idle = 2", "queue item from list")
    made.write("list", "w\nx\ny\nz\n")
    made.script("note", 'echo "$@" >>notes')
    # condor_submit, unlike DAGMan's own submit, can be set to empty the output files.
    made.write("inner.dag", "JOB Inner a.sub\nCONFIG inner.config\n")
    made.write("inner.config", "DAGMAN_USE_DIRECT_SUBMIT = False\n")
    made.dag("""
        ENV SET _CONDOR_SUBMIT_SKIP_FILECHECKS=False
        JOB Scripts a.sub
        SCRIPT PRE Scripts note pre
        SCRIPT POST Scripts note post $RETURN $JOB_COUNT $EXIT_CODES
        JOB Late late.sub
        SUBDAG EXTERNAL S inner.dag
    """)
    made.crabwrap("wrap", "my.dag")
    made.run("condor_submit_dag", "my.crab.dag")
    assert made.finish() == 0

    for node in ("Scripts", "Late", "Inner"):
        assert starts(made, node) == ONE_MORE, node
        results = [(made.path / f"{node}.{proc}.out").read_text() for proc in range(4)]
        assert results == [f"result of {item}\n" for item in "wxyz"], node
    assert (made.path / "notes").read_text() == "pre\npost 0 4 0\n"
    story = " ".join(made.crabwrap("explain", "my.dag", "Late").stdout.split())
    assert "Only job 2 has to run again: 3 others finished." in story


def test_they_finish_through_a_crash_and_under_the_runner_but_not_after_a_removal(project):
    project.job("a", BODY, SUBMIT + "    should_transfer_files = YES", ITEMS)
    project.job("own", "sleep 200", "periodic_remove = ProcId == 1 && JobStatus == 2", "queue 2")
    project.write("slow", "")
    project.dag("JOB A a.sub\nJOB Own own.sub")
    project.start("--set", "runner.enabled=true")
    out = project.path / "my.crab.dag.dagman.out"
    project.until(lambda: out.exists() and "'node' 'A'" in out.read_text())
    assert project.node("A")["state"] == "running"
    # As under plain DAGMan, the job that its own policy removed has taken the other with it.
    project.until(lambda: project.are("failed", "Own"))

    os.kill(project.dagman_pid(), signal.SIGKILL)
    project.until(lambda: "done with RECOVERY" in out.read_text())
    project.write("go", "")
    assert project.finish() == 1
    assert starts(project, "A") == ONE_MORE
    assert [decision["action"] for decision in project.decisions("A")] == ["retry", "succeed"]
