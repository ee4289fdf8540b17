"""State belongs to one folder and one run: people copy the first, and discard the second."""

import os

import pytest
from offline import Offline

from crabwrap.analysis.dagman import dagman_of
from crabwrap.store.paths import Paths

pytestmark = pytest.mark.pool

NO_RETRY = 'version = 1\n[[rule]]\nname = "other"\nmax_retries = 0\n'


def fail_in_mon(project):
    """Each job writes its word to its .out file. Those of B and I fail until the word is `new`."""
    project.job("mon/a", 'echo "$1"; [ "$1" = new ] || [ "$NODE" = A ]', "arguments = $(word)")
    project.dag('JOB I a.sub\nVARS I word="old"', "mon/inner.dag")
    nodes = 'JOB A a.sub\nJOB B a.sub\nVARS ALL_NODES word="old"\nSUBDAG EXTERNAL S inner.dag'
    project.dag(nodes, "mon/my.dag")
    project.write("mon/policy.toml", NO_RETRY)
    project.crabwrap("submit", "my.dag", "--policy", "policy.toml", "--wait", cwd="mon", code=1)


def say_new(project, folder):
    for path in (project.path / folder / name for name in ("my.dag", "inner.dag")):
        path.write_text(path.read_text().replace('"old"', '"new"'))


def words(project, folder):
    return [(project.path / folder / f"{node}.out").read_text().strip() for node in "ABI"]


def date_at_the_last_submit(project, rescue):
    began = dagman_of(Paths.of(str(project.path / "my.dag")), ask=False).submitted
    os.utime(project.path / f"my.crab.dag.{rescue}", (began + 0.2, began + 0.2))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "hooks.log")
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize("how", ["cp -a", pytest.param("mv", marks=pytest.mark.thorough)])
def test_a_copy_is_resubmitted_in_its_own_folder(project, how):
    fail_in_mon(project)
    project.run(*how.split(), "mon", "tue")
    before = contents(project.path / "mon")
    say_new(project, "tue")
    project.write("tue/policy.toml", NO_RETRY.replace("0", "1"))
    assert project.status("tue/my.dag")["subdags"]["S"]["dag"] == f"{project.path}/tue/inner.dag"
    project.crabwrap("hosts", "tue/my.dag", "--ban", "nowhere.example.org")

    project.crabwrap("resubmit", "my.dag", "--wait", cwd="tue")
    assert words(project, "tue") == ["old", "new", "new"]
    assert contents(project.path / "mon") == before
    assert len({decision["policy"] for decision in project.decisions("B", "tue/my.dag")}) == 2


@pytest.mark.parametrize("copy", ["cp -a mon tue", "mkdir tue; cp mon/*.* tue || true"])
def test_a_copy_of_the_wrapped_file_leaves_the_original_alone(project, copy):
    project.job("mon/a", "exit 1")
    project.dag("JOB A a.sub\nRETRY A 0", "mon/my.dag")
    project.crabwrap("submit", "my.dag", "--wait", cwd="mon", code=1)
    project.run("bash", "-c", copy)
    before = contents(project.path / "mon")
    project.run("condor_submit_dag", "-update_submit", "my.crab.dag", cwd="tue")
    assert project.finish("tue/my.crab.dag") == 1
    assert contents(project.path / "mon") == before and len(project.runs()) == 1
    assert "wrapped in another folder" in project.hooks_log()


@pytest.mark.parametrize(
    "deleted", [pytest.param("*.rescue*", marks=pytest.mark.thorough), "*.crab.dag*"]
)
def test_with_its_rescue_file_deleted_a_dag_starts_over(project, deleted):
    fail_in_mon(project)
    project.crabwrap("resubmit", "my.dag", "--record-only", cwd="mon")
    say_new(project, "mon")
    for path in [*project.path.glob(f"mon/{deleted}"), *project.path.glob("mon/*.out")]:
        if path.name.count(".") == 1 or path.match(deleted):
            path.unlink(missing_ok=True)
    assert "-force" in project.crabwrap("resubmit", "my.dag", cwd="mon", code=2).stderr
    assert "starts over" in project.crabwrap("submit", "my.dag", "--wait", cwd="mon").stderr
    assert words(project, "mon") == ["new"] * 3


