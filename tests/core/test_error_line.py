"""Which line of a log is the error, and which failures that makes alike."""

import pytest
from core.dags import T
from core.stories import DEFAULT

from crabwrap.core.learn.observation import observe
from crabwrap.core.text import digest
from crabwrap.core.wording import telling_line
from crabwrap.testing import exited

ERROR = "ls: unrecognized option '--sise'"


@pytest.mark.parametrize(
    "advice",
    [
        "",
        "Try '/bin/ls --help' for more information.",
        "Try \u2018/bin/ls --help\u2019 for more information.",
        "Try `ls --help' for more information.",
        'Try "fit -h" for help.',
        "See --help",
        "See 'docker run --help'.",
        "Run 'kubectl --help' for usage.",
        "Run 'go help build' for details.",
        "Use -h for help",
        "curl: try 'curl --help' or 'curl --manual' for more information",
        "Try 'tar --help' or 'tar --usage' for more information.",
        "Usage: grep [OPTION]... PATTERNS [FILE]...\nTry 'grep --help' for more information.",
        "\nUsage: fit [OPTIONS] <FILE>\n\nFor more information, try '--help'.",
        "usage: fit [-a]\n           [-b]\nOptions:\n  -a  all",
    ],
)
def test_advice_on_a_programs_use_is_passed_over(advice):
    assert telling_line(f"starting\n {ERROR} \r\n{advice}\n\n") == ERROR


@pytest.mark.parametrize(
    "last",
    [
        "git: 'psuh' is not a git command. See 'git --help'.",
        "fit: error: unrecognized arguments: -h2",
        "Run failed on wn-h",
        "Use of uninitialized value in helper",
        "  indented",
        "Memory usage: 3 GB",
    ],
)
def test_an_error_that_only_looks_like_advice_stays(last):
    assert telling_line(f"{ERROR}\n{last}") == last.strip()


def test_advice_stays_where_nothing_says_more():
    assert telling_line("Try 'ls --help'") == "Try 'ls --help'"
    assert telling_line("starting\nUsage: fit FILE\n  -a  all") == "Usage: fit FILE"
    assert telling_line("Usage: fit FILE\nTry 'fit --help'") == "Usage: fit FILE"
    assert telling_line(None) == telling_line(" \n") == ""


def signature(log):
    return observe(DEFAULT, (), exited(2, log=log), T).signature


def test_failures_are_told_apart_by_their_error_and_not_by_the_advice():
    hint = "\nTry 'ls --help' for more information."
    assert signature(f"ls: invalid option{hint}") != signature(f"ls: missing operand{hint}")
    assert signature(f"ls: invalid option{hint}") == digest("exit 2 ls: invalid option")


def test_long_lines_are_told_apart_by_their_ends_and_not_by_where_they_are_cut():
    def line(path, why):
        return f"{'The transfer has failed. ' * 10}{path} {'and so on ' * 20}{why}"

    denied = signature(line("/a", "Permission denied"))
    assert denied == signature(line("/a/longer/path", "Permission denied"))
    assert denied != signature(line("/a", "No space left"))
