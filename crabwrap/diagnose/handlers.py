"""Runs a handler in a process of its own: one that raises or hangs costs only its findings."""

from __future__ import annotations

import json
import os
from importlib import import_module

from crabwrap.core.text import shortened
from crabwrap.loading.handlers import handler_address
from crabwrap.worker.probes import process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from crabwrap.core.evidence import Evidence
    from crabwrap.core.outcome import Outcome

MOST_SECONDS = 30
MOST_BYTES = 64 * 1024


def findings_of(name: str, outcome: Outcome, evidence: Evidence) -> dict[str, Any]:
    child = process.fork(lambda: _answer(name, outcome, evidence))
    process.wait([child], MOST_SECONDS)
    answer = child.output()
    if child.timed_out:
        return _failure(name, f"gave no answer in {MOST_SECONDS} s")
    if len(answer) > MOST_BYTES:
        return _failure(name, f"found more than {MOST_BYTES // 1024} KB")
    return dict(json.loads(answer)) if answer and not child.code else _failure(name, "crashed")


def _failure(name: str, what: str) -> dict[str, Any]:
    return {"handler_error": shortened(f"The handler {name} {what}", 500)}


def _answer(name: str, outcome: Outcome, evidence: Evidence) -> str:
    for stream in (1, 2):  # what the handler prints is no part of its answer
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    try:
        module, _, attributes = handler_address(name).partition(":")
        handler: Any = import_module(module)
        for attribute in attributes.split("."):
            handler = getattr(handler, attribute)
        return json.dumps(dict(handler(outcome, evidence) or {}), allow_nan=False)
    except Exception as error:
        return json.dumps(_failure(name, f"raised {type(error).__name__}: {error}"))
