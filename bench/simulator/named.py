"""The named scenarios, and random ones. By default: 200 one-hour nodes, ten four-slot hosts."""

from __future__ import annotations

import random
from dataclasses import replace

from bench.simulator.world import FOREVER, HOUR, MINUTE, Fault, Hosts, Program, Scenario

IMPORT = "ModuleNotFoundError: No module named 'scipy'"
DOWN = "cannot reach the conditions database"
VAGUE = "FileNotFoundError: calibration table"  # an outage that does not say so
BAD_INPUT = "ValueError: no events in this file"  # a bug that does not say so
TIMED_OUT = "RuntimeError: the solver timed out"  # a bug that sounds like an outage
ONE_HOST = [Hosts(count=1, sites=1)]


def outage(start: float, length: float, error: str = DOWN, **more) -> Fault:
    return Fault(start, start + length, error=error, **more)


def stages(count: int, program: Program) -> list[Program]:
    """Programs like this one, each of which waits for all of the one before."""
    names = [program.name, *(f"{program.name}{n}" for n in range(1, count))]
    later = zip(names, names[1:])
    return [program, *(replace(program, name=b, after=None, after_all=a) for a, b in later)]


NAMED = {
    "no faults": Scenario(),
    "no faults, short jobs": Scenario([Program(nodes=1000, seconds=30)]),
    "a pipeline": Scenario(
        [
            Program("a", 100, 10 * MINUTE, flaky=0.05),
            Program("b", 100, 20 * MINUTE, flaky=0.05, after="a"),
            Program("c", 100, 5 * MINUTE, flaky=0.05, after="b"),
            Program("merge", 1, after_all="c"),
        ]
    ),
    "30 short stages, where most nodes fail once": Scenario(
        stages(30, Program(nodes=20, seconds=20, fails_once=0.6, fails_after=1)), cycle=2
    ),
    "a tenth flaky, 2% broken": Scenario([Program(nodes=600, flaky=0.1, broken=0.02)]),
    "flaky and broken look alike": Scenario(
        [Program(nodes=600, flaky=0.02, broken=0.15, flake=Program.bug)]
    ),
    "half of all runs fail": Scenario(
        [Program(nodes=400, flaky=0.5, flake="Connection reset by peer", fails_after=20)]
    ),
    "evictions": Scenario([Program(flaky=0.05)], evicted_after=3 * HOUR),
    "a black hole": Scenario([Program(nodes=400)], faults=[Fault(hosts=[3])]),
    "a black hole from the second hour": Scenario(
        [Program(nodes=400)], faults=[Fault(1.5 * HOUR, hosts=[3])]
    ),
    "a silent black hole, flaky jobs": Scenario(
        [Program(nodes=400, flaky=0.1, flake="")], faults=[Fault(hosts=[3], error="")]
    ),
    "five black holes of 100": Scenario(
        [Program(nodes=2000, flaky=0.05)], [Hosts(100, sites=5)], [Fault(hosts=range(0, 100, 21))]
    ),
    "a host is bad for five minutes": Scenario(
        [Program(nodes=400, seconds=5 * MINUTE)], [Hosts(3)], [Fault(600, 900, hosts=[1])]
    ),
    "a host fails one program of two": Scenario(
        [Program("a"), Program("b", 40, hosts=[3])], faults=[Fault(hosts=[3], program="a")]
    ),
    "a bad site of glideins": Scenario(
        [Program(nodes=800)],
        [Hosts(60, 1, sites=4, lifetime=2 * HOUR)],
        [Fault(site=1)],
        collector_knows=False,
    ),
    "4 of 24 need 700 MB, on 1 GB hosts": Scenario(
        [Program(nodes=24, request_mb=600, needs_mb=500, hungry=range(4), hungry_mb=700)],
        [Hosts(3, memory_mb=1024)],
    ),
    "needs 12 GB, on 16 GB hosts": Scenario(
        [Program(nodes=1, request_mb=9000, needs_mb=12000)], [Hosts(3, memory_mb=16384)]
    ),
    "needs more than any host has": Scenario(
        [Program(hungry=0.05, hungry_mb=20000)],
        [Hosts(8, memory_mb=8192), Hosts(2, memory_mb=16384)],
    ),
    "every node asks for too little": Scenario([Program(nodes=400, hungry=1)]),
    "asks for four times its need": Scenario(
        [Program(nodes=400, request_mb=8000, needs_mb=2000, needs_spread=0.3)]
    ),
    "asks for its few large nodes": Scenario(
        [Program(nodes=400, request_mb=8000, hungry=0.03, hungry_mb=7000)]
    ),
    "asks for its few large nodes, where the pool kills": Scenario(
        [Program(nodes=400, request_mb=8000, hungry=0.03, hungry_mb=7000)], kills=True
    ),
    "its last nodes are the large ones": Scenario(
        [Program(nodes=400, request_mb=8000, hungry=range(300, 400), hungry_mb=7000)]
    ),
    "256 in flight, of many sizes": Scenario(
        [Program(nodes=1500, request_mb=8000, needs_mb=2000, needs_spread=0.5, flaky=0.02)],
        [Hosts(64)],
    ),
    "30 leak, 470 are small": Scenario([Program(nodes=500, leaky=range(30))]),
    "100 broken, then 30 of another program": Scenario(
        [Program("a", 100, broken=1, fails_after=3), Program("b", 30, 60)], [Hosts(3)]
    ),
    "100 fail on an import": Scenario([Program(nodes=100, broken=1, bug=IMPORT, fails_after=2)]),
    "200 broken, then 800 sound": Scenario(
        [Program(nodes=1000, seconds=600, broken=range(200), bug=BAD_INPUT, fails_after=5)]
    ),
    "200 broken among 800 sound": Scenario(
        [Program(nodes=1000, seconds=600, broken=range(400, 600), bug=BAD_INPUT, fails_after=5)]
    ),
    "800 sound, then 200 broken": Scenario(
        [Program(nodes=1000, seconds=600, broken=range(800, 1000), bug=BAD_INPUT, fails_after=5)]
    ),
    "a broken layer": Scenario(
        [Program("a", 300, 600), Program("b", 300, broken=1, fails_after=1200, after="a")]
    ),
    "a layer fails 80% of its nodes": Scenario([Program(nodes=400, broken=0.8, fails_after=30)]),
    "a broken program, on hosts of uneven speed": Scenario(
        [Program("a", 600, broken=1, bug=IMPORT, fails_after=3), Program("b", 80, 600)], uneven=0.5
    ),
    "silent failures, in two programs": Scenario(
        [
            Program("a", 3, 60, broken=1, bug=""),
            Program("gate", 1, 600),
            Program("b", 8, 60, fails_once=1, flake="", after_all="gate"),
        ]
    ),
    "every node fails once": Scenario([Program(nodes=40, fails_once=1, fails_after=30)]),
    "5 buggy of 15, on one special host": Scenario(
        [
            Program("special", 15, 300, broken=range(5), fails_after=5, hosts=[0]),
            Program(nodes=30, seconds=300),
        ]
    ),
    "one host matches, and fails once": Scenario(
        [Program(nodes=1, seconds=10, fails_once=1, hosts=[0])]
    ),
    "an outage of 25 s, on one host": Scenario(
        [Program(nodes=60, seconds=10)], ONE_HOST, [outage(20, 25, VAGUE)]
    ),
    "an outage of 5 minutes": Scenario(
        [Program(nodes=300, seconds=600)], [Hosts(5)], [outage(HOUR, 5 * MINUTE, VAGUE)]
    ),
    "an outage of three hours": Scenario(
        [Program(nodes=400)], faults=[outage(2.5 * HOUR, 3 * HOUR, VAGUE)]
    ),
    "an outage of three hours, from the start": Scenario(
        [Program(nodes=400)], faults=[outage(0, 3 * HOUR)]
    ),
    "a vague outage of 15 minutes, from the start": Scenario(
        [Program(nodes=100, seconds=600)], [Hosts(3)], [outage(0, 15 * MINUTE, VAGUE, takes=60)]
    ),
    "a vague outage of 40 minutes, from the start, of flaky jobs": Scenario(
        [Program(nodes=300, seconds=600, flaky=0.02, fails_after=2)],
        [Hosts(3)],
        [outage(0, 40 * MINUTE, VAGUE, takes=60)],
        uneven=0.2,
    ),
    "a vague outage of 90 s, from the start": Scenario(
        [Program(nodes=100, seconds=600)], faults=[outage(0, 90, VAGUE)], cycle=20
    ),
    "an outage of three hours, of timeouts": Scenario(
        [Program(nodes=300, seconds=600, flaky=0.02, fails_after=3)],
        faults=[outage(1500, 3 * HOUR, takes=120)],
        uneven=0.3,
    ),
    "an outage of three hours, at short jobs' ends": Scenario(
        [Program(nodes=300, seconds=120)], faults=[outage(400, 3 * HOUR, strikes="end")]
    ),
    "a tenth always time out": Scenario(
        [Program(nodes=40, seconds=600, broken=0.1, bug=TIMED_OUT, fails_after=20)]
    ),
    "an outage of three hours, at jobs' ends": Scenario(
        [Program(nodes=400)], faults=[outage(2.5 * HOUR, 3 * HOUR, strikes="end")]
    ),
    "a blip kills every running job": Scenario(faults=[outage(4.5 * HOUR, 10, strikes="always")]),
    "one program's outage, with -maxjobs": Scenario(
        [Program("a", 300, 600), Program("b", 300, 600)],
        faults=[outage(1200, 2 * HOUR, program="a")],
        max_jobs=50,
    ),
}


