"""What running DAGs and queued jobs carry from release 1.0.0, and no upgrade can rewrite.

The literal texts here are the release's. Never edit them: add to them.
"""

import json
import os
import re
import sys

import htcondor2
import pytest
from offline import Offline, exited, started, submitted
from released.upgrade import BANNED, BIN, CAUGHT_AT, Released, dag_id, is_kept_off

WRAPPED_PRE = (
    "--state {above}/my%20run%20100%25%C3%A9/my.dag.crabwrap --node posting"
    " --plan 0de6b7ee1a23:84 --macro RETRY 7 --macro DAGID 9000002"
)
WRAPPED_POST = (
    "--state {above}/my%20run%20100%25%C3%A9/my.dag.crabwrap --node posting --job 9100001.0"
    " --return 0 --plan 0de6b7ee1a23:84 --macro RETURN 0 --macro JOBID 9100001.0"
    " --macro RETRY 7 --macro DAGID 9000002"
)
BY_HAND_PRE = "--state 50%25 --policy policy.toml --node A --submit big.sub --log own.log"
BY_HAND_POST = (
    "--state 50%25 --policy policy.toml --node A --job 9100001.0 --return 77 --log own.log"
)
SCRIPT = 'from crabwrap.hooks.main import main\n\nmain("{hook}")\n'

RUNNING_JOB = 9000014
SUBMIT_EVENT = (
    "000 (9000014.000.000) 2026-12-25 19:32:35 Job submitted from host:"
    " <127.0.0.1:46645?addrs=127.0.0.1-46645&alias=ap.localhost>\n"
    "    DAG Node: running\n"
    "     crabwrap:~~cc8420e6d4ce~~b7067b69~~^^^^416~~^^^^20MB~~2~~^^^^7200;^^^^;;;"
    "~~results^^^^~~running out.txt^^~~running.err^^~~running.report.json~~\n"
    "...\n"
)

EVERY_JOB = {"CrabwrapAttempt", "CrabwrapDag", "CrabwrapBarred", "CrabwrapWork", "CrabwrapRemove"}
UNDER_THE_RUNNER = {
    "CrabwrapPayload",
    "CrabwrapPayloadSent",
    "CrabwrapCheckpoints",
    "CrabwrapReturn",
    "CrabwrapRunner",
    "CrabwrapOwnReport",
}


@pytest.fixture
def old(tmp_path):
    dag = Released(tmp_path)
    yield dag
    assert not dag.set_aside()


@pytest.fixture(params=["installed", "released script"])
def program(request, tmp_path):
    """The words that start a hook. A copy of the release's script can outlive an upgrade."""

    def words(hook):
        if request.param == "installed":
            return [BIN / f"crabwrap-{hook}"]
        script = tmp_path / f"released-{hook}"
        script.write_text(SCRIPT.format(hook=hook))
        return [sys.executable, script]

    return words


def attributes(submit):
    return {key[3:] for key in submit if key.startswith("MY.Crabwrap")}


def test_the_arguments_of_a_wrapped_dag(tmp_path, program):
    old = Released(tmp_path / "my run 100%é")
    (old.state / "nodes/posting.json").unlink()
    (old.state / "nodes/posting.sub").unlink()
    pre, post = (line.format(above=tmp_path).split() for line in (WRAPPED_PRE, WRAPPED_POST))

    assert old.as_dagman(*program("pre"), *pre) == 0
    assert old.submit("posting")["executable"] == "job.sh"
    assert old.as_dagman(*program("post"), *post) == 0
    assert old.node("posting")["state"] == "succeeded"
    assert (old.path / "post.calls").read_text() == "posting 0 9100001.0 7 9000002\n"


def test_the_arguments_of_hooks_that_were_wired_by_hand(old, program):
    state = old.path / "50%25"  # without --plan, nothing is decoded
    assert old.run(*program("pre"), *BY_HAND_PRE.split()).returncode == 0
    included = htcondor2.Submit((state / "A.inc").read_text() + "queue\n")
    token, work = included.expand("submit_event_user_notes").split("~~")[1:3]
    assert work  # only --submit can tell it

    events = submitted(9100001, "A", token, work) + started(9100001, "wn-x") + exited(9100001, 77)
    (old.path / "own.log").write_text(events)
    assert old.run(*program("post"), *BY_HAND_POST.split()).returncode == 1
    (entry,) = json.loads((state / "nodes/A.json").read_text())["history"]
    assert (entry["outcome"]["host"], entry["decision"]["rule"]) == ("wn-x", "licence")


def test_the_attributes_of_every_job(old):
    assert attributes(old.submit("running")) == EVERY_JOB
    assert old.hook("pre", "running") == 0
    assert attributes(old.submit("running")) >= EVERY_JOB


