"""Which ranks are guilty. Pure.

Guilty are the ranks that others wait for and that wait for nobody. Where ranks wait for each
other, guilty are those that differ from the majority. Ranks that the evidence points at, but
cannot tell from innocent ones, are only suspects.
"""

from __future__ import annotations

from collections import Counter

from crabwrap.core.record import Record
from crabwrap.core.text import counted, some
from crabwrap.diagnose.hang.trace import DONE, PENDING
from crabwrap.diagnose.hang.waits import Job

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Mapping, Sequence

    from crabwrap.diagnose.hang.trace import Op, Trace
    from crabwrap.diagnose.hang.waits import Wait


class Accusation(Record):
    kind: str  # stuck, stalled, no-dump, mismatch or deadlock
    reason: str  # follows "rank N"
    op: Op  # where the others are


class Blame(Record):
    verdict: str  # hang, healthy or unclear
    guilty: Mapping[int, Accusation]
    suspects: Sequence[int]
    op: Op | None
    doubt: str  # why the verdict is unclear, or why the suspects are no more than that
    size: int
    size_known: bool


def describe(op: Op) -> str:
    named = op.label not in ("", "undefined")
    return f"{op.name} #{op.seq} of group {op.group[:80]}" + (f" ({op.label})" if named else "")


def name_ranks(ranks: Collection[int]) -> str:
    return ("rank " if len(ranks) == 1 else "ranks ") + some(map(str, sorted(ranks)), 8)


def blame(
    traces: Mapping[int, Trace],
    unreadable: Collection[int] = (),
    at_least: int = 0,
    size: int | None = None,
    aborted: bool = False,
    failed: bool = False,
) -> Blame:
    """`size` is the number of ranks if a person gave it, and `at_least` a lower bound on it.

    `aborted` says that gloo killed a rank for receiving more than it expected, and `failed`
    that a collective raised an error, which gloo's dumps do not show.
    """
    job = Job(traces, max(size or 0, at_least, max(unreadable, default=0) + 1), size is not None)
    inquiry = _Inquiry(job, unreadable, aborted)
    inquiry.compare_calls()
    inquiry.follow_waits()
    if not inquiry.guilty and not inquiry.doubts:
        inquiry.untangle()
    if failed and not inquiry.guilty and not inquiry.doubts and not unreadable:
        inquiry.doubt("the log shows that a collective failed, but no known rank is behind", None)
    return inquiry.result()


