"""`crabwrap experience`."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence

import click
from rich.table import Table

from crabwrap.analysis.waits import clock
from crabwrap.cli.options import json_option
from crabwrap.cli.terminal import console, say, text
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.learn.experience import Needs
from crabwrap.core.learn.knowledge import TERMS
from crabwrap.core.text import counted
from crabwrap.core.units import show_amount
from crabwrap.launch.experience import forget, named
from crabwrap.store.experience import Experience

_MOST_ROWS = 30


@click.command("experience")
@click.argument("kinds", nargs=-1, metavar="[KIND]...")
@click.option(
    "--forget",
    "is_forgotten",
    is_flag=True,
    help="Forget these kinds' sizes; with no KIND, all sizes and quarantines.",
)
@json_option
def experience_command(kinds: Sequence[str], is_forgotten: bool, as_json: bool) -> None:
    """Show or forget what your earlier runs have taught your next ones.

    \b
    Examples:
      crabwrap experience
      crabwrap experience --forget "run.sh align"
    """
    shared = Experience()
    if is_forgotten and as_json:
        raise CrabwrapError("--forget has nothing to give as JSON. Leave --json out.")
    if is_forgotten:
        count = counted(forget(shared, kinds), "kind")
        say(f"Forgot the sizes of {count}{'' if kinds else ', and all quarantines'}.")
        say("A DAG that has started keeps its sizes, and passes them on again as its nodes end.")
        say("Bans end by: crabwrap hosts --clear NAME")
        return
    found = list(named(shared, kinds).values())
    found.sort(key=lambda needs: -needs.time)
    if as_json:
        click.echo(json.dumps({"path": shared.path, "kinds": list(map(_as_json, found))}))
        return
    say(f"{shared.path} has the sizes of {counted(len(found), 'such ' * bool(kinds) + 'kind')}.")
    if found:
        _show(found)
    bars = [bar for its in shared.all_bars().values() for bar in its.values()]
    if out := sum(not bar.until or bar.until > time.time() for bar in bars):
        say(f"It keeps jobs off {counted(out, 'place')}: see crabwrap hosts")


def _as_json(needs: Needs) -> dict[str, object]:
    figures = {
        resource: {"asked": fit.asked, "largest": max(s.need for s in fit.samples)}
        for resource, fit in needs.fits.items()
    }
    return {"name": needs.name, "time": needs.time, **figures}


def _show(found: Sequence[Needs]) -> None:
    table = Table("Kind", "Last seen", "Needed up to", box=None, pad_edge=False)
    for needs in found[:_MOST_ROWS]:
        figures = (
            f"{show_amount(r, max(s.need for s in fit.samples))} of {show_amount(r, fit.asked)} {r}"
            for r, fit in needs.fits.items()
            if r != "disk" or fit.shortages or fit.asked > TERMS[r].least  # else it gets no size
        )
        table.add_row(text(needs.name), text(clock(needs.time)), text(", ".join(figures)))
    console().print(table, soft_wrap=False)
    if len(found) > _MOST_ROWS:
        say(f"and {len(found) - _MOST_ROWS:,} more: --json has them all")
