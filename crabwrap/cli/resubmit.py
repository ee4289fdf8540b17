"""`crabwrap resubmit`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from crabwrap.cli.launch import finish, tell_of_start, wait_option
from crabwrap.cli.options import DAG, amount_option, policy_option, set_option
from crabwrap.cli.status import follow
from crabwrap.cli.terminal import say, warn
from crabwrap.core import units
from crabwrap.core.causes import CAUSES
from crabwrap.core.outcome import Resubmit
from crabwrap.core.text import command_line, counted, some
from crabwrap.launch import resubmit
from crabwrap.store.paths import locate, short_path


def _sites(_context: object, _option: object, typed: Sequence[str]) -> list[str]:
    return [site.strip() for text in typed for site in text.split(",") if site.strip()]


@click.command("resubmit")
@click.argument("dag", type=DAG)
@click.argument("names", metavar="[NODE...]", nargs=-1)
@amount_option("--memory", "memory_mb", "M", "Such as 8GB.", whole=True)
@amount_option("--disk", "disk_mb", "D", "Such as 20GB.", whole=True)
@amount_option("--runtime", "runtime_s", "T", "Such as 12h.", whole=True)
@click.option("--cpus", metavar="N", type=click.IntRange(1, units.LARGEST), help="Cores.")
@click.option(
    "--priority",
    metavar="N",
    type=click.IntRange(-units.LARGEST, units.LARGEST),
    help="The job's priority.",
)
@click.option(
    "--allow-site",
    "allow_sites",
    metavar="S",
    multiple=True,
    callback=_sites,
    help="Run only at these sites.",
)
@click.option(
    "--deny-site",
    "deny_sites",
    metavar="S",
    multiple=True,
    callback=_sites,
    help="Never run at this site.",
)
@click.option(
    "--cause",
    type=click.Choice(list(CAUSES), case_sensitive=False),
    metavar="C",
    help="Only nodes whose last failure had this cause.",
)
@click.option("--record-only", is_flag=True, help="Record it for the next run, and submit nothing.")
@policy_option
@set_option
@wait_option
def resubmit_command(
    dag: str,
    names: Sequence[str],
    cause: str | None,
    record_only: bool,
    policy: str | None,
    settings: Sequence[str],
    wait: bool,
    **overrides: Any,
) -> None:
    """Start failed or parked nodes again, with new budgets. NODE is a name or a glob.

    An idle node that is named with an override, such as --memory, is submitted again with it.

    \b
    Examples:
      crabwrap resubmit my.dag
      crabwrap resubmit my.dag 'fit_*' --memory 48GB --deny-site SiteB --wait
    """
    paths = locate(dag)
    if wait and record_only:
        raise click.UsageError(
            "--record-only starts nothing to wait for. Leave one of the two out."
        )
    resubmit.check_can_go_on(paths, record_only)
    status = resubmit.refresh(paths, policy, settings, warn)
    given = Resubmit(node="", **overrides)
    recorded = resubmit.record(status, names, cause, given, idle_too=not record_only)
    if recorded.nodes:
        say(f"Resubmitted {counted(len(recorded.nodes), 'node')}: {some(recorded.nodes, 5)}.")
    _replace_idle(recorded)
    for warning in resubmit.without_machine(recorded, given):
        warn(warning)
    if status.dagman.is_alive:
        _tell_of_running(recorded, wait)
        if wait and recorded.needs_new_run:
            follow(paths)
    elif not recorded.needs_new_run:
        say(f"{dag} has succeeded, so there is nothing to resubmit.")
        return
    if recorded.needs_new_run and not record_only and (cluster := resubmit.start_next_run(paths)):
        tell_of_start(paths, cluster)
    if wait:
        finish(paths)


def _replace_idle(recorded: resubmit.Recorded) -> None:
    replaced, missed = resubmit.replace_idle(recorded)
    if replaced:
        say(f"{some(replaced)} left the queue, and will be submitted again with the changes.")
    if missed:
        say(f"{some(missed)} could not be caught idle. The changes hold from the next attempt.")


def _tell_of_running(recorded: resubmit.Recorded, wait: bool) -> None:
    status, parked, any_failed = recorded.status, recorded.parked, recorded.needs_new_run
    if any(each.is_paused for each in status.with_inner()):
        say("The breaker's pause is over.")
    elif any(each.knowledge.doubts for each in status.with_inner()):
        say("The retries that looked hopeless wait no longer.")
    elif not recorded.nodes:
        say("The DAG is running, and no node has failed or is parked.")
    if parked:
        say(f"{some(parked)} will restart at the next poll.")
    if any_failed:
        later = command_line("crabwrap", "resubmit", short_path(status.paths.source))
        how = (
            "It starts when this one ends."
            if wait
            else f"When this one ends, start it with: {later}"
        )
        say(f"The DAG is still running, so its failed nodes are recorded for the next run. {how}")
