"""The watcher: looks at a DAG whenever that changes, sets its counts, and sends its notices.

It is a process apart from the hooks, so that nothing it waits for can delay a node. A DAG has one
at a time, which holds the lock "watcher". Nobody has to keep it alive:

- Where the policy has [notify], it is a job in the queue (see job.py), and stays to the run's end.
- Otherwise, or while that job does not run, a hook starts it (see hooks/summon.py). For the counts
  alone, it ends once they are set, so that no process sleeps while a node waits.
"""

from __future__ import annotations

import math
import os
import time
from dataclasses import dataclass, field

from crabwrap.analysis.status import status_of
from crabwrap.core.errors import CrabwrapError
from crabwrap.notify import job
from crabwrap.notify.counts import Counts, counts_by_dagman, set_counts
from crabwrap.notify.sending import Outbox
from crabwrap.store.counted import last_counted, newest_ns, note_counted
from crabwrap.store.files import stamp
from crabwrap.store.paths import Paths

_TICK_S = 1
_LINGER_S = 30
# On a shared access point it gets this share of a core, however busy the DAG. It can save up a
# little, so that it is prompt where little happens.
_SHARE, _MOST_SAVED_S = 0.01, 2
_LONGEST_REST_S = 600  # for one look, so that even the largest DAG is heard from
_LEAST_COST_S = 0.05  # of a look, which bounds our edits of the queue as well
_ASK_FIRST_S, _ASK_EVERY_S = 10, 180  # whether DAGMan is there, why jobs idle, who waits for us


@dataclass
class Watcher:
    paths: Paths
    dagman: int | None = None  # whose job it is; None if a hook has started it
    _family: list[Paths] = field(default_factory=list)
    _seen: object = None  # how its files stood at the last look
    _counts: dict[int, Counts] = field(default_factory=dict)  # as the schedd has them
    _outbox: Outbox | None = None  # None if the policy has no [notify]
    _next_notice: float = math.inf
    _next_ask: float = math.inf
    _rested: float = 0  # when the share has paid for all looks so far
    _refusals: int = 0
    _has_died: bool = False  # DAGMan, which only the schedd can tell

    def run(self) -> bool:
        """Returns whether it has only made way, and is to run again."""
        self._family, log = [self.paths, *self.paths.inner()], None
        started = time.time()
        may_stay = started + _ASK_FIRST_S
        # Where the counts change often, staying costs less than starting again and again.
        earliest_end = started + _LINGER_S * (started < last_counted(self.paths.folder) + _LINGER_S)
        while os.path.isdir(self.paths.folder.nodes) and not self._is_relieved():
            now, last_log, log = time.time(), log, stamp(f"{self.paths.wrapped}.dagman.log")
            is_rested = now >= self._rested - _MOST_SAVED_S / _SHARE
            has_news, ask = list(map(stamp, self._files())) != self._seen, now >= self._next_ask
            if last_log and is_rested and now > earliest_end and not self._is_needed(has_news):
                break
            if log != last_log or (is_rested and (has_news or ask or now >= self._next_notice)):
                if not self._look(ask):
                    break
            elif self._outbox and now >= self._next_notice:
                self._next_notice = self._outbox.send_due()
            if self.dagman and now >= may_stay:
                if job.is_in_the_way(started):
                    return True
                may_stay = now + _gap_s(now - started)
            time.sleep(_TICK_S)
        return False

    def _is_needed(self, has_news: bool) -> bool:
        has_plans = min(self._next_ask, self._next_notice) < math.inf
        return has_plans or (has_news and bool(self._outbox or self._has_counts))

    @property
    def _has_counts(self) -> bool:
        return any(map(any, self._counts.values()))

    def _look(self, ask: bool) -> bool:
        """Returns False once the run has ended, and its notices are sent or given up."""
        began, files = _cpu_seconds(), self._files()
        as_of_ns, self._seen = newest_ns(files), list(map(stamp, files))
        status = status_of(self.paths, ask or self._has_died)
        dagman, now, notifies = status.dagman, time.time(), status.policy.notify.channels
        self._has_died = dagman.state == "died"
        if self.dagman and dagman.cluster != self.dagman:
            return False
        counts = counts_by_dagman(status)
        self._set(counts, again=ask)
        if counts and counts == self._counts:
            note_counted(self.paths.folder, as_of_ns, self._has_counts)
        if not (dagman.is_alive and dagman.cluster and (notifies or counts != self._counts)):
            self._next_ask = math.inf
        elif ask or self._next_ask == math.inf:
            self._next_ask = now + _gap_s(now - dagman.submitted if ask else 0)
            if notifies and not self.dagman:
                job.submit_once(self.paths, dagman.cluster)
        self._outbox = Outbox.after(status, ask) if notifies else None
        self._next_notice = self._outbox.send_due() if self._outbox else math.inf
        cost = max(_cpu_seconds() - began, _LEAST_COST_S)
        self._rested = max(self._rested, now) + min(cost / _SHARE, _LONGEST_REST_S)
        return not dagman.has_ended or self._next_notice < math.inf

    def _set(self, counts: dict[int, Counts], again: bool) -> None:
        """`again` mends the zeros that a DAGMan sets when it restarts."""
        folder = self.paths.folder
        known, self._counts = self._counts, {}
        for dagman, its in counts.items():
            try:
                if its != known.get(dagman) or (again and any(its)):
                    set_counts(dagman, its)
                self._counts[dagman] = its
            except CrabwrapError as error:
                self._refusals += 1
                if self._refusals == 2:  # one alone may mean that DAGMan has just ended
                    folder.log(f"The counts in the ad of job {dagman} may be out of date: {error}")

    def _files(self) -> list[str]:
        return [
            path
            for each in self._family
            for path in (
                each.folder.nodes,
                each.folder.learned_include,
                each.folder.policy_file,
                f"{each.wrapped}.nodes.log",
                f"{each.wrapped}.dagman.log",
            )
        ]

    def _is_relieved(self) -> bool:
        """By the watcher's job, which takes this lock and then waits for ours."""
        try:
            with self.paths.folder.lock("watcher's job", wait=False):
                return False
        except BlockingIOError:
            return not self.dagman


def _gap_s(age_s: float) -> float:
    """Between questions to the schedd. Mistakes, as in a job's requirements, mostly show early."""
    return min(max(age_s / 4, _ASK_FIRST_S), _ASK_EVERY_S)


def _cpu_seconds() -> float:
    """With those of the programs that it has run."""
    return sum(os.times()[:4])
