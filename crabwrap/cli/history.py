"""`crabwrap history`, and the SOURCE argument that `replay`, `tune` and `report` share with it."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence

import click

from crabwrap.analysis.sources import Source, open_sources
from crabwrap.cli.terminal import warn

sources_argument = click.argument(
    "names", metavar="SOURCE...", nargs=-1, required=True, type=click.Path(allow_dash=True)
)
site_option = click.option(
    "--site-attribute",
    metavar="NAME",
    help="The machine attribute that names a site in HTCondor's own records.",
)


def dag_label(sources: Sequence[Source], source: Source, dag: str) -> str:
    """Tells a node from others of the same name. It is empty where there is only one DAG."""
    if len(sources) == 1:
        return dag
    return f"{source.label}:{dag}" if dag else source.label


@click.command("history")
@sources_argument
@site_option
def history_command(names: tuple[str, ...], site_attribute: str | None) -> None:
    """Print outcomes as JSON Lines.

    A SOURCE is a DAG or its state folder, an HTCondor event log, the output of condor_history
    -json or -long, or outcomes as JSON Lines. A - is stdin.

    \b
    Examples:
      crabwrap history my.dag > outcomes.jsonl
      crabwrap history old.dag.nodes.log
      condor_history -json -limit 5000 | crabwrap history -
    """
    sources = open_sources(names, warn)
    for source in sources:
        for dag, line, _ in source.entries(site_attribute):
            values = line.to_json()
            label = dag_label(sources, source, dag)
            if label:
                values["dag"] = label
            sys.stdout.write(json.dumps(values) + "\n")
    sys.stdout.flush()
