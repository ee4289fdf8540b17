"""`crabwrap replay` beside `json.loads`: scripts/bench replay

The history is made up: see _history.py. Its nodes are resubmitted and run again until there are
enough lines. Times are CPU seconds of whole processes, output included, the best of interleaved
runs. Memory is measured again with a quarter of the lines, and with a quarter of the nodes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

from bench._history import outcomes

MOST_RATIO = 15
MOST_GROWTH = 1.25  # of memory, with four times the lines
LOADS = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"
# A small parent measures, because a child inherits its parent's peak memory.
TIMER = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[2:], stdout=open(sys.argv[1], "w"))
_, status, use = os.wait4(child.pid, 0)
print(use.ru_utime + use.ru_stime, use.ru_maxrss / 1024)
sys.exit(bool(status))
"""
CRABWRAP = [sys.executable, "-m", "crabwrap"]


def write_history(path, lines, nodes):
    """Exactly `lines` outcomes, and the resubmit records between them."""
    written = 0
    with open(path, "w") as file:
        for seed in count():
            renewed = set()
            for outcome in outcomes(nodes, slots=max(nodes // 20, 1), seed=seed):
                if seed and outcome["node"] not in renewed:
                    renewed.add(outcome["node"])
                    asked = {name: outcome[name] for name in ("node", "memory_mb", "runtime_s")}
                    print(json.dumps({**asked, "resubmit": True}), file=file)
                print(json.dumps(outcome), file=file)
                written += 1
                if written == lines:
                    return


def write_terse_history(path, lines, nodes):
    """A harder case: short lines, which json.loads reads quickly, and two failures in three."""
    with open(path, "w") as file:
        for n in range(lines):
            turn, attempt = divmod(n, 3)
            node = f"fit_{turn % nodes}"
            if turn >= nodes and not attempt:
                print(json.dumps({"node": node, "resubmit": True}), file=file)
            facts = {"host": f"wn-{n % 23}", "memory_mb": 2048, "wall_s": 100}
            print(json.dumps({"node": node, "exit_code": 2 - attempt, **facts}), file=file)


def run(command, output=os.devnull):
    """CPU seconds and peak MB."""
    told = subprocess.check_output([sys.executable, "-c", TIMER, output, *map(str, command)])
    return tuple(map(float, told.split()))


def compare(history, decisions, lines, runs):
    loads, replays = [], []
    for _ in range(runs):
        loads.append(run([sys.executable, "-c", LOADS, history])[0])
        replays.append(run([*CRABWRAP, "replay", history, "--json"], decisions))
    with open(decisions) as file:
        decided = sum('"unreached"' not in line for line in file)
    if decided != lines:
        sys.exit(f"Of {lines:,} outcomes, replay decided {decided:,}.")
    (seconds, peak), bare = min(replays), min(loads)
    return {"loads_s": bare, "replay_s": seconds, "peak_mb": peak, "ratio": seconds / bare}


def measure(lines=1_000_000, nodes=100_000, runs=3):
    """Prints the figures, and returns them with "missed": a sentence for each target missed."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        whole, decisions = folder / "whole", folder / "decisions"
        write_history(whole, lines, nodes)
        figures = compare(whole, decisions, lines, runs)
        write_terse_history(whole, lines, nodes)
        figures["terse_ratio"] = compare(whole, decisions, lines, runs)["ratio"]
        for label, size in (("lines", (lines // 4, nodes)), ("nodes", (lines // 4, nodes // 4))):
            write_history(whole, *size)
            figures[f"fewer_{label}_mb"] = run([*CRABWRAP, "replay", whole, "--json"])[1]

    print(TOLD.format(lines=lines, nodes=nodes, **figures), flush=True)
    targets = {
        f"replay takes more than {MOST_RATIO} times json.loads.": max(
            figures["ratio"], figures["terse_ratio"]
        )
        <= MOST_RATIO,
        "replay's memory grows with the lines.": (
            figures["peak_mb"] <= MOST_GROWTH * figures["fewer_lines_mb"]
        ),
    }
    return {**figures, "missed": [miss for miss, met in targets.items() if not met]}


TOLD = """\
{lines:,} outcomes of {nodes:,} nodes
  json.loads     {loads_s:6.1f} s
  replay --json  {replay_s:6.1f} s, {ratio:.1f} times as long; {terse_ratio:.1f} on terse lines
  its memory     {peak_mb:6.0f} MB; {fewer_lines_mb:.0f} MB with a quarter of the lines, \
{fewer_nodes_mb:.0f} MB with a quarter of the nodes too"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=3)
    missed = measure(**vars(parser.parse_args()))["missed"]
    if missed:
        sys.exit("\n".join(missed))


if __name__ == "__main__":
    main()
