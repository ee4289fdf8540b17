"""Finds what is legal in a policy but probably not meant."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from crabwrap.core.policy import CONDITIONS, Policy, Rule


def warnings_about(policy: Policy) -> Iterator[str]:
    for number, rule in enumerate(policy.rules):
        earlier = policy.rules[:number]
        hiders = [first for first in earlier if _covers(first, rule)]
        if hiders:
            yield (
                f'rule "{rule.name}" can never match: rule "{hiders[0].name}" comes first and takes'
                " all its failures. Move it up, or narrow the earlier rule."
            )
            continue
        for first in earlier:
            shared = [code for code in rule.exit_codes if code in first.exit_codes]
            if shared and _covers(first, rule.replace(exit_codes=shared)):
                yield (
                    f'rule "{rule.name}" never sees exit code {shared[0]}: rule "{first.name}"'
                    " comes first and takes it. List each code once."
                )
    if policy.short_codes:
        yield from _collisions(policy)


def _covers(first: Rule, later: Rule) -> bool:
    """Whether every failure that matches the later rule matches the first."""
    for condition in CONDITIONS:
        wide, narrow = getattr(first, condition), getattr(later, condition)
        if not wide or wide == narrow or (condition == "nodes" and "*" in wide):
            continue
        if isinstance(wide, str) or not narrow:
            return False
        # Hold code 21 takes 21:102 too.
        if not all(item in wide or str(item).partition(":")[0] in wide for item in narrow):
            return False
    return True


def _collisions(policy: Policy) -> Iterator[str]:
    by_low_byte: dict[int, dict[str, int]] = {}
    for rule in policy.rules:
        for code in rule.exit_codes:
            by_low_byte.setdefault(code % 256, {}).setdefault(rule.name, code)
    for low, owners in by_low_byte.items():
        for (first, code), (later, other) in combinations(owners.items(), 2):
            if code != other:
                yield (
                    f'rules "{first}" ({code}) and "{later}" ({other}) collide: a shell turns both'
                    f' codes into {low}, which goes to "{later if other == low else first}".'
                )
                break
