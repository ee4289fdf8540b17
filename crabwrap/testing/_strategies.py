"""hypothesis strategies for outcomes, histories and policies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from crabwrap.core.causes import CAUSES
from crabwrap.core.outcome import Outcome, Resubmit
from crabwrap.core.policy import Policy
from crabwrap.loading.policy_file import load_policy
from crabwrap.testing import _builders as build

try:
    from hypothesis import strategies as st
except ImportError:
    raise ImportError(
        "crabwrap's strategies need hypothesis: install it, or crabwrap's `testing` extra."
    ) from None

# Few values, so that rules match and failures repeat.
_CODES = (1, 2, 3, 4, 75, 137, 8020, 8028)
_SIGNALS = st.sampled_from((6, 9, 11, 15))
_SIZES = st.integers(1, 300 * 1024)
_TIMES = st.integers(1, 100 * 3600)
_LOGS = ("", "Traceback (most recent call last):\nKeyError: 'x'", "Connection timed out")


def outcomes(
    nodes: Sequence[str] = ("A",), codes: Sequence[int] = _CODES, successes: bool = True
) -> st.SearchStrategy[Outcome]:
    """Any way in which an attempt ends. Give the `codes` that your policy names."""
    facts: dict[str, st.SearchStrategy[Any]] = {
        "node": st.sampled_from(nodes),
        "host": st.sampled_from((None, "wn-a", "wn-b", "wn-c")),
        "site": st.sampled_from((None, "SiteA", "SiteB")),
        "log": st.sampled_from(_LOGS),
        "memory_mb": _SIZES,
        "disk_mb": _SIZES,
        "runtime_s": st.none() | _TIMES,
        "memory_used_mb": st.none() | _SIZES,
        "disk_used_mb": st.none() | _SIZES,
        "wall_s": st.none() | _TIMES,
    }
    failing = st.sampled_from([code for code in codes if code] or [1]) | st.integers(1, 255)
    ends = [
        st.builds(build.exited, failing, **facts),
        st.builds(build.exited, st.integers(1, 255), report_code=st.none(), **facts),
        st.builds(build.killed, _SIGNALS, **facts),
        st.builds(build.out_of_memory, **facts),
        st.builds(build.out_of_disk, **facts),
        st.builds(build.out_of_time, **facts),
        st.builds(build.missing_input, **facts),
        st.builds(build.held, st.sampled_from((3, 6, 12, 13, 26)), st.integers(0, 2), **facts),
        st.builds(build.removed, **facts),
        st.builds(build.exited, st.just(0), post_code=st.integers(1, 5), **facts),
        st.builds(Outcome, cause=st.sampled_from(("host", "hang", "lost", "submit")), **facts),
    ]
    return st.one_of(*ends, *([st.builds(build.succeeded, **facts)] if successes else []))


def histories(
    nodes: Sequence[str] = ("A",),
    codes: Sequence[int] = _CODES,
    resubmits: bool = True,
    max_size: int = 30,
) -> st.SearchStrategy[list[Outcome | Resubmit]]:
    """Lists for `replay`. A failure often comes several times in a row, as real ones do."""
    line: st.SearchStrategy[Outcome | Resubmit] = outcomes(nodes, codes)
    if resubmits:
        line |= st.builds(build.resubmitted, st.none() | _SIZES, node=st.sampled_from(nodes))
    streaks = st.lists(st.tuples(line, st.sampled_from((1, 1, 1, 2, 4, 12))), max_size=max_size)
    return streaks.map(lambda found: [one for one, n in found for _ in range(n)][:max_size])


def policies(codes: Sequence[int] = _CODES) -> st.SearchStrategy[Policy]:
    """Valid policies, for testing code that must work under any."""
    factor = st.sampled_from((1, 1.3, 2, 10))
    keys: dict[str, st.SearchStrategy[object]] = {
        "action": st.sampled_from(("retry", "retry", "retry", "fail", "succeed", "park", "abort")),
        "max_retries": st.integers(0, 6),
        "delay": st.integers(0, 3600),
        "backoff": st.sampled_from((1, 2, 10)),
        "jitter": st.sampled_from((0, 0.25, 1)),
        "memory_factor": factor,
        "disk_factor": factor,
        "runtime_factor": factor,
        "change_host": st.booleans(),
        "change_site": st.booleans(),
    }
    condition: st.SearchStrategy[dict[str, object]] = st.one_of(
        st.just({}),
        _listed("causes", st.sampled_from(list(CAUSES))),
        _listed("exit_codes", st.sampled_from(codes)),
        _listed("signals", _SIGNALS),
        st.just({"log": "KeyError"}),
    )
    rules = st.lists(st.tuples(condition, st.fixed_dictionaries({}, optional=keys)), max_size=5)
    top: dict[str, st.SearchStrategy[object]] = {
        "extends": st.just("default"),
        "max_retries": st.integers(0, 15),
        "when_exhausted": st.sampled_from(("fail", "park")),
        "short_codes": st.booleans(),
        "limits": st.fixed_dictionaries({"memory": _SIZES, "runtime": _TIMES}),
    }
    return st.builds(_policy, st.fixed_dictionaries({}, optional=top), rules)


def _listed(key: str, values: st.SearchStrategy[object]) -> st.SearchStrategy[dict[str, object]]:
    return st.fixed_dictionaries({key: st.lists(values, min_size=1, max_size=4, unique=True)})


def _policy(top: dict[str, object], rules: list[tuple[dict[str, Any], dict[str, Any]]]) -> Policy:
    named = [{"name": f"rule-{n}", **when, **then} for n, (when, then) in enumerate(rules)]
    return load_policy({**top, "rule": named} if named else top)
