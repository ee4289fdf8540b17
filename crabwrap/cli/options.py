"""The options and arguments that several commands share."""

from __future__ import annotations

import click

DAG = click.Path()  # for shell completion; `locate` says what is wrong with it

policy_option = click.option(
    "--policy",
    metavar="P",
    type=click.Path(),
    help="A policy file or a shipped name. Default: the DAG's last one, else `default`.",
)
set_option = click.option(
    "--set",
    "settings",
    metavar="KEY=VALUE",
    multiple=True,
    help="Override one setting, such as limits.memory=64GB or rule.other.max_retries=5.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
