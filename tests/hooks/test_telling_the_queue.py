"""The hooks tell the queue once, and none waits while another does. The schedd is a stand-in."""

import subprocess
import sys
import time

import pytest
from offline import Offline

from crabwrap.attempt import pushing
from crabwrap.attempt.learning import changing
from crabwrap.core.decision import DEFER, GO_ON, RETRY
from crabwrap.loading.cache import policy_in_force
from crabwrap.store.bulletin import read_macros
from crabwrap.store.folder import Folder
from crabwrap.store.pushed import load_pushed

STAND_IN = """#!/bin/sh
echo "${{0##*/}} $*" >>'{path}/calls'
while [ -e "$0.hangs" ]; do /bin/sleep 0.1; done
[ ! -e '{path}/down' ] || {{ echo "Failed to connect to the schedd" >&2; exit 1; }}
"""
POLICY = """version = 1
extends = "default"
[breaker]
sample = 6
trial = "1h"
"""


class Dag(Offline):
    def __init__(self, path):
        (path / "b.sub").write_text("executable = b\nqueue\n")
        (path / "policy.toml").write_text(POLICY)
        nodes = "".join(f"JOB fit{n} a.sub\nJOB plot{n} b.sub\n" for n in range(40))
        super().__init__(path, nodes, str(path / "policy.toml"))
        self.folder, self.stand_ins, self.hooks = Folder(self.state), str(path / "bin"), []
        (path / "bin").mkdir()
        (path / "calls").touch()
        for name in ("condor_q", "condor_qedit"):
            (path / "bin" / name).write_text(STAND_IN.format(path=path))
            (path / "bin" / name).chmod(0o755)

    def calls(self):
        return (self.path / "calls").read_text().splitlines()

    def failed_job(self, node, host):
        assert self.pre(node) == GO_ON
        (self.path / "a.err").write_text("the database is down\n")
        return self.run_job(1, node, host)

    def fail(self, node, host):
        return self.post(self.failed_job(node, host), 1, node)

    def hung(self, program, hook, *words):
        """Runs a hook in a process of its own. Returns that, if it hangs on this program."""
        (self.path / f"bin/{program}.hangs").touch()
        before, script = len(self.calls()), f"from crabwrap.hooks.main import main; main('{hook}')"
        argv = [sys.executable, "-c", script, *self.argv(hook, *words)[1:]]
        with self.inside():
            self.hooks.append(process := subprocess.Popen(argv))
        while process.poll() is None:
            if any(call.split()[0] == program for call in self.calls()[before:]):
                return process
            time.sleep(0.02)
        return None

    def answer(self):
        for marker in self.path.glob("bin/*.hangs"):
            marker.unlink()
        return [process.wait() for process in self.hooks]

    def is_paused(self):
        return "CrabwrapTrial" in read_macros(self.folder).get("MY.CrabwrapBarred", "")


@pytest.fixture
def dag(tmp_path):
    made = Dag(tmp_path)
    yield made
    made.answer()


def post_that_pauses_and_hangs(dag):
    for node, host in ((f"fit{n}", f"wn{n}") for n in range(20)):
        if hung := dag.hung("condor_qedit", "post", node, dag.failed_job(node, host), 1):
            return hung
    pytest.fail("no POST told the queue")


def assert_others_go_on_and_the_pause_holds(dag, hung):
    calls = dag.calls()
    assert dag.attempt(0, "plot0") == GO_ON
    assert dag.fail("plot1", "wn0") == RETRY
    assert dag.pre("plot1") == GO_ON
    assert dag.pre("fit1") == dag.pre("fit2") == DEFER
    assert dag.pre("fit39") == GO_ON  # its job waits in the queue
    assert dag.is_paused() and "CrabwrapTrial" not in dag.submit_text("fit39")
    assert hung.poll() is None and dag.calls() == calls


def test_a_hung_condor_qedit_delays_no_other_hook(dag):
    hung = post_that_pauses_and_hangs(dag)
    assert_others_go_on_and_the_pause_holds(dag, hung)
    assert dag.answer()[-1] == RETRY


def test_news_that_came_while_one_hook_hung_is_pushed_by_that_hook(dag):
    post_that_pauses_and_hangs(dag)
    assert dag.attempt(0, "fit39") == GO_ON and not dag.is_paused()
    dag.answer()
    assert "CrabwrapBarred false" in dag.calls()[-1]
    assert load_pushed(dag.folder).macros == read_macros(dag.folder)


def test_a_hung_condor_q_delays_no_other_hook(dag):
    for n in range(8):
        dag.fail(f"fit{n}", f"wn{n}")
    with dag.inside(), changing(dag.folder, policy_in_force(dag.folder)[0]) as known:
        (pause,) = known.pauses.values()
        pause.next_trial = time.time() - 3600  # so a trial is due
    hung = dag.hung("condor_q", "pre", "fit0")
    assert hung
    assert_others_go_on_and_the_pause_holds(dag, hung)


def test_many_failures_on_a_barred_host_make_one_push(dag):
    jobs = {f"fit{n}": dag.failed_job(f"fit{n}", "hole") for n in range(32)}
    for n in range(32, 40):
        assert dag.attempt(0, f"fit{n}", f"wn{n}") == GO_ON
    assert {dag.post(job, 1, node) for node, job in jobs.items()} == {RETRY}
    (push,) = (call for call in dag.calls() if call.startswith("condor_qedit"))
    assert '"hole"' in push and not dag.is_paused()


def test_a_schedd_that_is_down_is_left_alone_for_a_while_and_then_told(dag, monkeypatch):
    (dag.path / "down").touch()
    assert {dag.fail(f"fit{n}", f"wn{n}") for n in range(12)} == {RETRY}
    assert len(dag.calls()) == 1 and "Failed to connect" in load_pushed(dag.folder).error

    (dag.path / "down").unlink()
    monkeypatch.setattr(pushing, "_REST_S", 0)
    dag.fail("fit12", "wn0")
    assert len(dag.calls()) == 2 and not load_pushed(dag.folder).error


@pytest.mark.parametrize("jobs, is_refused", [("[]", False), ('[{"ClusterId": 7}]', True)])
def test_a_refusal_is_told_from_finding_no_job_though_it_reads_the_same(dag, jobs, is_refused):
    failure = """echo 'Failed to set attribute "CrabwrapBarred" by constraint' >&2; exit 1"""
    (dag.path / "bin/condor_qedit").write_text(f"#!/bin/sh\n{failure}\n")
    (dag.path / "bin/condor_q").write_text(f"#!/bin/sh\necho '{jobs}'\n")
    assert {dag.fail(f"fit{n}", f"wn{n}") for n in range(8)} == {RETRY}
    assert dag.is_paused()
    assert ("The schedd refuses" in (load_pushed(dag.folder).error or "")) == is_refused


def test_jobs_that_release_1_0_barred_are_told_that_nothing_is(tmp_path):
    dag = Dag(tmp_path)
    (dag.state / "learned.inc").write_text("# {}\nMY.CrabwrapBarred = time() < 9999999999\n")
    dag.fail("fit0", "wn")
    assert any("CrabwrapBarred" in call and "false" in call for call in dag.calls())
