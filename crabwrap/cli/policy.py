"""`crabwrap init` and `crabwrap check`."""

from __future__ import annotations

import click

from crabwrap.cli.options import set_option
from crabwrap.cli.terminal import say, warn
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import command_line, counted, did_you_mean, printable
from crabwrap.loading.lint import warnings_about
from crabwrap.loading.lookup import found_policy
from crabwrap.loading.policy_file import load_policy, shipped_names
from crabwrap.loading.schema import SHIPPED


def _complete_name(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return [name for name in shipped_names() if name.startswith(typed)]


@click.command("init")
@click.argument("name", default="default", shell_complete=_complete_name)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, allow_dash=True),
    default="policy.toml",
    show_default=True,
    help="The file to write, or - for stdout.",
)
def init_command(name: str, output: str) -> None:
    """Start a policy file from a shipped one.

    NAME is default, crab or gpu. An existing file is never overwritten.

    \b
    Examples:
      crabwrap init
      crabwrap init gpu -o training.toml
    """
    shipped = name.strip().lower()
    if shipped not in shipped_names():
        cure = did_you_mean(name, shipped_names())
        if name.endswith(".toml"):
            cure = f"To name the new file: {command_line('crabwrap', 'init', '-o', name)}"
        raise CrabwrapError(f"{name} is not a shipped policy. {cure}")
    if output.lower().endswith(".json"):
        raise CrabwrapError(f"{output}: init writes TOML. Give a name that ends in .toml.")
    write_new_policy(output, (SHIPPED / f"{shipped}.toml").read_text(encoding="utf-8"))
    if output != "-":
        say(f"Wrote {output}. Edit it, then: {command_line('crabwrap', 'check', output)}")


def write_new_policy(path: str, text: str) -> None:
    try:
        with click.open_file(path, "w" if path == "-" else "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise CrabwrapError(f"{path} exists. Remove it, or name another file with -o.") from None
    except BrokenPipeError:
        raise
    except OSError as error:
        cure = "Name another file with -o."
        raise CrabwrapError(f"{path} cannot be written: {error.strerror}. {cure}") from None


@click.command("check")
@click.argument("policy", metavar="[P]", type=click.Path(), default=found_policy)
@set_option
@click.option("--strict", is_flag=True, help="Exit 1 if there is a warning.")
def check_command(policy: str, settings: tuple[str, ...], strict: bool) -> None:
    """Validate a policy, and warn of rules that others hide.

    P is a file or a shipped name; by default, the one that a new DAG would get. A policy with
    mistakes exits 2, with one message for each.

    \b
    Examples:
      crabwrap check policy.toml
      crabwrap check crab --set limits.memory=16GB --strict
    """
    loaded = load_policy(policy, settings)
    warnings = list(warnings_about(loaded))
    for warning in warnings:
        warn(f"{policy}: {warning}")
    counts = [counted(len(loaded.rules), "rule")]
    if warnings:
        counts.append(counted(len(warnings), "warning"))
    click.echo(printable(f"{policy} is valid: {', '.join(counts)}."))
    if warnings and strict:
        click.get_current_context().exit(1)
