"""The advice on requests in words, for `tune` and `report`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from crabwrap.analysis.advice import Advice, KindAdvice
from crabwrap.analysis.cost import show_cost
from crabwrap.core.text import counted
from crabwrap.core.units import show_amount

HEADINGS = ("kind", "nodes", "resource", "request", "typical", "largest", "write", "saves")
MOST_KINDS = 100


def rows(kinds: Sequence[KindAdvice]) -> Iterator[tuple[str, ...]]:
    for kind in kinds[:MOST_KINDS]:
        for advice in kind.requests:
            amounts = (advice.asked, advice.typical, advice.largest)
            yield (
                kind.name,
                f"{kind.nodes:,}",
                _noun(advice),
                *(_amount(advice, amount) for amount in amounts),
                _line_to_write(advice),
                _saving(advice.resource, advice.saves),
            )


def notes(kinds: Sequence[KindAdvice]) -> Iterator[str]:
    for kind in kinds[:MOST_KINDS]:
        said = [sentence for advice in kind.requests for sentence in _sentences(advice)]
        if any(advice.is_doubtful for advice in kind.requests):
            said.append("Its jobs are too short for HTCondor's figures of their use to be trusted.")
        if said:
            yield f"{kind.name}: {' '.join(said)}"
    if len(kinds) > MOST_KINDS:
        yield f"Left out, with less at stake: {counted(len(kinds) - MOST_KINDS, 'kind')}."


def total(kinds: Sequence[KindAdvice]) -> str:
    """Empty where the edits save nothing."""
    parts = []
    for resource, of in (("memory", " of memory"), ("cpus", ""), ("disk", " of disk")):
        saved = sum(a.saves for kind in kinds for a in kind.requests if a.resource == resource)
        parts += [_saving(resource, saved) + of] * (saved >= 0.05)
    return f"These requests would have saved {' and '.join(parts)}." if parts else ""


def _noun(advice: Advice) -> str:
    return "cores" if advice.resource == "cpus" else advice.resource


def _amount(advice: Advice, amount: float) -> str:
    if not amount:
        return "-"
    is_cores = advice.resource == "cpus"
    return f"{round(amount, 2):g}" if is_cores else show_amount(advice.resource, amount)


def _line_to_write(advice: Advice) -> str:
    write = int(advice.write)
    if advice.write == advice.asked:
        return "no change"
    if advice.resource == "runtime":  # each pool has its own way to ask
        return f"{_amount(advice, write)} ({write} seconds)"
    if advice.resource == "cpus":
        return f"request_cpus = {write}"
    size = f"{write}MB" if write % 1024 else f"{write // 1024}GB"
    return f"request_{advice.resource} = {size}"


def _saving(resource: str, hours: float) -> str:
    if not hours:
        return "-"
    figure = f"{abs(hours):,.{0 if abs(hours) >= 100 else 1 if abs(hours) >= 1 else 2}f}"
    unit = "core-hours" if resource == "cpus" else "GB-hours"
    return f"{'costs ' * (hours < 0)}{figure} {unit}"


def _sentences(advice: Advice) -> Iterator[str]:
    noun, short, leaks = _noun(advice), advice.short, advice.leaks
    if short:
        runs, cost = sum(one.runs for one in short), sum(one.core_seconds for one in short)
        wasted = f", which wasted {show_cost(cost)}" if cost else ""
        yield f"{counted(len(short), 'node')} ran out of {noun}, in {counted(runs, 'run')}{wasted}."
    if advice.over:
        yield f"{counted(advice.over, 'job')} went over the request for {noun}, unstopped."
    if advice.is_rare:
        yield "So few cost less with a request of their own than a raise for all would."
    elif advice.is_guess:
        yield "None of them has finished since, so the request to write is a guess."
    if leaks:
        most = _amount(advice, max(one.request for one in leaks))
        yield f"{len(leaks):,} never finished, with up to {most}: the advice leaves those out."
    if advice.resource == "cpus" and advice.write < advice.asked:
        yield "Use of cores is a mean: a job that needs them all at times will slow down."
