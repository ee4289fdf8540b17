"""What one node's failure teaches reaches the other nodes' jobs."""

import json
import time

import pytest
from told import TO_A_FILE, counts, notices

from crabwrap.core.causes import SET_ASIDE
from crabwrap.core.learn.sizing import KEPT

pytestmark = pytest.mark.pool

# A node with VARS ready="0" stays idle until the test edits its job. It is of the same kind, since
# the requirements do not name that attribute themselves.
WHEN_READY = "+Ready = $(ready:1)\n+Gate = Ready\nrequirements = MY.Gate == 1"
DOWN = '[ -e "$RECORD/../mended" ] || { echo "the database is down" >&2; exit 1; }'
EVERYWHERE = 'rank = GLIDEIN_Site == {"SiteA", "SiteB", "SiteC"}[ClusterId % 3]'


def nodes(project, count):
    project.dag("\n".join(f"JOB n{i} a.sub" for i in range(count)))


def edit(project, node, *assignment):
    project.run("condor_qedit", "-constraint", job_of(project, node), *assignment)


def queued(project, node, attribute):
    return project.run("condor_q", "-constraint", job_of(project, node), "-af", attribute).stdout[
        :-1
    ]


def job_of(project, node):
    return f'Iwd == "{project.path}" && DAGNodeName == "{node}"'


def test_a_black_hole_is_quarantined_and_its_failures_are_given_back(project):
    # The rank draws jobs to the black hole, as its always free slots do in a real pool.
    submit = """
        rank = GLIDEIN_Site == "SiteA"
        +Bound = $(bound:0)
        +Gate = Bound
        requirements = MY.Gate == 0 || GLIDEIN_Site == "SiteA"
    """
    project.job(
        "a", '[ "$SITE" != SiteA ] || [ -e "$RECORD/../mended" ] || exit 1; sleep 6', submit
    )
    project.job("other", "sleep 8", 'requirements = GLIDEIN_Site == "SiteA"')
    first = [f"n{i}" for i in range(30)]
    project.dag(
        "".join(f"JOB {name} a.sub\n" for name in first)
        + 'JOB n30 a.sub\nVARS n30 bound="1"\nJOB other other.sub\n'
        + f"PARENT {' '.join(first)} CHILD n30 other"
    )
    project.start(*TO_A_FILE, "--", "-maxjobs", "14")
    project.until(lambda: project.are("succeeded", "other"))  # the host is open to other kinds
    assert project.hosts()["wn-a.localhost"] == "quarantined"
    assert "wn-a.localhost is in quarantine" in project.screen()
    assert not project.runs("n30") and "in quarantine" in project.node("n30")["reason"]
    (notice,) = project.until(lambda: notices(project, "quarantined"))
    failed = {ran.node for ran in project.runs() if ran.site == "SiteA"}
    assert notice["nodes"] and set(notice["nodes"]) <= failed
    assert "wn-a.localhost is in quarantine" in notice["text"]

    project.write("mended", "")
    project.hosts("--clear", "wn-a.localhost")
    assert project.finish() == 0
    assert any(d["free"] == "host" for name in first for d in project.decisions(name))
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
    assert project.hosts("--ban", "wn-b.localhost")["wn-b.localhost"] == "banned"
    project.write("go", "")
    project.until(lambda: project.decisions("clock"))
    assert len(project.runs()) == 2 and project.status()["counts"]["idle"] == 1
    assert project.hosts("--clear", "WN-B")["wn-b.localhost"] == "healthy"
    assert project.finish() == 0


def test_siblings_start_with_the_memory_that_others_needed(project):
    project.job("a", '[ "$MEMORY" -gt 200 ] || eat 150')
    first, later = [f"n{i}" for i in range(4)], [f"n{i}" for i in range(4, 8)]
    after = f"PARENT {' '.join(first)} CHILD {' '.join(later)}"
    project.dag("".join(f"JOB {name} a.sub\n" for name in first + later) + after)
    screen = project.submit().stdout
    assert sorted(ran.node for ran in project.runs() if ran.memory == 128) == first
    assert "which their siblings needed" in screen


@pytest.mark.parametrize("ending", ["trial", pytest.param("resubmit", marks=pytest.mark.thorough)])
def test_the_breaker_pauses_and_every_node_finishes_after_the_outage(project, ending):
    project.job("a", DOWN, EVERYWHERE)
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
    screen = project.screen()
    assert "Nodes of a.sh are paused by the breaker" in screen and "the database is down" in screen
    assert "Next trial: " in screen and "It ends by " in screen
    assert "crabwrap resubmit my.dag # ends the pause" in screen
    assert len(project.runs()) < 24

    if ending == "resubmit":  # a job that was already on its way would end the pause by succeeding
        project.until(lambda: (n := project.status()["counts"])["idle"] and not n["running"])
    project.write("mended", "")
    if ending == "resubmit":
        assert "pause is over" in project.crabwrap("resubmit", "my.dag").stderr
    assert project.finish() == 0
    assert set(project.hosts().values()) == {"healthy"}


