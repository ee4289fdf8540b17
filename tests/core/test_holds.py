"""Holds as real pools word them: their cause, the default policy's answer, and who is to blame."""

import pytest
from core.dags import Dag
from core.stories import actions, last, rules

from crabwrap.core.causes import cause_of
from crabwrap.core.holds import host_in, missing_path
from crabwrap.core.learn import door
from crabwrap.core.node import Node, Pending
from crabwrap.testing import held, missing_input, removed, resubmitted

SLOT = "slot1_4@node7.example.edu"
FROM = f"Error from {SLOT}: "
IN_AT_AP = (
    f"Transfer input files failure at access point ap while sending files to {SLOT}. Details: "
)
IN_AT_EP = (
    f"Transfer input files failure at execution point {SLOT} while receiving files. Details: "
)
OUT_AT_AP = "Transfer output files failure at access point ap while receiving files. Details: "
OUT_AT_EP = f"Transfer output files failure at execution point {SLOT} while sending. Details: "
BY_URL = "Transfer input files failure at the execution point using protocol https. Details: "
TO_URL = f"Transfer output files failure at execution point {SLOT} using protocol osdf. Details: "
OLD_SENT = f"{FROM}STARTER at 10.0.0.1 failed to send file(s) to <10.0.0.2:9618>"
OLD_READ = f"{FROM}SHADOW at 10.0.0.2 failed to send file(s) to <10.0.0.1:9618>"
ENOENT = "(errno 2) No such file or directory"
WELL_UNDER = {"memory_mb": 1000, "memory_used_mb": 20, "disk_mb": 1000, "disk_used_mb": 20}


def expression(text, **figures):
    said = f"The job attribute PeriodicRemove expression '{text}' evaluated to TRUE"
    return removed(said, **{**WELL_UNDER, **figures})


WATCHES_ALL = "MemoryUsage > RequestMemory || DiskUsage > 9216000 || time() - JobStartDate > 60"


