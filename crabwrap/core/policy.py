"""A checked policy, with sizes in MB and times in seconds, and the matching of its rules."""

from __future__ import annotations

import re

from crabwrap.core.effects import Effects
from crabwrap.core.ladders import SHIPPED, Ladder
from crabwrap.core.record import Record
from crabwrap.core.text import has_phrase, is_found, without_warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence
    from typing import Any, Literal

    from crabwrap.core.causes import Cause
    from crabwrap.core.decision import Action
    from crabwrap.core.outcome import Outcome

BACKSTOP = 1000  # DAGMan's RETRY for a wrapped node, which no policy may reach
CONDITIONS = (
    "exit_codes",
    "signals",
    "causes",
    "hold_codes",
    "reason",
    "log",
    "log_has",
    "nodes",
    "when",
)


# The tables of a policy, with their defaults. docs/policy.md says what each key means.


class Limits(Record):
    memory: float = 32 * 1024
    disk: float = 200 * 1024
    runtime: float = 72 * 3600
    delay: float = 6 * 3600
    park: float = 7 * 86400
    trouble: float = 6 * 3600


class PoolTable(Record):
    site_attribute: str = "GLIDEIN_Site"
    site_list_attribute: str | None = None
    runtime_attributes: Mapping[str, str] = {}
    patience: float = 600
    hold_grace: float | Literal["auto"] = "auto"


class ReportTable(Record):
    path: str | None = None
    required: bool = False


class QuarantineTable(Record):
    enabled: bool = False
    nodes: int = 4
    duration: float = 600
    sites: bool = True


class SizingTable(Record):
    enabled: bool = False
    lower: bool = False
    nodes: int = 2
    share: float = 0


class ExperienceTable(Record):
    enabled: bool = False


class HopelessTable(Record):
    enabled: bool = False
    nodes: int = 3
    max_retries: int = 0


class BreakerTable(Record):
    enabled: bool = False
    action: Literal["pause", "abort"] = "pause"
    sample: int = 20
    share: float = 0.8
    trial: float = 15
    patience: float = 6 * 3600


class NotifyTable(Record):
    command: Sequence[str] = ()
    mail: Sequence[str] | bool = ()  # true for the user's own address
    on: Sequence[str] | None = None  # all events
    every: float = 3600

    @property
    def channels(self) -> list[str]:
        return [name for name in ("mail", "command") if getattr(self, name)]


class RunnerTable(Record):
    enabled: bool = False
    grace: float = 30
    silence: float | None = None
    probes: Sequence[str] = ()
    probes_after_failure: Sequence[str] = ()
    enforce: Sequence[str] = ()
    margin: float = 0.05


class CheckpointsTable(Record):
    enabled: bool = False
    keep: int = 2
    directory: str | None = None
    local_directory: str | None = None
    max_continuations: int = 50


class Rule(Effects):
    name: str
    exit_codes: Sequence[int] = ()
    signals: Sequence[int] = ()
    causes: Sequence[Cause] = ()
    hold_codes: Sequence[str] = ()
    reason: str | None = None
    log: str | None = None
    log_has: Sequence[str] = ()
    nodes: Sequence[str] = ()
    when: str | None = None
    action: Action = "retry"
    max_retries: int | None = None
    uses_own_retry: bool = False
    set_code: int | None = None
    set_cause: Cause | None = None
    message: str | None = None
    handler: str | None = None

    @property
    def is_catch_all(self) -> bool:
        return self.__dict__.keys().isdisjoint(CONDITIONS)

    def admits(self, outcome: Outcome, cause: Cause) -> bool:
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
        if not self._finds_in(outcome.log or ""):
            return False
        return not self.nodes or any(matches_glob(outcome.node, glob) for glob in self.nodes)

    def _finds_in(self, log: str) -> bool:
        has = not self.log_has or has_phrase(log, self.log_has)
        if has and self.log_has and self.set_cause:
            has = has_phrase(without_warnings(log), self.log_has)
        return has and (not self.log or is_found(self.log, log))

    def passes_when(self, outcome: Outcome, cause: Cause) -> bool:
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
    when_exhausted: Literal["fail", "park"] = "fail"
    delay: float = 0
    short_codes: bool = False
    poll: float | str = "auto"
    rules: Sequence[Rule] = ()
    limits: Limits = Limits()
    pool: PoolTable = PoolTable()
    report: ReportTable = ReportTable()
    quarantine: QuarantineTable = QuarantineTable()
    sizing: SizingTable = SizingTable()
    experience: ExperienceTable = ExperienceTable()
    hopeless: HopelessTable = HopelessTable()
    breaker: BreakerTable = BreakerTable()
    notify: NotifyTable = NotifyTable()
    runner: RunnerTable = RunnerTable()
    checkpoints: CheckpointsTable = CheckpointsTable()
    ladders: Mapping[str, Mapping[str, Any]] = {}  # over the shipped ones
    probes: Mapping[str, Any] = {}  # the worker reads these, and knows their defaults

    @classmethod
    def restore(cls, values: Mapping[str, Any]) -> Policy:
        """The rules and the tables may be plain dicts, as in a policy file."""
        typed = {
            name: type(default).restore(values[name])
            for name, default in vars(cls).items()
            if isinstance(default, Record) and isinstance(values.get(name), dict)
        }
        rules = [r if isinstance(r, Rule) else Rule.restore(r) for r in values.get("rules", ())]
        return super().restore({**values, **typed, "rules": rules})

    def rule_named(self, name: str | None) -> Rule | None:
        return next((rule for rule in self.rules if rule.name == name), None)

    @property
    def all_ladders(self) -> list[Ladder]:
        """The policy's own come first. Its keys replace those of a shipped one of that name."""
        return [
            Ladder.restore(
                {**SHIPPED.get(name, {}), **self.ladders.get(name, {}), "attribute": name}
            )
            for name in {**self.ladders, **SHIPPED}
        ]

    def ladder_named(self, attribute: str | None) -> Ladder | None:
        ladders = self.all_ladders if attribute else ()
        return next((ladder for ladder in ladders if ladder.attribute == attribute), None)

    def candidates(self, outcome: Outcome, cause: Cause) -> Iterator[Rule]:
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

    def match(self, outcome: Outcome, cause: Cause) -> Rule | None:
        for rule in self.candidates(outcome, cause):
            if rule.passes_when(outcome, cause):
                return rule
        return None

    def poll_for(self, nodes: int) -> int:
        """Seconds between a waiting node's questions. DAGMan runs 20 scripts at a time."""
        if not isinstance(self.poll, str):
            return max(1, round(self.poll))
        delays = [self.delay if rule.delay is None else rule.delay for rule in self.rules]
        shortest = min(min((delay for delay in delays if delay), default=50), self.limits.delay)
        return max(1, min(round(shortest / 10), 30), nodes // 20)


TABLES = [
    "ladders",
    "probes",
    *(name for name, default in vars(Policy).items() if isinstance(default, Record)),
]
