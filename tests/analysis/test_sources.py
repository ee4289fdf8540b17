import json
import subprocess
import sys

import pytest
from analysis.made import Log, as_text, crabwrap, json_lines, write_state

from crabwrap.store.files import write_json
from crabwrap.testing import exited, resubmitted, succeeded

LINES = [exited(1), exited(1), exited(1), resubmitted("4GB"), succeeded()]
GOOD = '{"node": "A", "exit_code": 1}\n'


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["my.dag", "my.dag.crabwrap", "my.dag.crabwrap/"])
def test_a_dag_or_its_folder_gives_its_attempts_and_resubmits(name):
    write_state("my.dag", LINES)
    assert crabwrap("history", name).stdout == as_text(LINES)


def test_a_dag_that_was_never_wrapped_gives_its_event_log(tmp_path):
    (tmp_path / "my.dag").write_text("JOB A a.sub\n")
    assert "Run it first" in crabwrap("history", "my.dag", code=2).stderr
    (tmp_path / "my.dag.nodes.log").write_text(Log().run(1, "A", 3).text)
    assert json_lines("history", "my.dag")[0]["exit_code"] == 3


def test_sub_dags_are_read_too(tmp_path):
    write_state("my.dag", [succeeded()])
    write_state("inner.dag", [exited(2)])
    write_json("my.dag.crabwrap/dag.json", {"inner": [str(tmp_path / "inner.dag")]})
    told = [(line["dag"], line["exit_code"]) for line in json_lines("history", "my.dag")]
    assert told == [("my.dag", 0), ("inner.dag", 2)]


def test_a_damaged_state_file_is_named_and_left_alone(tmp_path):
    write_state("my.dag", [succeeded(), succeeded(node="B")])
    damaged = tmp_path / "my.dag.crabwrap/nodes/A.json"
    damaged.write_text("{")
    result = crabwrap("history", "my.dag")
    assert "A.json is damaged" in result.stderr
    assert json.loads(result.stdout)["node"] == "B"
    assert damaged.exists()


def test_two_sources_keep_their_nodes_apart_even_through_history():
    write_state("a.dag", [succeeded()])
    write_state("b.dag", [exited(1)])
    direct = json_lines("replay", "a.dag", "b.dag", "--json")
    piped = json_lines("replay", "-", "--json", stdin=crabwrap("history", "a.dag", "b.dag").stdout)
    assert direct == piped
    assert [decision["action"] for decision in direct] == ["succeed", "retry"]


@pytest.mark.parametrize(
    "saved",
    [
        ("\ufeff" + GOOD * 2).replace("\n", "\r\n"),
        f"\n  {GOOD}\n\n{GOOD.strip()}",
        f"{GOOD}\ufeff{GOOD}",
        json.dumps([json.loads(GOOD)] * 2),
        json.dumps(json.loads(GOOD), indent=2) * 2,
    ],
)
def test_json_as_people_save_it(saved):
    assert crabwrap("history", "-", stdin=saved.encode()).stdout == GOOD * 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"node": "A", "exit_co', "not valid JSON"),
        ("Traceback (most recent call last):", "not valid JSON"),
        ('{"node": "A"}', "nothing says how the attempt ended"),
        ('{"node": "A", "exitcode": 1}', "exitcode is not a field. Did you mean exit_code?"),
        ('{"node": "A", "exit_code": "1"}', "exit_code must be a whole number"),
        ("17", "an outcome is an object"),
        ('{"findings": ' * 100_000, "a value is too long or too deep"),
    ],
    ids=lambda text: text[:20],
)
@pytest.mark.parametrize("command", ["history", "replay", "tune", "report"])
def test_a_bad_line_is_named_by_file_and_line(tmp_path, command, line, message):
    (tmp_path / "past.jsonl").write_text(f"{GOOD}\n{line}\n{GOOD}")
    assert f"past.jsonl: line 3: {message}" in crabwrap(command, "past.jsonl", code=2).stderr


def test_what_is_no_history_says_so(tmp_path):
    (tmp_path / "picture.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    assert "picture.png: line 1: this is no history" in (
        crabwrap("history", "picture.png", code=2).stderr
    )
    assert "Did you mean picture.png?" in crabwrap("history", "picture.pn", code=2).stderr


def test_an_empty_source_is_a_warning():
    result = crabwrap("replay", "-", stdin="")
    assert (result.stdout, "holds no finished attempt" in result.stderr) == ("", True)


def test_pipes_at_both_ends_and_no_htcondor_configuration(tmp_path, monkeypatch):
    monkeypatch.delenv("CONDOR_CONFIG", raising=False)
    log = Log()
    for job in range(1, 600):
        log.run(job, f"N{job}", 0)
    (tmp_path / "log").write_text(log.text)
    pipeline = f"set -o pipefail; {sys.executable} -m crabwrap history <(cat log) | head -1"
    result = subprocess.run(["bash", "-c", pipeline], capture_output=True, text=True, check=True)
    assert (json.loads(result.stdout)["node"], result.stderr) == ("N1", "")
