"""Whether a job can take the runner, and the submit lines that put it there."""

from __future__ import annotations

import json
import os
import re

from crabwrap.attempt.runner.returned import Work
from crabwrap.attempt.runner.zipapp import zipapp
from crabwrap.condor.requests import runtime_requests
from crabwrap.core.errors import CrabwrapError
from crabwrap.worker.files import BUNDLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from crabwrap.attempt.runner.job import RunnerJob
    from crabwrap.condor.submit import Description
    from crabwrap.core.policy import Policy

_INPUTS = ("transfer_input_files", "TransferInputFiles")
_OUTPUTS = ("transfer_output_files", "TransferOutputFiles")
_REMAPS = ("transfer_output_remaps", "TransferOutputRemaps")
_TRANSFER = ("should_transfer_files", "ShouldTransferFiles")
_CHANGED = ("executable", "transfer_executable", _INPUTS[0], _OUTPUTS[0], _REMAPS[0])
_MENTION = re.compile(rf"(\$\w*\()({'|'.join(_CHANGED)})\b", re.IGNORECASE)
_SET_DIRECTLY = ("Cmd", "TransferExecutable", "TransferInput", "TransferOutput", _REMAPS[1])


def obstacle(description: Description) -> str | None:
    """Why this job cannot take the runner, or None."""
    universe = (description.value("universe", "JobUniverse") or "vanilla").lower()
    executable = _executable(description)
    if universe not in ("vanilla", "container", "docker"):
        return f"it is in the {universe} universe"
    if not executable:
        return "it names no executable"
    if executable.startswith("$") or "://" in executable or re.search(r'[,"\\]', executable):
        return "its executable is not a plain path"
    if description.value("container_image", "docker_image"):
        if (description.value(*_TRANSFER) or "").lower() not in ("yes", "true"):
            return "it runs in a container without should_transfer_files = YES"
        if executable.startswith("/") and not description.value("transfer_executable"):
            return "its executable may be the container's own: set transfer_executable"
    return _overriding_key(description)


def _overriding_key(description: Description) -> str | None:
    for key in ("output_destination", "output_directory"):
        if description.value(key):
            return f"{key} would send the job report away"
    for attribute in _SET_DIRECTLY:
        if description.raw(f"MY.{attribute}"):
            return f"it sets +{attribute} itself"
    return None


def submit_lines(job: RunnerJob) -> list[str]:
    description, work = job.description, Work(job)
    for folder in (work.folder, os.path.abspath(job.directory)):
        if re.search(r'[,;"\\$\n]', folder):
            raise CrabwrapError(
                f"{folder}: HTCondor cannot transfer the runner's files from a path with any of"
                ' , ; " \\ $ in it. Rename the folder, or turn the runner off.'
            )
    work.begin()
    payload = _executable(description)
    is_sent = description.is_on("transfer_executable") is not False
    if is_sent:  # HTCondor looks for it where the job is submitted, and not in its initialdir
        payload = os.path.join(os.path.abspath(job.directory), payload)
    lines = [
        *_keep_meanings(description),
        f"executable = {zipapp(os.path.abspath(job.state_dir))}",
        "transfer_executable = true",
        f'MY.CrabwrapPayload = "{payload}"',
        f"MY.CrabwrapPayloadSent = {str(is_sent).lower()}",
        f"MY.CrabwrapCheckpoints = {str(job.policy.checkpoints.enabled).lower()}",
        f'MY.CrabwrapReturn = "{work.bundle("$(Cluster)", "$(Process)")}"',
        f'MY.CrabwrapRunner = "{json.dumps(_asked(job, work)).encode().hex()}"',
    ]
    report = job.policy.report.path
    if report and not re.search(r'["\\]', report):
        lines.append(f'MY.CrabwrapOwnReport = "{report}"')
    if (description.value(*_TRANSFER) or "").lower() not in ("no", "false"):
        lines += _transfers(description, work, payload if is_sent else None)
    return lines


