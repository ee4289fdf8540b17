"""What a person does to a plain DAG has the same effect on a wrapped one, or names the cure."""

import shutil
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.pool

CHAIN = "JOB A a.sub\nJOB B a.sub\nJOB C a.sub\nPARENT A CHILD B\nPARENT B CHILD C\nRETRY B 0"
INNER = "SUBDAG EXTERNAL S inner.dag"
B_FAILS_ONCE = '[ "$NODE" != B ] || [ "$N" != 1 ]'


def ran(project):
    return "".join(sorted(run.node for run in project.runs()))


def type_what_it_says(project, screen, start):
    line = next(line.strip() for line in screen.splitlines() if line.strip().startswith(start))
    return project.run("bash", "-c", line)


def test_submit_says_that_it_goes_on_and_a_node_can_be_taken_out_or_undone(project):
    project.job("a", '[ "$NODE" != B ] || [ "$N" = 3 ]')
    project.dag(f"{CHAIN}\nJOB Extra a.sub")
    assert "goes on" not in project.submit("-maxidle", "5", code=1).stderr
    assert "-MaxIdle 5" in (project.path / "my.crab.dag.condor.sub").read_text()

    assert "Usage" not in project.submit("-bogus", code=2).stderr
    assert "submits nothing" in project.submit("-version", code=2).stderr

    project.run("sed", "-i", "s/^DONE A$/DONE C/", "my.crab.dag.rescue001")
    said = project.submit(code=1).stderr
    assert "goes on from its last run, and keeps 2 finished nodes" in said and "-force" in said

    project.dag(CHAIN)
    project.crabwrap("resubmit", "my.dag", "--wait")
    assert ran(project) == "AABBBExtra"


@pytest.mark.parametrize(
    "name, dag, flags",
    [
        pytest.param("my.dag.halt", f"{CHAIN}\nFINAL F a.sub NOOP", [], marks=pytest.mark.main_job),
        ("my.crab.dag.halt", f"{INNER}\nJOB C a.sub\nPARENT S CHILD C", []),
        ("my.dag.halt", f"{INNER}\nSUBDAG EXTERNAL T last.dag\nPARENT S CHILD T", []),
        ("my.dag.halt", "JOB A a.sub\nJOB B a.sub\nJOB C a.sub", ["-maxjobs", "1"]),
    ],
    ids=["a chain", "the other name", "only sub-DAGs", "throttled"],
)
def test_a_halt_file_halts(project, name, dag, flags):
    project.job("a", "await go")
    project.dag("JOB A a.sub", "inner.dag")
    project.dag("JOB C a.sub", "last.dag")
    project.dag(dag)
    project.start(*flags)
    project.until(project.runs)
    project.write(name, "")
    assert "my.dag: halted" in project.screen()
    project.write("go", "")
    assert project.finish() == ("FINAL" not in dag) and len(project.runs()) == 1
    status = project.status()
    assert status["halted"] and not status["warnings"] and "my.dag: halted" in project.screen()

    project.crabwrap("resubmit", "my.dag", "--wait")
    assert len({run.node for run in project.runs()}) == len(project.runs()) > 1
    assert (project.path / "my.crab.dag.halt").is_symlink() == bool(flags)
    assert not project.status()["halted"] and not (project.path / name).exists()


def test_the_hooks_wait_for_an_environment_that_has_moved(project):
    """A small stand-in for one: a folder whose programs name a Python that is in it."""
    (project.path / "env/bin").mkdir(parents=True)
    project.script("env/bin/python", f'exec {sys.executable} "$@"')
    for hook in ("pre", "post"):
        text = Path(shutil.which(f"crabwrap-{hook}")).read_text().partition("\n")[2]
        project.write(f"env/bin/crabwrap-{hook}", f"#!{project.path}/env/bin/python\n{text}", 0o755)
    project.job("a", "await go")
    project.dag(CHAIN)
    wrap = (
        "import crabwrap.launch.wrap, sysconfig; sysconfig.get_path = lambda *_: 'env/bin';"
        " crabwrap.wrap('my.dag', settings=['poll=1'])"
    )
    project.run(sys.executable, "-c", wrap)
    project.run("condor_submit_dag", "my.crab.dag")
    project.until(project.runs)
    project.run("mv", "env", "elsewhere")
    project.write("go", "")
    project.until(project.hooks_log)
    screen = project.screen()
    assert "1 waiting" in screen and "env/bin/crabwrap-post" in screen

    project.run("bash", "-c", project.hooks_log().rpartition("and run that: ")[2])
    assert project.finish() == 0 and ran(project) == "ABC"
    assert "Retrying node" not in (project.path / "my.crab.dag.dagman.out").read_text()


