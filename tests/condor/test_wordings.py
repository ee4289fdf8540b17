"""Events as HTCondor 23 to 25 word them, in text and in JSON. htcondor2 says what each means."""

import json

import classad2
import htcondor2
import pytest
from offline import Offline, event, exited, started, submitted

from crabwrap import load_policy
from crabwrap.condor import events
from crabwrap.condor.outcomes import outcome_of

NOTES = "crabwrap:~~t0ken~~w~~100~~10MB~~~~;~~"
RAN = [f"\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run {whose} Usage" for whose in ("Remote", "Local")]
RAN += [f"\t0  -  Run Bytes {way} By Job" for way in ("Sent", "Received")]
NO_INPUT = "Transfer input files failure at the execution point using protocol osdf. Details: slow"


def submitted_by_25(cluster, node, notes=NOTES, batch="my.dag+1"):
    ad = f"[ JobBatchName = {classad2.quote(batch)}; DAGNodeName = {classad2.quote(node)} ]"
    return event(
        0, cluster, "Job submitted from host: <127.0.0.1:9618>", f"    {ad}", f"    {notes}"
    )


def evicted(cluster, codes="", *reason):
    return event(4, cluster, f"Job was evicted.{codes}", "\t(0) CPU times", *RAN, *reason)


def held(cluster, reason, code, subcode):
    return event(12, cluster, "Job was held.", f"\t{reason}", f"\tCode {code} Subcode {subcode}")


def aborted(cluster, reason="via condor_rm (by user ann)"):
    return event(9, cluster, "Job was aborted.", f"\t{reason}")


def theirs(path):
    return list(htcondor2.JobEventLog(str(path)).events(0))


def as_json(path):
    """As HTCondor writes a log in JSON: each event's ad, with its braces on lines of their own."""

    def plain(value):
        is_ad = isinstance(value, (classad2.ClassAd, htcondor2.JobEvent, dict))
        return {name: plain(value[name]) for name in value} if is_ad else value

    written = path.with_suffix(".json")
    ads = (json.dumps(plain(e), indent=4, ensure_ascii=False) for e in theirs(path))
    written.write_text("".join(f"{ad}\n" for ad in ads))
    assert [e.type for e in theirs(written)] == [e.type for e in theirs(path)]
    return written


@pytest.fixture(params=["text", "json"])
def log(request, tmp_path):
    def write(*texts):
        (tmp_path / "log").write_text("".join(texts))
        assert len(theirs(tmp_path / "log")) == len(texts)
        return str(as_json(tmp_path / "log") if request.param == "json" else tmp_path / "log")

    return write


def outcome(path, cluster=7):
    (job,) = events.find_cluster(path, cluster)
    return outcome_of("A", job, load_policy())


@pytest.mark.parametrize("node", ["A", "S+a:0", 'a"b\\c', "nœud"])
@pytest.mark.parametrize("submit", [submitted, submitted_by_25], ids=["23", "25.11"])
def test_a_node_is_found_by_its_submit_event(log, submit, node):
    decoy = submitted_by_25(8, f"{node}2", batch=f'x"; DAGNodeName = "{node}')
    path = log(submit(7, node), decoy, started(7), exited(7, 3))
    assert theirs(path)[0]["StructuredNotes"]["DAGNodeName"] == node
    (job,) = events.find_node(path, node)
    assert (job.cluster, job.node, job.exit_code, job.host) == (7, node, 3, "wn-a")
    assert job.time == theirs(path)[-1].timestamp and job.usage["memory"] == [5, 128, 128]
    assert job.notes["memory"] in ("100", "128")
    assert events.jobs_by_node(path, {node}) == {node: [[job]]}


def test_a_job_that_succeeded_while_dagman_was_dead_does_not_run_again(tmp_path):
    dag = Offline(tmp_path)
    assert dag.pre() == 0
    token = dag.submit_text().partition("crabwrap:~~")[2][:12]
    dag.append(submitted_by_25(7, "A", f"crabwrap:~~{token}~~") + started(7) + exited(7, 0))
    assert dag.pre() == 5


@pytest.mark.parametrize(
    "codes, failed",
    [("", False), (" Code 1011 Subcode 0", False), (" Code 1021 Subcode 0", True)],
    ids=["23", "24: preempted", "24: a broken container"],
)
def test_a_run_that_htcondor_requeued_is_its_own_hosts(log, codes, failed):
    path = log(submitted(7, "A"), started(7), evicted(7, codes), started(7, "wn-b"), exited(7, 0))
    found = outcome(path)
    assert (found.host, found.exit_code) == ("wn-b", 0)
    assert [(run["host"], run["failed"]) for run in found.reruns] == [("wn-a", failed)]


