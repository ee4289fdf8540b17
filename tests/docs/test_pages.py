import re
import shlex
import subprocess

import click
import pytest
from docs.examples import DOCS, follow

from crabwrap.cli.main import COMMANDS, cli

REFERENCE = (DOCS / "commands.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", ["commands.md", "history.md", "testing.md", "policy.md", "crab.md"]
)
def test_its_examples_run(page, tmp_path):
    assert follow(page, tmp_path) >= 2


def test_an_example_that_prints_something_else_fails(tmp_path):
    (tmp_path / "page.md").write_text("```console\n$ echo one; echo two\ntwo\none\n```\n")
    with pytest.raises(AssertionError, match="No 'one'"):
        follow(tmp_path / "page.md", tmp_path)


def command_named(name):
    return cli.get_command(click.Context(cli), name)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_has_every_option_and_no_other(name):
    options = {flag for one in command_named(name).params for flag in one.opts if flag[0] == "-"}
    section = REFERENCE.partition(f"\n### {name}\n")[2].partition("\n#")[0]
    assert section, f"docs/commands.md has no section on {name}"
    listed = set(re.findall(r"`(--?[a-z][a-z-]*)[` ]", section)) - {"-usedagdir"}
    if f"`{name}`" in re.search(r"^.* share two options", REFERENCE, re.MULTILINE)[0]:
        listed |= {"--policy", "--set"}
    assert listed == options


@pytest.mark.parametrize("name", COMMANDS)
def test_the_examples_in_help_use_options_that_exist(name):
    command = command_named(name)
    examples = re.findall(rf"crabwrap {name}\b([^\n|>)]*)", command.help.partition("Examples:")[2])
    assert examples
    for example in examples:
        command.make_parser(click.Context(command)).parse_args(shlex.split(example, comments=True))


@pytest.mark.parametrize(
    ("typed", "offered"), [("expl", "explain"), ("replay --cha", "--changed"), ("init g", "gpu")]
)
def test_bash_completes(typed, offered):
    line = re.search(r"\| bash .*`(.*)`", REFERENCE)[1]
    script = (
        f"{line}; COMP_WORDS=(crabwrap {typed}); COMP_CWORD={len(typed.split())};"
        ' _crabwrap_completion crabwrap; echo "${COMPREPLY[@]}"'
    )
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == [offered]
