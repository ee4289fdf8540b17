"""A real gloo job on loopback, in which one rank can get stuck. It needs only torch.

    python gloo_job.py [STUCK_RANK] [--ranks 4] [--timeout 600]

Each rank keeps a fresh dump at $TORCH_FR_DUMP_TEMP_FILE<rank>, as docs/hangs.md describes. With
a stuck rank the job falls silent until it is ended, or until the others time out: it then exits 1.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from datetime import timedelta
from multiprocessing.connection import wait

import torch
import torch.distributed as dist


def join(store, rank, size):
    """Ranks meet in a file and talk over loopback, so nothing listens to the network."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=size)


def set_timeout(seconds, group=None):
    """Set after joining, so that a slow start does not use it up."""
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=seconds), group)


def dump(path):
    draft = f"{path}.{threading.get_ident()}.tmp"
    with open(draft, "wb") as file:
        file.write(torch._C._distributed_c10d._dump_fr_trace(includeStackTraces=False))
    os.replace(draft, path)


def keep_dumping(path):
    while True:
        time.sleep(0.5)
        dump(path)


def work(rank, options, store):
    join(store, rank, options.ranks)
    dist.barrier()
    set_timeout(options.timeout)
    prefix = os.environ.get("TORCH_FR_DUMP_TEMP_FILE")
    if prefix:
        os.makedirs(os.path.dirname(prefix) or ".", exist_ok=True)
        threading.Thread(target=keep_dumping, args=[f"{prefix}{rank}"], daemon=True).start()
    try:
        for step in range(5):
            if (rank, step) == (options.stuck, 3):
                multiprocessing.parent_process().join()  # stuck, but never an orphan
                return
            dist.all_reduce(torch.ones(16))
            if rank == 0:
                print(f"step {step}", flush=True)
    finally:
        if prefix:
            dump(f"{prefix}{rank}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stuck", type=int, nargs="?", help="the rank that gets stuck")
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--timeout", type=float, default=600, help="of a collective, in seconds")
    options = parser.parse_args()
    fork = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder:
        ranks = [
            fork.Process(target=work, args=(rank, options, f"{folder}/store"), daemon=True)
            for rank in range(options.ranks)
        ]
        for rank in ranks:
            rank.start()
        running = ranks
        while running and not any(rank.exitcode for rank in ranks):
            wait([rank.sentinel for rank in running])
            running = [rank for rank in ranks if rank.is_alive()]
        for rank in ranks:
            rank.join(0.5)  # time for the others to fail, and to dump
        return 0 if all(rank.exitcode == 0 for rank in ranks) else 1


if __name__ == "__main__":
    sys.exit(main())
