"""The runner changes nothing about a job that works, and keeps the evidence of one that fails."""

import os

import pytest
from pool.harness import Project

pytestmark = pytest.mark.pool

POLICY = "[runner]\nenabled = true\ngrace = 2\n"
TRANSFER = "should_transfer_files = YES\n"
SHOW = """
    for word in "$@"; do printf '[%s]\\n' "$word"; done; cat; echo "$GREETING" >&2
    [ . -ef "$_CONDOR_SCRATCH_DIR" ] && echo in scratch *.txt *.sh || echo "in ${PWD##*/}"
    mkdir -p $NODE.d; echo inner >$NODE.d/inner; echo "made $1" >$NODE.made
"""
AWKWARD = {
    "old": TRANSFER + 'arguments = one \\"two\\" it\'s $(DOLLAR)HOME * -c',
    "new": TRANSFER + """arguments = "'two words' '' ""quoted"" 'it''s' é --help" """,
    "stdin": TRANSFER + "input = data.txt\nenvironment = \"GREETING='a b' PYTHONHOME=/no\"",
    "remapped": TRANSFER
    + """transfer_input_files = data.txt
        transfer_output_files = remapped.made, remapped.d
        transfer_output_remaps = "remapped.made = sub/renamed" """,
    "nothing": TRANSFER + 'transfer_output_files = ""',
    "streamed": TRANSFER + "stream_output = true\nstream_error = true\nerror = $(executable).err",
    "initialdir": TRANSFER + "initialdir = sub",
    "in-place": "initialdir = sub\ninput = ../data.txt",
    "installed": TRANSFER + "executable = /bin/echo\ntransfer_executable = false\narguments = hi",
}


def outcome_of(project, node):
    return project.state(node)["history"][0]["outcome"]


def test_awkward_jobs_give_the_same_files_with_the_runner_as_without(project):
    bare, wrapped = Project(project.path / "bare"), Project(project.path / "wrapped")
    for each in (bare, wrapped):
        each.write("data.txt", "line 1\nline 2")
        each.write("sub/there", "")
        for name, submit in AWKWARD.items():
            each.job(name, SHOW, submit)
        each.dag("".join(f"JOB {name} {name}.sub\n" for name in AWKWARD))
    given = {path.relative_to(bare.path) for path in bare.path.rglob("*")}
    bare.run("condor_submit_dag", "my.dag")
    wrapped.submit(*wrapped.policy(POLICY + "[checkpoints]\nenabled = true"))
    assert bare.finish("my.dag") == 0

    def made(each):
        paths = {path.relative_to(each.path) for path in each.path.rglob("*")} - given
        return {
            str(path): (each.path / path).is_file() and (each.path / path).read_text()
            for path in paths
            if not path.parts[0].startswith(("my.", "record", "policy.toml"))
        }

    assert made(wrapped) == made(bare)
    assert made(bare)["new.out"].startswith('[two words]\n[]\n["quoted"]\n[it\'s]\n[é]\n')
    assert {"sub/renamed", "old.made", "streamed.sh.err", "sub/in-place.d"} <= made(bare).keys()
    assert ["CrabwrapPayload" in ran.ad for ran in wrapped.runs()] == [True] * 8


def test_a_silent_payload_is_ended_and_leaves_no_process(project):
    body = """
        trap '' TERM; echo "connecting"
        sleep 300 & echo $! $$ >"$RECORD/../pids"
        (cd /; setsid env -i sleep 300 & echo $! >>"$RECORD/../pids")
        wait
    """
    project.job("a", body, TRANSFER)
    project.dag("JOB A a.sub")
    project.submit(*project.policy(f"max_retries = 0\n{POLICY}silence = 15"), code=1)
    outcome = outcome_of(project, "A")
    assert outcome["cause"] == "hang" and "connecting" in outcome["log"]
    pids = (project.path / "pids").read_text().split()
    assert len(pids) == 3
    assert [pid for pid in pids if os.path.exists(f"/proc/{pid}")] == []


def test_a_failure_comes_back_as_it_happened(project):
    listed = TRANSFER + "transfer_output_files = result, plots/\n"
    project.write("result", "an earlier run's")
    project.job("missing", "echo 'no such dataset' >&2; exit 3", listed)
    project.job("forgot", "", listed)
    project.job("signal", "kill -SEGV $$", TRANSFER)
    project.job("long", """echo '{"exitCode": 8020}' >long.json; exit 84""", TRANSFER)
    project.job("picky", "echo why >&2; exit 4", TRANSFER + "success_exit_code = 0")
    project.job("disk", "head -c 40M /dev/zero >big; sleep 200", listed)
    names = ("missing", "forgot", "signal", "long", "picky", "disk")
    project.dag("".join(f"JOB {name} {name}.sub\n" for name in names))
    policy = f'max_retries = 0\n{POLICY}enforce = ["disk"]\n[report]\npath = "$(JOB).json"'
    project.submit(*project.policy(policy), code=1)

    decisions = {name: project.decisions(name)[0] for name in names}
    assert {name: (d["cause"], d.get("code")) for name, d in decisions.items()} == {
        "missing": ("exit", 3),
        "forgot": ("output", 0),
        "signal": ("signal", None),
        "long": ("exit", 8020),
        "picky": ("exit", 4),
        "disk": ("disk", 50662),
    }
    missing = outcome_of(project, "missing")
    assert "hold_code" not in missing and "no such dataset" in missing["log"]
    assert (project.path / "result").read_text() == "an earlier run's"
    assert outcome_of(project, "signal")["signal"] == 11
    assert "why" in outcome_of(project, "picky")["log"]


def test_a_job_that_cannot_take_the_runner_is_left_alone(project):
    project.script("a.sh", "touch ran")
    project.write("a.sub", "universe = local\nexecutable = a.sh\nqueue\n")
    project.dag("JOB A a.sub")
    assert "local universe" in project.submit(*project.policy(POLICY)).stderr
    assert (project.path / "ran").exists()
