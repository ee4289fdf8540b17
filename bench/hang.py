"""How `crabwrap hang` grows with the number of ranks: scripts/bench hang

The dumps are made up, in NCCL's format: groups of 8 within a world, with one rank stuck before
its group's collective and the other groups waiting in the world's. Times are the whole command's
CPU seconds, the best of three.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

GROUP = 8
FRAMES = [{"name": f"call_{n}", "filename": f"/app/file_{n}.py", "line": n} for n in range(20)]


def entry(record, group, seq, done):
    return {
        "frames": list(FRAMES),
        "record_id": record,
        "pg_id": int(group != "0"),
        "process_group": (group, "tensor" if group != "0" else "default_pg"),
        "collective_seq_id": seq,
        "p2p_seq_id": 0,
        "op_id": seq,
        "profiling_name": "nccl:all_reduce",
        "time_created_ns": 1_700_000_000_000_000_000 + record,
        "input_sizes": [[4096, 5120]],
        "input_dtypes": ["BFloat16"],
        "output_sizes": [[4096, 5120]],
        "output_dtypes": ["BFloat16"],
        "state": "completed" if done else "scheduled",
        "retired": done,
        "timeout_ms": 600_000,
        "is_p2p": False,
    }


def write_dumps(folder, size, stuck, length):
    world = str(list(range(size)))
    for rank in range(size):
        first = rank - rank % GROUP
        group, members = str(1 + rank // GROUP), list(range(first, min(first + GROUP, size)))
        calls = [(name, seq, True) for seq in range(1, length // 2) for name in (group, "0")]
        if stuck not in members:
            calls += [(group, length // 2, True), ("0", length // 2, False)]
        elif rank != stuck:
            calls += [(group, length // 2, False)]
        dump = {
            "pg_config": {"0": {"ranks": world}, group: {"ranks": str(members)}},
            "entries": [entry(record, *call) for record, call in enumerate(calls)],
        }
        (folder / f"trace_{rank}").write_bytes(pickle.dumps(dump, 2))


def measure(folder, stuck):
    command = [sys.executable, "-m", "crabwrap", "hang", str(folder), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        named = json.load(process.stdout)["ranks"]
        usage = os.wait4(process.pid, 0)[2]
    if named != [stuck]:
        sys.exit(f"Rank {stuck} is stuck, but hang named {named}.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, nargs="+", default=[125, 250, 500, 1000])
    parser.add_argument("--entries", type=int, default=2000, help="in each dump")
    options = parser.parse_args()
    print("ranks  dumps MB  seconds  ms per rank  peak MB")
    costs = []
    for size in sorted(options.ranks):
        with tempfile.TemporaryDirectory() as name:
            folder, stuck = Path(name), size * 2 // 3
            write_dumps(folder, size, stuck, options.entries)
            total = sum(path.stat().st_size for path in folder.iterdir()) / 2**20
            seconds, peak = min(measure(folder, stuck) for _ in range(3))
        costs.append(seconds / size * 1000)
        print(f"{size:5}  {total:8.0f}  {seconds:7.2f}  {costs[-1]:11.2f}  {peak:7.0f}", flush=True)
    if costs[-1] > 1.5 * costs[0]:
        sys.exit("The cost per rank grew by more than half: growth is not linear.")


if __name__ == "__main__":
    main()
