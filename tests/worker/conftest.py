"""Runs the real zipapp between the runner's share of PRE and POST, with no pool.

`Node.start` does a starter's part: a scratch folder, the two ads, and the files that go in and out.
tests/pool has the same stories with HTCondor itself.
"""

import glob
import os
import shutil
import subprocess
import sys
import time

import pytest

from crabwrap import Outcome, load_policy
from crabwrap.attempt.runner import zipapp as runner_zipapp
from crabwrap.attempt.runner.job import RunnerJob
from crabwrap.attempt.runner.lines import submit_lines
from crabwrap.attempt.runner.returned import read_back
from crabwrap.condor.job import Job
from crabwrap.condor.submit import Description
from crabwrap.worker import bundle
from crabwrap.worker.files import BUNDLE


class Attempt:
    def __init__(self, job, process, scratch, returned, proc):
        self.job, self.process, self.scratch, self.returned = job, process, scratch, returned
        self.proc = proc

    def wait_for(self, name):
        deadline = time.monotonic() + 30
        while not (self.scratch / name).exists():
            assert time.monotonic() < deadline and self.process.poll() is None, self.err
            time.sleep(0.02)

    def finish(self):
        self.status = self.process.wait(60)
        if (self.scratch / BUNDLE).exists():
            shutil.copyfile(self.scratch / BUNDLE, self.returned)
        return self

    out = property(lambda self: (self.scratch.parent / "out").read_text(errors="replace"))
    err = property(lambda self: (self.scratch.parent / "err").read_text(errors="replace"))
    report = property(lambda self: bundle.read_report(str(self.scratch / BUNDLE)))
    facts = property(lambda self: self.report["runner"])

    def post(self, **fields):
        ending = {"signal": -self.status} if self.status < 0 else {"exit_code": self.status}
        outcome = Outcome(node="A", **(fields or ending))
        outcome, _, self.dumps = read_back(self.job, Job(cluster=1, proc=self.proc), outcome)
        return outcome


class Node:
    def __init__(self, root):
        self.root, self.folder, self.state = root, root / "node", root / "node" / "state"
        self.store = self.state / "work/A/checkpoints/0/.crabwrap-checkpoints"
        self.state.mkdir(parents=True)
        self.policy, self.held, self.attempts = {}, [], []

    def job(self, submit="executable = job\nqueue", token="t"):
        runner = {"enabled": True, "grace": 2, **self.policy.get("runner", {})}
        return RunnerJob(
            policy=load_policy({"version": 1, **self.policy, "runner": runner}),
            description=Description(submit),
            state_dir=str(self.state),
            key="A",
            token=token,
            directory=str(self.folder),
            enforce=self.held,
        )

    def start(self, script, *arguments, ad="", machine="", env=None, files=None, proc=0, **popen):
        """A script with no #! line is a shell's, and `#!python` means this Python."""
        script = script.replace("#!python", f"#!{sys.executable} -S")
        (self.folder / "job").write_text(script if script[:2] == "#!" else f"#!/bin/sh\n{script}\n")
        if not proc:  # the other jobs of a node share its PRE
            self.prepared = self.job(token=f"t{len(self.attempts)}")
            self.lines = submit_lines(self.prepared)
        job = self.prepared
        submit = Description("\n".join(["Cluster = 1", f"Process = {proc}", *self.lines]))
        scratch = self.root / f"slot{len(self.attempts)}" / "scratch"
        scratch.mkdir(parents=True)
        for path in filter(None, map(str.strip, submit.value("transfer_input_files").split(","))):
            copy = shutil.copytree if os.path.isdir(path) else shutil.copyfile
            copy(path, scratch / os.path.basename(path))
        for name, data in (files or {}).items():
            (scratch / name).write_bytes(data)
        names = [line.split()[0] for line in self.lines if line.startswith("MY.")]
        ours = "".join(f"{name[3:]} = {submit.value(name)}\n" for name in names)
        (scratch / ".job.ad").write_text(f"{ours}ProcId = {proc}\n{ad}\n")
        (scratch / ".machine.ad").write_text(
            'Machine = "wn1"\nGLIDEIN_Site = "Here"\nCpus = 1\nMemory = 128\nDisk = 20480\n'
            + machine
        )
        self.environment = {
            "_CONDOR_SCRATCH_DIR": str(scratch),
            "_CONDOR_JOB_AD": str(scratch / ".job.ad"),
            "_CONDOR_MACHINE_AD": str(scratch / ".machine.ad"),
            **(env or {}),
        }
        command = [shutil.copy(submit.value("executable"), scratch), *arguments]
        with open(scratch.parent / "out", "wb") as out, open(scratch.parent / "err", "wb") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, **popen}
            process = subprocess.Popen(command, cwd=scratch, env=self.environment, **streams)
        returned = submit.value("MY.CrabwrapReturn").strip('"')
        self.attempts.append(Attempt(job, process, scratch, returned, proc))
        return self.attempts[-1]

    def run(self, script, *arguments, **how):
        return self.start(script, *arguments, **how).finish()

    def kept(self):
        return sorted(os.listdir(self.store)) if self.store.exists() else []


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path)
    yield node
    for attempt in node.attempts:
        attempt.process.kill()
        attempt.process.wait()


@pytest.fixture
def worker_python(monkeypatch):
    """Gives the worker just this Python, in place of those that the launcher looks for."""

    def use(path):
        usual = "/usr/bin/python3 /usr/libexec/platform-python python3"
        assert usual in runner_zipapp._LAUNCHER
        monkeypatch.setattr(
            runner_zipapp, "_LAUNCHER", runner_zipapp._LAUNCHER.replace(usual, path)
        )

    return use


@pytest.fixture
def python36(worker_python):
    pyenv = os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv")
    for path in [*glob.glob(f"{pyenv}/versions/3.6*/bin/python3"), shutil.which("python3.6")]:
        if path and subprocess.run([path, "-V"], capture_output=True).returncode == 0:
            worker_python(path)
            return os.path.realpath(path)
    pytest.skip("Python 3.6 is not installed")
