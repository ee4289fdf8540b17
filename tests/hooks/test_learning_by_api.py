"""`prepare(..., submit=FILE)` and `settle` learn by kind as the hooks do, with no pool."""

import time

import htcondor2
import pytest

from crabwrap import prepare, settle
from crabwrap.core.decision import DEFER, GO_ON
from crabwrap.testing import exited, out_of_memory, succeeded


@pytest.fixture(autouse=True)
def two_programs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")  # no collector to ask, and no schedd to tell
    monkeypatch.chdir(tmp_path)
    for name in ("fit", "plot"):
        (tmp_path / f"{name}.sub").write_text(
            f"executable = {name}\nrequest_memory = 1000\nqueue\n"
        )


def prepared(node):
    return prepare("state", node, "default", submit=f"{node.partition('_')[0]}.sub")


def memory(node):
    lines = ["request_memory = 1000", *prepared(node).lines, "queue"]
    return int(htcondor2.Submit("\n".join(lines)).expand("request_memory"))


def test_a_size_spreads_to_its_own_kind_once_it_has_worked():
    nodes = [f"fit_{n}" for n in range(4)]
    for node in nodes:
        assert memory(node) == 1000
        settle("state", out_of_memory(requested=1000, node=node))
    assert memory("fit_early") == 1000
    for node in nodes:
        assert memory(node) == 2000
        settle("state", succeeded(node=node, memory_mb=2000))
    assert (memory("fit_late"), memory("plot_0")) == (2000, 1000)


def test_one_kinds_hopeless_retries_hold_back_no_other():
    def retry_of(node):
        assert prepared(node).exit_code == GO_ON
        settle("state", exited(1, node=node, host="wn", wall_s=60, log="KeyError: energy"))
        return prepared(node).exit_code

    assert [retry_of(f"fit_{n}") for n in range(7)] == [GO_ON] * 5 + [DEFER] * 2
    assert retry_of("plot_0") == GO_ON
    settle("state", succeeded(node="fit_0", host="wn"))
    assert prepared("fit_6").exit_code == GO_ON


def test_a_node_that_waits_says_for_how_long_and_goes_once_its_submit_file_is_mended(
    tmp_path, monkeypatch
):
    for n in range(7):
        prepared(f"fit_{n}")
        settle("state", exited(1, node=f"fit_{n}", host="wn", wall_s=60, log="KeyError: energy"))
    assert prepared("fit_6").wait_s > 5
    later = time.time() + 40
    monkeypatch.setattr(time, "time", lambda: later)
    (tmp_path / "fit.sub").write_text("executable = fit2\nqueue\n")
    assert [prepared(node).exit_code for node in ("fit_5", "fit_6")] == [GO_ON, GO_ON]


def test_a_programs_own_name_for_a_kind_breaks_no_submit_file(tmp_path):
    for n in range(4):
        settle(
            "state", out_of_memory(requested=1000, node=f"fit_{n}", work="align step"), "default"
        )
    for n in range(4):
        settle("state", succeeded(node=f"fit_{n}", memory_mb=2000, work="align step"))
    assert "align step" in (tmp_path / "state/learned.json").read_text()
    assert memory("fit_late") == 1000
