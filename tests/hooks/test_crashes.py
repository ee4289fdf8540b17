"""A hook that is killed, or finds damage, loses and doubles no attempt."""

import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from subprocess import run
from tempfile import TemporaryDirectory

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from offline import Offline

from crabwrap import load_policy
from crabwrap.core.outcome import Resubmit
from crabwrap.launch.leftovers import settle_leftovers
from crabwrap.launch.resubmit import record_resubmit
from crabwrap.store.folder import Folder
from crabwrap.store.learned import load_knowledge

KILLED = -signal.SIGKILL


def killed_at(step, hook):
    """Runs the hook in a child, which gets SIGKILL at its n-th sync, rename, removal or open."""
    child = os.fork()
    if child == 0:
        steps = count(1)

        def count_one():
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        def watch(frame, what, function):
            name = getattr(function, "__name__", "")
            is_write = what == "c_call" and name in ("fsync", "replace", "write", "flush")
            if is_write and not isinstance(function.__self__, (str, bytes)):
                count_one()

        def watch_removals(event, arguments):
            if event == "os.remove" and os.path.lexists(arguments[0]):  # the others change nothing
                count_one()

        sys.addaudithook(watch_removals)
        sys.setprofile(watch)
        os._exit(hook())
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def state_of(dag, node="A"):
    return json.loads((dag.state / f"nodes/{node}.json").read_text())


def jobs_in(dag):
    return [entry["outcome"]["job_id"] for entry in state_of(dag)["history"] if "outcome" in entry]


@pytest.mark.parametrize("code", [0, 1])
@pytest.mark.parametrize("settler", ["post", "pre"])
def test_post_killed_at_each_write_is_settled_once(tmp_path, code, settler):
    for step in count(1):
        (tmp_path / str(step)).mkdir()
        dag = Offline(tmp_path / str(step))
        assert dag.pre() == 0
        job = dag.run_job(code)
        ended = killed_at(step, lambda: dag.post(job, code))  # noqa: B023
        if settler == "post":
            assert dag.post(job, code) == code
        assert dag.pre() == (0 if code else 5)
        assert jobs_in(dag) == [f"{job}.0"] and state_of(dag)["retries"] == code
        if ended != KILLED:
            break
    assert step > 5


def test_pre_killed_at_each_write_makes_no_attempt(tmp_path):
    dag = Offline(tmp_path)
    step = next(step for step in count(1) if killed_at(step, dag.pre) != KILLED)
    assert step > 5 and dag.attempt(1) == 1 and len(jobs_in(dag)) == 1


@pytest.mark.parametrize(
    "damage", ["", '{"version": 1, "node"', '{"version": 1, "node": "A", "history": 3}']
)
def test_a_damaged_file_is_set_aside_and_reported(project, damage):
    dag = Offline(project.path)
    assert dag.pre() == 0
    job = dag.run_job(1)
    for name in ("nodes/A.json", "learned.json", "learned.macros", "policy.json"):
        (dag.state / name).write_text(damage)
    assert dag.post(job, 1) == 1 and dag.attempt(0) == 0
    assert next(dag.state.glob("damaged/A.json.*")).read_text() == damage
    assert "A.json" in project.status()["warnings"][0]


def test_our_own_failure_defers_for_a_bounded_time(tmp_path):
    dag = Offline(tmp_path)
    assert dag.pre() == 0
    job = dag.run_job(0)
    (dag.state / "nodes/.A.json.new").mkdir()
    assert [dag.post(job, 0), dag.post(job, 0)] == [4, 4]
    os.utime(dag.state / "nodes/A.trouble", (1, 1))
    assert dag.post(job, 0) == 2
    assert "Is a directory" in (dag.state / "hooks.log").read_text()
    (dag.state / "nodes/.A.json.new").rmdir()
    assert dag.pre() == 5  # the success is still there for the next run to find


def test_state_from_a_later_release_is_left_whole(tmp_path):
    dag = Offline(tmp_path)
    (dag.state / "nodes/A.json").write_text('{"version": 99}')
    assert dag.pre() == 4 and state_of(dag) == {"version": 99}


