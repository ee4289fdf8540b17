"""`crabwrap hosts`."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence

import click
from rich.table import Table
from rich.text import Text

from crabwrap.analysis.hosts import Health, enrolled, health_of, knowledge_of, remembered
from crabwrap.analysis.waits import clock
from crabwrap.cli.options import DAG, json_option
from crabwrap.cli.terminal import console, say, text, warn
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.learn.knowledge import LEVELS
from crabwrap.core.text import command_line, counted
from crabwrap.launch.hosts import ban_and_clear, rebuild_knowledge
from crabwrap.store.experience import Experience
from crabwrap.store.paths import Paths, locate

_MOST_ROWS = 30
_STILL_USED = "A failing place stays in use until the same work is seen to do better elsewhere."


@click.command("hosts")
@click.argument("dag", type=DAG, required=False)
@click.option(
    "--ban",
    metavar="H",
    multiple=True,
    help="Keep your jobs off this host or site until it is cleared.",
)
@click.option("--clear", metavar="H", multiple=True, help="End a ban or a quarantine.")
@click.option("--rebuild", is_flag=True, help="Learn everything again from the nodes' state.")
@json_option
def hosts_command(
    dag: str | None, ban: Sequence[str], clear: Sequence[str], rebuild: bool, as_json: bool
) -> None:
    """Show the health of the hosts and sites that a DAG has used, or all your DAGs.

    \b
    Examples:
      crabwrap hosts my.dag
      crabwrap hosts --ban node17.example.org
    """
    if dag is None and rebuild:
        raise CrabwrapError("--rebuild is for one DAG. Name it: crabwrap hosts my.dag --rebuild")
    shared = Experience()
    if shared.has_damaged_bans:
        warn(f"{shared.bans_file} is damaged, so its bans do not hold. Give them again with --ban.")
    family = list(enrolled(shared, warn)) if dag is None else _family(dag)
    for each in family if rebuild else ():
        rebuild_knowledge(each.folder)
    if ban or clear:
        ban, clear = ([name.strip() for name in names] for names in (ban, clear))
        ban_and_clear(family, ban, clear, warn, is_for_all=dag is None)
    known = [*map(knowledge_of, family), *([remembered(shared)] if dag is None else [])]
    hosts, sites = (health_of(known, level) for level in LEVELS)
    if as_json:
        click.echo(json.dumps({"hosts": hosts, "sites": sites}, default=vars))
        return
    if not hosts and not sites:
        say(f"No job of {'this DAG' if dag else 'your DAGs'} has ended on any host yet.")
    for level, rows in zip(LEVELS, (hosts, sites)):
        if rows:
            _show(level, rows)
    if any(row.state == "healthy" and row.record == "failing" for row in (*hosts, *sites)):
        cure = command_line("crabwrap", "hosts", *filter(None, [dag]), "--ban", "NAME")
        console().print(text(f"{_STILL_USED} To keep jobs off it now: {cure}"))


def _family(dag: str) -> list[Paths]:
    paths = locate(dag)
    if not os.path.isdir(paths.folder.nodes):
        raise CrabwrapError(f"{dag} has no crabwrap state. Make it with: crabwrap wrap")
    return [paths, *paths.inner()]


def _state(row: Health) -> Text:
    if row.state != "healthy":
        until = f" until {clock(row.until)}: {row.reason}" if row.until else ""
        return text(row.state + until, "red")
    own = f"{counted(row.own_failures, 'failure')} that it cannot have caused"
    aside = f", apart from {own}" * bool(row.own_failures)
    if row.record == "unknown":
        return text(f"unknown: only {own}")
    if row.record == "good":
        return text(f"healthy{aside}")
    said = f"{row.record}: {row.failures:,} of {counted(row.telling_runs, 'run')} failed{aside}"
    return text(said, "red" if row.record == "failing" else "yellow")


def _show(level: str, rows: list[Health]) -> None:
    columns = ["name", *["site"] * (level == "host"), "runs", "failures"]
    table = Table(level.title(), *map(str.title, columns[1:]), "State", box=None, pad_edge=False)
    for row in rows[:_MOST_ROWS]:
        values = (getattr(row, column) for column in columns)
        cells = (text("" if value is None else value) for value in values)
        table.add_row(*cells, _state(row))
    out = console()
    out.print(table, soft_wrap=False)
    out.print(
        f"and {len(rows) - _MOST_ROWS:,} more: --json has them all" * (len(rows) > _MOST_ROWS)
    )
