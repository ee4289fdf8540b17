"""Gathers what the report shows, in one pass over each source.

A DAG's `status` says where its nodes stand. The attempts say what that has cost.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from crabwrap.analysis.cost import Cost, Run, earlier_runs, last_run
from crabwrap.analysis.report.hours import Hours, kept_jobs, runs_of
from crabwrap.analysis.report.subjects import Subject, labels_of
from crabwrap.analysis.report.troubles import Follower, Timeline, Trouble
from crabwrap.analysis.sources import Source
from crabwrap.analysis.sources.dag_log import clusters_of_several, read_clusters
from crabwrap.analysis.sources.entry import Entry, OtherJobs, Reading
from crabwrap.analysis.sources.jobs import recorded_outcome
from crabwrap.analysis.standing import Status
from crabwrap.analysis.usage import KindUsage, Usage
from crabwrap.condor.job import Job
from crabwrap.core.causes import cause_of
from crabwrap.core.decision import Decision
from crabwrap.core.outcome import Outcome, Resubmit
from crabwrap.core.policy import Policy
from crabwrap.store.pack import pack_file
from crabwrap.store.run import DagRun, load_run


@dataclass
class Report:
    subjects: Sequence[Subject]
    made: float
    attempts: int = 0
    failed_attempts: int = 0
    hours: Hours = field(default_factory=Hours)
    timeline: Timeline = field(default_factory=Timeline)
    troubles: dict[str, list[Trouble]] = field(default_factory=dict)  # by the subject's label
    kinds: Sequence[KindUsage] = ()
    # With several subjects: which of them first had each job, by its id, node and host.
    jobs: dict[tuple[str, str, str | None], str] = field(default_factory=dict)


def gather(subjects: Sequence[Subject], policy: Policy, now: float) -> Report:
    report, advised, unadvised = Report(subjects, now), Usage(policy), Usage(policy)
    for subject in subjects:
        reader = _Reader(report, subject, policy, advised, unadvised)
        for source in subject.sources:
            reader.read(source)
        report.troubles[subject.label] = reader.troubles()
    report.kinds = advised.kinds()
    for kind in (*report.kinds, *unadvised.kinds()):
        if kind.cost.runs:
            report.hours.kinds[kind.name].take(kind.cost)
    return report


class _Reader:
    """Adds one subject to a report.

    The advice rests on what `tune` reads, so the two agree. `unadvised` only sorts the other jobs
    into kinds.
    """

    def __init__(
        self, report: Report, subject: Subject, policy: Policy, advised: Usage, unadvised: Usage
    ) -> None:
        self._report, self._subject, self._policy = report, subject, policy
        self._advised, self._unadvised = advised, unadvised
        self._follower = Follower(report.timeline)
        statuses = list(subject.status.with_inner()) if subject.status else []
        self._statuses = {status.paths.folder.path: status for status in statuses}
        inner = [status.paths.source for status in statuses[1:]]
        self._inner = dict(zip(inner, labels_of(inner)))
        # Of the source that is being read.
        self._status: Status | None = None
        self._dag, self._others = "", OtherJobs()

    def read(self, source: Source) -> None:
        self._others, subject = OtherJobs(), self._subject
        self._status = self._statuses.get(source.folder.path) if source.folder else subject.status
        self._dag = self._label(self._status) if self._status else self._lost_label(source)
        if source.folder and self._status:
            self._read_wrapped(source, self._status, load_run(source.folder, mend=False))
        else:
            self._take(source.entries(self._policy, self._others), self._advised)
        # Only a live DAGMan shows that the log's last word on a job still holds.
        is_live = bool(self._status and self._status.dagman.is_alive)
        for job in self._others.unfinished:
            self._take_unfinished(job, is_live)

    def troubles(self) -> list[Trouble]:
        self._subject.nodes = self._follower.nodes
        if not self._subject.status:
            return self._follower.without_status()
        labelled = [(self._label(status), status) for status in self._statuses.values()]
        return self._follower.with_status(
            (dag, node) for dag, status in labelled for node in status.nodes.values()
        )

    def _label(self, status: Status) -> str:
        return self._inner.get(status.paths.source, "")

    def _lost_label(self, source: Source) -> str:
        """Of a source that `status` does not cover: a history, or a sub-DAG of an earlier run."""
        return "" if source is self._subject.sources[0] else source.label

    def _read_wrapped(self, source: Source, status: Status, run: DagRun) -> None:
        # The newest wrapped run's, even if plain DAGMan has run since.
        log = run.log or ("" if status.is_plain else f"{status.paths.wrapped}.nodes.log")
        reading = Reading(source.label, source.warn, self._policy, OtherJobs())
        if several := clusters_of_several(log):
            read_clusters(log, several.__contains__, reading)
            self._others.several = reading.others.several
        settled = self._take(source.entries(self._policy), self._advised)
        reading = Reading(source.label, source.warn, self._policy, self._others)
        rest = read_clusters(log, lambda cluster: cluster not in settled, reading)
        own = ((dag, line.replace(node=run.own_name(line.node)), was) for dag, line, was in rest)
        self._take(own, self._unadvised)
        # `clean` removes a log only if the state has all that is in it.
        runs_logged = int(os.path.isfile(log) or os.path.exists(pack_file(status.paths.folder)))
        self._subject.is_log_partial |= run.number > runs_logged

    def _take(self, entries: Iterable[Entry], usage: Usage) -> set[int]:
        """Returns the attempts' clusters."""
        clusters, kept = set(), None
        for dag, line, decision in entries:
            if kept is None:  # a source has filled in `others` by its first entry
                kept = kept_jobs(self._others.several)
            if isinstance(line, Resubmit):
                self._follower.resubmitted(dag or self._dag, line)
                continue
            cluster = (line.job_id or "").partition(".")[0]
            number = int(cluster) if cluster.isdecimal() and len(cluster) < 20 else 0
            clusters.add(number)
            self._take_attempt(dag or self._dag, line, decision, number, usage, kept)
        return clusters

    def _take_attempt(
        self,
        dag: str,
        outcome: Outcome,
        decision: Decision | None,
        cluster: int,
        usage: Usage,
        kept: set[str | None],
    ) -> None:
        cause, role = decision.cause if decision else cause_of(outcome), self._role(outcome.node)
        if role == "SUBDAG":  # its job is a DAGMan, which holds no slot
            return
        outcome, report, label = self._named(outcome), self._report, self._subject.label
        kind = self._kind_cost(dag, outcome, decision, usage)
        if outcome.job_id and len(report.subjects) > 1:
            job = outcome.job_id, outcome.node, outcome.host
            report.hours.repeated += report.jobs.setdefault(job, label) != label
        is_removed = self._status and self._status.dagman.state == "removed"
        if role == "SERVICE" and cause == "removed" and not is_removed:
            cause = None  # DAGMan ends a service so, when the other nodes are done
        runs = list(runs_of(outcome, cause, self._others.several.pop(cluster, ()), kept))
        if cluster in self._others.in_schedd and not decision:
            runs = []
        for run in runs:
            report.hours.add(run, kind, self._subject.cost)
        report.attempts += 1
        report.failed_attempts += bool(cause)
        report.hours.unmeasured += outcome.wall_s is None
        lost = sum(run.core_seconds for run in runs if run.is_wasted)
        self._follower.attempted(dag, outcome, decision, cause, lost)

    def _take_unfinished(self, job: Job, is_live: bool) -> None:
        """A job that is still in the queue, or has ended before the others of its node."""
        outcome, hours = recorded_outcome(job, self._policy), self._report.hours
        if self._role(outcome.node) == "SUBDAG" or job.cluster in self._others.in_schedd:
            return
        self._subject.unfinished_jobs += not job.is_over
        runs = list(earlier_runs(outcome))
        if job.status == "running":
            hours.running_jobs += is_live
            so_far = max(self._report.made - (job.started or self._report.made), 0)
            hours.running += so_far * (outcome.cpus or 1) * is_live
        elif job.is_over:
            runs.append(last_run(outcome))
        elif job.wall_s is not None:
            is_wasted = not (job.stop and job.stop.checkpointed)
            why = "held" if job.status == "held" else "evicted"
            runs.append(Run(*last_run(outcome)[:3], why if is_wasted else None, is_wasted, False))
        if runs:
            kind = self._kind_cost(self._dag, self._named(outcome), None, self._unadvised)
            for run in runs:
                hours.add(run, kind, self._subject.cost)

    def _named(self, outcome: Outcome) -> Outcome:
        """With its kind's name."""
        if self._status and outcome.work and not outcome.work_name:
            return outcome.replace(work_name=self._status.kind_name(outcome.work))
        return outcome

    def _kind_cost(
        self, dag: str, outcome: Outcome, decision: Decision | None, usage: Usage
    ) -> Cost:
        dag = f"{self._subject.label}:{dag}"
        # The advice leaves out an attempt that failed on a request that we had lowered.
        kind = usage.note(dag, outcome, decision)
        kind = kind or self._unadvised.note(dag, outcome.replace(lowerable=()), decision)
        return kind.cost if kind else Cost()

    def _role(self, node: str) -> str:
        """The keyword of a node that has no hooks."""
        plain = self._status.graph.plain if self._status else {}
        return str(plain[node][0]) if node in plain else ""
