"""A kind: the nodes that run one program with the same requests. All learning is by kind.

To merge two programs does harm, since one's failures would be held against the other. To split
one program only loses some learning. So where the evidence is thin, nodes stay apart.

This module has what one node can tell of itself. `stages` has what takes the whole DAG.
"""

from __future__ import annotations

import re

from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

SCRIPTS = (".py", ".sh", ".R", ".r", ".pl", ".jl", ".m", ".C", ".rb", ".js", ".jar", ".ipynb")
NUMBERED = ("stage", "step", "phase")  # the number after one of these may name a program
_INTERPRETERS = ("python", "bash", "sh", "env", "perl", "Rscript", "julia", "java", "root", "node")
_KICKSTART = "pegasus-kickstart"
_LONGEST_NAME = 48


class Kind(Record):
    work: str  # identifies it, in 8 hex characters
    name: str  # for people. It is the user's text, and two kinds may have the same one.


def name_of(executable: str, arguments: str = "", stage: str = "") -> str:
    """Such as "run.sh align", or "python3 fit.py": an interpreter's name alone says little."""
    words = [executable.rpartition("/")[2]]
    if words[0].rstrip("0123456789.") in _INTERPRETERS:
        scripts = [word for word in _words(arguments) if word.endswith(SCRIPTS)]
        words += [script.rpartition("/")[2] for script in scripts[:1]]
    name = " ".join(dict.fromkeys(filter(None, [*words, *stage.split()]))) or "job"
    half = _LONGEST_NAME // 2  # names differ at either end
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 3]}...{name[-half:]}"


def transformation(declared: str, executable: str, arguments: str, node: str) -> str:
    """Pegasus's name for a node's program, or "" if Pegasus did not write the node."""
    found = declared.strip('"')
    if not found and _KICKSTART in f"{executable} {arguments}":
        words = _words(arguments)
        found = words[words.index("-n") + 1] if "-n" in words[:-1] else ""
    if found.startswith("pegasus::"):
        # Its own tools do many jobs: one stages files both in and out, and one runs any cluster
        # of tasks. The node's name says which, as in merge_findrange_PID1_ID2.
        return f"{found} {re.sub(r'_(P?ID)?[0-9]+', '', node)}"
    return found


def outline(text: str, samples: Collection[str] = ()) -> str:
    """What is left of a command without its numbers and the names of its samples.

    Numbers that may name a program stay: those of fit2.py and of `--step 2`.
    """
    if samples:
        text = re.sub(r"[^\W\d_]+", lambda word: "0" if word[0] in samples else word[0], text)
    scripts = [word.rpartition("/")[2] for word in _words(text) if word.endswith(SCRIPTS)]
    steps = re.findall(rf"(?:{'|'.join(NUMBERED)})[\W_]{{0,3}}\d+", text.lower())
    return " ".join([re.sub(r"\d+", "0", text), *scripts, *steps])


def _words(arguments: str) -> list[str]:
    return arguments.replace('"', " ").replace("'", " ").split()