def test_a_rescue_file_that_was_deleted_by_mistake_can_be_done_without(project):
    project.job("a", '[ "$NODE" = A ] || [ "$N" = 3 ]')
    project.dag("JOB A a.sub\nJOB B a.sub\nRETRY B 0")
    project.submit(code=1)
    project.submit(code=1)
    (project.path / "my.crab.dag.rescue002").unlink()
    # As when a script starts the second run in the very second that the first one ended.
    date_at_the_last_submit(project, "rescue001")
    cure = project.submit(code=2).stderr.rpartition("after: ")[2]
    project.run("bash", "-c", cure)
    project.submit()
    assert [len(project.runs(node)) for node in "AB"] == [1, 3]


def test_a_noop_node_that_failed_is_never_a_success(project):
    """Only the rescue file tells of it, and that can be written at once, or replaced by hand."""
    project.job("a")
    project.script("pre", "test -e mended")
    project.dag("JOB A a.sub NOOP\nSCRIPT PRE A pre\nABORT-DAG-ON A 1")
    project.submit(code=1)
    date_at_the_last_submit(project, "rescue001")
    assert project.node("A")["state"] == "failed"

    project.write("my.crab.dag.rescue001", "")
    assert project.status()["state"] != "succeeded"
    project.write("mended", "")
    project.crabwrap("resubmit", "my.dag", "--wait")
    assert project.finish() == 0 and project.node("A")["state"] == "succeeded"


def test_a_link_that_is_pointed_at_the_copy_leads_there(project):
    project.job("mon/a", 'echo "$1"; [ "$1" = new ]', "arguments = $(word)")
    project.dag('JOB A a.sub\nVARS A word="old"\nRETRY A 0', "mon/my.dag")
    project.run("ln", "-s", "mon", "current")
    project.crabwrap("submit", project.path / "current/my.dag", "--wait", cwd="current", code=1)
    project.run("bash", "-c", "cp -a mon tue; ln -sfn tue current; sed -i s/old/new/ tue/my.dag")
    project.crabwrap("resubmit", "my.dag", "--wait", cwd="tue")
    assert [(project.path / day / "A.out").read_text() for day in ("mon", "tue")] == [
        "old\n",
        "new\n",
    ]


def test_a_copy_keeps_its_last_good_policy(project):
    Offline(project.write("mon/p.toml", NO_RETRY).parent, policy=project.path / "mon/p.toml")
    project.run("cp", "-a", "mon", "tue")
    project.write("tue/p.toml", "version =")
    assert "tue/p.toml" in project.status("tue/my.dag")["warnings"][0]


def test_a_hand_wired_copy_that_names_the_originals_state_is_refused(project):
    pre, post = project.run("which", "crabwrap-pre", "crabwrap-post").stdout.split()
    options = f"--state {project.path}/mon/state --node $NODE"
    project.job("mon/a", "exit 1")
    scripts = f"SCRIPT PRE A {pre} {options}\nSCRIPT POST A {post} {options}"
    project.dag(f"JOB A a.sub\n{scripts} --job $JOBID --return $RETURN", "mon/my.dag")
    project.crabwrap("submit", "my.dag", "--wait", cwd="mon", code=1)
    project.run("cp", "-a", "mon", "tue")
    for command in ("submit", "resubmit"):
        assert "--state" in project.crabwrap(command, "my.dag", cwd="tue", code=2).stderr


@pytest.mark.parametrize(
    "top, discard",
    [
        ("SUBDAG EXTERNAL S inner.dag", "rm my.crab.dag.rescue001"),
        ("INCLUDE inner.dag\nFINAL F a.sub", "rm *.rescue001 *.out"),
        ("INCLUDE inner.dag", "sed -i /STARTING.UP/d *.dagman.out; rm *.rescue001"),
    ],
    ids=["only sub-DAGs", "a FINAL node hides the failure", "a long dagman.out"],
)
def test_a_discarded_run_is_noticed(project, top, discard):
    project.job("a", '[ "$NODE" != B ] || [ "$N" = 2 ]')
    project.dag("JOB A a.sub\nJOB B a.sub\nRETRY B 0", "inner.dag")
    project.dag(top)
    project.submit(code=1)
    project.run("bash", "-c", discard)
    assert "-force" in project.crabwrap("resubmit", "my.dag", "--record-only", code=2).stderr
    project.submit()
    assert len(project.runs("A")) == 2
