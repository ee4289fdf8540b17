"""A person's resubmit: choose the nodes, record it in their state, and start the next run."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import translate

from crabwrap.analysis.dagman import as_last_time, dagman_of, has_run_wrapped, newer_plain_dagman
from crabwrap.analysis.fit import MOST_NODES, Need, Pool
from crabwrap.analysis.standing import Status
from crabwrap.analysis.status import status_of
from crabwrap.attempt.context import Context
from crabwrap.attempt.learning import note_resubmit
from crabwrap.condor.idle import remove_if_idle
from crabwrap.condor.requests import DISK, MEMORY
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.outcome import Resubmit
from crabwrap.core.policy import Policy
from crabwrap.core.text import command_line, nearest, some
from crabwrap.hooks import trouble
from crabwrap.launch.leftovers import settle_leftovers
from crabwrap.launch.progress import (
    heed_rescue,
    refuse_anothers_state,
    refuse_if_discarded,
    refuse_if_succeeded,
)
from crabwrap.launch.submit import check_setup, has_flag, refuse_if_running_plain, submit
from crabwrap.launch.watching import note_end
from crabwrap.launch.wrap import choose_policy, guess_directory, wrap_for_run
from crabwrap.loading.cache import policy_in_force
from crabwrap.store.folder import Folder
from crabwrap.store.node import load_node, peek_node, save_node
from crabwrap.store.paths import Paths, short_path
from crabwrap.store.plan import Spec
from crabwrap.store.run import load_run, save_run
from crabwrap.store.source import read_nodes
from crabwrap.store.wrapping import load_wrapping


@dataclass
class Recorded:
    status: Status  # just before
    nodes: list[str]
    parked: list[str]  # those of them that a running DAGMan will start by itself
    # Those that were idle, by their DAG's file, with the token of that attempt.
    idle: dict[str, dict[str, str]] = field(default_factory=dict)
    chosen: dict[str, list[str]] = field(default_factory=dict)  # `nodes`, by their DAG's file

    @property
    def needs_new_run(self) -> bool:
        if self.status.dagman.is_alive:
            return len(self.nodes) > len(self.parked) + sum(map(len, self.idle.values()))
        return bool(self.nodes) or self.status.state != "succeeded"


def check_can_go_on(paths: Paths, record_only: bool) -> None:
    if not record_only:
        check_setup(())
    refuse_anothers_state(paths)
    refuse_if_running_plain(paths)
    if newer_plain_dagman(paths, ask=False):
        refuse_if_succeeded(paths)
        if not has_run_wrapped(paths):
            cure = as_last_time(paths, "crabwrap", "submit")
            raise CrabwrapError(f"{paths.source} has run without crabwrap only. Use: {cure}")
    for each in (paths, *paths.inner()):
        # Hooks can run with no DAGMan of ours, and then no rescue file is to be expected.
        if not record_only or dagman_of(each, ask=False).state != "none":
            refuse_if_discarded(paths, each)


def wrap_as_before(paths: Paths, policy: Policy, warn: Callable[[str], None]) -> None:
    last = load_wrapping(paths.folder)
    usedagdir = last.usedagdir or has_flag(last.flags, "usedagdir", 3)
    wrap_for_run(paths, policy, _directory(paths), usedagdir, warn, use_stdin=False)


def refresh(
    paths: Paths, policy: str | None, settings: Sequence[str], warn: Callable[[str], None]
) -> Status:
    """Wrap again, and settle what the last run left."""
    before = status_of(paths)
    note_end(paths)
    if before.state == "pending" and not any(
        node.state != "pending" or node.resubmitted for node in before.nodes.values()
    ):
        cure = command_line("crabwrap", "submit", short_path(paths.source))
        raise CrabwrapError(f"{paths.source} has not run yet. Start it with: {cure}")
    chosen = choose_policy(paths, policy, settings, lenient=before.dagman.is_alive)
    if not paths.by_hand:
        wrap_as_before(paths, chosen, warn)
    for each in () if before.dagman.is_alive else (paths, *paths.inner()):
        heed_rescue(each)
        settle_leftovers(each.folder)
    return status_of(paths)


def record(
    top: Status, names: Sequence[str], cause: str | None, overrides: Resubmit, idle_too: bool = True
) -> Recorded:
    """`names` are names or globs. With none, it is every node that has failed or is parked.

    An idle node is taken only by its name, and only if there is something to change.
    """
    idle_too = idle_too and bool(names) and overrides != Resubmit(node=overrides.node)
    chosen = _chosen(top, names, cause, idle_too)
    recorded = Recorded(top, [], [], chosen=chosen)
    for status in top.with_inner():
        nodes = chosen.get(status.paths.source, [])
        hooked = [name for name in nodes if name not in status.graph.plain]
        idle = [name for name in hooked if status.nodes[name].state == "idle"]
        recorded.idle[status.paths.source] = _record_on_idle(status.paths.folder, idle, overrides)
        hooked = [name for name in hooked if name not in recorded.idle[status.paths.source]]
        recorded.nodes += nodes
        recorded.parked += record_resubmit(status.paths.folder, hooked, overrides)
    for status in top.with_inner() if recorded.needs_new_run else ():
        folder = status.paths.folder
        with folder.lock("run"):
            save_run(folder, load_run(folder).replace(chosen=True))
    return recorded


def replace_idle(recorded: Recorded) -> tuple[list[str], list[str]]:
    """Remove the idle nodes' jobs, so that each one's next PRE submits it with the overrides.

    The resubmit is recorded first, so a kill in between loses nothing. Returns the nodes whose jobs
    were removed, and those whose jobs were not found idle.
    """
    replaced: list[str] = []
    missed: list[str] = []
    for status in recorded.status.with_inner():
        tokens = recorded.idle[status.paths.source]
        try:
            removed = remove_if_idle(status.paths.folder.dag_id, list(tokens.values()))
        except CrabwrapError as error:
            raise CrabwrapError(
                f"The changes are recorded, but idle jobs still have their old requests. {error}\n"
                "Give the same command again."
            ) from None
        for name, token in tokens.items():
            (replaced if token in removed else missed).append(name)
    return replaced, missed


def without_machine(recorded: Recorded, overrides: Resubmit) -> Iterator[str]:
    """Warnings for the nodes that the overrides leave no known machine."""
    sizes = (overrides.memory_mb, overrides.disk_mb, overrides.cpus)
    if not (any(sizes) or overrides.allow_sites or overrides.deny_sites):
        return
    pool = Pool(recorded.status.policy.pool.site_attribute)
    by_reason: dict[str, list[str]] = {}
    for status in recorded.status.with_inner():
        for need in _needs(status, recorded.chosen.get(status.paths.source, [])):
            if obstacle := pool.obstacle(need):
                by_reason.setdefault(obstacle.reason, []).append(need.node.name)
    for reason, nodes in by_reason.items():
        yield f"{some(nodes)} may stay idle. {reason}"


def start_next_run(paths: Paths) -> int | None:
    """As the last was started. Returns DAGMan's cluster, or None while the last still runs."""
    if dagman_of(paths, patient=True).is_alive:
        return None
    return submit(paths, load_wrapping(paths.folder).flags, _directory(paths))