@pytest.mark.parametrize(
    "outcome, cause",
    [
        (held(21, 103, f"{FROM}the job used more disk than it asked for"), "disk"),
        (held(21, 102, "too much memory or disk"), "memory"),
        (held(21, 102, "too much memory or disk", disk_mb=5, disk_used_mb=6), "disk"),
        (held(21, 0, f"{FROM}Job did not finish within 48 hours"), "runtime"),
        (held(6, 666670, f"{FROM}killed before it could start"), "memory"),
        (expression(WATCHES_ALL, wall_s=61), "runtime"),
        (expression(WATCHES_ALL, wall_s=9, memory_used_mb=900), "memory"),
        (expression(WATCHES_ALL, wall_s=9, memory_used_mb=899), "runtime"),
        (expression(WATCHES_ALL, wall_s=61, memory_used_mb=None), "removed"),
        (expression(WATCHES_ALL, memory_used_mb=950, disk_used_mb=9001), "disk"),
        (expression(WATCHES_ALL, memory_used_mb=1001, disk_used_mb=9001), "memory"),
        (expression("MemoryUsage > RequestMemory || NumJobStarts > 3"), "removed"),
        (expression("MemoryUsage > 0.01 * RequestMemory"), "memory"),
        (
            expression(WATCHES_ALL.replace("Memory |", "Memory * 3/4 |"), memory_used_mb=750),
            "memory",
        ),
        (expression(WATCHES_ALL.replace("> R", "> 5.0E-01 * R"), memory_used_mb=500), "memory"),
        (held(3, 0, "Job exceeded time or memory limit", **WELL_UNDER), "runtime"),
        (held(26, 0, "Job exceeded 72 hours"), "runtime"),
        (held(26, 0, "It used more RAM than it asked for"), "memory"),
        (held(26, 0, "GPU memory usage exceeded", memory_mb=1, memory_used_mb=2), "held"),
        (held(26, 0, "It requested too much memory"), "held"),
        (held(3, 0, "Too quick: check memory", exit_code=0), "held"),
        (expression("RequestMemory > 500", memory_used_mb=2000), "removed"),
        (expression("JobStatus == 1 && time() - QDate > 600"), "removed"),
        (expression("JobStatus == 5 && time() - QDate > 600", wall_s=700), "removed"),
        # Too little use is no shortage, nor is everything that mentions time.
        (expression("MemoryUsage isnt undefined && MemoryUsage < RequestMemory / 4"), "removed"),
        (expression("RemoteUserCpu / (time() - JobStartDate) < 0.1", wall_s=900), "removed"),
        (expression("x509UserProxyExpiration - time() < 600", wall_s=900), "removed"),
        (held(26, 0, "It asked for 1 GB of memory and used only 20 MB", **WELL_UNDER), "held"),
        (held(26, 0, "Memory is less than it needs", memory_mb=1, memory_used_mb=2), "memory"),
        (held(26, 0, "Over its memory; see below, or ask us", **WELL_UNDER), "memory"),
        (held(34, 104, "Free scratch space fell below 1 MB", **WELL_UNDER), "disk"),
        (held(21, 0, f"{FROM}Draining: the machine is low on memory"), "held"),
        (held(21, 0, f"{FROM}The pilot lifetime is over"), "held"),
        (expression("GPUsMemoryUsage > 8000"), "removed"),
        (held(21, 0, f"{FROM}GPUsMemoryUsage is too high"), "held"),
        # A worker has fresher figures than we have. The schedd has the same.
        (held(34, 102, "over memory limit", **{**WELL_UNDER, "disk_used_mb": 1500}), "memory"),
        (held(26, 0, "over memory limit", **{**WELL_UNDER, "disk_used_mb": 1500}), "disk"),
        (held(26, 0, "over memory limit", **WELL_UNDER), "memory"),
        (held(26, 0, "Limits exceeded", **{**WELL_UNDER, "memory_used_mb": 1000}), "memory"),
        (held(26, 0, "Limits exceeded", **{**WELL_UNDER, "memory_used_mb": 999}), "held"),
        (held(21, 0, "CPU limit exceeded", **{**WELL_UNDER, "memory_used_mb": 1500}), "held"),
        (held(5, 0, "expression 'MemoryUsage > 5' evaluated to UNDEFINED"), "held"),
        # Old logs number a transfer by who failed, and not by which way it went.
        (held(13, 2, f"{OLD_SENT}: error reading from /scratch/out.dat: {ENOENT}"), "output"),
        (held(13, 2, f"{OLD_SENT}: error reading from /scratch/o: {ENOENT}", exit_code=3), "exit"),
        (held(12, 28, f"{OLD_READ}; STARTER at 10.0.0.1 failed to write to file /s/a"), "input"),
        (held(3, 0, "Out of memory!", exit_code=42), "exit"),
        (held(3, 0, "Out of memory!", signal=11), "signal"),
        (held(3, 0, "The job attribute OnExitHold expression 'ExitCode != 0' was TRUE"), "exit"),
        (held(26, 0, "Held by SYSTEM_ON_EXIT_HOLD due to exit signal 6"), "signal"),
        (held(3, 0, "OnExitHold expression 'time() - QDate < 60' was TRUE", exit_code=0), "held"),
    ],
)
def test_figures_beat_words_and_words_beat_subcodes(outcome, cause):
    assert cause_of(outcome) == cause


SETTLED = "time() - EnteredCurrentStatus > 60"
CAPS = (
    "(JobStatus == 2) && ((MemoryUsage isnt undefined && MemoryUsage > 4000)"
    " || MY.DiskUsage > 20 * 1024 * 1024 || (time() - EnteredCurrentStatus) > (5 * 3600)"
    " || NumJobStarts > 3)"
)


