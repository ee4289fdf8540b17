"""What the benchmarks share: measured processes, and a private pool."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).parent.parent
# No benchmark touches the person's own experience, or takes their policy.
_STATE = tempfile.TemporaryDirectory(prefix="crabwrap-state-")
os.environ["XDG_STATE_HOME"] = os.environ["XDG_CONFIG_HOME"] = _STATE.name


def promised_s(plain_s: float) -> float:
    """The longest that a wrapped DAG may take, where the plain one takes so long."""
    return 1.1 * plain_s + 300


def measure(
    argv: Sequence[object], cwd: Path, env: dict[str, str] | None = None
) -> tuple[float, float, int]:
    """Wall seconds, peak MB and the exit code. Under GNU time, our own memory does not count."""
    with tempfile.NamedTemporaryFile("r") as peak:
        words = ["/usr/bin/time", "-q", "-f", "%M", "-o", peak.name, *map(str, argv)]
        began = time.perf_counter()
        code = subprocess.run(words, cwd=cwd, env=env, stdout=subprocess.DEVNULL).returncode
        return time.perf_counter() - began, int(peak.read().split()[-1]) / 1024, code


def said(*argv: str, cwd: Path | None = None) -> str:
    return subprocess.run(argv, cwd=cwd, check=True, capture_output=True, text=True).stdout


def inside_a_pool(module: str, dagman: str = "23") -> None:
    """Unless this already runs in a private pool, start one, run it again there, and exit."""
    if "CRABWRAP_POOL" in os.environ:
        return
    pool = ROOT / "scripts/pool"
    with tempfile.TemporaryDirectory(prefix="crabwrap-pool-") as folder:
        subprocess.run([pool, "start", folder, dagman], check=True)
        try:
            code = subprocess.run(
                [pool, "run", folder, sys.executable, "-m", module, *sys.argv[1:]]
            ).returncode
        finally:
            subprocess.run([pool, "stop", folder])
    sys.exit(code)


def table(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
