"""Who waits for whom, from all ranks' traces. Pure.

Each rank stands at one operation, or at none. The ranks at one operation wait for the members of
its group that have not got there. Keeping them together as one Wait, and never as pairs of
ranks, keeps the work linear.
"""

from __future__ import annotations

from itertools import islice

from crabwrap.core.record import Record
from crabwrap.diagnose.hang.trace import DONE, PENDING, WORLD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from crabwrap.diagnose.hang.trace import Op, Trace

# One rank can finish these while another has yet to begin.
_ROOTED = ("broadcast", "reduce", "gather", "scatter")


class Wait(Record):
    op: Op
    ranks: Sequence[int]
    absent: Sequence[int] = ()  # those that they wait for
    maybe: Sequence[int] = ()  # some of these, where the dumps do not list the group's members
    certain: bool = True  # False: gloo ended the operation, which may have worked


class Job:
    """The ranks of one job, and their groups."""

    def __init__(self, traces: Mapping[int, Trace], at_least: int, stated: bool) -> None:
        self.traces = traces
        self.members: dict[str, Sequence[int]] = {}
        self.users: dict[str, list[int]] = {}
        for rank, trace in traces.items():
            self.members.update(trace.members)
            for group in trace.recent:
                self.users.setdefault(group, []).append(rank)
        self.size = max(at_least, max(traces) + 1, *(max(m) + 1 for m in self.members.values()))
        # gloo files every group under the name "", so a rank's later groups erase the world.
        self.size_known = stated or any(
            len(self.members.get(name, ())) == self.size for name in (WORLD, "")
        )
        self.members[WORLD] = range(self.size)
        self.no_dump = [rank for rank in range(self.size) if rank not in traces]

    def waits(self) -> list[Wait]:
        standing: dict[tuple[str, int], dict[int, Op]] = {}
        waits = []
        for rank, trace in self.traces.items():
            if trace.at and trace.at.p2p:
                waits.append(self._for_peer(rank, trace.at))
            elif trace.at:
                standing.setdefault((trace.at.group, trace.at.seq), {})[rank] = trace.at
        waits += [wait for here in standing.values() if (wait := self._in_collective(here))]
        return self._with_unlisted_members(waits)

    def _for_peer(self, rank: int, op: Op) -> Wait:
        members = self.members.get(op.group, ())
        peers = [members[peer] for peer in op.peers if peer < len(members)]
        return Wait(op=op, ranks=[rank], absent=peers)

    def _in_collective(self, here: Mapping[int, Op]) -> Wait | None:
        op = next(iter(here.values()))
        pending = [rank for rank, own in here.items() if own.state == PENDING]
        passed: list[int] = []
        behind: list[int] = []
        no_dump: list[int] = []
        for rank in self.members.get(op.group) or self.users.get(op.group, ()):
            trace = self.traces.get(rank)
            if trace is None:
                no_dump.append(rank)
            elif rank not in here:
                ended = trace.ended.get(op.group, 0 if trace.whole or pending else None)
                if ended is not None:
                    (passed if ended >= op.seq else behind).append(rank)

        rooted = op.name in _ROOTED
        # A rank that completed a collective without a root shows that all took part.
        proven = not rooted and any(self._completed(rank, op) for rank in passed)
        # A member that no dump speaks for may be what holds the rest up.
        listed = self.size_known if op.group == WORLD else op.group in self.members
        unlisted = rooted and not listed and (pending or self.no_dump)
        unseen = unlisted or (no_dump and (rooted or pending))
        if proven or (passed and not behind and not unseen):
            # Those left in it wait for nobody. If they are the most, it broke off half way.
            return Wait(op=op, ranks=pending) if proven and len(pending) > len(passed) else None

        started = [rank for rank in pending if here[rank].started]
        if started:  # the others queued it, with nothing before it, and their GPU never began
            behind += [rank for rank in pending if not here[rank].started]
        certain = len(pending) == len(here) or bool(behind)
        return Wait(op=op, ranks=started or list(here), absent=behind + no_dump, certain=certain)

    def _completed(self, rank: int, op: Op) -> bool:
        own = self.traces[rank].recent.get(op.group, {}).get(op.seq)
        return own.state == DONE if own else not op.gloo

    def _with_unlisted_members(self, waits: list[Wait]) -> list[Wait]:
        """Where all known members are there, look for members that gloo's dumps do not list."""
        busy = {rank for wait in waits if wait.certain or wait.absent for rank in wait.ranks}
        idle = [rank for rank in self.traces if rank not in busy]
        forgetful = [rank for rank in idle if not self.traces[rank].whole]
        result = []
        for wait in waits:
            group = wait.op.group
            if not wait.absent and group not in self.members:
                # A member would have left earlier entries, unless its buffer has lost them.
                first_use = wait.op.seq == 1 or (
                    not wait.certain and all(self.traces[rank].new_group for rank in wait.ranks)
                )
                others = idle if first_use else forgetful
                strangers = (rank for rank in others if group not in self.traces[rank].recent)
                maybe = self.no_dump or list(islice(strangers, 16))
                alone = len(wait.ranks) == 1 and (wait.op.seq > 1 or not wait.certain)
                if alone and not maybe and not self.size_known:
                    maybe = [self.size]  # its partner must be above the last rank with a dump
                wait = wait.replace(maybe=maybe)
            if wait.certain or wait.absent or wait.maybe:
                result.append(wait)
        return result
