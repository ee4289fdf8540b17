"""Fills in the report's templates, within a bound on its size."""

from __future__ import annotations

import base64
import hashlib
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from crabwrap import __version__
from crabwrap.analysis.advice import advise
from crabwrap.analysis.cost import show_cost
from crabwrap.analysis.report import STATES, Row, Summary, Trouble
from crabwrap.analysis.thrift import thrifty_saving
from crabwrap.analysis.usage import KindUsage
from crabwrap.cli import advice, attempts
from crabwrap.cli.report.plots import plots
from crabwrap.core.outcome import Resubmit
from crabwrap.core.text import counted, printable, shortened
from crabwrap.core.wording import what_happened

MOST_NODES = 2000
MOST_TABLE_BYTES = 6 * 1024**2
_LONGEST_TEXT = 2000
_HERE = Path(__file__).parent


def render(summary: Summary, kinds: Sequence[KindUsage], title: str) -> str:
    advised = advise(kinds)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters.update(cost=show_cost, counted=counted, thousands="{:,}".format)
    rows, hidden = _rows(summary, templates.get_template("node.html"))
    script = (_HERE / "page.js").read_text(encoding="utf-8")
    return templates.get_template("page.html").render(
        title=title,
        version=__version__,
        made=time.strftime("%Y-%m-%d %H:%M %Z"),
        summary=summary,
        states=Counter(trouble.state for trouble in summary.troubles),
        wasted=sum(summary.wasted.values()),
        plots=plots(summary),
        thrifty=str(thrifty_saving(kinds) or ""),
        headings=advice.HEADINGS,
        requests=list(advice.rows(advised)),
        saved=advice.total(advised),
        notes=list(advice.notes(advised)),
        rows=rows,
        hidden={state: hidden[state] for state in STATES if hidden[state]},
        style=Markup((_HERE / "page.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _as_text(value: object) -> object:
    """Every value that a template prints passes through here, and is then escaped."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return printable(shortened(value, _LONGEST_TEXT), keep="\n")


def _rows(summary: Summary, template: jinja2.Template) -> tuple[list[Markup], Counter[str]]:
    """The nodes that fit, and how many in each state did not."""
    shown: list[tuple[Trouble, str]] = []
    hidden: Counter[str] = Counter()
    room = MOST_TABLE_BYTES
    for trouble in summary.worst_first():
        if len(shown) < MOST_NODES and room > 0:
            steps = [_described(step) for step in trouble.steps]
            skipped = trouble.attempts - sum(
                not isinstance(s.line, Resubmit) for s in trouble.steps
            )
            html = template.render(node=trouble, steps=steps, skipped=skipped)
            room -= len(html.encode())
            if room > 0:
                shown.append((trouble, html))
                continue
        hidden[trouble.state] += 1
    shown.sort(key=lambda row: (STATES.index(row[0].state), -row[0].wasted, row[0].name))
    return [Markup(html) for _, html in shown], hidden


def _described(step: Row) -> tuple[str, list[tuple[str, str]]]:
    line = step.line
    if isinstance(line, Resubmit):
        given = attempts.overrides(line)
        return "Resubmitted" + (f", with {given}" if given else ""), []
    rows = attempts.rows(line, step.decision, attempts.log_lines(line))
    if step.cause and not step.decision:
        rows.insert(0, ("failure", [what_happened(line, step.cause)]))
    heading = attempts.heading(line, lambda moment: time.strftime("%F %T", time.localtime(moment)))
    return (
        f"Attempt {step.number}: {step.cause or 'success'}{heading}",
        [(label, "\n".join(lines)) for label, lines in rows],
    )
