"""condor_submit_dag's flags reach it wherever a person puts them."""

import pytest
from invoke import invoke


@pytest.fixture
def handed(tmp_path, monkeypatch):
    """The DAG, the policy and the flags of each submit."""
    calls = []
    monkeypatch.chdir(tmp_path)
    for name in ("my.dag", "my.config"):
        (tmp_path / name).write_text("JOB A a.sub\n")
    monkeypatch.setattr(
        "crabwrap.launch.submit.wrap_and_submit",
        lambda paths, policy, flags, _: calls.append((paths.source[-6:], policy.origin, [*flags])),
    )
    return calls


@pytest.mark.parametrize(
    "typed, flags",
    [
        ("my.dag -maxidle 5 --policy crab", "-maxidle 5"),
        ("--policy crab -maxidle 5 my.dag", "-maxidle 5"),
        (
            "-batch-name hush my.dag --policy=crab -config my.config",
            "-batch-name hush -config my.config",
        ),
        ("my.dag -priority -3 --policy crab -- -force", "-priority -3 -force"),
        ("--policy crab -- my.dag --wait", "--wait"),
    ],
)
def test_flags_go_on(handed, typed, flags):
    assert invoke(["submit", *typed.split()]).exit_code == 0
    assert handed == [("my.dag", "crab", flags.split())]


@pytest.mark.parametrize(
    "typed, said",
    [
        ("submit my.dag -wait", "Write --wait"),
        ("submit -force", "Name the DAG"),
        ("submit my.dag --maxidle 5", "after `crabwrap submit DAG --`"),
        ("resubmit my.dag -maxidle 5", "after `crabwrap submit DAG --`"),
        ("submit my.dag other.dag", "one DAG at a time"),
    ],
)
def test_a_misplaced_flag_gets_its_cure(handed, typed, said):
    result = invoke(typed.split())
    assert result.exit_code == 2 and said in result.stderr and not handed
