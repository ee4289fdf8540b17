"""`crabwrap tune`. All that it prints is one policy file, with the figures as comments."""

from __future__ import annotations

import json
import os
import textwrap
from collections.abc import Iterator, Sequence

import click

from crabwrap.analysis.advice import KindAdvice, advise
from crabwrap.analysis.cost import core_unit
from crabwrap.analysis.payoff import Case, Payoffs
from crabwrap.analysis.sources import open_sources
from crabwrap.analysis.tune import MIN_NODES, Proposal, propose
from crabwrap.analysis.usage import Usage
from crabwrap.cli import advice
from crabwrap.cli.history import sources_argument
from crabwrap.cli.options import policy_option, set_option
from crabwrap.cli.policy import write_new_policy
from crabwrap.cli.terminal import say, warn
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.policy import Policy, Rule
from crabwrap.core.text import command_line, counted, printable
from crabwrap.core.units import seconds, show_time

_MOST_KINDS = 40
_MOST_ROWS = 5  # for one kind; later retries share a row


@click.command("tune")
@sources_argument
@policy_option
@set_option
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False),
    help="Also write the proposal to this new file.",
)
@click.option(
    "--min-nodes",
    metavar="N",
    type=click.IntRange(min=1),
    default=MIN_NODES,
    show_default=True,
    help="Propose no edit that fewer nodes support.",
)
def tune_command(
    names: tuple[str, ...],
    policy: str | None,
    settings: tuple[str, ...],
    output: str | None,
    min_nodes: int,
) -> None:
    """Say what to request and which retries paid, and propose policy edits.

    A SOURCE is anything that `crabwrap history` reads. The output is a policy file that extends
    the present one, with the figures as comments.

    \b
    Examples:
      crabwrap tune my.dag -o tuned.toml
      crabwrap tune old.dag.nodes.log > tuned.toml
      condor_history -json -limit 5000 | crabwrap tune - --policy crab
    """
    sources = open_sources(names, warn)
    base, *others = [source.policy(policy, settings) for source in sources]
    if any(other.hash != base.hash for other in others):
        raise CrabwrapError("these sources have different policies. Choose one with --policy.")
    usage = Usage(base)
    payoffs = Payoffs(base, (usage.noting(source.entries(base)) for source in sources), min_nodes)
    proposal, kinds = propose(payoffs), advise(usage.kinds())
    lines = [*_figures(payoffs), *_requests(kinds)]
    figures = [f"# {printable(line)}".rstrip() for line in lines]
    verdict = (
        "The edits to make are in the submit files, as above. The policy needs none."
        if any(kind.has_edit for kind in kinds)
        else f"No edit is proposed. One needs the support of {counted(min_nodes, 'node')}."
    )
    text = "\n".join([*figures, "", *_policy_file(base, proposal, output, verdict), ""])
    if output:
        write_new_policy(output, text)
    click.echo(text, nl=False)
    if output:
        trial = command_line("crabwrap", "replay", *names, "--policy", output, "--changed")
        say(f"\nWrote {output}. Try it on the past: {trial}")


def _figures(payoffs: Payoffs) -> Iterator[str]:
    yield f"{counted(payoffs.attempts, 'attempt')} of {counted(payoffs.nodes, 'node')}."
    if payoffs.excused:
        yield f"Left out: {counted(payoffs.excused, 'failure')} that spent no budget."
    if not payoffs.cases:
        return
    yield "A retry paid if it succeeded. It led on if its node succeeded then or later."
    kinds = sorted(payoffs.cases.items(), key=lambda item: -sum(c.failures for c in item[1]))
    costs = (retry.cost for _, cases in kinds for case in cases for retry in case.retries)
    unit, length = core_unit(sum(costs))
    table = [("rule", "failure", "retry", "made", "paid", "led on", unit)]
    for kind, cases in kinds[:_MOST_KINDS]:
        heading = (kind.rule or "(none)", str(kind))
        for row in _retry_rows(cases, length):
            table.append((*heading, *row))
            heading = ("", "")
    yield ""
    yield from _aligned(table, left=(0, 1))
    if len(kinds) > _MOST_KINDS:
        yield f"and {counted(len(kinds) - _MOST_KINDS, 'rarer kind')} of failure"


