"""Gathers the nodes that stand alike for one reason, so that a thousand of them make one line."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from crabwrap.analysis.standing import NodeStatus, Status
from crabwrap.core.causes import OUT_OF
from crabwrap.core.text import shortened, some
from crabwrap.core.units import show_amount


@dataclass
class Group:
    """Nodes of one DAG that stand alike, for one reason."""

    status: Status
    title: str  # that of its first node
    sort: str  # the title without what differs from node to node, such as numbers
    nodes: list[NodeStatus] = field(default_factory=list)


def groups_of(top: Status, state: str) -> list[Group]:
    """Of a DAG and its sub-DAGs, the largest first."""
    groups: dict[tuple[int, str], Group] = {}
    for status in top.with_inner():
        for node in status.nodes.values():
            if node.state == state and node.name not in status.inner:
                title = _about(node)
                what, _, line = title.partition(": ")
                words = re.split(r"""[\s'":,;()]+""", re.sub(r"\S*\d\S*", "#", line))
                sort = " ".join([what, *("#" if word == node.name else word for word in words)])
                key = id(status), sort
                if key not in groups:
                    groups[key] = Group(status, title, sort)
                groups[key].nodes.append(node)
    return sorted(groups.values(), key=lambda group: -len(group.nodes))


def _about(node: NodeStatus) -> str:
    failure = node.failure
    if node.state == "held" or not failure or (node.state == "waiting" and not node.not_before):
        return f"{node.state}: {node.reason}" if node.state == "held" else node.reason
    if failure.cause == "script" and failure.line:
        return failure.line  # which names the script, and its code
    what = (
        f"out of {failure.cause}"
        if failure.cause in OUT_OF
        else f"{failure.cause} {failure.code or ''}".strip()
    )
    if failure.amount:
        most = ", the most that its machines have" * failure.is_most
        return f"{what} at {show_amount(failure.cause, failure.amount)}{most}"
    return f"{what}: {failure.line}" if failure.line else what


def some_nodes(names: list[str]) -> str:
    """Long names tend to differ at their ends."""
    return some([shortened(name, 60) for name in names[:3]] + names[3:])
