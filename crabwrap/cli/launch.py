"""`crabwrap wrap`, `unwrap` and `submit`."""

from __future__ import annotations

import os
from collections.abc import Sequence

import click

from crabwrap.analysis.dagman import dagman_of
from crabwrap.analysis.unsent import why_unwatched
from crabwrap.cli.options import DAG, policy_option, set_option
from crabwrap.cli.terminal import say, warn
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.policy import Policy
from crabwrap.core.text import command_line, counted
from crabwrap.launch.programs import check_hooks
from crabwrap.launch.wrap import choose_policy, guess_directory, locate_to_wrap, wrap_for_run
from crabwrap.loading.cache import last_choice
from crabwrap.loading.lookup import found_policy, users_file, whose
from crabwrap.store.paths import Paths, locate, short_path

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
    if policy is None and whose(chosen.origin):
        _tell_of_policy(paths, chosen)
    if not paths.by_hand and dagman_of(paths).is_alive:  # which gets these hooks at once
        from crabwrap.launch.resubmit import wrap_as_before
        from crabwrap.launch.watching import start_watching

        check_hooks()
        wrap_as_before(paths, chosen, warn)
        start_watching(paths)
    else:
        wrap_for_run(paths, chosen, guess_directory(paths, usedagdir), usedagdir, warn)
    click.echo(os.fsencode(short_path(paths.wrapped)))


@click.command("unwrap")
@click.argument("dag", type=DAG)
def unwrap_command(dag: str) -> None:
    """Go back to plain DAGMan, with the finished nodes kept.

    \b
    Examples:
      crabwrap unwrap my.dag && condor_submit_dag my.dag
    """
    from crabwrap.launch.unwrap import unwrap

    paths = locate(dag)
    unwrapped, name = unwrap(paths), short_path(paths.source)
    if not unwrapped.command:
        say(f"{name} has succeeded without crabwrap, so there is nothing to go on with.")
        return
    if unwrapped.rescue:
        kept = counted(unwrapped.done, "finished node")
        say(f"{short_path(unwrapped.rescue)} keeps {kept}.")
    else:
        say(f"{name} has no rescue file, so every node will run.")
    say(f"Go on with: {unwrapped.command}")


class _TakesFlags(click.Command):
    """condor_submit_dag's flags have one dash, and ours two: so `--` can be left out."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = (p for p in self.params if isinstance(p, click.Option))
        with_value = {name for option in options if not option.is_flag for name in option.opts}
        end = args.index("--") if "--" in args else len(args)
        ours: list[str] = []
        rest: list[str] = []
        for word in args[:end]:
            is_value = bool(ours) and ours[-1] in with_value
            if not is_value and f"-{word}" in (*with_value, "--wait", "--help"):
                raise click.UsageError(f"Write -{word}, with two dashes.", ctx)
            (ours if is_value or word[:2] == "--" or word == "-h" else rest).append(word)
        if rest and rest[0].startswith("-"):
            rest.insert(0, rest.pop(_dag_among(rest)))
        return super().parse_args(ctx, [*ours, "--", *rest, *args[end + 1 :]])


def _dag_among(words: Sequence[str]) -> int:
    """condor_submit_dag takes the DAG after its flags, or between them."""
    named = [n for n, word in enumerate(words) if not word.startswith("-")]
    if not named:
        raise click.UsageError("Name the DAG too: crabwrap submit DAG FLAGS")
    dags = [n for n in named if words[n].lower().endswith(".dag") and os.path.isfile(words[n])]
    return (dags or [n for n in named if os.path.isfile(words[n])] or named)[-1]


@click.command("submit", cls=_TakesFlags)
@click.argument("dag", type=DAG)
@click.argument("flags", metavar="[FLAGS]", nargs=-1, type=click.UNPROCESSED)
@policy_option
@set_option
@wait_option
def submit_command(
    dag: str, flags: Sequence[str], policy: str | None, settings: Sequence[str], wait: bool
) -> None:
    """Wrap a DAG and submit it. FLAGS go to condor_submit_dag.

    DAG can also be a plain submit file. Each of its jobs then becomes a node.

    \b
    Examples:
      crabwrap submit my.dag --wait
      crabwrap submit many.sub
      crabwrap submit my.dag --policy policy.toml -- -maxjobs 200
      crabwrap submit my.dag -- -force     # start afresh
    """
    from crabwrap.launch.submit import wrap_and_submit

    paths = locate_to_wrap(dag)
    if flags and not flags[0].startswith("-"):
        raise CrabwrapError(
            f"crabwrap takes one DAG at a time. Submit {flags[0]} apart, or SPLICE both."
        )
    chosen = choose_policy(paths, policy, settings)
    if policy is None:
        _tell_of_policy(paths, chosen)
    cluster = wrap_and_submit(paths, chosen, flags, warn)
    if not cluster:
        say(f"Wrote {short_path(paths.wrapped)}.condor.sub, and submitted nothing.")
        return
    tell_of_start(paths, cluster)
    if wait:
        finish(paths)


def _tell_of_policy(paths: Paths, policy: Policy) -> None:
    """Which one was taken, where none is named. Call this before the DAG is wrapped with it."""
    if paths.by_hand:
        return
    found, origin = found_policy(), policy.origin
    why = "as last time" if last_choice(paths.folder) else whose(origin) or "since none is named"
    said = f"Policy: {origin if isinstance(origin, str) else 'one given from Python'}, {why}."
    if found not in (origin, "default"):
        said += f" For {whose(found)}, add: {command_line('--policy', found)}"
    say(said)
    if whose(origin) and not policy.rules:
        base = "site" if origin == users_file() else "default"
        warn(f'{origin} has no rules, and extends none. Add this at its top: extends = "{base}"')


def tell_of_start(paths: Paths, cluster: int) -> None:
    name = short_path(paths.source)
    follow = command_line("crabwrap", "status", name)
    say(f"Submitted {name} as job {cluster}. Follow it with: {follow}")
    if said := why_unwatched(paths, cluster):
        warn(said)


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
