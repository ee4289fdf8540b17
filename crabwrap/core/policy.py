"""A checked policy, with sizes in MB and times in seconds, and the matching of its rules."""

from __future__ import annotations

import re

from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence
    from typing import Any

    from crabwrap.core.outcome import Outcome

BACKSTOP = 1000  # DAGMan's RETRY for a wrapped node, which no policy may reach
CONDITIONS = ("exit_codes", "signals", "causes", "hold_codes", "reason", "log", "nodes", "when")

# The tables of a policy, with their defaults. docs/policy.md says what each key means.
TABLES: dict[str, dict[str, Any]] = {
    "limits": {
        "memory": 32 * 1024,
        "disk": 200 * 1024,
        "runtime": 72 * 3600,
        "delay": 6 * 3600,
        "park": 7 * 86400,
        "trouble": 6 * 3600,
    },
    "pool": {
        "site_attribute": "GLIDEIN_Site",
        "site_list_attribute": None,
        "runtime_attributes": {},
        "patience": 600,
        "hold_grace": "auto",
    },
    "report": {"path": None, "required": False},
    "quarantine": {"enabled": False, "nodes": 4, "duration": 3600, "sites": True, "head_start": 15},
    "sizing": {"enabled": False, "nodes": 4, "share": 0.34},
    "hopeless": {"enabled": False, "nodes": 3, "max_retries": 0},
    "breaker": {"enabled": False, "action": "pause", "sample": 20, "share": 0.8, "trial": 15},
    "runner": {
        "enabled": False,
        "grace": 30,
        "silence": None,
        "probes": [],
        "probes_after_failure": [],
        "enforce": [],
        "margin": 0.05,
    },
    "checkpoints": {
        "enabled": False,
        "keep": 2,
        "directory": None,
        "local_directory": None,
        "max_continuations": 50,
    },
    "probes": {},
}


class Rule(Record):
    name: str
    exit_codes: Sequence[int] = ()
    signals: Sequence[int] = ()
    causes: Sequence[str] = ()
    hold_codes: Sequence[str] = ()
    reason: str | None = None
    log: str | None = None
    nodes: Sequence[str] = ()
    when: str | None = None
    action: str = "retry"
    max_retries: int | None = None
    delay: float | None = None
    backoff: float = 1
    jitter: float = 0
    memory_factor: float = 1
    disk_factor: float = 1
    runtime_factor: float = 1
    change_host: bool = False
    change_site: bool = False
    set_code: int | None = None
    message: str | None = None
    handler: str | None = None

    @property
    def is_catch_all(self) -> bool:
        return self.__dict__.keys().isdisjoint(CONDITIONS)

    def admits(self, outcome: Outcome, cause: str) -> bool:
        """Whether the conditions hold, `exit_codes` and `when` aside."""
        if self.causes and cause not in self.causes:
            return False
        if self.signals and outcome.signal not in self.signals:
            return False
        if self.hold_codes and not (
            str(outcome.hold_code) in self.hold_codes
            or f"{outcome.hold_code}:{outcome.hold_subcode or 0}" in self.hold_codes
        ):
            return False
        if self.reason and not (
            (outcome.hold_reason and re.search(self.reason, outcome.hold_reason))
            or (outcome.remove_reason and re.search(self.reason, outcome.remove_reason))
        ):
            return False
        if self.log and not re.search(self.log, outcome.log or "", re.MULTILINE):
            return False
        return not self.nodes or any(matches_glob(outcome.node, glob) for glob in self.nodes)

    def passes_when(self, outcome: Outcome, cause: str) -> bool:
        if not self.when:
            return True
        from crabwrap.core.when import holds

        return holds(self.when, outcome, cause)


def matches_glob(node: str, glob: str) -> bool:
    from fnmatch import fnmatchcase

    return node == glob or fnmatchcase(node, glob)


class Policy(Record):
    """What `load_policy` returns. Its attributes are private."""

    hash: str = ""
    origin: str | Mapping[str, Any] = ""  # the shipped name, absolute path or dict it came from
    settings: Sequence[str] = ()  # from --set
    max_retries: int = 10
    max_refunds: int = 10
    when_exhausted: str = "fail"
    delay: float = 0
    short_codes: bool = False
    poll: float | str = "auto"
    rules: Sequence[Rule] = ()
    limits: Mapping[str, float] = {}
    pool: Mapping[str, Any] = {}
    report: Mapping[str, Any] = {}
    quarantine: Mapping[str, Any] = {}
    sizing: Mapping[str, Any] = {}
    hopeless: Mapping[str, Any] = {}
    breaker: Mapping[str, Any] = {}
    runner: Mapping[str, Any] = {}
    checkpoints: Mapping[str, Any] = {}
    probes: Mapping[str, Any] = {}

    @classmethod
    def restore(cls, values: Mapping[str, Any]) -> Policy:
        tables = {name: {**default, **values.get(name, {})} for name, default in TABLES.items()}
        rules = [r if isinstance(r, Rule) else Rule.restore(r) for r in values.get("rules", ())]
        return super().restore({**values, **tables, "rules": rules})

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "rules": [rule.to_json() for rule in self.rules]}

    def rule_named(self, name: str | None) -> Rule | None:
        return next((rule for rule in self.rules if rule.name == name), None)

    def candidates(self, outcome: Outcome, cause: str) -> Iterator[Rule]:
        """The rules that match but perhaps for their `when`, in order."""
        code = outcome.code
        short = self.short_codes and code is not None and 0 < code < 256
        if short:  # an exact match beats a short one, wherever it stands
            short = not any(
                code in rule.exit_codes
                and rule.admits(outcome, cause)
                and rule.passes_when(outcome, cause)
                for rule in self.rules
            )
        for rule in self.rules:
            codes = rule.exit_codes
            if codes and code not in codes and not (short and code in [c % 256 for c in codes]):
                continue
            if rule.admits(outcome, cause):
                yield rule

    def match(self, outcome: Outcome, cause: str) -> Rule | None:
        for rule in self.candidates(outcome, cause):
            if rule.passes_when(outcome, cause):
                return rule
        return None

    def poll_for(self, nodes: int) -> int:
        """Seconds between a waiting node's questions. DAGMan runs 20 scripts at a time."""
        if not isinstance(self.poll, str):
            return max(1, round(self.poll))
        delays = [self.delay if rule.delay is None else rule.delay for rule in self.rules]
        shortest = min(min((delay for delay in delays if delay), default=50), self.limits["delay"])
        return max(1, min(round(shortest / 10), 30), nodes // 20)
