"""Jobs that no machine can take: saying why, and giving them a new request."""

import shlex

import pytest

from crabwrap.analysis.idle import why_idle
from crabwrap.analysis.status import status_of
from crabwrap.condor import pool
from crabwrap.store.paths import Paths
from crabwrap.store.run import load_run

pytestmark = pytest.mark.pool


def unmatched(project, barred=lambda work, host, site: None):
    paths = Paths.of(str(project.path / "my.dag"))
    groups = why_idle(status_of(paths), load_run(paths.folder), barred)
    return {node: group for group in groups for node in group.nodes}


def queued(project, constraint="true"):
    ours = f'Iwd == "{project.path}" && JobStatus == 1 && DAGNodeName isnt undefined'
    asked = ("condor_q", "-constraint", f"{ours} && {constraint}", "-af", "DAGNodeName")
    return sorted(project.run(*asked).stdout.split())


def test_the_reason_names_the_change_and_the_cure_works(project):
    project.job("big", submit="request_memory = 20GB")
    project.job("wide", submit="request_cpus = 17")
    project.job("picky", submit="requirements = HasUnicorn")
    project.job("unknown", submit='requirements = Owner == "nobody"')
    project.dag("\n".join(f"JOB {n} {n}.sub" for n in ("big", "wide", "picky", "unknown")))
    project.start()
    project.until(lambda: len(queued(project)) == 4)
    cluster, found = project.dagman_cluster(), unmatched(project)
    assert {name: group.reason for name, group in found.items()} == {
        "big": "It asks for 20,480 MB of memory (its submit file's), and the largest known machine"
        " that it matches has 16,384 MB.",
        "wide": "No known machine that it matches has the 17 cores of its submit file.",
        "picky": "No known machine matches its own requirements: HasUnicorn",
    }
    assert found["big"].cure.endswith("my.dag big --memory 16384MB")

    assert "no node has failed" in project.crabwrap("resubmit", "my.dag").stderr
    assert "no node has failed" in project.crabwrap("resubmit", "my.dag", "--cpus", 1).stderr
    assert "new request" in project.crabwrap("resubmit", "my.dag", "big", code=2).stderr
    assert not project.state("big").get("history")

    project.job("picky")
    project.job("unknown")
    for name in ("wide", "picky"):
        project.run(*shlex.split(found[name].cure, comments=True))
    done = project.crabwrap(
        "resubmit",
        "my.dag",
        *sorted(n for n in found if n[0] == "b"),
        "unknown",
        "--memory",
        "256MB",
        "--wait",
    )
    assert "big, unknown left the queue" in done.stderr
    assert "stay idle" not in done.stderr
    assert [ran.memory for ran in project.runs("big")] == [256]
    assert project.decisions("big")[0]["free"] == "blameless"
    assert (len(project.runs()), project.dagman_cluster()) == (4, cluster)


def test_a_request_that_a_rule_or_the_queue_raised(project):
    project.job("a", "exit 1")
    project.job("b", submit="request_cpus = 17")
    project.job("c", "exit 2", "requirements = NumJobStarts >= 0\nrequest_memory = 200")
    project.dag("JOB A a.sub\nJOB B b.sub\nJOB C c.sub")
    rule = '[[rule]]\nname = "more"\nexit_codes = [2]\nmax_retries = 1\nmemory_factor = 100\n'
    project.start(*project.policy(rule))
    project.until(lambda: project.are("failed", "A") and "B" in queued(project))
    edit = ("condor_qedit", "-constraint", f'Iwd == "{project.path}" && DAGNodeName == "B"')
    project.run(*edit, "RequestMemory", "max({128, 30000})", "RequestCpus", "1")
    assert "30,000 MB of memory (taken from its siblings" in unmatched(project)["B"].reason

    # Its requirements needed the job, so nothing could keep the rule within the pool's sizes.
    project.until(lambda: queued(project, "RequestMemory == 20000"))
    assert "C" not in unmatched(project)
    project.job("c", submit="request_memory = 200")
    assert "20,000 MB of memory (raised by the rule more)" in unmatched(project)["C"].reason

    done = project.crabwrap("resubmit", "my.dag", "A", "--disk", "900TB", "--record-only")
    assert "A may stay idle" in done.stderr
    assert "MB of disk" in done.stderr


@pytest.mark.thorough
def test_places_that_a_person_or_a_bar_took_away(project, monkeypatch):
    project.job("a", submit='request_memory = 20GB\nrequirements = GLIDEIN_Site != "SiteC"')
    project.dag("JOB A a.sub")
    project.start()
    project.until(lambda: queued(project))
    warned = project.crabwrap("resubmit", "my.dag", "A", "--memory", "17000MB").stderr
    assert "A may stay idle" in warned
    project.until(lambda: queued(project, "RequestMemory == 17000"))
    assert "17,000 MB of memory (given at a resubmit)" in unmatched(project)["A"].reason

    denied = "Every known machine that fits it is denied by a resubmit (SiteA, SiteB)."
    options = ("--memory", "128MB", "--deny-site", "SiteA,SiteB")
    assert denied in " ".join(project.crabwrap("resubmit", "my.dag", "A", *options).stderr.split())
    project.until(lambda: queued(project, "RequestMemory == 128"))
    assert unmatched(project)["A"].reason == denied
    with monkeypatch.context() as patch:  # as in a pool too large to list
        patch.setattr(pool, "MOST_MACHINES", 1)
        assert "denied by a resubmit" in unmatched(project)["A"].reason

    for host in ("wn-a.localhost", "wn-b.localhost"):
        project.crabwrap("hosts", "my.dag", "--ban", host)
    project.run(*shlex.split(unmatched(project)["A"].cure))
    project.until(lambda: len(project.decisions("A")) == 3 and queued(project))
    assert not unmatched(project, lambda work, host, site: "banned" if site == "SiteA" else None)
    found = unmatched(project, lambda work, host, site: work and "banned")["A"]
    assert found.reason.endswith("is banned (wn-a.localhost, wn-b.localhost).")
    assert found.cure.startswith("crabwrap hosts")
    assert not project.runs()
