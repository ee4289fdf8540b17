"""Runs faulty DAGs on a real pool and in the simulator, plain and wrapped, and compares the two.

One `Scenario` describes both. What the simulator is told of the pool comes from the pool's
configuration and from a DAG with no faults. docs/benchmarks.md has the method.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from bench._common import inside_a_pool, measure, said, table
from bench.simulator.engine import Simulation, Way
from bench.simulator.named import DOWN
from bench.simulator.ways import Wrapped
from bench.simulator.world import Fault, Hosts, Program, Scenario, Task
from tests.offline import Offline

RETRIES = 3  # on both sides
TOLERANCE = 0.25  # of wasted runs
SEEDS = 40  # of the simulator
WAYS = ("plain", "wrapped")
_SOUND = Program(nodes=72, seconds=6, request_mb=128, needs_mb=10, fails_after=3)
SCENARIOS = {
    "black hole": Scenario([_SOUND], faults=[Fault(hosts=[2])]),
    "mixed": Scenario([replace(_SOUND, broken=range(2, 72, 6), fails_once=range(5, 72, 6))]),
    "outage": Scenario([_SOUND], faults=[Fault(15, 45, error=DOWN)]),
}
NO_FAULTS = Scenario([replace(_SOUND, nodes=48)])

# A job is told only its name, and looks its fate up: a VARS would show crabwrap which are broken.
JOB = """#!/bin/bash
export PATH=/usr/bin:/bin
node=$1 here={folder} began=$EPOCHREALTIME
slot=$(sed -n 's/^Name = "\\(.*\\)"/\\1/p' "$_CONDOR_MACHINE_AD")
trap 'echo "$node $slot $? $began $EPOCHREALTIME" >>"$here/record"' EXIT
fail() {{ sleep "$1"; echo "$2" >&2; exit 1; }}
for fault in "$here/faults/all" "$here/faults/${{slot#*@}}"; do
    if read -r takes error 2>&- <"$fault"; then fail "$takes" "$error"; fi
done
read -r fate seconds error <"$here/fates/$node"
[ "$fate" != broken ] || fail "$seconds" "$error"
if [ "$fate" = once ]; then
    mv "$here/fates/$node.later" "$here/fates/$node"
    fail "$seconds" "$error"
