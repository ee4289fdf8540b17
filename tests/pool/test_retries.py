"""The main job: a real DAG's failed jobs are retried by policy."""

import json
import subprocess

import pytest

pytestmark = pytest.mark.pool


@pytest.mark.main_job
def test_memory_and_time_grow_with_no_policy_file(project):
    project.job("hungry", '[ "$MEMORY" -gt 200 ] || eat 180', "arguments = -Xmx$(request_memory)m")
    project.job("slow", '[ "$N" -gt 1 ] || sleep 200', "allowed_job_duration = 15")
    project.job("child")
    project.dag("JOB M hungry.sub\nJOB T slow.sub\nJOB C child.sub\nPARENT M T CHILD C")
    done = project.submit()

    first, second = project.runs("M")
    assert first.memory == 128 and second.memory >= 256
    assert second.ad["Args"] == f"-Xmx{second.memory}m"
    durations = [int(ran.ad["AllowedJobDuration"]) for ran in project.runs("T")]
    assert durations[0] == 15 and durations[1] >= 30
    assert len(project.runs("C")) == 1
    assert [d["cause"] for d in project.decisions("M")] == ["memory", None]
    assert "3 succeeded" in done.stderr and "\x1b" not in done.stderr


def test_a_larger_disk_request_reaches_the_job(project):
    project.job("a", '[ "$N" -gt 1 ] || { echo "No space left on device" >&2; exit 1; }')
    project.dag("JOB A a.sub")
    project.submit()
    assert [int(ran.ad["RequestDisk"]) for ran in project.runs("A")] == [10240, 20480]


@pytest.mark.parametrize("change, place", [("change_site", "site"), ("change_host", "host")])
def test_a_job_moves_and_still_runs_when_it_has_failed_everywhere(project, change, place):
    project.job("a", '[ "$N" = 5 ]')
    project.dag("JOB A a.sub")
    project.submit(*project.policy(f'[[rule]]\nname = "move"\n{change} = true'))
    places = [getattr(ran, place) for ran in project.runs("A")]
    assert len(set(places[:3])) == 3
    assert places[3:] == places[:2]  # the oldest is dropped first


def test_a_job_that_names_its_only_host_is_retried_there(project):
    project.job("a", '[ "$N" = 2 ]', 'requirements = TARGET.Machine == "wn-b.localhost" || false')
    project.dag("JOB A a.sub")
    project.submit()
    assert [ran.host for ran in project.runs("A")] == ["wn-b.localhost"] * 2


def test_avoiding_lapses_after_the_pools_patience(project):
    # These need the job itself, so the collector cannot say that there is no other host.
    only = 'requirements = GLIDEIN_CMSSite == "SiteC" && NumJobStarts >= 0'
    project.job("a", '[ "$N" = 2 ]', only)
    project.dag("JOB A a.sub")
    project.submit("--set", "pool.patience=8s")
    first, second = project.runs("A")
    assert first.host == second.host and second.began - first.began >= 8


def test_a_delay_is_served_with_no_process_asleep(project):
    project.job("a", '[ "$N" = 2 ] || { echo "the server is busy" >&2; exit 9; }')
    project.dag("JOB A a.sub")
    project.start(*project.policy('poll = "2s"\n[[rule]]\nname = "busy"\ndelay = "45s"'))
    project.until(lambda: project.decisions("A"))

    node, screen = project.node("A"), project.crabwrap("status", "my.dag").stdout
    assert node["state"] == "waiting" and "busy" in node["reason"]
    assert "the server is busy" in screen and "A; until " in screen

    def hooks():
        listed = subprocess.run(
            ["pgrep", "-f", f"{project.path}/my.dag.crabwrap"], capture_output=True
        )
        return listed.stdout.split()

    project.until(lambda: not hooks())
    assert len(project.runs("A")) == 1
    assert project.finish() == 0
    first, second = project.runs("A")
    assert second.began >= node["not_before"] >= first.began + 45


def test_budgets_and_a_jobs_own_codes(project):
    project.job("a", 'exit "$1"', "arguments = $(code)")
    codes = {"fatal": 42, "two": 2, "three": 3, "four": 4}
    project.dag("\n".join(f'JOB {n} a.sub\nVARS {n} code="{code}"' for n, code in codes.items()))
    policy = project.policy("""
        [[rule]]
        name = "fatal"
        exit_codes = [42]
        action = "fail"
        [[rule]]
        name = "other"
        max_retries = 3
    """)
    project.submit(*policy, code=1)
    assert {n: len(project.runs(n)) for n in codes} == {"fatal": 1, "two": 4, "three": 4, "four": 4}
    status = project.status()
    assert status["state"] == "failed" and status["counts"]["failed"] == 4
    assert [node["retries"] for node in status["nodes"]] == [0, 3, 3, 3]

    replayed = project.crabwrap("replay", "my.dag", "--json").stdout.splitlines()
    for name in codes:
        assert [d for d in map(json.loads, replayed) if d["node"] == name] == project.decisions(
            name
        )


