"""Drives the hooks with no pool, for tests and benchmarks of what they do with their files.

It writes an event log as HTCondor does. What DAGMan itself does is shown in tests/pool.
"""

import os
import re
import time
from contextlib import contextmanager
from pathlib import Path

from crabwrap import wrap
from crabwrap.hooks.main import run_hook

NOTE = re.compile(r"(?m)^submit_event_user_notes = .*crabwrap:~~(\w+)~~(\w*)")


def event(kind, cluster, title, *lines, proc=0):
    stamp = time.strftime("%Y-%m-%d %H:%M:%S")
    return "\n".join([f"{kind:03} ({cluster:03}.{proc:03}.000) {stamp} {title}", *lines, "...\n"])


def submitted(cluster, node, token="", work="", memory=128):
    notes = f"crabwrap:~~{token}~~{work}~~{memory}~~10MB~~~~;~~~~a.out~~a.err~~~~"
    return event(
        0,
        cluster,
        "Job submitted from host: <127.0.0.1:9618>",
        f"    DAG Node: {node}",
        f"    {notes}",
    )


def started(cluster, host="wn-a"):
    slot = [
        f"\tSlotName: slot1_1@{host}",
        f'\tGLIDEIN_Site = "Site-{host}"',
        f'\tMachine = "{host}"',
    ]
    return event(1, cluster, "Job executing on host: <127.0.0.1:9618>", *slot)


def exited(cluster, code):
    times = "\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  {} Usage"
    return event(
        5,
        cluster,
        "Job terminated.",
        f"\t(1) Normal termination (return value {code})",
        *(times.format(f"{a} {b}") for a in ("Run", "Total") for b in ("Remote", "Local")),
        *(f"\t0  -  {a} Bytes {b} By Job" for a in ("Run", "Total") for b in ("Sent", "Received")),
        "\tPartitionable Resources :    Usage  Request Allocated ",
        "\t   Cpus                 :                 1         1 ",
        "\t   Disk (KB)            :       35    10240     11264 ",
        "\t   Memory (MB)          :        5      128       128 ",
    )


class Offline:
    """A wrapped DAG whose hooks are called as its SCRIPT lines say."""

    def __init__(
        self, path, dag="JOB A a.sub\n", policy="default", submit="executable = a\nqueue\n"
    ):
        self.path = Path(path)
        (self.path / "a.sub").write_text(submit)
        (self.path / "my.dag").write_text(dag)
        self.state, self.log = self.path / "my.dag.crabwrap", self.path / "my.crab.dag.nodes.log"
        self.wrap(policy)
        self.cluster = 0
        self.stand_ins = ""  # a folder of programs that stand in for HTCondor's
        self.new_dagman()

    def wrap(self, policy=None):
        text = wrap(self.path / "my.dag", policy).read_text()
        found = re.findall(r"(?m)^SCRIPT DEFER 4 \d+ (PRE|POST) (\S+) (.*)", text)
        self.scripts = {(kind.lower(), node): words for kind, node, words in found}

    def new_dagman(self):
        self.cluster += 1
        self.dagman = self.cluster
        self.log.write_text("")
        self.env = {
            "CONDOR_ID": f"{self.dagman}.0",
            "_CONDOR_DAGMAN_LOG": f"{self.path}/my.crab.dag.dagman.out",
        }

    def command(self, hook, node, job="", returned=""):
        """What DAGMan runs: the gate, and the hook behind it."""
        values = {"$NODE": node, "$JOBID": f"{job}.0", "$RETURN": str(returned)}
        return [values.get(word, word) for word in self.scripts[hook, node].split()]

    def argv(self, hook, *words):
        """The hook alone."""
        command = self.command(hook, *words)
        return command[command.index(hook) + 2 :]

    @contextmanager
    def inside(self):
        here, before = os.getcwd(), dict(os.environ)
        os.chdir(self.path)
        # No condor_* program may reach a schedd, where the made-up job ids are someone's.
        os.environ.update(self.env, PATH=self.stand_ins)
        try:
            yield
        finally:
            os.chdir(here)
            os.environ.clear()
            os.environ.update(before)

    def pre(self, node="A"):
        with self.inside():
            return run_hook("pre", self.argv("pre", node)[1:])[0]

    def post(self, job, returned, node="A"):
        with self.inside():
            return run_hook("post", self.argv("post", node, job, returned)[1:])[0]

    def append(self, text):
        with self.log.open("a") as file:
            file.write(text)

    def submit_text(self, node="A"):
        return (self.state / f"nodes/{node}.sub").read_text()

    def run_job(self, code, node="A", host="wn-a"):
        """Logs a job from the submit file that PRE wrote. Returns its cluster."""
        self.cluster += 1
        notes = NOTE.search(self.submit_text(node)).groups()
        self.append(
            submitted(self.cluster, node, *notes)
            + started(self.cluster, host)
            + exited(self.cluster, code)
        )
        return self.cluster

    def attempt(self, code, node="A", host="wn-a"):
        """PRE, a job and POST. Returns POST's exit code."""
        assert self.pre(node) == 0
        return self.post(self.run_job(code, node, host), code, node)
