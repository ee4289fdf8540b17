"""The table of causes in docs/policy.md."""

import pytest
from core.stories import WITH_THE_DAG, ended

from crabwrap.core.causes import CAUSES, OUT_OF_PATIENCE, cause_of, is_blameless, speaks_for_node
from crabwrap.testing import exited, held, killed, out_of_memory, removed, succeeded

ROWS = {
    "host": [exited(1, cause="host")],
    "hang": [killed(cause="hang")],
    "memory": [held(21, 102), held(34, 102), held(34)],
    "disk": [held(21, 104), held(34, 104), held(34, 0, "Job has exceeded request_disk (1 GB)")],
    "runtime": [held(46), held(47, 1), held(21, 103), held(34, 103)],
    "input": [held(13, 13), held(32), held(8, 2)],
    "output": [held(12, 2), held(33), held(12, 2, exit_code=0)],
    "held": [held(1), held(21), held(26, 0, "The administrator says no"), ended(hold_code=3)],
    "removed": [removed(), removed(""), removed("The periodic_remove expression was true")],
    "submit": [ended(cause="submit")],
    "script": [ended(pre_code=1), exited(0, post_code=1)],
    "lost": [ended(), ended(pre_code=0), ended(report_code=0)],
    "no-report": [ended(cause="no-report")],
    "signal": [killed(11), held(12, 2, signal=11)],
    "exit": [exited(1), exited(0, report_code=8020), ended(report_code=1), held(12, exit_code=1)],
}


def test_the_causes_are_the_documented_ones_in_their_order():
    assert list(CAUSES) == list(ROWS)


@pytest.mark.parametrize("cause", ROWS)
def test_each_is_recognised(cause):
    assert {cause_of(outcome) for outcome in ROWS[cause]} == {cause}


def test_who_may_be_behind_each():
    assert {cause for cause, its in CAUSES.items() if not its.blames_host} == {
        "memory", "disk", "runtime", "removed", "submit", "lost",
    }  # fmt: skip
    assert {cause for cause, its in CAUSES.items() if its.from_runner} == {
        "host", "hang", "memory", "disk", "runtime",
    }  # fmt: skip


@pytest.mark.parametrize(
    "cause, reasons",
    [
        ("memory", ["Over MEMORY limit", "RSS too high", "ResidentSetSize > 9", "OOM killed"]),
        ("disk", ["DiskUsage too high", "used 900 KB of space", "out of scratch space"]),
        ("runtime", ["Wall time exceeded", "wallclock", "MaxRuntime", "Execution time is over"]),
        ("runtime", ["allowed duration", "lifetime is over", "Removed due to time limit"]),
    ],
)
def test_a_pools_own_policy_is_understood_from_its_words(cause, reasons):
    for reason in reasons:
        stopped = [removed(reason), ended(hold_reason=reason)]
        stopped += [held(code, 0, reason) for code in (3, 21, 26, 34)]
        assert {cause_of(outcome) for outcome in stopped} == {cause}, reason


@pytest.mark.parametrize(
    "outcome, cause",
    [
        (removed("Removed due to idle time limit"), "removed"),
        (removed("no room in the classroom"), "removed"),
        (removed("too much memory (by user ann)"), "removed"),
        (held(1, 0, "it uses too much memory"), "held"),
        (held(13, 2, "reading from file /disk/memory.dat"), "input"),
        (held(21, 104, "memory"), "memory"),
        (held(21, 104, "Error from slot1@highmemory: over the limit"), "disk"),
    ],
)
def test_words_count_only_where_a_policy_wrote_them_and_then_beat_subcodes(outcome, cause):
    assert cause_of(outcome) == cause


@pytest.mark.parametrize(
    "figures, cause",
    [
        ({"memory_mb": 100, "memory_used_mb": 99, "disk_mb": 50, "disk_used_mb": 50}, "disk"),
        ({"memory_mb": 100, "memory_used_mb": 101, "disk_mb": 50, "disk_used_mb": 60}, "memory"),
        ({"memory_used_mb": 500, "disk_mb": 0.5, "disk_used_mb": 0.6}, "disk"),
        ({"memory_mb": 1, "runtime_s": 60, "wall_s": 61}, "runtime"),
        ({}, "held"),
    ],
)
def test_the_figures_tell_when_the_reason_quotes_a_whole_expression(figures, cause):
    reason = "'MemoryUsage > RequestMemory || DiskUsage > RequestDisk || WallTime > Max' was TRUE"
    assert cause_of(held(26, 0, reason, **figures)) == cause


