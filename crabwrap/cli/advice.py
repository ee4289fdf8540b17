"""The advice on requests in words, for `tune` and `report`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from crabwrap.analysis.advice import Advice, KindAdvice
from crabwrap.analysis.cost import show_cost
from crabwrap.core.text import counted, some
from crabwrap.core.units import show_amount

HEADINGS = ("kind", "nodes", "resource", "request", "typical", "largest", "write", "saves")
MOST_KINDS = 100


def rows(kinds: Sequence[KindAdvice], exact: bool = False) -> Iterator[tuple[str, ...]]:
    """With `exact`, a size that is rounded is followed by its MB."""
    amount = _exact_amount if exact else _amount
    for kind in kinds[:MOST_KINDS]:
        for advice in kind.requests:
            yield (
                kind.name,
                f"{kind.nodes:,}",
                _noun(advice),
                "varies" if advice.varies else amount(advice, advice.asked),
                amount(advice, advice.typical),
                amount(advice, advice.largest),
                _line_to_write(advice),
                _saving(advice.resource, advice.saves),
            )


def notes(kinds: Sequence[KindAdvice]) -> Iterator[str]:
    names = Counter(kind.name for kind in kinds)
    for kind in kinds[:MOST_KINDS]:
        first = kind.requests[0]
        which = f" at {_amount(first, first.asked)}" * (names[kind.name] > 1)
        said = [sentence for advice in kind.requests for sentence in _sentences(advice)]
        if any(advice.is_doubtful for advice in kind.requests):
            said.append("Its jobs are too short for HTCondor's figures of their use to be trusted.")
        if kind.heap and first.resource == "memory" and first.is_edit:
            said.append(f"Change its {kind.heap} too, to a fifth less than the request.")
        if said:
            yield f"{kind.name}{which}: {' '.join(said)}"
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


def _exact_amount(advice: Advice, amount: float) -> str:
    is_rounded = advice.resource in ("memory", "disk") and amount > 1024 and amount % 512
    return _amount(advice, amount) + (f" ({amount:,.0f} MB)" if is_rounded else "")


def _line_to_write(advice: Advice) -> str:
    write = int(advice.write)
    if not advice.is_edit:
        return "no change"
    if advice.factor:
        return f"{advice.factor:g} x each request"
    if advice.resource == "runtime":  # each pool has its own way to ask
        return f"{_amount(advice, write)} ({write} seconds)"
    if advice.resource == "cpus":
        return f"request_cpus = {write}"
    size = f"{write}MB" if write % 1024 else f"{write // 1024}GB"
    return f"request_{advice.resource} = {size}"


def _saving(resource: str, hours: float) -> str:
    if not hours:
        return "-"
    figure = f"{max(abs(hours), 0.01):,.{0 if abs(hours) >= 100 else 1 if abs(hours) >= 1 else 2}f}"
    unit = "core-hours" if resource == "cpus" else "GB-hours"
    return f"{'costs ' * (hours < 0)}{'under ' * (abs(hours) < 0.01)}{figure} {unit}"


def _sentences(advice: Advice) -> Iterator[str]:
    noun, short, leaks = _noun(advice), advice.short, advice.leaks
    if short:
        runs, cost = sum(one.runs for one in short), sum(one.core_seconds for one in short)
        wasted = f", which wasted {show_cost(cost)}" if cost else ""
        yield f"{counted(len(short), 'node')} ran out of {noun}, in {counted(runs, 'run')}{wasted}."
    if advice.over:
        yield f"{counted(advice.over, 'job')} went over the request for {noun}, unstopped."
    if advice.for_a_few:
        who, amount = some(advice.names) or "those", _amount(advice, advice.for_a_few)
        yield f"A raise for all would cost more, so ask for {amount} only for {who}."
        if advice.is_edit:
            yield "The request to write is for the others."
    elif advice.is_guess:
        yield "Little shows how much they need, so the request to write is a guess."
    if advice.is_hidden and not advice.is_edit:
        yield f"No cut is advised: the record does not show at how much {noun} jobs ran out."
    if advice.is_short_of_time:
        yield "With fewer cores, its jobs might not end within their time limit."
    if advice.asked_more:
        yield f"{counted(advice.asked_more, 'job')} asked for more {noun}, and needed it."
    if advice.killed:
        yield f"{counted(advice.killed, 'job')} died by SIGKILL, perhaps at a peak not shown."
        if not (advice.typical or advice.is_edit):
            yield "None finished: try one with twice the memory."
    if advice.is_expression and (advice.is_edit or short):
        yield f"Its request for {noun} is unset or an expression, and is shown as its slots had it."
    if leaks:
        most = _amount(advice, max(one.request for one in leaks))
        those = "it" if len(leaks) == 1 else "those"
        yield f"{len(leaks):,} never finished, with up to {most}: the advice leaves {those} out."
    if advice.resource == "cpus" and advice.write < advice.asked:
        yield "Use of cores is a mean: a job that needs them all at times will slow down."
