"""Drives the real core through a seeded day in a large pool, with no HTCondor."""

from __future__ import annotations

import argparse
import heapq
import os
import random
import tempfile
import time
from collections import deque
from itertools import count

from bench._common import table
from crabwrap import Outcome, load_policy
from crabwrap.core import learn
from crabwrap.core.learn.knowledge import Knowledge
from crabwrap.core.learn.observation import Peer, Surroundings
from crabwrap.core.node import Node
from crabwrap.store.folder import Folder
from crabwrap.store.learned import save_knowledge

PEERS = 1500  # about as many jobs as a hook finds in the end of the event log
SLOTS = 2


class Simulation:
    """Jobs take about an hour. A tenth fail at random, and 2% of nodes fail everywhere.

    One host in 250 fails every job in a second. All three kinds of failure say the same.
    """

    def __init__(self, nodes: int, hosts: int, seed: int) -> None:
        self.chance, self.policy = random.Random(seed), load_policy("default")
        self.sites = {f"host{n}": f"site{n % max(hosts // 50, 1)}" for n in range(hosts)}
        self.holes = set(self.chance.sample(sorted(self.sites), max(hosts // 250, 1)))
        self.queue = deque(Node(name=f"n{n}") for n in range(nodes))
        self.broken = {node.name for node in self.queue if self.chance.random() < 0.02}
        self.knowledge, self.now, self.order = Knowledge.blank(), 0.0, count()
        self.events: list = []
        self.latest: deque = deque(maxlen=PEERS)
        self.around = Surroundings(
            peers=self.peers, has_other_host=lambda hosts, sites: True, outlasting=self.outlasting
        )
        self.ever_barred: set[str] = set()
        self.updates = self.eaten = self.finished = self.pauses = 0
        self.seconds = 0.0
        for host in list(self.sites) * SLOTS:
            self.at(self.chance.uniform(1, 600), host, None)

    def at(self, when: float, host: str, job: tuple | None) -> None:
        heapq.heappush(self.events, (when, next(self.order), host, job))

    def peers(self) -> list[Peer]:
        return [
            Peer(host=host, site=self.sites[host], work="w", started=began, wall_s=self.now - began)
            for host, began, ends in self.latest
            if ends > self.now
        ]

    def outlasting(self, seconds: float) -> int:
        return sum(
            ends - 5 - job[1] <= self.now - seconds for ends, _, _, job in self.events if job
        )

    def run(self) -> Simulation:
        while self.events:
            self.now, _, host, job = heapq.heappop(self.events)
            if job:
                self.settle(host, *job)
            self.start(host)
        return self

    def start(self, host: str) -> None:
        if not self.queue:
            return
        bar = self.knowledge.barred["host"].get(host) or self.knowledge.barred["site"].get(
            self.sites[host]
        )
        if bar and bar.until > self.now:
            self.at(bar.until, host, None)
        elif host in self.queue[0].history.changes.avoid_hosts:
            self.queue.rotate(-1)
            self.at(self.now + 60, host, None)
        else:
            node, length = self.queue.popleft(), self.chance.lognormvariate(8.2, 0.4)
            fails = node.name in self.broken or self.chance.random() < 0.1
            length = 1 if host in self.holes else length * (self.chance.random() if fails else 1)
            self.latest.append((host, self.now, self.now + length))
            self.at(self.now + length + 5, host, (node, length, fails or host in self.holes))

    def settle(self, host: str, node: Node, length: float, fails: bool) -> None:
        began, knowledge = time.process_time(), self.knowledge
        outcome = Outcome(
            node=node.name, time=self.now, wall_s=length, work="w", exit_code=int(fails)
        )
        outcome.host, outcome.site = host, self.sites[host]
        node = learn.settle(knowledge, self.policy, node, outcome, self.now, around=self.around)
        if node.state == "waiting":
            (self.queue.appendleft if node.is_scout else self.queue.append)(node)
        self.seconds += time.process_time() - began
        self.updates += 1
        self.finished += not fails
        self.eaten += host in self.holes
        self.pauses += bool(knowledge.pause and knowledge.pause.since == self.now)
        if fails:
            self.ever_barred.update(knowledge.barred["host"])
            if knowledge.barred["site"]:
                self.ever_barred.update(
                    h for h, site in self.sites.items() if site in knowledge.barred["site"]
                )

    def stored_bytes(self) -> int:
        with tempfile.TemporaryDirectory() as path:
            save_knowledge(Folder(path), self.knowledge)
            return os.path.getsize(Folder(path).learned_file)

    @property
    def wronged(self) -> float:
        """The share of healthy hosts that were ever in quarantine."""
        return len(self.ever_barred - self.holes) / (len(self.sites) - len(self.holes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[100_000, 300_000])
    parser.add_argument("--hosts", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rows = []
    for nodes in options.nodes:
        done = Simulation(nodes, options.hosts, options.seed).run()
        rows.append([
            f"{nodes:,}", f"{done.finished:,}", f"{done.wronged:.2%}",
            f"{len(done.holes & done.ever_barred)} of {len(done.holes)}", done.eaten, done.pauses,
            f"{done.seconds / done.updates * 1e6:.0f}",
            f"{done.stored_bytes() / 1024**2:.1f}",
        ])  # fmt: skip
    heading = ["Nodes", "Finished", "Healthy hosts ever quarantined", "Black holes caught"]
    table([*heading, "Jobs they ate", "Pauses", "µs an update", "Store, MB"], rows)


if __name__ == "__main__":
    main()
