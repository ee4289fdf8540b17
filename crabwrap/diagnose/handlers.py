"""Runs a handler in a process of its own: one that raises or hangs costs only its findings."""

from __future__ import annotations

import json
import os
import select
import time
from importlib import import_module

from crabwrap.loading.handlers import handler_address

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from crabwrap.core.evidence import Evidence
    from crabwrap.core.outcome import Outcome

MOST_SECONDS = 30
MOST_BYTES = 64 * 1024
_SIGKILL = 9


def findings_of(name: str, outcome: Outcome, evidence: Evidence) -> dict[str, Any]:
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        _serve(name, outcome, evidence, writer)
    os.close(writer)
    data, deadline = b"", time.monotonic() + MOST_SECONDS
    try:
        while not data.endswith(b"\n"):
            if not select.select([reader], [], [], max(deadline - time.monotonic(), 0))[0]:
                return _failure(name, f"gave no answer in {MOST_SECONDS} s")
            more = os.read(reader, MOST_BYTES)
            data += more
            if not more:
                return _failure(name, "crashed")
            if len(data) > MOST_BYTES:
                return _failure(name, f"found more than {MOST_BYTES // 1024} KB")
    finally:
        os.close(reader)
        for kill in (os.killpg, os.kill):
            try:
                kill(child, _SIGKILL)
            except ProcessLookupError:
                pass
        os.waitpid(child, 0)
    return dict(json.loads(data))


def _failure(name: str, what: str) -> dict[str, Any]:
    return {"handler_error": f"The handler {name} {what}"[:500]}


def _serve(name: str, outcome: Outcome, evidence: Evidence, writer: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        # Our locks must not outlive us in a handler that hangs.
        os.closerange(3, writer)
        os.closerange(writer + 1, 1024)
        try:
            module, _, attributes = handler_address(name).partition(":")
            handler: Any = import_module(module)
            for attribute in attributes.split("."):
                handler = getattr(handler, attribute)
            answer = json.dumps(dict(handler(outcome, evidence) or {}), allow_nan=False)
        except Exception as error:
            answer = json.dumps(_failure(name, f"raised {type(error).__name__}: {error}"))
        with open(writer, "w") as pipe:
            pipe.write(answer + "\n")
    finally:
        os._exit(0)
