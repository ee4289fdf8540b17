"""What the DAG has learned, as the macros that each submit file includes. additions.py uses them.

Every bar and pause carries its own end, so that it lapses though no hook may run. Each job has a
copy of all this, and the schedd parses and logs each change of it for each job. So a long list of
hosts is a table in plain strings, spread over a few attributes of which a change touches one:

    ;.cern.ch|* b9p1=9e9 b9p2=29970012|,5d41402a, b9p3=29970060;.fnal.gov|* cmswn7=29970015

That is by domain, then by the kinds that are kept out, and each host has its end in minutes.
"""

from __future__ import annotations

import re

from crabwrap.condor.classads import is_at, quoted
from crabwrap.condor.sizes import macro_of
from crabwrap.core.learn import door
from crabwrap.core.text import digest
from crabwrap.core.units import round_up

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping

    from crabwrap.core.learn.knowledge import Bar, Knowledge
    from crabwrap.core.policy import Policy

BARRED, ASIDE, TOLD = "MY.CrabwrapBarred", "MY.CrabwrapAside", "MY.CrabwrapTold"
# Not `?:`. The negotiator of 23.9 puts in the job's own values first, and then makes that an error.
_WORK = 'ifThenElse(isUndefined(MY.CrabwrapWork), "", MY.CrabwrapWork)'
_FEW = 8  # bars of one level, which are written out plainly and end to the second
_PARTS = 16
_NEVER = "9e9"  # a ban's end
_ODD = "[^A-Za-z0-9._-]+"  # a name with one of these cannot be in the table
_SIDE_BY_SIDE = 20  # HTCondor 25.13 refuses an expression that is 400 deep


def macros_of(knowledge: Knowledge, policy: Policy) -> dict[str, str]:
    """`TOLD` is a digest of the other attributes, and shows which jobs are behind."""
    site, macros = policy.pool.site_attribute, {}
    clauses: list[str] = []
    for attribute, bars in (
        ("Machine", knowledge.barred["host"]),
        (site, knowledge.barred["site"]),
    ):
        packed = _to_pack(bars)
        clauses += _barring(attribute, {n: bar for n, bar in bars.items() if n not in packed})
        if packed:
            stem = BARRED if attribute == "Machine" else f"{BARRED}Site"
            parts = {f"{stem}{number}": f'"{text}"' for number, text in _table(packed)}
            macros.update(parts)
            clauses.append(_looked_up(attribute, parts))
    aside = []
    for work, pause in knowledge.pauses.items():
        end = round_up(door.jobs_wait_until(pause, policy))
        holds = f"{_is_kind([work])} && time() < {end}"
        if pause.is_local:
            clauses.append(f"({holds} && ({is_at(pause.hosts, pause.sites, site)}))")
        elif door.holds_all(pause):
            # A node of several jobs cannot be set aside, and would fill DAGMan's throttles. So it
            # runs, at no cost to its budget, and then waits in PRE.
            holds += " && isUndefined(MY.CrabwrapTrial) && (MY.TotalSubmitProcs > 1) =!= true"
            clauses.append(f"({holds})")
            after = round_up(pause.since + door.set_aside_after(policy))
            aside.append(f"({holds} && time() > {after})")
    macros.update({BARRED: _any_of(clauses), ASIDE: _any_of(aside)})
    macros[TOLD] = quoted(digest(" ".join(macros.values())))
    for work, sizes in knowledge.sizes.items():
        # A program may name a kind as it likes. No submit file has such a name as its macro.
        for resource, size in sizes.items() if work.isascii() and work.isalnum() else ():
            macros[f"crabwrap_{resource}_{work}"] = macro_of(resource, size)
    return macros


def _any_of(clauses: list[str]) -> str:
    if len(clauses) <= _SIDE_BY_SIDE:
        return " || ".join(clauses) or "false"
    starts = range(0, len(clauses), _SIDE_BY_SIDE)
    return _any_of([f"({_any_of(clauses[n : n + _SIDE_BY_SIDE])})" for n in starts])


def _to_pack(bars: Mapping[str, Bar]) -> dict[str, Bar]:
    if len(bars) <= _FEW:
        return {}
    is_odd = re.compile(_ODD).search
    return {name: bar for name, bar in bars.items() if not is_odd(name)}


def _is_kind(works: Iterable[str]) -> str:
    return f"member({_WORK}, {{{', '.join(map(quoted, works))}}})"


def _barring(attribute: str, bars: Mapping[str, Bar]) -> Iterator[str]:
    groups: dict[tuple[int, tuple[str, ...]], list[str]] = {}
    for name, bar in bars.items():
        groups.setdefault((round_up(bar.until or 0), tuple(bar.works)), []).append(name)
    for (end, works), names in sorted(groups.items()):
        tests = [f"time() < {end}"] if end else []
        tests += [_is_kind(works)] if works else []
        yield f"({' && '.join([*tests, is_at((), names, attribute)])})"


def _table(bars: Mapping[str, Bar]) -> Iterator[tuple[int, str]]:
    """Its parts, with their numbers. A hook builds this for each failure, so it has to be quick."""
    from zlib import crc32

    plain = re.compile(_ODD).sub
    parts: dict[int, dict[str, dict[str, str]]] = {}
    for name in sorted(bars):
        bar, (short, dot, domain) = bars[name], name.partition(".")
        works = f",{','.join([plain('_', work) for work in bar.works])}," if bar.works else "*"
        end = int(-(-bar.until // 60)) if bar.until else _NEVER
        groups = parts.setdefault(crc32(name.encode()) % _PARTS, {}).setdefault(dot + domain, {})
        groups[works] = f"{groups.get(works, '')} {short}={end}"
    for number, part in sorted(parts.items()):
        sections = (
            f";{domain}{''.join([f'|{works}{hosts}' for works, hosts in groups.items()])}"
            for domain, groups in part.items()
        )
        yield number, "".join(sections)


def _looked_up(attribute: str, parts: Iterable[str]) -> str:
    """Cuts off the table's text up to the end that is this machine's and this job's kind's.

    If there is none, nothing is cut, and the number at the front is 0. The regex has no backslash,
    which ClassAds' two syntaxes read differently.
    """

    def plain(value: str, for_odd: str = "_") -> str:
        return f'replaceAll("[.]", replaceAll("{_ODD}", {value}, "{for_odd}"), "[.]")'

    name = plain(f'TARGET.{attribute} ?: ""', "!")  # which is in no table
    domain, short = f'replace("^[^[]*", {name}, "")', f'replace("[[].*", {name}, "")'
    before = (
        f'strcat("^(?:;[^;]*+)*?;", {domain}, "(?=[|])[^;]*[|](?:[*]|[^ ]*,", {plain(_WORK)},'
        f' ",[^ ]*)[^;|]* ", {short}, "=")'
    )
    rest = f'replace({before}, strcat({", ".join(parts)}), "", "i")'
    return f'(time() < 60 * real(strcat("0", {rest})))'
