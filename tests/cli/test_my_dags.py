"""`status` with no DAG, and the policy when none is named."""

import json
import os
import time
from pathlib import Path

import pytest
from invoke import invoke
from offline import Offline, event, exited

from crabwrap import load_policy, settle
from crabwrap.loading import lookup


@pytest.fixture(autouse=True)
def here(project, monkeypatch):
    monkeypatch.chdir(project.path)
    monkeypatch.setenv("PATH", "")  # no test may ask a person's schedd
    monkeypatch.setattr(lookup, "SITE_FILE", str(project.path / "site.toml"))


def made(project, name, code=None, ends=None):
    (project.path / name).mkdir()
    park = {"name": "park", "exit_codes": [9], "action": "park"}
    dag = Offline(project.path / name, policy={"experience": {"enabled": True}, "rule": [park]})
    if code is not None:
        dag.attempt(code)
        log = event(0, dag.dagman, "Job submitted from host: <127.0.0.1:9618>")
        project.write(f"{name}/my.crab.dag.dagman.log", log + (exited(1, code) if ends else ""))
    return dag


def listed(*options, code=0):
    done = invoke(["status", *options])
    assert done.exit_code == code, done.stderr
    return [line.split()[2].partition("/")[0] for line in done.stdout.splitlines()]


def test_each_dag_has_one_line_and_the_worst_comes_first(project):
    made(project, "done", 0, ends=True)
    made(project, "new")
    made(project, "runs", 0)
    assert listed("--check") == ["runs", "new", "done"]
    made(project, "parked", 9)
    assert listed("--check", code=1)[0] == "parked"
    made(project, "failed", 1, ends=True)
    assert listed() == ["failed", "parked", "runs", "new", "done"]
    lines = map(json.loads, invoke(["status", "--json"]).stdout.splitlines())
    assert [line["needs_a_person"] for line in lines] == [True, True, False, False, False]


def test_check_changes_only_the_exit_code_of_a_named_dag(project):
    made(project, "failed", 1, ends=True)
    plain, checked = (invoke(["status", "failed/my.dag", *more]) for more in ([], ["--check"]))
    assert (plain.exit_code, checked.exit_code) == (0, 1) and plain.stdout == checked.stdout


def test_an_old_or_deleted_dag_is_not_listed(project):
    old, gone = made(project, "old", 1, ends=True), made(project, "gone", 1, ends=True)
    os.utime(old.state / "dag.json", (0, time.time() - 8 * 86400))
    gone.path.rename(project.path / "elsewhere")
    done = invoke(["status", "--check"])
    assert (done.exit_code, done.stdout) == (0, "") and "None of your DAGs" in done.stderr


def test_a_dag_that_cannot_be_read_hides_no_other(project):
    made(project, "done", 0, ends=True)
    (made(project, "later").state / "run.json").write_text('{"version": 99}')
    assert listed() == listed("--check", code=1) == ["done"]
    assert "later/my.dag is left out" in invoke(["status"]).stderr


def test_a_file_with_a_number_for_its_name_is_no_job(project):
    project.write("a.sub", "executable = /bin/true\nqueue")
    project.write("12", "JOB A a.sub")
    assert invoke(["wrap", "12"]).exit_code == 0
    assert invoke(["status", "12"]).stdout.startswith("12: pending")


def write_policy(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"version = 1\n{text}\n")


def wrapped_with(project, name, *options):
    project.write("a.sub", "executable = /bin/true\nqueue")
    project.dag("JOB A a.sub", name)
    said = invoke(["wrap", name, *options]).stderr
    return json.loads((project.path / f"{name}.crabwrap/dag.json").read_text())["origin"], said


def test_the_dags_last_policy_comes_first_then_the_users_then_the_sites(project):
    assert wrapped_with(project, "a.dag")[0] == "default"
    write_policy(lookup.SITE_FILE, 'extends = "default"')
    origin, said = wrapped_with(project, "b.dag")
    assert origin == lookup.SITE_FILE and f"Policy: {origin}, the site's." in said
    write_policy(lookup.users_file(), 'extends = "site"')
    origin, said = wrapped_with(project, "c.dag")
    assert origin == lookup.users_file() and f"Policy: {origin}, your own." in said
    assert origin in invoke(["check"]).stdout
    origin, said = wrapped_with(project, "b.dag")
    assert origin == lookup.SITE_FILE and "as last time. For your own, add: --policy" in said
    assert wrapped_with(project, "a.dag")[0] == "default"
    assert wrapped_with(project, "d.dag", "--policy", "crab")[0] == "crab"


def test_a_users_file_extends_the_sites_or_else_the_default():
    write_policy(lookup.users_file(), 'extends = "site"\n[notify]\nmail = "me"')
    assert load_policy(lookup.users_file()).rules == load_policy().rules
    write_policy(lookup.SITE_FILE, 'extends = "crab"\n[notify]\nmail = true\nevery = "2h"')
    policy = load_policy(lookup.users_file())
    assert policy.rules == load_policy("crab").rules
    assert (policy.notify.mail, policy.notify.every) == (["me"], 7200)


def test_a_found_policy_with_no_rules_is_warned_of(project):
    write_policy(lookup.users_file(), "max_retries = 3")
    assert 'extends = "site"' in wrapped_with(project, "a.dag")[1]


def test_a_broken_one_is_an_error_and_not_passed_over(project):
    write_policy(lookup.users_file(), "max_retrys = 3")
    project.dag("JOB A a.sub")
    done = invoke(["wrap", "my.dag"])
    assert done.exit_code == 2 and f"{lookup.users_file()}: max_retrys" in done.stderr


def test_hooks_that_name_no_policy_find_it_too(project):
    write_policy(lookup.users_file(), '[[rule]]\nname = "mine"\naction = "park"')
    assert settle(project.path / "state", {"node": "A", "exit_code": 1}).rule == "mine"


def test_a_history_with_no_dag_is_replayed_under_it(project):
    write_policy(lookup.users_file(), '[[rule]]\nname = "mine"\naction = "park"')
    done = invoke(["replay", "-", "--json"], input='{"node": "A", "exit_code": 1}')
    assert json.loads(done.stdout)["rule"] == "mine"
