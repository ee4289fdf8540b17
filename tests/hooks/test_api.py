"""`prepare` and `settle`, as hooks of a program's own call them."""

import json
import os

import pytest
from invoke import invoke

from crabwrap import CrabwrapError, prepare, settle
from crabwrap.core.learn import quarantine
from crabwrap.testing import exited


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")  # no schedd to tell
    monkeypatch.chdir(tmp_path)
    settle("state", exited(0, node="First", host="good"), "default")
    settle("state", exited(1, node="Second", host="bad"), "default")
    assert invoke(["hosts", "state", "--ban", "bad"]).exit_code == 0
    return tmp_path / "state"


def hosts():
    found = json.loads(invoke(["hosts", "state", "--json"]).stdout)["hosts"]
    return {host["name"]: (host["state"], host["runs"]) for host in found}


def included(node):
    """The text that the node's submit file will read at submit time."""
    (line,) = (line for line in prepare("state", node).lines if line.startswith("include"))
    with open(line.partition(" : ")[2]) as file:
        return file.read()


KNOWN = {"bad": ("banned", 1), "good": ("healthy", 1)}


@pytest.mark.parametrize("reruns", [["h"], [{"host": 5}], [{"host": "h", "wall_s": "long"}]])
def test_an_outcome_with_malformed_reruns_is_refused(reruns):
    with pytest.raises(CrabwrapError, match="reruns") as refusal:
        settle("state", {"node": "B", "exit_code": 0, "reruns": reruns})
    assert refusal.value.exit_code == 2  # asking again cannot help
    assert hosts() == KNOWN


@pytest.mark.parametrize("odd", [{"job_id": "1-2.0"}, {"job_id": "1.0", "findings": {"a": {1}}}])
def test_another_malformed_outcome_is_refused_at_once(odd):
    with pytest.raises(CrabwrapError) as refusal:
        settle("state", {"node": "B", "exit_code": 1, **odd}, gather=True)
    assert refusal.value.exit_code == 2


def test_a_bug_in_learning_costs_neither_the_decision_nor_the_knowledge(state, monkeypatch):
    monkeypatch.setattr(quarantine, "review", lambda *_: {}["a bug"])
    assert settle("state", exited(1, node="B", host="good")).retries == 1
    assert hosts() == KNOWN and not (state / "damaged").exists()
    assert "a bug" in (state / "hooks.log").read_text()


@pytest.mark.parametrize(
    "name, sound, damaged",
    [
        ("learned/host-*", '"bad"\t{"runs":1', '"bad"\t{"runs":"1"'),
        ("learned/host-*", '"marks":[[', '"marks":[[7,'),
        ("learned/kind-*", '"recent":[[', '"recent":[3,['),
        ("learned.json", '"doubts": {}', '"doubts": []'),
        ("learned.json", '"doubts"', "doubts"),
        ("learned.json", '"version": 2', '"versoin": 2'),
    ],
)
def test_damaged_knowledge_is_set_aside_and_a_ban_outlives_it(state, name, sound, damaged):
    (path,) = (path for path in state.glob(name) if sound in path.read_text())
    path.write_text(path.read_text().replace(sound, damaged, 1))
    assert settle("state", exited(1, node="B", host="bad")).free == "host"
    assert len(list(state.glob(f"damaged/{path.name}.*"))) == 1
    assert hosts()["bad"] == ("banned", 2 if "kind" in name else 1)


def test_a_ban_reaches_new_jobs_though_all_that_was_learned_is_deleted(state):
    for path in state.glob("learned.*"):
        path.unlink()
    assert '"bad"' in included("B")


def test_a_node_named_learned_has_an_include_of_its_own(state):
    lines = prepare("state", "learned").lines
    assert '"bad"' in included("B") and "CrabwrapAttempt" not in included("C")
    assert invoke(["hosts", "state", "--ban", "worse.example.org"]).exit_code == 0
    assert (state / "learned.inc").read_text().splitlines() == lines


def test_a_policy_that_never_loaded_is_an_error(state):
    for _ in range(2):
        with pytest.raises(CrabwrapError, match="Did you mean default"):
            settle("state", exited(1, node="B"), "defualt")
    assert settle("state", exited(1, node="B")).retries == 1


def test_a_policy_that_once_loaded_stands_in_for_its_broken_file(tmp_path):
    (tmp_path / "p.toml").write_text('version = 1\n[[rule]]\nname = "mine"')
    assert settle("state", exited(1, node="B"), "p.toml").rule == "mine"
    (tmp_path / "p.toml").unlink()
    assert settle("state", exited(1, node="B"), "p.toml").rule == "mine"


def test_an_error_defers_for_a_bounded_time(state):
    def exit_code():
        with pytest.raises(CrabwrapError) as error:
            prepare("state", "B", "defualt")
        return error.value.exit_code

    assert [exit_code(), exit_code()] == [4, 4]
    assert "Did you mean default" in (state / "hooks.log").read_text()
    os.utime(state / "nodes/B.trouble", (1, 1))
    assert exit_code() == 2
