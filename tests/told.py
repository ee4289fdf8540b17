"""What a test's DAG has told its person."""

import json

COMMAND = ["/bin/sh", "-c", "/bin/cat >>told.jsonl"]
TO_A_FILE = ("--set", f"notify.command={json.dumps(COMMAND)}")
# It keeps each mail as its arguments, one to a line, then a blank line, then what it read.
MAIL_PROGRAM = """
    { printf '%s\\n' "$@" ''; /bin/cat; } >"${0%/*}/draft.$$"
    /bin/mv "${0%/*}/draft.$$" "${0%/*}/mail.$$"
"""


def notices(project, event=None):
    path = project.path / "told.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [each for each in map(json.loads, lines) if event in (None, each["event"])]


def mails(project):
    paths = sorted(project.path.glob("mail.[0-9]*"), key=lambda path: path.stat().st_mtime_ns)
    parts = (path.read_bytes().decode().partition("\n\n") for path in paths)
    return [(arguments.split("\n"), body) for arguments, _, body in parts]


def counts(project, dag="my.crab.dag"):
    """Parked, waiting and paused, from DAGMan's ad."""
    names = ("CrabwrapParked", "CrabwrapWaiting", "CrabwrapPaused")
    said = project.run("condor_q", f"{project.dagman_cluster(dag)}.0", "-af", *names).stdout
    return [int(word) if word.isdigit() else -1 for word in said.split()]
