"""Nodes of several jobs, with HTCondor's own reading of the submit text that PRE writes."""

import json
import subprocess

import classad2
import htcondor2
import pytest
from analysis.made import as_text, crabwrap
from offline import Offline, event, exited, started

from crabwrap.condor.siblings import SETTING, skipping
from crabwrap.condor.submit import Description
from crabwrap.core.causes import FOR_NEW_REQUEST, FROM_HOLD
from crabwrap.testing import exited as failure
from crabwrap.testing import succeeded

SUBMIT = """executable = a
arguments = $(name)
output = out.$(Process)
request_memory = 128
{}
queue name from list
"""
ALL = [0, 1, 2, 3]


class Several(Offline):
    def __init__(self, path, lines="", dag="", policy="default"):
        for name in ("a", "list", "pre", "out.0"):
            (path / name).write_text("w\nx\ny\nz\n")
        (path / "pre").write_text('#!/bin/sh\necho "$@" >>notes; exit ${1:-0}\n')
        (path / "pre").chmod(0o755)
        super().__init__(path, f"JOB A a.sub\n{dag}\n", policy, SUBMIT.format(lines))

    def submit(self, ends):
        """Logs the jobs. `ends` has an exit code or a remove reason for those that fail."""
        self.cluster += 1
        with self.inside():
            submit = htcondor2.Submit(self.submit_text())
        self.ran, logged = [], []
        for proc, item in enumerate((self.path / "list").read_text().splitlines()):
            submit["name"], submit["Process"] = item, str(proc)
            notes = ("    DAG Node: A", f"    {submit.expand('submit_event_user_notes')}")
            self.append(event(0, self.cluster, "Job submitted from host: <h:1>", *notes, proc=proc))
            is_noop = submit.expand("noop_job") if "noop_job" in submit else "false"
            if classad2.ClassAd(f"[ProcId = {proc}; Noop = {is_noop}]").eval("Noop") is True:
                events = exited(self.cluster, 0)
            else:
                self.ran.append(proc)
                events = started(self.cluster) + self._end(proc, ends.get(proc, 0))
            logged.append(events.replace(".000.000)", f".{proc:03}.000)"))
        self.append("".join(logged))

    def _end(self, proc, end):
        if isinstance(end, int):
            return exited(self.cluster, end).replace("  5  ", f" {90 - proc}  ")
        words = ("\tJob has gone over memory limit.", "\tCode 34 Subcode 102")
        held = event(12, self.cluster, "Job was held.", *words) * (end == FROM_HOLD)
        return held + event(9, self.cluster, "Job was aborted.", f"\t{end}")

    def go(self, ends=None):
        """One attempt. Returns the jobs that ran, and POST's exit code."""
        assert self.pre() == 0
        self.submit(ends or {})
        first = next(iter((ends or {}).values()), 0)
        return self.ran, self.post(self.cluster, -1002 if isinstance(first, str) else first)

    @property
    def last(self):
        return json.loads((self.state / "nodes/A.json").read_text())["history"][-1]

    def edit(self, name, old, new):
        (self.path / name).write_text((self.path / name).read_text().replace(old, new))


def test_each_attempt_runs_what_is_left_whatever_the_cause(tmp_path):
    dag = Several(tmp_path)
    assert dag.go({1: FROM_HOLD, 2: 7, 3: FROM_HOLD}) == (ALL, 1)
    assert dag.go({2: 7}) == ([1, 2, 3], 1)
    assert "Only job 2 has to run again: 3 others finished." in dag.last["decision"]["reason"]
    assert dag.go() == ([2], 0)
    # The job that ran speaks for the node, with the use of the largest.
    outcome = dag.last["outcome"]
    assert (outcome["job_id"][-2:], outcome["host"], outcome["memory_used_mb"]) == (
        ".2",
        "wn-a",
        90,
    )


def test_a_job_that_dagman_removed_has_not_finished(tmp_path):
    dag = Several(tmp_path)
    assert dag.go({1: 7, 3: "Node Error: DAG node A (2.1.0) failed with signal 0."}) == (ALL, 1)
    assert dag.go() == ([1, 3], 0)


@pytest.mark.parametrize(
    ("name", "old", "new", "again"),
    [
        ("a.sub", "$(name)", "--fast $(name)", ALL),
        ("a", "w", "mended", ALL),
        ("a.sub", "= 128", "= 512", [2]),
        ("list", "y", "mended", [2]),
        ("list", "z\n", "z\nnew\n", [2, 4]),
    ],
)
def test_an_edit_runs_those_again_that_it_bears_on(tmp_path, name, old, new, again):
    dag = Several(tmp_path)
    dag.go({2: FROM_HOLD})
    dag.edit(name, old, new)
    assert dag.go() == (again, 0)


