"""`crabwrap history`, and the SOURCE argument that `replay`, `tune` and `report` share with it."""

from __future__ import annotations

import gc
import json
from collections.abc import Iterable, Sequence

import click

from crabwrap.analysis.sources import Source, open_sources
from crabwrap.cli.terminal import warn
from crabwrap.core.outcome import Outcome, Resubmit
from crabwrap.loading.lookup import found_policy
from crabwrap.loading.policy_file import load_policy

_BATCH = 200

sources_argument = click.argument(
    "names", metavar="SOURCE...", nargs=-1, required=True, type=click.Path(allow_dash=True)
)
pool_option = click.option(
    "--policy",
    metavar="P",
    type=click.Path(),
    default=found_policy,
    help="A policy whose [pool] names the site and runtime attributes in HTCondor's own records.",
)


def dag_label(sources: Sequence[Source], source: Source, dag: str) -> str:
    """Tells a node from others of the same name. It is empty where there is only one DAG."""
    if len(sources) == 1:
        return dag
    return f"{source.label}:{dag}" if dag else source.label


def print_all(lines: Iterable[str]) -> None:
    """In large writes, even under PYTHONUNBUFFERED. What came before an error is printed."""
    batch: list[str] = []
    # Reading a history makes no cycles, so the collector would search its nodes for nothing.
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        for line in lines:
            batch.append(line)
            if len(batch) == _BATCH:
                text, batch = "".join(batch), []
                click.echo(text, nl=False)
    finally:
        gc.set_threshold(*thresholds)
        click.echo("".join(batch), nl=False)


@click.command("history")
@sources_argument
@pool_option
def history_command(names: tuple[str, ...], policy: str) -> None:
    """Print outcomes as JSON Lines.

    A SOURCE is a DAG or its state folder, an HTCondor event log, the output of condor_history
    -json or -long, or outcomes as JSON Lines. A - is stdin.

    \b
    Examples:
      crabwrap history my.dag > outcomes.jsonl
      crabwrap history old.dag.nodes.log
      condor_history -json -limit 5000 | crabwrap history -
    """
    sources, loaded = open_sources(names, warn), load_policy(policy)
    print_all(
        _json_line(line, dag_label(sources, source, dag))
        for source in sources
        for dag, line, _ in source.entries(loaded)
    )


def _json_line(line: Outcome | Resubmit, dag: str) -> str:
    return json.dumps({**line.to_json(), "dag": dag} if dag else line.to_json()) + "\n"
