"""Runs probes in a process of their own, so that none can hang, crash or outlast the job."""

import time

from .files import CHUNK, Fault, read_object, write_object

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Sequence

    from .settings import Settings
    from .tree import Tree


def examine(
    packs: "Sequence[str]", settings: "Settings", tree: "Tree", out_dir: str, deadline: float,
    thorough: bool,
) -> "Dict[str, Any]":  # fmt: skip
    """The probes' `verdict` and `reason`. A fault of ours is an `error`, and blames no host."""
    result = out_dir + ".json"

    def body() -> int:
        try:
            from .probes import run_packs

            summary = run_packs(packs, settings.probe_options, settings.slot, out_dir, thorough)
            verdict = {"verdict": summary["verdict"], "reason": summary["reason"]}
        except Exception as error:
            verdict = {"error": f"the probes could not run: {error!r:.300}"}
        write_object(result, verdict, durable=False)
        return 0

    tree.start(body)
    while tree.status is None and not tree.interrupted and time.monotonic() < deadline:
        tree.wait(0.5)
    tree.kill()
    try:
        return read_object(result, CHUNK)
    except (Fault, OSError):
        return {"error": "the probes did not finish"}