@pytest.mark.parametrize(
    ("inputs", "edited", "again"),
    [
        ("in.$(name)", "in.y", [2]),
        ("in.$(name)", "in.x", ALL),
        ("r$(Process)/../common", "common", ALL),
        ("r$(Process)", "r1/data", ALL),
        ("r$(Process)", "r2/data", [2]),
        ("", "my.dag.crabwrap/undone", ALL),
    ],
)
def test_a_finished_jobs_own_input_counts(tmp_path, inputs, edited, again):
    for proc, item in enumerate("wxyz"):
        (tmp_path / f"r{proc}").mkdir()
        for name in (f"in.{item}", f"r{proc}/data", "common"):
            (tmp_path / name).write_text("old")
    dag = Several(tmp_path, f"transfer_input_files = {inputs}")
    dag.go({2: FROM_HOLD})
    (tmp_path / edited).write_text("newer")
    assert dag.go() == (again, 0)


def test_a_hold_does_not_hide_a_later_exit_code(tmp_path):
    (tmp_path / "own").mkdir()
    assert Several(tmp_path, dag="ABORT-DAG-ON A 7").go({0: FROM_HOLD, 1: 7}) == (ALL, 3)
    dag = Several(tmp_path / "own", dag="SCRIPT POST A pre 1 $RETURN")
    dag.go({0: FROM_HOLD, 1: 7})
    assert (dag.path / "notes").read_text() == "1 7\n"


def test_all_run_again_once_their_results_are_cleared_away(tmp_path):
    dag = Several(tmp_path)
    dag.go({2: FROM_HOLD})
    (tmp_path / "out.0").unlink()
    assert dag.go() == (ALL, 0)
    assert "A runs all its jobs again" in (dag.state / "hooks.log").read_text()


def test_an_item_that_moves_under_a_skipped_job_is_no_success(tmp_path):
    dag = Several(tmp_path, dag="SCRIPT POST A pre")
    dag.go({2: FROM_HOLD})
    dag.edit("list", "w\nx\ny", "y\nx\nw")
    assert dag.go() == ([2], 1)
    assert dag.last["decision"]["free"] == "blameless" and not (tmp_path / "notes").exists()
    assert dag.go() == ([0, 1, 3], 0)


def test_a_node_whose_bad_item_is_taken_out_succeeds(tmp_path):
    dag = Several(tmp_path)
    dag.go({3: FROM_HOLD})
    dag.edit("list", "z\n", "")
    assert dag.go() == ([], 0)
    assert "host" not in dag.last["outcome"] and dag.last["outcome"]["memory_used_mb"] == 90


@pytest.mark.parametrize(
    ("lines", "own", "end", "again"),
    [
        ("error = err.$(Cluster)", "", FROM_HOLD, [2]),
        ("stem = e.$(Cluster)\nerror = $(stem)", "", FROM_HOLD, [2]),
        ("error = err.$(Cluster)", "SCRIPT POST A pre 0 $JOBID", FROM_HOLD, ALL),
        ("id = $(ClusterId)\nenvironment = ID=$(id)", "", FROM_HOLD, ALL),
        ("noop_job = false\nnoop_job_exit_code = 3", "", FROM_HOLD, ALL),
        ("if true\nnice = 1\nendif", "", FROM_HOLD, [2]),
        ("", "SCRIPT PRE A pre", FROM_HOLD, [2]),
        ("", "SCRIPT PRE A pre", 7, ALL),
    ],
)
def test_what_keeps_attempts_from_adding_up_runs_them_all(tmp_path, lines, own, end, again):
    dag = Several(tmp_path, lines, own)
    assert dag.go({2: end}) == (ALL, 1)
    assert ("All its jobs have to run again" in dag.last["decision"]["reason"]) == (again == ALL)
    assert dag.go() == (again, 0)
    if "PRE" in own:
        assert (tmp_path / "notes").read_text().count("\n") == 1 + (again == ALL)


def test_after_its_own_post_has_failed_the_node_all_run_again(tmp_path):
    dag = Several(tmp_path, dag="SCRIPT POST A pre 1")
    assert [dag.go(ends) for ends in ({2: FROM_HOLD}, {}, {2: 7})] == [(ALL, 1), ([2], 1), (ALL, 1)]


def test_its_own_noop_jobs_stay_so(tmp_path):
    dag = Several(tmp_path, "noop_job = $(Process) == 4")
    dag.go({2: FROM_HOLD})
    dag.edit("list", "z\n", "z\nnot this\n")
    assert dag.go() == ([2], 0)


