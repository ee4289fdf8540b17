"""Times each hook beside a bare interpreter, interleaved, in a small DAG and in large ones."""

from __future__ import annotations

import argparse
import compileall
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import _full
from bench._common import ROOT, inside_a_pool, measure, table
from bench._waiting import TARGET_CORES, waiting_cost
from bench.scale import finish_nodes
from crabwrap.attempt.learning import changing
from crabwrap.core.learn.knowledge import MOST_PLACES
from crabwrap.loading.cache import policy_in_force
from crabwrap.store.experience import Experience
from crabwrap.store.folder import Folder
from tests.offline import NOTE, Offline, event, exited, started, submitted

POLICY = """version = 1
extends = "default"
[[rule]]
name = "later"
exit_codes = [9]
delay = "5h"
"""
TARGET = 4  # interpreter starts
MOST_MB = 20
BARE = "bare interpreter"
MAY_BE_LARGER = (
    "PRE after a failure",
    "POST after a failure",
    "POST, a failure that waits",
    "POST, a distant failure",
    "POST that reads its peers",
)
# These wait for condor_* programs, each of which costs more than a start. They have no target.
ASKS, PUSHES = RARER = (
    "PRE that asks the collector",
    "POST that ends a quarantine, and pushes",
)
NODES_A_TURN = 6
RUNNING = 200  # jobs whose start is near the end of the log
WARM_UP = 3  # turns, which fill the caches and give the peak
Step = tuple[str, list[str], int]