@pytest.mark.parametrize(
    "text, figures, cause",
    [
        (CAPS, {"memory_mb": 16000, "memory_used_mb": 4100}, "memory"),
        (CAPS, {"disk_mb": 90000, "disk_used_mb": 20500}, "disk"),
        (CAPS, {"wall_s": 18000, "memory_used_mb": 3000, "disk_used_mb": 3000}, "runtime"),
        (CAPS, {"wall_s": 17000}, "runtime"),  # its inputs took a while
        (CAPS, {"memory_used_mb": 3000, "disk_used_mb": 3000}, "removed"),
        ("RequestMemory * 2 < ResidentSetSize / 1024 || X", {"memory_used_mb": 1500}, "removed"),
        ("RequestMemory * 2 < ResidentSetSize / 1024 || X", {"memory_used_mb": 2001}, "memory"),
        ("MemoryUsage < 50 && DiskUsage > RequestDisk || X", {"disk_used_mb": 1001}, "disk"),
        ("MemoryUsage > SomeLimit || X", {"memory_used_mb": 1001}, "memory"),
        ("MemoryUsage > 0 && MemoryUsage > RequestMemory || X", {}, "removed"),
        (f"{SETTLED} && (MemoryUsage > 900 || DiskUsage > 9)", {}, "disk"),
        (f"(MemoryUsage > 900 || DiskUsage > 9) && {SETTLED}", {}, "disk"),
        (f"{SETTLED} && NumJobStarts > 3 || DiskUsage > RequestDisk", {"disk_mb": 9}, "disk"),
        (f"JobStatus == 5 && {SETTLED} || DiskUsage > RequestDisk", {"disk_mb": 9}, "disk"),
        (f"JobStatus == 5 && {SETTLED} || RemoteWallClockTime > MaxRuntime", {}, "runtime"),
        ("MemoryUsage > int(MyRequestMemory * 0.5) || X", {"memory_used_mb": 510}, "memory"),
        ("RequestMemory - MemoryUsage < 100 || X", {"memory_used_mb": 950}, "memory"),
        (f"{SETTLED} && MemoryUsage > RequestMemory", {}, "memory"),
        ("MemoryUsage > SomeLimit || X", {}, "removed"),
        ("MemoryUsage > 1 / 0 || DiskUsage > 1 + * 2 || )DiskUsage( > 1", {}, "removed"),
    ],
)
def test_an_expressions_own_limits_count_and_not_the_requests(text, figures, cause):
    assert cause_of(expression(text, **{"wall_s": 900, **figures})) == cause


def test_unless_exit_sees_the_code_behind_an_on_exit_hold():
    assert actions([held(3, 0, "too much memory", exit_code=42, unless_exit=42)]) == ["fail"]


FOR_A_PERSON = {
    "missing-input": [
        held(13, 2, f"{IN_AT_AP}reading from file /home/ann/a.txt: {ENOENT}"),
        held(13, 2, f"{OLD_READ}: error reading from /home/ann/a.txt: {ENOENT}"),
        held(8, 2, f"{FROM}Failed to open '/home/ann/a.txt' as standard input: No such file"),
    ],
    "missing-folder": [
        held(12, 2, f"{OUT_AT_AP}writing to file /home/ann/out/a.txt: {ENOENT}"),
        held(
            12,
            2,
            f"{OLD_SENT}; SHADOW at 10.0.0.2 failed to write to file /home/ann/out/a: {ENOENT}",
        ),
        held(7, 2, f"{FROM}Failed to open '/home/ann/out/a.log' as standard error: No such file"),
        held(14, 2, "Cannot access initial working directory /home/ann/out: No such file"),
    ],
    "quota": [
        held(12, 122, f"{OUT_AT_AP}writing to file /home/ann/a: (errno 122) Disk quota exceeded"),
        held(12, 28, f"{OUT_AT_AP}writing to file /home/a: (errno 28) No space left on device"),
        held(12, 256, f"{TO_URL}Unable to write /data/ann/a; disk quota exceeded", exit_code=0),
        held(12, 122, f"{OUT_AT_AP}writing to file /home/a: Disk quota exceeded", exit_code=1),
    ],
    "wrong-path": [held(12, 20, f"{OUT_AT_AP}writing to file /a/b: (errno 20) Not a directory")],
    "permission": [held(13, 13, f"{IN_AT_AP}reading from file /a: (errno 13) Permission denied")],
    "url": [
        *(held(13, 256, f"{BY_URL}The server said: {code} No") for code in (401, 403, "404.")),
        held(13, 256, f"{BY_URL}Specification.FileNotFound Error: Error code 5011"),
        held(13, 256, f"{BY_URL}Server responded with an error: [3011] No such file"),
        held(12, 256, f"{TO_URL}remote object already exists, upload aborted", exit_code=0),
        held(0, 0, f"{FROM}FILETRANSFER:1:non-zero exit (1) from a_plugin. Error: 404: No path"),
    ],
    "credential": [
        held(4, 0, "No token"),
        held(13, 256, f"{BY_URL}your token has expired"),
        held(26, 0, "Held for an expired user proxy"),
    ],
    "image": [
        held(35, 0, f"{FROM}Cannot pull image ann/fit:v9: not found"),
        held(35, 0, f"{FROM}Cannot pull image ann/fit: pull access denied for ann/fit"),
    ],
    "apptainer-image": [
        held(19, 0, f"{FROM}Unable to build image docker://ann/fit:v9: manifest unknown"),
    ],
    "transfer-cap": [held(32, 0, "too large"), held(33, 0, "too large")],
    "submit-file": [held(5), held(21, 101, f"{FROM}CPU usage exceeded request_cpus"), held(49)],
}


