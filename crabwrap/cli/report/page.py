"""Fills in the report's templates."""

from __future__ import annotations

import base64
import hashlib
from pathlib import Path

import jinja2
from markupsafe import Markup

from crabwrap import __version__
from crabwrap.analysis.advice import advise
from crabwrap.analysis.cost import core_unit, show_cost
from crabwrap.analysis.report import Report
from crabwrap.analysis.report.savings import savings
from crabwrap.analysis.thrift import thrifty_saving
from crabwrap.cli import advice
from crabwrap.cli.report import hours, nodes
from crabwrap.cli.report.lead import lead_of, moment
from crabwrap.cli.report.timeline import plot_of
from crabwrap.core.text import counted, printable, some

_HERE = Path(__file__).parent


def render(report: Report) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    spent = report.hours.total.spent
    templates.filters.update(
        cost=show_cost,
        counted=counted,
        figure=hours.in_unit_of(spent),
        thousands="{:,}".format,
        whole=lambda command: Markup.escape(printable(command)),  # one that is cut would not work
    )
    advised, table = advise(report.kinds), nodes.table_of(report)
    script = (_HERE / "page.js").read_text(encoding="utf-8")
    return templates.get_template("page.html").render(
        title=some(subject.label for subject in report.subjects),
        version=__version__,
        made=moment(report.made),
        report=report,
        leads=[lead_of(subject, report.troubles[subject.label]) for subject in report.subjects],
        unit=core_unit(spent)[0],
        tables=hours.tables(report),
        open_rows=hours.OPEN_ROWS,
        caveats=list(hours.what_is_counted(report)),
        savings=savings(report),
        saved=list(filter(None, (advice.total(advised), str(thrifty_saving(report.kinds) or "")))),
        headings=advice.HEADINGS,
        requests=list(advice.rows(advised, exact=True)),
        notes=list(advice.notes(advised)),
        plot=plot_of(report.timeline),
        table=table,
        table_json=Markup(table.json),
        style=Markup((_HERE / "page.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _as_text(value: object) -> object:
    """Every value that a template prints passes through here, and is then escaped."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return nodes.as_shown(value)
