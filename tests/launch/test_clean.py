"""`clean` removes only what is ours, changes no answer, and loses nothing however it ends."""

import json
import os
import shutil
from itertools import count

import pytest
from analysis.made import crabwrap
from hooks.test_crashes import killed_at
from offline import Offline, event, exited
from released.upgrade import Released

from crabwrap import load_policy, settle, wrap
from crabwrap.analysis import cures
from crabwrap.analysis.hosts import health_of, knowledge_of
from crabwrap.cli import clean
from crabwrap.core.errors import CrabwrapError
from crabwrap.launch.clean import carry_out, plan_cleaning
from crabwrap.launch.progress import is_discarded
from crabwrap.store.experience import Experience
from crabwrap.store.node import all_nodes
from crabwrap.store.pack import unpack
from crabwrap.store.paths import locate
from crabwrap.testing import exited as exited_with
from crabwrap.testing import succeeded
from crabwrap.worker.files import CARRIED

TOKEN = "0123456789ab"
QUESTIONS = (
    "status my.dag --json", "history my.dag", "explain my.dag A", "replay my.dag", "tune my.dag",
    "hosts my.dag --json", "report my.dag -o -",
)  # fmt: skip


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # No condor_* program may reach a schedd, where the made-up job ids are someone's.
    monkeypatch.setenv("PATH", os.environ["PATH"].split(os.pathsep)[0])


def write(root, *names, text="mine\n"):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def files(root):
    found = (path for path in root.rglob("*") if path.is_symlink() or not path.is_dir())
    return {
        str(p.relative_to(root)): os.readlink(p) if p.is_symlink() else p.read_bytes()
        for p in found
    }


def dagman(root, name="my.crab.dag", code=None):
    """What a DAGMan leaves: one that is still running, if there is no `code`."""
    log = event(0, 1, "Job submitted from host: <x>") + ("" if code is None else exited(1, code))
    write(root, f"{name}.dagman.log", text=log)
    write(root, *(f"{name}.{end}" for end in ("condor.sub", "lib.out", "lib.err", "metrics")))
    write(root, f"{name}.dagman.out", text="STARTING UP\n" * 20)


def ran(root, is_failed=False):
    root.mkdir(exist_ok=True)
    policy = {"rule": [{"name": "once", "exit_codes": [1], "max_retries": 1}]}
    dag = Offline(root, "JOB A a.sub\nJOB B a.sub\nJOB C a.sub\nPARENT B CHILD C\n", policy)
    assert [dag.attempt(1), dag.attempt(0, host="wn-b")] == [1, 0]
    if is_failed:
        assert dag.attempt(9, "B") == 2
    else:
        assert dag.attempt(0, "B") == dag.attempt(0, "C") == 0
    dagman(root, code=int(is_failed))
    if is_failed:
        write(root, "my.crab.dag.rescue001", text="DONE A\n")
        os.utime(root / "my.crab.dag.rescue001", (2**32, 2**32))
    return dag


def answers(questions=QUESTIONS):
    said = (crabwrap(*words.split()).stdout for words in questions)
    return [[line for line in text.splitlines() if " by crabwrap " not in line] for text in said]


@pytest.mark.parametrize("is_failed", [False, True])
def test_few_files_stay_and_every_answer_is_the_same(tmp_path, is_failed):
    ran(tmp_path, is_failed)
    before = answers()
    said = crabwrap("clean", "my.dag").stdout
    assert "remove  the wrapped DAG: my.crab.dag\n" in said and "pack    the record" in said
    assert answers() == before
    state = ["dag.json", "experience", "graph.json", "learned.json", "learned.macros", "lock"]
    state += ["learned/packed.gz", "nodes/packed.gz", "policy.json", "run.json"]
    assert set(files(tmp_path)) == {
        *("my.dag", "a.sub", "my.crab.dag.dagman.log", "my.crab.dag.dagman.out"),
        *["my.crab.dag.rescue001"] * is_failed,
        *(f"my.dag.crabwrap/{name}" for name in state),
    }
    assert ("emptied" in (tmp_path / "my.crab.dag.dagman.out").read_text()) != is_failed
    assert crabwrap("clean", "my.dag").stdout == "my.dag: nothing to clean.\n"


