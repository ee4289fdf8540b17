"""`crabwrap resubmit`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from fnmatch import translate
from typing import Any

import click

from crabwrap.analysis.dagman import dagman_of
from crabwrap.analysis.standing import NodeStatus, Status
from crabwrap.analysis.status import status_of
from crabwrap.cli.launch import finish, start, wait_option, wrap_aloud
from crabwrap.cli.options import DAG, policy_option, set_option
from crabwrap.cli.status import follow
from crabwrap.cli.terminal import say, short_path
from crabwrap.core import units
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.outcome import CAUSES, Resubmit
from crabwrap.core.text import command_line, counted, nearest, some
from crabwrap.launch.leftovers import settle_leftovers
from crabwrap.launch.progress import refuse_if_discarded
from crabwrap.launch.resubmit import choose_for_next_run, record_resubmit
from crabwrap.launch.submit import check_setup
from crabwrap.launch.wrap import choose_policy, guess_directory
from crabwrap.store.paths import Paths, locate
from crabwrap.store.wrapping import Wrapping, load_wrapping


def _amount(read: Callable[[str], float]) -> Callable[[Any, Any, str | None], int | None]:
    def convert(_context: object, _option: object, typed: str | None) -> int | None:
        try:
            amount = None if typed is None else units.round_up(read(typed))
        except ValueError as error:
            raise click.BadParameter(str(error)) from None
        if amount == 0:
            raise click.BadParameter("it must be more than 0.")
        return amount

    return convert


def _sites(_context: object, _option: object, typed: Sequence[str]) -> list[str]:
    return [site.strip() for text in typed for site in text.split(",") if site.strip()]


@click.command("resubmit")
@click.argument("dag", type=DAG)
@click.argument("names", metavar="[NODE...]", nargs=-1)
@click.option(
    "--memory", "memory_mb", metavar="M", callback=_amount(units.megabytes), help="Such as 8GB."
)
@click.option(
    "--disk",
    "disk_mb",
    metavar="D",
    callback=_amount(lambda v: units.megabytes(v, None)),
    help="Such as 20GB.",
)
@click.option(
    "--runtime", "runtime_s", metavar="T", callback=_amount(units.seconds), help="Such as 12h."
)
@click.option("--cpus", metavar="N", type=click.IntRange(1, units.LARGEST), help="Cores.")
@click.option(
    "--priority",
    metavar="N",
    type=click.IntRange(-units.LARGEST, units.LARGEST),
    help="The job's priority.",
)
@click.option(
    "--allow-site",
    "allow_sites",
    metavar="S",
    multiple=True,
    callback=_sites,
    help="Run only at these sites.",
)
@click.option(
    "--deny-site",
    "deny_sites",
    metavar="S",
    multiple=True,
    callback=_sites,
    help="Never run at this site.",
)
@click.option(
    "--cause",
    type=click.Choice(CAUSES, case_sensitive=False),
    metavar="C",
    help="Only nodes whose last failure had this cause.",
)
@click.option("--record-only", is_flag=True, help="Record it for the next run, and submit nothing.")
@policy_option
@set_option
@wait_option
def resubmit_command(
    dag: str,
    names: Sequence[str],
    cause: str | None,
    record_only: bool,
    policy: str | None,
    settings: Sequence[str],
    wait: bool,
    **overrides: Any,
) -> None:
    """Start failed or parked nodes again, with new budgets. NODE is a name or a glob.

    \b
    Examples:
      crabwrap resubmit my.dag
      crabwrap resubmit my.dag 'fit_*' --memory 48GB --deny-site SiteB --wait
    """
    paths = locate(dag)
    if wait and record_only:
        raise click.UsageError(
            "--record-only starts nothing to wait for. Leave one of the two out."
        )
    if not record_only:
        check_setup(())
        for one in (paths, *paths.inner()):
            refuse_if_discarded(paths, one)
    status = _prepared(paths, policy, settings)
    is_alive = status.dagman.is_alive
    chosen = _chosen(status, names, cause)
    parked, overriding = [], Resubmit(node="", **overrides)
    for each in status.with_inner():
        hooked = [n.name for n in chosen.get(id(each), ()) if n.name not in each.graph.plain]
        parked += record_resubmit(each.paths.folder, hooked, overriding)
    again = sum(map(len, chosen.values())) - len(parked) * is_alive
    if again or not is_alive:
        for each in status.with_inner():
            choose_for_next_run(each.paths.folder)

    everyone = [node.name for nodes in chosen.values() for node in nodes]
    if everyone:
        say(f"Resubmitted {counted(len(everyone), 'node')}: {some(everyone, 5)}.")
    if is_alive:
        _tell_of_running(status, parked, bool(again), wait)
        if wait and again:
            follow(paths)
    elif not everyone and status.state == "succeeded":
        say(f"{dag} has succeeded, so there is nothing to resubmit.")
        return
    if not record_only and not dagman_of(paths, patient=True).is_alive and (again or not is_alive):
        wrapping = load_wrapping(paths.folder)
        start(paths, wrapping.flags, _directory(paths, wrapping))
    if wait:
        finish(paths)


def _directory(paths: Paths, wrapping: Wrapping) -> str:
    """Where the DAG was last submitted from, or that place's copy."""
    directory = wrapping.submitted_from or wrapping.directory
    is_there = directory and os.path.isdir(directory)
    return str(directory) if is_there else guess_directory(paths, paths.by_hand)