def test_the_attributes_of_a_job_under_the_runner(old):
    with (old.path / "policy.toml").open("a") as policy:
        policy.write("\n[runner]\nenabled = true\n")
    assert old.hook("pre", "last") == 0
    assert attributes(old.submit("last")) >= EVERY_JOB | UNDER_THE_RUNNER


def test_the_attributes_of_a_job_that_avoids_a_host(tmp_path):
    dag = Offline(tmp_path, "JOB A a.sub\nJOB B a.sub\n")
    assert dag.attempt(0, "B", "wn-b") == 0  # so that there is another host to go to
    assert (dag.attempt(1), dag.pre()) == (1, 0)
    submit = htcondor2.Submit(dag.submit_text())
    assert attributes(submit) >= EVERY_JOB | {"CrabwrapAvoid", "CrabwrapAvoidUntil"}


def test_a_folder_keeps_its_dag_id_even_through_a_link(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    old = Released(tmp_path / "link")
    assert old.hook("pre", "last") == 0
    expected = dag_id(tmp_path / "real/my.dag.crabwrap")
    assert old.submit("last")["MY.CrabwrapDag"] == f'"{expected}"'


def test_a_node_keeps_its_work_and_new_notes_start_as_the_old_did(old):
    assert old.hook("pre", "running") == 0
    submit = old.submit("running")
    token = submit["MY.CrabwrapAttempt"].strip('"')
    assert re.fullmatch(r"\w+", token) and token != "cc8420e6d4ce"
    assert submit["MY.CrabwrapWork"] == '"b7067b69"'
    notes = submit.expand("submit_event_user_notes").strip()
    assert notes.startswith(f"crabwrap:~~{token}~~b7067b69~~")


def test_the_released_notes_give_the_work_the_requests_and_the_paths(old):
    assert old.rewind_log(RUNNING_JOB).startswith(SUBMIT_EVENT)
    old.append(SUBMIT_EVENT + started(RUNNING_JOB) + exited(RUNNING_JOB, 1))
    # Only the notes may name the files and the requests.
    (old.path / "deep.sub").write_text("executable = job.sh\nqueue\n")
    policy = old.path / "policy.toml"
    policy.write_text(policy.read_text().replace("$(JOB).report.json", "other.json"))
    left = {
        "running out.txt": "said on stdout\n",
        "running.err": "said on stderr\n",
        "running.report.json": '{"exitCode": 8021, "exitMsg": "said in the report"}',
    }
    for name, text in left.items():
        (old.path / "results" / name).write_text(text)
        os.utime(old.path / "results" / name, (CAUGHT_AT, CAUGHT_AT))

    assert old.hook("post", "running", RUNNING_JOB, 1) == 1
    outcome = old.attempts("running")[-1]["outcome"]
    asked = [outcome[name] for name in ("memory_mb", "disk_mb", "cpus", "runtime_s")]
    assert (outcome["work"], asked) == ("b7067b69", [416, 20, 2, 7200])
    assert "said on stdout" in outcome["log"] and "said on stderr" in outcome["log"]
    assert (outcome["report_code"], outcome["message"]) == (8021, "said in the report")


@pytest.mark.parametrize(
    ("token", "code", "jobs"),
    [("cc8420e6d4ce", 5, ["9000010.0", "9000014.0"]), ("0123456789ab", 0, ["9000010.0"])],
)
def test_the_token_in_the_released_notes_tells_whose_job_it_was(old, token, code, jobs):
    old.rewind_log(RUNNING_JOB)
    event = SUBMIT_EVENT.replace("cc8420e6d4ce", token)
    old.append(event + started(RUNNING_JOB) + exited(RUNNING_JOB, 0))
    assert old.hook("pre", "running") == code
    assert [entry["outcome"]["job_id"] for entry in old.attempts("running")] == jobs


def test_a_submit_file_that_the_release_wrote_follows_bans(old):
    """PRE can run days before DAGMan submits. HTCondor reads the file's include only then."""
    written = (old.state / "nodes/running.sub").read_text()
    assert f"include ifexist : {old.state}/learned.inc\n" in written

    def kept_off():
        submit = htcondor2.Submit(written)
        return [host for host in ("wn-a.localhost", BANNED) if is_kept_off(submit, host)]

    assert old.hook("pre", "last") == 0  # the new release has been at work in the folder
    assert kept_off() == [BANNED]
    old.hosts("--ban", "wn-a.localhost")
    assert kept_off() == ["wn-a.localhost", BANNED]
    old.hosts("--clear", BANNED)
    assert kept_off() == ["wn-a.localhost"]
    old.hosts("--clear", "wn-a.localhost")
    assert kept_off() == []


def test_a_submit_file_that_the_release_wrote_keeps_the_learned_size(old):
    written = (old.state / "nodes/big1.sub").read_text()
    old.hosts("--clear", BANNED)
    assert htcondor2.Submit(written).expand("request_memory") == "418"
