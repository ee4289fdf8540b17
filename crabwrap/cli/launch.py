"""`crabwrap wrap` and `crabwrap submit`."""

from __future__ import annotations

import os
from collections.abc import Sequence

import click

from crabwrap.cli.options import DAG, policy_option, set_option
from crabwrap.cli.terminal import say, warn
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import command_line
from crabwrap.launch.wrap import choose_policy, guess_directory, locate_to_wrap, wrap_for_run
from crabwrap.store.paths import Paths, short_path

wait_option = click.option(
    "--wait",
    is_flag=True,
    help="Show progress until the DAG ends, and exit 0 only if every node succeeded.",
)


@click.command("wrap")
@click.argument("dag", type=DAG)
@policy_option
@set_option
@click.option("--usedagdir", is_flag=True, help="The DAG will be submitted with -usedagdir.")
def wrap_command(dag: str, policy: str | None, settings: Sequence[str], usedagdir: bool) -> None:
    """Write the wrapped DAG, and print its path. This needs no pool.

    \b
    Examples:
      crabwrap wrap my.dag
      condor_submit_dag "$(crabwrap wrap my.dag --policy crab)"
    """
    paths = locate_to_wrap(dag)
    chosen = choose_policy(paths, policy, settings)
    wrap_for_run(paths, chosen, guess_directory(paths, usedagdir), usedagdir, warn)
    click.echo(os.fsencode(short_path(paths.wrapped)))


@click.command("submit")
@click.argument("dag", type=DAG)
@click.argument("flags", metavar="[-- FLAGS]", nargs=-1, type=click.UNPROCESSED)
@policy_option
@set_option
@wait_option
def submit_command(
    dag: str, flags: Sequence[str], policy: str | None, settings: Sequence[str], wait: bool
) -> None:
    """Wrap a DAG and submit it. FLAGS go to condor_submit_dag.

    \b
    Examples:
      crabwrap submit my.dag --wait
      crabwrap submit my.dag --policy policy.toml -- -maxjobs 200
      crabwrap submit my.dag -- -force     # start afresh
    """
    from crabwrap.launch.submit import wrap_and_submit

    paths = locate_to_wrap(dag)
    if flags and not flags[0].startswith("-"):
        raise CrabwrapError(
            f"crabwrap takes one DAG at a time. Submit {flags[0]} apart, or SPLICE both."
        )
    cluster = wrap_and_submit(paths, choose_policy(paths, policy, settings), flags, warn)
    if not cluster:
        say(f"Wrote {short_path(paths.wrapped)}.condor.sub, and submitted nothing.")
        return
    tell_of_start(paths, cluster)
    if wait:
        finish(paths)


def tell_of_start(paths: Paths, cluster: int) -> None:
    name = short_path(paths.source)
    follow = command_line("crabwrap", "status", name)
    say(f"Submitted {name} as job {cluster}. Follow it with: {follow}")


def finish(paths: Paths) -> None:
    """Wait for the DAG, show how it ended, and exit accordingly."""
    from crabwrap.cli.status import follow
    from crabwrap.cli.status_view import view
    from crabwrap.cli.terminal import console

    try:
        status = follow(paths)
    except KeyboardInterrupt:
        say("The DAG goes on without this display.")
        raise
    console().print(view(status))
    raise click.exceptions.Exit(0 if status.state == "succeeded" else 1)
