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
from crabwrap.core.text import command_line
from crabwrap.launch.watching import start_watching
from crabwrap.launch.wrap import choose_policy
from crabwrap.loading.lookup import found_policy, users_file
from crabwrap.loading.policy_file import load_policy
from crabwrap.notify.channels import addresses, send
from crabwrap.notify.notice import trial_notice
from crabwrap.store.paths import Paths, locate, short_path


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
    paths = None if dag is None else locate(dag)
    if paths:
        source, chosen = paths.source, choose_policy(paths, policy, settings)
        _see_to(paths, is_its_own=not (policy or settings))
    else:
        source, chosen = "", load_policy(policy or found_policy(), settings)
    if not chosen.notify.channels:
        origin = chosen.origin if isinstance(chosen.origin, str) else "from Python"
        cure = f"Put `mail` or `command` under [notify], in {origin}."
        if not os.path.isabs(origin):
            cure = f"Put `mail` or `command` under [notify], in {users_file()}."
            if paths and not paths.by_hand:
                wrap = ("crabwrap", "wrap", short_path(source), "--policy", users_file())
                cure += f" Then give the DAG that policy: {command_line(*wrap)}"
        raise CrabwrapError(f"The policy {origin} sends no notices. {cure}")
    sent = [_has_sent(channel, chosen, source) for channel in chosen.notify.channels]
    if not all(sent):
        raise click.exceptions.Exit(1)


def _see_to(paths: Paths, is_its_own: bool) -> None:
    """A trial that works must not suggest that a DAG will be heard from, if it will not."""
    if not is_its_own:
        wrap = command_line("crabwrap", "wrap", short_path(paths.source))
        warn(f"The DAG keeps its own policy. To change that, give the same options to: {wrap}")
    if (dagman := dagman_of(paths)).is_alive:
        start_watching(paths)
        if said := why_unwatched(paths, dagman.cluster, ask=True):
            warn(said)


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
