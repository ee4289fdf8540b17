"""Where a retry should not go. Avoiding is a preference, so it never leaves a job no machine."""

from __future__ import annotations

from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Sequence

    from crabwrap.core.history import History
    from crabwrap.core.pool import Machine, Matches

MANY_HOSTS = 32
_MOST_ENDINGS = 3


class PoolSeen(Record):
    """What the DAG's own jobs have shown of the pool, for when the collector cannot say."""

    is_large: bool = False
    only_site: str | None = None  # where all of many jobs have run
    went_back: bool = False  # a retry found no other host in time, and did well on the same one


class Avoid(Record):
    hosts: Sequence[str] = ()
    sites: Sequence[str] = ()
    # Each distinct list of hosts makes an autocluster in the schedd. So in a large pool a retry
    # avoids every host whose number ends in the same digit: a tenth of them, in ten possible ways.
    endings: str = ""
    leaves_many: bool = False  # machines that the job is known to match

    def step_s(self, patience: float) -> int:
        """What its end is rounded up to, since each distinct time makes an autocluster too."""
        return max(round(patience / 2), 300 if self.leaves_many else 1)

    def covers(self, host: str, site: str | None) -> bool:
        is_alike = bool(self.endings) and (_ending(host) or "none") in self.endings
        return is_alike or host in self.hosts or site in self.sites

    def __bool__(self) -> bool:
        return bool(self.hosts or self.sites or self.endings)


def _ending(host: str) -> str:
    """The last digit before the domain, if there is one."""
    return next((c for c in reversed(host.partition(".")[0]) if c in "0123456789"), "")


def to_avoid(
    history: History, matches: Matches | None, barred: Container[str], seen: PoolSeen
) -> Avoid:
    """`barred` has hosts and sites. With no `matches`, only `pool.patience` bounds a mistake."""
    changes = history.changes
    hosts, sites = list(changes.avoid_hosts), list(changes.avoid_sites)
    if seen.went_back and len(history.charges) == 1:  # to wait again would cost as much
        hosts = []
    if not matches:
        failed_on = [charge.host for charge in history.charges]
        # It has gone back to a host that it avoided, so there may be no other.
        is_stuck = any(host in hosts and failed_on.count(host) > 1 for host in failed_on)
        sites = [site for site in sites if site != seen.only_site]
        avoid = Avoid(hosts=[] if is_stuck else hosts, sites=sites)
        return _by_ending(avoid, ()) if seen.is_large else avoid
    usable = [
        machine
        for machine in matches.fitting(changes.memory_mb, changes.disk_mb)
        if machine.host not in barred and machine.site not in barred
        if machine.site not in history.deny_sites
        if not history.allow_sites or machine.site in history.allow_sites
    ]
    # The oldest are dropped first, and a whole site before any host.
    while (hosts or sites) and all(m.host in hosts or m.site in sites for m in usable):
        is_by_site = sites and not all(machine.host in hosts for machine in usable)
        (sites if is_by_site or not hosts else hosts).pop(0)
    avoid = Avoid(hosts=hosts, sites=sites)
    if len(usable) > MANY_HOSTS:
        avoid = _by_ending(avoid, usable)
        avoid.leaves_many = sum(not avoid.covers(m.host, m.site) for m in usable) > MANY_HOSTS
    return avoid


def _by_ending(avoid: Avoid, usable: Sequence[Machine]) -> Avoid:
    endings = sorted(set(map(_ending, avoid.hosts)))
    wider = Avoid(sites=avoid.sites, endings="".join(endings))
    left = [machine for machine in usable if not avoid.covers(machine.host, machine.site)]
    lost = sum(wider.covers(machine.host, machine.site) for machine in left)
    return (
        wider if all(endings) and len(endings) <= _MOST_ENDINGS and 2 * lost <= len(left) else avoid
    )
