"""Plain submit files, by condor_submit and by crabwrap: the jobs must not be able to tell."""

import json
import subprocess
import time

import pytest
from queue_forms import FORMS

pytestmark = pytest.mark.pool

HEAD = """executable = {}
output = out.$(Cluster).$(Process)
log = log.$(Cluster)
request_memory = 128
request_disk = 10MB
should_transfer_files = YES
"""
SAY = """printf '<%s>' "$@"; printf '\\n%s\\n%s\\n' "$*" "$COLOUR"; cat ./*.in 2>/dev/null; true"""


def start(project, folder, *argv, stdin=""):
    done = subprocess.run(
        argv, cwd=folder, env=project.env, input=stdin, capture_output=True, text=True
    )
    assert done.returncode == 0, done


def outputs(folder):
    """By their names, with the one cluster that they must all have taken out."""
    found = {path: path.name.split(".") for path in folder.rglob("out.*")}
    assert len({cluster for _, cluster, _ in found.values()}) == 1
    return {(int(words[2]), path.parent.name): path.read_text() for path, words in found.items()}


def run_both(project, forms):
    """Side by side. Returns each form's outputs, once they are seen to be the same both ways."""
    head = HEAD.format(project.script("say.sh", SAY))
    for name, form in forms.items():
        for way, argv in (("ours", ["crabwrap", "submit"]), ("plain", ["condor_submit"])):
            form.write(project.path / way / name, head)
            start(project, project.path / way / name, *argv, "many.sub", stdin=form.stdin)
    found = {}
    for name, form in forms.items():
        plain, ours = (project.path / way / name for way in ("plain", "ours"))
        assert project.finish(f"ours/{name}/many.crab.sub") == 0, name
        for folder in (plain, ours):

            def ended(folder=folder):
                return sum(p.read_text().count("Job terminated.") for p in folder.rglob("log.*"))

            project.until(lambda form=form: ended() >= len(form.arguments))
        assert outputs(ours) == outputs(plain), name
        found[name] = [text for _, text in sorted(outputs(ours).items())]
    return found


def test_each_form_of_queue_gives_the_same_arguments_and_files(project):
    for name, texts in run_both(project, FORMS).items():
        assert [text.split("\n")[1] for text in texts] == FORMS[name].arguments, name


@pytest.mark.parametrize("is_direct", [pytest.param(True, marks=pytest.mark.main_job), False])
def test_the_environment_folders_and_ids_are_the_same(project, is_direct):
    project.env.update(COLOUR='it\'s "blue"; $(x) \\', SIZE="9")
    project.env["_CONDOR_DAGMAN_USE_DIRECT_SUBMIT"] = str(is_direct)
    text = """getenv = COLOUR
        initialdir = $(x)
        transfer_input_files = $(x).in
        arguments = $ENV(SIZE) $(Process) $$([ProcId * 2]) $(Step)
        queue x in (a é)"""
    form = type(FORMS["bare"])(text, [1, 2], {"a/a.in": "A", "é/é.in": "E"})
    assert run_both(project, {"one": form})["one"] == [
        '<9><0><0><0>\n9 0 0 0\nit\'s "blue"; $(x) \\\nA',
        '<9><1><2><0>\n9 1 2 0\nit\'s "blue"; $(x) \\\nE',
    ]


def test_with_one_bad_item_in_four_the_others_run_once(project):
    body = 'echo "$@"; [ "$1" != bda ] || { echo "no such sample: $1" >&2; exit 3; }'
    submit = "arguments = $(x) $(Process)\noutput = out.$(Cluster).$(Process)"
    project.job("many", body, submit, "queue x from list.txt")
    project.write("list.txt", "a\nb\nbda\nc\n")
    # The runner finds a job's report by its ids.
    options = ("--set", "rule.other.max_retries=1", "--set", "runner.enabled=true", "--wait")
    project.crabwrap("submit", "many.sub", *options, code=1)
    cluster = project.dagman_cluster("many.crab.sub")
    states = {node["name"]: node["state"] for node in project.status("many.sub")["nodes"]}
    assert states == {"a": "succeeded", "b": "succeeded", "bda": "failed", "c": "succeeded"}
    assert "no such sample: bda" in project.crabwrap("explain", "many.sub", "bda").stdout
    assert list(project.path.glob("many.sub.crabwrap/work/bda/attempt.*/*"))
    history = project.crabwrap("history", "many.sub").stdout.splitlines()
    assert {json.loads(line)["node"] for line in history} == set(states)
    project.crabwrap("report", "many.sub", "-o", "report.html")
    assert "bda" in (project.path / "report.html").read_text()

    project.write("list.txt", "new\nc\nbad\na\nb\n")
    project.crabwrap("resubmit", "many.sub", "--wait")
    ran = sorted(run.node for run in project.runs() if run.node != "bda")
    assert ran == ["a", "b", "bad", "c", "new"]
    assert {path.name: path.read_text() for path in project.path.glob("out.*")} == {
        f"out.{cluster}.{n}": f"{item} {n}\n"
        for n, item in enumerate(["a", "b", "bad", "c", "new"])
    }


def test_the_files_own_limits_name_and_retries_hold(project):
    submit = "max_materialize = 1\nbatch_name = my fits\nmax_retries = 1"
    body = (
        'mkdir "$RECORD/../busy" || exit 9; sleep 1; rmdir "$RECORD/../busy"; [ $NODE.$N != b.1 ]'
    )
    project.job("many", body, submit, "queue in a b")
    project.crabwrap("submit", "many.sub")
    cluster = project.dagman_cluster("many.crab.sub")
    assert project.run("condor_q", cluster, "-af", "JobBatchName").stdout.startswith("my fits\n")
    assert project.finish("many.crab.sub") == 0
    runs = sorted(project.runs(), key=lambda run: run.node)
    assert [(run.node, run.ad["JobBatchName"]) for run in runs] == [(n, "my fits") for n in "abb"]
    assert runs[1].ad["ClusterId"] == runs[2].ad["ClusterId"]


def test_max_idle_holds_jobs_back(project):
    project.job("many", "", "max_idle = 2\nrequirements = false", "queue 6")
    project.crabwrap("submit", "many.sub")
    cluster = project.dagman_cluster("many.crab.sub")

    def queued():
        mine = f"DAGManJobId == {cluster}"
        return project.run("condor_q", "-constraint", mine, "-af", "ClusterId").stdout.split()

    project.until(lambda: all(project.state(f"job_{n}", "many.sub") for n in range(6)) and queued())
    time.sleep(3)  # three of DAGMan's turns
    assert len(queued()) <= 2


@pytest.mark.parametrize(
    ("text", "said"),
    [("executable = no.sh", "no.sh"), ("executable = /bin/ls\nrank = 1 +", "Rank = 1 +")],
)
def test_what_condor_submit_refuses_is_refused_at_once(project, text, said):
    project.write("many.sub", f"{text}\nqueue 100\n")
    error = project.crabwrap("submit", "many.sub", code=2).stderr
    assert "many.sub: condor_submit refuses its jobs" in error and said in error
    assert not (project.path / "many.crab.sub").exists()
