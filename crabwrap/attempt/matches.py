"""Adds to a log's kept tail whatever the rules find further up, in a bounded time.

The decision searches the kept text again, with no limit, and so does a replay. So that text has
each match, and is cut down until every rule's regex gets through it in time. Whenever a regex ran
out of time, the kept text opens with a line that says so.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress

from crabwrap.core.search import search_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crabwrap.core.policy import Rule
    from crabwrap.core.search import Span

MOST_CPU_S = 0.25  # for one search
_CONTEXT = 2 * 1024  # characters on each side of a match
_SHORT_LINE = 400
_CUT = " [...] "
# It gives the rule's number, since a name such as "oom" might be what a regex looks for.
_NOTE = "[crabwrap: the regex of rule {} is too slow, so only a part was searched. Simplify it.]\n"
_LAST_RESORT = "[slow regex]"  # some regexes would not get through the note itself


def with_matches(tail: str, whole: str, rules: Sequence[Rule]) -> str:
    patterns = {number: rule.log for number, rule in enumerate(rules, 1) if rule.log}
    kept, slow = tail, set()
    for number, pattern in patterns.items():
        if whole == tail or _spans(pattern, kept):
            continue
        text, spans = whole, _spans(pattern, whole)
        if spans is None:
            slow.add(number)
            text = _with_short_lines(whole)
            spans = _spans(pattern, text)
        if spans:
            kept = f"{_excerpt(pattern, text, spans)}\n[...]\n{kept}"
    short = _with_short_lines(kept)
    for text in (kept, short, short[-_SHORT_LINE:]):
        noted = "".join(map(_NOTE.format, sorted(slow))) + text
        late = next((n for n, pattern in patterns.items() if _spans(pattern, noted) is None), None)
        if late is None:
            return noted
        slow.add(late)
    return _LAST_RESORT


def _excerpt(pattern: str, text: str, spans: Sequence[Span]) -> str:
    """The match's lines. Long stretches are left out, unless it then no longer matches."""
    first, last = spans[0][0], spans[-1][1]
    start = max(text.rfind("\n", 0, first) + 1, first - _CONTEXT)
    rest = text[last : last + _CONTEXT].partition("\n")[0]
    edges = [start, *(end for _, end in spans)]
    excerpt = "".join(_shortened(text[a:b], 4 * _CONTEXT) for a, b in zip(edges, edges[1:])) + rest
    return excerpt if _spans(pattern, excerpt) else text[start:last] + rest


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most // 2] + _CUT + text[-most // 2 :]


def _with_short_lines(text: str) -> str:
    return "\n".join(_shortened(line, _SHORT_LINE) for line in text.split("\n"))


def _spans(pattern: str, text: str) -> Sequence[Span] | None:
    """None if the search ran out of time.

    `re` cannot be interrupted in a thread, nor reliably by a signal's handler. So a search that
    may be slow runs in a child, which the kernel ends. The limit is on CPU time, so that a busy
    access point does not change the answer.
    """
    search = search_for(pattern)
    if search.is_quick:
        return search.spans(text)
    import signal

    reading, writing = os.pipe()
    with open(reading, "rb") as answers:
        with open(writing, "wb", buffering=0) as answer:
            child = os.fork()
            if child == 0:
                try:
                    signal.signal(signal.SIGPROF, signal.SIG_DFL)
                    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
                    signal.setitimer(signal.ITIMER_PROF, MOST_CPU_S)
                    answer.write(json.dumps(search.spans(text)).encode() + b"\n")
                finally:
                    os._exit(0)
        line = answers.readline()
    with suppress(ChildProcessError):  # a caller that ignores SIGCHLD has no child to wait for
        os.waitpid(child, 0)
    return json.loads(line) if line.endswith(b"\n") else None
