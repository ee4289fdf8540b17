import json

import pytest
from analysis.made import HOSTILE, as_text, crabwrap, write_state
from hypothesis import HealthCheck, assume, given, settings

from crabwrap import load_policy, replay
from crabwrap.testing import exited, histories, out_of_memory, policies, succeeded


def nodes(count, name, *attempts):
    return [one.replace(node=f"{name}{n}") for n in range(count) for one in attempts]


BUGS = nodes(5, "bug", *[exited(1, wall_s=360)] * 11)


@pytest.fixture
def tune(tmp_path, monkeypatch):
    """The proposal's text, and the rules in it that differ from the policy's."""
    monkeypatch.chdir(tmp_path)

    def run(past, policy="default", *flags):
        source = past if isinstance(past, str) else "-"
        stdin = None if isinstance(past, str) else as_text(past)
        text = crabwrap("tune", source, "--policy", policy, *flags, stdin=stdin).stdout
        (tmp_path / "tuned.toml").write_text(text, encoding="utf-8")
        crabwrap("check", "tuned.toml")
        before = load_policy(policy).rules
        return text, {r.name: r for r in load_policy("tuned.toml").rules if r not in before}

    return run


def test_a_failure_that_never_mends_loses_its_retries(tune):
    text, edits = tune(BUGS + nodes(5, "flaky", exited(75), succeeded()))
    assert [(name, rule.exit_codes, rule.max_retries) for name, rule in edits.items()] == [
        ("exit-1", [1], 0)
    ]
    assert "50 retries of 5 nodes failed the same way, and cost 5 core-hours." in text
    crabwrap("check", "tuned.toml", "--strict")


def test_the_table_counts_each_retry(tune):
    past = nodes(3, "a", exited(75), succeeded(wall_s=3600))
    past += nodes(2, "b", exited(75), exited(75, wall_s=3600), succeeded(wall_s=1800))
    assert tune(past)[0].splitlines()[3:6] == [
        "# rule   failure  retry  made  paid  led on  core-hours",
        "# other  exit 75      1     5     3       5         5.0",
        "#                     2     2     2       2         1.0",
    ]


def test_too_few_cases_propose_nothing(tune):
    few = nodes(4, "bug", *[exited(1)] * 11)
    text, edits = tune(few)
    assert not edits
    assert "No edit is proposed" in text
    assert not tune(nodes(9, "bug", exited(1), exited(1)))[1]
    assert tune(few, "default", "--min-nodes", 4)[1]


def test_one_node_that_recovered_keeps_its_retries_and_a_spare(tune):
    edits = tune(BUGS + nodes(1, "late", *[exited(1)] * 3, succeeded()))[1]
    assert edits["exit-1"].max_retries == 4


def test_a_retry_that_led_to_another_failure_and_then_success_is_kept(tune):
    edits = tune(BUGS + nodes(1, "mixed", exited(1), exited(9), succeeded()))[1]
    assert edits["exit-1"].max_retries == 2


def test_retries_with_the_same_memory_say_nothing_of_a_rule_that_adds_some(tune):
    assert not tune(nodes(8, "big", *[out_of_memory()] * 11))[1]


def test_retries_at_once_say_nothing_of_a_rule_that_waits(tune):
    hasty = nodes(8, "n", *[exited(8028, time=1000 + n) for n in range(9)])
    patient = nodes(8, "n", *[exited(8028, time=1000 * n) for n in range(9)])
    assert not tune(hasty, "crab")[1]
    assert tune(patient, "crab")[1]["fallback-open"].max_retries == 0


def test_retries_on_one_black_hole_say_nothing_of_the_code(tune):
    past = nodes(8, "n", *[exited(1, host="hole")] * 11) + nodes(3, "ok", succeeded(host="good"))
    assert not tune(past)[1]


def test_a_black_hole_is_named(tune):
    past = nodes(5, "n", exited(1, host="hole"), succeeded(host="good"))
    assert "hole (5). Turn on [quarantine]" in tune(past, "crab")[0].replace("\n# ", " ")
    assert "hole" not in tune(past[2:], "crab")[0]


