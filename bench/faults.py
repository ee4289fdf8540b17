"""Runs one faulty DAG on a real pool with RETRY 10, with tuned HTCondor settings, and wrapped.

The counts come from a record that the jobs write. docs/benchmarks.md has the method.
"""

from __future__ import annotations

import argparse
import json
import random
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from bench._common import inside_a_pool, table

JOB = """#!/bin/bash
export PATH=/usr/bin:/bin
node=$1 kind=$2 here={folder} began=$EPOCHREALTIME
host=$(sed -n 's/^Machine = //p' "$_CONDOR_MACHINE_AD")
memory=$(sed -n 's/^Memory = //p' "$_CONDOR_MACHINE_AD")
trap 'echo "$node $kind $? $began $EPOCHREALTIME" >>"$here/record"' EXIT
trap 'exit 143' TERM
fail() {{ echo "$1" >&2; exit 1; }}
[ "$host" != '"{hole}"' ] || fail "error while loading shared libraries: libfit.so"
[ ! -e "$here/outage" ] || fail "cannot reach the conditions database"
if [ "$kind" = hungry ]; then
    # With too little, it goes on until the pool has noticed, however busy this host is.
    dd if=/dev/zero bs=290M count=1 status=none | sleep $((memory < 300 ? 60 : 3)) &
else
    sleep 3 &
fi
wait $!
[ "$kind" != bug ] || fail "IndexError: list index out of range in $node"
[ "$kind" != flaky ] || ! mkdir "$here/failed-once/$node" 2>&- || fail "connection reset"
"""
SUBMIT = """executable = job.sh
arguments = $(JOB) $(kind)
error = logs/$(JOB).err
request_memory = 128
request_disk = 10MB
"""
WAYS = {
    "plain": "",
    "RETRY 10": "periodic_remove = JobStatus == 5\n",
    "tuned": """max_retries = 2
job_machine_attrs = Machine
job_machine_attrs_history_length = 2
requirements = Machine =!= MachineAttrMachine0 && Machine =!= MachineAttrMachine1
request_memory = max({128, 2 * (MemoryUsage ?: 0)})
periodic_release = HoldReasonCode == 21 && NumHolds < 5
periodic_remove = JobStatus == 5 && NumHolds >= 5
""",
    "crabwrap": "",
}
MIXED = ["sound"] * 84 + ["hungry", "flaky", "bug"] * 12
# Each scenario's nodes, black hole, outage (from and to, in seconds), and ways.
SCENARIOS = {
    "faults": (MIXED, "wn-c.localhost", None, ("RETRY 10", "tuned", "crabwrap")),
    "clean": (["sound"] * 120, "", None, ("plain", "crabwrap")),
    "hungry": (["hungry"] * 120, "", None, ("tuned", "crabwrap")),
    "outage": (["sound"] * 120, "", (15, 75), ("RETRY 10", "tuned", "crabwrap")),
}


def run(folder: Path, scenario: str, way: str, seed: int) -> list[float]:
    """Finished nodes, wasted runs, wasted slot-seconds, nodes that ran out, and seconds."""
    kinds, hole, outage, _ = SCENARIOS[scenario]
    kinds = random.Random(seed).sample(kinds, len(kinds))
    for name in ("logs", "failed-once"):
        (folder / name).mkdir(parents=True)
    (folder / "job.sh").write_text(JOB.format(folder=folder, hole=hole))
    (folder / "job.sh").chmod(0o755)
    (folder / "job.sub").write_text(f"{SUBMIT}{WAYS[way]}queue\n")
    lines = [f'JOB n{n:03} job.sub\nVARS n{n:03} kind="{kind}"\n' for n, kind in enumerate(kinds)]
    (folder / "my.dag").write_text("".join(lines) + "RETRY ALL_NODES 10\n" * (way == "RETRY 10"))

    is_ours, began = way == "crabwrap", time.monotonic()
    argv = ["crabwrap", "submit", "my.dag"] if is_ours else ["condor_submit_dag", "my.dag"]
    subprocess.run(argv, cwd=folder, check=True, capture_output=True)
    log = folder / f"my{'.crab' * is_ours}.dag.dagman.log"
    while "Job terminated" not in log.read_text():
        if outage and outage[0] <= time.monotonic() - began < outage[1]:
            (folder / "outage").touch()
        else:
            (folder / "outage").unlink(missing_ok=True)
        time.sleep(0.2)
    seconds = time.monotonic() - began
    if is_ours:
        check_replay(folder)
    return [*tally((folder / "record").read_text()), seconds]


def tally(record: str) -> list[float]:
    runs = defaultdict(list)
    for node, kind, code, began, ended in map(str.split, record.splitlines()):
        runs[node, kind].append((code, float(ended) - float(began)))
    finished = sum(its[-1][0] == "0" for its in runs.values())
    wasted = [
        run for (_, kind), its in runs.items() for run in its[: -2 if kind == "flaky" else -1]
    ]
    ran_out = sum(any(code == "143" for code, _ in its) for its in runs.values())
    return [finished, len(wasted), sum(seconds for _, seconds in wasted), ran_out]


def check_replay(folder: Path) -> None:
    """Replaying the run under its own policy must give the very decisions that it made."""
    done = subprocess.run(
        ["crabwrap", "replay", "my.dag", "--json"], cwd=folder, capture_output=True, check=True
    )
    states = (json.loads(path.read_text()) for path in folder.glob("my.dag.crabwrap/nodes/*.json"))
    made = [entry["decision"] for state in states for entry in state["history"]]
    replayed = map(json.loads, done.stdout.splitlines())
    assert sorted(replayed, key=lambda d: d["node"]) == sorted(made, key=lambda d: d["node"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"of {', '.join(SCENARIOS)}; default: all")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--ways", nargs="+", choices=list(WAYS))
    parser.add_argument("--keep", type=Path, help="a new folder in which the runs stay")
    options = parser.parse_args()
    if not set(options.scenarios) <= SCENARIOS.keys():
        parser.error(f"the scenarios are {', '.join(SCENARIOS)}")
    inside_a_pool("bench.faults")
    for scenario in options.scenarios or SCENARIOS:
        results = defaultdict(list)
        with tempfile.TemporaryDirectory() as temporary:
            for turn in range(options.turns):
                for way in options.ways or SCENARIOS[scenario][3]:
                    folder = Path(options.keep or temporary, f"{scenario}-{way.split()[0]}-{turn}")
                    results[way].append(run(folder.absolute(), scenario, way, turn))
        rows = [[way, *map(shown, zip(*runs))] for way, runs in results.items()]
        table(
            [
                scenario,
                "Finished",
                "Wasted runs",
                "Wasted slot-seconds",
                "Nodes that ran out",
                "Seconds",
            ],
            rows,
        )


def shown(values: tuple[float, ...]) -> str:
    """The median, and each run where they differ."""
    each = [str(round(value)) for value in values]
    return f"{statistics.median(values):.0f}" + f" ({', '.join(each)})" * (len(set(each)) > 1)


if __name__ == "__main__":
    main()