def test_the_event_log_stays_where_only_it_has_a_nodes_other_jobs(tmp_path):
    dag = ran(tmp_path)
    dag.append(event(0, dag.cluster, "Job submitted from host: <x>", "    DAG Node: C", proc=1))
    crabwrap("clean", "my.dag")
    assert dag.log.exists()


def test_the_state_of_release_1_is_cleaned_with_what_its_unsettled_attempts_need(tmp_path):
    Released(tmp_path)
    questions = [words.replace(" A", " failed") for words in QUESTIONS]
    before = answers(questions)
    assert "not crabwrap's" not in crabwrap("clean", "my.dag").stdout
    assert answers(questions) == before
    assert (tmp_path / "my.crab.dag.nodes.log").exists()
    assert list(tmp_path.glob("my.dag.crabwrap/plan-*.jsonl"))


@pytest.mark.parametrize("options", [[], ["--all"]])
def test_a_users_files_stay(tmp_path, options):
    dag = ran(tmp_path)
    beside = ["my.dag.rescue001", "my.dag.halt", "my.dag.dagman.out", "my.dag.nodes.log"]
    beside += ["my.crab.dag.bak", "my.crab.dag.halt", "my.crab.dag.lib.out.1", "my.crab.dag2"]
    beside += ["x.crab-0123abcd.dag", "target/A.sub", "target/file"]
    inside = ["notes", "gate.txt", "queue.json", "waiting", "other.inc", "old-results/nodes/A.sub"]
    inside += ["nodes/mine.json", "nodes/mine.sub", "nodes/A.sub.bak", "parts/x.crab-0123abcd.dag"]
    inside += ["work/A/plot.png", "work/A/checkpoints/1/model", "work/Z/checkpoints/x"]
    inside += ["old-20260101-120000-7/nodes/notes", "learned/host-notes"]
    write(tmp_path, *beside)
    write(dag.state, *inside)
    links = {"my.crab.dag.metrics": "file", f"{dag.state.name}/log-index": ""}
    links[f"{dag.state.name}/nodes/B.sub"] = "A.sub"
    for link, target in links.items():
        (tmp_path / link).unlink(missing_ok=True)
        (tmp_path / link).symlink_to(tmp_path / "target" / target)
    write(dag.state, f"work/A/attempt.{TOKEN}.5.0/log")
    (dag.state / f"work/A/attempt.{TOKEN}.5.0/dumps").symlink_to(tmp_path / "target")
    mine = {"my.dag", "a.sub", *beside, *links, *(f"my.dag.crabwrap/{name}" for name in inside)}
    before = files(tmp_path)

    assert "leave   what is not crabwrap's" in crabwrap("clean", "my.dag", *options).stdout
    after = files(tmp_path)
    assert {name: after.get(name) for name in mine} == {name: before[name] for name in mine}
    assert not (dag.state / f"work/A/attempt.{TOKEN}.5.0").exists()
    assert not options or set(after) == mine


def test_a_dag_of_the_users_that_has_our_name_keeps_its_files(tmp_path):
    ran(tmp_path)
    write(tmp_path, "my.crab.dag", text="JOB Mine a.sub\n")
    before = {name for name in files(tmp_path) if "/" not in name}
    crabwrap("clean", "my.dag", "--all")
    assert set(files(tmp_path)) == before


