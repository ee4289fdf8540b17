"""What one node's failure teaches reaches the other nodes' jobs."""

import json
import time

import pytest

pytestmark = pytest.mark.pool


def nodes(project, count):
    project.dag("\n".join(f"JOB n{i} a.sub" for i in range(count)))


def hosts(project, *options):
    found = json.loads(project.crabwrap("hosts", "my.dag", "--json", *options).stdout)
    return {host["name"]: host["state"] for host in found["hosts"]}


def test_a_black_hole_is_quarantined_and_its_failures_are_given_back(project):
    # The rank draws jobs to the black hole, as its always free slots do in a real pool.
    project.job("a", '[ "$SITE" != SiteA ] || exit 1; sleep 6', 'rank = GLIDEIN_Site == "SiteA"')
    nodes(project, 40)
    screen = project.submit("--", "-maxjobs", "14").stdout
    assert hosts(project)["wn-a.localhost"] == "quarantined"
    assert "wn-a.localhost is in quarantine" in screen

    since = json.loads((project.path / "my.dag.crabwrap/learned.json").read_text())
    barred = since["barred"]["host"]["wn-a.localhost"]["since"]
    late = [ran for ran in project.runs() if ran.began > barred + 15]
    assert late and all(ran.site != "SiteA" for ran in late)
    assert any(d["free"] == "host" for i in range(40) for d in project.decisions(f"n{i}"))
    changed = project.crabwrap("replay", "my.dag", "--json").stdout.splitlines()
    for decision in map(json.loads, changed):
        assert decision in project.decisions(decision["node"])


def test_a_ban_reaches_idle_jobs_and_a_claim_is_not_reused(project):
    # A limit that is not configured is 2,308,032, so one of these jobs runs at a time.
    submit = 'requirements = GLIDEIN_CMSSite == "SiteB"\nconcurrency_limits = $(limit):2000000'
    project.job("a", "await go", submit.replace("$(limit)", f"ban{project.path.stat().st_ino}"))
    project.job("clock", "await go; sleep 10")
    project.dag("JOB n0 a.sub\nJOB n1 a.sub\nJOB clock clock.sub")
    project.start()
    project.until(lambda: project.runs("clock") and len(project.runs()) == 2)
    assert hosts(project, "--ban", "wn-b.localhost")["wn-b.localhost"] == "banned"
    project.write("go", "")
    project.until(lambda: project.decisions("clock"))
    assert len(project.runs()) == 2 and project.status()["counts"]["idle"] == 1
    assert hosts(project, "--clear", "WN-B")["wn-b.localhost"] == "healthy"
    assert project.finish() == 0


def test_siblings_start_with_the_memory_that_others_needed(project):
    project.job("a", '[ "$MEMORY" -gt 200 ] || eat 150')
    nodes(project, 16)
    screen = project.submit("--", "-maxjobs", "4").stdout
    assert len([ran for ran in project.runs() if ran.memory == 128]) <= 8
    assert "which their siblings needed" in screen


@pytest.mark.parametrize("ending", ["trial", "resubmit"])
def test_the_breaker_pauses_and_every_node_finishes_after_the_outage(project, ending):
    body = '[ -e "$RECORD/../mended" ] || { echo "the database is down" >&2; exit 1; }'
    project.job("a", body, 'rank = GLIDEIN_Site == {"SiteA", "SiteB", "SiteC"}[ClusterId % 3]')
    nodes(project, 24)
    gap = "3s" if ending == "trial" else "1h"
    project.start(
        "--set",
        "breaker.sample=8",
        "--set",
        f"breaker.trial={gap}",
        "--set",
        "poll=2s",
        "--",
        "-maxjobs",
        "4",
    )
    project.until(lambda: project.status()["learned"]["paused"])
    assert "the database is down" in project.crabwrap("status", "my.dag").stdout
    assert len(project.runs()) < 24

    project.write("mended", "")
    if ending == "resubmit":
        assert "pause is over" in project.crabwrap("resubmit", "my.dag").stderr
    assert project.finish() == 0
    assert set(hosts(project).values()) == {"healthy"}


def test_the_breaker_can_abort(project):
    project.job("a", "exit 1", 'rank = GLIDEIN_Site == {"SiteA", "SiteB", "SiteC"}[ClusterId % 3]')
    nodes(project, 30)
    project.submit(
        "--set", "breaker.sample=8", "--set", "breaker.action=abort", "--", "-maxjobs", "4", code=1
    )
    assert 8 <= len(project.runs()) < 30


def test_other_jobs_wait_for_one_of_the_first_wave_to_succeed(project):
    project.job("a", "await go")
    nodes(project, 14)
    project.start("--set", "quarantine.nodes=2", "--set", "quarantine.head_start=1h")
    project.until(lambda: project.status()["counts"]["idle"] == 4 and len(project.runs()) == 10)
    time.sleep(5)  # several negotiation cycles
    assert len(project.runs()) == 10
    project.write("go", "")
    assert project.finish() == 0


def test_a_learned_size_reaches_siblings_that_are_idle(project):
    submit = "requirements = $(ready:true) || TARGET.Memory > 0 && MY.RequestMemory > 128"
    project.job("a", '[ "$MEMORY" -gt 200 ] || eat 150', submit)
    project.dag('JOB A a.sub\nJOB B a.sub\nJOB Idle a.sub\nVARS Idle ready="false"')
    project.start("--set", "sizing.nodes=2")
    (ran,) = project.until(lambda: project.runs("Idle"), 60)
    assert ran.memory > 200
