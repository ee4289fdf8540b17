"""In each state of a real DAG, the report has `status`'s counts and the jobs' own hours."""

import json
import re
import time

import htcondor2
import pytest
from invoke import invoke
from report_page import Page

pytestmark = pytest.mark.pool

SUBMIT = "log = jobs.log\nrequest_cpus = 2"  # a log of their own, which no new run empties
PARK = '[[rule]]\nname = "licence"\nexit_codes = [77]\naction = "park"'
EVENT = htcondor2.JobEventType
ENDS = (EVENT.JOB_TERMINATED, EVENT.JOB_EVICTED, EVENT.JOB_HELD, EVENT.JOB_ABORTED)


@pytest.fixture(autouse=True)
def _in_its_folder(project, monkeypatch):
    monkeypatch.chdir(project.path)


def recorded(project):
    """The core-seconds of the runs that have ended, and of those among them that did not exit 0."""
    began, spent, wasted = {}, 0, 0
    if (project.path / "jobs.log").exists():
        with htcondor2.JobEventLog(str(project.path / "jobs.log")) as log:
            for event in log.events(stop_after=0):
                job = event.cluster, event.proc
                if event.type == EVENT.EXECUTE:
                    began[job] = event.timestamp
                elif event.type in ENDS and job in began:
                    cost = 2 * (event.timestamp - began.pop(job))
                    spent, wasted = spent + cost, wasted + cost * (event.get("ReturnValue") != 0)
    return spent, wasted


def checked(project, headline, **counts):
    """Waits for those counts in `status`, and then holds the report to it."""

    def look():
        status = json.loads(invoke(["status", "my.dag", "--json"]).stdout)
        states = {node["name"]: node["state"] for node in status["nodes"]}
        return {state: n for state, n in status["counts"].items() if n}, states, recorded(project)

    def steady():
        time.sleep(0.7)  # each look costs a condor_q
        before = look()
        page = before[0] == counts and Page("my.dag")
        return page and look() == before and (page, *before[1:])

    page, states, (spent, wasted) = project.until(steady)
    assert (page.headline, page.counts) == (headline, counts)
    assert re.search(r"\d+ nodes: .*", invoke(["status", "my.dag"]).stdout)[0] in page.text
    stopped = {name for name, state in states.items() if state in ("failed", "parked", "held")}
    assert stopped <= page.nodes.keys()
    assert all(state == states[name] and error for name, (state, error) in page.nodes.items())
    assert (page.seconds("spent"), page.seconds("wasted")) == (spent, wasted)
    assert bool(spent) == ("succeeded" in counts)
    return page


def has_run_a_while(project, node, times=1):
    runs = project.runs(node)
    return len(runs) == times and time.time() > runs[-1].began + 2


def test_from_not_started_to_removed(project):
    project.job("job", "[ $NODE = quick ] && sleep 2 || await never", SUBMIT)
    project.dag("JOB quick job.sub\nJOB slow job.sub\nJOB last job.sub\nPARENT slow CHILD last")
    project.crabwrap("wrap", "my.dag")
    page = checked(project, "Not started: 0 of 3 nodes done", pending=3)
    assert f"cd {project.path} crabwrap submit my.dag" in page.text

    project.start()
    project.until(lambda: has_run_a_while(project, "slow"))
    page = checked(project, "Still running: 1 of 3 nodes done", succeeded=1, running=1, pending=1)
    assert re.search(r"Not counted yet: [1-9].* so far, of 1 job still running", page.text)

    slow = project.runs("slow")[0].ad["ClusterId"]
    project.run("condor_hold", slow)
    page = checked(project, "Still running: 1 of 3 nodes done", succeeded=1, held=1, pending=1)
    assert f"condor_release {slow}.0" in page.text and page.seconds("wasted")

    project.run("condor_release", slow)
    project.until(lambda: has_run_a_while(project, "slow", 2))
    project.run("condor_hold", project.dagman_cluster())
    project.until(lambda: "Job was held" in (project.path / "my.crab.dag.dagman.log").read_text())
    checked(project, "DAGMan is held: 1 of 3 nodes done", succeeded=1, running=1, pending=1)

    project.run("condor_rm", project.dagman_cluster())
    project.finish()
    project.until(lambda: "Job was aborted" in (project.path / "jobs.log").read_text())
    page = checked(project, "Removed: 1 of 3 nodes done", succeeded=1, pending=2)
    assert "removed" in page.table("cause") and "Not counted yet" not in page.text


def test_from_halted_through_failed_to_succeeded(project):
    project.job("job", 'sleep 2; await go; [ $NODE = first -o -e "$RECORD/../mended" ]', SUBMIT)
    project.dag("JOB first job.sub\nJOB second job.sub\nPARENT first CHILD second")
    project.start(*project.policy('[[rule]]\nname = "once"\nmax_retries = 1'))
    project.until(project.runs)
    project.write("my.dag.halt", "")
    project.write("go", "")
    project.finish()
    checked(project, "Halted: 1 of 2 nodes done", succeeded=1, pending=1)

    project.crabwrap("resubmit", "my.dag")
    project.finish()
    page = checked(project, "Failed: 1 of 2 nodes done", succeeded=1, failed=1)
    assert page.nodes == {"second": ("failed", "The job exited with code 1.")}

    project.write("mended", "")
    project.crabwrap("resubmit", "my.dag")
    project.finish()
    page = checked(project, "Succeeded: 2 of 2 nodes done", succeeded=2)
    assert "The event log of a run of my.dag is gone" in page.text


def test_from_parked_to_a_failed_final_node(project):
    body = "sleep 2; case $NODE.$N in licensed.1) exit 77;; tidy.*) exit 3;; esac"
    project.job("job", body, SUBMIT)
    project.job("three", body, SUBMIT, queue="queue 3")
    project.dag("JOB three three.sub", "inner.dag")  # its jobs count, and its DAGMan does not
    project.dag("SUBDAG EXTERNAL inner inner.dag\nJOB licensed job.sub\nFINAL tidy job.sub")
    project.start(*project.policy(f"poll = 1\n{PARK}"))
    checked(project, "Waiting for a person: 1 of 3 nodes done", succeeded=1, parked=1, pending=1)

    project.crabwrap("resubmit", "my.dag")
    project.finish()
    page = checked(project, "Failed in its FINAL node: 2 of 3 nodes done", succeeded=2, failed=1)
    assert page.nodes["tidy"] == ("failed", "The job exited with code 3.")


def test_a_run_of_plain_dagman(project):
    project.job("job", "sleep 2; [ $NODE = good ]", SUBMIT, queue="queue 2")
    project.job("one", "sleep 2; exit 4", SUBMIT)
    project.dag("JOB good job.sub\nJOB bad one.sub")
    project.run("condor_submit_dag", "my.dag")
    project.finish("my.dag")
    page = checked(project, "Failed: 1 of 2 nodes done", succeeded=1, failed=1)
    assert "Its newest run is plain DAGMan's" in page.text
