"""What the DAG has learned, as the macros that each submit file includes. additions.py uses them.

Every bar and pause carries its own end, so that it lapses though no hook may run. Each job has a
copy of all this, and the schedd logs each change of it for each job. So a long list of hosts is
packed, and is spread over a few attributes of which a change touches one.
"""

from __future__ import annotations

import re

from crabwrap.condor.classads import is_at, quoted
from crabwrap.core.learn import door
from crabwrap.core.text import digest
from crabwrap.core.units import round_up

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping, Sequence

    from crabwrap.core.learn.knowledge import Bar, Knowledge
    from crabwrap.core.policy import Policy

BARRED, ASIDE, TOLD = "MY.CrabwrapBarred", "MY.CrabwrapAside", "MY.CrabwrapTold"
_FEW = 8  # bars of one level, which are written out plainly and end to the second
_PARTS = 16
_STEP_S = 600  # with more, ends are rounded up so that hosts can share one


def macros_of(knowledge: Knowledge, policy: Policy) -> dict[str, str]:
    """`TOLD` is a digest of the other attributes, and shows which jobs are behind."""
    site, macros = policy.pool.site_attribute, {}
    clauses: list[str] = []
    for attribute, bars in (
        ("Machine", knowledge.barred["host"]),
        (site, knowledge.barred["site"]),
    ):
        if len(bars) <= _FEW:
            clauses += _barring(attribute, bars, is_packed=False)
            continue
        parts: dict[int, dict[str, Bar]] = {}
        for name, bar in bars.items():
            parts.setdefault(int(digest(name), 16) % _PARTS, {})[name] = bar
        for number, part in sorted(parts.items()):
            key = f"{BARRED}{'' if attribute == 'Machine' else 'Site'}{number}"
            macros[key] = " || ".join(_barring(attribute, part, is_packed=True))
            clauses.append(key)
    aside = []
    for work, pause in knowledge.pauses.items():
        end = round_up(door.jobs_wait_until(pause, policy))
        holds = f"{_is_kind([work])} && time() < {end}"
        if pause.is_local:
            clauses.append(f"({holds} && ({is_at(pause.hosts, pause.sites, site)}))")
        elif door.holds_all(pause):
            holds += " && isUndefined(MY.CrabwrapTrial)"
            clauses.append(f"({holds})")
            after = round_up(pause.since + door.set_aside_after(policy))
            aside.append(f"({holds} && time() > {after})")
    macros.update({BARRED: " || ".join(clauses) or "false", ASIDE: " || ".join(aside) or "false"})
    macros[TOLD] = quoted(digest(" ".join(macros.values())))
    for work, sizes in knowledge.sizes.items():
        for resource, size in sizes.items():
            macros[f"crabwrap_{resource}_{work}"] = str(round_up(size.amount))
    return macros


def _is_kind(works: Iterable[str]) -> str:
    """No `?:` here: the negotiator puts in the job's own values first, and then gets that wrong."""
    tests = (f"MY.CrabwrapWork =?= {quoted(work) if work else 'undefined'}" for work in works)
    return f"({' || '.join(tests)})"


def _barring(attribute: str, bars: Mapping[str, Bar], is_packed: bool) -> Iterator[str]:
    groups: dict[tuple[int, tuple[str, ...]], list[str]] = {}
    for name, bar in bars.items():
        end = round_up(bar.until or 0)
        if is_packed and end:
            step = _STEP_S * max(round_up((end - bar.since) / 2 / _STEP_S), 1)
            end = round_up(end / step) * step
        groups.setdefault((end, tuple(bar.works)), []).append(name)
    for (end, works), names in sorted(groups.items()):
        tests = [f"time() < {end}"] if end else []
        tests += [_is_kind(works)] if works else []
        if is_packed:
            tests.append(f'regexp({quoted(_pattern(names))}, TARGET.{attribute} ?: "", "i")')
        else:
            tests.append(is_at((), names, attribute))
        yield f"({' && '.join(tests)})"


def _pattern(names: Sequence[str]) -> str:
    """Says a stem and a domain once: wn(?:1|27)[.]example[.]org."""
    families: dict[tuple[str, str], list[str]] = {}
    for name in sorted(names):
        short, dot, domain = name.partition(".")
        middle = short.lstrip("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_")
        families.setdefault((short.removesuffix(middle), dot + domain), []).append(middle)
    choices = (
        f"{_escaped(stem)}(?:{'|'.join(map(_escaped, middles))}){_escaped(domain)}"
        for (stem, domain), middles in families.items()
    )
    return f"^(?:{'|'.join(choices)})$"


def _escaped(text: str) -> str:
    """An ordinary name gets no backslash, which ClassAds' two syntaxes read differently."""
    if text.replace(".", "").replace("-", "").isalnum():
        return text.replace(".", "[.]")
    return re.escape(text)
