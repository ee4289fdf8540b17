"""The plot of attempts over time. It is plain HTML, so its text keeps its size on any screen."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass

from crabwrap.analysis.report.troubles import RESULTS, Result, Timeline
from crabwrap.core.text import counted
from crabwrap.core.units import show_time

_LEAST_COLUMNS, _MOST_COLUMNS = 12, 48
_DAY = 86400
_SPANS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, _DAY, 7 * _DAY)
_WORDS: dict[Result, str] = {
    "succeeded": "succeeded",
    "ran-again": "failed, then ran again",
    "retry": "failed, and awaits a retry",
    "person": "failed, and awaits a person",
    "last": "failed, and was the last",
    "unknown": "failed, with no later attempt on record",
}


@dataclass
class Series:
    result: Result
    words: str
    counts: list[int]  # one for each column


@dataclass
class Plot:
    starts: list[str]  # of the columns
    series: list[Series]  # those that have any attempt
    top: int  # the highest column
    note: str


def plot_of(timeline: Timeline) -> Plot | None:
    moments = [moment for ends in timeline.ends.values() for moment in ends]
    if not moments:
        return None
    first, last = min(moments), max(moments)
    least = (last - first + 1) / _MOST_COLUMNS
    span = next((span for span in _SPANS if span >= least), math.ceil(least / _DAY) * _DAY)
    first -= (first + time.localtime(first).tm_gmtoff) % min(span, _DAY)
    starts = range(first, max(last + 1, first + _LEAST_COLUMNS * span), span)
    form = "%Y-%m-%d" if span >= _DAY else "%b %d %H:%M" + ":%S" * (span < 60)
    series = []
    for result in RESULTS:
        counts = [0] * len(starts)
        for moment, count in timeline.ends[result].items():
            counts[(moment - first) // span] += count
        series += [Series(result, _WORDS[result], counts)] * any(counts)
    zone = time.strftime("%Z", time.localtime(last))
    note = f"Attempts that ended in each {show_time(span)}. Times are in {zone}."
    if timeline.untimed:
        note += f" Left out: {counted(timeline.untimed, 'attempt')} with no recorded time."
    return Plot(
        [time.strftime(form, time.localtime(start)) for start in starts],
        series,
        max(map(sum, zip(*(one.counts for one in series)))),
        note,
    )