def is_blamed(outcome):
    dag = Dag()
    dag.ends(**{k: v for k, v in outcome.to_json().items() if k != "node"}, host="h")
    return bool(dag.known.places["host"]["h"].marks)


@pytest.mark.parametrize(
    "rule, outcome", [(rule, each) for rule, its in FOR_A_PERSON.items() for each in its]
)
def test_what_only_a_person_can_mend_parks_at_once_and_blames_no_host(rule, outcome):
    decision = last([outcome])
    assert (decision.action, decision.rule) == ("park", rule)
    assert not is_blamed(outcome)


@pytest.mark.parametrize(
    "outcome, runs, waits, blames",
    [
        (
            held(13, 28, f"{IN_AT_EP}writing to /s/a: (errno 28) No space left on device"),
            5,
            True,
            True,
        ),
        (held(13, 2, f"{IN_AT_EP}writing to file /scratch/a: {ENOENT}"), 5, True, True),
        (
            held(13, 256, f"{BY_URL}timed out ( URL file = https://a.org/404/run-403.dat )"),
            5,
            True,
            True,
        ),
        (held(35, 0, f"{FROM}toomanyrequests: slow down"), 5, True, True),
        (held(35, 0, f"{FROM}Cannot pull image a: Head /v2/a/manifests/1: timeout"), 5, True, True),
        (held(35, 0, f"{FROM}Cannot pull image a: permission denied at a.sock"), 5, True, True),
        (held(19, 0, f"{FROM}The image /cvmfs/a/b does not exist"), 3, False, True),
        (held(13, 256, f"{BY_URL}Attempt #2: timeout; Attempt #1: status 404"), 5, True, True),
        (held(13, 256, f"{BY_URL}writing a.dat: Disk quota exceeded"), 5, True, True),
        (held(13, 122, f"{FROM}STARTER at a failed to write: quota exceeded"), 5, True, True),
        (held(12, 28, f"{OLD_READ}; STARTER at a failed to write: No space left"), 5, True, True),
        (held(7, 30, f"{FROM}Failed to open '/d/o': Read-only file system"), 5, True, False),
        (held(19, 0, f"{FROM}No image docker://a: apptainer: command not found"), 3, False, True),
        (held(13, 256, f"{BY_URL}no answer from the proxy before time expired"), 5, True, True),
        (held(35, 0, f"{FROM}Cannot connect to the Docker daemon"), 5, True, True),
        (held(13, 122, f"{IN_AT_EP}writing to /s/a: Disk quota exceeded"), 5, True, True),
        (held(13, 256, f"{BY_URL}error: 404 bytes, then it stalled (403 ms)"), 5, True, True),
        (
            held(7, 13, f"{FROM}'/s/_condor_stdout' as standard output: Permission denied"),
            5,
            True,
            True,
        ),
        (
            held(14, 2, "working directory /a: No such file", findings={"is_there": "/a"}),
            5,
            True,
            False,
        ),
        (held(22, 0, "Failed to initialize user log"), 5, True, False),
        (held(12, 2, f"{OUT_AT_EP}reading from file /s/o: {ENOENT}", exit_code=0), 2, False, False),
        (held(6, 8, f"{FROM}Failed to execute '/s/a.sh': Exec format error"), 2, False, True),
        (held(43, 0, f"{FROM}Pre script failed."), 3, False, True),
    ],
)
def test_what_may_pass_is_retried(outcome, runs, waits, blames):
    assert actions([outcome] * runs) == ["retry"] * (runs - 1) + ["fail"]
    assert (last([outcome]).delay_s >= 60, is_blamed(outcome)) == (waits, blames)