def _prepared(paths: Paths, policy: str | None, settings: Sequence[str]) -> Status:
    """Wrap again, and settle what the last run left."""
    before, wrapping = status_of(paths), load_wrapping(paths.folder)
    if before.state == "pending" and not any(
        node.state != "pending" or node.resubmitted for node in before.nodes.values()
    ):
        cure = command_line("crabwrap", "submit", short_path(paths.source))
        raise CrabwrapError(f"{paths.source} has not run yet. Start it with: {cure}")
    chosen = choose_policy(paths, policy, settings, lenient=before.dagman.is_alive)
    if not paths.by_hand:
        wrap_aloud(paths, chosen, _directory(paths, wrapping), wrapping.usedagdir)
    if not before.dagman.is_alive:
        for each in (paths, *paths.inner()):
            settle_leftovers(each.folder)
    return status_of(paths)


def _chosen(top: Status, names: Sequence[str], cause: str | None) -> dict[int, list[NodeStatus]]:
    """By the id of their DAG's status. Naming a SUBDAG node names all the nodes inside it."""
    globs = {name: re.compile(translate(name)).match for name in names if re.search(r"[*?[]", name)}
    exact, matched = set(names), set()
    chosen: dict[int, list[NodeStatus]] = {}

    def search(status: Status, whole: set[str]) -> None:
        for name, node in status.nodes.items():
            by = whole | (exact & {name}) | {glob for glob, match in globs.items() if match(name)}
            if name in status.inner:
                search(status.inner[name], by)
            is_stopped = node.state in ("failed", "parked") or node.resubmitted
            fits = not cause or (node.failure and node.failure.cause == cause)
            if is_stopped and fits and (by or not names):
                matched.update(by)
                chosen.setdefault(id(status), []).append(node)

    search(top, set())
    known = {name: node for status in top.with_inner() for name, node in status.nodes.items()}
    for name in names:
        if name in matched:
            continue
        if name in known:
            raise CrabwrapError(
                f"{name} is {known[name].state}. Only a failed or parked node can be resubmitted."
            )
        close = name not in globs and len(known) < 20_000 and nearest(name, known)
        cure = f"Did you mean {close}?" if close else "crabwrap status lists them."
        raise CrabwrapError(f"No failed or parked node is called {name}. {cure}")
    if cause and not chosen:
        raise CrabwrapError(
            f"No failed or parked node has the cause {cause}. crabwrap status lists them."
        )
    return chosen


def _tell_of_running(status: Status, parked: Sequence[str], any_failed: bool, wait: bool) -> None:
    if any(each.is_paused for each in status.with_inner()):
        say("The breaker's pause is over.")
    elif not parked and not any_failed:
        say("The DAG is running, and no node has failed or is parked.")
    if parked:
        say(f"{some(parked)} will restart at the next poll.")
    if any_failed:
        later = command_line("crabwrap", "resubmit", short_path(status.paths.source))
        how = (
            "It starts when this one ends."
            if wait
            else f"When this one ends, start it with: {later}"
        )
        say(f"The DAG is still running, so its failed nodes are recorded for the next run. {how}")
