"""One PRE asks the schedd what an earlier DAGMan left. No other waits behind it."""

import pytest
from offline import Offline

from crabwrap.attempt import jobs
from crabwrap.store.folder import Folder
from crabwrap.store.left import Left


@pytest.fixture
def dag(tmp_path):
    """Its DAGMan went after two PREs, and the next has emptied the log."""
    made = Offline(tmp_path, "JOB A a.sub\nJOB B a.sub\n")
    assert made.pre("A") == made.pre("B") == 0
    (tmp_path / "my.crab.dag.rescue001").write_text("")
    made.new_dagman()
    return made


def nothing_left(*_):
    return Left(jobs={}, complete=True, queued=[], time=0)


def test_a_pre_defers_while_another_asks_and_then_uses_its_answer(dag, monkeypatch):
    meanwhile = []

    def ask(*_):
        meanwhile.append(dag.pre("B"))
        return nothing_left()

    monkeypatch.setattr(jobs, "_ask_schedd", ask)
    assert (dag.pre("A"), dag.pre("B"), meanwhile) == (0, 0, [4])
    assert not (dag.state / "hooks.log").exists()  # that deferral was no trouble


def test_an_answer_that_stands_needs_no_lock(dag, monkeypatch):
    monkeypatch.setattr(jobs, "_ask_schedd", nothing_left)
    assert dag.pre("A") == 0
    with Folder(dag.state).lock("left"):
        assert dag.pre("B") == 0
