"""A DAG that learns, told through the door as the hooks would."""

from core.stories import DEFAULT

from crabwrap import Outcome
from crabwrap.core.learn import door
from crabwrap.core.learn.knowledge import Knowledge
from crabwrap.core.learn.observation import Peer, Surroundings, wants_matches
from crabwrap.core.node import Node, Pending
from crabwrap.core.outcome import Resubmit
from crabwrap.core.pool import Machine, Matches

T = 90_000  # when every story begins
BUG = "ValueError: the fit did not converge"
DOWN = "OSError: the database is unreachable"
OFF = {"enabled": False}


def policy_with(**tables):
    changed = {name: getattr(DEFAULT, name).replace(**keys) for name, keys in tables.items()}
    return DEFAULT.replace(**changed)


def machine(host, site=None, memory_mb=4000, disk_mb=50_000):
    return Machine(host=host, site=site, memory_mb=memory_mb, disk_mb=disk_mb)


def matching(*machines):
    return Matches(machines=machines, count=len(machines))


class Dag:
    """Unless a story says otherwise, an attempt is a new node's, of the kind `fit`. It runs on a
    new host, for ten seconds, from the end of the one before."""

    def __init__(self, **tables):
        self.policy, self.known, self.nodes = policy_with(**tables), Knowledge.blank(), {}
        self.now, self.attempts = T, 0
        self.peers, self.seen_since = [], 0  # what the event log shows
        self.matches, self.has_collector = None, False

    def ends(self, node=None, began=None, ready=0, **facts):
        """POST. Returns the decision."""
        self.attempts += 1
        name = node or f"n{len(self.nodes) + 1}"
        facts = {"host": f"h{self.attempts}", "work": "fit", "wall_s": 10, **facts}
        ended = (self.now if began is None else began) + (facts["wall_s"] or 0)
        self.now = max(self.now, ended)
        outcome = Outcome(node=name, time=ended, **facts)
        started = self.nodes.get(name, Node(name=name)).prepared(Pending(time=ready))
        wants_peers = door.wants_peers(self.known, self.policy, started, outcome)
        around = self._around() if wants_peers else Surroundings()
        if wants_matches(self.policy, outcome):
            around.matches, around.has_asked = self.matches, self.has_collector
        settled = door.settle(self.known, self.policy, started, outcome, self.now, 1, around)
        self.nodes[name] = settled
        return settled.last_attempt.decision

    def succeeds(self, node=None, times=1, **facts):
        return [self.ends(node, exit_code=0, **facts) for _ in range(times)][-1]

    def fails(self, node=None, times=1, **facts):
        facts = {"exit_code": 1, "log": BUG, **facts}
        return [self.ends(node, **facts) for _ in range(times)][-1]

    def runs_out(self, node=None, times=1, **facts):
        facts = {"hold_code": 34, "hold_reason": "Over its limit", "memory_mb": 1000, **facts}
        return [self.ends(node, **facts) for _ in range(times)][-1]

    def beside(self, times=1, **facts):
        """Jobs that POST has not seen. Unless told otherwise, they have long been running."""
        for _ in range(times):
            usual = {"host": f"p{len(self.peers)}", "work": "fit", "started": T, "wall_s": 1000}
            self.peers.append(Peer(**{**usual, **facts}))

    def turn(self, node, at=None):
        """PRE, for a node whose retry is due."""
        self.now = at or self.now
        until = self.nodes[node].held_until(door.waits(self.known))
        if until is None or self.now < until:
            return "go" if until is None else "wait"
        return door.turn(self.known, self.policy, self.nodes[node], self.now, self._around())

    def tidy(self, at):
        self.now = at
        door.tidy(self.known, self.policy, at)

    def resubmit(self, *nodes):
        door.resubmitted(self.known, self.now)
        for name in nodes:
            self.nodes[name] = self.nodes[name].resubmitted(Resubmit(node=name), 1)

    def is_closed(self, host, site=None, work="fit", at=None, **job):
        return door.is_closed(self.known, self.policy, work, host, site, at or self.now, **job)

    def barred(self, level="host"):
        return list(self.known.barred[level])

    def _around(self):
        return Surroundings(peers=self.peers, since=self.seen_since)
