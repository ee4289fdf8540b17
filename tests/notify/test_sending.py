"""What the watcher sends at a look. tests/pool/test_notices.py shows when it looks."""

import math
import os
import time

import pytest
from offline import Offline, event, exited
from told import COMMAND, notices

from crabwrap import settle
from crabwrap.analysis.status import status_of
from crabwrap.core.outcome import Resubmit
from crabwrap.hooks import summon
from crabwrap.launch.resubmit import record_resubmit
from crabwrap.launch.watching import note_end
from crabwrap.notify.sending import Outbox
from crabwrap.store.folder import Folder
from crabwrap.store.notices import load_watcher_job, save_watcher_job
from crabwrap.store.paths import locate

PARK = {"name": "park", "exit_codes": [9], "action": "park"}


class Watched(Offline):
    def __init__(self, project, monkeypatch, nodes=3, **notify):
        monkeypatch.setattr(summon, "_start", lambda *_: None)
        lines = "".join(f"JOB n{i} a.sub\n" for i in range(nodes))
        super().__init__(project.path, lines, self.policy(**notify))
        self.project, self.monkeypatch, self.ahead_s = project, monkeypatch, 0
        self.log_dagman(event(0, self.dagman, "Job submitted from host: <127.0.0.1:9618>"))

    def policy(self, **notify):
        return {"rule": [PARK], "notify": {"command": COMMAND, **notify}}

    def log_dagman(self, text):
        with open(self.path / "my.crab.dag.dagman.log", "a") as file:
            file.write(text)

    def look(self, later_s=100):
        """The notices that a look sends, with another look some time later."""
        before, real = len(notices(self.project)), time.time
        for step in (0, later_s):
            self.ahead_s += step
            with self.monkeypatch.context() as patched:
                patched.setattr(time, "time", lambda: real() + self.ahead_s)
                status = status_of(locate(self.path / "my.dag"), ask=False)
                self.next_notice = Outbox.after(status, has_asked=False).send_due()
        return [(n["event"], n["count"]) for n in notices(self.project)[before:]]

    def warnings(self):
        return " ".join(status_of(locate(self.path / "my.dag"), ask=False).warnings)


@pytest.fixture
def watched(project, monkeypatch):
    monkeypatch.chdir("/")  # as a watcher does, so that its commands work from anywhere
    return lambda **options: Watched(project, monkeypatch, **options)


def test_many_parked_nodes_make_one_notice_with_twenty_names(watched, project):
    dag = watched(nodes=30)
    for n in range(30):
        dag.attempt(9, f"n{n}")
    assert dag.look() == [("parked", 30)] and dag.look(7200) == []
    (notice,) = notices(project)
    assert len(notice["nodes"]) == 20 and len(notice["text"].splitlines()) < 10


def test_a_hook_that_runs_twice_sends_once(watched):
    dag = watched(every=0)
    assert dag.pre("n0") == 0
    job = dag.run_job(1, "n0")
    dag.post(job, 1, "n0")
    assert dag.look() == [("failed", 1)]
    dag.post(job, 1, "n0")
    assert dag.look() == []


def test_what_every_held_back_comes_before_the_end(watched):
    dag = watched()
    dag.attempt(9, "n0")
    assert dag.look() == [("parked", 1)]
    dag.attempt(9, "n1")
    assert dag.look() == []
    dag.log_dagman(exited(dag.dagman, 1))
    assert dag.look(0) == [("parked", 1), ("ended", 3)] and dag.look() == []


def test_each_end_is_told_as_it_was_though_the_next_run_has_begun(watched, project):
    dag = watched(nodes=1, on=["ended"])
    paths = locate(dag.path / "my.dag")
    assert dag.look() == []
    for cluster, code in ((dag.dagman, 1), (77, 0)):
        save_watcher_job(paths.folder, load_watcher_job(paths.folder).replace(dagman=cluster))
        if not code:
            dag.attempt(0, "n0")
        dag.log_dagman(exited(cluster, code))
        note_end(paths)
        dag.log_dagman(event(0, 77 + (not code), "Job submitted from host: <127.0.0.1:1>"))
    assert dag.look() == [("ended", 1), ("ended", 0)] and dag.look() == []
    assert notices(project)[1]["text"].startswith("my.dag has succeeded, with 1 of 1 node done.")


def test_an_end_is_tried_again_a_few_times(watched, project):
    dag = watched(command=[*COMMAND[:2], f"[ -e up ] || exit 7; {COMMAND[2]}"])
    dag.log_dagman(exited(dag.dagman, 1))
    assert dag.look(0) == [] and dag.next_notice < math.inf
    assert dag.look(60) == [] and dag.look(300) == [] and dag.next_notice == math.inf
    project.write("up", "")
    assert dag.look(900) == [("ended", 3)]


def test_a_notice_speaks_of_its_own_nodes_and_says_what_has_passed(watched, project):
    dag = watched()
    for name in ("n0", "n1"):
        dag.attempt(9, name)
        assert dag.look(7200) == [("parked", 1)]
    assert f"crabwrap explain {dag.path}/my.dag n1" in notices(project)[1]["text"]
    dag.attempt(9, "n2")
    assert dag.look() == []
    record_resubmit(Folder(dag.state), ["n0", "n1", "n2"], Resubmit(node=""))
    assert dag.look(7200) == [("parked", 1)]
    assert notices(project)[2]["text"].startswith("my.dag: 1 node had parked, but that has passed.")


def test_only_the_chosen_events_are_told(watched):
    dag = watched(on=[" Ended"])
    dag.attempt(9, "n0")
    assert dag.look() == []
    dag.log_dagman(exited(dag.dagman, 1))
    assert dag.look() == [("ended", 3)]


def test_status_says_that_a_command_failed_and_its_notice_comes_later(watched, project):
    dag = watched(command=[*COMMAND[:2], f"[ -e up ] || exit 7; {COMMAND[2]}"])
    dag.attempt(9, "n0")
    assert dag.look() == []
    assert "A notice by command failed" in dag.warnings() and "exited 7" in dag.warnings()
    project.write("up", "")
    assert dag.look(30) == [] and dag.look(60) == [("parked", 1)] and not dag.warnings()


def test_a_damaged_ledger_costs_one_repeat(watched):
    dag = watched()
    dag.attempt(9, "n0")
    assert dag.look()
    (dag.state / "notices.json").write_text('{"version": 1, "channels": {"command": {"held": 3}}}')
    assert dag.look() == [("parked", 1)] and dag.look() == []


def test_a_program_with_hooks_of_its_own_and_no_pool_is_told_too(project):
    command = [*COMMAND[:2], f"cd {project.path}; {COMMAND[2]}"]
    policy = {"rule": [PARK], "notify": {"command": command}}
    for name in "AB":
        settle(project.path / "state", {"node": name, "exit_code": 9}, policy)
    (notice,) = project.until(lambda: notices(project))
    assert notice["event"] == "parked" and "A" in notice["nodes"]


def test_a_poll_is_no_news_to_the_watcher(watched):
    dag = watched()
    dag.attempt(9, "n0")
    assert dag.pre("n0") == 4
    os.utime(dag.state / "nodes", (0, 0))
    assert dag.pre("n0") == 4 and (dag.state / "nodes").stat().st_mtime == 0