def test_going_back_to_a_black_hole_earns_no_retries(tune):
    hole, good = exited(1, host="hole"), exited(1, host="good")
    past = nodes(5, "sound", *[hole] * 9, succeeded(host="good"))
    past += nodes(1, "flaky", hole, good, hole, succeeded(host="good"))
    text, edits = tune(past + nodes(5, "bug", *[good] * 11))
    assert edits["exit-1"].max_retries == 3
    assert "Left out of the figures: 41 failures" in text


def test_late_successes_raise_the_budget_and_the_policys_too(tune):
    edits = tune(nodes(5, "n", *[exited(75)] * 12, succeeded()))[1]
    assert edits["exit-75"].max_retries == load_policy("tuned.toml").max_retries == 12


def test_too_few_late_successes_are_still_mentioned(tune):
    text, edits = tune(nodes(2, "n", *[exited(75)] * 4, succeeded()))
    assert not edits
    assert "exit 75: 2 nodes succeeded after more retries than the rule's 2" in text


def test_a_fatal_code_that_mends_is_retried(tune):
    edits = tune(nodes(5, "n", exited(42), succeeded()), "crab")[1]
    assert (edits["exit-42"].action, edits["exit-42"].max_retries) == ("retry", 1)


def test_a_last_retry_that_pays_well_earns_one_more(tune):
    past = nodes(5, "a", exited(75), exited(75), succeeded()) + nodes(5, "b", *[exited(75)] * 3)
    write_state("my.dag", past)
    assert tune("my.dag")[1]["exit-75"].max_retries == 3


def test_moving_is_proposed_where_it_paid(tune):
    past = nodes(6, "moved", exited(75, site="A"), succeeded(site="B"))
    past += nodes(6, "stayed", exited(75, site="A"), exited(75, site="A"), succeeded(site="B"))
    text, edits = tune(past)
    assert edits["exit-75"].change_site
    assert "paid 6 of 6 times at another site, and 0 of 6 at the same" in text


def test_a_new_rule_takes_nothing_from_an_earlier_one(tune, tmp_path):
    rule = '[[rule]]\nname = "net"\nlog = "time\\"\\\\s\\u007fout|timed out"\ndelay = 90.5\n'
    (tmp_path / "mine.toml").write_text(f'version = 1\nextends = "default"\n{rule}')
    assert list(tune(BUGS, "mine.toml")[1]) == ["exit-1"]
    assert replay([exited(1, log="timed out")], "tuned.toml")[0].rule == "net"


def test_a_file_elsewhere_still_finds_the_policy_that_it_extends(tune, tmp_path):
    crabwrap("init")
    (tmp_path / "out").mkdir()
    crabwrap("tune", "-", "--policy", "policy.toml", "-o", "out/new.toml", stdin=as_text(BUGS))
    assert 'extends = "../policy.toml"' in (tmp_path / "out/new.toml").read_text()
    assert replay([exited(1)], "out/new.toml")[0].action == "fail"
    assert "exists" in crabwrap("tune", "-", "-o", "policy.toml", stdin="", code=2).stderr


def test_a_hostile_rule_name_stays_a_name(tune, tmp_path):
    name = HOSTILE[:-1].replace("\x1b", "\\u001b").replace("\x07", "\\n")[:40]
    (tmp_path / "mine.toml").write_text(
        f'version = 1\n[[rule]]\nname = "{name}"\ncauses = ["exit"]'
    )
    text, edits = tune(BUGS, "mine.toml")
    assert list(edits) == ["exit-1"]
    assert "\x1b" not in text


@settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(histories(nodes="ABC", max_size=80), policies())
def test_any_proposal_is_valid_and_loses_no_success(tune, tmp_path, history, policy):
    (tmp_path / "base.json").write_text(json.dumps(policy.origin))
    text, _ = tune(history, "base.json", "--min-nodes", 1)
    assume("Left out of the figures" not in text)  # which says itself that a replay will differ
    pairs = list(zip(replay(history, policy), replay(history, "tuned.toml")))
    done = set()
    for before, after in pairs:
        if after.action == "succeed":
            done.add(after.node)
        assert before.action != "succeed" or before.cause or after.node in done
