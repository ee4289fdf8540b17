"""Runs real gloo jobs with faults, all forked from one import of torch.

    python gloo_faults.py FOLDER < {"name": job, ...}

A job has `size`, and may have:
  groups   {name: ranks}, beside "world"
  steps    [[group, call], ...], which the group's members take in order
  at       the step at which the faults strike
  faults   {rank: "stuck" | "dead" | "skip" | "bigger" | another call}
  silent   ranks that write no dump
  timeout  seconds, after which ranks fail and then dump; without it they dump while they wait
  buffer   the ring buffer's size
  json     dump as JSON
"""

import glob
import json
import multiprocessing
import os
import resource
import sys
import threading
import time

import torch
import torch.distributed as dist
from gloo_job import dump, join, set_timeout

FORK = multiprocessing.get_context("fork")
ENDED = 1_000_000


def call(name, rank, members, group, length):
    data = torch.ones(length)
    if name == "all_reduce":
        dist.all_reduce(data, group=group)
    elif name == "buckets":  # as DistributedDataParallel does
        for work in [dist.all_reduce(data.clone(), group=group, async_op=True) for _ in range(4)]:
            work.wait()
    elif name == "broadcast":
        dist.broadcast(data, members[0], group=group)
    elif name == "barrier":
        dist.barrier(group=group)
    elif name == "all_gather":
        dist.all_gather([data.clone() for _ in members], data, group=group)
    elif name == "gather":
        parts = [data.clone() for _ in members] if rank == members[0] else None
        dist.gather(data, parts, members[0], group=group)
    elif name == "scatter":
        parts = [data.clone() for _ in members] if rank == members[0] else None
        dist.scatter(data, parts, members[0], group=group)
    elif name == "uneven":
        sizes = [member + 1 for member in members]
        mine = [rank + 1] * len(members)
        dist.all_to_all_single(torch.ones(sum(sizes)), torch.ones(sum(mine)), sizes, mine, group)
    elif name == "pass":  # from the first member to the second
        (dist.send if rank == members[0] else dist.recv)(data, sum(members) - rank)
    else:
        raise ValueError(name)


def take_steps(rank, job, members, groups, progress):
    for index, (group, name) in enumerate(job["steps"]):
        progress[rank] = index + 1
        fault = job.get("faults", {}).get(str(rank)) if index == job.get("at") else None
        if fault == "stuck":
            return
        if fault == "dead":
            time.sleep(0.2)  # let the step before end everywhere
            os._exit(9)
        if rank in members[group] and fault != "skip":
            name = name if fault in (None, "bigger") else fault
            call(name, rank, members[group], groups.get(group), 64 if fault == "bigger" else 16)


def work(rank, job, folder, progress, now):
    def dump_when_told():
        while not now.value:
            time.sleep(0.02)
        if rank in job.get("silent", ()):
            pass
        elif job.get("json"):
            with open(f"{folder}/trace_{rank}.json", "wb") as file:
                file.write(torch._C._distributed_c10d._dump_fr_trace_json())
        else:
            dump(f"{folder}/trace_{rank}")
        progress[rank] = -1

    os.dup2(os.open(f"{folder}/job.err", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    os.environ["TORCH_FR_BUFFER_SIZE"] = str(job.get("buffer", 2000))
    join(f"{folder}/store", rank, job["size"])
    members = {"world": list(range(job["size"])), **job.get("groups", {})}
    groups = {name: dist.new_group(ranks) for name, ranks in job.get("groups", {}).items()}
    dist.barrier()
    for name, ranks in members.items():
        if "timeout" in job and rank in ranks:
            set_timeout(job["timeout"], groups.get(name))
    threading.Thread(target=dump_when_told, daemon=True).start()
    try:
        take_steps(rank, job, members, groups, progress)
    except RuntimeError as error:  # a timeout, or a peer that died
        print(error, file=sys.stderr, flush=True)
    progress[rank] = ENDED
    multiprocessing.parent_process().join()


def is_asleep(process):
    try:
        for path in glob.glob(f"/proc/{process.pid}/task/*/stat"):
            with open(path) as stat:
                if stat.read().rpartition(")")[2].split()[0] in "RD":
                    return False
    except OSError:
        return False
    return True


def run(job, folder):
    os.makedirs(folder)
    progress, now = FORK.RawArray("i", job["size"]), FORK.RawValue("i", 0)
    ranks = [
        FORK.Process(target=work, args=(rank, job, folder, progress, now), daemon=True)
        for rank in range(job["size"])
    ]
    for rank in ranks:
        rank.start()

    def of_the_living():
        return [progress[number] for number, rank in enumerate(ranks) if rank.is_alive()]

    before, calm = None, 0
    while calm < 6:
        time.sleep(0.05)
        steps = of_the_living()
        if "timeout" in job:
            calm += all(step == ENDED for step in steps)
        else:
            calm = calm + all(map(is_asleep, ranks)) if all(steps) and steps == before else 0
        before = steps
    now.value = 1
    while any(step != -1 for step in of_the_living()):
        time.sleep(0.02)
    for rank in ranks:
        rank.kill()
        rank.join()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # gloo aborts on some faults
    for name, job in json.load(sys.stdin).items():
        run(job, f"{sys.argv[1]}/{name}")
