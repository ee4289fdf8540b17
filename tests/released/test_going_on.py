"""On a real pool, today's code finishes the DAG that release 1.0.0 left."""

from collections import Counter

import pytest
from released.upgrade import BANNED, Released

pytestmark = pytest.mark.pool

FINISHED = ("first", "big1", "big2")
STOPPED = ("parked", "failed", "hopeless")
UNFINISHED = ("running", "waiting", "resubmitted", *STOPPED)


@pytest.fixture
def old(project):
    dag = Released(project.path)
    project.env["XDG_STATE_HOME"] = dag.env["XDG_STATE_HOME"]
    project.job("job")  # from now on every job succeeds, and leaves a record
    return dag


@pytest.mark.parametrize(
    ("command", "settled_as"),
    [
        # DAGMan empties the event log before any hook runs, and this schedd never knew the jobs.
        ("condor_submit_dag my.crab.dag", "lost"),
        ("crabwrap resubmit my.dag", "removed"),
    ],
)
def test_the_dag_goes_on_to_its_end(project, old, command, settled_as):
    before = {node: old.node(node)["history"] for node in (*FINISHED, *UNFINISHED)}
    old.end_the_wait()
    project.run(*command.split())
    assert project.finish() == 0

    status = project.status()
    assert (status["state"], status["counts"]["succeeded"]) == ("succeeded", 11)
    assert not old.set_aside()
    assert Counter(ran.node for ran in project.runs()) == dict.fromkeys([*UNFINISHED, "last"], 1)
    for node, history in before.items():
        assert old.node(node)["history"][: len(history)] == history
    assert all(old.node(node)["history"] == before[node] for node in FINISHED)

    # Each pending attempt counts once.
    def causes(node):
        return [decision["cause"] for decision in project.decisions(node)]

    assert causes("running") == ["memory", settled_as, None]
    assert causes("resubmitted") == ["exit", settled_as, None]
    assert causes("posting") == [None]
    assert (project.path / "post.calls").read_text() == "posting 0 9000005.0 0 9000002\n"

    counters = {node["name"]: (node["retries"], node["resubmits"]) for node in status["nodes"]}
    assert (counters["running"], counters["waiting"]) == ((1, 0), (1, 0))
    assert {counters[node] for node in (*STOPPED, "resubmitted")} == {(0, 1)}

    ran = {each.node: each for each in project.runs()}
    assert [ran[node].memory for node in ("running", "resubmitted", "last")] == [416, 300, 418]
    assert (ran["resubmitted"].ad["JobPrio"], ran["resubmitted"].site) == ("5", "SiteA")
    assert BANNED not in {each.host for each in ran.values()}
    assert all(BANNED in each.ad["CrabwrapBarred"] for each in ran.values())  # not by luck
    assert old.hosts()[BANNED]["state"] == "banned"


def test_a_job_that_the_release_queued_follows_bans(project, old):
    """condor_qedit has to find it by `CrabwrapDag`, and change what its requirements refer to."""
    only_c = f'requirements = TARGET.Machine == "{BANNED}"'
    written = (old.state / "nodes/first.sub").read_text()
    project.write("queued.sub", f'JOB = first\nMY.DAGNodeName = "first"\n{only_c}\n{written}')
    job = project.run("condor_submit", "-terse", "queued.sub").stdout.split()[0]
    barred = project.run("condor_q", job, "-af:r", "JobStatus", "CrabwrapBarred").stdout
    assert barred.startswith("1 ") and BANNED in barred

    project.crabwrap("hosts", "my.dag", "--clear", BANNED)
    assert [ran.host for ran in project.until(project.runs, 120)] == [BANNED]
