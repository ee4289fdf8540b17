"""The sentence that says what happened to an attempt."""

import re

import pytest
from core.stories import ended, lost

from crabwrap.core.causes import cause_of
from crabwrap.core.wording import error_line, failure_line, what_happened, what_is_missing
from crabwrap.testing import (
    exited,
    held,
    killed,
    missing_input,
    out_of_disk,
    out_of_memory,
    out_of_time,
    removed,
)


def said(outcome):
    return what_happened(outcome, cause_of(outcome))


@pytest.mark.parametrize(
    "outcome, sentence",
    [
        (ended(cause="host", message="No GPU."), "The host is bad: No GPU."),
        (ended(cause="hang"), "The job hung."),
        (out_of_memory(used="3GB"), "The job ran out of memory (asked for 2 GB, used 3 GB)."),
        (out_of_memory(requested=None), "The job ran out of memory."),
        (out_of_disk(memory_mb=5), "The job ran out of disk (asked for 10 GB)."),
        (out_of_time(used="90m", requested=None), "The job ran out of time (used 1h30m)."),
        (held(13, 13, "Denied"), "An input could not be transferred: Denied."),
        (missing_input("/data/a b.dat"), "The input file /data/a b.dat is missing."),
        (held(12, 28, "Full"), "An output could not be transferred: Full."),
        (held(1, 0, "Wait", remove_reason="Gone"), "The job was held: Wait."),
        (held(1, 0, "Wait", message="Ours"), "The job was held: Ours."),
        (removed("By EX. "), "The job was removed: By EX."),
        (ended(cause="submit"), "The job could not be submitted."),
        (ended(pre_code=3), "The node's own PRE script failed with code 3."),
        (exited(1, post_code=4, message="x"), "The node's own POST script failed with code 4."),
        (lost(), "No record of the job's end survives."),
        (ended(cause="no-report"), "The job left no usable report."),
        (held(12, 2, "No output", signal=11), "The job was killed by signal 11."),
        (exited(8020, message="x"), "The job exited with code 8020."),
    ],
)
def test_each_cause_has_its_sentence(outcome, sentence):
    assert said(outcome) == sentence


def test_a_handlers_summary_follows():
    outcome = killed(9, findings={"summary": "Rank 3 hung in NVTX. "})
    assert said(outcome) == "The job was killed by signal 9. Rank 3 hung in NVTX."


def test_other_peoples_words_keep_their_start_and_their_end():
    assert said(removed("first\n\n second")) == "The job was removed: first second."
    long = removed(f"Go{'x' * 999}ne", findings={"summary": f"Hu{'y' * 999}ng"})
    cut = r"The job was removed: Gox+\.\.\.x+ne\. Huy+\.\.\.y+ng\."
    assert re.fullmatch(cut, said(long)) and len(said(long)) < 830
    assert re.fullmatch(r"Gox{196}\.\.\.x{197}ne", error_line(long))


def test_a_nodes_own_script_is_named():
    named = {"findings": {"own_script": "./check.sh"}, "cause": "script"}
    assert said(ended(pre_code=3, **named)).endswith("PRE script failed with code 3: ./check.sh.")
    assert failure_line(ended(pre_code=3, **named)) == "PRE script exited 3: ./check.sh"
    assert failure_line(exited(0, post_code=1, log="No rows", **named)) == (
        "POST script exited 1: ./check.sh, after the job said: No rows"
    )
    killed_post = exited(0, post_code=-9, cause="script")
    assert failure_line(killed_post) == "POST script was killed by signal 9"
    assert failure_line(exited(1, log="No rows", cause="exit")) == "No rows"


def test_a_file_is_missing_only_if_the_hold_says_so_and_names_it():
    reason = missing_input("a.dat").hold_reason
    assert what_is_missing(held(13, 2, reason)) == "input file a.dat"
    for outcome in (held(13, 13, reason), held(13, 2), exited(1)):
        assert what_is_missing(outcome) is None


def test_the_error_line_is_the_holds_unless_the_job_had_crashed():
    assert error_line(held(12, 2, "No output", log="KeyError", cause="output")) == "No output"
    assert error_line(removed("Gone", log="KeyError")) == "Gone"
    for cause in ("exit", "signal"):
        assert error_line(held(12, 2, "No output", log="a\nKeyError\n", cause=cause)) == "KeyError"
    assert error_line(exited(1, log="KeyError", message="Failed")) == "KeyError"
    assert error_line(exited(1, log="\n", message="Failed")) == "Failed"
    assert error_line(exited(1)) == ""
