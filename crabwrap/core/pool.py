"""What the pool says of the machines that a job could run on. It comes into the core as values."""

from __future__ import annotations

from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

MOST_MACHINES = 200


class Machine(Record):
    host: str
    site: str | None
    # The largest request that it could take, once it is empty.
    memory_mb: float
    disk_mb: float


class Matches(Record):
    """The machines that a job's own requirements match, busy or not, whatever its memory and disk.

    Where the collector cannot know, as with flocking or glideins, there is no `Matches` at all.
    """

    # At most MOST_MACHINES: the largest for memory and for disk, and some of every site.
    machines: Sequence[Machine]
    count: int  # of all the hosts that match

    @property
    def is_whole(self) -> bool:
        return len({machine.host for machine in self.machines}) >= self.count

    def fitting(self, memory_mb: float | None, disk_mb: float | None) -> list[Machine]:
        return [
            machine
            for machine in self.machines
            if machine.memory_mb >= (memory_mb or 0) and machine.disk_mb >= (disk_mb or 0)
        ]
