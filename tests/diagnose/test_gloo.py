"""Blame on the dumps of real gloo jobs, each with faults that we put in."""

import fcntl
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from crabwrap.diagnose.hang import examine
from crabwrap.diagnose.hang.finding import Search

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("torch"), reason="needs the extra `torch`"
)
HERE = Path(__file__).parent
REDUCE = ["world", "all_reduce"]
MIXED = [["world", call] for call in ("broadcast", "uneven", "gather", "scatter", "all_gather")]
GRID = {"a": [0, 1, 2], "b": [3, 4, 5], "x": [0, 3], "y": [1, 4], "z": [2, 5]}
CHAIN = {"a": [3, 4], "b": [2, 3], "c": [0, 1, 2]}
PAIRS = {"a": [0, 1], "b": [2, 3]}


def rounds(groups, count=3):
    return [[group, "all_reduce"] for group in groups] * count


def job(size, faults, steps=(REDUCE,) * 4, at=3, **more):
    return {"size": size, "faults": faults, "steps": steps, "at": at, **more}


def grouped(groups, faults, steps, at, **more):
    size = max(map(max, groups.values())) + 1
    return job(size, faults, steps, at, groups=groups, **more)


# name: (the job, the guilty with their kinds)
HANGS = {
    "two-ranks": (job(2, {0: "stuck"}), {0: "stuck"}),
    "several": (job(7, {1: "stuck", 6: "stuck"}, json=True), {1: "stuck", 6: "stuck"}),
    "most-are-stuck": (job(3, {0: "stuck", 1: "stuck"}), {0: "stuck", 1: "stuck"}),
    "timed-out": (job(3, {1: "stuck"}, timeout=1), {1: "stuck"}),
    "first-is-silent": (job(3, {0: "stuck"}, silent=[0]), {0: "no-dump"}),
    "last-is-dead": (job(5, {4: "dead"}, timeout=1), {4: "no-dump"}),
    "stuck-and-dead": (job(5, {0: "stuck", 3: "dead"}, timeout=1), {0: "stuck", 3: "no-dump"}),
    "wrapped": (job(3, {2: "stuck"}, [REDUCE] * 30, 25, buffer=4), {2: "stuck"}),
    "buckets": (job(3, {1: "stuck"}, [["world", "buckets"]] * 4, timeout=1), {1: "stuck"}),
    "in-a-broadcast": (job(4, {2: "stuck"}, MIXED * 2, 5), {2: "stuck"}),
    "other-call": (job(5, {0: "barrier"}, timeout=1), {0: "mismatch"}),
    "other-size": (job(3, {2: "bigger"}, [REDUCE, ["world", "broadcast"]], 1), {2: "mismatch"}),
    "skipped": (job(4, {1: "skip"}, [REDUCE] * 3 + [["world", "barrier"]], 1), {1: "mismatch"}),
    "grid": (grouped(GRID, {4: "stuck"}, rounds([*GRID, "world"]), 6), {4: "stuck"}),
    "grid-dead": (grouped(GRID, {1: "dead"}, rounds(GRID), 5, timeout=1), {1: "no-dump"}),
    "chain": (grouped(CHAIN, {4: "stuck"}, rounds(CHAIN), 3, timeout=1), {4: "stuck"}),
    "chain-first-use": (grouped(CHAIN, {4: "stuck"}, rounds(CHAIN), 0), {4: "stuck"}),
    "chain-last-silent": (
        grouped(CHAIN, {4: "stuck"}, rounds(CHAIN), 3, silent=[4]),
        {4: "no-dump"},
    ),
    "one-in-each-pair": (
        grouped(PAIRS, {0: "stuck", 3: "stuck"}, rounds(PAIRS), 2),
        {0: "stuck", 3: "stuck"},
    ),
    "world-wrapped-away": (
        grouped(PAIRS, {3: "stuck"}, [*rounds(PAIRS, 8), REDUCE], 16, buffer=3),
        {3: "stuck"},
    ),
    "wrong-group": (
        grouped({"a": [2, 3]}, {2: "skip"}, rounds(["a", "world"]), 2),
        {3: "deadlock"},
    ),
    # Rank 1 finishes the gather, and no dump says that rank 2 belongs to its group.
    "half-a-gather": (
        grouped(
            {"a": [0, 1, 2], "b": [2, 3]}, {2: "stuck"}, [["a", "gather"], REDUCE], 0, silent=[2]
        ),
        {2: "no-dump"},
    ),
    "half-a-gather-timed-out": (
        grouped(
            {"a": [0, 1, 2], "b": [2, 3]}, {2: "dead"}, [["a", "gather"], REDUCE], 0, timeout=1
        ),
        {2: "no-dump"},
    ),
    "buckets-first-use": (
        grouped({"a": [2, 3]}, {2: "stuck"}, [["a", "buckets"], REDUCE], 0, timeout=1),
        {2: "stuck"},
    ),
    "after-a-send": (
        grouped(PAIRS, {1: "stuck"}, [["a", "pass"], REDUCE] * 2, 3),
        {1: "stuck"},
    ),
}
# name: (the job, the verdict, the suspects or None for whichever ranks died)
OTHERS = {
    "healthy": (job(3, {}, MIXED * 2), "healthy", []),
    "healthy-grid": (grouped(GRID, {}, [REDUCE, *rounds(GRID, 4)], 0, buffer=3), "healthy", []),
    "healthy-first-use": (grouped(PAIRS, {}, rounds(PAIRS, 1), 0), "healthy", []),
    "aborted-on-size": (job(5, {2: "bigger"}, timeout=1), "unclear", None),
    # Making a group erases the world's size from the dumps, so nothing speaks of rank 2.
    "unheard-of": (job(3, {2: "dead"}, groups={"a": [0, 1]}, timeout=1), "unclear", []),
    "unheard-of-partner": (
        grouped({"a": [0, 2], "b": [1, 2]}, {2: "dead"}, rounds(["a", "world"]), 0, timeout=1),
        "unclear",
        [0, 2],
    ),
    "unheard-of-in-a-gather": (
        job(3, {2: "stuck"}, [["world", "gather"], REDUCE], 0, groups={"a": [0, 1]}, silent=[2]),
        "unclear",
        [0],
    ),
    "one-against-one": (job(2, {1: "barrier"}), "unclear", [0, 1]),
    "in-a-receive": (
        grouped(PAIRS, {0: "stuck"}, [["a", "pass"], REDUCE] * 2, 2),
        "unclear",
        [0, 1],
    ),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base  # workers share one launch
    folder = base / "gloo"
    jobs = {name: case[0] for name, case in {**HANGS, **OTHERS}.items()}
    command = [sys.executable, HERE / "gloo_faults.py", folder]
    with open(base / "gloo.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            subprocess.run(command, input=json.dumps(jobs), text=True, check=True, timeout=600)
    return folder


def report_on(folder, size=None):
    search = Search([str(folder)])
    return examine(search.at(str(folder)), search, [str(folder / "job.err")], size)


@pytest.mark.parametrize("name", HANGS)
def test_exactly_the_guilty_ranks_are_named(runs, name):
    report = report_on(runs / name)
    assert {one["rank"]: one["kind"] for one in report["guilty"]} == HANGS[name][1]
    assert report["verdict"] == "hang"


@pytest.mark.parametrize("name", OTHERS)
def test_nobody_is_blamed_without_proof(runs, name):
    report = report_on(runs / name)
    _, verdict, suspects = OTHERS[name]
    assert report["verdict"] == verdict
    assert report["suspects"] == (report["no_dump"] if suspects is None else suspects)
    assert report["ranks"] == []


def test_the_world_size_finds_a_dead_rank_above_all_dumps(runs):
    assert report_on(runs / "unheard-of", size=3)["ranks"] == [2]


def test_the_collective_is_the_first_that_the_rank_missed(runs):
    # One barrier and three rounds of four buckets came before.
    assert report_on(runs / "buckets")["collective"] == "all_reduce #14 of group 0 (default_pg)"


def test_a_job_that_dumps_by_itself_names_its_stuck_rank(tmp_path):
    ended = subprocess.run(
        [sys.executable, HERE / "gloo_job.py", "1", "--ranks", "3", "--timeout", "2"],
        env={**os.environ, "TORCH_FR_DUMP_TEMP_FILE": f"{tmp_path}/dumps/trace_"},
        timeout=300,
    )
    assert ended.returncode == 1
    report = report_on(tmp_path / "dumps")
    assert report["summary"] == "Rank 1 never reached all_reduce #5 of group 0 (default_pg)."
