"""Builders of outcomes, so that a policy's test takes three lines. See docs/testing.md.

    decisions = replay([out_of_memory(used="3GB")], load_policy("policy.toml"))
    assert decisions[0].memory_mb == 6144

Every builder takes any field of an outcome as a keyword, and the node is "A" unless one is given.
The hypothesis strategies `outcomes`, `histories` and `policies` need the `testing` extra.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from crabwrap.testing._builders import (
    exited,
    held,
    killed,
    missing_input,
    out_of_disk,
    out_of_memory,
    out_of_time,
    removed,
    resubmitted,
    succeeded,
)

if TYPE_CHECKING:
    from crabwrap.testing._strategies import histories as histories
    from crabwrap.testing._strategies import outcomes as outcomes
    from crabwrap.testing._strategies import policies as policies

# Without the strategies, so that `import *` works without hypothesis.
__all__ = [
    "exited",
    "held",
    "killed",
    "missing_input",
    "out_of_disk",
    "out_of_memory",
    "out_of_time",
    "removed",
    "resubmitted",
    "succeeded",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in ("histories", "outcomes", "policies"):
            raise AttributeError(f"module 'crabwrap.testing' has no attribute {name!r}")
        from crabwrap.testing import _strategies

        return getattr(_strategies, name)
