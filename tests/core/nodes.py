"""Nodes with a past, decided as the hooks would."""

from core.stories import DEFAULT

from crabwrap.core import learn
from crabwrap.core.node import Node, Pending

NEW = Node(name="A")


def after(*outcomes, node=NEW, policy=DEFAULT, now=1000, run=1):
    for outcome in outcomes:
        node = learn.settle(None, policy, node.prepared(Pending()), outcome, now, run)
    return node
