"""A DAG's nodes and edges, kept small for `status`."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from crabwrap.condor.dag import Dag


@dataclass
class Graph:
    names: list[str] = field(default_factory=list)
    # Each is a list of parents and a list of children. A splice's two ends are extra names.
    edges: list[Any] = field(default_factory=list)
    # The nodes with no hooks: each one's kind, RETRY, and whether it has a POST of its own.
    plain: dict[str, Any] = field(default_factory=dict)
    subdags: dict[str, str] = field(default_factory=dict)  # the source of each that was wrapped

    @classmethod
    def of(cls, dag: Dag, hooked: Container[str], subdags: dict[str, str]) -> Graph:
        plain = {
            node.name: [
                "DONE" if node.done else "NOOP" if node.noop else node.kind,
                node.retries,
                bool(node.post),
            ]
            for node in dag.nodes
            if node.name not in hooked
        }
        return cls([node.name for node in dag.nodes], dag.edges, plain, subdags)

    def to_json(self) -> dict[str, Any]:
        return {
            "names": self.names,
            "edges": self.edges,
            "plain": self.plain,
            "subdags": self.subdags,
        }

    @cached_property
    def _edges_from(self) -> dict[str, list[int]]:
        index: dict[str, list[int]] = {}
        for number, (parents, _) in enumerate(self.edges):
            for parent in parents:
                index.setdefault(parent, []).append(number)
        return index

    def below(self, names: Iterable[str]) -> set[str]:
        """All that depends on these. Each edge is followed once, however many parents it has."""
        found: set[str] = set()
        followed: set[int] = set()
        unread = list(names)
        while unread:
            for number in self._edges_from.get(unread.pop(), ()):
                if number not in followed:
                    followed.add(number)
                    new = [child for child in self.edges[number][1] if child not in found]
                    found.update(new)
                    unread += new
        return found
