"""A job's events are found wherever they lie in a large log, whatever the state of the index."""

import json
import random

import pytest
from offline import NOTE, Offline, event, exited, started, submitted

from crabwrap.condor.events import cluster_in, find_cluster
from crabwrap.store import log_index
from crabwrap.store.folder import Folder


@pytest.mark.parametrize("code", [0, 1])
def test_post_knows_the_host_of_a_job_that_began_long_ago(tmp_path, code):
    dag = Offline(tmp_path)
    assert dag.pre() == 0
    others = exited(99, 0) * 18_000  # 10 MB
    dag.append(submitted(7, "A", *NOTE.search(dag.submit_text()).groups()) + others)
    dag.append(started(7, "first") + event(4, 7, "Job was evicted.") + started(7, "second"))
    dag.append(others * 2 + exited(7, code))
    assert dag.post(7, code) == code
    outcome = json.loads((dag.state / "nodes/A.json").read_text())["history"][-1]["outcome"]
    assert outcome["host"] == "second"


def test_a_small_log_gets_no_index(tmp_path):
    dag = Offline(tmp_path)
    assert dag.attempt(0) == 0 and not (dag.state / "log-index").exists()


@pytest.fixture
def log(tmp_path, monkeypatch):
    """Its parts are about as long as an event, so that events lie across every kind of edge."""
    monkeypatch.setattr(log_index, "PART", 499)
    write_jobs(tmp_path / "log", range(980, 1020))
    return tmp_path / "log"


def write_jobs(log, clusters):
    lives = [
        [submitted(c, f"n{c}"), started(c, "a"), event(4, c, "Out."), started(c), exited(c, c % 3)]
        for c in clusters
    ]
    turns = lives * 5
    random.Random(1).shuffle(turns)
    log.write_text("".join(life.pop(0) for life in turns) + exited(clusters[0], 9)[:-3])


def stretches(log, cluster):
    return list(log_index.stretches_with(Folder(log.parent), str(log), cluster))


def assert_exact(log, clusters=range(980, 1020)):
    for cluster in clusters:
        (job,) = cluster_in(stretches(log, cluster), cluster)
        assert job.to_json() == find_cluster(str(log), cluster)[0].to_json()
        assert (job.node, job.exit_code, len(job.reruns)) == (f"n{cluster}", cluster % 3, 1)


def test_every_job_is_found_whole(log):
    assert_exact(log)


def test_an_index_is_built_once_and_spares_most_of_the_log(log, monkeypatch):
    stretches(log, 1)
    monkeypatch.delattr(log_index._Index, "build")
    assert len(stretches(log, 1000)) <= log_index.PARTS + 1 + 2 * 5 < log.stat().st_size // 499


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b" 99", b" 77"),
        lambda data: data.replace(b" 1 ", b" 2 "),
    ],
)
def test_a_damaged_index_changes_nothing(log, damage):
    stretches(log, 1)
    for file in (log.parent / "log-index").iterdir():
        file.write_bytes(damage(file.read_bytes()))
    assert_exact(log, range(1019, 979, -1))


def test_an_index_that_cannot_be_written_changes_nothing(log):
    (log.parent / "log-index").write_text("in the way")
    assert_exact(log)


def test_the_next_runs_log_replaces_the_index(log):
    stretches(log, 1)
    old = set((log.parent / "log-index").iterdir())
    write_jobs(log, range(2000, 2040))
    assert_exact(log, range(2000, 2040))
    assert old and not any(file.exists() for file in old)
