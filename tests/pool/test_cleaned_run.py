"""`clean` under a real DAGMan."""

from collections import Counter

import pytest

pytestmark = pytest.mark.pool


def test_it_is_refused_while_the_dag_runs_and_a_cleaned_failure_goes_on(project):
    project.job("a", '[ $NODE != B ] || { await go; [ -e "$RECORD/../mended" ]; }')
    project.dag("JOB A a.sub\nJOB B a.sub\nPARENT A CHILD B", "inner.dag")
    project.dag("JOB First a.sub\nSUBDAG EXTERNAL S inner.dag")
    project.start(*project.policy(""))
    for dag in ("my.dag", "inner.dag"):
        assert "running" in project.crabwrap("clean", dag, "--all", code=2).stderr
    project.write("go", "")
    assert project.finish() == 1

    before = project.status()
    assert "not crabwrap's" not in project.crabwrap("clean", "my.dag").stdout
    assert not [*project.path.glob("*.crab.dag"), *project.path.glob("*/nodes/*.json")]
    assert project.status() == before

    project.write("mended", "")
    project.crabwrap("resubmit", "my.dag", "--wait")
    assert Counter(ran.node for ran in project.runs()) == {"First": 1, "A": 1, "B": 2}
    assert [each["action"] for each in project.decisions("B", "inner.dag")] == ["fail", "succeed"]

    project.crabwrap("clean", "my.dag")
    assert "succeeded already" in project.submit(code=2).stderr
    project.crabwrap("clean", "my.dag", "--all")
    assert not list(project.path.glob("*.crab*"))
