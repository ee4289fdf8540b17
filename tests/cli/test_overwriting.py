"""No command's output replaces a file of the user's."""

import os

import pytest
from analysis.made import crabwrap
from offline import Offline


@pytest.fixture
def dag(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = Offline(tmp_path)
    made.attempt(0)
    return made


@pytest.mark.parametrize(
    "words", [["report", "my.dag.crabwrap"], ["tune", "my.dag.crabwrap"], ["init"]]
)
@pytest.mark.parametrize("name", ["my.dag", "soft.html", "hard.html"])
def test_the_dag_is_not_replaced_by_any_of_its_names(dag, words, name):
    os.symlink("my.dag", "soft.html")
    os.link("my.dag", "hard.html")
    said = crabwrap(*words, "-o", name, code=2).stderr
    assert f"{name} exists" in said and "another file with -o" in said
    assert (dag.path / "my.dag").read_text() == "JOB A a.sub\n"


def test_a_report_replaces_only_a_page_or_an_empty_file(dag):
    page = dag.path / "my.dag.html"
    page.write_text("notes")
    assert "is not an HTML page" in crabwrap("report", "my.dag", code=2).stderr
    page.write_text("")
    for _ in range(2):
        crabwrap("report", "my.dag")
        assert "crabwrap report</title>" in page.read_text(encoding="utf-8")
    crabwrap("report", "my.dag", "-o", os.devnull)


def test_a_job_report_replaces_only_a_job_report(dag, project):
    project.write("settings.json", '{"rate": 3}')
    for name in ("my.dag", "settings.json"):
        done = project.crabwrap("run", "--report", name, "touch", "ran", code=2)
        assert "is not a job report" in done.stderr and not (dag.path / "ran").exists()
    report = project.write("report.json", '{"exitCode": 7}')
    project.crabwrap("run", "--report", "report.json", "true")
    assert '"exitCode": 0' in report.read_text()


def test_a_probe_replaces_only_its_own_summary(dag, project):
    probe = ("probe", "paths", "--path", ".", "--out", "logs")
    for _ in range(2):
        project.crabwrap(*probe)
    summary = project.write("logs/summary.json", '{"events": 12}')
    assert "is not a probe's result" in project.crabwrap(*probe, code=2).stderr
    assert summary.read_text() == '{"events": 12}'
