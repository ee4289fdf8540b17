"""Runs probes in a process of their own, so that none can hang, crash or outlast the job."""

import json
import os
import time

from .files import Fault, parse_object

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Sequence

    from .settings import Settings
    from .tree import Tree

_LONGEST = 600  # of a reason, so that the verdict fits in a pipe


def examine(
    packs: "Sequence[str]", settings: "Settings", tree: "Tree", out_dir: str, deadline: float,
    thorough: bool,
) -> "Dict[str, Any]":  # fmt: skip
    """The probes' `verdict` and `reason`. A fault of ours is an `error`, and blames no host."""
    reader, writer = os.pipe()  # not a file: a broken disk is one of the things to report
    os.set_blocking(reader, False)

    def body() -> int:
        try:
            from .probes import run_packs

            summary = run_packs(packs, settings.probe_options, settings.slot, out_dir, thorough)
            verdict = {"verdict": summary["verdict"], "reason": summary["reason"][:_LONGEST]}
        except Exception as error:
            verdict = {"error": f"the probes could not run: {error!r:.300}"}
        os.write(writer, json.dumps(verdict).encode())
        return 0

    tree.start(body)
    os.close(writer)
    while tree.status is None and not tree.interrupted and time.monotonic() < deadline:
        tree.wait(0.5)
    try:  # before the kill, since a tool that we killed has not failed
        return parse_object(os.read(reader, 65536), "the verdict")
    except (Fault, OSError):
        return {"error": "the probes did not finish"}
    finally:
        tree.kill()
        os.close(reader)
