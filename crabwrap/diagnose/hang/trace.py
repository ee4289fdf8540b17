"""What one rank's Flight Recorder dump says, checked and cut down to what blame needs. Pure."""

from __future__ import annotations

import re
from collections import Counter
from functools import lru_cache

from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Mapping, Sequence
    from typing import Any, TypeVar

    T = TypeVar("T")

MOST_RANKS = 100_000
MOST_ENTRIES = 1_000_000
WORLD = "0"  # the name of the default process group
_KEPT = 32  # collectives per group, so that memory does not grow with the ring buffer

# RETIRED is all that gloo says of an operation that ended, whether it worked or timed out.
PENDING, RETIRED, DONE = "pending", "retired", "done"

_PEER = re.compile(r"(?:send|recv) \d+ ?(?:->|<-) ?(\d{1,9})")
_UNEVEN = re.compile(r"all_?to_?all|sparse|barrier|^coalesced")  # sizes may differ between ranks


class Op(Record):
    """One collective, send or receive of one rank."""

    group: str
    label: str  # the group's description
    seq: int
    name: str
    size: str  # empty where ranks need not agree
    state: str
    started: bool  # known only with TORCH_NCCL_ENABLE_TIMING
    p2p: bool
    peers: Sequence[int]  # of a send, a receive or a batch of them, as ranks within the group
    gloo: bool


class Trace(Record):
    at: Op | None  # the oldest pending operation, else the last if it may have timed out
    recent: Mapping[str, Mapping[int, Op]]  # collectives by group and number
    ended: Mapping[str, int]  # by group, the last collective that is behind this rank
    members: Mapping[str, Sequence[int]]  # of the groups whose ranks the dump lists
    whole: bool  # nothing was overwritten or left out
    new_group: bool  # it ends on a group's first few collectives, which may all have timed out
    hidden_p2p: bool  # the rank sends or receives through gloo, which records neither


def trace_of(dump: object) -> Trace:
    """Raises ValueError, TypeError or LookupError for what is not a dump."""
    if not isinstance(dump, dict) or not dump.keys() & {"entries", "pg_config"}:
        raise ValueError("it has neither entries nor pg_config")
    entries = _a(list, dump.get("entries", []))  # JSON leaves out an empty list
    if len(entries) > MOST_ENTRIES:
        raise ValueError(f"it has more than {MOST_ENTRIES:,} entries")
    states = _states(entries)
    collectives: dict[str, list[int]] = {}
    for index, entry in enumerate(entries):
        if not entry.get("is_p2p"):
            collectives.setdefault(_a(str, entry["process_group"][0]), []).append(index)

    members = {
        _a(str, name): _ranks(_a(str, _a(dict, group)["ranks"]))
        for name, group in _a(dict, dump.get("pg_config", {})).items()
    }
    ended = _ended_by_status(dump, entries, list(members))
    recent = {}
    for group, indices in collectives.items():
        first = next((n for n, i in enumerate(indices) if states[i] == PENDING), len(indices))
        start = max(0, min(first, len(indices) - _KEPT))
        ops = [_op(entries[i], states[i]) for i in indices[start : start + _KEPT]]
        recent[group] = {op.seq: op for op in ops}
        ended[group] = next((op.seq - 1 for op in ops if op.state == PENDING), ops[-1].seq)

    lasts = [entries[indices[-1]] for indices in collectives.values()]
    return Trace(
        at=_standing(entries, states),
        recent=recent,
        ended=ended,
        members={name: ranks for name, ranks in members.items() if ranks},
        whole=entries[-1].get("record_id") == len(entries) - 1
        if entries
        else not dump.get("pg_status"),
        new_group=any(
            indices[0] == len(entries) - len(indices) and _seq(entries[-1]) == len(indices) <= _KEPT
            for indices in collectives.values()
        ),
        hidden_p2p=any(
            entry.get("op_id", 0) > _seq(entry) and _op(entry, DONE).gloo for entry in lasts
        ),
    )


def ranks_of(numbers: Collection[int], traces: Mapping[int, Trace]) -> dict[int, int]:
    """The rank for each number that ends a file's name. A prefix can end in digits too.

    run70 is rank 0 of `run7` only if the groups that the dumps list rule out rank 70.
    """
    for cut in range(len(str(min(numbers)))):
        if len({str(number)[:cut] for number in numbers}) > 1:
            break
        ranks = {number: int(str(number)[cut:]) for number in numbers}
        if len(set(ranks.values())) == len(ranks) and all(
            any(ranks[number] in group for group in trace.members.values())
            for number, trace in traces.items()
            if trace.members
        ):
            return ranks
    return {number: number for number in numbers}


