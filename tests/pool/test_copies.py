"""State belongs to one folder and one run: people copy the first, and discard the second."""

import pytest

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


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("how", ["cp -a", "mv"])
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


def test_a_copy_of_the_wrapped_file_leaves_the_original_alone(project):
    project.job("mon/a", "exit 1")
    project.dag("JOB A a.sub\nRETRY A 0", "mon/my.dag")
    project.crabwrap("submit", "my.dag", "--wait", cwd="mon", code=1)
    project.run("cp", "-a", "mon", "tue")
    before = contents(project.path / "mon")
    project.run("condor_submit_dag", "-update_submit", "my.crab.dag", cwd="tue")
    assert project.finish("tue/my.crab.dag") == 1
    assert contents(project.path / "mon") == before and len(project.runs()) == 1
    assert "wrapped in another folder" in project.hooks_log()


@pytest.mark.parametrize("deleted", ["*.rescue*", "*.crab.dag*"])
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
    cure = project.submit(code=2).stderr.rpartition("after: ")[2]
    project.run("bash", "-c", cure)
    project.submit()
    assert [len(project.runs(node)) for node in "AB"] == [1, 3]