def record_resubmit(folder: Folder, names: Sequence[str], overrides: Resubmit) -> list[str]:
    """Returns the nodes that were parked."""
    run, parked = load_run(folder), []
    for name in names:
        trouble.clear(folder, name)
        with folder.lock_node(name):
            node = load_node(folder, name, run.renewals)
            if node.allows("resubmit"):
                parked += [name] if node.was_parked else []
                node = node.resubmitted(overrides.replace(node=name, time=time.time()), run.number)
                save_node(folder, node.replace(renewals=run.renewals))
    note_resubmit(folder, policy_in_force(folder)[0])
    return parked


def _record_on_idle(folder: Folder, names: Sequence[str], overrides: Resubmit) -> dict[str, str]:
    """Returns the token of each node that is still started. The others are left as they are."""
    run, tokens = load_run(folder), {}
    for name in names:
        with folder.lock_node(name):
            node = load_node(folder, name, run.renewals)
            if node.pending:
                tokens[name] = node.pending.token
                resubmit = overrides.replace(node=name, time=time.time())
                save_node(folder, node.resubmitted(resubmit, run.number))
    return tokens


def _needs(status: Status, names: Sequence[str]) -> Iterator[Need]:
    """What each node's next attempt will ask for, as far as its submit file can be read."""
    paths, folder, wanted = status.paths, status.paths.folder, set(names[:MOST_NODES])
    directory = load_wrapping(folder).directory or os.path.dirname(paths.source)
    try:
        written = read_nodes(paths, directory).nodes if wanted else []
    except CrabwrapError:
        return
    blank = Context.of(folder, status.policy, load_run(folder), "")
    for each in (each for each in written if each.name in wanted):
        spec = Spec(submit=each.submit, inline=each.inline, variables=each.variables)
        place = os.path.join(directory, each.directory)
        node = peek_node(folder, folder.node_file(each.name))
        try:
            description = blank.replace(dag_node=each.name, directory=place, _spec=spec).describe()
        except CrabwrapError:
            continue
        if node and description:
            given = node.history.requests
            sizes: dict[str, float] = {
                r.resource: given.get(r.resource) or r.amount(description.value(*r.keys)) or 0
                for r in (MEMORY, DISK)
            }
            yield Need(node, description, sizes, node.history.cpus)


