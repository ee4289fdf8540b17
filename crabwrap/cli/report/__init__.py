"""`crabwrap report`."""

from __future__ import annotations

import os
import time
from pathlib import Path

import click

from crabwrap.analysis.report import gather
from crabwrap.analysis.report.subjects import labels_of, open_subjects
from crabwrap.cli.history import pool_option, sources_argument
from crabwrap.cli.overwrite import refuse_to_replace
from crabwrap.cli.terminal import warn
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import printable
from crabwrap.loading.policy_file import load_policy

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
    """Write one HTML page: is it done, what to do, and where the hours went.

    A SOURCE is anything that `crabwrap history` reads. The page works offline. Prints its path.

    \b
    Examples:
      crabwrap report my.dag
      crabwrap report old.dag.nodes.log -o before.html
    """
    from crabwrap.cli.report.page import render  # not for `crabwrap --help`, which it would slow

    subjects, loaded = open_subjects(names, warn), load_policy(policy)
    output = output or f"{labels_of(names[:1])[0]}.html"
    sources = (source.path for subject in subjects for source in subject.sources)
    read = {os.path.realpath(path) for path in (*names, *sources)}
    if output != "-" and os.path.realpath(output) in read:
        raise CrabwrapError(f"{output} is a source. Name another file with -o.")
    if output != "-":
        refuse_to_replace(output, _HTML, "an HTML page", "name another file with -o")
    page = render(gather(subjects, loaded, time.time())).encode()
    if output == "-":
        click.echo(page, nl=False)
        return
    try:
        Path(output).write_bytes(page)
    except OSError as error:
        cure = "Name another file with -o."
        raise CrabwrapError(f"{output} cannot be written: {error.strerror}. {cure}") from None
    click.echo(printable(output))
