"""Messages finish their thought, in every command that shows them."""

import json

import pytest
from invoke import invoke
from offline import NOTE, Offline, event, started, submitted

from crabwrap import load_policy, settle
from crabwrap.analysis.report import gather
from crabwrap.analysis.report.subjects import open_subjects
from crabwrap.testing import exited, held, missing_input, out_of_memory, succeeded

DENIED = (
    "Transfer output files failure at access point ap1 while receiving files from execution point"
    " slot1_3@wn1.example.org. Details: writing to file /afs/example.org/user/{}/out.dat:"
    " (errno 13) Permission denied"
)


def shown(dag, *words):
    with dag.inside():
        return invoke(words).stdout


def settled(dag, outcomes):
    with dag.inside():
        for outcome in outcomes:
            settle(str(dag.state), outcome, load_policy("default"))


@pytest.mark.parametrize("folder", ["someone", "deep/" * 600])
def test_a_holds_reason_keeps_its_end(tmp_path, folder):
    dag = Offline(tmp_path)
    settled(dag, [held(12, 13, DENIED.format(folder), host="wn1")])
    for words in (["status", "my.dag"], ["explain", "my.dag", "A"], ["report", "my.dag", "-o-"]):
        said = shown(dag, *words)
        assert said.count("Transfer output files") == said.count("Permission denied") > 0
        assert folder != "someone" or DENIED.format(folder) in said


def test_the_reason_of_a_job_that_is_still_held_is_whole(tmp_path):
    dag, reason = Offline(tmp_path), DENIED.format("someone")
    assert dag.pre() == 0
    (tmp_path / "my.crab.dag.dagman.log").write_text(event(0, 1, "Job submitted from host: <x>"))
    hold = event(12, 7, "Job was held.", f"\t{reason}", "\tCode 12 Subcode 13")
    dag.append(submitted(7, "A", NOTE.search(dag.submit_text())[1]) + started(7) + hold)
    assert f"1 x held: {reason}\n" in shown(dag, "status", "my.dag")


def test_the_error_is_shown_and_not_the_hint_below_it(tmp_path):
    dag = Offline(tmp_path, policy={})
    assert dag.pre() == 0
    (tmp_path / "a.err").write_text("ls: invalid option\nTry '/bin/ls --help' for more.\n")
    dag.post(dag.run_job(2), 2)
    assert "1 x exit 2: ls: invalid option\n" in shown(dag, "status", "my.dag")


def places(dag):
    found = json.loads(shown(dag, "hosts", "my.dag", "--json"))
    fields = ("state", "record", "runs", "failures", "own_failures")
    return {row["name"]: tuple(map(row.get, fields)) for row in found["hosts"] + found["sites"]}


def test_a_site_where_every_run_failed_is_not_called_healthy(tmp_path):
    dag = Offline(tmp_path)
    settled(dag, [exited(1, node=f"n{n}", host=f"h{n % 3}", site="North") for n in range(9)])
    screen = shown(dag, "hosts", "my.dag")
    assert "failing: 9 of 9 runs failed" in screen and "healthy" not in screen
    assert "crabwrap hosts my.dag --ban NAME" in screen
    assert places(dag)["North"] == ("healthy", "failing", 9, 9, 0)  # no job is kept off it


def test_what_a_host_cannot_have_caused_does_not_count_against_it(tmp_path):
    dag = Offline(tmp_path)
    grown = [{"host": "a", "wall_s": 5, "failed": True, "short_of": "memory"}]
    outcomes = [
        out_of_memory(node="n1", host="a"),
        missing_input("/data/x", node="n2", host="a"),
        out_of_memory(node="n3", host="b"),
        succeeded(node="n4", host="b", reruns=grown),
        *(succeeded(node=f"m{n}", host="c") for n in range(3)),
        exited(1, node="n5", host="c"),
    ]
    settled(dag, outcomes)
    assert places(dag) == {
        "a": ("healthy", "unknown", 2, 0, 2),
        "b": ("healthy", "good", 2, 0, 1),
        "c": ("healthy", "mixed", 4, 1, 0),
    }
    screen = shown(dag, "hosts", "my.dag")
    assert "unknown: only 2 failures that it cannot have caused" in screen
    assert "healthy, apart from 1 failure" in screen and "mixed: 1 of 4 runs failed" in screen
    hosts = gather(open_subjects([str(dag.state)], print), load_policy("default"), 0).hours.hosts
    assert {name: (its.failures, its.telling_runs) for name, its in hosts.costs.items()} == {
        "a": (0, 0),
        "b": (0, 1),
        "c": (1, 4),
    }
