"""The runner's evidence names the rank or the host at fault, and the work goes elsewhere."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = pytest.mark.pool

GLOO_JOB = Path(__file__).parents[1] / "diagnose" / "gloo_job.py"


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
def test_a_stuck_rank_is_named_and_the_retry_finishes_on_another_host(project):
    # Loading torch can take longer than the silence, so there are dots until the first step.
    body = f"""
        until grep -qs "step 0" _condor_stdout; do echo . >&2; sleep 1; done &
        {sys.executable} {GLOO_JOB} --ranks 3 $([ "$N" = 1 ] && echo 1)
    """
    project.job("train/a", body, "should_transfer_files = YES\nrequest_memory = 4GB")
    project.dag("JOB A a.sub DIR train")
    project.submit("--policy", "gpu", "--set", "runner.silence=15s")

    first, second = project.runs("A")
    assert first.host != second.host
    explained = project.crabwrap("explain", "my.dag", "A", "--json").stdout
    hung, finished = json.loads(explained)["attempts"]
    assert (hung["decision"]["rule"], hung["outcome"]["findings"].get("ranks")) == ("hang", [1])
    assert finished["decision"]["action"] == "succeed"
    assert "rank 1" in " ".join(project.crabwrap("explain", "my.dag", "A").stdout.lower().split())
    assert "step 4" in (project.path / "train/A.out").read_text()


def test_a_host_without_a_required_path_is_quarantined_before_any_payload(project):
    """The hosts share a file system, so the path is one that the starter sets up for each job."""
    for site in ("SiteA", "SiteC"):
        project.write(f"{site}/cvmfs/setup.sh", "there")
    project.write("SiteB/nothing", "")
    names = [f"N{n}" for n in range(6)]
    submit = f"""
        should_transfer_files = YES
        transfer_input_files = {project.path}/$$(GLIDEIN_Site)/
        rank = GLIDEIN_Site == "SiteB"
    """
    project.job("a", "test -f cvmfs/setup.sh", submit)
    # Only the first node can meet the host: the others start after it has been found out.
    project.dag(
        "".join(f"JOB {name} a.sub\n" for name in names)
        + 'VARS N0 APPEND requirements="GLIDEIN_Site == \\"SiteB\\" || $(RETRY) > 0"\n'
        + f"PARENT N0 CHILD {' '.join(names[1:])}"
    )
    policy = """
        extends = "default"
        max_retries = 0
        runner = { enabled = true, probes = ["paths"] }
        probes = { paths = ["cvmfs/setup.sh"] }
    """
    project.submit(*project.policy(policy))

    runs = project.runs()
    assert sorted(ran.node for ran in runs) == names
    assert "wn-b.localhost" not in {ran.host for ran in runs}
    assert [d["cause"] for d in project.decisions("N0")] == ["host", None]
    assert [len(project.decisions(name)) for name in names[1:]] == [1] * 5
    assert {node["retries"] for node in project.status()["nodes"]} == {0}
    hosts = project.crabwrap("hosts", "my.dag").stdout
    assert "quarantine" in next(line for line in hosts.splitlines() if "wn-b" in line).lower()
    assert "cvmfs/setup.sh" in project.decisions("N0")[0]["reason"]