def test_all_leaves_the_folder_as_it_was_and_the_dag_out_of_the_experience(tmp_path):
    dag = ran(tmp_path)
    dag.wrap("default")
    dag.new_dagman()  # with no rescue file, it sets the first run aside
    assert dag.attempt(0) == 0 and list(dag.state.glob("old-*/nodes/C.json"))
    (tmp_path / "my.crab.dag.halt").symlink_to("my.dag.halt")
    write(dag.state, "nodes/A.wait", "nodes/.B.json.new", f"damaged/B.json.{'1' * 19}")
    assert Experience().dags()
    assert not crabwrap("clean", "my.dag", "--all").stderr.startswith("crabwrap: warning")
    assert sorted(os.listdir()) == ["a.sub", "my.dag"] and not Experience().dags()


def test_only_all_loses_an_unfinished_runs_progress_and_it_says_so(tmp_path):
    dag = ran(tmp_path, is_failed=True)
    saved = [f"work/{node}/checkpoints/0/{CARRIED}/1/model" for node in "AB"]
    write(dag.state, *saved, "nodes/A.err.0", "nodes/B.err.0")
    assert "warning" not in crabwrap("clean", "my.dag").stderr
    assert {name for name in files(dag.state) if "/A" in name or "/B" in name} == {
        saved[1],
        "nodes/B.err.0",
    }
    before = files(tmp_path)
    said = crabwrap("clean", "my.dag", "--all", "--dry-run").stderr
    assert "1 finished node would run again" in said and "first: crabwrap unwrap my.dag" in said
    assert "checkpoints of 1 unfinished node" in said and files(tmp_path) == before
    write(tmp_path, "my.dag.rescue001", text="DONE A\n")
    assert "run again" not in crabwrap("clean", "my.dag", "--all").stderr


def test_what_a_submit_files_jobs_go_on_from_stays_until_all(tmp_path):
    dag = ran(tmp_path, is_failed=True)
    write(dag.state, "jobs.json", "stdin.txt", "settings-0123abcd.sub", text='{"version": 1}')
    crabwrap("clean", "my.dag")
    assert {"jobs.json", "stdin.txt", "settings-0123abcd.sub"} - set(files(dag.state)) == {
        "settings-0123abcd.sub"
    }
    crabwrap("clean", "my.dag", "--all")
    assert not dag.state.exists()


def test_it_asks_a_person_after_it_has_said_what_goes(tmp_path, monkeypatch):
    ran(tmp_path)
    monkeypatch.setattr(clean, "_has_person", lambda: True)
    before = files(tmp_path)
    assert "my.crab.dag" in crabwrap("clean", "my.dag", stdin="n\n", code=1).stdout
    assert files(tmp_path) == before
    assert "Go on?" not in crabwrap("clean", "my.dag", "--yes").stderr
    assert not (tmp_path / "my.crab.dag").exists()


def test_a_cleaned_run_goes_on_in_its_hooks(tmp_path):
    dag = ran(tmp_path, is_failed=True)
    history = json.loads((dag.state / "nodes/A.json").read_text())
    crabwrap("clean", "my.dag")
    crabwrap("resubmit", "my.dag", "--record-only", "--memory", "3GB")
    dag.new_dagman()
    assert dag.attempt(0, "B") == 0 and "3072" in dag.submit_text("B")
    assert json.loads((dag.state / "nodes/A.json").read_text()) == history
    assert not list(dag.state.rglob("packed.gz"))
    hosts = json.loads(crabwrap("hosts", "my.dag", "--json").stdout)["hosts"]
    assert {host["name"]: host["runs"] for host in hosts} == {"wn-a": 3, "wn-b": 1}


def test_a_cleaned_run_that_starts_over_is_set_aside_still_packed(tmp_path):
    dag = ran(tmp_path)
    crabwrap("clean", "my.dag")
    dag.wrap()
    dag.new_dagman()
    assert dag.attempt(0, "B") == 0
    assert len(crabwrap("history", "my.dag").stdout.splitlines()) == 1
    assert "runs that were set aside" in crabwrap("clean", "my.dag").stdout
    assert not list(dag.state.glob("old-*"))


