"""Asks the collector which machines match a constraint, at a cost that no pool's size can raise.

The collector does the matching, and sends a few attributes of at most `MOST_SLOTS` slots. If there
are more, it is asked again for only those that would add something: a larger one, or a new site.
"""

from __future__ import annotations

import json
import time

from crabwrap.condor.classads import quoted
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.pool import MOST_MACHINES, Machine, Matches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

MOST_SLOTS = 5000
PATIENCE_S = 5  # for all the queries of one answer
_MOST_ROUNDS = 5
_LONGEST_NAME = 255
MEMORY_STEP_MB = 128  # a partitionable slot rounds each request up to a multiple of this
DISK_SHARE = 0.95  # a slot's disk is what was free when it last looked, and that drifts
_SIZES = "TotalSlotMemory,Memory,TotalSlotDisk,Disk,PartitionableSlot"


class NoAnswerError(CrabwrapError):
    """The collector is down or hangs, so another question would fare no better."""


class Found(Matches):
    hosts: Sequence[str] = ()  # all that were seen, in lower case
    is_cut: bool = False  # more hosts match than were seen, so `count` is too low


def total(resource: str) -> str:
    """How much a slot has when it is empty, as an expression."""
    return f"(TotalSlot{resource} ?: {resource} ?: 0)"


def find(constraint: str, site_attribute: str, exact: bool = False) -> Found | None:
    """None if the collector cannot know. Raises NoAnswerError.

    Sizes are requests that are sure to match. With `exact` they are as advertised: no larger
    request can match.
    """
    from crabwrap.condor.commands import CondorError

    deadline, wanted = time.monotonic() + PATIENCE_S, f"DynamicSlot =!= true && ({constraint})"
    attributes, news = f"Machine,{site_attribute},{_SIZES}", "true"
    ads: list[dict[str, Any]] = []
    try:
        for _ in range(_MOST_ROUNDS):
            more = _slots(f"{wanted} && ({news})", attributes, MOST_SLOTS, deadline)
            ads += more
            if len(more) < MOST_SLOTS:
                break
            news = _beyond(ads, site_attribute)
        else:
            return None
        if not ads and not _slots("true", "Machine", 1, deadline):
            return None
    except (CondorError, ValueError):  # such as a constraint that does not parse
        return None
    machines = [_machine(ad, site_attribute, exact) for ad in ads]
    hosts, is_cut = sorted({machine.host.lower() for machine in machines}), news != "true"
    kept = _sample(machines)
    count = max(len({machine.host for machine in machines}), len(kept) + 1 if is_cut else 0)
    return Found(machines=kept, count=count, hosts=hosts, is_cut=is_cut)


def _slots(constraint: str, attributes: str, most: int, deadline: float) -> list[dict[str, Any]]:
    from crabwrap.condor.commands import BusyError, run_once

    argv = ["condor_status", "-json", "-constraint", constraint, "-attributes", attributes]
    try:
        text = run_once([*argv, "-limit", str(most)], timeout=max(deadline - time.monotonic(), 0.1))
    except (BusyError, OSError) as error:
        raise NoAnswerError(str(error)) from None
    except CrabwrapError as error:
        if type(error) is CrabwrapError:  # there is no condor_status
            raise NoAnswerError(str(error)) from None
        raise
    ads = json.loads(text.strip() or "[]", strict=False)
    return [{name.lower(): value for name, value in ad.items()} for ad in ads]


def _size(ad: dict[str, Any], resource: str) -> float:
    value = ad.get(f"totalslot{resource}", ad.get(resource))
    return value if isinstance(value, (int, float)) and 0 < value < 1e18 else 0


def _name(value: object) -> str | None:
    return value[:_LONGEST_NAME] if isinstance(value, str) else None


def _beyond(ads: Sequence[dict[str, Any]], site_attribute: str) -> str:
    sites = sorted({_name(ad.get(site_attribute.lower())) or "" for ad in ads})
    larger = [f"{total(r)} > {max(_size(ad, r) for ad in ads)}" for r in ("memory", "disk")]
    seen = f'member({site_attribute} ?: "", {{{", ".join(map(quoted, sites))}}})'
    return " || ".join(larger if len(sites) > MOST_MACHINES else [*larger, f"!{seen}"])


def _machine(ad: dict[str, Any], site_attribute: str, exact: bool) -> Machine:
    memory, disk = _size(ad, "memory"), _size(ad, "disk") / 1024
    if not exact:
        step = MEMORY_STEP_MB if ad.get("partitionableslot") is True else 1
        memory, disk = memory // step * step, int(disk * DISK_SHARE)
    host, site = _name(ad.get("machine")) or "", _name(ad.get(site_attribute.lower()))
    return Machine(host=host, site=site, memory_mb=memory, disk_mb=disk)


def _sample(machines: Sequence[Machine]) -> list[Machine]:
    """The largest in memory and in disk: of all, then of each site, then of each host."""
    by_memory = sorted(machines, key=lambda m: (-m.memory_mb, -m.disk_mb, m.host))
    by_disk = sorted(machines, key=lambda m: (-m.disk_mb, -m.memory_mb, m.host))
    unbeaten: list[Machine] = []  # no other has as much of both
    for machine in by_memory:
        if not unbeaten or machine.disk_mb > unbeaten[-1].disk_mb:
            unbeaten.append(machine)
    wanted = [*by_disk[:1], *unbeaten[: MOST_MACHINES // 4]]
    for level in ("site", "host"):
        for order in (by_memory, by_disk):
            firsts: dict[str | None, Machine] = {}
            for machine in order:
                firsts.setdefault(getattr(machine, level), machine)
            wanted += firsts.values()
    return list({id(machine): machine for machine in wanted}.values())[:MOST_MACHINES]
