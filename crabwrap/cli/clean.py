"""`crabwrap clean`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence

import click

from crabwrap.cli.options import DAG
from crabwrap.cli.terminal import say, warn
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import command_line, counted, printable, some
from crabwrap.launch.clean import Cleaning, carry_out, family_of, plan_cleaning
from crabwrap.store.paths import Paths, locate, short_path

_MOST_NAMED = 8


@click.command("clean")
@click.argument("dags", metavar="DAG...", nargs=-1, required=True, type=DAG)
@click.option("--all", "everything", is_flag=True, help="Remove the record and the progress too.")
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even on a terminal.")
def clean_command(dags: Sequence[str], everything: bool, dry_run: bool, yes: bool) -> None:
    """Remove what crabwrap left, and pack the record of the run.

    The other commands still answer afterwards, and a failed run can still go on. Your own files
    are never removed, and a DAG that is running is refused.

    \b
    Examples:
      crabwrap clean my.dag --dry-run
      crabwrap clean run*/my.dag --yes
      crabwrap clean my.dag --all
    """
    planned: dict[str, Cleaning] = {}  # by state folder, since a DAG may be named twice
    refusals = []
    for top in list(map(locate, dags)):
        try:
            _plan(top, everything, planned)
        except CrabwrapError as error:
            refusals.append(str(error))
    due = [cleaning for cleaning in planned.values() if not cleaning.is_needless]
    if due and not dry_run:
        if not yes and _has_person():
            click.confirm("Go on?", abort=True, err=True)
        for cleaning in due:
            carry_out(cleaning)
        say(f"Cleaned {some(short_path(cleaning.paths.source) for cleaning in due)}.")
    if refusals:
        raise CrabwrapError("\n".join(dict.fromkeys(refusals)))


def _has_person() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def _plan(top: Paths, everything: bool, planned: dict[str, Cleaning]) -> None:
    """A DAG and its sub-DAGs are cleaned together, or not at all."""
    family, others = family_of(top)
    new = [each for each in family if each.folder.home not in planned]
    cleanings = [plan_cleaning(each, everything) for each in reversed(new)]
    for cleaning in cleanings:
        for line in _lines(cleaning):
            click.echo(printable(line))
        _warn_of_losses(cleaning, top)
    for each in others:
        warn(f"{short_path(each.source)} is left alone, since another DAG wrapped it last.")
    planned.update((cleaning.paths.folder.home, cleaning) for cleaning in reversed(cleanings))


def _lines(cleaning: Cleaning) -> Iterator[str]:
    yield f"{short_path(cleaning.paths.source)}:" + " nothing to clean." * cleaning.is_needless
    if cleaning.pack:
        yield f"  pack    the record ({counted(len(cleaning.pack), 'file')})"
    by_sort: dict[str, list[str]] = {}
    for path, what in cleaning.remove:
        by_sort.setdefault(what, []).append(path)
    for what, paths in by_sort.items():
        yield f"  remove  {what}: {_some(paths)}"
    if cleaning.empty:
        yield f"  empty   {_some(cleaning.empty)}"
    if cleaning.foreign:
        yield f"  leave   what is not crabwrap's: {_some(cleaning.foreign)}"


def _some(paths: list[str]) -> str:
    most = _MOST_NAMED if len(paths) <= _MOST_NAMED else 3
    first = sorted(paths)[:most]
    return some([*map(short_path, first), *paths[most:]], most)


def _warn_of_losses(cleaning: Cleaning, top: Paths) -> None:
    name = short_path(cleaning.paths.source)
    if cleaning.lost_nodes:
        cure = command_line("crabwrap", "unwrap", short_path(top.source))
        warn(
            f"{name} is unfinished, and --all loses its progress:"
            f" {counted(cleaning.lost_nodes, 'finished node')} would run again."
            + f" To keep that for plain DAGMan, first: {cure}"
            * (not top.is_submit_file)
        )
    if cleaning.lost_checkpoints:
        nodes = counted(cleaning.lost_checkpoints, "unfinished node")
        warn(f"--all loses the checkpoints of {nodes} of {name}. Leave it out to keep them.")
