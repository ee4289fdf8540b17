"""Runs a page's examples as a reader would.

A code block that follows a line such as "`my.dag`:" is saved under that name. In a console block,
each `$ command` is run, and must print the lines below it, in order. `...` stands for anything.
"""

import re
import subprocess
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
_BLOCK = re.compile(r"^(?:`([\w.]+)`:\n\n)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# What differs from run to run: job ids, hosts, sites, the clock and measured memory.
_VARYING = re.compile(
    r"job \d+\.\d+|wn-\w\.localhost|Site\w|(?<=ended )[-\d: ]+|(?<=used |B -> )\d+ MB"
)


def _plain(line):
    return " ".join(_VARYING.sub("*", line).split())


def follow(page, folder):
    """Returns the number of commands that ran."""
    commands = 0
    for name, language, text in _BLOCK.findall((DOCS / page).read_text(encoding="utf-8")):
        if name:
            (folder / name).write_text(text, encoding="utf-8")
        elif language == "console":
            for example in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                _run(*example.splitlines(), folder=folder)
                commands += 1
    return commands


def _run(command, *shown, folder):
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    told = f"$ {command}\n{done.stdout}"
    assert done.returncode == int(command.partition("# exits ")[2] or 0), told
    printed = map(_plain, done.stdout.splitlines())
    for line in map(_plain, shown):
        if line not in ("", "..."):
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert any(re.fullmatch(pattern, real) for real in printed), f"No {line!r} in:\n{told}"
