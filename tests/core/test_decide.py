import pytest

from crabwrap import Outcome, load_policy, replay
from crabwrap.testing import (
    exited,
    held,
    killed,
    missing_input,
    out_of_disk,
    out_of_memory,
    out_of_time,
    removed,
    resubmitted,
    succeeded,
)


def rules(*listed, **top):
    return {"rule": [{"name": f"r{n}", **rule} for n, rule in enumerate(listed)], **top}


def actions(outcomes, policy="default"):
    return [decision.action for decision in replay(outcomes, policy)]


@pytest.mark.parametrize(
    "outcome, cause",
    [
        (held(21, 102), "memory"),
        (held(34, 0, "Job has gone over memory limit"), "memory"),
        (held(34, 0, "Job has exceeded request_disk (1 GB)"), "disk"),
        (held(21, 104), "disk"),
        (held(47), "runtime"),
        (held(26, 0, "Wall time exceeded"), "runtime"),
        (held(26, 0, "The administrator says no"), "held"),
        (held(13, 13), "input"),
        (held(12, 2), "output"),
        (held(12, 2, exit_code=1), "exit"),
        (removed(), "removed"),
        (killed(11), "signal"),
        (exited(0, post_code=1), "script"),
        (exited(0, report_code=8020), "exit"),
        (exited(1, post_code=0), None),
        (succeeded(), None),
    ],
)
def test_causes(outcome, cause):
    assert replay([outcome], "default")[0].cause == cause


def test_the_default_policy():
    assert replay([out_of_memory(used="3GB")], "default")[0].memory_mb == 6144
    assert replay([out_of_disk()], "default")[0].disk_mb == 20480
    assert replay([out_of_time()], "default")[0].runtime_s == 7200
    assert actions([removed()]) == ["fail"]
    assert actions([exited(1)] * 4) == ["retry", "retry", "fail", "unreached"]
    (parked,) = replay([missing_input("/data/x.dat")], "default")
    assert parked.action == "park" and "/data/x.dat" in parked.reason
    first, second = replay([held(12, 28, host="a"), held(12, 28, host="b")], "default")
    assert second.delay_s > first.delay_s >= 60 and second.avoid_hosts == ["a", "b"]


@pytest.mark.parametrize(
    "condition, matching, other",
    [
        ({"exit_codes": [3]}, exited(3), exited(4)),
        ({"signals": [9]}, killed(9), killed(15)),
        ({"causes": ["memory"]}, out_of_memory(), out_of_disk()),
        ({"hold_codes": [34]}, held(34, 104), held(21, 104)),
        ({"hold_codes": ["21:102"]}, held(21, 102), held(21, 103)),
        ({"reason": "quota"}, removed("over quota"), held(26, 0, "too old")),
        ({"log": "^Error"}, exited(1, log="a\nError: x"), exited(1, log="no Error")),
        ({"nodes": ["fit_*"]}, exited(1, node="fit_1"), exited(1, node="plot")),
        ({"when": "wall_s < 5 && code == 1"}, exited(1, wall_s=2), exited(1)),
        ({"exit_codes": [1], "log": "x"}, exited(1, log="x"), exited(2, log="x")),
    ],
)
def test_conditions(condition, matching, other):
    assert actions([matching], rules(condition)) == ["retry"]
    assert actions([other], rules(condition)) == ["fail"]


def test_one_cause_cannot_spend_anothers_allowance():
    policy = rules({"exit_codes": [1], "max_retries": 1}, {"exit_codes": [2], "max_retries": 2})
    assert actions([exited(2), exited(1), exited(2), exited(1)], policy) == ["retry"] * 3 + ["fail"]


def test_the_policys_budget_caps_the_rules_and_can_park():
    policy = rules({"max_retries": 5}, max_retries=1, when_exhausted="park")
    assert actions([exited(1)] * 2, policy) == ["retry", "park"]


def test_a_resubmit_renews_budgets_and_keeps_what_was_learned():
    policy = rules({"max_retries": 1, "memory_factor": 2})
    failure = exited(1, memory_mb=100)
    decisions = replay([failure, failure, resubmitted(), failure], policy)
    assert [(d.action, d.retries, d.resubmits, d.memory_mb) for d in decisions] == [
        ("retry", 1, 0, 200),
        ("fail", 1, 0, 200),
        ("retry", 1, 1, 400),
    ]


def test_a_job_that_runs_out_at_the_limit_fails_at_once():
    grown, stopped = replay(
        [out_of_memory(requested="20GB"), out_of_memory(requested="32GB")], "default"
    )
    assert grown.memory_mb == 32 * 1024
    assert stopped.action == "fail" and "limits.memory" in stopped.reason


def test_delays_back_off_to_their_cap_and_jitter_only_adds():
    policy = rules({"delay": "10s", "backoff": 3}, limits={"delay": "1m"})
    assert [d.delay_s for d in replay([exited(1)] * 4, policy)] == [10, 30, 60, 60]
    failures, policy = (
        [exited(1, node=f"n{n}") for n in range(50)],
        rules({"delay": 100, "jitter": 0.5}),
    )
    delays = [d.delay_s for d in replay(failures, policy)]
    assert 100 <= min(delays) < 110 < 140 < max(delays) <= 150
    assert delays == [d.delay_s for d in replay(failures, policy)]
    assert delays != [d.delay_s for d in replay(failures, policy, seed=1)]


def test_a_nodes_own_retry_settings():
    assert actions([exited(1, own_retries=12)] * 13).count("retry") == 12
    assert actions([exited(7, own_retries=3, unless_exit=7)]) == ["fail"]
    assert actions([exited(7, post_code=1, own_retries=3, unless_exit=7)]) == ["retry"]
    assert actions([exited(7, abort_on=7)]) == ["abort"]
    assert actions([exited(1, abort_on=7, abort_return=0)], rules({"action": "abort"})) == ["fail"]


def test_a_lost_attempt_spends_no_budget_and_a_failed_submit_is_final():
    (lost,) = replay([Outcome(node="A", cause="lost")], rules(max_retries=0))
    assert (lost.action, lost.retries) == ("retry", 0)
    assert actions([Outcome(node="A", cause="submit")]) == ["fail"]


def test_short_codes():
    policy = load_policy(
        rules(
            {"exit_codes": [8020]}, {"exit_codes": [85]}, {"exit_codes": [8021]}, short_codes=True
        )
    )
    codes = (84, 85, 8021, 8276)
    assert [replay([exited(code)], policy)[0].rule for code in codes] == ["r0", "r1", "r2", None]
