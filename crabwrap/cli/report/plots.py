"""The report's plots. pygal lays them out as SVG, and page.css gives them the reader's theme."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pygal
from markupsafe import Markup
from pygal.style import Style

from crabwrap.analysis.cost import core_unit, show_cost
from crabwrap.analysis.report import RESULTS, Summary, Tally
from crabwrap.core.text import counted, printable
from crabwrap.core.units import show_size, show_time

_WIDTH, _BARS_WIDTH, _HEIGHT = 480, 370, 230
_MOST_BARS = 10
_MOST_COLUMNS = 36
_MOST_DOTS = 1500
_DAY = 86400
_SPANS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, _DAY, 7 * _DAY)


@dataclass
class Plot:
    name: str
    title: str
    note: str  # what it shows and leaves out, or why it is empty
    svg: Markup | None = None
    legend: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()  # the same figures as text, under a row of headings


def plots(summary: Summary) -> list[Plot]:
    return [
        _over_time(summary),
        _waste(summary),
        _failure_rates("host", summary.hosts),
        _failure_rates("site", summary.sites),
        _memory(summary),
    ]


def _chart(kind: Any, **options: object) -> Any:
    style = Style(label_font_size=12, major_label_font_size=12, title_font_size=12)
    defaults = {"width": _WIDTH, "height": _HEIGHT, "margin": 8, "margin_right": 26, "max_scale": 6}
    return kind(
        **{**defaults, "min_scale": 2, "truncate_label": -1, **options},
        style=style,
        css=[],
        js=[],
        show_legend=False,
        disable_xml_declaration=True,
    )


def _drawn(chart: Any, title: str) -> Markup:
    def bare(root: Any) -> Any:
        """Without pygal's scripts, styles and tooltips, nor its random id."""
        for parent in list(root.iter()):
            for child in list(parent):
                if child.tag in ("defs", "desc", "title") or not isinstance(child.tag, str):
                    parent.remove(child)
        del root.attrib["id"]
        root.attrib.update({"role": "img", "aria-label": title})
        return root

    chart.add_xml_filter(bare)
    return Markup(chart.render(is_unicode=True))  # the XML writer has escaped the labels


