"""A rule's `when`: a ClassAd expression over the outcome's fields."""

import pytest

from crabwrap.core.when import holds, mistake_in
from crabwrap.testing import exited


def is_true(expression, **fields):
    return holds(expression, exited(8020, **fields), "exit")


def test_it_sees_the_fields_the_code_and_the_derived_cause():
    assert is_true('code == 8020 && exit_code == 84 && cause == "exit"')
    assert is_true('Site == "N" && WALL_S < 2.5', site="N", wall_s=2)
    assert is_true('findings.licence == "expired"', findings={"licence": "expired"})
    assert is_true("reruns[0].failed", reruns=[{"host": None, "failed": True}])


def test_each_outcome_and_each_expression_gets_its_own_verdict():
    assert [is_true("wall_s < 5", wall_s=s) for s in (1, 9, 1, 9)] == [True, False, True, False]
    assert not is_true("wall_s > 5", wall_s=1)


def test_an_absent_field_is_undefined_and_only_true_holds():
    assert is_true("wall_s is undefined && findings.x is undefined")
    for expression in ("wall_s < 5", "!(wall_s < 5)", 'code + "x" > 1', "node", "0"):
        assert is_true(expression) is False


def test_it_may_end_in_a_comment():
    assert is_true("code == 8020 // no such file")


def test_values_that_classads_lack_do_not_break_it():
    assert is_true('log == "a b?"', log="a\0b\udc80")
    findings = {"": 1, "none": None, "list": [1, None, "a\0"], "big": 2**63, "fits": 2**63 - 1}
    assert is_true("size(findings) == 3 && size(findings.list) == 2", findings=findings)
    assert is_true('findings.list[1] == "a "', findings=findings)
    assert is_true("findings.big > 9e18 && isInteger(findings.fits)", findings=findings)


def test_a_long_log_is_searched_whole():
    assert is_true('regexp("end$", log)', log="x" * 5000 + "end")


@pytest.mark.parametrize(
    "expression",
    [
        'Memory_Used_MB > 4e3 && site == "no such \\" field"',
        'regexp("x", log) is true || signal isnt undefined || code is error || false',
        "findings.anything.at_all",
    ],
)
def test_a_good_expression_has_no_mistake(expression):
    assert mistake_in(expression) is None


def test_a_mistake_is_told_with_its_cure():
    assert mistake_in("wall_s <") == (
        'is not a ClassAd expression. Write it like: memory_used_mb > 4000 && site == "A"'
    )
    for name in ("wall", "Wall"):
        assert mistake_in(f"code == 1 && {name} < 5") == (
            f"uses {name}, which is no field of an outcome. Did you mean wall_s?"
        )
