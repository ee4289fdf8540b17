"""Nodes with a past, decided as the hooks would."""

from core.stories import DEFAULT

from crabwrap.core.node import Node, Pending

NEW = Node(name="A")


def after(*outcomes, node=NEW, policy=DEFAULT, now=1000, run=1):
    for outcome in outcomes:
        node = node.prepared(Pending()).decided(policy, outcome, now, run)
    return node
