"""What it costs the schedd when a DAG tells its idle jobs of a change, with 500 hosts barred."""

from __future__ import annotations

import argparse
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import classad2

from bench import _full
from bench._common import inside_a_pool, said, table
from crabwrap.attempt.learning import changing
from crabwrap.condor.barring import TOLD
from crabwrap.core.learn import door
from crabwrap.core.learn.knowledge import Knowledge, Pause
from crabwrap.loading.cache import policy_in_force
from crabwrap.store.bulletin import read_macros
from crabwrap.store.folder import Folder
from tests.offline import NOTE, Offline

MOST_CPU_S, MOST_LOG_MB, MOST_DEPTH = 1, 10, 400
BANS = 50  # of the barred hosts; the others are in quarantine
SUBMIT = """executable = /bin/true
arguments = $(JOB)
request_memory = 128
requirements = TARGET.HasWhatNoHostHas =?= true
queue
"""
Change = Callable[[Knowledge], object]


class Cost(NamedTuple):
    cpu_s: float
    log_mb: float
    memory_mb: float  # the peak, over what it had before
    wall_s: float


def schedd_pid() -> str:
    log = Path(said("condor_config_val", "SCHEDD_LOG").strip()).read_text()
    return log.rpartition("** PID = ")[2].split()[0]


class Schedd:
    def __init__(self) -> None:
        self.log = Path(said("condor_config_val", "JOB_QUEUE_LOG").strip())
        self.proc = Path("/proc", schedd_pid())

    def cpu_s(self) -> float:
        """With the children that it forks to answer condor_q."""
        ticks = (self.proc / "stat").read_text().rpartition(")")[2].split()[11:15]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    def memory_mb(self, which: str) -> float:
        return int((self.proc / "status").read_text().split(f"{which}:")[1].split()[0]) / 1024

    def regroup(self) -> None:
        """Has it sort the jobs into autoclusters and negotiate, and waits until it is done."""
        said("condor_reschedule")
        time.sleep(6)  # more than SCHEDD_MIN_INTERVAL
        said("condor_q", "-totals")  # it does one thing at a time

    def cost_of(self, action: Callable[[], None]) -> Cost:
        (self.proc / "clear_refs").write_text("5")  # the peak starts again from the present size
        cpu, log, memory = self.cpu_s(), self.log.stat(), self.memory_mb("VmRSS")
        began = time.monotonic()
        action()
        seconds, after = time.monotonic() - began, self.log.stat()
        assert after.st_ino == log.st_ino, "The schedd has rewritten its log."
        grown = (after.st_size - log.st_size) / 1e6
        return Cost(self.cpu_s() - cpu, grown, self.memory_mb("VmHWM") - memory, seconds)


def use_usual_intervals() -> None:
    """The private pool goes through its whole queue each second. These are HTCondor's defaults."""
    usual = {"SCHEDD_INTERVAL": 300, "SCHEDD_MIN_INTERVAL": 5, "PERIODIC_EXPR_INTERVAL": 60}
    usual |= {"NEGOTIATOR_INTERVAL": 60, "NEGOTIATOR_MIN_INTERVAL": 5}
    lines = "".join(f"{name} = {value}\n" for name, value in usual.items())
    Path(os.environ["CRABWRAP_POOL"], "config.d/usual").write_text(lines)
    said("condor_reconfig")


def submit(dag: Offline, jobs: int) -> None:
    """DAGMan submits each as a cluster of its own, from the file that PRE wrote for one node."""
    assert dag.pre() == 0
    (dag.path / "all.sub").write_text(dag.submit_text())
    (dag.path / "all.dag").write_text("".join(f"JOB n{n} all.sub\n" for n in range(jobs)))
    said("condor_submit_dag", "-maxidle", str(jobs + 1), "all.dag", cwd=dag.path)
    deadline = time.monotonic() + 60 + jobs / 2
    while count("isString(CrabwrapDag)") < jobs:
        assert time.monotonic() < deadline, "DAGMan did not submit every job."
        time.sleep(3)


def count(constraint: str) -> int:
    return len(said("condor_q", "-constraint", constraint, "-af", "ClusterId").split())


