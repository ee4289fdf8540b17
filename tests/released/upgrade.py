"""A copy of the DAG that release 1.0.0 left, for today's code to take over. See format1/README.md.

These tests use public interfaces alone, so that no change of the internals has to touch them.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote
from zlib import crc32

import classad2
import htcondor2

import crabwrap

FORMAT_1 = Path(__file__).parent / "format1"
BIN = Path(sys.executable).parent
CAUGHT_AT = 1798227166  # just after DAGMan was removed
DAGMAN = 9000002
BANNED = "wn-c.localhost"


def dag_id(state):
    """`CrabwrapDag`, as 1.0.0 works it out: the CRC-32 of the real path, forwards and backwards."""
    path = os.path.realpath(state).encode()
    return f"{crc32(path):08x}{crc32(path[::-1]):08x}"


def is_kept_off(submit, host):
    """Whether a job from this submit description would refuse the host."""
    job = classad2.ClassAd()
    for key in submit:
        if key.lower().startswith("my.crabwrap"):
            job[key[3:]] = classad2.ExprTree(submit.expand(key))
    job["Requirements"] = classad2.ExprTree(submit.expand("requirements"))
    return not classad2.ClassAd({"Machine": host}).matches(job)


class Released:
    """The folder, and ways to run commands and hooks in it with no pool."""

    def __init__(self, path):
        self.path = Path(path)
        self.state, self.log = self.path / "my.dag.crabwrap", self.path / "my.crab.dag.nodes.log"
        for stored in (FORMAT_1 / "folder").rglob("*"):
            if stored.is_file():
                copy = self.path / stored.relative_to(FORMAT_1 / "folder")
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_text(self.filled(stored.read_text()))
                copy.chmod(0o755 if copy.suffix == ".sh" else 0o644)
                os.utime(copy, (CAUGHT_AT, CAUGHT_AT))
        (self.path / "post-may-end").touch()
        self.cluster = 9100000
        self.env = {
            **os.environ,
            "PATH": "",  # so that no condor_* program reaches a schedd
            "TZ": "UTC",  # the event log's times carry no zone
            "XDG_STATE_HOME": str(self.path / "xdg"),  # so that the ban reaches no other test
        }

    def filled(self, text):
        values = {
            "--state @DAG@": f"--state {quote(str(self.path))}",
            "@DAG@": self.path,
            "@DAG_ID@": dag_id(self.state),
            "@BIN@": BIN,
            "@POLICIES@": Path(crabwrap.__file__).parent / "policies",
        }
        for placeholder, value in values.items():
            text = text.replace(placeholder, str(value))
        return text

    def answer(self, name):
        """What the release printed, line by line."""
        text = self.filled((FORMAT_1 / f"answers/{name}.jsonl").read_text())
        return [json.loads(line) for line in text.splitlines()]

    def run(self, *argv, **env):
        done = subprocess.run(
            [str(word) for word in argv],
            cwd=self.path,
            env={**self.env, **env},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert "Traceback" not in done.stderr
        return done

    def ask(self, *words):
        """Runs a `crabwrap` command that prints lines of JSON."""
        done = self.run(BIN / "crabwrap", *words)
        assert done.stdout, done
        return [json.loads(line) for line in done.stdout.splitlines()]

    def hosts(self, *options):
        (answer,) = self.ask("hosts", "my.dag", "--json", *options)
        return {row["name"]: row for row in answer["hosts"]}

    def as_dagman(self, *argv):
        """Runs a script as the DAGMan that was caught would, had it gone on. Returns its code."""
        out = f"{self.path}/my.crab.dag.dagman.out"
        return self.run(*argv, CONDOR_ID=f"{DAGMAN}.0", _CONDOR_DAGMAN_LOG=out).returncode

    def hook(self, hook, node, job="", returned=""):
        """Runs the SCRIPT line that the release wrote."""
        start = f"SCRIPT DEFER 4 1 {hook.upper()} {node} "
        lines = (self.path / "my.crab.dag").read_text().splitlines()
        words = next(line for line in lines if line.startswith(start))[len(start) :].split()
        macros = {"$NODE": node, "$JOBID": f"{job}.0", "$RETURN": returned}
        macros.update({"$RETRY": 0, "$DAGID": DAGMAN})
        return self.as_dagman(*(macros.get(word, word) for word in words))

    def append(self, events):
        with self.log.open("a") as file:
            file.write(events)

    def rewind_log(self, job):
        """Cuts the event log just before this job's submit event, and returns the rest."""
        before, mark, rest = self.log.read_text().partition(f"000 ({job}.000.000)")
        self.log.write_text(before)
        return mark + rest

    def submit(self, node):
        """The node's submit file as HTCondor reads it now, with whatever it includes."""
        return htcondor2.Submit((self.state / f"nodes/{node}.sub").read_text())

    def node(self, name):
        return json.loads((self.state / f"nodes/{name}.json").read_text())

    def attempts(self, name):
        return [entry for entry in self.node(name)["history"] if "outcome" in entry]

    def end_the_wait(self):
        """An edit of the policy shortens a wait that has begun."""
        policy = self.path / "policy.toml"
        policy.write_text(policy.read_text().replace('[75]\ndelay = "20000d"', "[75]"))

    def set_aside(self):
        return [*self.state.glob("damaged/*"), *self.state.glob("old-*")]
