"""POST's reading of what the runner sent back. All of it came from a worker, and is checked.

A failure's files are unpacked and verified, then the account of them is written, and only then
is anything cleared away: so a POST that is killed at any point gives the same answer next time.
"""

from __future__ import annotations

import os

from crabwrap.core.causes import CAUSES, OUTPUT_HOLD, cause_of
from crabwrap.core.text import digest, some
from crabwrap.store.checkpoints import CheckpointStore
from crabwrap.worker import bundle
from crabwrap.worker.files import CHUNK, Fault, is_folder, read_object, remove, write_object
from crabwrap.worker.manifest import is_number
from crabwrap.worker.settings import CRAB_CODES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from crabwrap.attempt.runner.job import RunnerJob
    from crabwrap.condor.job import Job
    from crabwrap.core.outcome import Outcome

_CAUSES = [cause for cause, traits in CAUSES.items() if traits.from_runner]
_LARGEST_ACCOUNT = 8 * bundle.LARGEST_REPORT
_ATTEMPTS_KEPT = 5


class Work:
    """The node's own folder, where its checkpoints and its attempts' evidence stay."""

    def __init__(self, job: RunnerJob) -> None:
        self.folder = f"{os.path.abspath(job.state_dir)}/work/{job.key}"
        self.store: CheckpointStore | None = None
        self._job, self._shared_file = job, f"{self.folder}/shared.json"

    def begin(self) -> None:
        """In PRE. The shared place is noted, so that POST finds it after an edit of the policy."""
        job = self._job
        os.makedirs(self.folder, exist_ok=True)
        self._tidy()
        if not job.policy.checkpoints.enabled:
            return
        directory = job.policy.checkpoints.directory
        if directory:
            directory = os.path.abspath(os.path.join(job.directory, os.path.expanduser(directory)))
            # A name of its own keeps apart two DAGs with like nodes, and a run from a `-force`.
            if os.path.dirname(self._shared_root() or "") != directory:
                name = f"{job.key}.{digest(self.folder + job.token, 12)}"
                write_object(
                    self._shared_file,
                    {"root": os.path.join(directory, name), "home": os.path.realpath(self.folder)},
                )
        else:
            remove(self._shared_file)
        self.find_store()

    def find_store(self) -> CheckpointStore:
        shared = self._shared_root()
        self.store = CheckpointStore(shared or f"{self.folder}/checkpoints", shared=bool(shared))
        return self.store

    def _shared_root(self) -> str | None:
        try:
            noted = read_object(self._shared_file, CHUNK)
        except (Fault, FileNotFoundError):
            return None
        root, home = str(noted.get("root")), str(noted.get("home", self.folder))
        if os.path.isdir(home) and not os.path.samefile(home, self.folder):
            return None  # the DAG was copied, and these checkpoints are the original's
        # This folder is removed in the end, so it has to be one that we named.
        name, _, mark = os.path.basename(root).rpartition(".")
        return root if name == self._job.key and len(mark) == 12 else None

    def _tidy(self) -> None:
        entries = list(os.scandir(self.folder))
        evidence = [entry for entry in entries if entry.name.startswith("attempt.")]
        evidence.sort(key=lambda entry: -entry.stat(follow_symlinks=False).st_mtime)
        unread = [entry for entry in entries if entry.name.startswith("returned.")]
        attempts = [entry.name.rpartition(".")[0] for entry in evidence]  # less the job's number
        recent = list(dict.fromkeys(attempts))[:_ATTEMPTS_KEPT]
        old = [entry for entry, attempt in zip(evidence, attempts) if attempt not in recent]
        for entry in unread + old:
            remove(entry.path)

    def bundle(self, cluster: object, proc: object) -> str:
        if self._job.is_renumbered:
            cluster = proc = 0
        return f"{self.folder}/returned.{self._job.token}.{cluster}.{proc}"

    def evidence(self, ended: Job) -> str:
        return f"{self.folder}/attempt.{self._job.token}.{ended.cluster}.{ended.proc}"


def read_back(
    job: RunnerJob, ended: Job, outcome: Outcome
) -> tuple[Outcome, dict[str, Any], str | None]:
    """The outcome with the runner's facts, the job report, and the folder of any dumps."""
    work = Work(job)
    if not is_folder(work.folder):
        return outcome, {}, None
    store, evidence = work.find_store(), work.evidence(ended)
    returned = work.bundle(ended.cluster, ended.proc)
    account = _saved_account(evidence)
    if account is None:
        report, trouble = _report_in(returned)
        told = _with_report(outcome, report)
        if cause_of(told, job.policy.report.required) is None:
            # The small bundle stays, for a POST that runs again.
            notes = _checkpoint_notes(report)
            findings = {**told.findings, "checkpoints": notes} if notes else told.findings
            return told.replace(findings=findings), report, None
        account = _take_in(job, store, ended.proc, returned, evidence, report, trouble)
        write_object(f"{evidence}/account.json", account)
    report = _table(account, "report")
    store.forget(ended.proc, _listed(account, "damaged"))
    store.prune(ended.proc, job.policy.checkpoints.keep)
    remove(f"{evidence}/checkpoints")
    remove(returned)

    outcome = _with_report(outcome, report)
    findings = {**outcome.findings, **_table(account, "findings")}
    for name in ("dumps", "probes"):
        if is_folder(f"{evidence}/{name}"):
            findings[name] = f"{evidence}/{name}"
    dumps = f"{evidence}/dumps" if is_folder(f"{evidence}/dumps") else None
    checkpointed = account.get("checkpointed") is True or None
    return outcome.replace(findings=findings, checkpointed=checkpointed), report, dumps