fi
sleep "$seconds"
"""
SUBMIT = """executable = job.sh
arguments = $(JOB)
error = logs/$(JOB).err
request_memory = {memory}
request_disk = 10MB
queue
"""


class Run(NamedTuple):
    """A line of the record that the jobs write."""

    node: str
    slot: str
    failed: bool
    began: float
    ended: float


@dataclass
class Result:
    finished: frozenset[str]
    wasted_runs: int
    seconds: float  # from the first submit to the end of the last run


def machines() -> list[list[str]]:
    wanted = ("Machine", "GLIDEIN_Site", "TotalSlotCpus", "TotalSlotMemory")
    lines = said("condor_status", "-constraint", "PartitionableSlot", "-af", *wanted)
    return sorted(line.split() for line in lines.splitlines())


def write_dag(folder: Path, world: Scenario, seed: int) -> None:
    (program,) = world.programs
    for name in ("logs", "fates", "faults"):
        (folder / name).mkdir(parents=True)
    (folder / "job.sh").write_text(JOB.format(folder=folder))
    (folder / "job.sh").chmod(0o755)
    (folder / "job.sub").write_text(SUBMIT.format(memory=program.request_mb))
    tasks = [Task(f"{program.name}_{n}", program, n, seed) for n in range(program.nodes)]
    for task in tasks:
        fate = sound = f"sound {task.seconds:.3f}\n"
        fails_after = min(program.fails_after or 0, task.seconds)
        if task.is_broken:
            fate = f"broken {fails_after:.3f} {program.bug}\n"
        elif task.fails_once:
            fate = f"once {fails_after:.3f} {program.flake}\n"
            (folder / f"fates/{task.name}.later").write_text(sound)
        (folder / f"fates/{task.name}").write_text(fate)
    lines = "".join(f"JOB {task.name} job.sub\n" for task in tasks)
    (folder / "my.dag").write_text(f"{lines}RETRY ALL_NODES {RETRIES}\n")


def set_faults(folder: Path, faults: Sequence[Fault], hosts: Sequence[str], now: float) -> None:
    for fault in faults:
        for place in [hosts[n] for n in fault.hosts] if fault.hosts else ["all"]:
            path = folder / "faults" / place
            if not fault.start <= now < fault.end:
                path.unlink(missing_ok=True)
            elif not path.exists():
                path.write_text(f"{fault.takes} {fault.error}\n")


def run(folder: Path, world: Scenario, way: str, seed: int) -> tuple[Result, list[Run]]:
    write_dag(folder, world, seed)
    hosts = [name for name, *_ in machines()]
    set_faults(folder, world.faults, hosts, 0)
    is_wrapped = way == "wrapped"
    argv = ["crabwrap", "submit", "my.dag"] if is_wrapped else ["condor_submit_dag", "my.dag"]
    said(*argv, cwd=folder)
    dag, first_submit = f"my{'.crab' * is_wrapped}.dag", 0.0
    events = folder / f"{dag}.nodes.log"
    while "Job terminated" not in (folder / f"{dag}.dagman.log").read_text():
        if first_submit:  # the simulator's DAGMan has started, and first submits after one scan
            set_faults(folder, world.faults, hosts, time.time() - first_submit + world.scan)
        elif events.exists() and events.stat().st_size:
            first_submit = time.time()
        time.sleep(0.1)
    if is_wrapped:
        check_state(folder)
    runs = [
        Run(node, slot, code != "0", float(began), float(ended))
        for node, slot, code, began, ended in map(str.split, (folder / "record").open())
    ]
    finished = frozenset(each.node for each in runs if not each.failed)
    seconds = max(each.ended for each in runs) - first_submit
    return Result(finished, len(runs) - len(finished), seconds), runs


def check_state(folder: Path) -> None:
    """The nodes must have been one kind, and a replay must give the very decisions of the run."""
    states = (json.loads(path.read_text()) for path in folder.glob("my.dag.crabwrap/nodes/*.json"))
    entries = [entry for state in states for entry in state["history"]]
    assert len({entry["outcome"]["work"] for entry in entries}) == 1
    made = [entry["decision"] for entry in entries]
    replayed = map(
        json.loads, said("crabwrap", "replay", str(folder / "my.dag"), "--json").splitlines()
    )
    assert sorted(replayed, key=lambda d: d["node"]) == sorted(made, key=lambda d: d["node"])


def this_pool(folder: Path) -> dict[str, object]:
    """The fields of a `Scenario` that describe the pool. No run with a fault has a say in them."""
    intervals = said("condor_config_val", "NEGOTIATOR_INTERVAL", "DAGMAN_USER_LOG_SCAN_INTERVAL")
    cycle, scan = map(float, intervals.split())
    found = machines()
    _, _, cpus, memory = found[0]
    hosts = Hosts(len(found), int(float(cpus)), int(memory), len({site for _, site, *_ in found}))
    by_slot = defaultdict(list)
    for each in sorted(run(folder / "no-faults", NO_FAULTS, "plain", 0)[1], key=lambda r: r.began):
        by_slot[each.slot].append(each)
    gaps = [b.began - a.ended for runs in by_slot.values() for a, b in zip(runs, runs[1:])]
    start_up, hook = statistics.mean(gaps), hook_seconds(folder / "hooks")
    table(
        ["Hosts", "Slots each", "Cycle, s", "Scan, s", "Start-up, s", "Hook, s"],
        [[hosts.count, hosts.slots, cycle, scan, f"{start_up:.2f}", f"{hook:.3f}"]],
    )
    return {"pool": [hosts], "cycle": cycle, "scan": scan, "start_up": start_up, "hook": hook}


def hook_seconds(folder: Path, nodes: int = 10) -> float:
    folder.mkdir()
    dag = Offline(folder, "".join(f"JOB n{n} a.sub\n" for n in range(nodes)))
    env, times = {**os.environ, **dag.env}, []
    for node in (f"n{n}" for n in range(nodes)):
        times.append(measure(dag.command("pre", node), folder, env)[0])
        times.append(measure(dag.command("post", node, dag.run_job(0, node), 0), folder, env)[0])
    return statistics.median(times)


class Named(Simulation):
    """Also keeps which nodes finish, and when the last run ends."""

    def __init__(self, world: Scenario, way: Way, seed: int) -> None:
        self.finished: set[str] = set()
        self.last_end = 0.0
        super().__init__(world, way, seed)

    def finish(self, task: Task) -> None:
        self.finished.add(task.name)
        super().finish(task)

    def _end(self, *arguments) -> None:
        self.last_end = self.now
        super()._end(*arguments)


def simulated(world: Scenario, way: str, seed: int) -> Result:
    pool = Named(world, Wrapped(RETRIES) if way == "wrapped" else Way(RETRIES), seed)
    wasted_runs = pool.run().wasted_runs
    return Result(frozenset(pool.finished), wasted_runs, pool.last_end - world.scan)


def same_nodes(real: Sequence[Result], model: Sequence[Result]) -> str:
    """Where the seeds differ, chance picks the nodes that fail: only their number can agree."""
    sets = {result.finished for result in model}
    if len(sets) == 1:
        return "yes" if all(result.finished in sets for result in real) else "NO"
    counts = [len(each) for each in sets]
    is_among = all(min(counts) <= len(result.finished) <= max(counts) for result in real)
    return "as many" if is_among else "NO"


def compared(real: Sequence[Result], model: Sequence[Result]) -> tuple[list[str], bool]:
    """A row of the table, and whether the two agree."""
    truth, guess = (statistics.mean(r.wasted_runs for r in side) for side in (real, model))
    is_close, nodes = abs(guess - truth) <= TOLERANCE * truth, same_nodes(real, model)
    figures = [
        shown([figure(result) for result in side])
        for figure in (lambda r: len(r.finished), lambda r: r.wasted_runs, lambda r: r.seconds)
        for side in (real, model)
    ]
    off = f"{'yes' if is_close else 'NO'}, {guess / max(truth, 1) - 1:+.0%}"
    return [*figures, nodes, off], is_close and nodes != "NO"


def shown(values: Sequence[float]) -> str:
    """The mean, and the range if there is one."""
    least, most = round(min(values)), round(max(values))
    return f"{statistics.mean(values):.0f}" + f" ({least} to {most})" * (least < most)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"of {', '.join(SCENARIOS)}; default: all")
    parser.add_argument("--turns", type=int, default=1, help="real runs of each")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--keep", type=Path, help="a new folder in which the runs stay")
    options = parser.parse_args()
    if not set(options.scenarios) <= SCENARIOS.keys():
        parser.error(f"the scenarios are {', '.join(SCENARIOS)}")
    inside_a_pool("bench.faults")
    rows, agrees = [], True
    with tempfile.TemporaryDirectory() as temporary:
        top = Path(options.keep or temporary).absolute()
        pool = this_pool(top)
        for name in options.scenarios or SCENARIOS:
            world = replace(SCENARIOS[name], **pool)
            for way in options.ways:
                folder = top / f"{name.replace(' ', '-')}-{way}"
                real = [run(folder / str(n), world, way, n)[0] for n in range(options.turns)]
                row, is_alike = compared(real, [simulated(world, way, n) for n in range(SEEDS)])
                rows.append([name, way, *row])
                agrees &= is_alike
    sides = [
        f"{what}, {side}"
        for what in ("Finished", "Wasted runs", "Seconds")
        for side in ("real", "simulated")
    ]
    table(["Scenario", "Way", *sides, "Same nodes", f"Wasted runs within {TOLERANCE:.0%}"], rows)
    sys.exit(0 if agrees else "The simulator disagrees with the pool.")


if __name__ == "__main__":
    main()
