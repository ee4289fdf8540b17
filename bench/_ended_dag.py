"""A made-up DAG that has ended, as `status` and `report` would find it on an access point."""

import random
import re
import time
from pathlib import Path

from bench._history import START, outcomes
from crabwrap import Outcome, load_policy, wrap
from crabwrap.core.node import Node
from crabwrap.store.node import save_node
from crabwrap.store.paths import Paths
from tests.offline import event, exited

PROGRAMS = {1024: "skim.sh", 2048: "python3 fit.py", 4096: "reco.sh", 8192: "merge.sh"}


def write_dag(folder, nodes, shares, slots=100):
    """Returns the DAG's file. `shares` are those of `outcomes`."""
    dag, policy, rng = Path(folder, "fit.dag"), load_policy("default"), random.Random(0)
    Path(folder, "a.sub").write_text("executable = /bin/true\nqueue\n")
    dag.write_text("".join(f"JOB fit_{n} a.sub\n" for n in range(nodes)))
    wrapped, states, programs = wrap(dag), {}, {}
    for line in outcomes(nodes, slots, shares=shares):
        name = line["node"]
        program = programs.setdefault(name, PROGRAMS.get(line["memory_mb"]))
        outcome = Outcome(**line, work=program, work_name=program)
        outcome.host = f"glidein-compute-{outcome.host}.{outcome.site.lower()}.example.org"
        outcome.log = outcome.log and _log(rng, name, outcome.log)
        node = states.get(name) or Node(name=name)
        states[name] = node.decided(policy, outcome, outcome.time, 0)
    for node in states.values():
        save_node(Paths.of(str(dag)).folder, node)
    has_failed = any(node.state != "succeeded" for node in states.values())
    submitted = event(0, 1000, "Job submitted from host: <127.0.0.1:9618>")
    Path(f"{wrapped}.dagman.log").write_text(
        _at(START, submitted) + _at(outcome.time, exited(1000, int(has_failed)))
    )
    return dag


def _log(rng, node, end):
    """About 2 KB, unlike any other attempt's. The last line names the node's own file."""
    steps = (f"{node}: event {rng.randrange(10**9)}, chi2 = {rng.random():.9f}" for _ in range(45))
    return "\n".join([*steps, f"{end} (in /store/run3/{node}.root)"])


def _at(moment, text):
    return re.sub(
        r"\S+ \d\d:\d\d:\d\d", time.strftime("%F %T", time.localtime(moment)), text, count=1
    )
