"""Retry an HTCondor DAG's failed jobs by policy. These names and `crabwrap.testing` are the API."""

TYPE_CHECKING = False  # importing typing would slow every hook
if TYPE_CHECKING:
    from crabwrap.analysis.replay import replay
    from crabwrap.core.decision import Decision
    from crabwrap.core.errors import CrabwrapError
    from crabwrap.core.outcome import Outcome
    from crabwrap.hooks.api import prepare, settle
    from crabwrap.launch.wrap import wrap
    from crabwrap.loading.policy_file import load_policy

__version__ = "1.1.0"
__all__ = [
    "CrabwrapError",
    "Decision",
    "Outcome",
    "load_policy",
    "prepare",
    "replay",
    "settle",
    "wrap",
]

_HOMES = {
    "CrabwrapError": "core.errors",
    "Decision": "core.decision",
    "Outcome": "core.outcome",
    "load_policy": "loading.policy_file",
    "prepare": "hooks.api",
    "replay": "analysis.replay",
    "settle": "hooks.api",
    "wrap": "launch.wrap",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import on first use, so that a hook pays only for what it runs."""
        if name not in _HOMES:
            raise AttributeError(f"module 'crabwrap' has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"crabwrap.{_HOMES[name]}"), name)
