"""`crabwrap status`, and the display of `--wait`."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext

import click
from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from crabwrap.analysis.mine import RECENT_DAYS, dag_of_job, my_dags, worst_first
from crabwrap.analysis.standing import Status, Unmatched
from crabwrap.analysis.status import newest_status
from crabwrap.analysis.waits import clock
from crabwrap.cli.options import DAG, json_option
from crabwrap.cli.status_view import counts_line, overview, view
from crabwrap.cli.terminal import console, say, text, warn
from crabwrap.core.errors import CrabwrapError
from crabwrap.store.folder import SUFFIX
from crabwrap.store.paths import Paths, locate

_ASK_EVERY_S = 30


@click.command("status")
@click.argument("dags", metavar="[DAG]...", nargs=-1, type=DAG)
@json_option
@click.option("--watch", is_flag=True, help="Show it again as it changes, until every DAG ends.")
@click.option("--check", is_flag=True, help="Exit 1 if a DAG has failed, or needs a person.")
def status_command(dags: Sequence[str], as_json: bool, watch: bool, check: bool) -> None:
    """Say how a DAG is doing, and what to type next.

    DAG can also be a job's cluster id. With none, each of your DAGs gets one line, worst first.

    \b
    Examples:
      crabwrap status my.dag
      crabwrap status 1234
      crabwrap status run*/my.dag --watch
      crabwrap status --check || echo "A DAG needs you"
    """
    named = {paths.folder.path: paths for paths in map(_locate, dags)}
    every = list(named.values()) or my_dags(warn)
    if not every:
        say(f"None of your DAGs has run with crabwrap in the last {RECENT_DAYS} days.")
        return
    unreadable: dict[str, str] = {}  # one such must not hide the others
    looks = watched(
        every, lambda status: not (watch and status.dagman.is_alive), None if dags else unreadable
    )
    if not dags:
        looks = (sorted(statuses, key=worst_first) for statuses in looks)
    statuses = _show(looks, _views if dags else overview, as_json, watch)
    for source, error in unreadable.items():
        warn(f"{source} is left out: {error}")
    if check and (unreadable or any(status.needs_a_person for status in statuses)):
        raise click.exceptions.Exit(1)


def _locate(given: str) -> Paths:
    job = re.fullmatch(r"([0-9]{1,10})(\.[0-9]*)?", given)
    if not job or os.path.exists(given) or os.path.isdir(given + SUFFIX):
        return locate(given)
    return dag_of_job(int(job[1]))


def _views(statuses: Sequence[Status]) -> Text:
    return Text("\n\n").join(map(view, statuses))


def _show(
    looks: Iterator[list[Status]],
    shown: Callable[[Sequence[Status]], Text],
    as_json: bool,
    watch: bool,
) -> list[Status]:
    """Returns the last look."""
    out = console()
    if watch and out.is_terminal and not as_json:
        with Live(console=out, auto_refresh=False) as live:
            for statuses in looks:
                live.update(shown(statuses), refresh=True)
        return statuses
    last: object = "" if as_json else Text()
    for statuses in looks:
        if as_json:
            now: object = "\n".join(json.dumps(status.to_json()) for status in statuses)
            if now != last:
                click.echo(now)
        elif (now := shown(statuses)) != last:
            out.print(now)
        last = now
    return statuses


def watched(
    every: Sequence[Paths],
    is_done: Callable[[Status], bool],
    unreadable: dict[str, str] | None = None,
) -> Iterator[list[Status]]:
    """A shared access point gives this a tenth of a core at most, however large the DAG.

    With `unreadable`, a DAG's error is put there, and not raised.
    """
    asked = 0.0
    unmatched: dict[str, list[Unmatched]] = {}  # by DAG, as of the last asking
    while True:
        began = time.monotonic()
        ask = not asked or began > asked + _ASK_EVERY_S
        asked = began if ask else asked
        used = time.process_time()
        statuses = []
        for paths in every:
            try:
                statuses.append(newest_status(paths, ask))
            except (CrabwrapError, OSError) as error:
                if unreadable is None:
                    raise
                unreadable[paths.source] = str(error)
        for status in (each for top in statuses for each in top.with_inner()):
            if ask:
                unmatched[status.paths.source] = status.unmatched
            else:
                status.note_unmatched(unmatched.get(status.paths.source, ()))
        yield statuses
        if all(map(is_done, statuses)):
            return
        time.sleep(max(1, 9 * (time.process_time() - used)))


def follow(paths: Paths) -> Status:
    """Show progress on stderr until the DAG ends, or only parked nodes hold it up."""
    err, last = console(stderr=True), ""

    def is_done(status: Status) -> bool:
        return not status.dagman.is_alive or status.waits_for_a_person

    with (
        Live(console=err, auto_refresh=False, transient=True)
        if err.is_terminal
        else nullcontext() as live
    ):
        for (status,) in watched([paths], is_done):
            line = counts_line(status)
            if status.is_paused:
                line.append(" (paused by the breaker: see crabwrap status)")
            if any(each.unmatched for each in status.with_inner()):
                line.append(" (no machine matches some: see crabwrap status)")
            if live:
                live.update(_bar(status, line), refresh=True)
            elif line.plain != last:
                err.print(text(f"{clock(time.time())} {line.plain}"))
            last = line.plain
    return status


def _bar(status: Status, line: Text) -> RenderableType:
    counts = status.counts
    done = counts["succeeded"] + counts["failed"] + counts["futile"]
    return Group(ProgressBar(total=len(status.nodes), completed=done, width=60), Text(), line)