def _requests(kinds: Sequence[KindAdvice]) -> Iterator[str]:
    if not kinds:
        return
    yield from (
        "",
        "What each kind of job asked for and used, and what to write in its submit file.",
        "",
    )
    yield from _aligned([advice.HEADINGS, *advice.rows(kinds)], left=(0, 2, 6))
    said = [note for note in (advice.total(kinds), *advice.notes(kinds)) if note]
    yield from [""] * bool(said)
    for note in said:
        yield from textwrap.wrap(printable(note), 96, subsequent_indent="  ")


def _aligned(table: Sequence[Sequence[str]], left: Sequence[int]) -> Iterator[str]:
    table = [list(map(printable, cells)) for cells in table]
    widths = [max(map(len, column)) for column in zip(*table)]
    for cells in table:
        yield "  ".join(
            cell.ljust(width) if n in left else cell.rjust(width)
            for n, (cell, width) in enumerate(zip(cells, widths))
        )


def _retry_rows(cases: list[Case], unit: int) -> Iterator[tuple[str, str, str, str, str]]:
    deepest = max(len(case.retries) for case in cases)
    if not deepest:
        yield "-", "0", "-", "-", "-"
    # Every retry down to the last that paid gets its own row, within reason.
    last_paid = max((len(case.retries) for case in cases if case.finished), default=0)
    single = min(max(last_paid, _MOST_ROWS - 1), 4 * _MOST_ROWS, deepest)
    spans = [(n, n) for n in range(1, single + 1)] + [(single + 1, deepest)] * (deepest > single)
    for first, last in spans:
        made = [(case, retry) for case in cases for retry in case.retries[first - 1 : last]]
        yield (
            f"{first}-{last}" if last > first else str(first),
            f"{len(made):,}",
            f"{sum(retry.paid for _, retry in made):,}",
            f"{sum(case.finished for case, _ in made):,}",
            f"{sum(retry.cost for _, retry in made) / unit:,.1f}",
        )


def _policy_file(
    base: Policy, proposal: Proposal, output: str | None, if_none: str
) -> Iterator[str]:
    origin = str(base.origin)
    if output and os.path.isabs(origin):
        origin = os.path.relpath(origin, os.path.dirname(os.path.abspath(output)))
    yield "version = 1"
    yield f"extends = {_toml(origin)}"
    if base.settings:
        flags = command_line(*(word for one in base.settings for word in ("--set", one)))
        yield f"# It was tuned with, and still needs: {flags}"
    if proposal.max_retries is not None:
        yield from _comment(*proposal.reasons[""])
        yield f"max_retries = {proposal.max_retries}"
    if proposal.notes or not proposal.rules:
        yield ""
        yield from _comment(*proposal.notes)
    if not proposal.rules:
        yield f"# {if_none}"
    for rule in proposal.rules:
        yield ""
        reasons = proposal.reasons.get(rule.name)
        yield from _comment(*(f"PROPOSED: {reason}" for reason in reasons or ()))
        yield "[[rule]]" if reasons else "[[rule]]  # unchanged: it is here to stay ahead"
        yield from _keys(rule)


def _comment(*paragraphs: str) -> Iterator[str]:
    for paragraph in paragraphs:
        yield from (f"# {line}" for line in textwrap.wrap(printable(paragraph), 96))


def _keys(rule: Rule) -> Iterator[str]:
    values = rule.to_json()
    if "delay" in values and seconds(show_time(values["delay"])) == values["delay"]:
        values["delay"] = show_time(values["delay"])
    return (f"{key} = {_toml(values[key])}" for key in Rule.FIELDS if key in values)


def _toml(value: object) -> str:
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_toml, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    if value.isprintable() and "'" not in value and ('"' in value or "\\" in value):
        return f"'{value}'"
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in quoted)
