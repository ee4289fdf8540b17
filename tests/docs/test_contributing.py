"""The contributors' page stays true: its table is the code's, and its examples work."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from docs.examples import DOCS

from crabwrap.core.node import TRANSITIONS

PAGE = (DOCS / "contributing.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"(?ms)^### A new ([\w ]+)\n.*?^```diff\n(.*?)^```", PAGE))

# The most files that each may take, and a script that passes only once it is made.
CHECKS = {
    "cause": (
        2,
        """
policy = {"rule": [{"name": "r", "causes": ["container"]}]}
(decision,) = replay([held(45)], policy)
assert decision.rule == "r" and decision.reason.startswith("The container did not start")
""",
    ),
    "policy key": (
        3,
        """
decisions = replay([{"node": "A", "cause": "lost"}] * 3, {"limits": {"blameless": 2}})
assert [decision.action for decision in decisions] == ["retry", "retry", "fail"]
""",
    ),
    "effect": (
        4,
        """
for _ in range(2):
    settle("state", exited(1), {"rule": [{"name": "r", "add_cpus": 1}]})
assert "request_cpus = ($(request_cpus:1)) + 2" in prepare("state", "A").lines
""",
    ),
}


def test_its_table_is_the_state_machine():
    heading, _, *rows = re.search(r"(?ms)^\| Event .*?\n\n", PAGE)[0].strip().splitlines()
    states = re.findall(r"`(\w+)`", heading)
    shown = {state: {} for state in states}
    for row in rows:
        event, *cells = row.split("|")[1:-1]
        for state, cell in zip(states, cells):
            if cell.strip():
                shown[state][event.split("`")[1]] = cell.strip()
    assert shown == TRANSITIONS


def apply(diff, root):
    """Returns the files that it changed."""
    hunks = re.findall(r"(?ms)^--- (\S+)\n(.*?)(?=^--- |\Z)", diff)
    for name, hunk in hunks:
        old, new = (
            "".join(line[1:] for line in hunk.splitlines(True) if line[0] in kept)
            for kept in (" -", " +")
        )
        path = root / ("crabwrap/" * name.startswith("policies") + name)
        assert path.read_text().count(old) == 1, f"{name} has changed: mend the page"
        path.write_text(path.read_text().replace(old, new))
    return {name for name, _ in hunks}


@pytest.mark.parametrize("example", CHECKS)
def test_its_example_works(example, tmp_path):
    most_files, check = CHECKS[example]
    shutil.copytree(DOCS.parent / "crabwrap", tmp_path / "crabwrap")
    script = f"from crabwrap import *\nfrom crabwrap.testing import exited, held\n{check}"

    def run():
        env = {**os.environ, "PYTHONPATH": str(tmp_path), "PATH": ""}
        return subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env).returncode

    assert run() != 0
    assert len(apply(EXAMPLES[example], tmp_path)) <= most_files
    assert run() == 0
