"""Times each hook beside a bare interpreter, interleaved, in a small DAG and a large one."""

from __future__ import annotations

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench._common import ROOT, inside_a_pool, measure, table
from bench.scale import finish_nodes
from tests.offline import Offline

POLICY = """version = 1
extends = "default"
[[rule]]
name = "later"
exit_codes = [9]
delay = "5h"
"""
TARGETS = {"PRE after a failure": 8, "POST after a failure": 8, "POST, a failure that waits": 8}
Step = tuple[str, list[str], int]


def build(folder: Path, nodes: int, spare: int) -> Offline:
    """All but the first nodes have run: they have their files, and their events in the log."""
    folder.mkdir()
    (folder / "policy.toml").write_text(POLICY)
    (folder / "a.err").write_text("")
    lines = "".join(f'JOB n{i} a.sub\nVARS n{i} item="{i}"\n' for i in range(nodes))
    submit = "executable = a\narguments = $(item)\nrequest_memory = 128\nerror = a.err\nqueue\n"
    dag = Offline(folder, lines, str(folder / "policy.toml"), submit)
    finish_nodes(dag, [f"n{i}" for i in range(spare, nodes)])
    return dag


def steps(dag: Offline, turn: int) -> Iterator[Step]:
    """Each with the exit code that it must give."""
    node, waiter, host = f"n{2 * turn}", f"n{2 * turn + 1}", f"wn-{turn % 20}"
    yield "bare interpreter", [sys.executable, "-c", "pass"], 0
    yield "PRE, first attempt", dag.argv("pre", node), 0
    (dag.path / "a.err").write_text("a line of the log\n" * 1000)
    yield "POST after a failure", dag.argv("post", node, dag.run_job(1, node, host), 1), 1
    yield "PRE after a failure", dag.argv("pre", node), 0
    yield "POST after a success", dag.argv("post", node, dag.run_job(0, node, "wn-0"), 0), 0
    assert dag.pre(waiter) == 0
    yield "POST, a failure that waits", dag.argv("post", waiter, dag.run_job(9, waiter, host), 9), 1
    yield "PRE, a deferral", dag.argv("pre", waiter), 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=25)
    parser.add_argument("--nodes", type=int, nargs="+", default=[100, 100_000])
    options = parser.parse_args()
    inside_a_pool("bench.hooks")  # so that any question to the collector is paid for
    compileall.compile_dir(ROOT / "crabwrap", quiet=1)  # as an install does
    times: dict[str, dict[int, list[float]]] = {}
    peaks: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as temporary:
        spare = 2 * (options.turns + 3)
        dags = {n: build(Path(temporary, str(n)), max(n, spare + 1), spare) for n in options.nodes}
        for turn in range(options.turns + 3):
            for nodes, dag in dags.items():
                env = {**os.environ, **dag.env}
                for name, argv, expected in steps(dag, turn):
                    if turn < 3:  # these warm the caches, and give the peak
                        _, peak, code = measure(argv, dag.path, env)
                        peaks[name] = max(peaks.get(name, 0), peak)
                    else:
                        began = time.perf_counter()
                        code = subprocess.run(argv, cwd=dag.path, env=env).returncode
                        times.setdefault(name, {}).setdefault(nodes, []).append(
                            time.perf_counter() - began
                        )
                    assert code == expected, f"{name} gave {code}"
    rows, missed = [], False
    for name, by_size in times.items():
        row = [name]
        for nodes, seconds in by_size.items():
            middle = statistics.median(seconds)
            ratio = middle / statistics.median(times["bare interpreter"][nodes])
            row.append(f"{middle * 1000:.1f} ms, {ratio:.1f}x")
            missed |= ratio > TARGETS.get(name, 4) or (name not in TARGETS and peaks[name] >= 20)
        rows.append([*row, f"{peaks[name]:.1f}", f"{TARGETS.get(name, 4)}x"])
    table(["Median", *(f"{n:,} nodes" for n in options.nodes), "Peak MB", "Target"], rows)
    sys.exit("A target was missed." if missed else 0)


if __name__ == "__main__":
    main()
