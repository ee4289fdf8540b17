"""`crabwrap replay`."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator

import click

from crabwrap.analysis.changes import Change, Comparison
from crabwrap.analysis.cost import show_cost
from crabwrap.analysis.replay import Replayer
from crabwrap.analysis.sources import open_sources
from crabwrap.cli.attempts import field_name, show_field
from crabwrap.cli.history import dag_label, print_all, sources_argument
from crabwrap.cli.options import json_option, policy_option, set_option
from crabwrap.cli.terminal import say, warn
from crabwrap.core.decision import Decision
from crabwrap.core.text import counted, printable
from crabwrap.loading.policy_file import load_policy

_encode = json.JSONEncoder(check_circular=False).encode


@click.command("replay")
@sources_argument
@policy_option
@set_option
@click.option("--changed", is_flag=True, help="Show only what differs from the past, and totals.")
@click.option(
    "--against",
    metavar="P",
    type=click.Path(),
    help="Like --changed, but compare with this policy's decisions.",
)
@click.option("--seed", default=0, metavar="N", help="Seeds the jitter. The hooks use 0.")
@json_option
def replay_command(
    names: tuple[str, ...],
    policy: str | None,
    settings: tuple[str, ...],
    changed: bool,
    against: str | None,
    seed: int,
    as_json: bool,
) -> None:
    """Decide recorded outcomes again. Nothing runs, and no state changes.

    A SOURCE is anything that `crabwrap history` reads.

    \b
    Examples:
      crabwrap replay my.dag --policy edited.toml --changed
      crabwrap replay my.dag --set rule.other.max_retries=1 --changed
      crabwrap replay old.dag.nodes.log --policy edited.toml --against default
      echo '{"node": "A", "exit_code": 1}' | crabwrap replay - --json
    """
    sources = open_sources(names, warn)
    policies = [source.policy(policy, settings) for source in sources]
    baseline = load_policy(against) if against else None
    comparison = Comparison() if changed or baseline else None
    actions: Counter[str] = Counter()
    replayers: list[Replayer] = []

    def lines() -> Iterator[str]:
        for source, loaded in zip(sources, policies):
            entries, new = source.entries(loaded), Replayer(loaded, seed)
            replayers.append(new)
            if comparison:
                old = Replayer(baseline, seed) if baseline else None
                for change in comparison.changes(entries, new, old):
                    yield _change_line(change, dag_label(sources, source, change.dag), as_json)
                continue
            for dag, line, _ in entries:
                decision = new.take(line, dag)
                if decision:
                    actions[decision.action] += 1
                    yield _decision_line(decision, dag_label(sources, source, dag), as_json)

    print_all(lines())
    if unread := sum(replayer.unread for replayer in replayers):
        warn(
            f"{counted(unread, 'failure')} had no log, so the rules that read one could not match."
        )
    if comparison:
        summary = "\n".join(map(printable, _totals(comparison)))
        click.echo(summary if as_json or not comparison.changed else f"\n{summary}", err=as_json)
    elif actions and not as_json:
        counts = ", ".join(f"{count:,} {action}" for action, count in actions.most_common())
        say(f"{counted(sum(actions.values()), 'decision')}: {counts}.")


def _decision_line(decision: Decision, dag: str, as_json: bool, **more: object) -> str:
    if not as_json:
        node = f"{dag}: {decision.node}" if dag else decision.node
        return printable(f"{node:<16} {decision.action:<9} {decision.reason}") + "\n"
    values = decision.to_json()
    if dag:
        more["dag"] = dag
    values.update(more)
    return _encode(values) + "\n"


def _change_line(change: Change, dag: str, as_json: bool) -> str:
    was, now = change.was, change.now
    if as_json:
        before = {name: getattr(was, name) for name in ("action", *change.fields)}
        return _decision_line(now, dag, True, attempt=change.attempt, was=before)
    edits = "; ".join(
        f"{was.action} -> {now.action}"
        if name == "action"
        else f"{field_name(name)} {show_field(was, name)} -> {show_field(now, name)}"
        for name in change.fields
    )
    why = "" if now.action == "unreached" else f"  {now.reason}"
    node = f"{dag}: {now.node}" if dag else now.node
    return printable(f"{node}, attempt {change.attempt}: {edits}.{why}") + "\n"


def _totals(totals: Comparison) -> Iterator[str]:
    yield f"{totals.changed:,} of {counted(totals.decisions, 'decision')} would change."
    if totals.changed:
        runs, cost = totals.runs_saved, totals.core_seconds_saved
        if runs < 0:
            yield f"Runs added: {-runs:,} ({show_cost(max(-cost, 0))})"
        else:
            yield f"Runs saved: {runs:,} ({'-' * (cost < 0)}{show_cost(abs(cost))})"
        lost = ", ".join(totals.lost_nodes) + ", ..." * (
            totals.successes_lost > len(totals.lost_nodes)
        )
        yield f"Successes lost: {totals.successes_lost:,}" + (f" ({lost})" if lost else "")
    if totals.successes_gained:
        yield f"Successes gained: {totals.successes_gained:,}"
    if totals.passed:
        yield f"Failures that would count as successes: {totals.passed:,}"
    unknown = list(_unknowns(totals))
    if unknown:
        yield "History cannot tell:"
        yield from (f"  - {what}" for what in unknown)


def _unknowns(totals: Comparison) -> Iterator[str]:
    if totals.retries_never_made:
        retries = counted(totals.retries_never_made, "retry", "retries")
        yield f"whether {retries} that never ran would have worked, or at what cost"
    if totals.retries_altered:
        retries = counted(totals.retries_altered, "retry", "retries")
        yield f"how {retries} would have ended with another request, delay or place"
    if totals.aborts:
        yield f"which other nodes {counted(totals.aborts, 'abort')} would have stopped"
    if totals.successes_lost:
        yield "how many descendants the lost successes would have blocked"
    if totals.untimed:
        yield f"the cost of {counted(totals.untimed, 'run')} with no recorded time"
    if totals.inferred:
        yield (
            "what was decided, since none is recorded: a failure counts as retried if another"
            " attempt followed, and delays and moves are not compared"
        )
