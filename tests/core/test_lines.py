"""A history's line is checked once, where it comes in."""

import pytest

from crabwrap import CrabwrapError, Outcome, replay
from crabwrap.core.lines import read_line
from crabwrap.core.outcome import Resubmit

FAILURE = {"node": "A", "exit_code": 1}
RESUBMIT = {"node": "A", "resubmit": True}


def refusal(line):
    with pytest.raises(CrabwrapError) as caught:
        read_line(line)
    return str(caught.value)


def test_a_good_line_is_kept_whole():
    line = {
        **FAILURE, "host": "a", "wall_s": 0, "memory_mb": 1.5, "checkpointed": False,
        "findings": {"x": [1]}, "reruns": [{"host": "b", "site": None, "failed": True}],
        "learned": {"bad_hosts": ["a"], "bad_sites": [], "outage_from": 1, "outage_until": 2.5},
    }  # fmt: skip
    assert read_line(line) == Outcome(**line)
    assert read_line(line).to_json() == line


def test_a_resubmit_is_told_from_an_outcome():
    line = {**RESUBMIT, "memory_mb": 10, "priority": -1, "deny_sites": ["N"], "allow_sites": ("S",)}
    assert read_line(line) == Resubmit(**line)
    assert read_line(Resubmit(node="A")).to_json() == RESUBMIT
    assert read_line({**FAILURE, "resubmit": False}) == Outcome(**FAILURE)


@pytest.mark.parametrize("line", [None, 3, "A", [FAILURE]])
def test_a_line_is_an_object(line):
    assert refusal(line) == 'an outcome is an object, such as {"node": "A", "exit_code": 1}.'


@pytest.mark.parametrize("line", [{"exit_code": 1}, {**FAILURE, "node": ""}, {"resubmit": True}])
def test_it_names_its_node(line):
    assert refusal(line) == 'the node is not named. Add "node": "NAME".'


def test_an_outcome_needs_evidence_of_its_end():
    assert refusal({"node": "A", "host": "a", "exit_code": None}) == (
        "nothing says how the attempt ended. Add exit_code, signal, hold_code or cause."
    )
    evidence = {
        "exit_code": 0, "signal": 9, "report_code": 1, "pre_code": 1, "post_code": 0,
        "hold_code": 1, "hold_reason": "x", "remove_reason": "x", "cause": "lost",
    }  # fmt: skip
    for name, value in evidence.items():
        assert getattr(read_line({"node": "A", name: value}), name) == value


@pytest.mark.parametrize(
    "name, value, wanted",
    [
        ("node", 7, "text"),
        ("exit_code", "1", "a whole number"),
        ("exit_code", 1.5, "a whole number"),
        ("exit_code", False, "a whole number"),
        ("memory_mb", "2GB", "a number from 0 up"),
        ("memory_mb", -1, "a number from 0 up"),
        ("memory_mb", 1e15, "a number from 0 up"),
        ("wall_s", float("nan"), "a number from 0 up"),
        ("checkpointed", 1, "true or false"),
        ("findings", ["x"], "an object"),
        ("learned", "x", "an object"),
        ("reruns", 2, "a list"),
        ("reruns", {"host": "a"}, "a list"),
    ],
)
def test_a_value_of_the_wrong_kind_is_named(name, value, wanted):
    assert refusal({**FAILURE, name: value}) == f"{name} must be {wanted}, not {value!r}."


def test_a_record_made_in_python_is_checked_too():
    assert refusal(Outcome(node="A", exit_code="1")).startswith("exit_code must be")


def test_a_long_value_is_not_quoted_whole():
    assert len(refusal({**FAILURE, "signal": "x" * 1000})) < 120
    assert len(refusal({**FAILURE, "reruns": ["x" * 1000]})) < 160


def test_null_and_an_empty_list_are_no_value():
    assert read_line({**FAILURE, "host": None, "findings": []}).to_json() == FAILURE


def test_a_wrong_cause_gets_a_suggestion():
    assert refusal({**FAILURE, "cause": "memroy"}) == (
        "'memroy' is not a cause. Did you mean memory?"
    )


@pytest.mark.parametrize(
    "rerun, said",
    [
        ("a", 'each of reruns is an object, such as {"host": "wn-a", "failed": true}, not \'a\'.'),
        ({"host": 7}, "reruns: host must be text, not 7."),
        ({"site": ["N"]}, "reruns: site must be text, not ['N']."),
        ({"wall_s": "1m"}, "reruns: wall_s must be a number from 0 up, not '1m'."),
        ({"failed": "yes"}, "reruns: failed must be true or false, not 'yes'."),
    ],
)
def test_each_rerun_is_checked(rerun, said):
    assert refusal({**FAILURE, "reruns": [{"host": "a"}, rerun]}) == said


def test_a_rerun_may_have_fields_of_another_programs():
    assert read_line({**FAILURE, "reruns": [{"hosts": 2}]}).reruns == [{"hosts": 2}]


@pytest.mark.parametrize("name", ["bad_hosts", "bad_sites", "outage_from", "outage_until"])
def test_learned_facts_that_someone_edited_are_refused(name):
    assert refusal({**FAILURE, "learned": {"later": 1, name: "a"}}) == (
        f"learned.{name} is not as crabwrap wrote it. Remove learned."
    )


@pytest.mark.parametrize("name", ["allow_sites", "deny_sites"])
def test_sites_are_lists_of_names(name):
    said = refusal({**RESUBMIT, name: ["N", 1]})
    assert said == "allow_sites and deny_sites must be lists of names."
    assert refusal({**RESUBMIT, name: "N"}) == f"{name} must be a list, not 'N'."


def test_a_misspelt_field_is_refused_and_another_programs_is_dropped():
    for _ in range(2):  # the second time, the verdict may be remembered
        assert refusal({**FAILURE, "exitcode": 1}) == (
            "exitcode is not a field. Did you mean exit_code?"
        )
        assert read_line({"campaign": "x", "hostname": "a", 5: 1, **FAILURE}).to_json() == FAILURE
    assert refusal({**RESUBMIT, "deny_site": ["N"]}).endswith("Did you mean deny_sites?")


def test_a_line_may_have_any_number_of_foreign_fields():
    assert read_line({**FAILURE, **dict.fromkeys(map(str, range(1001)))}).to_json() == FAILURE


def test_a_replay_says_which_line_is_wrong():
    with pytest.raises(CrabwrapError, match="^outcome 2: the node is not named"):
        replay([FAILURE, {"exit_code": 1}], "default")


def test_a_whole_number_may_have_a_point():
    code = read_line({"node": "A", "exit_code": 75.0}).exit_code
    assert (code, type(code)) == (75, int)
