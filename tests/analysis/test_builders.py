import subprocess
import sys

import pytest
from hypothesis import Phase, find, settings

from crabwrap import CrabwrapError, load_policy, replay, testing
from crabwrap.core.causes import CAUSES


@pytest.mark.parametrize(
    ("outcome", "cause", "rule"),
    [
        (testing.succeeded(), None, None),
        (testing.exited(1), "exit", "other"),
        (testing.exited(8192), "exit", "other"),
        (testing.killed(11), "signal", "other"),
        (testing.out_of_memory(), "memory", "memory"),
        (testing.out_of_disk(), "disk", "disk"),
        (testing.out_of_time(), "runtime", "runtime"),
        (testing.missing_input(), "input", "missing-input"),
        (testing.held(12), "output", "transfer"),
        (testing.removed(), "removed", "removed-by-person"),
    ],
)
def test_each_builder_has_its_cause(outcome, cause, rule):
    (decision,) = replay([outcome], "default")
    assert (decision.cause, decision.rule) == (cause, rule)


def test_a_policys_test_takes_three_lines():
    decisions = replay([testing.exited(8020), testing.exited(8028)] * 10, load_policy("crab"))
    assert decisions[4].action == "fail"


def test_amounts_take_units_and_any_field_can_be_given():
    outcome = testing.out_of_memory(used="3GB", requested=500, node="B", hold_code=21)
    assert (outcome.memory_used_mb, outcome.memory_mb) == (3072, 500)
    assert (outcome.node, outcome.hold_code) == ("B", 21)
    assert testing.resubmitted(runtime="1h30m").runtime_s == 5400


def test_a_slip_is_named():
    with pytest.raises(CrabwrapError, match="Did you mean host"):
        testing.exited(1, hots="wn-a")
    with pytest.raises(CrabwrapError, match="needs a unit"):
        testing.out_of_disk(used=5)


@pytest.mark.parametrize("cause", CAUSES)
def test_the_strategy_reaches_every_cause(cause):
    policy = load_policy("crab" if cause == "no-report" else "default")
    quick = settings(derandomize=True, database=None, max_examples=2000, phases=[Phase.generate])
    found = find(
        testing.outcomes(), lambda o: replay([o], policy)[0].cause == cause, settings=quick
    )
    assert found.node == "A"


def test_the_builders_work_without_hypothesis():
    script = (
        "import sys; sys.modules['hypothesis'] = None\n"
        "from crabwrap.testing import *; print(exited(3).code)\n"
        "from crabwrap.testing import outcomes"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "3\n"
    assert "`testing` extra" in result.stderr
