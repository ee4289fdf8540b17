"""Finds the two hook programs, and names them so that DAGMan can run them."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig

from crabwrap.condor.dagman import PASSED_TO_SCRIPTS
from crabwrap.core.errors import CrabwrapError


def find_hook(hook: str) -> str:
    name = f"crabwrap-{hook}"
    near = [sysconfig.get_path("scripts"), os.path.dirname(os.path.realpath(sys.argv[0] or "."))]
    near.append(sysconfig.get_path("scripts", "posix_user"))
    beside = (path for folder in near if os.path.isfile(path := os.path.join(folder, name)))
    found = next(beside, None) or shutil.which(name)
    if not found:
        raise CrabwrapError(f"{name} is not in {near[0]}, nor on PATH. Install crabwrap again.")
    return os.path.abspath(found)


def hook_words(hook: str) -> list[str]:
    """DAGMan splits on spaces, and so does a `#!` line. `env -S` can put them back."""
    path = find_hook(hook)
    if not any(" " in word for word in (path, sys.executable)):
        return [path]
    escaped = [
        "".join(f"\\{c}" if c in '\\"$' else c for c in word) for word in (sys.executable, path)
    ]
    return ["/usr/bin/env", "-S" + " ".join(f'"{word}"' for word in escaped).replace(" ", "\\_")]


def check_hooks() -> None:
    """A hook that cannot be executed would use up every node's retries in a second."""
    environment = {name: os.environ[name] for name in PASSED_TO_SCRIPTS if name in os.environ}
    for hook in ("pre", "post"):
        try:
            argv = [*hook_words(hook), "--version"]
            done = subprocess.run(
                argv, env=environment, capture_output=True, errors="replace", text=True
            )
            why = done.returncode and (done.stderr.strip().splitlines() or ["it failed"])[-1]
        except OSError as error:
            why = error.strerror or ""
        if why:
            raise CrabwrapError(
                f"{find_hook(hook)} cannot be executed as DAGMan would: {why}. Make it executable,"
                " or install crabwrap again on a Python that needs no LD_LIBRARY_PATH."
            )