def _over_time(summary: Summary) -> Plot:
    plot = Plot("time", "Attempts over time", "No attempt has a recorded time.")
    moments = [moment for ends in summary.ends.values() for moment in ends]
    if not moments:
        return plot
    first, last = min(moments), max(moments)
    least = (last - first + 1) / _MOST_COLUMNS
    span = next((span for span in _SPANS if span >= least), math.ceil(least / _DAY) * _DAY)
    first -= (first + time.localtime(first).tm_gmtoff) % min(span, _DAY)
    starts = range(first, last + 1, span)
    form = "%H:%M:%S" if span < 60 else "%H:%M" if last - first < _DAY else "%b %d %H:%M"
    form = "%Y-%m-%d" if span >= _DAY else form
    labels = [time.strftime(form, time.localtime(start)) for start in starts]
    series = {result: [0] * len(starts) for result in RESULTS}
    for result, ends in summary.ends.items():
        for moment, count in ends.items():
            series[result][(moment - first) // span] += count

    chart = _chart(pygal.StackedBar, order_min=0, show_minor_x_labels=False, margin_right=40)
    chart.x_labels, chart.x_labels_major = labels, labels[:: math.ceil(len(labels) / 4)]
    chart.value_formatter = lambda value: f"{value:,.0f}"
    for result, counts in series.items():
        chart.add(result, [count or None for count in counts])
    plot.svg, plot.legend = _drawn(chart, plot.title), RESULTS
    plot.note = f"Attempts that ended in each {show_time(span)}."
    if summary.untimed:
        plot.note += f" Left out: {summary.untimed:,} with no recorded time."
    rows = zip(labels, *([f"{count:,}" for count in counts] for counts in series.values()))
    plot.table = [("from", *RESULTS), *rows]
    return plot


def _bars(title: str, bars: Sequence[tuple[str, float]], **options: object) -> Markup:
    height = max(58 + 19 * len(bars), 140)
    chart = _chart(pygal.HorizontalBar, width=_BARS_WIDTH, height=height, **options)
    chart.x_labels = [label for label, _ in reversed(bars)]
    chart.add(title, [value for _, value in reversed(bars)])
    return _drawn(chart, title)


def _waste(summary: Summary) -> Plot:
    causes = sorted(summary.wasted, key=lambda cause: -summary.wasted[cause])
    unit, length = core_unit(max(summary.wasted.values(), default=0))
    plot = Plot("waste", f"Wasted {unit} by cause", "No attempt failed.")
    if not causes:
        return plot
    plot.note = "No failed attempt has a recorded length."
    if summary.wasted[causes[0]]:
        bars = [(f"{c} ({summary.failures[c]:,})", summary.wasted[c] / length) for c in causes]
        plot.svg = _bars(plot.title, bars, x_title=unit, value_formatter=lambda v: f"{v:,g}")
        plot.note = "Wall time × cores of the failed and evicted runs, whose number is in brackets."
    rows = [(c, f"{summary.failures[c]:,}", show_cost(summary.wasted[c])) for c in causes]
    plot.table = [("cause", "failures", "wasted"), *rows]
    return plot


def _failure_rates(kind: str, places: Mapping[str, Tally]) -> Plot:
    plot = Plot(kind, f"Failure rate by {kind}", f"No attempt says anything of a {kind}.")
    if not places:
        return plot
    worst = sorted(places.items(), key=lambda item: (-item[1].least_rate, item[0]))[:_MOST_BARS]
    worst.sort(key=lambda item: -item[1].failures / item[1].attempts)
    bars = [
        (f"{_short(name)} ({one.failures:,}/{one.attempts:,})", 100 * one.failures / one.attempts)
        for name, one in worst
    ]
    ticks = [{"value": n, "label": f"{n}%"} for n in (0, 50, 100)]
    plot.svg = _bars(plot.title, bars, range=(0, 100), y_labels=ticks)
    plot.note = "Failures out of attempts, apart from those that no host can have caused."
    if len(places) > len(worst):
        plot.note += f" These are the worst {len(worst)} of {counted(len(places), kind)}."
    rows = [(name, f"{one.failures:,}", f"{one.attempts:,}") for name, one in worst]
    plot.table = [(kind, "failures", "attempts"), *rows]
    return plot


def _short(name: str) -> str:
    name = printable(name)
    return name if len(name) <= 20 else f"{name[:19]}…"


def _memory(summary: Summary) -> Plot:
    plot = Plot("memory", "Memory requested against used", "No attempt has both figures.")
    if not summary.memory:
        return plot
    dots = summary.memory.most_common(_MOST_DOTS)
    (left, right), (bottom, top) = (
        (math.ceil(min(powers) - 1), math.floor(max(powers) + 1))
        for powers in ([dot[axis] for dot, _ in dots] for axis in (1, 2))
    )
    bottom, top = max(min(bottom, left), 0), max(top, right)
    chart = _chart(
        pygal.XY,
        stroke=False,
        xrange=(left, right),
        range=(bottom, top),
        x_labels=_size_ticks(left, right),
        y_labels=_size_ticks(bottom, top),
        x_title="requested",
        y_title="used",
        show_x_guides=True,
    )
    for ran_out in (False, True):
        points = [
            {"value": (asked, used), "node": {"r": round(3 + math.log10(count), 1)}}
            for (out, asked, used), count in dots
            if out is ran_out
        ]
        chart.add(str(ran_out), points)
    chart.add("equal", [(max(left, 0),) * 2, (right, right)], stroke=True, show_dots=False)
    plot.svg, plot.legend = _drawn(chart, plot.title), ("others", "ran out of memory")
    plot.note = "Above the line, a job used more than it asked for. Larger dots hold more attempts."
    hidden = summary.attempts - sum(count for _, count in dots)
    if hidden:
        plot.note += f" Left out: {hidden:,} with a rare or missing figure."
    rows = [
        (show_size(2**asked), show_size(2**used), f"{count:,}", "yes" if out else "no")
        for (out, asked, used), count in dots[: 2 * _MOST_BARS]
    ]
    plot.table = [("requested, about", "used, about", "attempts", "ran out"), *rows]
    return plot


def _size_ticks(low: int, high: int) -> list[dict[str, object]]:
    step = math.ceil((high - low + 1) / 6)
    return [{"value": n, "label": show_size(2**n)} for n in range(low, high + 1, step)]
