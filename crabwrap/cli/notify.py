"""`crabwrap notify`."""

from __future__ import annotations

import os
from collections.abc import Sequence

import click

from crabwrap.analysis.dagman import dagman_of
from crabwrap.analysis.unsent import why_unwatched
from crabwrap.cli.options import DAG, policy_option, set_option
from crabwrap.cli.terminal import say, warn
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.policy import Policy
from crabwrap.launch.watching import start_watching
from crabwrap.launch.wrap import choose_policy
from crabwrap.loading.lookup import found_policy, users_file
from crabwrap.loading.policy_file import load_policy
from crabwrap.notify.channels import addresses, send
from crabwrap.notify.notice import trial_notice
from crabwrap.store.paths import locate


@click.command("notify")
@click.argument("dag", type=DAG, required=False)
@policy_option
@set_option
def notify_command(dag: str | None, policy: str | None, settings: Sequence[str]) -> None:
    """Send a trial notice, by each channel in the policy's [notify].

    Exits 1 if one fails. A DAG that runs also gets its watcher, if it has none.

    \b
    Examples:
      crabwrap notify
      crabwrap notify my.dag
      crabwrap notify --set notify.mail=me@example.org
    """
    if dag is None:
        source, chosen = "", load_policy(policy or found_policy(), settings)
    else:
        paths = locate(dag)
        source, chosen = paths.source, choose_policy(paths, policy, settings)
        if (dagman := dagman_of(paths)).is_alive:
            start_watching(paths)
            if said := why_unwatched(paths, dagman.cluster):
                warn(said)
    if not chosen.notify.channels:
        name = chosen.origin if isinstance(chosen.origin, str) else "of that DAG"
        raise CrabwrapError(
            f"The policy {name} sends no notices. Put `mail` or `command` under [notify], in"
            f" {name if os.path.isabs(name) else users_file()}."
        )
    sent = [_has_sent(channel, chosen, source) for channel in chosen.notify.channels]
    if not all(sent):
        raise click.exceptions.Exit(1)


def _has_sent(channel: str, policy: Policy, dag: str) -> bool:
    try:
        send(channel, policy.notify, trial_notice(dag), os.path.dirname(dag) or os.getcwd())
    except CrabwrapError as error:
        say(f"crabwrap: The trial could not be sent by {channel}: {error}")
        return False
    if channel == "mail":
        say(f"The mail program took a trial for {', '.join(addresses(policy.notify))}.")
    else:
        say(f"{policy.notify.command[0]} took a trial, and exited 0.")
    return True