class _Inquiry:
    def __init__(self, job: Job, unreadable: Collection[int], aborted: bool) -> None:
        self.job = job
        self.aborted = aborted
        self.unreadable = set(unreadable)
        # The surest and largest wait comes first, since it names a guilty rank's collective.
        self.waits = sorted(
            job.waits(),
            key=lambda w: (not w.certain, not w.absent, len(w.ranks) * (-1 if w.absent else 1)),
        )
        self.guilty: dict[int, Accusation] = {}
        self.suspects: set[int] = set()
        self.doubts: list[tuple[str, Op | None]] = []
        self.victims: set[int] = set()  # of another rank's wrong call

    def doubt(self, why: str, op: Op | None, ranks: Iterable[int] = ()) -> None:
        self.doubts.append((why, op))
        self.suspects.update(ranks)

    def compare_calls(self) -> None:
        """Find each group's first collective on which its ranks disagree."""
        for group, users in self.job.users.items():
            calls: dict[int, dict[int, Op]] = {}
            for rank in users:
                for seq, op in self.job.traces[rank].recent[group].items():
                    calls.setdefault(seq, {})[rank] = op
            for _, ops in sorted(calls.items()):
                differ = len({(op.name, op.size) for op in ops.values()}) > 1
                if differ and any(op.state != DONE for op in ops.values()):
                    self._outvote(ops)
                    break

    def _outvote(self, ops: Mapping[int, Op]) -> None:
        (call, most), (_, second) = Counter((o.name, o.size) for o in ops.values()).most_common(2)
        usual = next(op for op in ops.values() if (op.name, op.size) == call)
        # gloo aborts the rank that receives too much, so a missing dump proves nothing here.
        self.victims.update(ops, self.job.no_dump)
        if most == second:
            self.doubt(f"the ranks disagree on {describe(usual)}, with no majority", usual, ops)
            return
        for rank, op in ops.items():
            if op.name != usual.name:
                reason = f"called {op.name} where the others called {describe(usual)}"
            elif op.size != usual.size:
                reason = f"gave {op.size} to {describe(usual)}, and the others {usual.size}"
            else:
                continue
            self.guilty[rank] = Accusation(kind="mismatch", reason=reason, op=usual)

    def follow_waits(self) -> None:
        excused = self.victims.union(*(wait.ranks for wait in self.waits))
        awaited: dict[int, Wait] = {}
        for wait in self.waits:
            if wait.maybe is self.job.no_dump and wait.maybe and wait.maybe[-1] in awaited:
                continue
            sure = wait.maybe is self.job.no_dump or (wait.certain and len(wait.maybe) == 1)
            for rank in wait.absent or (wait.maybe if sure else ()):
                awaited.setdefault(rank, wait)
        ends = {rank: wait for rank, wait in awaited.items() if rank not in excused}

        traces = self.job.traces
        for rank, wait in ends.items():
            if rank in self.unreadable:
                self.doubt("a dump that could decide it is unreadable", wait.op, [rank])
            elif rank not in traces and self.aborted:
                why = "ranks gave different sizes, and gloo aborted those that received too much"
                self.doubt(why, wait.op, [rank])
            elif rank not in traces and len(self.job.no_dump) > len(traces):
                self.doubt("most ranks left no dump", wait.op, [rank])
            elif rank in traces and traces[rank].hidden_p2p and len(ends) > 1:
                why = "gloo does not record sends and receives, in which a rank may be waiting"
                self.doubt(why, wait.op, [rank])
            else:
                self.guilty[rank] = self._charge(rank, wait)

        for wait in self.waits:
            unexplained = wait.certain or any(rank in awaited for rank in wait.ranks)
            if wait.maybe and unexplained and not self.guilty:
                why = f"the dumps do not list the members for {describe(wait.op)}"
                self.doubt(why, wait.op, [*wait.maybe[:16], *([] if wait.certain else wait.ranks)])

    def _charge(self, rank: int, wait: Wait) -> Accusation:
        trace, op = self.job.traces.get(rank), wait.op
        if trace is None:
            verb = "wait for it in" if wait.certain else "got no further than"
            reason = f"left no dump, and others {verb} {describe(op)}"
            return Accusation(kind="no-dump", reason=reason, op=op)
        if trace.at and trace.at.state == PENDING and not trace.at.gloo:
            if (trace.at.group, trace.at.seq) == (op.group, op.seq):
                reason = f"queued {describe(op)}, but its device never started it"
            else:
                reason = f"never saw the end of {describe(trace.at)}, which others completed"
            return Accusation(kind="stalled", reason=reason, op=op)
        if op.p2p:
            reason = f"never answered {describe(op)} of rank {wait.ranks[0]}"
            return Accusation(kind="stuck", reason=reason, op=op)
        # The others may have queued more behind the collective that it missed.
        theirs = self.job.traces[wait.ranks[0]].recent.get(op.group, {})
        last = max(trace.recent.get(op.group, ()), default=op.seq - 1)
        op = theirs.get(last + 1, op)
        return Accusation(kind="stuck", reason=f"never reached {describe(op)}", op=op)

    def untangle(self) -> None:
        """Nobody is at the end of the waits, so they are a ring or have no one missing."""
        ring = _ring(self.waits)
        place = {rank: wait for wait in ring for rank in wait.ranks}
        most = max((len(wait.ranks) for wait in ring), default=0)
        for wait in ring:
            strays = {rank: place[rank] for rank in wait.absent if rank in place}
            if len(wait.ranks) == most > len(strays) and all(
                len(other.ranks) < most for other in strays.values()
            ):
                for rank, other in strays.items():
                    reason = f"is in {describe(other.op)} while most wait in {describe(wait.op)}"
                    self.guilty[rank] = Accusation(kind="deadlock", reason=reason, op=wait.op)
        if ring and not self.guilty:
            self.doubt("ranks wait for each other, with no majority", ring[0].op, place)
        for wait in self.waits:
            if wait.certain and not wait.absent and not self.guilty:
                why = f"no known rank is missing from {describe(wait.op)}, yet it did not end"
                self.doubt(why, wait.op, wait.ranks if len(wait.ranks) < self.job.size else ())

    def result(self) -> Blame:
        if self.unreadable and not self.guilty:
            self.doubt("a dump is unreadable", None, self.unreadable)
        doubt, op = self.doubts[0] if self.doubts else ("", None)
        return Blame(
            verdict="hang" if self.guilty else "unclear" if self.doubts else "healthy",
            guilty=dict(sorted(self.guilty.items())),
            suspects=sorted(self.suspects - self.guilty.keys()),
            op=self.guilty[min(self.guilty)].op if self.guilty else op,
            doubt=doubt,
            size=self.job.size,
            size_known=self.job.size_known,
        )


def _ring(waits: Sequence[Wait]) -> list[Wait]:
    """The waits that hold each other up, without those that merely queue behind them."""
    place = {rank: index for index, wait in enumerate(waits) for rank in wait.ranks}
    causes = [{place[rank] for rank in wait.absent if rank in place} for wait in waits]
    holds_up = Counter(cause for own in causes for cause in own)
    loose = [index for index in range(len(waits)) if not holds_up[index]]
    while loose:
        for cause in causes[loose.pop()]:
            holds_up[cause] -= 1
            if not holds_up[cause]:
                loose.append(cause)
    return [wait for index, wait in enumerate(waits) if holds_up[index]]


def summarize(found: Blame) -> str:
    if found.guilty:
        rank, charge = next(iter(found.guilty.items()))
        more = len(found.guilty) > 1
        start = f"The job hung on {name_ranks(found.guilty)}: rank" if more else "Rank"
        return f"{start} {rank} {charge.reason}."
    if found.verdict == "unclear":
        suspects = f" Suspect: {name_ranks(found.suspects)}." if found.suspects else ""
        text = f"The evidence is unclear: {found.doubt}.{suspects}"
    else:
        text = f"No rank waits for another, of {counted(found.size, 'rank')}."
    if not found.size_known:
        text += f" The dumps do not say whether there are ranks above {found.size - 1}."
    return text
