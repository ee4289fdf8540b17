"""The crab policy, with jobs that write CRAB's reports."""

import os
import signal

import pytest

pytestmark = pytest.mark.pool

# The n-th argument is the n-th run's code. As from a shell, the exit status is its low byte.
CMSSW = """
    code=${!N:-0}
    report='{"exitCode": %d, "exitMsg": "run %d", "executed_site": "%s"}'
    printf "$report" "$code" "$N" "$SITE" >jobReport.json.7
    exit $((code % 256))
"""
SUBMIT = """
    arguments = $(codes)
    should_transfer_files = YES
    request_memory = $(memory:2000)
    +MaxWallTimeMinsRun = 100
    +MaxWallTimeMins = 100
    +DESIRED_SITES = "SiteA,SiteB,SiteC"
"""


def crab(project, variables, *settings, body=CMSSW, more=""):
    project.job("a", body, SUBMIT)
    project.dag(f'JOB A a.sub\nVARS A count="7" {variables}\n{more}')
    return "--policy", "crab", *(f"--set={setting}" for setting in ("delay=1s", *settings))


def test_raised_memory_and_runtime_reach_the_ad_after_the_delay(project):
    project.submit(*crab(project, 'codes="50115 60403"', "delay=8s"))
    runs = project.runs("A")
    assert [ran.memory for ran in runs] == [2000, 2600, 2600]
    assert [ran.ad["MaxWallTimeMinsRun"] for ran in runs] == ["100", "100", "130"]
    assert runs[1].began - runs[0].began >= 8 and runs[2].began - runs[1].began >= 8


def test_changes_of_site_accumulate_and_never_empty_the_list(project):
    project.submit(*crab(project, 'codes="8020 8021 8020"', "rule.input-file.max_retries=3"))
    runs = project.runs("A")
    lists = [set(ran.ad["DESIRED_SITES"].split(",")) for ran in runs]
    assert lists[1] == lists[0] - {runs[0].site}
    assert lists[2] == lists[1] - {runs[1].site} == {runs[2].site}
    assert lists[3] == {runs[0].site} == {runs[3].site}


def test_a_list_of_sites_that_run_nothing_lapses(project):
    options = crab(project, 'codes="8020"', "pool.patience=4s")
    text = (project.path / "a.sub").read_text().replace("SiteA,SiteB,SiteC", "SiteA,Nowhere")
    project.write(
        "a.sub",
        text.replace(
            "queue", "requirements = stringListMember(GLIDEIN_CMSSite, DESIRED_SITES)\nqueue"
        ),
    )
    project.submit(*options)
    assert [ran.site for ran in project.runs("A")] == ["SiteA", "SiteA"]
    assert project.node("A")["retries"] == 1


def test_a_request_above_the_cap_is_not_lowered(project):
    project.submit(*crab(project, 'codes="50115" memory="7.8GB"'))
    first, second = project.runs("A")
    assert first.memory == second.memory > 7500


def test_an_earlier_attempts_report_is_not_this_ones(project):
    body = f'[ "$N" != 2 ] || exit 0\n{CMSSW.replace("$((code % 256))", "$((N == 1))")}'
    project.submit(*crab(project, 'codes="0"', body=body))
    assert [d["rule"] for d in project.decisions("A")] == ["clean-report", "no-report", None]


def test_a_fatal_verdict_stays_fatal_when_post_is_killed_and_runs_again(project):
    options = crab(project, 'codes="8002"')
    project.crabwrap("wrap", "my.dag", *options)
    # This holds our first POST up after its work, so that DAGMan never hears the verdict.
    project.script("linger", '"$@"; code=$?; mkdir judged && sleep 60; exit $code')
    wrapped = project.path / "my.crab.dag"
    wrapped.write_text(wrapped.read_text().replace("POST A ", "POST A linger "))
    project.run("condor_submit_dag", wrapped.name)
    project.until((project.path / "judged").exists)
    (project.path / "jobReport.json.7").unlink()  # a second look would find no report, and retry
    os.kill(project.dagman_pid(), signal.SIGKILL)

    assert project.finish() == 1
    assert (project.path / "my.crab.dag.dagman.out").read_text().count("Running POST script") == 2
    assert len(project.runs("A")) == 1
    assert [(d["action"], d["code"]) for d in project.decisions("A")] == [("fail", 8002)]