def changes(works: list[str], hosts: int) -> Iterator[tuple[str, Change]]:
    luck, now = random.Random(0), time.time()
    names = [_full.host_name(n) for n in luck.sample(range(10_000), hosts)]

    def bar_all(known: Knowledge) -> None:
        for name in names[:BANS]:
            door.ban(known, "host", name, now)
        for name in names[BANS:]:
            known.barred["host"][name] = _full.bar(luck, works, now)

    def bar_one(known: Knowledge) -> None:
        known.barred["host"][names[-1]] = _full.bar(luck, works, now)

    def pause(known: Knowledge) -> None:
        known.pauses[works[0]] = Pause(
            name="fit", why="an outage", since=now, began=now, lasted=2, next_trial=now + 15
        )

    yield "No host barred", lambda known: None
    yield f"All {hosts} at once", bar_all
    yield "One lifted", lambda known: door.lift(known, "host", names[-1])
    yield "One more barred", bar_one
    yield "A pause", pause


def tell(folder: Folder, change: Change) -> None:
    """As a hook does it: one that fails only says so in its log."""
    with changing(folder, policy_in_force(folder)[0]) as known:
        change(known)


def a_job() -> classad2.ClassAd:
    text = said("condor_q", "-long", "-limit", "1", "-constraint", "isString(CrabwrapDag)")
    return classad2.parseOne(text, classad2.ParserType.Old)


def carried(job: classad2.ClassAd) -> int:
    """The bytes of our attributes."""
    ours = [name for name in job if name.lower().startswith("crabwrap")]
    return sum(len(f"{name} = {job.lookup(name)!r}") for name in ours)


def depth(job: classad2.ClassAd) -> int:
    """Of our part of `Requirements`, found by making it deeper until HTCondor's library refuses."""
    machine = classad2.ClassAd({"Machine": "open.example.org", "Requirements": True})

    def matches(more: int) -> bool:
        job["Requirements"] = classad2.ExprTree("isBoolean(MY.CrabwrapBarred)" + " && true" * more)
        try:
            return bool(job.symmetricMatch(machine))
        except classad2.ClassAdException:
            return False

    assert not matches(2 * MOST_DEPTH), "This needs the `htcondor` package of 25.13 or later."
    return MOST_DEPTH - next((more for more in range(MOST_DEPTH, -1, -1) if matches(more)), -1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2000)
    parser.add_argument("--hosts", type=int, default=door.MOST_BARRED)
    parser.add_argument("--kinds", type=int, default=10, help="that the quarantines are for")
    options = parser.parse_args()
    inside_a_pool("bench.push")
    use_usual_intervals()
    rows, missed = [], []
    with tempfile.TemporaryDirectory() as temporary:
        dag = Offline(temporary, submit=SUBMIT)
        submit(dag, options.jobs)
        folder, schedd = Folder(dag.state), Schedd()
        works = _full.kinds([NOTE.findall(dag.submit_text())[0][1]])[: options.kinds]
        for name, change in changes(works, options.hosts):
            schedd.regroup()
            cost = schedd.cost_of(partial(tell, folder, change))
            later = schedd.cost_of(schedd.regroup).cpu_s
            told = count(f"{TOLD[3:]} =?= {read_macros(folder)[TOLD]}")
            job = a_job()
            size, levels = carried(job), depth(job)
            figures = (cost.cpu_s, cost.log_mb, cost.memory_mb, cost.wall_s, later)
            rows.append([name, told, *(f"{figure:.2f}" for figure in figures), f"{size:,}", levels])
            is_behind = told < options.jobs and bool(rows[1:])  # at first there is nothing to tell
            is_light = cost.cpu_s < MOST_CPU_S and cost.log_mb < MOST_LOG_MB
            missed += [name] * (not is_light or is_behind or levels > MOST_DEPTH)
    costs = ["CPU s", "Log, MB", "Peak memory, +MB", "Wall s", "Then CPU s to regroup"]
    table(["Push", "Jobs told", *costs, "Our bytes in a job", "Depth"], rows)
    print(f"Targets: under {MOST_CPU_S} s and {MOST_LOG_MB} MB of log, at most {MOST_DEPTH} deep.")
    sys.exit(f"A target was missed: {'; '.join(missed)}." if missed else 0)


if __name__ == "__main__":
    main()
