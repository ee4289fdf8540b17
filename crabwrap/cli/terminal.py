"""Terminal output in which users' text stays text."""

from __future__ import annotations

import os
import sys

import click
from rich.console import Console
from rich.text import Text

from crabwrap.core.text import printable


def console(stderr: bool = False) -> Console:
    """It reads no markup, and folds no line that a pipe or a paste would need whole."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr,
        markup=False,
        emoji=False,
        highlight=False,
        soft_wrap=True,
        width=None if is_terminal else 10_000,
        color_system=None if os.environ.get("NO_COLOR") else "auto",
    )


def text(value: object, style: str = "") -> Text:
    return Text(printable(str(value)), style)


def say(message: str) -> None:
    """A message, for stderr."""
    click.echo(printable(message, keep="\n"), err=True)


def warn(message: str) -> None:
    say(f"crabwrap: warning: {message}")
