"""Which rule matches, and the settings that a policy has when it gives none."""

import pytest
from core.stories import last, rules

from crabwrap.core.policy import Policy, Rule
from crabwrap.testing import exited, held, killed, out_of_disk, out_of_memory, removed


def matched(policy, *outcomes):
    return [last([outcome], policy).rule for outcome in outcomes]


@pytest.mark.parametrize(
    "condition, matching, other",
    [
        ({"exit_codes": [3]}, exited(3), exited(4)),
        ({"exit_codes": [3]}, exited(3, report_code=0), exited(3, report_code=4)),
        ({"exit_codes": [9]}, exited(9), killed(9)),
        ({"signals": [9]}, killed(9), killed(15)),
        ({"causes": ["memory"]}, out_of_memory(), out_of_disk()),
        ({"hold_codes": [34]}, held(34, 104), held(21, 104)),
        ({"hold_codes": ["21:102"]}, held(21, 102), held(21, 103)),
        ({"hold_codes": ["21:0"]}, held(21, hold_subcode=None), exited(21)),
        ({"reason": "quota"}, removed("over quota"), held(26, 0, "too old")),
        ({"reason": "quota"}, held(26, 0, "over quota"), removed("too old")),
        ({"reason": "quota"}, held(1, 0, "x", remove_reason="quota"), exited(1, log="quota")),
        ({"log": "^Error.*x$"}, exited(1, log="a\nError: x\nb"), exited(1, log="no Error: x")),
        ({"log": "."}, exited(1, log="a"), exited(1)),
        ({"nodes": ["sum", "fit_*"]}, exited(1, node="fit_1"), exited(1, node="FIT_1")),
        ({"nodes": ["fit[1]"]}, exited(1, node="fit[1]"), exited(1, node="fit[2]")),
        ({"when": "wall_s < 5 && code == 1"}, exited(1, wall_s=2), exited(1)),
        ({"when": 'cause == "signal"'}, killed(), exited(1)),
        ({"exit_codes": [1], "log": "x"}, exited(1, log="x"), exited(2, log="x")),
        ({"exit_codes": [1], "log": "x"}, exited(1, log="x"), exited(1, log="y")),
    ],
)
def test_conditions(condition, matching, other):
    policy = rules(condition)
    assert matched(policy, matching, other) == ["r0", None]
    assert not policy.rules[0].is_catch_all


def test_the_first_rule_that_matches_wins():
    policy = rules({"exit_codes": [1]}, {"when": "code == 2"}, {"delay": 5}, {"exit_codes": [3]})
    assert matched(policy, exited(1), exited(2), exited(3)) == ["r0", "r1", "r2"]
    assert policy.rule_named("r2").is_catch_all and policy.rule_named("r9") is None


def test_a_short_code_matches_by_its_low_byte_but_an_exact_match_wins():
    listed = [{"exit_codes": [8020, 8021, 257, 511, 512]}, {"exit_codes": [85]}]
    codes = [exited(code) for code in (84, 85, 8021, 8276, 1, 255, 256)]
    expected = ["r0", "r1", "r0", None, "r0", "r0", None]
    assert matched(rules(*listed, short_codes=True), *codes) == expected
    assert matched(rules(*listed), exited(84)) == [None]


def test_no_code_and_code_0_are_not_short_codes():
    policy = rules({"exit_codes": [512]}, short_codes=True)
    assert matched(policy, killed(), exited(0, post_code=1)) == [None, None]


@pytest.mark.parametrize("condition", [{"causes": ["signal"]}, {"when": 'cause == "signal"'}])
def test_an_exact_match_wins_only_if_its_other_conditions_hold(condition):
    policy = rules({"exit_codes": [8020]}, {"exit_codes": [84], **condition}, short_codes=True)
    assert matched(policy, exited(84), exited(84, signal=6)) == ["r0", "r1"]


@pytest.mark.parametrize(
    "policy, nodes, poll",
    [
        (rules({"delay": "5m"}, {"delay": "2m"}, {}), 1, 12),
        (rules({}, delay=100), 1, 10),
        (rules({"delay": 200}, delay=100), 1, 20),
        (rules({"delay": 2}), 1, 1),
        (rules({"delay": "1h"}), 1, 30),
        (rules({"delay": "1h"}, limits={"delay": 70}), 1, 7),
        (rules({}), 1, 5),
        (rules({"delay": 100}), 2010, 100),
        (rules({"delay": "1h"}, poll=3), 2000, 3),
        (Policy(poll=0.2), 1, 1),
    ],
)
def test_how_often_a_waiting_node_asks(policy, nodes, poll):
    assert policy.poll_for(nodes) == poll


def test_a_policy_is_restored_from_plain_tables():
    kept = Rule(name="kept")
    policy = Policy.restore({"delay": 5, "limits": {"memory": 1}, "rules": [{"name": "a"}, kept]})
    assert (policy.delay, policy.limits.memory, policy.limits.disk) == (5, 1, 200 * 1024)
    assert policy.rules == [Rule(name="a"), kept]
    assert Policy.restore({}) == Policy()
    assert Policy.restore({"limits": policy.limits}).limits.memory == 1


def test_the_defaults_are_the_documented_ones():
    policy, hour = rules(), 3600
    documented = [
        (policy, {"max_retries": 10, "max_refunds": 10, "when_exhausted": "fail", "delay": 0}),
        (policy, {"short_codes": False, "poll": "auto"}),
        (policy.limits, {"memory": 32 * 1024, "disk": 200 * 1024, "runtime": 72 * hour}),
        (policy.limits, {"delay": 6 * hour, "park": 7 * 24 * hour, "trouble": 6 * hour}),
        (policy.pool, {"site_attribute": "GLIDEIN_Site", "patience": 600, "hold_grace": "auto"}),
        (policy.report, {"path": None, "required": False}),
        (policy.quarantine, {"enabled": False, "duration": 600, "sites": True}),
        *(
            (table, {"enabled": False})
            for table in (policy.sizing, policy.hopeless, policy.breaker)
        ),
    ]
    for table, defaults in documented:
        assert {key: getattr(table, key) for key in defaults} == defaults