def _directory(paths: Paths) -> str:
    """Where the DAG was last submitted from, or that place's copy."""
    wrapping = load_wrapping(paths.folder)
    directory = wrapping.submitted_from or wrapping.directory
    is_there = directory and os.path.isdir(directory)
    return str(directory) if is_there else guess_directory(paths, paths.by_hand)


def _chosen(
    top: Status, names: Sequence[str], cause: str | None, idle_too: bool
) -> dict[str, list[str]]:
    """By their DAG's file. Naming a SUBDAG node names all the nodes inside it."""
    globs = {name: re.compile(translate(name)).match for name in names if re.search(r"[*?[]", name)}
    exact, matched = set(names), set()
    chosen: dict[str, list[str]] = {}

    def search(status: Status, whole: set[str]) -> None:
        for name, node in status.nodes.items():
            by = whole | (exact & {name}) | {glob for glob, match in globs.items() if match(name)}
            if name in status.inner:
                search(status.inner[name], by)
            is_stopped = node.state in ("failed", "parked") or node.resubmitted
            fits = not cause or (node.failure and node.failure.cause == cause)
            is_idle = idle_too and node.state == "idle" and name in exact
            is_idle = is_idle and name not in status.graph.plain
            if (is_stopped or is_idle) and fits and (by or not names):
                matched.update(by)
                chosen.setdefault(status.paths.source, []).append(name)

    search(top, set())
    known = {name: node for status in top.with_inner() for name, node in status.nodes.items()}
    for name in names:
        if name in matched:
            continue
        if name in known:
            state = known[name].state
            hint = " An idle one can be given a new request, such as --memory."
            raise CrabwrapError(
                f"{name} is {state}. Only a failed or parked node can be resubmitted."
                + hint * (state == "idle" and not idle_too)
            )
        close = name not in globs and len(known) < 20_000 and nearest(name, known)
        cure = f"Did you mean {close}?" if close else "crabwrap status lists them."
        raise CrabwrapError(f"No failed or parked node is called {name}. {cure}")
    if cause and not chosen:
        raise CrabwrapError(
            f"No failed or parked node has the cause {cause}. crabwrap status lists them."
        )
    return chosen
