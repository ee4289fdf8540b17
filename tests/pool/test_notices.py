"""A person hears when they are needed, and the site's monitoring sees it too."""

import json
import os
import signal
import time

import pytest
from told import MAIL_PROGRAM, TO_A_FILE, counts, mails, notices

pytestmark = pytest.mark.pool
NEEDS_INPUT = "should_transfer_files = YES\ntransfer_input_files = in.txt"


def watchers(project, dagman=None):
    its = f"CrabwrapWatches == {dagman or project.dagman_cluster()}"
    return project.run("condor_q", "-constraint", its, "-af", "ClusterId").stdout.split()


def events(project):
    return [notice["event"] for notice in notices(project)]


@pytest.mark.main_job
def test_a_parked_node_and_the_end_bring_one_notice_each_by_command_and_by_mail(project):
    project.env["_CONDOR_MAIL"] = str(project.script("mail.sh", MAIL_PROGRAM))
    project.job("a", submit=NEEDS_INPUT)
    project.job("last", "exit 7")
    project.dag("JOB A a.sub\nFINAL F last.sub")
    project.start(*TO_A_FILE, "--set", "notify.mail=me@example.org", "--set", "poll=1s")
    dag, dagman = str(project.path / "my.dag"), project.dagman_cluster()

    (parked,) = project.until(lambda: notices(project))
    text = parked.pop("text")
    assert parked == {"event": "parked", "dag": dag, "nodes": ["A"], "count": 1}
    assert "in.txt is missing" in text and f"crabwrap resubmit {dag}" in text
    subject = "[crabwrap] my.dag: 1 node parked, waiting for you."
    assert mails(project) == [(["-s", subject, "me@example.org"], f"{text}\n")]
    assert counts(project) == [1, 0, 0]
    (line,) = [x for x in project.crabwrap("status").stdout.splitlines() if " my.dag " in x]
    assert line.split()[:2] == ["running", str(dagman)] and "Needs you: 1 node parked" in line
    assert "my.dag: running" in project.crabwrap("status", dagman, "--check", code=1).stdout

    project.write("in.txt", "")
    assert project.finish() == 1  # as under plain DAGMan, whose FINAL node has the last word
    project.until(lambda: not watchers(project))
    assert events(project) == ["parked", "failed", "ended"] and len(mails(project)) == 3
    ended = notices(project)[-1]
    assert ended["nodes"] == ["F"] and "my.dag has failed, with 1 of 2 nodes done" in ended["text"]
    assert len(project.runs("F")) == 1
    project.crabwrap("clean", "my.dag", "--yes")
    nodes_job = project.runs("A")[0].ad["ClusterId"]
    assert "my.dag: failed" in project.crabwrap("status", f"{nodes_job}.0").stdout


def test_a_command_that_never_returns_delays_nothing(project):
    project.job("a", submit=NEEDS_INPUT)
    project.dag("JOB A a.sub")
    hang = project.script("hang.sh", "[ -e pids ] && exit 1; echo $PPID $$ >pids; exec sleep 600")
    project.start("--set", f'notify.command=["{hang}"]', "--set", "poll=1s")
    pids = project.path / "pids"
    watcher, command = map(int, project.until(lambda: pids.exists() and pids.read_text().split()))
    os.kill(watcher, signal.SIGSTOP)  # so that it does not even time the command out
    try:
        project.write("in.txt", "")
        assert project.finish() == 0
        os.kill(command, signal.SIGKILL)
    finally:
        os.kill(watcher, signal.SIGCONT)
    project.until(lambda: "A notice by command failed" in project.screen())
    project.run("condor_rm", *watchers(project))  # which would try again for minutes


def test_with_no_command_of_ours_a_stuck_job_and_a_removal_are_told(project):
    project.job("a", submit="request_memory = 20GB")
    project.dag("JOB A a.sub")
    project.crabwrap("wrap", "my.dag", *TO_A_FILE)
    project.run("condor_submit_dag", "my.crab.dag")
    (stuck,) = project.until(lambda: notices(project))
    assert (stuck["event"], stuck["nodes"]) == ("stuck", ["A"])
    assert "my.dag A --memory 16384MB" in stuck["text"]

    project.run("condor_rm", project.dagman_cluster())
    project.until(lambda: not watchers(project))
    assert events(project) == ["stuck", "ended"]
    assert "my.dag was removed, with 0 of 1 node done" in notices(project)[-1]["text"]