class Dag(Offline):
    """All but the first nodes have run: they have their files, and their events in the log.

    Each turn has two distant jobs. They were submitted at the start of the log, began in its
    middle, and still run.
    """

    def __init__(self, path: Path, nodes: int, turns: int, full: str, policy: str) -> None:
        spare = NODES_A_TURN * turns
        nodes = max(nodes, spare + 2)
        path.mkdir()
        (path / "policy.toml").write_text(POLICY.replace("default", policy))
        os.environ["XDG_STATE_HOME"] = str(path / "state")
        (path / "input").write_bytes(bytes(10**6))
        (path / "a.err").write_text("")
        lines = "".join(f'JOB n{i} a.sub\nVARS n{i} item="{i}"\n' for i in range(nodes))
        submit = (
            "executable = /bin/true\narguments = $(item)\ntransfer_input_files = input\n"
            "request_memory = 1024\nrequest_disk = 4GB\nerror = a.err\nqueue\n"
        )
        super().__init__(path, lines, str(path / "policy.toml"), submit)
        self.stand_ins = os.environ["PATH"]  # the private pool's own programs
        self.distant = {
            f"n{i}": self.submit_job(f"n{i}") for i in range(spare) if i % NODES_A_TURN < 2
        }
        middle = (spare + nodes) // 2
        finish_nodes(self, [f"n{i}" for i in range(spare, middle)])
        self.append("".join(started(job, f"far-{job}") for job in self.distant.values()))
        finish_nodes(self, [f"n{i}" for i in range(middle, nodes)])

        self.folder, self.luck = Folder(self.state), random.Random(0)
        self.policy, _ = policy_in_force(self.folder)
        self.works = [NOTE.findall(self.submit_text("n0"))[0][1]]
        self.hosts = [f"wn-{n}" for n in range(20)]
        if full:
            self.works = _full.kinds(self.works)
            if full == "store":
                with changing(self.folder, self.policy) as known:
                    _full.fill(known, self.works, time.time())
            _full.fill_experience(Experience(), self.works, time.time())
            with changing(self.folder, self.policy) as known:
                pass  # the one hook that hears of all that
            every = map(_full.host_name, range(MOST_PLACES))
            self.hosts = [host for host in every if not known.bar_on(host, None)]
        self.keep_busy(min(RUNNING, nodes // 10))

    def submit_job(self, node: str) -> int:
        assert self.pre(node) == 0
        self.cluster += 1
        self.append(submitted(self.cluster, node, *NOTE.findall(self.submit_text(node))[0]))
        return self.cluster

    def keep_busy(self, running: int) -> None:
        """Ends the log as a real one ends: some jobs run, and POST has had the rest."""
        jobs = range(self.cluster + 1, self.cluster + 4 * running + 1)
        self.cluster += len(jobs)
        self.append("".join(submitted(job, f"busy{job}", "0", self.works[0]) for job in jobs))
        for n, job in enumerate(jobs):
            self.append(started(job, self.host()))
            if n % 4:
                ended = "\t(1) Normal termination (return value 0)"
                self.append(exited(job, 0) + event(16, job, "POST Script terminated.", ended))

    def host(self) -> str:
        return self.luck.choice(self.hosts)

    def ending(self, node: str, code: int, error: str = "a line of the log") -> list[str]:
        """POST's arguments."""
        (self.path / "a.err").write_text(f"{error}\n" * 1000)
        if node in self.distant:
            self.append(exited(self.distant[node], code))
        job = self.distant.get(node) or self.run_job(code, node, self.host())
        return self.command("post", node, job, code)

    def end_a_quarantine(self) -> None:
        """Bars a host until a moment ago. The next hook to look has to tell the queue."""
        with changing(self.folder, self.policy) as known:
            bar = known.barred["host"][self.host()] = _full.bar(self.luck, self.works, time.time())
            bar.until = time.time() - 2


def steps(dag: Dag, turn: int) -> Iterator[Step]:
    """Each with the exit code that it must give."""
    good, bad, node, waiter, *rare = (f"n{NODES_A_TURN * turn + i}" for i in range(NODES_A_TURN))
    yield BARE, [sys.executable, "-c", "pass"], 0
    yield "PRE, first attempt", dag.command("pre", node), 0
    yield "POST after a failure", dag.ending(node, 1), 1
    yield "PRE after a failure", dag.command("pre", node), 0
    yield "POST after a success", dag.ending(node, 0), 0
    assert dag.pre(waiter) == 0
    yield "POST, a failure that waits", dag.ending(waiter, 9), 1
    yield "PRE, a deferral", dag.command("pre", waiter), 4
    yield "POST, a distant success", dag.ending(good, 0), 0
    yield "POST, a distant failure", dag.ending(bad, 1), 1

    assert not any(map(dag.pre, rare))
    reader, pusher = rare
    yield "POST that reads its peers", dag.ending(reader, 1, "the database is down"), 1
    for answer in dag.state.glob("pool-*.json"):
        answer.unlink()
    yield ASKS, dag.command("pre", reader), 0
    dag.end_a_quarantine()
    yield PUSHES, dag.ending(pusher, 1), 1


def cpu_time() -> float:
    """Of the children that have ended, and of theirs."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(dags: dict[str, Dag], turns: int, clock: Callable[[], float]) -> tuple[dict, dict]:
    """Each step's median seconds in each DAG, and its peak MB."""
    times: dict[str, dict[str, list[float]]] = {}
    peaks: dict[str, float] = {}
    for turn in range(turns):
        for label, dag in dags.items():
            env = {**os.environ, **dag.env}
            for name, argv, expected in steps(dag, turn):
                if turn < WARM_UP:
                    _, peak, code = measure(argv, dag.path, env)
                    peaks[name] = max(peaks.get(name, 0), peak)
                else:
                    began = clock()
                    code = subprocess.run(argv, cwd=dag.path, env=env).returncode
                    times.setdefault(name, {}).setdefault(label, []).append(clock() - began)
                assert code == expected, f"{name} gave {code}"
    for dag in dags.values():  # a hook that skipped its learning, or set the store aside, says so
        assert not os.path.exists(dag.folder.hooks_log), Path(dag.folder.hooks_log).read_text()
    medians = {
        name: {label: statistics.median(each) for label, each in by_dag.items()}
        for name, by_dag in times.items()
    }
    return medians, peaks


def each_hook(options: argparse.Namespace) -> bool:
    """Returns whether a target was missed."""
    turns, sizes = options.turns + WARM_UP, {f"{n:,} nodes": (n, "") for n in options.nodes}
    for full in ("experience", "store"):  # a full store has a full experience beside it
        sizes[f"{max(options.nodes):,} nodes, a full {full}"] = (max(options.nodes), full)
    with tempfile.TemporaryDirectory() as temporary:
        dags = {
            label: Dag(Path(temporary, str(n)), nodes, turns, full, options.policy)
            for n, (label, (nodes, full)) in enumerate(sizes.items())
        }
        medians, peaks = timed(dags, turns, cpu_time if options.cpu else time.perf_counter)
    rows, missed = [], False
    for name, by_dag in medians.items():
        ratios = [seconds / medians[BARE][label] for label, seconds in by_dag.items()]
        cells = [f"{s * 1000:.1f} ms, {ratio:.1f}x" for s, ratio in zip(by_dag.values(), ratios)]
        rows.append([name, *cells, f"{peaks[name]:.1f}", "" if name in RARER else f"{TARGET}x"])
        is_large = name not in MAY_BE_LARGER and peaks[name] >= MOST_MB
        missed |= name not in RARER and (max(ratios) > TARGET or is_large)
    table(["Median", *sizes, "Peak MB", "Target"], rows)
    return missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=25, help="0 leaves that part out")
    parser.add_argument("--nodes", type=int, nargs="+", default=[200, 100_000])
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    parser.add_argument("--policy", choices=["default", "thrifty"], default="default")
    parser.add_argument("--waiting", type=int, default=5000, help="nodes; 0 leaves that part out")
    options = parser.parse_args()
    inside_a_pool("bench.hooks")  # so that any question to the collector is paid for
    compileall.compile_dir(ROOT / "crabwrap", quiet=1)  # as an install does
    missed = options.turns and each_hook(options)
    if options.waiting:
        with tempfile.TemporaryDirectory() as temporary:
            cores, rate, poll = waiting_cost(Path(temporary, "waiting"), options.waiting)
        heading = ["Waiting nodes", "Poll", "Polls a second", "Cores, with DAGMan's", "Target"]
        row = [f"{options.waiting:,}", f"{poll} s", f"{rate:.1f}", f"{cores:.3f}", TARGET_CORES]
        table(heading, [row])
        missed |= cores >= TARGET_CORES
    sys.exit("A target was missed." if missed else 0)


if __name__ == "__main__":
    main()