def clear_checkpoints(job: RunnerJob) -> None:
    """Only once all of the node's jobs have succeeded, since a retry may run every one again."""
    work = Work(job)
    if is_folder(work.folder):
        work.find_store().clear()


def _saved_account(evidence: str) -> dict[str, Any] | None:
    try:
        if is_folder(evidence):
            return read_object(f"{evidence}/account.json", _LARGEST_ACCOUNT)
    except (Fault, FileNotFoundError):
        pass
    return None


def _report_in(returned: str) -> tuple[dict[str, Any], str | None]:
    try:
        if os.path.lexists(returned) and os.lstat(returned).st_size:
            return bundle.read_report(returned), None
    except Fault as error:
        return {}, str(error)
    return {}, None  # the job was held or removed, or its host had no Python


def _take_in(
    job: RunnerJob,
    store: CheckpointStore,
    proc: int,
    returned: str,
    evidence: str,
    report: dict[str, Any],
    trouble: str | None,
) -> dict[str, Any]:
    remove(evidence)
    try:
        if report:
            bundle.unpack(returned, evidence)
    except Fault as error:
        trouble = str(error)
        remove(evidence)
    os.makedirs(evidence, exist_ok=True)

    store.forget(proc, _listed(_checkpoints_in(report), "unusable"), spare=job.token)
    damaged = {} if store.shared else store.admit(proc, f"{evidence}/checkpoints")
    newest, in_store = store.inspect(proc)
    checkpointed = bool(newest and store.made_by(proc, newest, job.token))
    if store.shared and not os.path.lexists(store.root):  # only the workers mount it
        checkpointed = bool(_listed(_checkpoints_in(report), "new"))

    notes = _checkpoint_notes(report)
    notes += [
        f"skipped damaged checkpoint {n}: {why}" for n, why in {**damaged, **in_store}.items()
    ]
    if newest:
        notes.append(f"checkpoint {newest} is the newest that counts")
    findings = {
        "checkpoints": notes,
        "runner": trouble and f"what the job sent back was not used: {trouble}",
    }
    return {
        "report": report,
        "findings": {name: value for name, value in findings.items() if value},
        "damaged": list(in_store),
        "checkpointed": checkpointed,
    }


def _checkpoints_in(report: dict[str, Any]) -> dict[str, Any]:
    return _table(_table(report, "runner"), "checkpoints")


def _checkpoint_notes(report: dict[str, Any]) -> list[str]:
    told = _checkpoints_in(report)
    resumed = (
        [f"resumed from checkpoint {told['restart']}"] if is_number(told.get("restart")) else []
    )
    return resumed + _listed(told, "notes")


def _with_report(outcome: Outcome, report: dict[str, Any]) -> Outcome:
    """A report can add to a failure, and never takes one away."""
    facts = _table(report, "runner")
    held_for_output = outcome.hold_code == OUTPUT_HOLD
    ran_to_its_end = outcome.hold_code is None and outcome.remove_reason is None
    held_on_exit = outcome.exit_code is not None or outcome.signal is not None
    if not facts or not (ran_to_its_end or held_for_output or held_on_exit):
        return outcome  # a report, if any, is of an earlier run of this job
    changes: dict[str, Any] = {}
    for field, name in (("memory_used_mb", "memory_peak_mb"), ("disk_used_mb", "disk_peak_mb")):
        peak = facts.get(name)
        if isinstance(peak, (int, float)) and 0 < peak < 1e12:
            changes[field] = max(peak, getattr(outcome, field) or 0)
    cause, code, message = facts.get("cause"), facts.get("own_code"), facts.get("message")
    if cause in _CAUSES:
        changes["cause"] = cause
        code = CRAB_CODES.get(cause, code)
    if type(code) is int and abs(code) < 2**31:
        changes["report_code"] = code or outcome.report_code or 0
        message = message or (code and report.get("exitMsg"))
    if message and isinstance(message, str):
        changes["message"] = message[:2000]
    tails = [facts.get("stdout_tail"), facts.get("stderr_tail")]
    log = "\n".join(tail[-8192:].rstrip("\n") for tail in tails if tail and isinstance(tail, str))
    if log and not outcome.log and report.get("exitCode"):
        changes.update(log=log, log_note=None)
    return outcome.replace(findings={**outcome.findings, **_findings_in(facts)}, **changes)


def _findings_in(facts: dict[str, Any]) -> dict[str, str]:
    findings = {}
    missing = _listed(facts, "missing_outputs")
    if missing:
        findings["missing_outputs"] = f"never written: {some(missing, 5)}"
    for when in ("before", "after"):
        error = _table(_table(facts, "probes"), when).get("error")
        if error and isinstance(error, str):
            findings[f"probes_{when}"] = error[:500]
    survivors = facts.get("survivors")
    if survivors and type(survivors) is int:
        findings["survivors"] = f"{survivors} of its processes outlived SIGKILL"
    return findings


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    value = parent.get(key)
    return value if isinstance(value, dict) else {}


def _listed(parent: dict[str, Any], key: str) -> list[str]:
    value = parent.get(key)
    return [v[:500] for v in value[:100] if isinstance(v, str)] if isinstance(value, list) else []
