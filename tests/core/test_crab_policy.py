import pytest

from crabwrap import Outcome, load_policy, replay
from crabwrap.testing import exited, held, removed, resubmitted

CRAB = load_policy("crab")


def attempts(outcomes):
    return len([d for d in replay(outcomes, CRAB) if d.action != "unreached"])


@pytest.mark.parametrize("code, each", [(8020, 3), (84, 3), (8028, 10), (50115, 10), (8002, 1)])
def test_attempts_are_as_many_again_after_each_resubmit(code, each):
    failures = [exited(code)] * 12
    assert attempts(failures) == each
    assert attempts([*failures, resubmitted(), *failures, resubmitted(), *failures]) == 3 * each


def test_alternating_codes_cannot_loop():
    assert replay([exited(8020), exited(8028)] * 10, CRAB)[4].action == "fail"
    assert attempts([exited(8028), exited(50115)] * 10) == 10


def test_raised_memory_and_each_rules_count_are_kept():
    codes = (8028, 50115, 8020, 8020, 8020)
    decisions = replay([exited(code, memory_mb=2000) for code in codes], CRAB)
    assert [d.memory_mb for d in decisions] == [2000, 2600, 2600, 2600, 2600]
    assert [d.action for d in decisions] == ["retry"] * 4 + ["fail"]
    assert {d.delay_s for d in decisions[:4]} == {900}


@pytest.mark.parametrize(
    "outcome, action, code",
    [
        (
            exited(134, log="A fatal system signal has  occurred:\tillegal instruction"),
            "retry",
            134,
        ),
        (exited(134, log="Aborted"), "fail", 134),
        (
            exited(8001, log="unable to load /cvmfs/x.so because x.so: file  too short"),
            "retry",
            8001,
        ),
        (exited(8001), "fail", 8001),
        (removed("Removed due to memory use"), "fail", 50660),
        (removed("Removed due to idle time limit"), "fail", 50665),
        (removed(), "retry", None),
        (held(12, 2, report_code=8002), "retry", 8002),
        (exited(1, disk_used_mb=20_000_000 / 1024), "fail", 50662),
        (exited(0, disk_used_mb=30_000), "succeed", 0),
        (Outcome(node="A", exit_code=0), "retry", 0),
        (exited(99, report_code=0), "retry", 99),
    ],
)
def test_verdicts(outcome, action, code):
    (decision,) = replay([outcome], CRAB)
    assert (decision.action, decision.code) == (action, code)


def test_growth_stops_at_crabs_caps():
    assert replay([exited(50115, memory_mb=7000)], CRAB)[0].memory_mb == 7500
    assert replay([exited(50115, memory_mb=9000)], CRAB)[0].memory_mb == 9000
    assert replay([exited(60403, runtime_s=2500 * 60)], CRAB)[0].runtime_s == 2820 * 60
