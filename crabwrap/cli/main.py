"""The `crabwrap` command: finds the subcommand, and turns our errors into exit code 2."""

from __future__ import annotations

import os
import sys
from importlib import import_module

import click

from crabwrap import __version__
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import printable

# Each command is the function `<name>_command` in its module, imported only when it is used.
COMMANDS = {
    "submit": "launch",
    "wrap": "launch",
    "unwrap": "launch",
    "resubmit": "resubmit",
    "clean": "clean",
    "status": "status",
    "explain": "explain",
    "hosts": "hosts",
    "experience": "experience",
    "report": "report",
    "notify": "notify",
    "init": "policy",
    "check": "policy",
    "history": "history",
    "replay": "replay",
    "tune": "tune",
    "run": "run",
    "probe": "probe",
    "judge": "probe",
    "hang": "hang",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"crabwrap.cli.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            if ctx.invoked_subcommand not in ("wrap", "submit", "resubmit"):
                raise
            hint = "Flags for condor_submit_dag go after `crabwrap submit DAG --`."
            raise click.UsageError(f"{error.format_message()}\n{hint}", error.ctx) from None
        except BrokenPipeError:  # as in `crabwrap history my.dag | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0)
        except (CrabwrapError, OSError) as error:
            for line in str(error).split("\n"):
                click.echo(f"crabwrap: {printable(line)}", err=True)
            ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="crabwrap", message="%(prog)s %(version)s")
def cli() -> None:
    """Retry an HTCondor DAG's failed jobs by policy.

    \b
    Examples:
      crabwrap submit my.dag --wait
      crabwrap status my.dag
    """


def main() -> None:
    cli(prog_name="crabwrap")
