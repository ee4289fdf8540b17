"""PRE's and POST's part for a node of several jobs. core/finished.py has the rules."""

from __future__ import annotations

import os
import re

from crabwrap.condor import siblings
from crabwrap.core import finished
from crabwrap.core.causes import cause_of
from crabwrap.core.outcome import Outcome
from crabwrap.core.text import digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crabwrap.attempt.context import Context
    from crabwrap.condor.additions import Additions
    from crabwrap.condor.job import Job
    from crabwrap.condor.submit import Description
    from crabwrap.core.node import Node, Pending
    from crabwrap.core.outcome import Finished

_MOST_FILES = 200
# What a person edits to mend a hold: where and how long a job runs, and not what it does.
_OF_THE_PLACE = (
    r"request_?(memory|disk)$|requirements$|rank$|priority$|periodic_|allowed_"
    r"|my\.(request(memory|disk)|maxruntime|jobflavour|jobdurationcategory|desired_sites)$"
)


def prepare_jobs(
    context: Context, node: Node, description: Description, pending: Pending, additions: Additions
) -> list[str]:
    """The lines that skip the finished jobs. Notes in `pending` what POST has to know."""
    post = context.spec.post
    words = {word.upper() for word in post.command} if post else set()
    why = siblings.obstacle(description, bool(words & {"$JOBID", "$CLUSTERID"}))
    if why:
        pending.several = {"why_all": why}
        return []
    basis = _basis(context, description)
    additions.item_note = siblings.item_note(description)
    pending.several = _still_finished(context, node, basis) or {"basis": basis}
    if done := finished.numbers_in(pending.several.get("done")):
        return list(siblings.skipping(description, done))
    if finished.to_skip(node, context.run.number):
        context.folder.log(f"{node.name} runs all its jobs again, since its files have changed.")
    return []


def goes_on(context: Context, node: Node) -> bool:
    """Whether the attempt skips finished jobs, whose work the node's own PRE could undo."""
    description = context.describe_if_readable()
    return bool(description and _still_finished(context, node, _basis(context, description)))


def _still_finished(context: Context, node: Node, basis: str) -> Finished:
    found = finished.to_skip(node, context.run.number)
    is_there = os.path.exists(os.path.join(context.directory, found.get("output", "")))
    return found if is_there and found.get("basis") == basis else {}


def _basis(context: Context, description: Description) -> str:
    """A digest of the description, the node's own scripts, and the files that all its jobs get."""
    given = description.all_raw()
    keys = {key for key in given if not re.match(_OF_THE_PLACE, key)}
    keys |= description.macros_in(" ".join(given[key] for key in keys))
    values = [(key, given.get(key)) for key in sorted(keys)]
    spec = context.spec
    scripts = [list(script.command) for script in (spec.pre, spec.post) if script]
    inputs = (description.value("transfer_input_files") or "").split(",")[:_MOST_FILES]
    names = [name.strip(' "') for name in (*inputs, description.value("input", "stdin") or "")]
    paths = [os.path.join(description.initial_folder, name) for name in names]
    paths += [description.value("executable") or "", *(command[0] for command in scripts)]
    stamps = [_stamp(os.path.join(context.directory, path)) for path in paths]
    return digest(repr([values, description.tail.strip(), stamps, scripts]), 16)


def _stamp(path: str) -> tuple[int, int] | None:
    """None for a folder, which the jobs' own outputs may change."""
    if not os.path.isfile(path):
        return None
    found = os.stat(path)
    return found.st_size, found.st_mtime_ns


class Tally:
    """One attempt's jobs, as POST finds them."""

    def __init__(self, context: Context, pending: Pending, jobs: Sequence[Job]) -> None:
        self._context, self._planned = context, pending.several
        self._items = {job.proc: job.notes.get("item", "") for job in jobs}
        self._skipped = finished.numbers_in(self._planned.get("done"))
        self._is_sound = self._skipped.isdisjoint(self._items) or finished.were_rightly_skipped(
            self._planned, self._items
        )

    def is_skipped(self, job: Job) -> bool:
        return job.proc in self._skipped and job.exit_code == 0

    def of_skipped(self, jobs: Sequence[Job], returned: int | None) -> Outcome:
        """For an attempt that shows no others. Only DAGMan can say that there were none."""
        job = jobs[-1]
        outcome = Outcome(
            node=self._context.node, job_id=f"{job.cluster}.{job.proc}", time=job.time
        )
        if returned == 0:
            outcome.exit_code = 0
            outcome.report_code = 0 if self._context.policy.report.required else None
        else:
            outcome.cause = "lost"
        return outcome

    def completed(self, outcome: Outcome, ran: Sequence[tuple[Job, Outcome]]) -> Outcome:
        """The node's outcome, with what it should say of the other jobs."""
        required, earlier = self._context.policy.report.required, self._planned
        if not self._is_sound:
            said = "its queue statement now gives other items to jobs that were skipped as finished"
            lost = Outcome(node=outcome.node, job_id=outcome.job_id, cause="lost", message=said)
            outcome, earlier = lost.replace(time=outcome.time), {}
        elif not cause_of(outcome, required):
            return finished.with_use_of(earlier, outcome)
        good = [(job, its) for job, its in ran if not cause_of(its, required)]
        record = self._record([job for job, _ in good], outcome, earlier)
        if use := finished.largest_use((its for _, its in good), earlier):
            record["use"] = use
        return outcome.replace(finished_jobs=record)

    def _record(self, good: Sequence[Job], outcome: Outcome, earlier: Finished) -> Finished:
        done = {job.proc for job in good} | finished.numbers_in(earlier.get("done"))
        done &= self._items.keys()
        why = self._planned.get("why_all")
        if not why and self._context.spec.pre and not finished.stands_for_release(outcome):
            why = "its own PRE runs again"
        if why:
            return {"why_all": why} if done else {}
        record = finished.record_of(done, self._items, self._planned["basis"])
        if record and (output := earlier.get("output") or self._an_output(good)):
            record["output"] = output
        return record

    def _an_output(self, good: Sequence[Job]) -> str | None:
        """If this is gone by the next attempt, someone has cleared the results away."""
        for notes in (job.notes for job in good[:1]):
            path = os.path.join(notes.get("initialdir", ""), notes.get("output", ""))
            if os.path.isfile(os.path.join(self._context.directory, path)):
                return path
        return None
