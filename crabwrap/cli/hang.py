"""`crabwrap hang`."""

from __future__ import annotations

import json
import os
import time
from datetime import datetime
from typing import Any

import click

from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import printable
from crabwrap.core.units import seconds
from crabwrap.diagnose.hang import examine
from crabwrap.diagnose.hang.blame import name_ranks
from crabwrap.diagnose.hang.finding import Search, above_logs, is_dump
from crabwrap.diagnose.hang.trace import MOST_RANKS

_MOST_SHOWN = 20


@click.command("hang")
@click.argument("path")
@click.option("--dumps", metavar="PATH", help="With a log: look here first for its dumps.")
@click.option(
    "--root",
    "roots",
    multiple=True,
    type=click.Path(exists=True, file_okay=False),
    help="Read dumps only under this folder. Can be repeated. For a log, the default is the "
    "current folder and the log's own, or the one that holds its `logs` folder.",
)
@click.option(
    "--since",
    metavar="TIME",
    help="Ignore older dumps: an age (2h), a date (2026-01-31T14:00) or Unix seconds.",
)
@click.option(
    "--world-size",
    type=click.IntRange(1, MOST_RANKS),
    metavar="N",
    help="The number of ranks, which gloo's dumps do not always give.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def hang_command(
    path: str,
    dumps: str | None,
    roots: tuple[str, ...],
    since: str | None,
    world_size: int | None,
    as_json: bool,
) -> None:
    """Name the ranks that hung a PyTorch job.

    PATH is a folder of Flight Recorder dumps, their prefix, one of them, or the job's log.
    Exits 0 if no rank waits for another, and 1 for a hang or for unclear evidence.

    \b
    Examples:
      crabwrap hang dumps/
      crabwrap hang dumps/trace_ --json
      crabwrap hang logs/train.out --since 2h --root /scratch/run7
    """
    is_log = os.path.isfile(path) and not is_dump(path)
    if dumps and not is_log:
        raise CrabwrapError(f"--dumps goes with a log, and {path} is not one. Give only one path.")
    logs, typed = ([path], dumps) if is_log else ([], path)
    search = Search(roots or _default_roots(logs, typed), _moment(since) if since else 0)
    found = search.at(typed) if typed else {}
    if not found and is_log:
        if typed:
            click.echo(f"crabwrap: no dumps at --dumps: {printable(search.notes[0])}.", err=True)
        found = search.first(None, logs)
    if not found:
        raise CrabwrapError(
            f"no Flight Recorder dumps for {path}: {'; '.join(search.notes[:8])}.\n"
            "A dump's name ends in its rank, as in trace_0 or trace_0.json. "
            "Give their folder, or allow another one with --root."
        )
    report = examine(found, search, logs, world_size)
    for warning in report["warnings"][:_MOST_SHOWN]:
        click.echo(f"crabwrap: {printable(warning)}", err=True)
    click.echo(json.dumps(report) if as_json else "\n".join(map(printable, _lines(report))))
    click.get_current_context().exit(0 if report["verdict"] == "healthy" else 1)


def _default_roots(logs: list[str], typed: str | None) -> list[str]:
    roots = [above_logs(log) or os.path.dirname(os.path.abspath(log)) for log in logs]
    if logs:
        roots.insert(0, os.getcwd())
    roots = [root for root in roots if root != os.sep]  # which would allow everything
    if typed:
        roots.append(typed if os.path.isdir(typed) else os.path.dirname(typed) or os.curdir)
    return roots or logs


def _moment(text: str) -> float:
    text = text.strip()
    try:
        if text.replace(".", "", 1).isdecimal():
            return float(text)
        if "-" in text:
            return datetime.fromisoformat(text.upper().replace("Z", "+00:00")).timestamp()
        return time.time() - seconds(text)
    except (ValueError, OverflowError):
        raise CrabwrapError(
            f"--since {text!r} is not a time. Write it like 2h, 2026-01-31T14:00 or 1769868000."
        ) from None


def _lines(report: dict[str, Any]) -> list[str]:
    guilty = report["guilty"]
    lines = [f"The job hung on {name_ranks(report['ranks'])}." if guilty else report["summary"]]
    for one in guilty[:_MOST_SHOWN]:
        host = f" on {one['host']}" if one["host"] else ""
        lines.append(f"  rank {one['rank']}{host} {one['reason']}")
    if len(guilty) > _MOST_SHOWN:
        lines.append(f"  and {len(guilty) - _MOST_SHOWN:,} more, which --json lists")
    if guilty and report["suspects"]:
        lines.append(f"Also suspect: {name_ranks(report['suspects'])} ({report['doubt']}).")
    if report["no_dump"]:
        lines.append(f"No dump from {name_ranks(report['no_dump'])} of {report['world_size']:,}.")
    return [*lines, f"Dumps: {', '.join(report['folders'][:3])}"]