def test_twenty_hooks_at_once_lose_nothing_that_was_learned(tmp_path):
    names = [f"n{n}" for n in range(20)]
    dag = Offline(tmp_path, "".join(f"JOB {name} a.sub\n" for name in names))
    assert not any(map(dag.pre, names))
    posts = [
        dag.argv("post", name, dag.run_job(n % 2, name), n % 2) for n, name in enumerate(names)
    ]
    env = {**dag.env, "PATH": ""}
    with ThreadPoolExecutor(20) as threads:
        codes = threads.map(lambda argv: run(argv, cwd=tmp_path, env=env).returncode, posts)
    assert list(codes) == [0, 1] * 10
    place = load_knowledge(Folder(dag.state), load_policy()).places["host"]["wn-a"]
    assert (place.runs, place.failures) == (20, 10)


class Hooks(RuleBasedStateMachine):
    """Calls the hooks in the orders that a pool was seen to, with kills at any write."""

    kills = st.none() | st.integers(1, 12)

    def __init__(self):
        super().__init__()
        self.folder = TemporaryDirectory()
        self.edit(3)
        self.dag = Offline(self.folder.name, policy=f"{self.folder.name}/policy.toml")
        self.next, self.ran, self.verdicts = "pre", [], {}

    def teardown(self):
        self.folder.cleanup()

    def call(self, hook, kill):
        return killed_at(kill, hook) if kill else hook()

    @rule(retries=st.integers(-1, 6))
    def edit(self, retries):
        if retries >= 0 or hasattr(self, "dag"):
            with open(f"{self.folder.name}/policy.toml", "w") as file:
                file.write(f'version = 1\n[[rule]]\nname = "r"\nmax_retries = {retries}\n')

    @precondition(lambda self: self.next in ("pre", "job"))
    @rule(kill=kills)
    def pre(self, kill):
        code = self.call(self.dag.pre, kill)
        self.next = {0: "job", 2: "end", 5: "end", KILLED: "pre"}[code]
        has_succeeded = bool(self.ran) and self.ran[-1][1] == 0
        assert code == KILLED or (code == 5) == has_succeeded
        assert code == KILLED or len(jobs_in(self.dag)) == len(self.ran)

    @precondition(lambda self: self.next == "job")
    @rule(code=st.sampled_from([1, 1, 1, 2, 0]))
    def job(self, code):
        self.ran.append((self.dag.run_job(code), code))
        self.next = "post"

    @precondition(lambda self: self.next == "post")
    @rule(kill=kills, is_heard=st.booleans(), only_the_hook_dies=st.booleans())
    def post(self, kill, is_heard, only_the_hook_dies):
        job, returned = self.ran[-1]
        code = self.call(lambda: self.dag.post(job, returned), kill)
        if code == KILLED:
            self.next = "pre" if only_the_hook_dies else "post"
            return
        assert self.verdicts.setdefault(job, code) == code and (code == 0) == (returned == 0)
        if is_heard:
            self.next = "pre" if code == 1 else "end"

    @precondition(lambda self: self.ran)
    @rule(kill=kills)
    def resubmit(self, kill):
        """The run ends wherever it is, and a person starts the next."""
        folder = Folder(self.dag.state)

        def command():
            with self.dag.inside():
                settle_leftovers(folder)
                if state_of(self.dag)["state"] == "failed":
                    record_resubmit(folder, ["A"], Resubmit(node=""))
            return 0

        if self.call(command, kill) == KILLED:
            command()
        (self.dag.path / "my.crab.dag.rescue001").touch()
        self.dag.new_dagman()
        self.next = "pre"

    @invariant()
    def no_attempt_is_lost_or_doubled(self):
        if self.ran:
            ran, state = [f"{job}.0" for job, _ in self.ran], state_of(self.dag)
            assert jobs_in(self.dag) == (ran if len(jobs_in(self.dag)) == len(ran) else ran[:-1])
            assert state["resubmits"] == len([e for e in state["history"] if "resubmit" in e])


TestHooks = Hooks.TestCase
TestHooks.settings = settings(max_examples=40, stateful_step_count=30)
