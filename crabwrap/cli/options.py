"""The options and arguments that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

from crabwrap.core import units

_F = TypeVar("_F", bound=Callable[..., Any])

DAG = click.Path()  # for shell completion; `locate` says what is wrong with it

policy_option = click.option(
    "--policy",
    metavar="P",
    type=click.Path(),
    help="A policy file or a shipped name. Default: the DAG's last one, else yours, else the"
    " site's, else `default`.",
)
set_option = click.option(
    "--set",
    "settings",
    metavar="KEY=VALUE",
    multiple=True,
    help="Override one setting, such as limits.memory=64GB or rule.other.max_retries=5.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")


def parsed(parse: Callable[[Any], object]) -> Callable[[click.Context, object, Any], object]:
    """An option's callback, which makes a usage error of the parser's ValueError."""

    def callback(ctx: click.Context, parameter: object, value: Any) -> object:
        try:
            return None if value in (None, ()) else parse(value)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def amount_option(
    flag: str, name: str, metavar: str, text: str, whole: bool = False, zero: bool = False
) -> Callable[[_F], _F]:
    """A size in MB if `name` ends in `_mb`, else a time in seconds. A disk size needs its unit."""

    def parse(typed: str) -> float:
        if name.endswith("_mb"):
            amount = units.megabytes(typed, bare=None if flag == "--disk" else 1)
        else:
            amount = units.seconds(typed)
        if not (amount or zero):
            raise ValueError("give a value above zero.")
        return units.round_up(amount) if whole else amount

    return click.option(flag, name, callback=parsed(parse), metavar=metavar, help=text)
