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
from tests.offline import NOTE, Offline, exited, started, submitted

POLICY = """version = 1
extends = "default"
[[rule]]
name = "later"
exit_codes = [9]
delay = "5h"
"""
TARGET = 4  # interpreter starts
MOST_MB = 20
MAY_BE_LARGER = (
    "PRE after a failure",
    "POST after a failure",
    "POST, a failure that waits",
    "POST, a distant failure",
)
NODES_A_TURN = 4
Step = tuple[str, list[str], int]


def build(folder: Path, nodes: int, turns: int) -> tuple[Offline, dict[str, int]]:
    """All but the first nodes have run: they have their files, and their events in the log.

    It also returns the clusters of the distant jobs, two for each turn. They were submitted at the
    start of the log, began in its middle, and still run.
    """
    spare = NODES_A_TURN * turns
    nodes = max(nodes, spare + 2)
    folder.mkdir()
    (folder / "policy.toml").write_text(POLICY)
    (folder / "a.err").write_text("")
    lines = "".join(f'JOB n{i} a.sub\nVARS n{i} item="{i}"\n' for i in range(nodes))
    submit = "executable = a\narguments = $(item)\nrequest_memory = 128\nerror = a.err\nqueue\n"
    dag = Offline(folder, lines, str(folder / "policy.toml"), submit)
    distant = {f"n{i}": submit_job(dag, f"n{i}") for i in range(spare) if i % NODES_A_TURN >= 2}
    middle = (spare + nodes) // 2
    finish_nodes(dag, [f"n{i}" for i in range(spare, middle)])
    dag.append("".join(started(cluster, f"far-{cluster}") for cluster in distant.values()))
    finish_nodes(dag, [f"n{i}" for i in range(middle, nodes)])
    return dag, distant


def submit_job(dag: Offline, node: str) -> int:
    assert dag.pre(node) == 0
    dag.cluster += 1
    dag.append(submitted(dag.cluster, node, *NOTE.findall(dag.submit_text(node))[0]))
    return dag.cluster


def steps(dag: Offline, distant: dict[str, int], turn: int) -> Iterator[Step]:
    """Each with the exit code that it must give."""
    node, waiter, good, bad = (f"n{NODES_A_TURN * turn + i}" for i in range(NODES_A_TURN))
    host = f"wn-{turn % 20}"
    yield "bare interpreter", [sys.executable, "-c", "pass"], 0
    yield "PRE, first attempt", dag.argv("pre", node), 0
    (dag.path / "a.err").write_text("a line of the log\n" * 1000)
    yield "POST after a failure", dag.argv("post", node, dag.run_job(1, node, host), 1), 1
    yield "PRE after a failure", dag.argv("pre", node), 0
    yield "POST after a success", dag.argv("post", node, dag.run_job(0, node, "wn-0"), 0), 0
    assert dag.pre(waiter) == 0
    yield "POST, a failure that waits", dag.argv("post", waiter, dag.run_job(9, waiter, host), 9), 1
    yield "PRE, a deferral", dag.argv("pre", waiter), 4
    for name, far, code in (("success", good, 0), ("failure", bad, 1)):
        dag.append(exited(distant[far], code))
        yield f"POST, a distant {name}", dag.argv("post", far, distant[far], code), code


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=25)
    parser.add_argument("--nodes", type=int, nargs="+", default=[200, 100_000])
    options = parser.parse_args()
    inside_a_pool("bench.hooks")  # so that any question to the collector is paid for
    compileall.compile_dir(ROOT / "crabwrap", quiet=1)  # as an install does
    times: dict[str, dict[int, list[float]]] = {}
    peaks: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as temporary:
        dags = {n: build(Path(temporary, str(n)), n, options.turns + 3) for n in options.nodes}
        for turn in range(options.turns + 3):
            for nodes, (dag, distant) in dags.items():
                env = {**os.environ, **dag.env}
                for name, argv, expected in steps(dag, distant, turn):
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
            missed |= ratio > TARGET or (name not in MAY_BE_LARGER and peaks[name] >= MOST_MB)
        rows.append([*row, f"{peaks[name]:.1f}", f"{TARGET}x"])
    table(["Median", *(f"{n:,} nodes" for n in options.nodes), "Peak MB", "Target"], rows)
    sys.exit("A target was missed." if missed else 0)


if __name__ == "__main__":
    main()
