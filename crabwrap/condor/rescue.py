"""Rescue files, and the other files that DAGMan keeps beside a DAG."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


def latest_rescue(dag: str) -> str | None:
    folder, name = os.path.split(dag)
    prefix = f"{name}.rescue"
    found = [
        other
        for other in os.listdir(folder or ".")
        if other.startswith(prefix) and len(other) == len(prefix) + 3 and other[-3:].isdigit()
    ]
    return os.path.join(folder, max(found)) if found else None


def read_rescue(path: str | None) -> tuple[set[str], set[str]]:
    """The nodes that it marks done, and those that it lists as failed."""
    done: set[str] = set()
    failed: set[str] = set()
    if path:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            for line in file:
                words = line.split(None, 1)
                if len(words) == 2 and words[0].upper() == "DONE":
                    done.add(words[1].strip())
                elif line.startswith("#") and line.rstrip().endswith("<ENDLIST>"):
                    failed.update(line[1:].strip().split(",")[:-1])
    return done, failed


def next_rescue(dag: str, done: Iterable[str], why: str) -> tuple[str, str]:
    """The path and the text of a rescue file that marks these nodes done."""
    latest = latest_rescue(dag)
    number = min(int(latest[-3:]) + 1 if latest else 1, 100)  # DAGMan looks no further
    lines = [f"# Written by crabwrap: {why}", *(f"DONE {name}" for name in sorted(done))]
    return f"{dag}.rescue{number:03}", "\n".join(lines) + "\n"
