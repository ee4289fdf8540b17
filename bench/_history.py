"""A seeded, made-up history of a DAG of long jobs, in which the real `decide` chose each retry."""

import heapq
import random

from crabwrap import Outcome, load_policy
from crabwrap.analysis.replay import Replayer

START = 1_767_258_000  # 2026-01-01 09:00 UTC
HOSTS = [(f"wn-{site.lower()}{n}", f"Site{site}") for site in "ABCD" for n in range(1, 7)]
BAD_HOST = "wn-c2"
KINDS = {"sound": 70, "hungry": 12, "flaky": 10, "buggy": 5, "slow": 3}
TRACEBACK = (
    'Traceback (most recent call last):\n  File "fit.py", line 88, in <module>\n    main()\n'
    "KeyError: 'run_number'"
)


def outcomes(nodes, slots=100, seed=0, shares=KINDS):
    """Dicts, in the order in which the attempts ended. `shares` are of each sort of node."""
    rng, replayer = random.Random(seed), Replayer(load_policy("default"))
    running, jobs, started = [], 0, 0

    def start(now, node, kind, size, decision=None):
        nonlocal jobs
        jobs += 1
        outcome = _attempt(rng, node, kind, size, decision)
        outcome.update(job_id=f"{1000 + jobs}.0", time=now + outcome["wall_s"])
        heapq.heappush(running, (outcome["time"], jobs, outcome, kind, size))

    now = START
    while running or started < nodes:
        while len(running) < slots and started < nodes:
            (kind,) = rng.choices(list(shares), shares.values())
            start(now, f"fit_{started}", kind, rng.choice((1024, 2048, 2048, 4096, 8192)))
            started += 1
        now, _, outcome, kind, size = heapq.heappop(running)
        yield outcome
        decision = replayer.take(Outcome(**outcome))
        if decision.action == "retry":
            start(now + round(decision.delay_s), outcome["node"], kind, size, decision)


def _attempt(rng, node, kind, size, decision):
    avoided = decision.avoid_hosts if decision else ()
    host, site = rng.choice([place for place in HOSTS if place[0] not in avoided])
    memory, runtime = (decision.memory_mb, decision.runtime_s) if decision else (size, 4 * 3600)
    needs = round(size * (rng.uniform(1.3, 1.9) if kind == "hungry" else rng.uniform(0.2, 0.9)))
    wall = round(rng.uniform(4.2, 5) * 3600 if kind == "slow" else rng.uniform(0.5, 2) * 3600)
    end = {"exit_code": 0}
    if host == BAD_HOST:
        end, wall, needs = {"exit_code": 127, "log": "python3: command not found"}, 2, 0
    elif needs > memory:
        reason = f"Job has gone over cgroup memory limit of {memory} megabytes."
        end = {"hold_code": 34, "hold_subcode": 102, "hold_reason": reason}
        wall, needs = wall // 2, round(memory * rng.uniform(1, 1.2))
    elif wall > runtime:
        end = {"hold_code": 46, "hold_reason": "The job exceeded allowed job duration of 4:00:00"}
        wall = runtime
    elif kind == "buggy":
        end, wall = {"exit_code": 1, "log": TRACEBACK}, wall // 2
    elif kind == "flaky" and rng.random() < 0.5:
        end, wall = {"exit_code": 75, "log": "ConnectionError: timed out"}, wall // 4
    return {
        "node": node,
        **end,
        "host": host,
        "site": site,
        "cpus": 1,
        "memory_mb": memory,
        "disk_mb": 10240,
        "runtime_s": runtime,
        "memory_used_mb": needs,
        "disk_used_mb": rng.randrange(100, 9000),
        "wall_s": wall,
    }
