"""PRE's and POST's part for a node of several jobs. core/finished.py has the rules."""

from __future__ import annotations

import os

from crabwrap.condor import siblings
from crabwrap.condor.work import keys_of_the_work
from crabwrap.core import finished
from crabwrap.core.causes import cause_of
from crabwrap.core.outcome import Outcome
from crabwrap.core.text import digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from crabwrap.attempt.context import Context
    from crabwrap.condor.additions import Additions
    from crabwrap.condor.job import Job
    from crabwrap.condor.submit import Description
    from crabwrap.core.node import Node, Pending
    from crabwrap.core.outcome import Finished

_MOST_FILES = 200
_MOST_JOBS = 50  # of the finished ones, whose own input files are watched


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
    inputs = found.get("inputs", ())
    if not (is_there and found.get("basis") == basis):
        return {}
    is_undisturbed = finished.is_undisturbed(node, context.run.number)
    if any("$" in path for path in inputs) and not is_undisturbed:
        return {}  # a name that only HTCondor can expand, and a person may have changed that file
    return found if found.get("stamps") == _stamps(context, inputs) else {}


def _basis(context: Context, description: Description) -> str:
    """A digest of the description, the node's own scripts, and the files that all its jobs get."""
    given = description.all_raw()
    values = [(key, given[key]) for key in sorted(keys_of_the_work(description, given))]
    spec = context.spec
    scripts = [list(script.command) for script in (spec.pre, spec.post) if script]
    paths = [*_inputs(description), *(command[0] for command in scripts)]
    paths.append(context.folder.undone_file)  # a node above may have run again
    stamps = [_stamp(os.path.join(context.directory, path)) for path in paths]
    return digest(repr([values, description.tail.strip(), stamps, scripts]), 16)


def _inputs(description: Description) -> list[str]:
    listed = (description.value("transfer_input_files") or "").split(",")[:_MOST_FILES]
    names = [name.strip(' "') for name in (*listed, description.value("input", "stdin") or "")]
    paths = [os.path.join(description.initial_folder, name) for name in names if name]
    return [*paths, description.value("executable") or ""]


def _stamp(path: str) -> tuple[int, int] | None:
    """None for a folder, which the jobs' own outputs may change."""
    if not os.path.isfile(path):
        return None
    found = os.stat(path)
    return found.st_size, found.st_mtime_ns


def _stamps(context: Context, paths: Sequence[str]) -> str:
    """For once all the jobs have ended. A folder then counts too, by the files that are in it."""
    found = []
    for path in (os.path.join(context.directory, path) for path in paths if path):
        names = sorted(os.listdir(path))[:_MOST_FILES] if os.path.isdir(path) else []
        found.append([_stamp(path), *(_stamp(os.path.join(path, name)) for name in names)])
    return digest(repr(found), 16)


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
            said = "it was skipped as finished, but its queue statement now gives it another item"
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
        if record:
            inputs = dict.fromkeys([*earlier.get("inputs", ()), *self._inputs_of(good)])
            record["inputs"] = list(inputs)[:_MOST_FILES]
            record["stamps"] = _stamps(self._context, record["inputs"])
        return record

    def _inputs_of(self, good: Sequence[Job]) -> Iterator[str]:
        """PRE cannot tell those whose names hold a job's number or item."""
        for job in good[:: len(good) // _MOST_JOBS + 1]:
            if description := self._context.describe_if_readable(job):
                for name, value in siblings.item_in(description, self._items[job.proc]).items():
                    description.append(name, value)
                yield from _inputs(description)

    def _an_output(self, good: Sequence[Job]) -> str | None:
        """If this is gone by the next attempt, someone has cleared the results away."""
        for notes in (job.notes for job in good[:1]):
            path = os.path.join(notes.get("initialdir", ""), notes.get("output", ""))
            if os.path.isfile(os.path.join(self._context.directory, path)):
                return path
        return None
