"""The gate, run by a shell as DAGMan runs it. tests/pool/test_habits.py has it under DAGMan."""

import os
import re
import shutil
import subprocess
import time

import pytest
from invoke import invoke
from offline import Offline

from crabwrap.store.bulletin import read_bulletin, write_bulletin
from crabwrap.store.folder import Folder
from crabwrap.store.node import load_node, save_node

POLICY = """version = 1
extends = "default"
poll = "10m"
[[rule]]
name = "later"
exit_codes = [9]
delay = "1h"
[[rule]]
name = "mine"
exit_codes = [8]
action = "park"
"""


class Gated(Offline):
    """Its gate calls the hooks through stand-ins, which count the calls, and can be broken."""

    def __init__(self, path, shell):
        path.mkdir()
        self.policy, self.shell = path / "policy.toml", shell
        self.policy.write_text(POLICY)
        super().__init__(path, policy=self.policy)
        self.calls, self.hook = path / "calls", path / "hook"
        self.calls.write_text("")
        self.set_hook('exec "$@"')
        gate = self.state / "gate"
        gate.write_text(re.sub(r"(?m)^(crabwrap_p\w+\(\) \{)", r"\1 ./hook", gate.read_text()))

    def set_hook(self, body):
        self.hook.write_text(f"#!/bin/sh\necho >>calls\n{body}\n")
        self.hook.chmod(0o755)

    def call(self, *words):
        """The exit code, and whether a hook was started."""
        self.calls.write_text("")
        argv = [*self.shell, *self.command(*words)[1:]]
        done = subprocess.run(argv, cwd=self.path, env={**self.env, "PATH": "/nowhere"})
        return done.returncode, bool(self.calls.read_text())

    def poll(self):
        return self.call("pre", "A")

    def settle_down(self):
        """Until the gate answers. Its note has to be newer than the state, by the disk's clock."""
        os.utime(self.state / "nodes/A.json", (time.time() - 2,) * 2)
        assert [self.poll(), self.poll()] == [(4, True), (4, False)]

    def age_the_shared_note(self, seconds=15):
        note = self.state / "waiting"
        *clocks, rest = note.read_text().split(" ", 2)
        note.write_text(" ".join([*(str(int(then) - seconds) for then in clocks), rest]))


@pytest.fixture(params=[["/bin/sh"], [shutil.which("bash"), "--posix"]], ids=["sh", "bash"])
def dag(tmp_path, request):
    return Gated(tmp_path / "bob's é $x", request.param)


def test_the_hooks_answers_come_through(dag):
    assert dag.poll() == (0, True)
    assert dag.call("post", "A", dag.run_job(9), 9) == (1, True)


def test_a_delay_needs_no_python_until_the_policy_may_have_changed(dag):
    dag.attempt(9)
    dag.settle_down()
    dag.policy.write_text(POLICY.replace('"1h"', "0"))
    dag.age_the_shared_note()
    assert dag.poll() == (0, True)
    assert not (dag.state / "nodes/A.wait").exists()


def test_while_one_hook_renews_the_shared_note_the_others_wait_a_little(dag):
    dag.attempt(9)
    dag.settle_down()
    dag.set_hook("exit 68")  # as one that has not got that far
    dag.age_the_shared_note()
    os.utime(dag.state / "waiting", (time.time() - 15,) * 2)
    assert [dag.poll(), dag.poll()] == [(4, True), (4, False)]
    dag.age_the_shared_note()
    os.utime(dag.state / "waiting", (time.time() - 30,) * 2)
    assert dag.poll() == (4, True)


def test_the_end_of_a_delay_and_a_new_dagman_reach_the_hook(dag):
    dag.attempt(9)
    dag.settle_down()
    note = dag.state / "nodes/A.wait"
    words = note.read_text().split(" ")
    assert float(words[2]) == pytest.approx(load_node(Folder(dag.state), "A").not_before, abs=1)
    for at, value in ((2, str(int(time.time()) - 2)), (0, "77.0"), (1, "another"), (2, "junk")):
        note.write_text(" ".join([*words[:at], value, *words[at + 1 :]]))
        assert dag.poll() == (4, True)


def test_a_resubmit_ends_a_parked_nodes_wait_at_once(dag):
    dag.attempt(8)
    dag.settle_down()
    with dag.inside():
        assert invoke(["resubmit", "my.dag", "--record-only"]).exit_code == 0
    assert dag.poll()[0] == 0


def test_a_node_that_the_dag_holds_back_goes_by_the_shared_note(dag):
    dag.attempt(9)
    folder = Folder(dag.state)
    save_node(folder, load_node(folder, "A").replace(not_before=None, awaits="a doubt"))
    bulletin = read_bulletin(folder)
    write_bulletin(folder, bulletin.replace(waits={"a doubt": time.time() + 600}), {})
    dag.settle_down()
    write_bulletin(folder, bulletin, {})
    dag.age_the_shared_note()
    assert dag.poll() == (0, True)


@pytest.mark.parametrize(
    "broken, said",
    [
        ("exec /moved/bin/python", "/moved/bin/python"),
        ("echo \"No module named 'crabwrap'\" >&2; exit 1", "No module named"),
        ("exit 0", "status 0"),
        ("kill -9 $$", "because its hook failed"),
    ],
)
def test_a_hook_that_cannot_run_defers_and_loses_nothing(dag, broken, said):
    assert dag.pre() == 0
    job = dag.run_job(0)
    dag.set_hook(broken)
    assert [dag.call("post", "A", job, 0)[0] for _ in range(2)] == [4, 4]
    (line,) = (dag.state / "hooks.log").read_text().splitlines()
    assert said in line and "crabwrap wrap" in line

    dag.wrap()
    assert dag.call("post", "A", job, 0)[0] == 0
    assert not list(dag.state.glob("nodes/*.trouble"))


def test_it_defers_only_for_the_policys_limit(dag):
    dag.policy.write_text(POLICY + '[limits]\ntrouble = "10m"\n')
    dag.attempt(9)
    dag.set_hook("exit 1")
    for minutes, code in ((0, 4), (9, 4), (11, 2)):
        if minutes:
            os.utime(dag.state / "nodes/A.trouble", (time.time() - 60 * minutes,) * 2)
        assert dag.poll()[0] == code


def test_with_the_gate_gone_the_hook_runs_without_it(dag):
    (dag.state / "gate").unlink()
    assert dag.poll()[0] == 0
    assert dag.call("post", "A", dag.run_job(9), 9)[0] == 1
