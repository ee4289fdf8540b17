"""Builds and runs small DAGs. What ran where comes from a record that the jobs write."""

import json
import os
import subprocess
import textwrap
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PATIENCE_S = 300  # the pool's tests run side by side, on few cores
_POOL = Path(__file__).parents[2] / "scripts/pool"

# Before its body, a job notes its two ads, and sets NODE, N (its run, from 1), HOST, SITE, MEMORY.
_PREAMBLE = """#!/bin/bash
export PATH=$PATH:/usr/bin:/bin
RECORD={record}
ad() {{ sed -n "s/^$2 = //p" "$1" | tr -d '"'; }}
NODE=$(ad "$_CONDOR_JOB_AD" DAGNodeName) MEMORY=$(ad "$_CONDOR_JOB_AD" RequestMemory)
HOST=$(ad "$_CONDOR_MACHINE_AD" Machine) SITE=$(ad "$_CONDOR_MACHINE_AD" GLIDEIN_Site)
N=1; until mkdir "$RECORD/${{NODE//\\//_}}.$N" 2>/dev/null || [ $N = 999 ]; do N=$((N + 1)); done
{{ cat "$_CONDOR_JOB_AD"; echo "RanOn = $HOST"; echo "RanAt = $SITE"
  echo "Began = $EPOCHREALTIME"
}} >"$RECORD/${{NODE//\\//_}}.$N/draft" && mv "$RECORD/${{NODE//\\//_}}.$N/"{{draft,ad}}
eat() {{
  [ "$1" -le "$MEMORY" ] || set -- "$1"  # over its request, it stays until the pool stops it
  head -c "$1"M /dev/zero | tail | {{ head -c 1 >/dev/null; sleep "${{2:-200}}"; measured "$1"; }}
}}
await() {{ until [ -e "$RECORD/../$1" ]; do sleep 0.3; done; }}
measured() {{
  until kb=$(ad "$_CONDOR_SCRATCH_DIR/.update.ad" ResidentSetSize 2>/dev/null)
    [ "${{kb:-0}}" -gt $((${{1:-0}} * 1024)) ]; do sleep 0.5; done
}}
"""


@dataclass
class Ran:
    """One run of a job, with its ad's values as text."""

    node: str
    host: str
    site: str
    began: float
    ad: dict

    @property
    def memory(self):
        return int(self.ad["RequestMemory"])


