"""Lets condor_submit find a mistake in a plain submit file at once, as it would have without us.

DAGMan would find it too, but it takes half a minute over each job that it cannot submit.
"""

from __future__ import annotations

import re
import shutil
from tempfile import NamedTemporaryFile

from crabwrap.condor.commands import CondorError, run_once
from crabwrap.condor.dag import Node
from crabwrap.condor.dagfile import variables
from crabwrap.condor.numbered import numbered
from crabwrap.condor.submit import literal
from crabwrap.core.errors import CrabwrapError
from crabwrap.store.folder import Folder
from crabwrap.store.roster import has_finished
from crabwrap.store.source import Queued


def rehearse(dag: Queued, folder: Folder) -> None:
    """One bad item fails only its own node, so the file is refused only if three jobs all are."""
    if not shutil.which("condor_submit"):
        return  # `wrap` needs no HTCondor
    nodes, said = dag.nodes, []
    if dag.roster.cluster:  # it has run, and a finished job's input may be gone by now
        nodes = [node for node in nodes if not has_finished(folder, node.name)] or nodes
    for node in dict.fromkeys([nodes[0], nodes[len(nodes) // 2], nodes[-1]]):
        mistake = _mistake(node, dag.top.directory)
        if not mistake:
            return
        said.append(mistake)
    raise CrabwrapError(
        f"{dag.top.path}: condor_submit refuses its jobs. {said[0]}\nMend that, and try again."
    )


def _mistake(node: Node, directory: str) -> str | None:
    _, after = variables(node.variables)
    description = numbered(node.inline or "", {}, after, directory, [1, *node.numbers[1:]])
    lines = [f"SUBMIT_FILE = {literal(node.submit)}", description.head]
    lines += [*map(" = ".join, description.appended.items()), "queue", ""]
    with NamedTemporaryFile("w", encoding="utf-8", errors="surrogateescape") as file:
        file.write("\n".join(lines))
        file.flush()
        try:
            run_once(["condor_submit", "-dry-run", "/dev/null", file.name], cwd=directory)
        except CondorError as error:
            told = str(error).partition("ERROR")[2] or str(error)
            # Its line numbers and its file name are those of our copy.
            ours = rf'on Line \d+ of submit file:|"?{re.escape(file.name)}"?(, Line \d+)?|Dry-Run.*'
            told = re.sub(r"Submit:-?\d+:| \(line \d+\)", "", told)
            return " ".join(re.sub(ours, " ", told).split()).lstrip(": ")[:500]
    return None