def test_the_counts_need_no_notices_and_take_in_a_sub_dag(project):
    project.job("a", "await go", NEEDS_INPUT)
    project.job("b", '[ "$N" != 1 ] || exit 9')
    project.dag("JOB A a.sub", "inner.dag")
    project.dag("SUBDAG EXTERNAL S inner.dag\nJOB B b.sub")
    later = 'extends = "default"\npoll = "1s"\n[[rule]]\nname = "x"\nexit_codes = [9]\ndelay = '
    project.start(*project.policy(f'{later}"1h"'))
    project.until(lambda: counts(project) == [1, 1, 0])
    project.until(lambda: counts(project, "inner.crab.dag") == [1, 0, 0])
    assert not watchers(project)
    listed = map(json.loads, project.crabwrap("status", "--json").stdout.splitlines())
    ours = [each["dag"] for each in listed if each["dag"].startswith(f"{project.path}/")]
    assert ours == [str(project.path / "my.dag")]
    its = f"crabwrap.notify {project.path}/"
    project.until(lambda: not project.run("pgrep", "-f", its, code=None).stdout)  # none sleeps

    project.policy(f'{later}"1s"')
    project.write("in.txt", "")
    project.until(lambda: counts(project) == [0, 0, 0])
    project.write("go", "")
    assert project.finish() == 0


@pytest.mark.thorough
def test_a_dag_that_dagman_cannot_read_is_told_of(project):
    project.job("a")
    project.dag("JOB A a.sub\nNONSENSE A")
    project.start(*TO_A_FILE)
    assert project.finish() == 1
    (ended,) = project.until(lambda: notices(project))
    assert "my.dag has failed" in ended["text"] and "DAGMan exited 1" in ended["text"]


@pytest.mark.thorough
def test_status_says_when_the_watchers_job_is_held_or_gone(project):
    project.job("a", "await go")
    project.dag("JOB A a.sub")
    project.start(*TO_A_FILE)
    project.until(project.runs)
    (watcher,) = watchers(project)
    project.run("condor_hold", watcher)
    assert f"is held. Release it: condor_release {watcher}" in project.screen()
    project.run("condor_rm", watcher)
    assert "No notice will come of its end" in project.screen()
    project.crabwrap("notify", "my.dag")
    assert "No notice will come" not in project.screen()
    project.write("go", "")
    assert project.finish() == 0
    project.until(lambda: not watchers(project))
    assert events(project) == ["trial", "ended"]


@pytest.mark.thorough
def test_no_end_is_lost_behind_a_slow_command(project):
    project.job("a", '[ "$N" != 1 ]')
    project.dag("JOB A a.sub")
    slow = 'notify.command=["/bin/sh", "-c", "sleep 25; cat >>told.jsonl"]'
    project.submit("--set", slow, "--set", "max_retries=0", "--set", 'notify.on=["ended"]', code=1)
    project.crabwrap("resubmit", "my.dag", "--wait")
    project.submit("--", "-force")
    project.until(lambda: len(notices(project)) >= 3 and not watchers(project))
    assert [notice["count"] for notice in notices(project)] == [1, 0, 0]


@pytest.mark.thorough
def test_a_dagman_that_waits_for_something_else_moves_the_watcher_once_at_the_most(project):
    project.job("a", "await go")
    project.dag("JOB A a.sub")
    project.dag("JOB A a.sub", "never.dag")
    project.start(*TO_A_FILE)
    project.run("condor_submit_dag", "-append", "requirements = false", "never.dag")
    time.sleep(100)
    starts = project.run("condor_q", *watchers(project), "-af", "NumJobStarts").stdout
    assert int(starts) <= 2


@pytest.mark.thorough
def test_the_watcher_gives_its_place_to_a_dagman(project, own_pool):
    own_pool("START_SCHEDULER_UNIVERSE = TotalSchedulerJobsRunning < 2")
    project.job("a", "await go")
    project.job("b")
    project.dag("JOB A a.sub")
    project.dag("JOB B b.sub", "other.dag")
    project.start(*TO_A_FILE)
    project.until(project.runs)
    project.run("condor_submit_dag", "other.dag")
    assert project.finish("other.dag") == 0
    project.write("go", "")
    project.until(lambda: notices(project))
    assert events(project) == ["ended"]


@pytest.mark.thorough
def test_a_schedd_that_refuses_the_watchers_job_costs_only_the_end(project, own_pool):
    own_pool("""
        SUBMIT_REQUIREMENT_NAMES = Known
        SUBMIT_REQUIREMENT_Known = isUndefined(CrabwrapWatches)
    """)
    project.job("a", submit=NEEDS_INPUT)
    project.dag("JOB A a.sub")
    assert "was refused" in project.crabwrap("submit", "my.dag", *TO_A_FILE).stderr
    project.until(lambda: notices(project, "parked"))
    assert "No notice will come of its end" in project.screen()


@pytest.mark.thorough
def test_the_counts_come_back_when_dagman_restarts(project):
    project.job("a", submit=NEEDS_INPUT)
    project.dag("JOB A a.sub")
    project.start("--set", "poll=1s")
    project.until(lambda: counts(project) == [1, 0, 0])
    out = project.path / "my.crab.dag.dagman.out"
    os.kill(project.dagman_pid(), signal.SIGKILL)
    project.until(lambda: "Running PRE" in out.read_text().partition("RECOVERY mode")[2])
    project.until(lambda: counts(project) == [1, 0, 0])
