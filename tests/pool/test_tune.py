import pytest
from pool.harness import Project

pytestmark = pytest.mark.pool

BODY = """
case $NODE in
    bug*) exit 1;;
    flaky*) [ $N -gt 1 ] || exit 75;;
esac
touch "$RECORD/../done.$NODE"
"""
KINDS = {"bug": 5, "flaky": 2, "fine": 2}


def prepared(project):
    project.job("job", BODY)
    nodes = [f"{kind}{n}" for kind, count in KINDS.items() for n in range(count)]
    project.dag("".join(f"JOB {node} job.sub\n" for node in nodes) + "RETRY ALL_NODES 10")
    return project


def finished(project):
    return sorted(path.name for path in project.path.glob("done.*"))


@pytest.mark.thorough
def test_a_policy_tuned_on_a_plain_run_wastes_less_and_finishes_as_many(project):
    plain, tuned = (prepared(Project(project.path / name)) for name in ("plain", "tuned"))
    plain.run("condor_submit_dag", "my.dag")
    assert plain.finish("my.dag") == 1
    assert len(plain.runs()) == 5 * 11 + 2 * 2 + 2

    tuned.crabwrap("tune", plain.path / "my.dag.nodes.log", "-o", "tuned.toml")
    tuned.crabwrap("check", "tuned.toml", "--strict")
    # The very same DAG, RETRY 10 and all. Quarantine could give a failure back, and blur the count.
    tuned.submit("--policy", "tuned.toml", "--set", "quarantine.enabled=false", code=1)
    assert len(tuned.runs()) == 5 * 1 + 2 * 2 + 2
    assert finished(tuned) == finished(plain)
    assert len(finished(plain)) == 4