def test_a_skipped_job_needs_no_new_report_and_one_without_any_has_not_finished(tmp_path):
    policy = {"extends": "default", "report": {"path": "report.$(Process)", "required": True}}
    dag = Several(tmp_path, policy=policy)
    for reporting, ran, code in (([0, 3], ALL, 1), ([1, 2], [1, 2], 0)):
        assert dag.pre() == 0
        for proc in reporting:
            (tmp_path / f"report.{proc}").write_text('{"exitCode": 0}')
        dag.submit({})
        assert (dag.ran, dag.post(dag.cluster, 0)) == (ran, code)


def test_the_next_pre_finds_the_finished_jobs_if_post_never_ran(tmp_path):
    dag = Several(tmp_path)
    assert dag.pre() == 0
    dag.submit({2: FROM_HOLD})
    assert dag.go() == ([2], 0)


def test_nothing_is_skipped_when_the_dag_starts_over(tmp_path):
    dag = Several(tmp_path)
    dag.go({2: FROM_HOLD})
    dag.new_dagman()
    assert dag.go() == (ALL, 0)


@pytest.mark.parametrize("done", [range(0, 20_000, 2), set(range(20_000)) - {7, 19_000}, [0]])
def test_thousands_of_jobs_make_a_small_flat_expression(done):
    done = set(done)
    expression = next(skipping(Description("queue"), done)).partition(" = ")[2]
    assert len(expression) < (20_100 if len(done) == 10_000 else 60)
    ad = classad2.ClassAd({"Skip": classad2.ExprTree(expression)})
    for proc in (0, 1, 7, 8, 19_000, 19_998, 19_999, 20_000):
        ad["ProcId"] = proc
        assert ad.eval("Skip") is (proc in done)


def test_the_advice_sees_the_jobs_that_finished_beside_a_failure():
    facts = {"memory_mb": 8192, "memory_used_mb": 900, "wall_s": 3600}
    past = [succeeded(node=f"fit_{n}", **facts) for n in range(20)]
    past.append(failure(1, node="fit_20", finished_jobs={"use": {"memory_used_mb": 3072}}, **facts))
    assert "request_memory = 3584MB" in crabwrap("tune", "-", stdin=as_text(past)).stdout


ABORTED = "Node Error: DAG node A ({}.2.0) got ULOG_JOB_ABORTED event."


@pytest.mark.parametrize(
    ("lines", "end", "reason", "is_passed_on"),
    [
        ("", FROM_HOLD, ABORTED, False),
        ("", FROM_HOLD, "DAG Abort: the whole DAG goes.", True),
        ("", FROM_HOLD, ABORTED.replace("{}", "99"), True),
        ("", 7, "Node Error: DAG node A ({}.2.0) failed with signal 0.", True),
        ("", "via condor_rm (by user bob)", ABORTED, True),
        ("", FOR_NEW_REQUEST, ABORTED, True),
        ("environment = ID=$(Cluster)", FROM_HOLD, ABORTED, True),
    ],
)
def test_the_filter_declines_only_what_we_caused(tmp_path, lines, end, reason, is_passed_on):
    dag = Several(tmp_path, lines)
    assert dag.pre() == 0
    dag.submit({2: end})
    out, programs = tmp_path / "out", tmp_path / "bin"
    out.write_text(f"12/29/26 23:18:30 Default node log file is: <{dag.log}>\n")
    programs.mkdir()
    for name, body in (
        ("condor_config_val", f'echo "${{{SETTING}:-site_rm}}"'),
        ("site_rm", 'printf "%s\\n" "$@"'),
    ):
        (programs / name).write_text(f"#!/bin/sh\n{body}\n")
        (programs / name).chmod(0o755)
    line = (tmp_path / "my.crab.dag").read_text().splitlines()[1]
    name, _, path = line.removeprefix("ENV SET ").partition("=")
    words = [str(dag.cluster), "-const", "DAGManJobId==1", "-reason", reason.format(dag.cluster)]
    env = {"PATH": str(programs), "_CONDOR_DAGMAN_LOG": str(out), name: path}
    done = subprocess.run([path, *words], env=env, capture_output=True, text=True, check=True)
    assert (done.stdout.splitlines(), done.stderr) == (words * is_passed_on, "")


def test_no_filter_is_named_over_a_users_own_or_by_a_path_that_htcondor_would_change(
    tmp_path, monkeypatch
):
    def has_filter(name, queue="queue 2"):
        (tmp_path / name).mkdir()
        Offline(tmp_path / name, submit=f"executable = a\n{queue}\n")
        return SETTING in (tmp_path / name / "my.crab.dag").read_text()

    assert has_filter("several") and not has_filter("one", "queue") and not has_filter("a;b")
    monkeypatch.setenv(SETTING, "/opt/rm")
    assert not has_filter("own")
