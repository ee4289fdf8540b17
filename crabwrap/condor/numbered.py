"""One job of a plain submit file, with the numbers that condor_submit would have given it.

As a node it is job 0 of a cluster of its own, so every such number has to be set by hand.
"""

from __future__ import annotations

import re

from crabwrap.condor.submit import Description

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

# The submit commands whose values are ClassAd expressions.
_EXPRESSIONS = (
    r"my\..+|requirements|rank|request_?\w+|require_gpus|periodic_\w+|on_exit_\w+|noop_job\w*"
    r"|retry_until|leave_in_queue|deferral_\w+|next_job_start_delay|concurrency_limits_expr"
    r"|allowed_\w+_duration|job_(max_vacate_time|lease_duration)|prio(rity)?|max_transfer_\w+"
)
_ID = r"(?:MY\.)?(ProcId|ClusterId)\b"
# Strings and macros come first, so that a name inside one is passed over.
_BARE = rf'(?i)"(?:[^"\\]|\\.)*"|\$\w*\([^()]*\)|(?<![\w.]){_ID}'
_AT_MATCH = rf"(?is)\$\$\((?:{_ID}(?::[^)]*)?|\[(.*?)\])\)"


def numbered(
    text: str,
    before: Mapping[str, str],
    after: Mapping[str, str],
    directory: str,
    numbers: Sequence[int],
) -> Description:
    """`text` ends in a bare `queue`. `numbers` are its Cluster, Process, Row and Step."""
    cluster, process, row, step = map(str, numbers)
    # These come first, since the file may use their names for macros of its own.
    first = {"Cluster": cluster, "ClusterId": cluster, "Process": process, "ProcId": process}
    first.update(Row=row, ItemIndex=row, Step=step)
    lines = [f"{name} = {value}" for name, value in first.items()]
    lines += [text.rpartition("\n")[0], ""]
    description = Description("\n".join([*lines, "queue"]), before, after, directory)
    for key, value in list(_with_ids(description, {"procid": process, "clusterid": cluster})):
        description.append(key, value)
    # Where DAGMan submits through condor_submit, only a queue variable can set these two.
    ids = {name: description.value(name) or "" for name in ("Process", "Cluster")}
    ids = {name: value for name, value in ids.items() if re.fullmatch(r"[\w.+:=/@-]+", value)}
    if ids:
        description.queue_line = f"queue {','.join(ids)} from ({','.join(ids.values())})"
    return description


def _with_ids(description: Description, ids: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The settings that read the job's attributes ProcId or ClusterId, with numbers for those."""

    def in_expression(text: str) -> str:
        return re.sub(_BARE, lambda found: ids[found[1].lower()] if found[1] else found[0], text)

    def at_match(found: re.Match[str]) -> str:
        return ids[found[1].lower()] if found[1] else f"$$([{in_expression(found[2])}])"

    values = description.all_raw()
    mentions = {key: raw for key, raw in values.items() if re.search(f"(?i){_ID}", raw)}
    expressions = {key for key in values if mentions and re.fullmatch(_EXPRESSIONS, key)}
    expressions |= description.macros_in(" ".join(values[key] for key in expressions))
    for key, raw in mentions.items():
        new = re.sub(_AT_MATCH, at_match, in_expression(raw) if key in expressions else raw)
        if new != raw:
            yield key, new
