"""Slots that the test pool lacks: odd sizes, static ones, and more than can be kept."""

from crabwrap.condor.pool import _machine, _sample
from crabwrap.core.pool import MOST_MACHINES, Machine


def test_only_a_partitionable_slot_rounds_requests():
    ad = {"machine": "a", "totalslotmemory": 1000, "memory": 8, "totalslotdisk": 1024_000}
    whole = {**ad, "partitionableslot": True}
    assert _machine(whole, "Site", False) == Machine(host="a", memory_mb=896, disk_mb=950)
    assert _machine(whole, "Site", True) == Machine(host="a", memory_mb=1000, disk_mb=1000)
    assert _machine(ad, "Site", False).memory_mb == 1000


def test_a_machine_may_advertise_anything():
    machine = _machine({"machine": "x" * 9999, "site": [1], "memory": "much"}, "Site", False)
    assert (len(machine.host), machine.site, machine.memory_mb) == (255, None, 0)


def test_a_sample_has_the_largest_and_every_site():
    many = [Machine(host=f"h{n}", site="big", memory_mb=n, disk_mb=5000 - n) for n in range(5000)]
    small = Machine(host="small", site="other", memory_mb=1, disk_mb=1)
    kept = _sample([*many, small])
    assert len(kept) == MOST_MACHINES
    assert all(machine in kept for machine in (many[0], many[-1], small))
