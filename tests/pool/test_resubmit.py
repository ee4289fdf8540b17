"""Resubmits, parked nodes, rescue runs and policy edits."""

import pytest

pytestmark = pytest.mark.pool

ONE_RETRY = '[[rule]]\nname = "other"\nmax_retries = 1\nmemory_factor = 2\n'


def counters(project):
    return {
        n["name"]: (n["state"], n["retries"], n["resubmits"]) for n in project.status()["nodes"]
    }


def test_a_resubmit_renews_one_node_and_its_overrides_hold(project):
    project.job("a", "exit 1")
    project.dag("JOB A a.sub\nJOB B a.sub\nJOB C a.sub\nPARENT A CHILD C")
    project.submit(*project.policy(ONE_RETRY), code=1)
    overrides = "--memory 200MB --disk 30MB --runtime 1h --cpus 2 --priority 7"
    overrides += " --deny-site SiteA --allow-site SiteA,SiteC"
    project.crabwrap("resubmit", "my.dag", "A", *overrides.split(), "--wait", code=1)

    assert [ran.memory for ran in project.runs("A")] == [128, 256, 200, 400]
    for ran in project.runs("A")[2:]:
        asked = [
            ran.ad[name] for name in ("RequestDisk", "AllowedJobDuration", "RequestCpus", "JobPrio")
        ]
        assert (asked, ran.site) == (["30720", "3600", "2", "7"], "SiteC")
    assert len(project.runs("B")) == 2
    assert counters(project) == {
        "A": ("failed", 1, 1),
        "B": ("failed", 1, 0),
        "C": ("futile", 0, 0),
    }


def test_a_plain_rescue_run_is_one_resubmit_and_force_starts_afresh(project):
    project.job("a", '[ "$N" -ge 3 ]')
    project.job("b")
    project.dag("JOB A a.sub\nJOB B b.sub")
    project.submit(*project.policy(ONE_RETRY), code=1)
    project.run("condor_submit_dag", "my.crab.dag")
    assert project.finish() == 0
    assert counters(project) == {"A": ("succeeded", 0, 1), "B": ("succeeded", 0, 0)}
    assert "-force" in project.crabwrap("submit", "my.dag", code=2).stderr

    project.run("condor_submit_dag", "-force", "my.crab.dag")
    assert project.finish() == 0
    assert [ran.memory for ran in project.runs("A")] == [128, 256, 256, 128]
    assert len(project.runs("B")) == 2
    assert counters(project)["A"] == ("succeeded", 0, 0)
    assert len(list(project.path.glob("my.dag.crabwrap/old-*/nodes/A.json"))) == 1


def test_a_parked_node_restarts_while_the_dag_runs(project):
    project.job("a", "cat data.txt", "should_transfer_files = YES\ntransfer_input_files = data.txt")
    project.job("b")
    project.dag("JOB A a.sub\nJOB B b.sub\nPARENT A CHILD B")
    screen = project.submit("--set", "poll=1s", code=1).stdout
    assert f"{project.path}/data.txt is missing" in screen
    assert project.node("A")["state"] == "parked"
    cluster = project.dagman_cluster()

    project.job("a")  # it needs no such file after all
    assert "next poll" in project.crabwrap("resubmit", "my.dag", "--wait").stderr
    assert project.dagman_cluster() == cluster
    assert [ran.node for ran in project.runs()] == ["A", "B"]


def test_a_failed_node_of_a_running_dag_is_recorded_for_the_next_run(project):
    project.job("a", '[ "$N" = 2 ]')
    project.job("b", "await go")
    project.dag("JOB A a.sub\nJOB B b.sub")
    project.start(*project.policy(""))
    project.until(lambda: project.decisions("A"))
    assert "next run" in project.crabwrap("resubmit", "my.dag", "A", "--memory", "300").stderr
    project.write("go", "")
    project.crabwrap("resubmit", "my.dag", "A", "--wait")
    assert [ran.memory for ran in project.runs("A")] == [128, 300]
    assert counters(project) == {"A": ("succeeded", 0, 1), "B": ("succeeded", 0, 0)}


def test_only_the_top_dags_resubmit_renews_an_inner_node(project):
    project.job("a", '[ "$N" = 4 ]')
    project.dag("JOB I a.sub", "inner.dag")
    project.dag("SUBDAG EXTERNAL Sub inner.dag\nRETRY Sub 1")
    screen = project.submit(*project.policy(ONE_RETRY), code=1).stdout
    assert len(project.runs("I")) == 2 and "I in inner.dag" in screen
    project.crabwrap("resubmit", "my.dag", "Sub", "--wait")
    assert project.node("I", "inner.dag")["resubmits"] == 1


def test_a_policy_edit_applies_from_the_next_hook_and_a_broken_one_does_not(project):
    project.job("a", '[ "$N" = 2 ] || exit 9')
    project.dag("JOB A a.sub")
    policy = 'poll = "1s"\n[[rule]]\nname = "slow"\ndelay = "5h"'
    project.start(*project.policy(policy))
    project.until(lambda: project.decisions("A"))

    project.policy(policy[:-2])
    cache = project.path / "my.dag.crabwrap/policy.json"
    project.until(lambda: "not valid TOML" in cache.read_text())  # a hook has seen it
    status = project.status()
    assert "last good one" in status["warnings"][0] and status["counts"]["waiting"] == 1

    project.policy(policy.replace("5h", "1s"))
    assert project.finish() == 0
    assert not project.status()["warnings"]
    assert len({decision["policy"] for decision in project.decisions("A")}) == 2


@pytest.mark.parametrize(
    "first_call, code, calls",
    [
        ("echo 'Failed to connect to local queue manager' >&2", 0, 2),
        ('"$real" "$@"; echo "Read timed out" >&2', 0, 1),
        ("echo 'Read timed out' >&2", 2, 1),
    ],
    ids=["nobody answered", "the answer was lost", "nobody knows"],
)
def test_a_busy_schedd_is_asked_again_but_nothing_is_submitted_twice(
    project, first_call, code, calls
):
    real = project.run("which", "condor_submit_dag").stdout.strip()
    body = f'real={real}; echo >>calls; mkdir once 2>&- || exec "$real" "$@"\n{first_call}; exit 1'
    project.env["PATH"] = (
        f"{project.script('bin/condor_submit_dag', body).parent}:{project.env['PATH']}"
    )
    project.job("a")
    project.dag("JOB A a.sub")
    project.submit(code=code)
    assert len((project.path / "calls").read_text()) == calls
    assert len(project.runs()) == (code == 0)
