"""`history` on what a real HTCondor records."""

import json

import pytest

pytestmark = pytest.mark.pool

BODY = """
case $NODE in
    bug) exit 84;;
    shot) kill -9 $$;;
    flaky) [ $N = 2 ] || exit 75;;
    big) [ $MEMORY -gt 200 ] || eat 300;;
esac
"""
NODES = "".join(f"JOB {node} job.sub\n" for node in ("fine", "bug", "shot", "flaky", "big"))


def told(project, command, source, *flags):
    printed = project.crabwrap(command, source, *flags).stdout
    return [json.loads(line) for line in printed.splitlines()]


def attempts(project, source, *fields):
    lines = sorted(told(project, "history", source), key=lambda line: float(line["job_id"]))
    return [tuple(line.get(field) for field in ("node", "job_id", *fields)) for line in lines]


def test_every_record_of_a_plain_run_tells_the_same(project):
    project.job("job", BODY, "periodic_remove = JobStatus == 5\nlog = $(JOB).xml\nlog_xml = true")
    project.dag(f"{NODES}RETRY ALL_NODES 1")
    project.run("condor_submit_dag", "my.dag")
    assert project.finish("my.dag") == 1
    ours = f"DAGManJobId == {project.dagman_cluster('my.dag')}"
    for form in ("json", "long"):
        query = ("condor_history", f"-{form}", "-constraint", ours, "-match", 9)
        project.until(lambda: project.run(*query).stdout.count("ClusterId") >= 9)  # noqa: B023
        project.write(form, project.run(*query).stdout)

    fields = ("host", "memory_mb", "exit_code", "signal", "hold_code")
    logged = attempts(project, "my.dag.nodes.log", *fields)
    assert sorted(one[:4] for one in logged) == sorted(
        (ran.node, f"{ran.ad['ClusterId']}.0", ran.host, 128) for ran in project.runs()
    )
    assert {(one[0], *one[4:]) for one in logged} == {
        ("fine", 0, None, None),
        ("bug", 84, None, None),
        ("shot", None, 9, None),
        ("flaky", 75, None, None),
        ("flaky", 0, None, None),
        ("big", None, None, 21),
    }
    assert attempts(project, "json", *fields) == attempts(project, "long", *fields) == logged
    assert attempts(project, "flaky.xml", *fields) == [one for one in logged if one[0] == "flaky"]


def test_a_wrapped_run_replays_unchanged_from_its_state_and_from_its_log(project):
    project.job("job", BODY)
    project.dag(NODES)
    project.submit(code=1)
    runs = len(project.runs())
    same = project.crabwrap("replay", "my.dag", "--changed").stdout
    assert same == f"0 of {runs} decisions would change.\n"

    edit = ("--changed", "--json", "--set", "rule.memory.memory_factor=3")
    assert [(one["node"], one["attempt"]) for one in told(project, "replay", "my.dag", *edit)] == [
        ("big", 1)
    ]
    fields = ("host", "site", "memory_mb", "exit_code", "signal", "hold_code", "post_code")
    assert attempts(project, "my.crab.dag.nodes.log", *fields) == attempts(
        project, "my.dag", *fields
    )
