"""`crabwrap report`."""

from __future__ import annotations

import os
from pathlib import Path

import click

from crabwrap.analysis.report import Summary
from crabwrap.analysis.sources import open_sources
from crabwrap.analysis.usage import Usage
from crabwrap.cli.history import dag_label, pool_option, sources_argument
from crabwrap.cli.overwrite import refuse_to_replace
from crabwrap.cli.terminal import warn
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import printable, some
from crabwrap.loading.policy_file import load_policy
from crabwrap.store.folder import SUFFIX

_HTML = rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)\b"


@click.command("report")
@sources_argument
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="The file to write, or - for stdout. Default: the first source's name with .html, here.",
)
@pool_option
def report_command(names: tuple[str, ...], output: str | None, policy: str) -> None:
    """Write one HTML page, with plots, that works offline.

    A SOURCE is anything that `crabwrap history` reads. Prints the page's path.

    \b
    Examples:
      crabwrap report my.dag
      crabwrap report old.dag.nodes.log -o before.html
    """
    from crabwrap.cli.report.page import render  # not for `crabwrap --help`, which it would slow

    sources, loaded = open_sources(names, warn), load_policy(policy)
    titles = [_title(name) for name in names]
    output = output or f"{titles[0]}.html"
    read = {os.path.realpath(path) for path in (*names, *(source.path for source in sources))}
    if output != "-" and os.path.realpath(output) in read:
        raise CrabwrapError(f"{output} is a source. Name another file with -o.")
    if output != "-":
        refuse_to_replace(output, _HTML, "an HTML page", "name another file with -o")
    summary, usage = Summary(), Usage(loaded)
    for source in sources:
        entries = usage.noting(source.entries(loaded))
        summary.add((dag_label(sources, source, dag), line, was) for dag, line, was in entries)
    page = render(summary, usage.kinds(), some(titles)).encode()
    if output == "-":
        click.echo(page, nl=False)
        return
    try:
        Path(output).write_bytes(page)
    except OSError as error:
        cure = "Name another file with -o."
        raise CrabwrapError(f"{output} cannot be written: {error.strerror}. {cure}") from None
    click.echo(printable(output))


def _title(name: str) -> str:
    return "history" if name == "-" else Path(os.path.abspath(name)).name.removesuffix(SUFFIX)
