"""The names and numbers of a submit file's jobs, which outlast edits of the file and its lists.

DAGMan calls a node done by its name. So a name comes from what the job does, and never from its
place in a list: from its item and, where a file has several queue statements, from a label for
the settings in which its statement differs from the others.

Output files are often named by `$(Process)` or `$(Row)`. So for as long as runs go on from one
another, a job keeps its numbers, and no other job gets those of one that may have finished.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b

from crabwrap.condor.queues import Queue
from crabwrap.condor.work import keys_of_the_work
from crabwrap.store.files import write_json
from crabwrap.store.folder import Folder
from crabwrap.store.node import peek_node
from crabwrap.store.run import load_run

Numbers = Sequence[int]  # how many clusters come before its own, and its Process, Row and Step
Jobs = dict[str, dict[str, Numbers]]  # by label and name

_LONGEST = 60
_PLAIN = re.compile(r"\w[\w.-]*")
_RESERVED = re.compile(r"(?i)job_\d+|all.nodes|parent|child|dir|noop|done|append|prepend")


@dataclass
class Roster:
    cluster: int | None = None  # the first DAGMan's, when this was written
    shared: Mapping[str, str] = field(default_factory=dict)  # the first statement's settings
    labels: dict[str, dict[str, str]] = field(default_factory=dict)  # the settings that differ
    jobs: Jobs = field(default_factory=dict)  # as condor_submit would number them
    kept: Jobs = field(default_factory=dict)  # what holds instead, unless the next run starts over

    @classmethod
    def load(cls, folder: Folder) -> Roster:
        """With the numbers that the runs so far have used as its `jobs`."""
        first = load_run(folder, mend=False).first_cluster
        stored = (first and folder.read(folder.roster_file, mend=False)) or {}
        jobs = stored.get("jobs", {})
        for label, kept in stored["kept"].items() if stored.get("cluster", 0) == first else ():
            jobs.setdefault(label, {}).update(kept)
        return cls(first, stored.get("shared", {}), stored.get("labels", {}), jobs)

    def save(self, folder: Folder) -> None:
        write_json(folder.roster_file, vars(self))

    def label(self, queues: Sequence[Queue], old: Roster) -> list[str]:
        """One for each statement. A statement that `old` knows keeps its own."""
        self.shared = queues[0].base.all_raw()
        bases = {id(queue.base): queue.base for queue in queues[1:]}.values()
        keys = {key for queue in queues for key in queue.changes}
        keys.update(key for base in bases for key in base.all_raw())
        differing = {key for key in keys if any(q.raw(key) != queues[0].raw(key) for q in queues)}
        # Any one statement may use a macro for its work. One of each sort is enough to look at.
        sorts = {_macros_used(queue): queue for queue in queues} if differing else {}
        own = {key for q in sorts.values() for key in keys_of_the_work(q.whole(), differing)}
        if not own and differing and _share_an_item(queues):
            own = differing & {"requirements", "my.desired_sites"}  # as in a test of each host
        compared = sorted({*own, *(key for values in old.labels.values() for key in values)})
        known = {
            tuple(values.get(key, old.shared.get(key, "")) for key in compared): label
            for label, values in old.labels.items()
        }
        shown = sorted(own or compared, key=lambda key: (key != "arguments", key))[:1]
        labels = []
        for queue in queues:
            values = tuple(map(queue.raw, compared))
            if values not in known:
                words = [_marked(queue.raw(key), repr(values)) for key in shown]
                known[values] = "".join(words)
            labels.append(known[values])
            self.labels[known[values]] = {key: queue.raw(key) for key in sorted(own)}
        return labels

    def keep_numbers(self, old: Roster, folder: Folder) -> None:
        """Fills `kept`. A new job gets the numbers of its place, where those are free."""
        held = {
            label: {
                name: numbers
                for name, numbers in jobs.items()
                if name in self.jobs.get(label, ()) or not has_failed(folder, name)
            }
            for label, jobs in old.jobs.items()
        }
        taken: dict[int, _Taken] = {}
        for jobs in held.values():
            for cluster, process, *_ in jobs.values():
                taken.setdefault(cluster, _Taken()).take(process)
        for label in {**held, **self.jobs} if taken else ():
            now, then = self.jobs.get(label, {}), held.get(label, {})
            given = {**then, **dict(_new_numbers(now, then, taken))}
            self.kept[label] = {name: n for name, n in given.items() if n != now.get(name)}


def _macros_used(queue: Queue) -> tuple[object, ...]:
    used = ((key, *re.findall(r"\$\w*\([\w.+]+", queue.raw(key))) for key in queue.changes)
    return id(queue.base), *used


def _share_an_item(queues: Sequence[Queue]) -> bool:
    """A statement with no list has one, which is empty."""
    items = [{tuple(row) for _, row in q.items.rows if row is not None} for q in queues]
    return len(set().union(*items)) < sum(map(len, items))


class _Taken:
    def __init__(self) -> None:
        self._numbers: set[int] = set()
        self._next = 0

    def take(self, wanted: int) -> int:
        """That number, or else one above all that are taken."""
        number = self._next if wanted in self._numbers else wanted
        self._numbers.add(number)
        self._next = max(self._next, number + 1)
        return number


def _new_numbers(
    now: Mapping[str, Numbers], then: Mapping[str, Numbers], taken: dict[int, _Taken]
) -> Iterator[tuple[str, Numbers]]:
    rows = _Taken()
    for row in {row for _, _, row, _ in then.values()}:
        rows.take(row)
    # The steps of one item share its row.
    row_for = {now[name][2]: then[name][2] for name in then if name in now}
    for name, (cluster, process, row, step) in now.items():
        if name not in then:
            if row not in row_for:
                row_for[row] = rows.take(row)
            process = taken.setdefault(cluster, _Taken()).take(process)
            yield name, [cluster, process, row_for[row], step]


def has_finished(folder: Folder, name: str) -> bool:
    node = peek_node(folder, folder.node_file(name))
    return bool(node and node.state == "succeeded")


def has_failed(folder: Folder, name: str) -> bool:
    node = peek_node(folder, folder.node_file(name))
    return bool(node and node.state not in ("succeeded", "started"))


def name_of(label: str, fields: Sequence[str], repeat: int) -> str:
    """`repeat` counts the earlier jobs that have the same label and item."""
    if not (label or fields):
        return f"job_{repeat}"
    item = ":".join(fields)
    is_plain = all(map(_PLAIN.fullmatch, fields)) and not _RESERVED.fullmatch(item)
    if len(item) > _LONGEST or not is_plain:
        item = _marked(item, "\n".join(fields))
    name = f"{label}:{item}" if label and item else label or item
    return f"{name}@{repeat}" if repeat else name


def first_alike(name: str) -> str:
    """The name of the first job that has the same label and item."""
    return "job_0" if re.fullmatch(r"job_\d+", name) else re.sub(r"@\d{1,7}$", "", name)


def _marked(shown: str, whole: str) -> str:
    """As much of a text as a name can hold, and a digest to tell it from its like."""
    # Paths differ at their ends.
    words = re.sub(r"[^\w.:-]+", "_", shown[-_LONGEST:]).strip("_.:-") or "item"
    mark = blake2b(whole.encode("utf-8", "surrogatepass"), digest_size=5).hexdigest()
    return f"{words}@{mark}"
