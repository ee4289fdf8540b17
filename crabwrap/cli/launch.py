"""`crabwrap wrap` and `crabwrap submit`."""

from __future__ import annotations

import os
from collections.abc import Sequence

import click

from crabwrap.cli.options import DAG, policy_option, set_option
from crabwrap.cli.terminal import say, short_path, warn
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.policy import Policy
from crabwrap.core.text import command_line
from crabwrap.launch.wrap import Wrapper, choose_policy, guess_directory, locate_to_wrap
from crabwrap.store.paths import Paths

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
    wrap_aloud(
        paths, choose_policy(paths, policy, settings), guess_directory(paths, usedagdir), usedagdir
    )
    click.echo(os.fsencode(short_path(paths.wrapped)))


def wrap_aloud(paths: Paths, policy: Policy, directory: str, usedagdir: bool) -> None:
    wrapper = Wrapper(policy, usedagdir)
    wrapper.wrap(paths, os.path.dirname(paths.source) if usedagdir else directory)
    for warning in wrapper.warnings:
        warn(warning)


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
    from crabwrap.analysis.status import status_of
    from crabwrap.condor.rescue import latest_rescue
    from crabwrap.launch.progress import is_discarded, refuse_if_discarded
    from crabwrap.launch.submit import check_setup, has_flag, refuse_if_running

    paths = locate_to_wrap(dag)
    if flags and not flags[0].startswith("-"):
        raise CrabwrapError(
            f"crabwrap takes one DAG at a time. Submit {flags[0]} apart, or SPLICE both."
        )
    chosen = choose_policy(paths, policy, settings)
    check_setup(flags)
    last = refuse_if_running(paths)
    if not paths.by_hand:
        wrap_aloud(paths, chosen, os.getcwd(), has_flag(flags, "usedagdir", 3))
    if not has_flag(flags, "force", 1) and is_discarded(paths):
        if latest_rescue(paths.wrapped):
            refuse_if_discarded(paths, paths)
        say(f"The rescue file is gone, so {dag} starts over.")
        flags = [*flags, "-force"]
    if (
        last.state != "none"
        and not has_flag(flags, "force", 1)
        and status_of(paths).state == "succeeded"
    ):
        again = command_line("crabwrap", "submit", dag, "--", "-force")
        raise CrabwrapError(f"{dag} has succeeded already. To run it all again: {again}")
    if start(paths, flags, os.getcwd()) and wait:
        finish(paths)


def start(paths: Paths, flags: Sequence[str], directory: str) -> bool:
    """Returns whether a DAGMan was submitted."""
    from crabwrap.launch.submit import submit

    paths.folder.create()
    cluster, name = submit(paths, flags, directory), short_path(paths.source)
    if cluster:
        follow = command_line("crabwrap", "status", name)
        say(f"Submitted {name} as job {cluster}. Follow it with: {follow}")
    else:
        say(f"Wrote {short_path(paths.wrapped)}.condor.sub, and submitted nothing.")
    return bool(cluster)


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