def test_a_reason_that_names_two_needs_the_figures_too():
    reason = "memory or disk"
    assert cause_of(removed(reason, disk_mb=5, disk_used_mb=6)) == "disk"
    assert cause_of(removed(reason)) == "removed"


@pytest.mark.parametrize(
    "outcome, cause",
    [
        (out_of_memory(cause="hang"), "hang"),
        (out_of_memory(signal=9, remove_reason="via condor_rm (by user ann)"), "memory"),
        (held(13, 2, exit_code=1), "input"),
        (removed(signal=9, post_code=1), "removed"),
        (killed(post_code=1), "script"),
        (ended(post_code=1), "script"),
        (ended(pre_code=1, post_code=0), "script"),
        (killed(report_code=8020), "signal"),
        (held(12, 2, signal=6, report_code=1), "signal"),
    ],
)
def test_the_first_that_applies_wins(outcome, cause):
    assert cause_of(outcome) == cause


def test_a_success_is_exit_0_or_the_word_of_the_nodes_own_post():
    assert cause_of(succeeded()) is cause_of(ended(exit_code=0, pre_code=0)) is None
    assert cause_of(exited(1, post_code=0)) is cause_of(killed(post_code=0)) is None


def test_a_required_report_must_be_there():
    for outcome in (ended(exit_code=0), ended(exit_code=1), killed(), ended(post_code=0)):
        assert cause_of(outcome, report_required=True) == "no-report"
    assert cause_of(succeeded(), report_required=True) is None
    assert cause_of(exited(1, post_code=0), report_required=True) is None
    assert cause_of(ended(), report_required=True) == "lost"


def test_a_failure_that_a_quarantine_explains_is_the_hosts():
    def cause(**learned):
        return cause_of(killed(cause="hang", host="a", site="N", learned=learned))

    assert cause(excused=True, bad_hosts=["a"]) == cause(excused=True, bad_sites=["N"]) == "host"
    assert cause(excused=True, bad_hosts=["b"], bad_sites=["S"]) == "hang"
    assert cause(excused=True) == cause(bad_hosts=["a"]) == "hang"


@pytest.mark.parametrize("reason", [*WITH_THE_DAG, OUT_OF_PATIENCE])
def test_a_removal_on_account_of_others_is_blameless_unless_the_job_had_failed(reason):
    outcomes = [removed(reason), held(1, remove_reason=reason), out_of_memory(remove_reason=reason)]
    assert [is_blameless(job, cause_of(job)) for job in outcomes] == [True, True, False]


def test_any_other_removal_is_not():
    for job in (removed(), removed("not DAG Abort: just me"), held(1), exited(1)):
        assert not is_blameless(job, cause_of(job))


def test_the_first_real_failure_speaks_for_a_node_with_several_jobs():
    fine, also_fine = succeeded(job_id="1.0"), succeeded(job_id="1.1")
    swept = removed("Node Error: DAG node A (1.3.0) got ULOG_JOB_TERMINATED event.")
    assert speaks_for_node([fine, swept, exited(3), exited(4)]) == exited(3)
    assert speaks_for_node([swept, removed(), exited(3)]) == removed()
    assert speaks_for_node([fine, swept, also_fine]) is swept
    assert speaks_for_node([fine, fine, also_fine]) == also_fine
    large = fine.replace(memory_used_mb=900, disk_used_mb=5)
    small = also_fine.replace(memory_used_mb=100, disk_used_mb=7, cpus_used=0.5)
    assert speaks_for_node([large, small]) == small.replace(memory_used_mb=900)


def test_a_job_with_no_report_speaks_only_where_one_is_required():
    silent, fine = ended(exit_code=0), succeeded()
    assert speaks_for_node([silent, fine]) == fine
    assert speaks_for_node([silent, fine], report_required=True) is silent
