"""Finds where every node stands, from its state, the event log and DAGMan's own files."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence

from crabwrap.analysis.dagman import (
    as_last_time,
    as_plain,
    dagman_of,
    is_halted,
    newer_plain_dagman,
    rescue_from_unwrap,
)
from crabwrap.analysis.idle import why_idle
from crabwrap.analysis.standing import Failure, NodeStatus, Status
from crabwrap.analysis.unsent import unsent
from crabwrap.analysis.usage import Usage
from crabwrap.analysis.waits import (
    barred_in,
    pause_in_queue,
    pause_in_words,
    what_it_avoids,
    why_held,
)
from crabwrap.condor.classads import evaluated
from crabwrap.condor.dagman import rescue_written, said_last, submitted_as
from crabwrap.condor.events import jobs_by_node
from crabwrap.condor.job import Job
from crabwrap.condor.outcomes import outcome_of
from crabwrap.condor.requests import DISK, MEMORY
from crabwrap.condor.rescue import is_edited, latest_rescue, read_rescue
from crabwrap.core.causes import RESOURCES, cause_of
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.growth import worth_asking
from crabwrap.core.learn import door
from crabwrap.core.learn.knowledge import Knowledge
from crabwrap.core.node import Node
from crabwrap.core.policy import Policy
from crabwrap.core.text import counted, some
from crabwrap.core.units import round_up
from crabwrap.core.wording import failure_line, what_is_missing
from crabwrap.loading.cache import policy_in_force
from crabwrap.store.graph import Graph
from crabwrap.store.learned import load_knowledge
from crabwrap.store.node import all_nodes, has_state
from crabwrap.store.paths import Paths
from crabwrap.store.pushed import load_pushed
from crabwrap.store.run import DagRun, load_run
from crabwrap.store.source import read_nodes
from crabwrap.store.wrapping import load_wrapping


def newest_status(paths: Paths, ask: bool = True) -> Status:
    """Of the DAG's newest run, which may be plain DAGMan's."""
    dagman = newer_plain_dagman(paths, ask)
    if dagman is None:
        return status_of(paths, ask)
    plain = as_plain(paths)
    directory, flags = submitted_as(paths.source)
    if not directory or "-usedagdir" in flags:
        directory = os.path.dirname(paths.source)
    dag = read_nodes(paths, directory)
    graph = Graph.of(dag, (), {})
    nodes = {name: NodeStatus(name) for name in graph.names}
    status = Status(plain, dagman, Policy(), graph, Knowledge.blank(), nodes, is_plain=True)
    files = {node.file.path for node in dag.nodes}
    status.may_have_grown = max(map(os.path.getmtime, files), default=0) > dagman.ended
    _read_dagmans_files(status, DagRun(), {})
    return status


def status_of(paths: Paths, ask: bool = True, above: Sequence[str] = ()) -> Status:
    """This writes nothing. `ask` lets it ask the schedd whether DAGMan is alive, and the
    collector why jobs are idle.
    """
    folder = paths.folder
    if not os.path.isdir(folder.nodes):
        raise CrabwrapError(f"{paths.source} has no crabwrap state. Start it with: crabwrap submit")
    dagman, run = dagman_of(paths, ask), load_run(folder, mend=False)
    policy, mistake = policy_in_force(folder, keep=False)
    graph, knowledge = graph_of(paths), load_knowledge(folder, policy)
    door.tidy(knowledge, policy, time.time())
    nodes = {name: NodeStatus(name) for name in graph.names}
    status = Status(
        paths, dagman, policy, graph, knowledge, nodes, list(load_wrapping(folder).warnings)
    )
    if mistake:
        status.warnings.append(
            f"The policy is invalid, so the last good one stays in force. {mistake}"
        )
    if dagman.note and dagman.state != "held":
        status.warnings.append(dagman.note)
    if run.stale:
        status.warnings.append(run.stale)

    status.usage = None if policy.sizing.lower else Usage(policy)
    damaged: list[str] = []
    tokens = _read_states(status, run, damaged)
    _read_dagmans_files(status, run, tokens)
    status.warnings += [*_troubles(status, damaged), *unsent(status, ask)]
    if ask and dagman.is_alive:
        status.note_unmatched(why_idle(status, run, barred_in(status)))
    for name, source in graph.subdags.items():
        if source not in above and os.path.isdir(Paths.of(source).folder.nodes):
            is_live = ask and nodes[name].state == "running"
            inner = status_of(Paths.of(source), is_live, [*above, paths.source])
            # Else a plain run has finished it since, and what we know of it is out of date.
            if nodes[name].state != "succeeded" or not inner.dagman.exit_code:
                status.inner[name] = inner
            if inner.is_halted and nodes[name].state != "succeeded":
                inner.warnings.append("It is halted.")
    return status


def _read_dagmans_files(status: Status, run: DagRun, tokens: dict[str, str]) -> None:
    paths, dagman, nodes = status.paths, status.dagman, status.nodes
    _read_log(status, run, tokens)
    rescue = latest_rescue(paths.wrapped)
    if unwrapped := not rescue and rescue_from_unwrap(paths):
        again = as_last_time(paths, "condor_submit_dag")
        rescue = unwrapped
        status.warnings.append(f"It is unwrapped. Plain DAGMan goes on with it at: {again}")
    elif not (rescue or status.is_plain or dagman.is_alive) and rescue_written(paths.wrapped):
        status.is_discarded = True
        status.warnings.append(
            "Its rescue file is gone, so its finished nodes no longer count:"
            " crabwrap submit starts over."
        )
    is_current = not dagman.is_alive and dagman.has_written(rescue)
    _read_dagmans_word(status, run, tokens, rescue, is_current)
    _note_blocked(status)
    if not (is_current or dagman.exit_code):  # else only the rescue file can say that one is done
        _pass_noops(status)
    status.is_halted = is_halted(paths, dagman) and status.state != "succeeded"
    has_failed = any(node.state == "failed" for node in nodes.values())
    if dagman.exit_code and not (has_failed or status.is_halted or unwrapped):
        said = said_last(f"{paths.wrapped}.dagman.out", "ERROR: ").partition("\n")[0]
        if not said.startswith("the following"):  # else a person has marked those as done since
            status.warnings.append(f"DAGMan exited {dagman.exit_code} with no failed node. {said}")


def _note_blocked(status: Status) -> None:
    """While DAGMan runs, the nodes below a parked one may yet have their turn in this run."""
    nodes = status.nodes.values()
    failed = [node.name for node in nodes if node.state == "failed"]
    stopped = [node.name for node in nodes if node.state == "parked"]
    for above, is_futile in ((failed, True), (stopped, not status.dagman.is_alive)):
        for name in status.graph.below(above) & status.nodes.keys():
            node = status.nodes[name]
            if node.state == "pending":
                node.state, node.is_blocked = "futile" if is_futile else "pending", True


def graph_of(paths: Paths) -> Graph:
    stored = paths.folder.read(paths.folder.graph_file, mend=False)
    if stored:
        moved = load_wrapping(paths.folder).moved
        subdags = {name: moved(paths.folder, path) for name, path in stored["subdags"].items()}
        return Graph(stored["names"], stored["edges"], stored["plain"], subdags)
    if not os.path.isfile(paths.source):
        return Graph()
    dag = read_nodes(paths, load_wrapping(paths.folder).directory or os.path.dirname(paths.source))
    hooked = {node.name for node in dag.nodes if has_state(paths.folder, node.name)}
    return Graph.of(dag, hooked, {})


def _read_states(status: Status, run: DagRun, damaged: list[str]) -> dict[str, str]:
    """Returns the token of each attempt that is under way."""
    dagman, tokens, now = status.dagman, {}, time.time()
    # A new DAGMan starts the failed nodes again, though none of its hooks may have run yet.
    is_restarting = dagman.is_alive and dagman.cluster != run.cluster and not run.chosen
    renewals = run.renewals + is_restarting if dagman.is_alive else 0
    knowledge, awaited = status.knowledge, set()
    for node in all_nodes(status.paths.folder, damaged):
        shown = status.nodes.get(node.name)
        if shown is None and status.graph.names:
            continue  # no longer in the DAG
        shown = status.nodes[node.name] = shown or NodeStatus(node.name)
        shown.reason = node.reason
        if status.usage:
            for attempt in node.attempts:
                status.usage.note("", attempt.outcome, attempt.decision)
        if node.pending:
            tokens[node.name] = node.pending.token
        elif node.state == "ready" or node.state == "waiting":
            awaited.add(door.doubt_key(node))
            shown.resubmitted = bool(node.entries and not node.last_attempt)
            if dagman.cluster == run.cluster and node.awaits_run_after(run.number):
                shown.for_next_run, shown.reason = True, "Resubmitted, for the next run."
            elif wait := node.wait(status.policy, now):
                shown.state, shown.reason, shown.not_before = (
                    "waiting",
                    wait.reason,
                    wait.not_before,
                )
            elif held := why_held(status, node):
                shown.state, (shown.reason, shown.pause) = "waiting", held
        elif node.state != "started" and not node.is_renewed_by(renewals):
            shown.state = node.state
        if len(node.entries) > 1 or not node.last_attempt or node.last_attempt.decision.cause:
            _note_failures(status, shown, node)  # most nodes have nothing but one success
    # The store keeps a doubt after its last node has gone on or failed.
    knowledge.doubts = {key: doubt for key, doubt in knowledge.doubts.items() if key in awaited}
    return tokens


def _note_failures(status: Status, shown: NodeStatus, node: Node) -> None:
    history = node.history
    shown.retries, shown.resubmits = history.retries, history.resubmits
    if node.pending:
        shown.avoids = what_it_avoids(status, node)
    for attempt in node.attempts:
        findings, site = attempt.outcome.findings, attempt.outcome.site
        if attempt.decision.cause:
            shown.failed_at = (*shown.failed_at, attempt.outcome.host, site)
        if isinstance(findings.get("bad_file"), str):
            facts = status.bad_files.setdefault(findings["bad_file"], {"kind": None, "sites": []})
            if facts["kind"] in (None, "suspicious"):
                facts["kind"] = findings.get("bad_file_kind")
            if site and site not in facts["sites"]:
                facts["sites"].append(site)
    last = node.last_attempt
    if last and (cause := last.decision.cause) and node.state != "succeeded":
        outcome = last.outcome.replace(cause=cause)
        missing = what_is_missing(outcome)
        amount = next((getattr(outcome, f) for name, f, _ in RESOURCES if name == cause), None)
        largest = outcome.learned.get("largest")
        shown.failure = Failure(
            cause,
            last.decision.code or outcome.signal or outcome.pre_code or outcome.post_code,
            f"the {missing} is missing" if missing else failure_line(outcome),
            amount,
            is_most=bool(amount and largest and largest <= amount),
            worth_asking=worth_asking(status.policy, history, last.outcome, last.decision),
        )


def _note_hold(status: Status, node: NodeStatus, job: Job) -> None:
    node.job, node.reason = job, job.hold_reason or ""
    outcome = outcome_of(node.name, job, status.policy)
    cause = cause_of(outcome)
    for request in (MEMORY, DISK):
        name = request.resource
        asked, used = getattr(outcome, f"{name}_mb"), getattr(outcome, f"{name}_used_mb")
        if asked and cause == name:
            had = max(max(asked, used or 0) / request.unit, evaluated(job.slot.get(name, "")) or 0)
            node.more_to_release = request.attribute, round_up(2 * had)


def _read_log(status: Status, run: DagRun, tokens: dict[str, str]) -> None:
    plain, is_alive = status.graph.plain, status.dagman.is_alive
    log = (run.cluster == status.dagman.cluster and run.log) or f"{status.paths.wrapped}.nodes.log"
    if not ((tokens or plain) and os.path.exists(log)):
        return
    short: list[str] = []  # of one of their several jobs
    for name, submissions in jobs_by_node(log, {*tokens, *plain}).items():
        node, jobs = status.nodes[name], submissions[-1]
        if not jobs or (
            name in tokens and jobs[0].notes.get("token", tokens[name]) != tokens[name]
        ):
            continue
        live = {job.status: job for job in jobs if not job.is_over}
        judged = next((job.judged for job in jobs if job.judged is not None), None)
        if live and is_alive:
            node.state = "held" if "held" in live else "running" if "running" in live else "idle"
            if any((job.remove_reason or "").startswith("crabwrap ") for job in jobs):
                node.reason = "A job that left the queue runs again once its others have ended."
                short.append(name)
            if "held" in live:
                _note_hold(status, node, live["held"])
            elif node.state == "idle" and name in tokens:
                if time.time() > (jobs[0].submitted or 0) + status.policy.pool.patience * 1.5 + 300:
                    node.avoids = ""  # that has lapsed
                node.pause = pause_in_queue(status, jobs[0].notes.get("work", ""))
                node.reason = pause_in_words(node.pause) if node.pause else node.reason
        elif name in tokens:
            if is_alive:  # until its POST has spoken
                node.state = "failed" if judged == 2 else "running"
        elif not live:
            _, retries, has_post = plain[name]
            if judged == 0 or (not has_post and all(job.exit_code == 0 for job in jobs)):
                node.state = "succeeded"
            elif is_alive and has_post and judged is None:
                node.state = "running"
            elif len(submissions) > (retries or 0):
                node.state = "failed"
            node.retries = len(submissions) - 1
    if short:
        status.warnings.append(
            f"{some(short)}: a job was taken off hold. Its retry waits until the others have ended."
        )


def _read_dagmans_word(
    status: Status, run: DagRun, tokens: dict[str, str], rescue: str | None, is_current: bool
) -> None:
    """For the nodes whose state cannot tell: those with no hooks, or whose hooks gave up."""
    dagman = status.dagman
    done, failed = read_rescue(rescue)
    done.update(name for name, (kind, *_) in status.graph.plain.items() if kind == "DONE")
    has_final = any(kind == "FINAL" for kind, *_ in status.graph.plain.values())
    if not is_current:
        failed = set()
        if dagman.state == "exited" and (dagman.exit_code or has_final):
            said = said_last(run.out or f"{status.paths.wrapped}.dagman.out", "STARTING UP")
            listed = said.partition("ERROR: the following")[2].split("Node Name: ")[1:]
            failed = {text.partition("\n")[0].strip() for text in listed}
        # An ABORT-DAG-ON with RETURN 0 also exits 0, with nodes that never ran.
        if (
            dagman.exit_code == 0
            and not (failed or status.may_have_grown or rescue_written(status.paths.wrapped))
            and not any(node.state == "failed" for node in status.nodes.values())
        ):
            done.update(status.graph.plain)
    elif rescue and dagman.state == "exited" and is_edited(rescue):
        for name, node in status.nodes.items():
            if node.state == "succeeded" and name not in done:
                node.state, node.reason = "pending", "Its DONE line is gone from the rescue file."
    for name in done & status.nodes.keys():
        status.nodes[name].state = "succeeded"
    for name in failed & status.nodes.keys():
        node = status.nodes[name]
        if node.state == "pending" and not node.resubmitted:
            node.state = "failed"
    for name, node in status.nodes.items():
        if node.state == "failed" and (name in tokens or not node.failure):
            hint = "see dagman.out"
            if name in tokens and dagman.state == "removed":
                hint = "it was removed before the attempt was settled"
            elif name not in status.graph.plain and os.path.exists(status.paths.folder.hooks_log):
                hint = "its hooks gave up: see hooks.log"
            node.reason, node.failure = run.stale or f"DAGMan says that it failed; {hint}.", None


def _pass_noops(status: Status) -> None:
    """The event log does not name a NOOP node, so it counts as done when its parents are."""
    plain = status.graph.plain
    noops = [
        name for name in plain if plain[name][0] == "NOOP" and status.nodes[name].state == "pending"
    ]
    if noops and status.dagman.state != "none":
        unfinished = {name for name, node in status.nodes.items() if node.state != "succeeded"}
        for name in set(noops) - status.graph.below(unfinished - set(noops)):
            status.nodes[name].state = "succeeded"


def _troubles(status: Status, damaged: list[str]) -> Iterator[str]:
    folder = status.paths.folder
    pushed = load_pushed(folder)
    if pushed and pushed.error and status.dagman.is_alive:
        yield pushed.error
    if damaged:
        yield f"Damaged state, which the node's next hook will set aside: {some(damaged)}"
    aside = sorted(os.listdir(folder.damaged)) if os.path.isdir(folder.damaged) else []
    if aside:
        files = counted(len(aside), "damaged state file")
        yield f"{files} set aside in {folder.damaged}: {some(aside)}"
    spares = {
        name
        for place in ("/tmp", "/dev/shm")
        if os.path.isdir(place)
        for name in os.listdir(place)
        if name.endswith(".trouble")
    }
    marked = {name for name in os.listdir(folder.nodes) if name.endswith(".trouble")} | spares
    troubled = [
        name
        for name in (status.nodes if marked else ())
        if not marked.isdisjoint(map(os.path.basename, folder.trouble_markers(name)))
    ]
    if troubled:
        said = said_last(folder.hooks_log, "because its hook failed: ").partition("\n")[0]
        yield f"The hooks of {some(troubled)} cannot finish: {said or 'is the disk full?'}"
        for name in troubled:
            if status.nodes[name].state in ("pending", "running") and status.dagman.is_alive:
                node = status.nodes[name]
                node.state, node.reason = "waiting", "Its hook cannot finish."
                node.is_in_trouble = True