def test_abort_ends_the_dag_for_good(project):
    project.job("a", "await record/B.1; exit 13")
    project.job("b", "sleep 200")
    project.dag("JOB A a.sub\nJOB B b.sub")
    project.submit(*project.policy('[[rule]]\nname = "stop"\naction = "abort"'), code=1)
    assert project.finish() == 1
    assert (project.path / "my.crab.dag.dagman.out").read_text().count("STARTING UP") == 1
    project.until(
        lambda: not project.run("condor_q", project.dagman_cluster(), "-af", "JobStatus").stdout
    )
    assert len(project.runs("A")) == 1


def test_a_crash_before_a_listed_output_is_judged_by_its_code(project):
    project.job("a", "exit 42", "should_transfer_files = YES\ntransfer_output_files = result")
    project.dag("JOB A a.sub")
    policy = project.policy(
        'extends = "default"\n[[rule]]\nname = "bug"\nexit_codes = [42]\naction = "fail"'
    )
    project.submit(*policy, code=1)
    (decision,) = project.decisions("A")
    assert (decision["cause"], decision["code"], decision["rule"]) == ("exit", 42, "bug")
    assert len(project.runs("A")) == 1


def test_a_persons_hold_stays_and_a_persons_removal_is_final(project):
    project.job("a", "sleep 200")
    project.job("clock", "await held; sleep 8")
    project.dag("JOB A a.sub\nJOB B clock.sub")
    project.start()
    cluster = project.until(lambda: project.runs("A"))[0].ad["ClusterId"]
    project.run("condor_hold", cluster)
    project.write("held", "")
    project.until(lambda: project.decisions("B"))
    assert project.node("A")["state"] == "held"
    assert f"condor_release {cluster}.0" in project.crabwrap("status", "my.dag").stdout

    project.run("condor_rm", cluster)
    assert project.finish() == 1
    assert len(project.runs("A")) == 1


def test_a_jobs_own_release_gets_its_chance(project):
    submit = """
        on_exit_hold = ExitCode == 7
        periodic_release = time() - EnteredCurrentStatus > 4
    """
    project.job("a", '[ "$N" = 2 ] || exit 7', submit)
    project.dag("JOB A a.sub")
    project.submit()
    first, second = project.runs("A")
    assert first.ad["ClusterId"] == second.ad["ClusterId"]


def test_success_exit_code_reruns_nothing_behind_our_back(project):
    project.job("a", "exit 1", "success_exit_code = 0")
    project.job("b", "exit 1", "max_retries = 1")
    project.dag("JOB A a.sub\nJOB B b.sub")
    project.submit(*project.policy(""), code=1)
    assert (len(project.runs("A")), len(project.runs("B"))) == (1, 2)
    assert project.state("B")["history"][0]["outcome"]["reruns"][0]["failed"]


def test_a_request_grows_however_it_is_written(project):
    forms = {
        "Absent": "request_memory =",
        "Unit": "request_memory = 0.125 GB",
        "Expression": "request_memory = max({64, 2 * 64})",
        "Attribute": "+RequestMemory = 128",
        "Macro": "request_memory = $(size)",
        "Item": "request_memory = $(item)",
    }
    for name, line in forms.items():
        project.job(name, '[ "$N" = 2 ]', line, "queue item in (128MB)")
    project.dag("\n".join(f"JOB {name} {name}.sub" for name in forms) + '\nVARS Macro size="128M"')
    project.submit(*project.policy('[[rule]]\nname = "more"\nmemory_factor = 2'))
    slots = {name: [ran.ad["MemoryProvisioned"] for ran in project.runs(name)] for name in forms}
    assert slots == dict.fromkeys(forms, ["128", "256"])


def test_a_held_job_with_its_own_checkpoints_is_left_for_a_person_at_the_limit(project):
    submit = "checkpoint_exit_code = 85\nshould_transfer_files = YES"
    project.job("a", '[ "$MEMORY" -gt 200 ] || eat 180', submit)
    project.dag("JOB A a.sub")
    project.start("--set", "limits.memory=128MB")
    project.until(lambda: project.node("A")["state"] == "held")
    commands = project.crabwrap("status", "my.dag").stdout.partition("\nNext\n")[2].splitlines()
    for command in commands[:2]:
        project.run("bash", "-c", command)
    assert project.finish() == 0
    assert len({ran.ad["ClusterId"] for ran in project.runs("A")}) == 1


def test_a_submit_that_fails_says_why_and_a_running_dag_is_not_submitted_twice(project):
    project.job("a", "", "request_memory = lots (")
    project.job("b", "await go")
    project.write("config", "DAGMAN_MAX_SUBMIT_ATTEMPTS = 1\n")
    project.dag("JOB A a.sub\nJOB B b.sub\nCONFIG config")
    project.start()
    assert "running already" in project.crabwrap("submit", "my.dag", code=2).stderr
    project.write("go", "")
    assert project.finish() == 1
    (decision,) = project.decisions("A")
    assert decision["cause"] == "submit" and "RequestMemory" in decision["reason"]


def test_file_names_with_the_notes_own_separators(project):
    names = "initialdir = in~~dir~\noutput = a~~b^^c.out\nerror = ^^d~~~"
    project.job("a", 'echo said; echo "went wrong" >&2; exit 1', names)
    (project.path / "in~~dir~").mkdir()
    project.dag("JOB A a.sub\nRETRY A 0")
    project.submit(code=1)
    assert project.state("A")["history"][0]["outcome"]["log"] == "said\nwent wrong"
