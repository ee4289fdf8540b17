"""Trims what a node avoids, so that avoiding never stops a job from running."""

from __future__ import annotations

import re

from crabwrap.attempt.machines import matches_of
from crabwrap.core.placement import Avoid, to_avoid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.attempt.context import Context
    from crabwrap.condor.submit import Description
    from crabwrap.core.history import History
    from crabwrap.core.node import Node
    from crabwrap.store.bulletin import Bulletin


def placement(
    context: Context, node: Node, description: Description | None, bulletin: Bulletin, work: str
) -> tuple[Avoid, list[str] | None]:
    """What to avoid, and the new list of sites if the job has one."""
    history = node.history
    listed, sites = _listed_sites(context, history, description), []
    if listed is not None:
        # Such a list names sites whose hosts start on demand, so the collector cannot know better.
        sites = list(history.changes.avoid_sites)
        while all(site in sites for site in listed):
            sites.pop(0)
        listed = [site for site in listed if site not in sites]
        changes = history.changes.replace(avoid_sites=[])
        history = history.replace(changes=changes, deny_sites=[*history.deny_sites, *sites])
    avoid = Avoid()
    if history.changes.avoid_hosts or history.changes.avoid_sites:
        ran_on = next((a.outcome.host for a in reversed(node.attempts) if a.outcome.host), None)
        matches = matches_of(context, ran_on, cpus=history.cpus)
        avoid = to_avoid(history, matches, bulletin.barred_for(work), bulletin.pool)
    return avoid.replace(sites=sites, leaves_many=False) if sites else avoid, listed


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
