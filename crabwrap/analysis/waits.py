"""Names whatever the DAG has learned that keeps a node from running, with its end."""

from __future__ import annotations

import time

from crabwrap.analysis.fit import Barred
from crabwrap.analysis.standing import Status
from crabwrap.core.learn import door
from crabwrap.core.learn.knowledge import Bar, Doubt, Pause
from crabwrap.core.node import Node
from crabwrap.core.text import LONGEST_MESSAGE, shortened, some
from crabwrap.core.units import show_time

LONGEST_LINE = LONGEST_MESSAGE + 200  # a message, and what we say around it


def clock(moment: float, dated: bool = False) -> str:
    """Local time, with the date unless it is today's."""
    then = time.localtime(moment)
    is_today = then[:3] == time.localtime()[:3] and not dated
    return time.strftime("%H:%M:%S" if is_today else "%Y-%m-%d %H:%M", then)


def kind_in_words(name: str) -> str:
    return f"Nodes of {name}" if name else "Nodes of one kind"


def pause_in_words(pause: Pause) -> str:
    who = kind_in_words(pause.name)
    if pause.is_local:
        return f"{who} keep off {some([*pause.hosts, *pause.sites])}: {pause.why}."
    if door.holds_all(pause):
        return f"{who} are paused by the breaker: {pause.why}."
    return f"{who} that have failed twice are paused by the breaker: {pause.why}."


def pause_with_its_end(status: Status, pause: Pause) -> str:
    trial = "" if pause.is_local else f" Next trial: {clock(pause.next_trial)}."
    ends = clock(door.pause_ends(pause, status.policy))
    end = f"It ends at {ends}, unless more fail" if pause.is_local else f"It ends by {ends}"
    return f"{shortened(pause_in_words(pause), LONGEST_LINE)}{trial} {end}."


def bar_in_words(status: Status, level: str, name: str, bar: Bar) -> str:
    until = f"in quarantine until {clock(bar.until)}" if bar.until else "out"
    whom = some(list(filter(None, map(status.kind_name, bar.works))))
    until += f", for {whom}" if whom else ""
    until += ", from your experience" * bar.is_inherited
    return shortened(f"The {level} {name} is {until}: {bar.why}", LONGEST_LINE)


def doubt_in_words(doubt: Doubt) -> str:
    who = kind_in_words(doubt.name)
    return f"{who} wait while a few retry, since none has recovered from {doubt.text}"


def why_held(status: Status, node: Node) -> tuple[str, Pause | None] | None:
    """For a node that is due for its retry: the words, and the pause if it is one."""
    if not status.dagman.is_alive:
        return None
    knowledge = status.knowledge
    if doubt := door.doubt_of(knowledge, node):
        return doubt_in_words(doubt), None
    if node.held_until(door.waits(knowledge)) is None:
        return None
    pause = knowledge.pauses[node.wait_keys[0]]
    return pause_in_words(pause), pause


def pause_in_queue(status: Status, work: str) -> Pause | None:
    """The pause that holds back an idle job of this kind."""
    pause = status.knowledge.pauses.get(work)
    return pause if pause and door.holds_all(pause) else None


def what_it_avoids(status: Status, node: Node) -> str:
    changes, patience = node.history.changes, show_time(status.policy.pool.patience)
    places = some([*changes.avoid_hosts, *changes.avoid_sites])
    return places and f"Its retry prefers to keep off {places}, for about {patience} of idling."


def barred_in(status: Status) -> Barred:
    def barred(work: str, host: str, site: str | None) -> str | None:
        bar, pause = status.knowledge.bar_on(host, site, work), status.knowledge.pauses.get(work)
        if bar:
            return "in quarantine" if bar.until else "banned"
        return "paused" if pause and pause.is_local and pause.covers(host, site) else None

    return barred
