"""What waiting nodes cost the access point, under a real DAGMan."""

from __future__ import annotations

import os
import re
import time
from pathlib import Path

from bench._common import said
from crabwrap.store.counted import last_counted
from crabwrap.store.folder import Folder
from crabwrap.store.node import load_node, save_node
from tests.offline import Offline

TARGET_CORES = 0.1
POLICY = {"extends": "default", "rule": [{"name": "later", "exit_codes": [9], "delay": "5h"}]}


def _cpu_s(pid: int) -> float:
    """The process's own, and that of all the scripts that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def waiting_cost(path: Path, nodes: int) -> tuple[float, float, int]:
    """Cores, polls a second and the seconds between polls, over one full round of them.

    Each node has failed once and waits out a delay. The first round is not measured: in it, each
    node's hook runs once to leave its note.
    """
    path.mkdir()
    dag = Offline(path, "".join(f"JOB n{i} a.sub\n" for i in range(nodes)), POLICY)
    assert dag.attempt(9, "n0") == 1
    folder = Folder(dag.state)
    failed = load_node(folder, "n0")
    for i in range(nodes):
        save_node(folder, failed.replace(name=f"n{i}"))
    (path / "my.crab.dag.rescue001").write_text("")  # so that DAGMan goes on from this state
    poll = int(re.findall(r"DEFER 4 (\d+)", (path / "my.crab.dag").read_text())[0])
    cluster = re.findall(r"cluster (\d+)", said("condor_submit_dag", "my.crab.dag", cwd=path))[0]
    out = path / "my.crab.dag.dagman.out"
    try:
        while len(list(dag.state.glob("nodes/*.wait"))) < nodes:
            assert not os.path.exists(folder.hooks_log), Path(folder.hooks_log).read_text()
            time.sleep(5)
        pid = int(out.read_text().rpartition("** PID = ")[2].split()[0])
        with folder.lock("watcher"):  # which counts the nodes while they begin to wait
            counted = last_counted(folder)
        seen, used, began = out.stat().st_size, _cpu_s(pid), time.monotonic()
        time.sleep(poll)
        used, took = _cpu_s(pid) - used, time.monotonic() - began
        # Its time would be missing, since it is no child of DAGMan's.
        assert last_counted(folder) == counted, "the watcher has run"
        assert said("condor_q", cluster, "-af", "CrabwrapWaiting").split() == [str(nodes)]
        polls = out.read_bytes()[seen:].count(b"Running PRE script")
    finally:
        said("condor_rm", cluster)
        while said("condor_q", cluster, "-af", "ClusterId"):
            time.sleep(1)
    assert polls > nodes / 2, f"only {polls} polls"
    return used / took, polls / took, poll