def drawn(seed: int) -> Scenario:
    """Up to three programs, or a dozen stages, on a pool of any size, with any of the faults."""
    luck, shape = random.Random(f"scenario {seed}"), random.Random(f"shape {seed}")
    pick = luck.choice

    def sometimes(chance: float, *values):
        return pick(values) if luck.random() < chance else 0

    lifetime = pick([FOREVER, FOREVER, FOREVER, 4 * HOUR])
    pool = [
        Hosts(pick([1, 3, 10, 40]), pick([1, 4, 8]), pick([8192, 32768]), pick([1, 2, 4]), lifetime)
    ]
    pool += [Hosts(2, 4, 65536, 1)] * (luck.random() < 0.3)
    hosts, programs = sum(kind.count for kind in pool), []
    for name in "abc"[: pick([1, 1, 2, 3])]:
        nodes = pick([5, 20, 60, 150, 300])
        first = luck.randrange(nodes)
        program = Program(
            name,
            nodes,
            pick([30, 5 * MINUTE, HOUR, 4 * HOUR]),
            hungry=sometimes(0.25, 0.05, 0.3, 1),
            hungry_mb=pick([3000, 7000, 40000]),
            leaky=sometimes(0.05, 0.02, 0.1),
            broken=sometimes(0.4, 0.02, 0.2, 0.8, 1, range(first, first + nodes // 4)),
            bug=pick([Program.bug, BAD_INPUT, TIMED_OUT, IMPORT, ""]),
            flaky=sometimes(0.5, 0.02, 0.1, 0.3),
            fails_once=sometimes(0.1, 0.2, 1),
            flake=pick([Program.flake, Program.bug, "Connection reset by peer", ""]),
            fails_after=pick([None, 2, 20]),
            hosts=sometimes(0.15, [0], range(min(3, hosts))) or None,
        )
        if programs and luck.random() < 0.6:
            setattr(program, pick(["after", "after", "after_all"]), programs[-1].name)
        programs.append(program)
    if programs[-1].nodes <= 60 and shape.random() < 0.25:
        programs[-1:] = stages(shape.choice([4, 12]), programs[-1])
    slots = sum(kind.count * kind.slots for kind in pool)
    length = sum(p.seconds * max(p.nodes / slots, 1) for p in programs)
    faults = []
    if hosts > 1 and luck.random() < 0.35:
        start = pick([0, luck.uniform(0, length)])
        end = start + pick([5 * MINUTE, HOUR, FOREVER, FOREVER])
        error, chance = pick([Fault.error, ""]), pick([1, 1, 0.6])
        faults.append(
            Fault(
                start, end, [luck.randrange(hosts)], error=error, takes=pick([2, 20]), chance=chance
            )
        )
    if luck.random() < 0.3:
        start, strikes = (
            pick([0, luck.uniform(0, length)]),
            pick(["start", "start", "end", "always"]),
        )
        faults.append(
            outage(
                start,
                pick([30, 5 * MINUTE, HOUR, 3 * HOUR]),
                pick([DOWN, VAGUE]),
                strikes=strikes,
                takes=pick([2, 60]),
            )
        )
    return Scenario(
        programs,
        pool,
        faults,
        evicted_after=pick([FOREVER, FOREVER, 8 * HOUR]),
        max_jobs=pick([10**9, 10**9, 50]),
        collector_knows=lifetime == FOREVER or luck.random() < 0.5,
        cycle=shape.choice([60, 60, 20, 5]),
        uneven=shape.choice([0, 0.2, 0.5]),
    )
