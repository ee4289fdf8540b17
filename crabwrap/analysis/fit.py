"""Whether any machine that the collector knows could take a job, and if none, what is in the way.

Only what is certain is said. A machine that is merely busy could take the job, and where the
collector cannot know, there is nothing to say.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from crabwrap.condor.classads import is_among
from crabwrap.condor.pool import DISK_SHARE, MEMORY_STEP_MB, Found, NoAnswerError, find, total
from crabwrap.condor.requirements import constraint_of
from crabwrap.condor.submit import Description
from crabwrap.core.node import Node
from crabwrap.core.pool import Machine
from crabwrap.core.text import counted, printable, shortened, some
from crabwrap.core.units import round_up

MOST_NODES = 2000  # that a command looks at: each costs a reading of its state and submit file
_MOST_QUESTIONS = 6
_BY_RESUBMIT = ("denied by a resubmit", "not allowed by a resubmit")

# From a kind, a host and its site to words such as "banned", or None if the job may go there.
Barred = Callable[[str, str, "str | None"], "str | None"]


@dataclass
class Need:
    node: Node
    description: Description
    sizes: Mapping[str, float]  # MB of "memory" and of "disk"; 0 where unknown
    cpus: int | None = None  # in place of the description's
    work: str = ""
    origins: Mapping[str, str] = field(default_factory=dict)  # of each size, in words


@dataclass(frozen=True)
class Obstacle:
    reason: str
    options: tuple[str, ...] = ()  # of a resubmit that would clear it; none if bars are why
    is_own: bool = False  # the submit file has to be corrected first


class Pool:
    """The collector, for one command: it is asked each thing once, and only a few things."""

    def __init__(self, site_attribute: str) -> None:
        self._site, self._is_down = site_attribute, False
        self._answers: dict[str, Found | None] = {}

    def obstacle(self, need: Need, barred: Barred = lambda *_: None) -> Obstacle | None:
        own = constraint_of(need.description, need.cpus)
        found = self._find(own)
        if not (own and found):
            return None
        ran_on = next((a.outcome.host for a in need.node.attempts[::-1] if a.outcome.host), None)
        if not (found.count and _has(found, ran_on)):
            with_one_core = self._find(constraint_of(need.description, 1))
            if not (with_one_core and _has(with_one_core, ran_on)):
                return None  # it has run where the collector does not see, or we misread it
            if not found.count:
                return _unmatched(need, with_one_core)
        if not found.fitting(need.sizes["memory"], need.sizes["disk"]):
            return _too_large(need, found)
        return self._kept_off(need, own, found, barred)

    def _kept_off(self, need: Need, own: str, found: Found, barred: Barred) -> Obstacle | None:
        history, memory, disk = need.node.history, need.sizes["memory"], need.sizes["disk"]

        def why(machine: Machine) -> str | None:
            if machine.site in history.deny_sites:
                return _BY_RESUBMIT[0]
            if history.allow_sites and machine.site not in history.allow_sites:
                return _BY_RESUBMIT[1]
            return barred(need.work, machine.host, machine.site)

        fitting = found.fitting(memory, disk)
        if not all(map(why, fitting)):
            return None
        if not found.is_whole:  # those were a sample, so ask for the ones that could still do
            clauses = [own, f"{total('memory')} >= {memory}", f"{total('disk')} >= {disk * 1024}"]
            clauses.append(f"!{is_among(self._site, history.deny_sites)}")
            clauses += [is_among(self._site, history.allow_sites)] * bool(history.allow_sites)
            rest = self._find(" && ".join(clauses).replace("(TARGET.", "("))
            if not (rest and rest.is_whole and all(map(why, rest.machines))):
                return None
            fitting += rest.machines
        return _all_barred([(machine, why(machine) or "") for machine in fitting])

    def _find(self, constraint: str | None) -> Found | None:
        may_ask = not self._is_down and len(self._answers) < _MOST_QUESTIONS
        if constraint and constraint not in self._answers and may_ask:
            try:
                self._answers[constraint] = find(constraint, self._site, exact=True)
            except NoAnswerError:
                self._is_down = True
        return self._answers.get(constraint or "")


def _has(found: Found, host: str | None) -> bool:
    return not host or host.lower() in found.hosts


def _unmatched(need: Need, with_one_core: Found) -> Obstacle:
    if with_one_core.count:
        cores = counted(need.cpus, "core") if need.cpus else "cores"
        whose = "given at a resubmit" if need.node.history.cpus else "of its submit file"
        return Obstacle(
            f"No known machine that it matches has the {cores} {whose}.", ("--cpus", "1")
        )
    asked = need.description.value("+Requirements", "requirements")
    gpus = need.description.value("+RequestGPUs", "request_gpus")
    what = [text for text in (asked, gpus and f"request_gpus = {gpus}") if text]
    shown = shortened(printable("; ".join(what)))
    # Only an override gets an idle node submitted again, so this one repeats what it has.
    same = ("--cpus", str(need.cpus or 1))
    return Obstacle(f"No known machine matches its own requirements: {shown}", same, is_own=True)


def _too_large(need: Need, found: Found) -> Obstacle | None:
    for resource, asked in need.sizes.items():
        most = max(getattr(machine, f"{resource}_mb") for machine in found.machines)
        if asked > most:
            origin = f" ({need.origins[resource]})" if need.origins.get(resource) else ""
            # What is sure to match: a startd rounds memory up, and its free disk drifts.
            safe = int(most // MEMORY_STEP_MB * MEMORY_STEP_MB or most)
            safe = safe if resource == "memory" else int(most * DISK_SHARE)
            return Obstacle(
                f"It asks for {round_up(asked):,} MB of {resource}{origin}, and the largest known"
                f" machine that it matches has {int(most):,} MB.",
                (f"--{resource}", f"{safe}MB"),
            )
    if not found.is_whole:
        return None
    memory, disk = need.sizes["memory"], need.sizes["disk"]
    most = max(machine.disk_mb for machine in found.fitting(memory, None))
    return Obstacle(
        f"No known machine that it matches has both {round_up(memory):,} MB of memory and"
        f" {round_up(disk):,} MB of disk.",
        ("--disk", f"{int(most * DISK_SHARE)}MB"),
    )


def _all_barred(machines: Sequence[tuple[Machine, str]]) -> Obstacle:
    places: dict[str, set[str]] = {}
    for machine, why in machines:
        place = (why in _BY_RESUBMIT and machine.site) or machine.host
        places.setdefault(why, set()).add(printable(place)[:80])
    listed = " or ".join(f"{why} ({some(sorted(names))})" for why, names in sorted(places.items()))
    reason = f"Every known machine that fits it is {listed}."
    sites = sorted({m.site for m, why in machines if m.site and why in _BY_RESUBMIT})
    return Obstacle(reason, ("--allow-site", ",".join(sites[:10])) if sites else ())
