"""The runner's settings in a job: the policy's from one attribute, the limits from the two ads.

Limits are read here, and not fixed at submission, since a request can be raised while a job waits.
"""

import json
import os
import re
import time

from .files import native
from .meters import job_cgroup
from .settings import Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Mapping, Optional, Tuple

_CLOCK_SKEW = 120  # seconds: beyond this we take the two hosts' clocks to disagree


class Ad:
    """A ClassAd as the starter writes it. Only literals are understood."""

    def __init__(self, text: str) -> None:
        pairs = (line.partition(" = ") for line in text.split("\n"))
        self._values = {name.lower(): value.strip() for name, _, value in pairs}

    @classmethod
    def read(cls, path: "Optional[str]") -> "Ad":
        if not path or not os.path.exists(path):
            return cls("")
        with open(path, "rb") as file:
            return cls(os.fsdecode(file.read()))

    def raw(self, name: str) -> str:
        return self._values.get(name.lower(), "")

    def text(self, name: str) -> "Optional[str]":
        raw = self.raw(name)
        return raw[1:-1].replace('\\"', '"') if raw[:1] == raw[-1:] == '"' else None

    def number(self, name: str) -> "Optional[float]":
        """A number, or a product of numbers, as in `MaxRuntime = 2 * 3600`."""
        product = 1.0
        try:
            for factor in self.raw(name).strip("()").split("*"):
                product *= float(factor)
        except ValueError:
            return None
        return product


def asked_for(job: Ad) -> "Dict[str, Any]":
    """What PRE put in the job. Hexadecimal passes through a submit file and a ClassAd unchanged."""
    asked: Dict[str, Any] = json.loads(bytes.fromhex(job.text("CrabwrapRunner") or "").decode())
    return asked


def settings_for(asked: "Mapping[str, Any]", job: Ad, machine: Ad, scratch: str) -> Settings:
    settings = Settings(**asked["settings"])
    settings.scratch = scratch
    settings.host, settings.site = machine.text("Machine"), machine.text(asked["site_attribute"])
    settings.success_code = int(job.number("JobSuccessExitCode") or 0)
    if settings.local_checkpoints:
        settings.local_checkpoints = native(settings.local_checkpoints)
    disk_kb = machine.number("Disk")
    settings.slot = {
        "scratch": scratch,
        "cpus": int(machine.number("Cpus") or 1),
        "memory_mb": machine.number("Memory"),
        "disk_mb": disk_kb and disk_kb / 1024,
        "gpus": (machine.text("AssignedGPUs") or "").replace(",", " ").split(),
    }
    _set_memory(settings, asked, job, machine)
    if "disk" in asked["forced"] + asked["held"] or _enforces_disk(job, machine):
        settings.disk_limit = settings.slot["disk_mb"]
    settings.time_limit, settings.time_spent = _time(asked["runtimes"], job, machine)
    restart_code = job.number("SuccessCheckpointExitCode")
    if restart_code is not None:
        # An exit would delete the checkpoint that HTCondor keeps for it, where a hold does not.
        settings.restart_code = int(restart_code)
        settings.memory_limit = settings.disk_limit = settings.time_limit = None
    return settings


def _set_memory(settings: Settings, asked: "Mapping[str, Any]", job: Ad, machine: Ad) -> None:
    slot = machine.number("Memory")
    if not slot:
        return
    request = job.number("RequestMemory") or slot
    settings.cgroup, hard_limit = job_cgroup(slot)
    limits = [hard_limit] if hard_limit else []
    for bound in _bounds("MemoryUsage", "Memory", job, machine):
        limits.append(request if bound.startswith("request") else slot)
    if "memory" in asked["held"] and not limits:
        limits.append(request)
    # With no cgroup, a pool charges the sum of the resident sizes, shared pages and all.
    settings.sum_resident = bool(limits) and not settings.cgroup
    if "memory" in asked["forced"]:
        limits.append(request)
    settings.memory_limit = min(limits, default=None)


def _enforces_disk(job: Ad, machine: Ad) -> bool:
    return machine.raw("IsEnforcingDiskUsage") == "true" or bool(
        _bounds("DiskUsage", "Disk", job, machine)
    )


def _bounds(usage: str, size: str, job: Ad, machine: Ad) -> "List[str]":
    """What the policies in sight compare the use with, unless they allow a multiple of it."""
    policies = [machine.raw("PREEMPT"), job.raw("PeriodicHold"), job.raw("PeriodicRemove")]
    pattern = rf"(?<![*/] )\b{usage} >=? (?:my\.|target\.)?((?:request)?{size})\b(?! [*+])"
    return re.findall(pattern.lower(), " ".join(policies).lower())


def _time(runtimes: "Mapping[str, float]", job: Ad, machine: Ad) -> "Tuple[Optional[float], float]":
    """The time limit that ends first, and how much of it has gone."""
    now = time.time()
    matched = machine.number("MyCurrentTime") or now
    began = job.number("ShadowBday") or matched
    spent = max(0.0, now - (began if abs(began - matched) < _CLOCK_SKEW else matched))
    limits = [
        ((job.number(name) or 0) * unit, 0.0 if name == "AllowedExecuteDuration" else spent)
        for name, unit in runtimes.items()
    ]
    limits = [(limit, gone) for limit, gone in limits if limit > 0]
    return min(limits, key=lambda pair: pair[0] - pair[1]) if limits else (None, 0.0)