def test_a_node_added_to_a_cleaned_success_does_not_start_it_over(tmp_path):
    dag = ran(tmp_path)
    crabwrap("clean", "my.dag")
    with open("my.dag", "a") as file:
        file.write("JOB D a.sub\n")
    dag.wrap()
    assert not is_discarded(locate("my.dag"))


def test_what_is_learned_again_replaces_what_was_packed(tmp_path):
    dag = ran(tmp_path)
    crabwrap("clean", "my.dag")
    (dag.state / "nodes/packed.gz").unlink()
    assert json.loads(crabwrap("hosts", "my.dag", "--rebuild", "--json").stdout)["hosts"] == []


@pytest.mark.parametrize("action", ["clean", "unpack"])
def test_a_kill_at_any_step_loses_nothing(tmp_path, action):
    ran(tmp_path / "run", is_failed=True)
    os.chdir("run")
    paths = locate("my.dag")

    def record():
        return list(all_nodes(paths.folder)), health_of([knowledge_of(paths)], "host")

    before, loose = record(), files(tmp_path / "run/my.dag.crabwrap/nodes")

    def act():
        unpack(paths.folder) if action == "unpack" else carry_out(plan_cleaning(paths, False))
        return 0

    if action == "unpack":
        crabwrap("clean", "my.dag")
    shutil.copytree(tmp_path / "run", tmp_path / "saved")
    for step in count(1):
        is_done = killed_at(step, act) == 0
        assert record() == before
        act()
        left = files(tmp_path / "run/my.dag.crabwrap/nodes")
        if action == "unpack":
            assert left == {name: loose[name] for name in ("A.json", "B.json")}
        else:
            assert list(left) == ["packed.gz"] and record() == before
        if is_done:
            break
        shutil.rmtree(paths.folder.path)
        shutil.copytree(tmp_path / "saved", tmp_path / "run", dirs_exist_ok=True)
    assert step > 10


def test_damage_is_named_and_never_packed_over(tmp_path):
    dag = ran(tmp_path)
    write(dag.state, "nodes/C.json", text="{")
    crabwrap("clean", "my.dag")
    assert "C.json is damaged" in crabwrap("history", "my.dag").stderr
    pack = dag.state / "nodes/packed.gz"
    pack.write_bytes(pack.read_bytes()[:-9])
    for command in ("status", "clean"):
        assert f"{pack} is damaged. Put back" in crabwrap(command, "my.dag", code=2).stderr


def nested(root):
    """A DAG with a sub-DAG, and a splice whose copies lie beside their originals."""
    write(root, "a.sub", "lib/a.sub", text="executable = a\nqueue\n")
    write(root, "inner.dag", "lib/jobs.dag", text="JOB A a.sub\nJOB B a.sub\n")
    write(root, "lib/edges.dag", text="PARENT A CHILD B\n")
    write(root, "lib/part.dag", text="INCLUDE jobs.dag\nINCLUDE edges.dag\n")
    write(root, "my.dag", text="SUBDAG EXTERNAL S inner.dag\nSPLICE P part.dag DIR lib\n")
    write(root, "other.dag", text="SPLICE P part.dag DIR lib\n")
    wrap(root / "other.dag", usedagdir=True)
    before = files(root)
    wrap(root / "my.dag", usedagdir=True)
    return before


def test_sub_dags_and_copies_of_splices_go_with_their_dag_and_no_others(tmp_path):
    before = nested(tmp_path)
    assert len(list(tmp_path.glob("lib/*.crab-*"))) == 6
    crabwrap("clean", "my.dag", "inner.dag", "my.crab.dag", "--all")
    assert files(tmp_path) == before