def test_the_breaker_can_abort(project):
    project.job("a", "exit 1", EVERYWHERE)
    nodes(project, 30)
    project.submit(
        "--set", "breaker.sample=8", "--set", "breaker.action=abort", "--", "-maxjobs", "4", code=1
    )
    assert 8 <= len(project.runs()) < 30


def test_a_paused_kind_makes_room_for_another(project):
    project.job("a", DOWN, EVERYWHERE)
    project.job("b")
    paused = [f"n{i}" for i in range(24)]
    project.dag("".join(f"JOB {n} a.sub\n" for n in paused) + "JOB B b.sub\nPRIORITY B -1")
    quickly = ("--set", "breaker.sample=8", "--set", "breaker.trial=3s", "--set", "poll=2s")
    project.start(*quickly, *TO_A_FILE, "--", "-maxjobs", "4")
    project.until(lambda: project.status()["learned"]["paused"])
    seen = time.time()
    project.until(lambda: project.are("succeeded", "B"))
    assert project.status()["learned"]["paused"]
    later = [ran for ran in project.runs() if ran.node != "B" and int(ran.ad["QDate"]) > seen]
    assert [ran.node for ran in later if "CrabwrapTrial" not in ran.ad] == []
    entries = [entry for name in paused for entry in project.state(name).get("history", ())]
    aside = [e for e in entries if e["outcome"].get("remove_reason") == SET_ASIDE]
    assert aside and all(e["decision"]["free"] == "blameless" for e in aside)
    (notice,) = project.until(lambda: notices(project, "paused"))
    assert "Nodes of a.sh are paused" in notice["text"] and "B" not in notice["nodes"]
    assert "crabwrap resubmit" in notice["text"]
    project.until(lambda: 0 < counts(project)[2] <= 24)

    project.write("mended", "")
    assert project.finish() == 0


def test_a_paused_kind_whose_nodes_have_several_jobs_makes_room_too(project):
    project.job("a", DOWN, queue="queue 2")
    project.job("other")
    lines = "".join(f"JOB n{i} a.sub\n" for i in range(10))
    project.dag(f"{lines}JOB other other.sub\nPRIORITY other -1")
    project.start("--set", "breaker.sample=4", "--set", "breaker.trial=1h", "--", "-maxjobs", "2")
    project.until(lambda: project.are("succeeded", "other"))
    assert project.status()["learned"]["paused"] and not project.status()["counts"]["failed"]
    assert "It waits while its siblings try" in project.crabwrap("explain", "my.dag", "n9").stdout


def test_status_names_retries_that_look_hopeless_and_a_resubmit_lets_them_go(project):
    project.job("a", '[ -e "$RECORD/../mended" ] || { echo "KeyError: energy" >&2; exit 1; }')
    nodes(project, 8)
    # One at a time, so that no sibling is still running, which could be a reason to hope.
    project.start("--", "-maxjobs", "1")
    waiting = project.until(
        lambda: [n["name"] for n in project.status()["nodes"] if "wait while" in n["reason"]]
    )
    screen = project.screen()
    assert "Nodes of a.sh wait while a few retry" in screen and "KeyError: energy" in screen
    assert "crabwrap resubmit my.dag # once mended: ends the wait" in screen

    project.write("mended", "")
    project.crabwrap("resubmit", "my.dag", "--wait", code=None)
    assert project.are("succeeded", *waiting)


def test_status_names_an_idle_job_that_no_machine_can_take(project):
    project.job("a", submit="request_memory = 20GB")
    nodes(project, 1)
    project.start()
    project.until(lambda: project.status()["unmatched"])
    screen = project.screen()
    assert "Idle, with no machine n0: It asks for 20,480 MB of memory (its submit file's)" in screen
    assert "crabwrap resubmit my.dag n0 --memory 16384MB" in screen


def test_no_job_waits_for_the_first_to_succeed_though_the_old_key_is_set(project):
    project.job("a", "await go")
    nodes(project, 12)
    project.start("--set", "quarantine.nodes=2", "--set", "quarantine.head_start=1h")
    project.until(lambda: len(project.runs()) == 12)
    project.write("go", "")
    assert project.finish() == 0