def _own(description: Description, *keys: str) -> str:
    """The user's value. Where `queue` sets macros for each job, HTCondor has to expand them."""
    raw, value = description.raw(*keys) or "", description.value(*keys) or ""
    is_late = _queue_macros(description) and raw.count('"') == value.count('"')
    return (raw if is_late and not _MENTION.search(raw) else value).strip('" ')


def _queue_macros(description: Description) -> list[str]:
    found = re.match(r"(?is)\s*queue\s(.*?)\b(in|from|matching)\b", description.tail[:4000])
    return ["item", *re.findall(r"\w+", found[1].lower())] if found else []


def _executable(description: Description) -> str:
    """It starts with `$` only if nothing yet says whether the path is absolute."""
    text = _own(description, "executable")
    macro = re.match(r"\$\((\w+)", text)
    if macro and macro[1].lower() not in _queue_macros(description):
        return description.value("executable") or ""
    return text


def _keep_meanings(description: Description) -> Iterator[str]:
    """Macros expand late, so `output = $(executable).out` would follow our change."""
    names = re.findall(r"(?m)^\s*([+\w.]+)\s*@?=", description.head)
    for name in dict.fromkeys(["arguments", "input", "output", "error", "environment", *names]):
        raw = description.raw(name) or ""
        if name.lower() not in _CHANGED and _MENTION.search(raw):
            for _, key in _MENTION.findall(raw):
                yield f"crabwrap_own_{key} = {_own(description, key)}"
            yield f"{name} = " + _MENTION.sub(r"\1crabwrap_own_\2", raw)


def _transfers(description: Description, work: Work, payload: str | None) -> Iterator[str]:
    inputs = [_own(description, *_INPUTS), payload]
    if work.store and not work.store.shared:
        for proc in work.store.stocked():
            number = description.value("Process") if description.queue_line else proc
            yield f"crabwrap_restart_{number} = {work.store.place(proc)}"
        inputs.append("$(crabwrap_restart_$(Process):)")
    yield f"transfer_input_files = {', '.join(filter(None, inputs))}"
    # With no list, HTCondor returns every new file, and ours among them.
    if description.value(*_OUTPUTS):
        outputs = [BUNDLE, _own(description, *_OUTPUTS)]
        yield f"transfer_output_files = {', '.join(filter(None, outputs))}"
    remaps = [f"{BUNDLE} = {work.bundle('$(Cluster)', '$(Process)')}", _own(description, *_REMAPS)]
    yield f'transfer_output_remaps = "{"; ".join(filter(None, remaps))}"'
    # With success_exit_code, these are all that a failed job returns.
    failure_files = [BUNDLE, (description.value("MY.FailureFiles") or "").strip('"')]
    yield f'MY.FailureFiles = "{",".join(filter(None, failure_files))}"'


def runner_settings(policy: Policy, token: str) -> dict[str, Any]:
    """The policy's share of the worker's `Settings`, for a job and for `crabwrap run` alike."""
    return {
        "attempt": token,
        "grace": policy.runner.grace,
        "margin": policy.runner.margin,
        "silence": policy.runner.silence,
        "probes": policy.runner.probes,
        "probes_after_failure": policy.runner.probes_after_failure,
        "probe_options": dict(policy.probes),
        "keep": policy.checkpoints.keep,
        "local_checkpoints": policy.checkpoints.local_directory,
    }


def _asked(job: RunnerJob, work: Work) -> dict[str, Any]:
    """What crabwrap/worker/ads.py reads."""
    policy = job.policy
    return {
        "settings": runner_settings(policy, job.token),
        "checkpoints": work.store.root if work.store else None,
        "shared": bool(work.store and work.store.shared),
        "forced": list(policy.runner.enforce),
        "held": list(job.enforce),
        "runtimes": {request.attribute: request.unit for request in runtime_requests(policy)},
        "site_attribute": policy.pool.site_attribute,
    }
