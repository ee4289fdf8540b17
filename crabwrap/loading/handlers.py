"""Finds handlers by name: our own, and those in the entry point group `crabwrap.handlers`."""

from __future__ import annotations

_OURS = {
    "cmssw-input": "crabwrap.diagnose.cmssw:diagnose",
    "torch-hang": "crabwrap.diagnose.hang:diagnose",
}


def _installed() -> dict[str, str]:
    from importlib.metadata import distributions

    return {
        point.name.lower(): point.value
        for distribution in distributions()
        for point in distribution.entry_points
        if point.group == "crabwrap.handlers"
    }


def handler_names() -> list[str]:
    return sorted({*_OURS, *_installed()})


def is_handler(name: str) -> bool:
    return name in _OURS or name in _installed()


def handler_address(name: str) -> str:
    """As `module:function`."""
    return _OURS.get(name) or _installed()[name]
