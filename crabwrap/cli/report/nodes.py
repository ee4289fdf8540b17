"""The table of troubled nodes, as data from which page.js draws one screenful at a time.

A browser takes minutes to lay out 100,000 rows, and a moment to search them as JSON. Each text is
stored once and named by its number, since errors, hosts and decisions repeat.

Every node that has not succeeded gets its row, whatever that takes. The room that is left goes to
the rows of those that succeeded, then to each node's last failure, then to its other attempts.
"""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from crabwrap.analysis.report import Report
from crabwrap.analysis.report.subjects import labels_of
from crabwrap.analysis.report.troubles import GONE, STATES, Step, Trouble, in_turns
from crabwrap.cli import attempts
from crabwrap.core.outcome import Resubmit
from crabwrap.core.text import printable, shortened
from crabwrap.core.wording import what_happened

MOST_BYTES = 8_000_000
_KEPT_FOR_ATTEMPTS = 1_000_000  # however many rows there are
_LONGEST_TEXT = 2000
_WITHOUT_SCRIPT = 100  # rows


@dataclass
class NodeTable:
    json: str  # safe inside a script element
    first: list[Trouble]  # for a reader that runs no script, such as a mail's preview
    listed: int
    left_out: int  # all of which have succeeded
    abridged: int  # nodes that lack attempts, for want of room


def as_shown(text: str) -> str:
    """Users' text: of a bounded length, with a mark where it is cut, and no control character."""
    return "\n".join(map(printable, shortened(text, _LONGEST_TEXT).split("\n")))


class _Texts:
    def __init__(self) -> None:
        self.numbers: dict[str, int] = {"": 0}
        self.shown = ['""']
        self.size = 0

    def number(self, text: str) -> int:
        if text not in self.numbers:
            self.numbers[text] = len(self.shown)
            self.shown.append(_as_json(as_shown(text)))
            self.size += len(self.shown[-1].encode()) + 1
        return self.numbers[text]

    def counting(self, value: object) -> str:
        """As JSON, whose size is added to that of the texts."""
        text = _as_json(value)
        self.size += len(text.encode()) + 1
        return text


def table_of(report: Report) -> NodeTable:
    troubles, texts = in_turns(_labelled(report)), _Texts()
    rows: dict[int, str] = {}  # by the place in `troubles`
    for place, trouble in sorted(enumerate(troubles), key=lambda p: p[1].state == "succeeded"):
        if trouble.state != "succeeded" or texts.size < MOST_BYTES - _KEPT_FOR_ATTEMPTS:
            rows[place] = texts.counting(_row(trouble, texts))
    room = max(MOST_BYTES, texts.size + _KEPT_FOR_ATTEMPTS)
    stories: dict[int, str] = {}
    abridged = {place for place in rows if troubles[place].attempts}
    for is_whole in (False, True):
        for place in sorted(rows):
            trouble = troubles[place]
            if texts.size >= room:
                break
            if is_whole or trouble.state != "succeeded":
                steps = trouble.steps if is_whole else [s for s in trouble.steps if s.cause][-1:]
                texts.size -= len(stories.get(place, ""))
                stories[place] = texts.counting(_story(trouble, steps, texts))
                if len(steps) == len(trouble.steps) and not trouble.is_abridged:
                    abridged.discard(place)
    order = sorted(rows, key=lambda place: _rank(troubles[place]))
    nodes = (
        f"{rows[place][:-1]},{stories[place]}]" if place in stories else rows[place]
        for place in order
    )
    return NodeTable(
        f'{{"texts":[{",".join(texts.shown)}],"nodes":[{",".join(nodes)}]}}',
        [troubles[place] for place in order[:_WITHOUT_SCRIPT]],
        len(rows),
        len(troubles) - len(rows),
        len(abridged),
    )


def _labelled(report: Report) -> Iterator[Trouble]:
    """Each under a DAG that tells it from other nodes of its name."""
    for label, troubles in report.troubles.items():
        # Job ads name each DAG by its whole path.
        paths = sorted({trouble.dag for trouble in troubles if trouble.dag.startswith("/")})
        short = dict(zip(paths, labels_of(paths)))
        for trouble in troubles:
            dag = label * (len(report.subjects) > 1), short.get(trouble.dag, trouble.dag)
            label_in_table = ": ".join(filter(None, dag))
            yield replace(trouble, dag=label_in_table) if label_in_table else trouble


def _rank(trouble: Trouble) -> tuple[object, ...]:
    """By state, and then by name, with job_9 before job_10."""
    name = re.sub(r"[0-9]+", lambda number: number[0].zfill(12), trouble.name)
    return STATES.index(trouble.state), trouble.dag, name


def _row(trouble: Trouble, texts: _Texts) -> list[object]:
    """page.js names these in the same order."""
    state = "not in this run" if trouble.state == GONE else trouble.state
    state += ", awaits a retry" * (trouble.last_result == "retry")
    return [
        as_shown(trouble.name),
        texts.number(trouble.dag),
        texts.number(state),
        texts.number(", ".join(trouble.causes)),
        trouble.attempts,
        texts.number(trouble.error),
        [texts.number(tag) for tag in trouble.tags],
    ]


def _story(trouble: Trouble, steps: Sequence[Step], texts: _Texts) -> list[object]:
    """How many attempts are shown, the reason for its state, and the steps.

    A step is its heading, and then each label before its value.
    """
    said = steps[-1].decision.reason if steps and steps[-1].decision else ""
    is_news = trouble.state != "succeeded" and trouble.reason not in (said, trouble.error)
    return [
        sum(not isinstance(step.line, Resubmit) for step in steps),
        texts.number(trouble.reason * is_news),
        *([texts.number(text) for text in _described(step)] for step in steps),
    ]


def _described(step: Step) -> Iterator[str]:
    line = step.line
    if isinstance(line, Resubmit):
        given = attempts.overrides(line)
        yield "Resubmitted" + (f", with {given}" if given else "")
        return
    yield f"Attempt {step.number}: {step.cause or 'success'}{attempts.heading(line, _clock)}"
    if step.cause and not step.decision:
        yield from ("failure", what_happened(line, step.cause))
    for label, lines in attempts.rows(line, step.decision, attempts.log_lines(line)):
        yield from (label, "\n".join(lines))


def _clock(moment: float) -> str:
    return time.strftime("%F %T", time.localtime(moment))


def _as_json(value: object) -> str:
    """With no "<", nothing in it can end the script element or open a comment there."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