def _a(kind: type[T], value: object) -> T:
    if not isinstance(value, kind):
        raise ValueError(f"it has {type(value).__name__} where {kind.__name__} belongs")
    return value


def _seq(entry: Mapping[str, Any]) -> int:
    seq = _a(int, entry["p2p_seq_id" if entry.get("is_p2p") else "collective_seq_id"])
    if not 0 <= seq < 2**63:
        raise ValueError("a sequence number is out of range")
    return seq


def _states(entries: list[Any]) -> list[str]:
    states = [
        DONE if _a(dict, e).get("state") == "completed" else RETIRED if e["retired"] else PENDING
        for e in entries
    ]
    # The parts of a batch of sends and receives never change state. An entry that closes the
    # batch does, and a dump of only the active entries leaves that one out once it is complete.
    batch = {
        index: (_a(str, entry["process_group"][0]), _seq(entry))
        for index, entry in enumerate(entries)
        if entry.get("is_p2p")
    }
    parts = Counter(batch.values())
    closed = {
        key: states[index]
        for index, key in batch.items()
        if _a(str, entries[index]["profiling_name"]).endswith(":coalesced")
    }
    for index, key in batch.items():
        states[index] = closed.get(key, DONE if parts[key] > 1 else states[index])
    return states


def _standing(entries: list[Any], states: list[str]) -> Op | None:
    at = states.index(PENDING) if PENDING in states else len(states) - 1
    if not entries or states[at] == DONE:
        return None
    op = _op(entries[at], states[at])
    if not op.p2p:
        return op
    after = (_op(entry, op.state) for entry in entries[at : at + _KEPT])
    batch = (part for part in after if part.p2p and (part.group, part.seq) == (op.group, op.seq))
    return op.replace(peers=sorted({peer for part in batch for peer in part.peers}))


def _op(entry: Mapping[str, Any], state: str) -> Op:
    name = _a(str, entry["profiling_name"])[:80].rpartition(":")[2]
    peer = _PEER.fullmatch(name)
    group, label = entry["process_group"]
    return Op(
        group=_a(str, group),
        label=_a(str, label)[:80],
        seq=_seq(entry),
        name=name,
        size="" if _UNEVEN.search(name) else _size(entry, name),
        state=state,
        started=entry.get("state") == "started",
        p2p=bool(entry.get("is_p2p")),
        peers=[int(peer[1])] if peer else [],
        gloo=entry["profiling_name"].startswith("gloo:"),
    )


def _size(entry: Mapping[str, Any], name: str) -> str:
    """Elements and type. Shapes may differ, since only a flat buffer travels."""
    side = "output" if name == "scatter" else "input"  # only a scatter's root has input
    total = 0
    for shape in _a(list, entry.get(f"{side}_sizes", []))[:1000]:
        elements = 1
        for length in _a(list, shape)[:64]:
            elements = elements * _a(int, length) % 2**64
        total += elements
    types = _a(list, entry.get(f"{side}_dtypes", []))
    return f"{total:,} {_a(str, types[0])[:20] if types else 'elements'}"


@lru_cache(maxsize=64)  # every rank repeats the list of all ranks
def _ranks(text: str) -> tuple[int, ...]:
    ranks = tuple(int(rank) for rank in re.findall(r"\d{1,9}", text))
    if len(ranks) > MOST_RANKS or max(ranks, default=0) >= MOST_RANKS:
        raise ValueError(f"it lists more than {MOST_RANKS:,} ranks")
    return ranks


def _ended_by_status(dump: dict[str, Any], entries: list[Any], names: list[str]) -> dict[str, int]:
    """How far the rank got in groups of which the buffer holds no collective any more.

    pg_status goes by an id that is local to the rank. Ids and numeric names both count up as
    groups are made, so they pair off if there are as many of each and no entry says otherwise.
    """
    status = {int(key): value for key, value in _a(dict, dump.get("pg_status", {})).items()}
    seen = {_a(int, e.get("pg_id", -1)): _a(str, e["process_group"][0]) for e in entries}
    groups = {0: WORLD}
    if len(names) == len(status) and all(name.isdecimal() for name in names):
        paired = dict(zip(sorted(status), sorted(names, key=int)))
        if seen.items() <= paired.items():
            groups = paired
    # Sends and receives overwrite a group's status with their own numbers.
    mixed = {entry["process_group"][0] for entry in entries if entry.get("is_p2p")}
    return {
        name: int(_a(dict, status[key])["last_completed_collective"])
        for key, name in {**groups, **seen}.items()
        if key in status and name not in mixed
    }
