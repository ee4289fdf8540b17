"""What HTCondor is told about a node of several jobs: to let them finish, and which to skip.

When one job leaves the queue unfinished, DAGMan removes the others. It has no setting against that,
but it does it by running the program that DAGMAN_CONDOR_RM_EXE names. `FILTER` stands in for that
program, and declines where the job left only because we took it out.
"""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator

    from crabwrap.condor.submit import Description

SETTING = "_CONDOR_DAGMAN_CONDOR_RM_EXE"
_MARK = "its-item:"  # in the submit event of a job whose siblings are worth finishing

# It keeps no state and needs no Python, so it also serves the sub-DAGs, which inherit the setting.
FILTER = rf"""#!/bin/sh
# Written by crabwrap. DAGMan runs this in place of condor_rm. It passes everything on, but for the
# removal of a node's other jobs after crabwrap has taken one out of the queue.
took_it_out() (
    export LC_ALL=C PATH="$PATH:/usr/bin:/bin"
    job=${{1##*\(}} && job=${{job%\)*}} && proc=${{job#*.}}
    id=$(printf '(%03d.%03d.' "${{job%%.*}}" "${{proc%%.*}}")
    log=$(grep -aF 'Default node log file is: <' "$_CONDOR_DAGMAN_LOG" | tail -n 1)
    log=${{log#*<}} && log=${{log%>}}
    grep -aF -m1 -A1 "009 $id" "$log" | grep -aq '^.crabwrap removed the job' &&
        grep -aF -m1 -A3 "000 $id" "$log" | grep -aqF '~{_MARK}'
)
case $5 in
"Node Error: "*" got ULOG_JOB_ABORTED event.") took_it_out "$5" && exit 0 ;;
esac
unset {SETTING}
real=$(condor_config_val DAGMAN_CONDOR_RM_EXE 2>/dev/null)
exec "${{real:-condor_rm}}" "$@"
"""

_OF_THE_ATTEMPT = {"cluster", "clusterid", "dagmanjobid", "retry", "submit_time"}
_LABELS = ("output", "stdout", "error", "stderr", "log", "batch_name", "my.jobbatchname")
_OF_THE_WORK = (
    "executable", "arguments", "args", "environment", "initialdir", "initial_dir", "iwd", "input",
    "transfer_output_files", "transfer_output_remaps", "output_destination", "output_directory",
)  # fmt: skip


def item_note(description: Description) -> str:
    """Submit text that expands to what sets one job apart from the others."""
    return _MARK + "|".join(f"$({name}:)" for name in _item_names(description))


def item_in(description: Description, note: str) -> dict[str, str]:
    """What `item_note` expanded to, by macro. Empty if a field has the separator in it."""
    names, values = _item_names(description), note.removeprefix(_MARK).split("|")
    return dict(zip(names, values)) if len(names) == len(values) else {}


def _item_names(description: Description) -> list[str]:
    statement = description.tail[:4000].replace("\\\n", " ").partition("\n")[0]
    found = re.match(r"(?i)\s*queue\b(.*?)\b(in|from|matching)\b", statement)
    names = ["Item", *re.findall(r"(?<![\w(])[A-Za-z_][\w.]*", found[1])] if found else []
    return ["Step", *names]


def skipping(description: Description, procs: Collection[int]) -> Iterator[str]:
    """Lines that make these jobs end at once, with exit code 0."""
    key = "MY.IsNoopJob" if description.raw("MY.IsNoopJob") else "noop_job"
    own = f" || ($({key}))" if description.value(key) else ""
    yield f"{key} = ({_is_among(procs)}){own}"
    yield "skip_filechecks = true"  # the check empties each job's output and error files


def _is_among(procs: Collection[int]) -> str:
    """Flat, and at most a character for each job. A submit's $SUBSTR() would spare the ad that,
    but it crashes a DAGMan whose jobs materialize late.
    """
    span = range(max(procs) + 1)
    gaps = ",".join(str(proc) for proc in span if proc not in procs)
    digits = "".join("01"[proc in procs] for proc in span)
    listed = f"ProcId < {len(span)} && !member(ProcId, {{{gaps}}})"
    return min(listed, f'substr("{digits}", ProcId, 1) == "1"', key=len)


def obstacle(description: Description, logs_are_read_by_cluster: bool) -> str | None:
    """Why jobs from different attempts would not make up a whole node."""
    if (description.value("universe") or "").lower() == "parallel":
        return "they run together"
    if description.raw(
        "noop_job_exit_code", "noop_job_exit_signal", "MY.NoopJobExitCode", "MY.NoopJobExitSignal"
    ):
        return "its submit file says how a no-op job ends"
    values = description.all_raw()
    passed = set() if logs_are_read_by_cluster else set(_LABELS)
    passed |= description.macros_in(" ".join(values.get(key, "") for key in passed))
    text = " ".join(v for key, v in values.items() if key not in passed or key in _OF_THE_WORK)
    if description.macros_in(text) & _OF_THE_ATTEMPT:
        return "they are told their cluster or attempt, and may name their files by it"
    return None