def test_cleaning_a_copy_leaves_the_original_alone(tmp_path):
    nested(tmp_path / "mon")
    write(tmp_path, "shared/far.dag", text=f"JOB A {tmp_path}/mon/a.sub\n")
    with open("mon/my.dag", "a") as file:
        file.write(f"SUBDAG EXTERNAL Far {tmp_path}/shared/far.dag\n")
    wrap("mon/my.dag", usedagdir=True)
    shutil.copytree("mon", "tue")
    before, enrolled = [files(tmp_path / name) for name in ("mon", "shared")], Experience().dags()
    assert "far.dag is left alone" in crabwrap("clean", "tue/my.dag", "--all").stderr
    assert [files(tmp_path / name) for name in ("mon", "shared")] == before
    assert Experience().dags() == enrolled
    assert len(list(tmp_path.glob("tue/lib/*.crab-*"))) == 3
    assert not list(tmp_path.glob("tue/[mi]*.crab*"))


@pytest.mark.parametrize(
    "running, named",
    [
        ("my.crab.dag", "my.dag"),
        ("my.dag", "my.dag"),
        ("inner.crab.dag", "my.dag"),
        ("my.crab.dag", "inner.dag"),
        ("my.dag", "inner.dag"),
    ],
)
def test_nothing_goes_under_a_dagman(tmp_path, monkeypatch, running, named):
    nested(tmp_path)
    dagman(tmp_path, running)
    monkeypatch.setattr("crabwrap.analysis.dagman.query", lambda *_, **__: [{"Cmd": "dagman"}])
    before = files(tmp_path)
    assert "condor_rm 1" in crabwrap("clean", named, "--all", code=2).stderr
    assert files(tmp_path) == before
    crabwrap("clean", named, "other.dag", code=2)
    assert not (tmp_path / "other.crab.dag").exists()


def test_it_gives_way_to_a_command_that_is_at_work_or_has_been(tmp_path):
    dag, paths = ran(tmp_path), locate("my.dag")
    with paths.folder.lock("launch"):
        assert "Another crabwrap" in crabwrap("clean", "my.dag", code=2).stderr
    cleaning = plan_cleaning(paths, everything=True)
    dag.wrap()
    with pytest.raises(CrabwrapError, match="used meanwhile"):
        carry_out(cleaning)
    assert (tmp_path / "my.crab.dag").exists()


def test_a_state_folder_that_is_a_link_is_refused(tmp_path):
    dag = ran(tmp_path / "mon")
    write(tmp_path, "my.dag", text="JOB A a.sub\n")
    os.symlink(dag.state, "my.dag.crabwrap")
    assert "is a link" in crabwrap("clean", "my.dag", "--all", code=2).stderr
    assert (dag.state / "nodes/A.json").exists()


def test_a_hand_wired_dag_keeps_dagmans_files_and_the_users(tmp_path):
    hook = "SCRIPT POST ALL_NODES crabwrap-post --state . --node $NODE --job $JOBID"
    write(tmp_path, "my.dag", text=f"JOB A nodes/A.sub\n{hook}\n")
    write(tmp_path, "nodes/A.sub", "dag.json", "gate", "lock", "common.inc", "my.dag.rescue001")
    dagman(tmp_path, "my.dag", code=0)
    mine = files(tmp_path)
    settle(".", exited_with(1, job_id="5.0"), load_policy("default"))
    write(tmp_path, "A.inc")
    before = answers(QUESTIONS[:3])
    crabwrap("clean", "my.dag")
    assert answers(QUESTIONS[:3]) == before and not (tmp_path / "A.inc").exists()
    settle(".", succeeded(job_id="6.0"), load_policy("default"))  # with no DAGMan to unpack it
    assert len(crabwrap("history", "my.dag").stdout.splitlines()) == 2
    crabwrap("clean", "my.dag", "--all")
    assert files(tmp_path) == mine


def test_status_suggests_it_for_a_large_run_until_that_is_packed(tmp_path, monkeypatch):
    ran(tmp_path)
    assert "clean" not in crabwrap("status", "my.dag").stdout
    monkeypatch.setattr(cures, "_MANY_NODES", 3)
    assert "crabwrap clean my.dag" in crabwrap("status", "my.dag").stdout
    crabwrap("clean", "my.dag")
    assert "clean" not in crabwrap("status", "my.dag").stdout