def test_a_size_reaches_idle_siblings_once_it_has_worked_and_comes_back_down(project):
    # Only a job that was measured can show that it needed less.
    body = """
        case $NODE in
            n[01]) [ "$MEMORY" -gt 200 ] || eat 150; await worked;;
            *) measured;;
        esac
    """
    project.job("a", body, WHEN_READY)
    project.job("gate", "await small")
    small = [f"n{i}" for i in range(4, 4 + KEPT)]
    project.dag(
        "".join(f"JOB {name} a.sub\n" for name in ("n0", "n1", "n2", "n3", *small))
        + 'VARS n2 ready="0"\nVARS n3 ready="0"\n'
        + f"JOB gate gate.sub\nPARENT gate CHILD {' '.join(small)}"
    )
    project.start()
    project.until(lambda: len(project.runs("n0")) == len(project.runs("n1")) == 2)
    assert not project.status()["learned"]["sizes"]
    assert queued(project, "n2", "RequestMemory") == "128"

    project.write("worked", "")
    project.until(lambda: project.are("succeeded", "n0", "n1"))
    size = max(project.runs(name)[1].memory for name in ("n0", "n1"))
    project.until(lambda: queued(project, "n2", "RequestMemory") == str(size))

    edit(project, "n3", "Ready", "1")
    (decision,) = project.until(lambda: project.decisions("n3"))
    assert project.runs("n3")[0].memory == decision["memory_mb"] == size

    project.write("small", "")
    project.until(lambda: project.are("succeeded", *small))
    assert max(ran.memory for name in small for ran in project.runs(name)) == size
    # A node is stored first, and learned from after.
    project.until(lambda: not project.status()["learned"]["sizes"], 60)
    project.until(lambda: queued(project, "n2", "RequestMemory") == "128", 60)
    edit(project, "n2", "Ready", "1")
    assert project.finish() == 0
    assert [ran.memory for ran in project.runs("n2")] == [128]


def test_a_retry_leaves_the_site_after_failures_on_two_of_its_hosts(project, own_pool):
    (project.path / "pool/execute/d").mkdir(parents=True)
    own_pool("""
        WN_B.GLIDEIN_Site = "SiteA"
        WN_C.GLIDEIN_Site = "SiteA"
        DAEMON_LIST = $(DAEMON_LIST) WN_D
        DC_DAEMON_LIST = $(DC_DAEMON_LIST) WN_D
        WN_D = $(STARTD)
        WN_D_ARGS = -f -local-name WN_D
        WN_D_ENVIRONMENT = "_CONDOR_NETWORK_HOSTNAME=wn-d.localhost"
        WN_D.STARTD_LOG = $(LOG)/StartLog.d
        WN_D.STARTD_ADDRESS_FILE = $(LOG)/.startd_address.d
        WN_D.EXECUTE = $(LOCAL_DIR)/execute/d
        WN_D.GLIDEIN_Site = "SiteD"
        NEGOTIATOR_PRE_JOB_RANK = 0
    """)
    project.until(lambda: len(project.run("condor_status", "-af", "Machine").stdout.split()) == 4)
    project.job("a", '[ "$SITE" != SiteA ]', 'rank = GLIDEIN_Site == "SiteA"')
    nodes(project, 1)
    project.submit()
    assert [ran.site for ran in project.runs()] == ["SiteA", "SiteA", "SiteD"]
    assert len({ran.host for ran in project.runs()}) == 3
    assert project.decisions("n0")[1]["avoid_sites"] == ["SiteA"]


def test_a_long_list_of_bans_reaches_idle_jobs_and_new_ones(project):
    project.job("a", submit=f'{WHEN_READY}\nrank = GLIDEIN_Site != "SiteC"')
    project.dag('JOB n0 a.sub\nVARS n0 ready="0"\nJOB n1 a.sub\nPARENT n0 CHILD n1')
    project.start()
    project.until(lambda: queued(project, "n0", "JobStatus") == "1")
    odd = ["$(JOB).org", 'a"b.org', "a.org\\", "nœud.fr", "wn-c.localhos", "n-c.localhost"]
    names = ["wn-a.localhost", "wn-c.localhost", *odd, *(f"wn{i}.example.org" for i in range(20))]
    project.hosts(*(f"--ban={name}" for name in names))
    project.hosts("--ban", "wn-b.localhost")  # pushed as a change
    ad = project.run("condor_q", "-constraint", job_of(project, "n0"), "-long").stdout
    assert " wn-b=9e9" in ad

    edit(project, "n0", "Ready", "1")
    time.sleep(8)  # several negotiation cycles
    assert not project.runs()
    project.hosts("--clear", "wn-c.localhost")
    assert project.finish() == 0
    assert [ran.host for ran in project.runs()] == ["wn-c.localhost"] * 2


def test_status_says_that_the_schedd_refuses_our_edits_until_it_takes_them(project, own_pool):
    own_pool("IMMUTABLE_JOB_ATTRS = CrabwrapBarred")
    project.job("a", submit=WHEN_READY)
    project.dag('JOB n0 a.sub\nVARS n0 ready="0"')
    project.start()
    project.until(lambda: queued(project, "n0", "JobStatus") == "1")
    refusal = "Jobs in the queue were not told what the DAG has learned"
    said = project.crabwrap("hosts", "my.dag", "--ban", "wn-a.localhost").stderr
    assert refusal in " ".join(said.split())
    assert refusal in project.screen()

    project.write("pool/config.d/z", "IMMUTABLE_JOB_ATTRS =\n")
    project.run("condor_reconfig", "-schedd")
    project.until(
        lambda: project.hosts("--ban", "wn-b.localhost") and refusal not in project.screen()
    )
    edit(project, "n0", "Ready", "1")
    assert project.finish() == 0
    assert [ran.host for ran in project.runs()] == ["wn-c.localhost"]
