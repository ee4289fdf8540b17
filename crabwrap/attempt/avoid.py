"""Trims what a node avoids, so that avoiding never stops a job from running."""

from __future__ import annotations

import re

from crabwrap.attempt.surroundings import other_hosts
from crabwrap.condor.classads import is_among
from crabwrap.store.learned import load_knowledge

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crabwrap.attempt.context import Context
    from crabwrap.condor.submit import Description
    from crabwrap.core.history import History

_MOST_ASKED = 2000


def placement(
    context: Context, history: History, description: Description | None
) -> tuple[list[str], list[str], list[str] | None]:
    """The hosts and sites to avoid, and the new list of sites if the job has one."""
    hosts, sites = list(history.changes.avoid_hosts), list(history.changes.avoid_sites)
    listed = _listed_sites(context, history, description)
    if listed is None:
        if hosts or sites:
            _trim(context, history, description, hosts, sites)
        return hosts, sites, None
    # Such a list names sites whose hosts start on demand, so the collector cannot know better.
    while all(site in sites for site in listed):
        sites.pop(0)
    if hosts:
        _trim(
            context,
            history.replace(deny_sites=[*history.deny_sites, *sites]),
            description,
            hosts,
            [],
        )
    return hosts, sites, [site for site in listed if site not in sites]


def _listed_sites(
    context: Context, history: History, description: Description | None
) -> list[str] | None:
    name = context.policy.pool.site_list_attribute
    literal = (
        name
        and description
        and re.fullmatch(r'"([^"$\\]*)"', description.value(f"MY.{name}") or "")
    )
    own = literal[1].replace(",", " ").split() if literal else []
    if not own or not (history.changes.avoid_sites or history.allow_sites or history.deny_sites):
        return None
    allowed = list(history.allow_sites or own)
    return [site for site in allowed if site not in history.deny_sites] or allowed


def _trim(
    context: Context,
    history: History,
    description: Description | None,
    hosts: list[str],
    sites: list[str],
) -> None:
    knowledge = load_knowledge(context.folder, mend=False)
    site_attribute = context.policy.pool.site_attribute
    bad_hosts, bad_sites = (
        list(knowledge.barred["host"]),
        [*knowledge.barred["site"], *history.deny_sites],
    )
    wanted = is_among(site_attribute, history.allow_sites) if history.allow_sites else "true"
    own = (description and description.value("MY.Requirements", "requirements")) or ""
    usable: Sequence[tuple[str, str | None]]
    # A job that names its own hosts or sites may be unable to use those that the DAG has seen.
    if own and re.search(rf"(?i)\b(machine|name|{site_attribute})\b", own):
        # `=!= false`, since the collector cannot evaluate the parts about the job.
        wanted = f"{wanted} && ({re.sub(r'(?i)target[.]', '', own)}) =!= false"
        usable = other_hosts(context, bad_hosts, bad_sites, wanted, _MOST_ASKED)
    else:
        usable = [
            (host, site)
            for host, site in knowledge.healthy_hosts()
            if site not in bad_sites and (site in history.allow_sites or not history.allow_sites)
        ]
        covered = all(host in hosts or site in sites for host, site in usable)
        if not covered or other_hosts(context, [*hosts, *bad_hosts], [*sites, *bad_sites], wanted):
            return
    if not usable and not own:
        return  # nothing is known; the avoiding lapses by itself
    while (hosts or sites) and all(host in hosts or site in sites for host, site in usable):
        by_site = sites and all(site in sites for _, site in usable)
        (sites if by_site or not hosts else hosts).pop(0)
