"""`crabwrap status`, and the display of `--wait`."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext

import click
from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from crabwrap.analysis.standing import Status, Unmatched
from crabwrap.analysis.status import newest_status
from crabwrap.cli.options import DAG, json_option
from crabwrap.cli.status_view import counts_line, view
from crabwrap.cli.terminal import clock, console, text
from crabwrap.store.paths import Paths, locate

_ASK_EVERY_S = 30


@click.command("status")
@click.argument("dags", metavar="DAG...", nargs=-1, required=True, type=DAG)
@json_option
@click.option("--watch", is_flag=True, help="Show it again as it changes, until every DAG ends.")
def status_command(dags: Sequence[str], as_json: bool, watch: bool) -> None:
    """Say how a DAG is doing, and what to type next.

    \b
    Examples:
      crabwrap status my.dag
      crabwrap status run*/my.dag --watch
    """
    every = list({paths.folder.path: paths for paths in map(locate, dags)}.values())
    out = console()

    def shown(statuses: Sequence[Status]) -> Text:
        return Text("\n\n").join(map(view, statuses))

    looks = watched(every, lambda status: not (watch and status.dagman.is_alive))
    if watch and out.is_terminal and not as_json:
        with Live(console=out, auto_refresh=False) as live:
            for statuses in looks:
                live.update(shown(statuses), refresh=True)
        return
    last: object = None
    for statuses in looks:
        if as_json:
            now: object = "\n".join(json.dumps(status.to_json()) for status in statuses)
            if now != last:
                click.echo(now)
        elif (now := shown(statuses)) != last:
            out.print(now)
        last = now


def watched(every: Sequence[Paths], is_done: Callable[[Status], bool]) -> Iterator[list[Status]]:
    """A shared access point gives this a tenth of a core at most, however large the DAG."""
    asked = 0.0
    unmatched: dict[str, list[Unmatched]] = {}  # by DAG, as of the last asking
    while True:
        began = time.monotonic()
        ask = not asked or began > asked + _ASK_EVERY_S
        asked = began if ask else asked
        used = time.process_time()
        statuses = [newest_status(paths, ask) for paths in every]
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
