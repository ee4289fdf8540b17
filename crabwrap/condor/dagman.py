"""What DAGMan says of itself: to its scripts, and in the files beside its DAG."""

from __future__ import annotations

import os
import re

from crabwrap.condor.classads import read_ad
from crabwrap.condor.events import jobs_of, parse_event, raw_events
from crabwrap.core.record import Record
from crabwrap.core.text import shortened

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crabwrap.condor.job import Job

WRITING_RESCUE = "Writing Rescue DAG to "  # in dagman.out
PASSED_TO_SCRIPTS = ("PATH", "PYTHONPATH", "HOME", "USER", "LANG", "LC_ALL", "TZ")
_MOST_OUT_BYTES = 16 * 1024**2


class Caller(Record):
    """The DAGMan that runs this script."""

    cluster: int
    identity: str  # unique across schedds, where its ad can be read
    dag: str | None = None
    out: str | None = None
    arguments: Sequence[str] = ()  # in lower case
    is_inner: bool = False

    @property
    def starts_over(self) -> bool:
        """Whether its flags make it ignore the newest rescue file."""
        pairs = set(zip(self.arguments, self.arguments[1:]))
        chosen = any(flag == "-dorescuefrom" and value != "0" for flag, value in pairs)
        is_named = not {"-load_save", "-rescuefile"}.isdisjoint(self.arguments)
        return chosen or is_named or ("-autorescue", "0") in pairs


def caller() -> Caller | None:
    try:
        ad = read_ad(os.environ.get("_CONDOR_JOB_AD", ""))
    except OSError:
        ad = {}
    if not ad.get("userlog", "").endswith(".dagman.log"):
        ad = {}  # some other job's
    cluster = ad.get("clusterid") or os.environ.get("CONDOR_ID", "").partition(".")[0]
    if not cluster.isdigit():
        return None
    out = os.environ.get("_CONDOR_DAGMAN_LOG")
    dag = ad.get("userlog", "").removesuffix(".dagman.log") or (out or "").removesuffix(
        ".dagman.out"
    )
    return Caller(
        cluster=int(cluster),
        identity=ad.get("globaljobid", cluster),
        dag=os.path.abspath(dag) if dag else None,
        out=out,
        arguments=ad.get("arguments", "").lower().split(),
        is_inner="dagmanjobid" in ad,
    )


def said_last(out: str | None, marker: str, most_bytes: int = _MOST_OUT_BYTES) -> str:
    """The end of dagman.out, from just after the last `marker`."""
    try:
        with open(out or "", "rb") as file:
            size = os.fstat(file.fileno()).st_size
            for length in (min(256 * 1024, most_bytes), most_bytes):
                file.seek(max(size - length, 0))
                _, found, rest = file.read(length).rpartition(marker.encode())
                if found:
                    return os.fsdecode(rest)
    except OSError:
        pass
    return ""


def rescue_written(dag: str) -> str | None:
    """The rescue file that the last run says it wrote. It may be gone since."""
    written, _, later = said_last(f"{dag}.dagman.out", WRITING_RESCUE).partition("\n")
    number = re.findall(r"\.rescue\d+", written)
    return dag + number[-1] if number and "STARTING UP" not in later else None


def says_halted(out: str) -> bool:
    """In the words of DAGMan 23, and of 25."""
    for halted, resumed in (
        ("DAG is halted because", "from halted to running"),
        ("(DAG_STATUS_HALTED)", "DAG status: "),
    ):
        since = said_last(out, halted, 1024**2)
        if since and resumed not in since and "STARTING UP" not in since:
            return True
    return False


def was_aborted(dag: str) -> bool:
    """By an ABORT-DAG-ON, in its last run."""
    since = said_last(f"{dag}.dagman.out", "we got the ABORT exit value")
    return bool(since) and "STARTING UP" not in since


def submitted_as(dag: str) -> tuple[str | None, list[str]]:
    """Where its last DAGMan ran, if that can be told, and its flags that bear on where and when."""
    typed = said_last(f"{dag}.dagman.out", "DAG Input file is ").partition("\n")[0]
    place = dag.removesuffix(f"/{os.path.normpath(typed)}")
    words = said_last(f"{dag}.condor.sub", "\narguments").partition("\n")[0].lower()
    flags = ["-usedagdir"] * bool(re.search(r" -usedagdir\b", words))
    for flag, value in re.findall(r" (-max(?:jobs|idle|pre|post)) (\d+)", words):
        flags += [flag, value] * ((flag, value) != ("-maxidle", "1000"))  # which 23 adds itself
    return None if place == dag else place, flags


def submit_error(out: str | None, node: str) -> str:
    """Why DAGMan could not submit the node's job."""
    said = said_last(out, f" Node {node} job(s)...", 256 * 1024)
    _, _, told = said.partition("Job submit failed")[0].partition("ERROR")
    # Its line numbers are those of our copy.
    told = re.sub(r"\d+/\d+/\d+ [\d:]+|on Line \d+ of submit file:|Submit:-?\d+:", " ", told)
    return shortened(" ".join(told.split()).lstrip(": "), 500) or f"{out} says why"


def node_log(dag: str | None, out: str | None) -> str | None:
    """DAGMAN_DEFAULT_NODE_LOG can move it."""
    named = said_last(out, "Default node log file is: <").partition(">\n")[0]
    return os.path.normpath(named) if os.path.isabs(named) else dag and f"{dag}.nodes.log"


def latest_dagman(dag: str) -> Job | None:
    """The job of the DAGMan that was last submitted for this DAG."""
    try:
        events = [event for data in raw_events(f"{dag}.dagman.log") if (event := parse_event(data))]
    except FileNotFoundError:
        return None
    last = next((event.cluster for event in reversed(events) if event.kind == 0), None)
    return next(iter(jobs_of([event for event in events if event.cluster == last])), None)