def test_a_fault_of_the_access_point_avoids_no_host_and_that_of_a_workers_mount_does():
    stale = "Cannot access initial working directory /data: Stale file handle"
    for outcome in (held(22, 0, "Failed to initialize user log"), held(48), held(14, 116, stale)):
        assert not last([outcome.replace(host="a")]).avoid_hosts
    assert last([held(14, 116, FROM + stale, host="a")]).avoid_hosts == ["a"]


@pytest.mark.parametrize(
    "reason, facts, rule",
    [
        ("Held by ON_EXIT_HOLD due to exit signal 11.", {}, "crash"),
        ("Held by ON_EXIT_HOLD due to exit code 42.", {}, "answer"),
        ("Held by ON_EXIT_HOLD due to exit signal 11.", {"exit_code": 42}, "answer"),
        ("Held by ON_EXIT_HOLD due to exit code 0.", {}, "rest"),
        ("The job attribute OnExitHold expression 'Signal 11' evaluated to TRUE", {}, "rest"),
    ],
)
def test_an_old_logs_on_exit_hold_has_only_its_words_to_tell_the_end(reason, facts, rule):
    policy = rules(
        {"name": "crash", "signals": [11]}, {"name": "answer", "exit_codes": [42]}, {"name": "rest"}
    )
    assert last([held(3, 0, reason, **facts)], policy).rule == rule


def test_those_words_never_end_a_dag():
    assert actions([held(3, 0, "ON_EXIT_HOLD for exit code 2", abort_on=2)]) == ["retry"]


def test_an_unwritten_output_gets_the_nodes_own_retry():
    said = f"{OUT_AT_EP}reading from file /s/o: {ENOENT}"
    assert actions([held(12, 2, said, exit_code=0, own_retries=3)] * 4) == ["retry"] * 3 + ["fail"]


def test_the_path_that_a_node_is_parked_for():
    assert {missing_path(o) for o in FOR_A_PERSON["missing-input"]} == {("/home/ann/a.txt", False)}
    assert {missing_path(o) for o in FOR_A_PERSON["missing-folder"]} == {("/home/ann/out", True)}
    for outcome in (
        held(6, 2, "No such file"),
        held(13, 2, f"{IN_AT_EP}reading from /a: {ENOENT}"),
    ):
        assert missing_path(outcome) is None


def test_a_node_goes_on_by_itself_once_for_each_path():
    def parked(node, path):
        return door.settle(dag.known, dag.policy, node.prepared(Pending()), missing_input(path), 1)

    dag = Dag()
    node = parked(Node(name="A"), "/a")
    assert node.awaited_path == ("/a", False)
    node = node.supplied("/a", 1, 2)
    assert (node.state, node.awaited_path, node.was_parked) == ("ready", None, True)
    assert parked(node, "/b").awaited_path == ("/b", False)
    again = parked(node, "/a")  # it is there for us, and not for HTCondor
    assert again.awaited_path is None
    assert parked(again.resubmitted(resubmitted(), 1), "/a").awaited_path == ("/a", False)


def test_the_host_in_a_text():
    assert host_in("Error from slot1_7@glidein_12_34@wn1.example.org: no") == "wn1.example.org"
    assert (host_in(IN_AT_AP), host_in(BY_URL)) == ("node7.example.edu", None)