def test_unwrap_keeps_the_progress_and_status_follows_the_newest_run(project):
    project.job("a", B_FAILS_ONCE)
    project.dag(CHAIN, "inner.dag")
    project.dag("JOB X a.sub\nSUBDAG EXTERNAL S inner.dag\nPARENT X CHILD S")
    project.submit(code=1)
    for _ in range(2):
        said = project.crabwrap("unwrap", "my.dag").stderr
        assert "my.dag.rescue001 keeps 1 finished node" in said
    assert "It is unwrapped" in project.screen()

    project.run("bash", "-c", said.rpartition("Go on with: ")[2])
    assert project.finish("my.dag") == 0 and ran(project) == "ABBCX"
    status = project.status()
    assert (status["state"], status["plain"], status["counts"]["succeeded"]) == (
        "succeeded",
        True,
        2,
    )
    for command in ("submit", "resubmit"):
        assert "succeeded already" in project.crabwrap(command, "my.dag", code=2).stderr

    assert "nothing to go on with" in project.crabwrap("unwrap", "my.dag").stderr

    project.dag("JOB X a.sub\nSUBDAG EXTERNAL S inner.dag\nJOB New a.sub")
    assert project.node("New")["state"] == project.status()["state"] == "pending"
    assert "Failed" not in project.submit().stdout and ran(project) == "ABBCNewX"
    assert "succeeded already" in project.submit(code=2).stderr


def test_a_sub_dag_is_undone_by_its_done_line_and_not_by_a_plain_run_that_never_began(project):
    project.job("a", B_FAILS_ONCE)
    project.dag("JOB I a.sub", "inner.dag")
    dag = f"JOB A a.sub\n{INNER}\nJOB B a.sub\nRETRY B 0\nJOB C a.sub"
    project.dag(dag)
    project.submit(code=1)
    project.dag(f"{dag}\nMISTAKE")
    project.run("condor_submit_dag", "my.dag")
    assert project.finish("my.dag") == 1
    project.dag(dag)

    project.run("sed", "-i", "/^DONE [SC]/d", "my.crab.dag.rescue001")
    assert [project.node(name)["state"] for name in "AC"] == ["succeeded", "pending"]
    assert "3 nodes: " in project.crabwrap("resubmit", "my.dag", "--wait").stderr
    assert ran(project) == "ABBCCII"


def test_a_plain_run_that_is_started_by_habit_and_removed_changes_nothing(project):
    project.job("a", '[ "$NODE" != B ] || { await go; [ "$N" = 2 ]; }')
    project.dag(CHAIN)
    project.start()
    project.until(lambda: project.runs("B"))
    project.run("condor_submit_dag", "-append", "hold = true", "my.dag")
    assert not project.status()["plain"]
    project.run("condor_rm", project.dagman_cluster("my.dag"))
    project.finish("my.dag")
    project.write("my.dag.rescue001", "# Nodes premarked DONE: 0\n")
    time.sleep(1)  # the logs have whole seconds
    project.write("go", "")
    assert project.finish() == 1 and not project.status()["plain"]
    project.crabwrap("resubmit", "my.dag", "--wait")
    assert ran(project) == "ABBC"