def exception(cluster, reason):
    return event(7, cluster, "Shadow exception!", f"\tError from slot1@wn-a: {reason}", *RAN[2:])


@pytest.mark.parametrize(
    "reason, failed",
    [("the starter is broken", True), ("SHADOW at ap failed to write to file /a: quota", False)],
)
def test_an_exception_is_the_hosts_unless_it_names_the_access_point(log, reason, failed):
    texts = submitted(7, "A"), started(7), exception(7, reason), started(7, "wn-b"), exited(7, 0)
    assert [run["failed"] for run in outcome(log(*texts)).reruns] == [failed]


def test_a_hold_with_no_reason_has_that_of_the_exception_before_it(log):
    texts = submitted(7, "A"), exception(7, "no such URL"), held(7, "Reason unspecified", 0, 0)
    assert outcome(log(*texts)).hold_reason.endswith("no such URL")


def test_a_run_that_never_started_is_its_hosts_too(log):
    reason = "\tReason: Error from slot1@wn-c: the plugin is broken"
    broken = evicted(7, " Code 13 Subcode -1002", reason)
    found = outcome(log(submitted(7, "A"), broken, broken, started(7), exited(7, 0)))
    assert [(run["host"], run["failed"]) for run in found.reruns] == [("wn-c", True)] * 2


@pytest.mark.parametrize(
    "reason, facts, host",
    [
        (NO_INPUT.replace("the execution point", "slot1_2@wn-b"), "", "wn-b"),
        (NO_INPUT, "slot=slot1_2@wn-b", "wn-b"),
        (NO_INPUT, "", None),
    ],
)
def test_a_transfer_that_fails_after_an_eviction_is_not_the_first_hosts(log, reason, facts, host):
    end = aborted(7, f"crabwrap removed the job from hold; {facts}")
    found = outcome(log(submitted(7, "A"), started(7), evicted(7), held(7, reason, 13, 256), end))
    assert (found.host, found.wall_s, found.hold_subcode) == (host, None, 256)
    assert [(run["host"], run["failed"]) for run in found.reruns] == [("wn-a", False)]


def test_the_eviction_before_a_hold_is_the_same_run(log):
    why = "Error from slot1@wn-a: memory usage exceeded"
    found = outcome(
        log(submitted(7, "A"), started(7), evicted(7), held(7, why, 21, 102), aborted(7))
    )
    assert (found.host, found.reruns, found.hold_reason) == ("wn-a", (), why)


def test_a_job_removed_while_it_runs_has_its_use_from_its_last_sample(log):
    sample = event(6, 7, "Image size of job updated: 9", "\t140  -  MemoryUsage of job (MB)")
    assert outcome(log(submitted(7, "A"), started(7), sample, aborted(7))).memory_used_mb == 140


def test_a_request_that_grew_on_eviction_is_marked(log):
    short = evicted(7, " Code 34 Subcode 102")
    found = outcome(log(submitted(7, "A"), started(7), short, started(7), exited(7, 1)))
    assert found.reruns[0]["short_of"] == "memory"


def test_the_time_of_many_evictions_all_counts(tmp_path):
    def at(text, minute):
        return text.replace(text[18:37], f"2026-01-05 10:{minute:02}:00", 1)

    runs = [at(started(7), n) + at(evicted(7), n + 1) for n in range(0, 58, 2)]
    (tmp_path / "log").write_text("".join([submitted(7, "A"), *runs, started(7), exited(7, 0)]))
    reruns = outcome(str(tmp_path / "log")).reruns
    assert (len(reruns), sum(run["wall_s"] for run in reruns)) == (20, 29 * 60)


def test_an_old_logs_address_does_not_make_another_host(log):
    by_address = event(1, 7, "Job executing on host: <10.0.0.1:9618>")
    why = "Error from slot1@wn-a: memory usage exceeded"
    found = outcome(log(submitted(7, "A"), by_address, evicted(7), held(7, why, 21, 102)))
    assert (found.reruns, found.wall_s is None) == ((), False)


def test_our_own_clauses_are_no_part_of_the_jobs_reason(log):
    said = "The job attribute PeriodicRemove expression '{}(NumJobStarts > 3)' evaluated to TRUE"
    ours = "(JobStatus =?= 1 && time() > QDate + 86400) || MY.CrabwrapRemove =?= true || "
    found = outcome(log(submitted(7, "A"), started(7), aborted(7, said.format(ours))))
    assert found.remove_reason == said.format("")
