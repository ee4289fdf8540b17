"""Makes the sources that the commands read. tests/pool/test_sources.py reads real ones."""

import json
from pathlib import Path

from invoke import invoke

from crabwrap import Outcome, load_policy
from crabwrap.core.node import Node
from crabwrap.store.files import write_json
from crabwrap.store.folder import Folder
from crabwrap.store.node import save_node

HOSTILE = "\x1b[2J\x1b]0;title\x07[bold red]rich[/] <script>window.owned=1</script> \udcff"


def crabwrap(*words, stdin=None, code=0, env=None):
    result = invoke(words, input=stdin, env=env)
    assert result.exit_code == code, result.stderr
    return result


def json_lines(*words, **options):
    return [json.loads(line) for line in crabwrap(*words, **options).stdout.splitlines()]


def as_text(lines):
    return "".join(json.dumps(line.to_json()) + "\n" for line in lines)


def write_state(dag, lines, policy="default", now=1_800_000_000):
    """A DAG file, and the state that the hooks would have left after these lines."""
    dag, loaded = Path(dag), load_policy(policy)
    folder, states = Folder(f"{dag}.crabwrap"), {}
    folder.create()
    write_json(folder.dag_file, {"origin": loaded.origin, "settings": loaded.settings})
    for line in lines:
        node = states.get(line.node) or Node(name=line.node)
        if isinstance(line, Outcome):
            states[line.node] = node.reopened(0, now).decided(loaded, line, now, 0)
        else:
            states[line.node] = node.resubmitted(line, 0)
    for state in states.values():
        save_node(folder, state)
    names = [name for name in states if name.isidentifier()]
    dag.write_text("".join(f"JOB {name} job.sub\n" for name in names))
    return dag


_RAN = "".join(
    f"\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  {kind} Usage\n" for kind in ("Run Remote", "Run Local")
)
_SENT = "\t0  -  Run Bytes Sent By Job\n\t0  -  Run Bytes Received By Job\n"


def _table(used):
    return (
        "\tPartitionable Resources :    Usage  Request Allocated \n"
        "\t   Cpus                 :        0        2         2 \n"
        "\t   Disk (KB)            :     2048    10240     11264 \n"
        f"\t   Memory (MB)          : {used:8}      100       128 \n"
    )


def _exit(code):
    if code < 0:
        return f"\t(0) Abnormal termination (signal {-code})\n\t(0) No core file\n"
    return f"\t(1) Normal termination (return value {code})\n"


class Log:
    """An event log as HTCondor 23 words it. Each event comes ten seconds after the last."""

    def __init__(self):
        self.text, self.seconds = "", 0

    def event(self, kind, job, words):
        self.seconds += 10
        cluster, _, proc = str(job).partition(".")
        minutes, seconds = divmod(self.seconds, 60)
        clock = f"2026-01-01 {minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
        self.text += f"{kind:03} ({int(cluster):03}.{int(proc or 0):03}.000) {clock} {words}...\n"
        return self

    def submit(self, job, node=None, notes=None):
        told = "".join(f"    {line}\n" for line in (node and f"DAG Node: {node}", notes) if line)
        return self.event(0, job, f"Job submitted from host: <127.0.0.1:9618>\n{told}")

    def execute(self, job, host="wn-a", more=""):
        slot = f"\tSlotName: slot1_1@{host}\n{more}"
        return self.event(1, job, f"Job executing on host: <127.0.0.1:9618>\n{slot}")

    def end(self, job, code):
        usage = _RAN + _RAN.replace("Run", "Total") + _SENT + _SENT.replace("Run", "Total")
        return self.event(5, job, f"Job terminated.\n{_exit(code)}{usage}{_table(50)}")

    def requeue(self, job, code):
        how = "\t(0) Job terminated and was requeued\n"
        return self.event(4, job, f"Job was evicted.\n{how}{_RAN}{_SENT}{_exit(code)}{_table(50)}")

    def evict(self, job, used=50):
        return self.event(4, job, f"Job was evicted.\n\t(0) CPU times\n{_RAN}{_SENT}{_table(used)}")

    def hold(self, job, code, subcode=0, reason="Held"):
        return self.event(12, job, f"Job was held.\n\t{reason}\n\tCode {code} Subcode {subcode}\n")

    def release(self, job):
        return self.event(13, job, "Job was released.\n\tvia condor_release (by user someone)\n")

    def remove(self, job, reason="via condor_rm (by user someone)"):
        return self.event(9, job, f"Job was aborted.\n\t{reason}\n")

    def post(self, job, node, code):
        return self.event(16, job, f"POST Script terminated.\n{_exit(code)}    DAG Node: {node}\n")

    def run(self, job, node, code, host="wn-a"):
        return self.submit(job, node).execute(job, host).end(job, code)
