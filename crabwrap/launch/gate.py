"""Writes a DAG's gate (hooks/gate.sh), and the start of the SCRIPT lines that go through it.

DAGMan reads its SCRIPT lines once, but the gate at every hook. So wrapping a running DAG again
points it at the installation that did so.
"""

from __future__ import annotations

import os
import shlex
from importlib.resources import files

from crabwrap.core.policy import Policy
from crabwrap.core.text import command_line
from crabwrap.launch.programs import hook_words
from crabwrap.store.folder import Folder

_MOST_STALE_S = 15  # how long the gate goes by one hook's word on the policy and the DAG's waits


def gate_text(folder: Folder, source: str, poll_s: int) -> str:
    again = command_line("crabwrap", "wrap", source)
    values = {
        "state": folder.path,
        "fresh_s": min(poll_s, _MOST_STALE_S),
        "trouble_s": round(Policy().limits.trouble),
        "cure": f"If crabwrap was moved, put it back. Or install it anew, and run that: {again}",
    }
    lines = [
        "# Written by crabwrap, which will overwrite it.",
        *(f"crabwrap_{name}={shlex.quote(str(value))}" for name, value in values.items()),
        *(f'crabwrap_{h}() {{ {shlex.join(hook_words(h))} "$@"; }}' for h in ("pre", "post")),
    ]
    return "\n".join([*lines, "", (files("crabwrap.hooks") / "gate.sh").read_text()])


def gate_words(folder: Folder) -> str:
    """What comes before the gate's arguments. Should the gate be gone, the hook runs without it.

    DAGMan splits a script's words at white space, whatever the quotes: hence $IFS, and an octal
    escape for each such character in the path.
    """
    path, named = folder.gate_file, '"$0"'
    if len(path.split()) > 1:
        path = "".join(
            "".join(f"\\0{byte:03o}" for byte in os.fsencode(c)) if c.isspace() or c == "\\" else c
            for c in path
        )
        named = '"$(printf$IFS%b$IFS"$0")"'
    return f'/bin/sh -c command$IFS.$IFS{named};shift${{IFS}}2;exec$IFS"$@" {path}'