def test_a_cure_starts_the_jobs_where_they_ran(project):
    """Also from a plain DAGMan that was held and removed, and so wrote no rescue file."""
    project.job("sub/a", '[ "$NODE" != B ] || [ "$N" = 3 ] || { await go; exit 1; }')
    project.dag("# nothing yet", "sub/part.dag")
    project.dag(f"{CHAIN}\nINCLUDE part.dag", "sub/my.dag")
    project.run("condor_submit_dag", "-usedagdir", "-maxjobs", "3", "sub/my.dag")
    project.until(lambda: project.runs("B"))
    cluster = project.dagman_cluster("sub/my.dag")
    project.run("condor_hold", cluster)
    project.until(lambda: "EXITING" in (project.path / "sub/my.dag.dagman.out").read_text())
    project.run("condor_rm", cluster)
    project.finish("sub/my.dag")
    project.write("go", "")

    screen = project.crabwrap("status", "my.dag", cwd="sub").stdout
    cure = f"cd {project.path} && crabwrap submit sub/my.dag -- -usedagdir -maxjobs 3"
    assert cure in screen
    project.run("bash", "-c", cure, cwd="sub")
    assert project.finish("sub/my.crab.dag") == 1
    said = project.crabwrap("unwrap", "my.dag", cwd="sub").stderr
    project.run("bash", "-c", said.rpartition("Go on with: ")[2], cwd="sub")
    assert project.finish("sub/my.dag") == 0 and ran(project) == "ABBBC"


def test_a_plain_dag_that_runs_is_taken_over_as_status_says(project):
    project.job("a", '[ "$NODE" != B ] || await go')
    project.dag(CHAIN)
    project.run("condor_submit_dag", "my.dag")
    project.until(lambda: project.runs("B"))
    screen = project.crabwrap("status", "my.dag").stdout
    assert "1 succeeded, 1 running, 1 pending" in screen and "without crabwrap" in screen
    for command in ("submit", "resubmit", "unwrap"):
        said = project.crabwrap(command, "my.dag", code=2).stderr
        assert "touch my.dag.halt" in said or command == "unwrap"

    type_what_it_says(project, screen, "touch")
    project.write("go", "")
    type_what_it_says(project, screen, "crabwrap status")
    type_what_it_says(project, screen, "crabwrap submit")
    assert project.finish() == 0 and ran(project) == "ABC"
    assert not project.status()["plain"]


@pytest.mark.main_job
def test_folders_with_odd_names(project):
    folders = ["bob's", "bob's and al's", 'say "no"', "a\\b c", "50% é,#$x"]
    for folder in folders:
        project.write(f"{folder}/a.sub", "universe = local\nexecutable = /bin/true\nqueue\n")
        project.dag("JOB P a.sub", f"{folder}/part.dag")
        project.dag("JOB I a.sub", f"{folder}/inner.dag")
        project.dag(f"JOB A a.sub\nSPLICE T part.dag\n{INNER}", f"{folder}/my.dag")
        project.crabwrap("submit", "my.dag", cwd=folder)
    assert {f: project.finish(f"{f}/my.crab.dag") for f in folders} == dict.fromkeys(folders, 0)
    assert all(project.state("T+P", f"{f}/my.dag")["state"] == "succeeded" for f in folders)


def test_nodes_that_are_equally_blocked_have_one_word(project):
    project.job("a", '[ "$NODE" = Failed ] && exit 1; exit 8')
    nodes = "".join(f"JOB {name} a.sub\n" for name in ("Failed", "Parked", "X", "Y"))
    project.dag(f"{nodes}PARENT Failed CHILD X\nPARENT Parked CHILD Y")
    rules = '[[rule]]\nname = "a"\nexit_codes = [8]\naction = "park"\n'
    project.submit(*project.policy(f'{rules}[[rule]]\nname = "b"\naction = "fail"'), code=1)
    assert "1 parked, 1 failed, 2 blocked" in project.screen()
    assert [project.node(name)["blocked"] for name in ("X", "Y", "Parked")] == [True, True, False]
    project.run("condor_rm", project.dagman_cluster())
    project.finish()
    assert "1 parked, 1 failed, 2 futile" in project.screen()
