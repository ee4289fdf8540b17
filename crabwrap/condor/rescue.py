"""Rescue files, and the other files that DAGMan keeps beside a DAG."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Container

_COUNT = "# Nodes premarked DONE: "
_OURS = "# Written by crabwrap: "
_GONE = "# Not in the DAG now: "
_GONE_DONE = f"{_GONE}DONE "


def latest_rescue(dag: str) -> str | None:
    return max(all_rescues(dag), default=None)


def all_rescues(dag: str) -> list[str]:
    folder, name = os.path.split(dag)
    prefix = f"{name}.rescue"
    found = [
        other
        for other in os.listdir(folder or ".")
        if other.startswith(prefix) and len(other) == len(prefix) + 3 and other[-3:].isdigit()
    ]
    return [os.path.join(folder, other) for other in found]


def retire_rescues(dag: str) -> None:
    """As `condor_submit_dag -force` does. The oldest goes first, so a kill revives none."""
    for path in sorted(all_rescues(dag)):
        os.replace(path, f"{path}.old")


def _lines(path: str) -> list[str]:
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        return list(file)


def read_rescue(path: str | None) -> tuple[set[str], set[str]]:
    """The nodes that it marks done, and those that it lists as failed."""
    return _done_and_failed(_lines(path) if path else [])


def _done_and_failed(lines: list[str]) -> tuple[set[str], set[str]]:
    done: set[str] = set()
    failed: set[str] = set()
    for line in lines:
        words = line.split(None, 1)
        if len(words) == 2 and words[0].upper() == "DONE":
            done.add(words[1].strip())
        elif line.startswith("#") and line.rstrip().endswith("<ENDLIST>"):
            failed.update(line[1:].strip().split(",")[:-1])
    return done, failed


def is_edited(path: str) -> bool:
    """Whether its DONE lines are no longer those that its heading tells of."""
    lines = _lines(path)
    done, failed = _done_and_failed(lines)
    counts, count = _after(_COUNT, lines), len(done.union(_after(_GONE_DONE, lines)))
    return bool(counts) and (counts[0] != str(count) or not done.isdisjoint(failed))


def taken_out(path: str) -> set[str]:
    """The finished nodes whose lines `fitted` has made comments of."""
    return set(_after(_GONE_DONE, _lines(path)))


def _after(start: str, lines: list[str]) -> list[str]:
    return [line[len(start) :].strip() for line in lines if line.startswith(start)]


def why_written(path: str) -> str | None:
    """As `next_rescue` was told. None if it is not ours."""
    first = "".join(_lines(path)[:1])
    return first[len(_OURS) :].rstrip("\n") if first.startswith(_OURS) else None


def fitted(path: str, nodes: Container[str]) -> str | None:
    """Its text for a DAG of these nodes, if that differs. DAGMan exits at a node that is gone."""
    old, new = _lines(path), []
    for line in old:
        bare = line.removeprefix(_GONE)
        words = bare.split()
        is_about_node = len(words) > 1 and words[0].upper() in ("DONE", "RETRY")
        new.append(_GONE + bare if is_about_node and words[1] not in nodes else bare)
    return "".join(new) if new != old else None


def next_rescue(dag: str, done: Collection[str], why: str) -> tuple[str, str]:
    """The path and the text of a rescue file that marks these nodes done."""
    latest = latest_rescue(dag)
    number = min(int(latest[-3:]) + 1 if latest else 1, 100)  # DAGMan looks no further
    lines = [f"{_OURS}{why}", f"{_COUNT}{len(done)}", *(f"DONE {name}" for name in sorted(done))]
    return f"{dag}.rescue{number:03}", "\n".join(lines) + "\n"
