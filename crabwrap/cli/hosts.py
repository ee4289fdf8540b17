"""`crabwrap hosts`."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator, Sequence
from typing import Any

import click
from rich.table import Table

from crabwrap.analysis.dagman import dagman_of
from crabwrap.attempt.learning import Change
from crabwrap.cli.options import DAG, json_option
from crabwrap.cli.terminal import clock, console, say, text, warn
from crabwrap.core import learn
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.learn import quarantine
from crabwrap.core.learn.knowledge import Knowledge
from crabwrap.core.text import nearest
from crabwrap.launch.rebuild import rebuild_knowledge
from crabwrap.loading.cache import policy_in_force
from crabwrap.store.learned import load_knowledge
from crabwrap.store.paths import Paths, locate

_MOST_ROWS = 30


@click.command("hosts")
@click.argument("dag", type=DAG)
@click.option(
    "--ban",
    metavar="H",
    multiple=True,
    help="Keep the DAG off this host or site until it is cleared.",
)
@click.option("--clear", metavar="H", multiple=True, help="End a ban or a quarantine.")
@click.option("--rebuild", is_flag=True, help="Learn everything again from the nodes' state.")
@json_option
def hosts_command(
    dag: str, ban: Sequence[str], clear: Sequence[str], rebuild: bool, as_json: bool
) -> None:
    """Show the health of the hosts and sites that a DAG has used.

    \b
    Examples:
      crabwrap hosts my.dag
      crabwrap hosts my.dag --ban node17.example.org
    """
    paths = locate(dag)
    if not os.path.isdir(paths.folder.nodes):
        raise CrabwrapError(f"{dag} has no crabwrap state. Make it with: crabwrap wrap")
    family = [paths, *paths.inner()]
    for each in family if rebuild else ():
        rebuild_knowledge(each.folder)
    if ban or clear:
        _change(family, [name.strip() for name in ban], [name.strip() for name in clear])
    rows = {kind: _rows(family, kind) for kind in ("host", "site")}
    if as_json:
        click.echo(json.dumps({"hosts": rows["host"], "sites": rows["site"]}))
    elif not rows["host"] and not rows["site"]:
        say("No job of this DAG has ended on any host yet.")
    else:
        for kind in filter(rows.get, rows):
            _show(kind, rows[kind])


def _known(family: Sequence[Paths]) -> Iterator[Knowledge]:
    for each in family:
        knowledge = load_knowledge(each.folder, mend=False)
        learn.tidy(knowledge, policy_in_force(each.folder, keep=False)[0], time.time())
        yield knowledge


def _change(family: Sequence[Paths], ban: Sequence[str], clear: Sequence[str]) -> None:
    known = list(_known(family))
    places = {
        name: kind
        for k in known
        for kind in ("site", "host")
        for name in (*k.places[kind], *k.barred[kind])
    }
    barred = {name for k in known for bars in k.barred.values() for name in bars}
    if len(barred) + len(ban) > 2 * quarantine.MOST_BARRED or not all(ban):
        raise CrabwrapError(
            f"--ban takes a name, up to {2 * quarantine.MOST_BARRED} in all. Ban a whole site."
        )
    cleared = [_resolved(name, places) for name in clear]
    for name in cleared:
        if name not in barred:
            close = nearest(name, barred)
            cure = f"Did you mean {close}?" if close else "Leave --clear out to list them."
            raise CrabwrapError(f"{name} is neither banned nor in quarantine. {cure}")
    banned = [_resolved(name, places) for name in ban]
    for each in family:
        change = Change(each.folder, policy_in_force(each.folder)[0])
        with change as knowledge:
            for name in cleared:
                for kind in ("host", "site"):
                    quarantine.lift(knowledge, kind, name, forgive=True)
            for name in banned:
                quarantine.ban(knowledge, places.get(name, "host"), name, time.time())
                if name not in places and "." not in name:  # it could as well be a site
                    quarantine.ban(knowledge, "site", name, time.time())
        if change.untold and dagman_of(each, ask=False).is_alive:
            warn(change.untold)
    for name in set(banned) - places.keys():
        warn(f"No job of this DAG has run at {name}. A host's name is its whole Machine.")
    if banned and any(k.places["host"] and not k.healthy_hosts() for k in _known(family)):
        warn("Every host that the DAG has used is now out, so its jobs may wait for ever.")


def _resolved(typed: str, places: dict[str, str]) -> str:
    """People leave out the domain, and change the letter case."""
    close = [
        name for name in places if typed.lower() in (name.lower(), name.lower().partition(".")[0])
    ]
    return close[0] if len(close) == 1 else typed


def _rows(family: Sequence[Paths], kind: str) -> list[dict[str, Any]]:
    rows: dict[str, dict[str, Any]] = {}
    for knowledge in _known(family):
        for name in {**knowledge.places[kind], **knowledge.barred[kind]}:
            place, bar = knowledge.places[kind].get(name, {}), knowledge.barred[kind].get(name)
            blank = {"runs": 0, "failures": 0, "state": "healthy", "until": None, "reason": None}
            row = rows.setdefault(name, {"name": name, "site": place.get("site"), **blank})
            row["runs"] += place.get("runs", 0)
            row["failures"] += place.get("failures", 0)
            if bar:
                row.update(
                    state="quarantined" if bar["until"] else "banned",
                    until=bar["until"],
                    reason=bar["why"],
                )
    return sorted(
        rows.values(), key=lambda row: (row["state"] == "healthy", -row["failures"], row["name"])
    )


def _show(kind: str, rows: list[dict[str, Any]]) -> None:
    columns = ["name", *["site"] * (kind == "host"), "runs", "failures"]
    table = Table(kind.title(), *map(str.title, columns[1:]), "State", box=None, pad_edge=False)
    for row in rows[:_MOST_ROWS]:
        state = row["state"] + (
            f" until {clock(row['until'])}: {row['reason']}" if row["until"] else ""
        )
        cells = (text("" if row[column] is None else row[column]) for column in columns)
        table.add_row(*cells, text(state, "" if row["state"] == "healthy" else "red"))
    out = console()
    out.print(table, soft_wrap=False)
    out.print(
        f"and {len(rows) - _MOST_ROWS:,} more: --json has them all" * (len(rows) > _MOST_ROWS)
    )