class Project:
    def __init__(self, path):
        self.path, self.env = Path(path), dict(os.environ)
        self.record = self.path / "record"
        self.record.mkdir(parents=True, exist_ok=True)

    def write(self, name, text, mode=0o644):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        path.chmod(mode)
        return path

    def script(self, name, body):
        return self.write(name, "#!/bin/bash\n" + textwrap.dedent(body) + "\n", 0o755)

    def job(self, name, body="", submit="", queue="queue"):
        """Writes NAME.sh and NAME.sub. The body can `eat MB` of memory, and `await FILE`.

        The pool may hold a job at any size on its way up, so no test can count on the peak.
        A short job may have no memory figure at all, unless it waits until it is `measured`.
        """
        preamble = _PREAMBLE.format(record=f"'{self.record}'")
        self.write(f"{name}.sh", preamble + textwrap.dedent(body) + "\n", 0o755)
        lines = [
            f"executable = {Path(name).name}.sh",
            "output = $(JOB).out",
            "error = $(JOB).err",
            "request_memory = 128",
            "request_disk = 10MB",
            textwrap.dedent(submit).strip(),
            queue,
        ]
        self.write(f"{name}.sub", "\n".join(lines) + "\n")

    def dag(self, text, name="my.dag"):
        self.write(name, textwrap.dedent(text) + "\n")

    def policy(self, text, name="policy.toml"):
        """Returns the options that use it."""
        self.write(name, "version = 1\n" + textwrap.dedent(text))
        return "--policy", name

    def run(self, *argv, code=0, cwd="."):
        """`code=None` takes any exit code."""
        done = subprocess.run(
            [str(word) for word in argv],
            cwd=self.path / cwd,
            env=self.env,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=2 * PATIENCE_S,
        )
        assert code in (None, done.returncode), f"{done}\n{self.hooks_log()}"
        assert "Traceback" not in done.stderr
        return done

    def crabwrap(self, *words, code=0, cwd="."):
        return self.run("crabwrap", *words, code=code, cwd=cwd)

    def submit(self, *options, code=0):
        """Submits my.dag, and waits."""
        return self.crabwrap("submit", "my.dag", "--wait", *options, code=code)

    def start(self, *options):
        self.crabwrap("submit", "my.dag", *options)

    def finish(self, dag="my.crab.dag"):
        """Waits for DAGMan to leave the queue, and returns its exit code."""

        def ending():
            last = (self.path / f"{dag}.dagman.log").read_text().rpartition("Job submitted")[2]
            return last if "Job terminated." in last or "Job was aborted" in last else None

        code = self.until(ending).rpartition("(return value ")[2].partition(")")[0]
        return int(code) if code.isdigit() else None

    def status(self, dag="my.dag"):
        return json.loads(self.crabwrap("status", dag, "--json").stdout)

    def node(self, name, dag="my.dag"):
        return next(node for node in self.status(dag)["nodes"] if node["name"] == name)

    def screen(self):
        """What `status` shows, with its white space evened out."""
        return " ".join(self.crabwrap("status", "my.dag").stdout.split())

    def hosts(self, *options):
        found = json.loads(self.crabwrap("hosts", "my.dag", "--json", *options).stdout)
        return {host["name"]: host["state"] for host in found["hosts"]}

    def are(self, state, *nodes):
        return all(self.state(node).get("state") == state for node in nodes)

    def state(self, node, dag="my.dag"):
        """The node's state file, or nothing. Cheaper than `status` to wait on."""
        path = self.path / f"{dag}.crabwrap/nodes/{node}.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def decisions(self, node, dag="my.dag"):
        return [e["decision"] for e in self.state(node, dag).get("history", ()) if "decision" in e]

    def runs(self, node=None):
        found = []
        for path in self.record.glob("*/ad"):
            pairs = (
                line.partition(" = ") for line in path.read_text(errors="replace").splitlines()
            )
            ad = {name: value.strip('"') for name, _, value in pairs}
            name = path.parent.name.rpartition(".")[0]
            found.append(Ran(name, ad["RanOn"], ad["RanAt"], float(ad["Began"]), ad))
        return sorted((ran for ran in found if node in (None, ran.node)), key=lambda ran: ran.began)

    def until(self, condition, seconds=PATIENCE_S):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, f"it never happened\n{self.whats_left()}"
            time.sleep(0.3)
        return value

    def whats_left(self):
        """Enough to tell why a test waited in vain, since its pool is gone afterwards."""
        shown = ["DAGNodeName", "JobStatus", "NumJobStarts", "RequestMemory", "HoldReason"]
        mine = f'Iwd == "{self.path}"'
        queue = self.run("condor_q", "-constraint", mine, "-af:h", *shown, code=None)
        status = self.crabwrap("status", "my.dag", code=None)
        return f"{queue.stdout}{status.stdout}{self.hooks_log()}"

    def hooks_log(self):
        return "".join(path.read_text()[-3000:] for path in self.path.rglob("hooks.log"))

    def dagman_cluster(self, dag="my.crab.dag"):
        text = (self.path / f"{dag}.dagman.log").read_text().rpartition("000 (")[2]
        return int(text.partition(".")[0])

    def dagman_pid(self, dag="my.crab.dag"):
        text = (self.path / f"{dag}.dagman.out").read_text(errors="replace")
        return int(text.rpartition("** PID = ")[2].split()[0])

    def remove_jobs(self):
        self.run(
            "condor_rm",
            "-constraint",
            f'substr(Iwd, 0, {len(str(self.path)) + 1}) == "{self.path}/" || Iwd == "{self.path}"',
            code=None,
        )


@contextmanager
def another_pool(project, config):
    """For hosts or a schedd that differ from the shared pool's. It takes a few seconds to start."""
    shared, folder = dict(project.env), project.path / "pool"
    slots = (
        "START = DynamicSlot =!= true || Memory < RequestMemory + 128"  # see scripts/environment
    )
    # It ends by itself, should the test be killed.
    ends = f"MASTER.DAEMON_SHUTDOWN_FAST = time() > {int(time.time()) + 4 * PATIENCE_S}"
    project.write("pool/config.d/test", "\n".join([slots, ends, textwrap.dedent(config), ""]))
    try:
        project.run(_POOL, "start", folder)
        project.env["CONDOR_CONFIG"] = str(folder / "condor_config")
        yield
    finally:
        project.env = shared
        project.run(_POOL, "stop", folder)
