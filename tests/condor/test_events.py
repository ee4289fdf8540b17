import re
import time

import htcondor2
from hypothesis import given
from hypothesis import strategies as st
from offline import event, exited, started, submitted

from crabwrap import load_policy
from crabwrap.condor import events
from crabwrap.condor.outcomes import outcome_of

HELD = event(
    12,
    8,
    "Job was held.",
    "\tError from slot1@wn-b: memory usage exceeded",
    "\tCode 21 Subcode 102",
)
REMOVED = event(
    9, 8, "Job was aborted.", "\tcrabwrap removed the job from hold; code=; memory=300; disk=2048"
)
LOG = (
    submitted(7, "A")
    + submitted(8, "B")
    + started(8, "wn-b")
    + started(7)
    + HELD
    + exited(7, 84)
    + REMOVED
)


def test_it_reads_what_htcondor_reads(tmp_path):
    (tmp_path / "log").write_text(LOG)
    theirs = {
        (e.cluster, int(e.type)): e for e in htcondor2.JobEventLog(str(tmp_path / "log")).events(0)
    }
    (a,), (b,) = (events.find_cluster(str(tmp_path / "log"), cluster) for cluster in (7, 8))
    assert (a.exit_code, a.time) == (theirs[7, 5]["ReturnValue"], theirs[7, 5].timestamp)
    assert a.usage["memory"] == [
        theirs[7, 5][key] for key in ("MemoryUsage", "RequestMemory", "Memory")
    ]
    hold = [theirs[8, 12][key] for key in ("HoldReasonCode", "HoldReasonSubCode", "HoldReason")]
    assert [b.hold_code, b.hold_subcode, b.hold_reason] == hold
    assert b.remove_reason == theirs[8, 9]["Reason"]
    assert outcome_of("B", b, load_policy()).memory_used_mb == 300


def test_a_job_that_is_removed_just_after_its_end_has_ended(tmp_path):
    late = event(
        9, 7, "Job was aborted.", "\tNode Error: DAG node A (7.0.0) got ULOG_JOB_TERMINATED"
    )
    judged = event(16, 7, "POST Script terminated.", "\t(1) Normal termination (return value 1)")
    for code in (0, 84):
        (tmp_path / "log").write_text(
            submitted(7, "A") + started(7) + exited(7, code) + late + judged
        )
        (job,) = events.find_cluster(str(tmp_path / "log"), 7)
        assert (job.status, job.exit_code, job.remove_reason, job.judged) == (
            "ended",
            code,
            None,
            1,
        )


def test_a_job_is_found_across_blocks_wherever_they_are_cut(tmp_path):
    others = "".join(submitted(n, "x") + started(n) + exited(n, 0) for n in range(100, 400))
    for padding in range(0, 1200, 37):
        tail = submitted(500, "y" * padding)
        (tmp_path / "log").write_text(
            submitted(7, "A") + others + started(7) + others + exited(7, 3) + tail
        )
        (job,) = events.find_node(str(tmp_path / "log"), "A")
        assert (job.node, job.host, job.exit_code) == ("A", "wn-a", 3)


def judged(cluster):
    return event(
        16, cluster, "POST Script terminated.", "\t(1) Normal termination (return value 0)"
    )


def lives(clusters):
    return "".join(submitted(n, "x") + started(n) + exited(n, 0) + judged(n) for n in clusters)


def unjudged(tmp_path, log):
    (tmp_path / "log").write_text(log)
    jobs, since = events.unjudged_jobs(str(tmp_path / "log"))
    return {job.cluster: job for job in jobs if job.started}, since


def test_the_unjudged_jobs_of_a_short_log_are_all_of_them(tmp_path):
    jobs, since = unjudged(tmp_path, submitted(5, "Idle") + LOG + lives([9]) + started(10))
    assert {n: job.status for n, job in jobs.items()} == {7: "ended", 8: "removed", 10: "running"}
    assert (jobs[7].exit_code, jobs[8].host, since) == (84, "wn-b", 0)


def test_a_long_log_gives_the_jobs_that_started_lately_and_says_since_when(tmp_path):
    def on(day, text):
        return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", f"2026-01-0{day} 12:00:00", text)

    log = on(1, submitted(1, "Far", "t", "far") + submitted(2, "Old") + started(2))
    log += on(1, lives(range(100, 8000)) + submitted(3, "Near", "t", "near"))
    log += on(2, lives(range(8000, 10_000)))
    log += on(3, started(1, "wn-x") + started(3) + exited(3, 1) + lives(range(10_000, 10_100)))
    jobs, since = unjudged(tmp_path, log)
    assert jobs.keys() == {1, 3}
    assert (jobs[1].host, jobs[1].status, jobs[1].notes) == ("wn-x", "running", {})
    assert (jobs[3].exit_code, jobs[3].notes["work"]) == (1, "near")
    assert since == time.mktime((2026, 1, 2, 12, 0, 0, 0, 0, -1))


def test_few_events_are_parsed_however_many_jobs_run(tmp_path):
    clusters = range(100, 20_100)
    log = "".join(submitted(n, "x") for n in clusters) + "".join(map(started, clusters))
    jobs, since = unjudged(tmp_path, log)
    assert 500 <= len(jobs) <= 3000 and since
    assert sorted(jobs) == list(clusters[-len(jobs) :])


@given(
    st.integers(0, len(LOG)),
    st.integers(0, len(LOG)),
    st.binary(max_size=20) | st.sampled_from([b"\n...\n", b"9" * 30, b"-"]),
)
def test_a_damaged_or_cut_log_raises_nothing(tmp_path_factory, cut, place, noise):
    path, data = tmp_path_factory.getbasetemp() / "damaged.log", LOG.encode()
    path.write_bytes((data[:place] + noise + data[place:])[:cut])
    jobs = [
        *events.unjudged_jobs(str(path))[0],
        *events.find_cluster(str(path), 7),
        *events.find_node(str(path), "B"),
    ]
    jobs += [job for its in events.jobs_by_node(str(path), {"A", "B"}).values() for job in its[-1]]
    for job in jobs:
        outcome = outcome_of("A", job, POLICY)
        assert outcome.exit_code in (None, 84) or noise


POLICY = load_policy()
