"""Reports, logs and handlers: what a job leaves is read within bounds, and never trusted."""

import json
import os
import subprocess
import sys

import pytest
from offline import Offline

from crabwrap.diagnose import handlers

REPORT = {"report": {"path": "$(JOB).report", "required": True}, "rule": [{"name": "any"}]}
GOOD = '{"exitCode": 0, "exitMsg": "OK"}'


def last(dag, node="A"):
    return json.loads((dag.state / f"nodes/{node}.json").read_text())["history"][-1]


def attempt(dag, code, leave, node="A", host="wn-a"):
    assert dag.pre(node) == 0
    leave()
    return dag.post(dag.run_job(code, node, host), code, node)


@pytest.mark.parametrize(
    "text, why",
    [
        (None, "is missing"),
        ("", "is empty"),
        (GOOD[:-5], "is cut short"),
        ("[]", "no whole number"),
        ('{"exitCode": false}', "no whole number"),
        ("[" * 100_000, "not JSON"),
        (GOOD + " " * 2**24, "is larger than"),
        ("old", "an earlier attempt"),
        ("link", "it is a link"),
        ("pipe", "not a plain file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unusable_report_is_never_a_success(tmp_path, text, why):
    dag, path = Offline(tmp_path, policy=REPORT), tmp_path / "A.report"

    def leave():
        (tmp_path / "good").write_text(GOOD)
        if text == "old":
            path.write_text(GOOD)
            os.utime(path, (1, 1))
        elif text == "link":
            path.symlink_to("good")
        elif text == "pipe":
            os.mkfifo(path)
        elif text is not None:
            path.write_text(text)

    assert attempt(dag, 0, leave) == 1
    assert last(dag)["decision"]["cause"] == "no-report" and why in last(dag)["decision"]["reason"]


def test_a_reports_code_beats_the_jobs(tmp_path):
    dag, path = Offline(tmp_path, policy=REPORT), tmp_path / "A.report"
    assert (
        attempt(dag, 0, lambda: path.write_text('{"exitCode": "8020", "exitMsg": "no file"}')) == 1
    )
    assert (last(dag)["decision"]["code"], last(dag)["outcome"]["message"]) == (8020, "no file")
    assert attempt(dag, 0, lambda: path.write_text("\ufeff" + GOOD + "\r\n")) == 0


def test_only_the_end_of_a_huge_log_is_read_and_a_rules_line_is_kept(tmp_path):
    dag = Offline(tmp_path, policy={"rule": [{"name": "io", "log": "^Input/output error"}]})

    def leave():
        with (tmp_path / "a.err").open("wb") as file:
            file.seek(10 * 1024**3)
            file.write(b"\nInput/output error on sda\n" + b"noise\n" * 20_000 + b"bye \xff\n")

    assert attempt(dag, 1, leave) == 1
    log = last(dag)["outcome"]["log"]
    assert log.startswith("Input/output error on sda\n") and log.endswith("bye \ufffd")
    assert len(log) < 5000


def test_an_earlier_attempts_log_is_not_read(tmp_path):
    dag = Offline(tmp_path)
    (tmp_path / "a.err").write_text("old")
    os.utime(tmp_path / "a.err", (1, 1))
    dag.attempt(1)
    assert "log" not in last(dag)["outcome"] and "wrote nothing" in last(dag)["outcome"]["log_note"]


def test_a_hosts_name_stays_text_in_the_next_submit_file(tmp_path):
    import classad2
    import htcondor2

    dag = Offline(tmp_path, "JOB A a.sub\nJOB B a.sub\n")
    assert dag.attempt(0, "B", "good") == 0
    host = 'x$(executable)\\"}) || true'
    assert dag.attempt(1, host=host) == 1 and dag.pre() == 0
    avoid = htcondor2.Submit(dag.submit_text()).expand("MY.CrabwrapAvoid").replace("TARGET.", "")
    job = classad2.parseOne(f"Avoid = {avoid}", classad2.Parser.Old)  # as condor_submit reads it
    verdicts = [job.lookup("Avoid").eval(classad2.ClassAd({"Machine": n})) for n in (host, "good")]
    assert verdicts == [True, False]


def test_status_lists_each_bad_file_once_with_its_sites(project):
    dag = Offline(project.path, policy={"rule": [{"name": "root", "handler": "cmssw-input"}]})
    log = "Begin Fatal Exception\nFatal Root Error: x\n"
    log += "file /store/data/a.root is truncated\nEnd Fatal Exception"
    for host in ("a", "b", "a"):
        attempt(dag, 85, lambda: project.write("a.err", log), host=host)
    assert last(dag)["decision"]["code"] == 8022
    screen = project.crabwrap("status", "my.dag").stdout
    assert screen.count("/store/data/a.root is truncated, at Site-a, Site-b") == 1


PLUGIN = """
import os, time

def diagnose(outcome, evidence):
    if outcome.exit_code == 2:
        raise RuntimeError("broken")
    if outcome.exit_code == 3:
        time.sleep(600)
    if outcome.exit_code == 4:
        os.abort()
    return {"licence": "expired" if "licence" in outcome.log else "fine"}
"""
METADATA = """
[project]
name = "licence-handler"
version = "1"
[project.entry-points."crabwrap.handlers"]
licence = "licence_handler:diagnose"
"""


def test_another_package_adds_a_handler_whose_faults_cost_only_its_findings(project, monkeypatch):
    project.write("plugin/licence_handler.py", PLUGIN)
    project.write("plugin/pyproject.toml", METADATA)
    site = project.path / "site"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--target", site, project.path / "plugin"],
        check=True,
    )
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(handlers, "MOST_SECONDS", 6)
    expired = {
        "name": "expired",
        "handler": "licence",
        "when": 'findings.licence == "expired"',
        "action": "fail",
    }
    dag = Offline(project.path, policy={"rule": [expired, {"name": "other"}]})

    for code, said in ((2, "raised RuntimeError: broken"), (3, "no answer"), (4, "crashed")):
        assert dag.attempt(code) == 1
        assert said in last(dag)["outcome"]["findings"]["handler_error"]
    assert attempt(dag, 1, lambda: project.write("a.err", "no licence")) == 2
    project.env["PYTHONPATH"] = str(site)
    assert (
        json.loads(project.crabwrap("replay", "my.dag", "--json").stdout.splitlines()[-1])["rule"]
        == "expired"
    )
