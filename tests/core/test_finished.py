"""Which of a node's jobs a retry may skip."""

import pytest
from core.nodes import NEW, after
from hypothesis import given
from hypothesis import strategies as st

from crabwrap.core import finished
from crabwrap.core.causes import OUT_OF_PATIENCE
from crabwrap.core.outcome import Outcome, Resubmit

ITEMS = dict(enumerate("wxyz"))
RECORD = finished.record_of({0, 1, 3}, ITEMS, "basis")
EXITED = Outcome(node="A", exit_code=1, finished_jobs=RECORD)
HELD = Outcome(node="A", hold_code=34, hold_subcode=102, memory_mb=100, finished_jobs=RECORD)


@given(st.sets(st.integers(0, 60)))
def test_ranges_keep_the_numbers(numbers):
    assert finished.numbers_in(finished.as_ranges(numbers)) == numbers


@pytest.mark.parametrize("text", [None, "", "1,x", "-1", "0-99999999999", [1]])
def test_other_text_names_no_job(text):
    assert finished.numbers_in(text) == set()


def test_a_record_needs_a_finished_job_and_one_that_is_left():
    assert (RECORD["done"], RECORD["left"]) == ("0-1,3", "2")
    assert finished.record_of(set(), ITEMS, "b") == finished.record_of(set(ITEMS), ITEMS, "b") == {}


def test_only_the_skipped_jobs_have_to_keep_their_items():
    assert finished.were_rightly_skipped(RECORD, {**ITEMS, 2: "mended", 4: "new"})
    assert not finished.were_rightly_skipped(RECORD, {**ITEMS, 1: "other"})
    assert not finished.were_rightly_skipped(RECORD, dict(enumerate("wxy")))


@pytest.mark.parametrize(
    ("outcome", "outlasts_a_person"),
    [
        (EXITED, False),
        (HELD, True),
        (HELD.replace(remove_reason="via condor_rm (by user bob)"), False),
        (EXITED.replace(exit_code=None, remove_reason=OUT_OF_PATIENCE), True),
    ],
)
def test_a_retry_skips_them_and_a_person_does_so_only_as_by_a_release(outcome, outlasts_a_person):
    node, kept = after(outcome), RECORD if outlasts_a_person else {}
    assert finished.to_skip(node, 1) == RECORD
    assert finished.to_skip(node, 2) == kept
    assert finished.to_skip(node.resubmitted(Resubmit(node="A"), 1), 1) == kept


def test_nothing_is_skipped_at_first_or_after_its_own_post_or_an_attempt_with_no_record():
    for node in (NEW, after(EXITED.replace(post_code=1)), after(HELD, Outcome(node="A", signal=9))):
        assert finished.to_skip(node, 1) == {}


def test_the_use_is_the_largest_of_all_attempts():
    jobs = [Outcome(node="A", memory_used_mb=n, wall_s=n) for n in (5, 70)]
    use = finished.largest_use(jobs, {"use": {"wall_s": 900}})
    assert use == {"memory_used_mb": 70, "wall_s": 900}
    whole = finished.with_use_of({"use": use}, Outcome(node="A", memory_used_mb=80, wall_s=1))
    assert (whole.memory_used_mb, whole.wall_s) == (80, 900)
    for odd in (7, {"wall_s": "long"}, {"wall_s": float("inf")}):
        assert finished.with_use_of({"use": odd}, jobs[0]) == jobs[0]


def test_a_decision_says_which_jobs_run_again():
    assert after(HELD).reason.endswith("Only job 2 has to run again: 3 others finished.")
    many = finished.record_of(range(0, 40, 2), dict.fromkeys(range(40), ""), "b")
    for outcome, action, words in (
        (EXITED.replace(finished_jobs=many), "retry", "jobs 1, 3, 5, 7, 9, 11, 13, 15 and more"),
        (HELD, "park", "Only job 2"),
        (EXITED, "fail", "A resubmit runs all its jobs again."),
        (EXITED.replace(post_code=1), "retry", "since its own POST has run."),
        (EXITED.replace(finished_jobs={"why_all": "they run together"}), "retry", "together."),
    ):
        assert words in finished.in_words(outcome, action)
    assert finished.in_words(EXITED, "succeed") is None
    assert finished.in_words(EXITED.replace(finished_jobs={"use": {}}), "retry") is None
