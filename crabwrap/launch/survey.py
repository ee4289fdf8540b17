"""Which nodes can take the hooks, and why the others are left as they are."""

from __future__ import annotations

import os
from functools import cached_property

from crabwrap.condor.dag import Dag, Node
from crabwrap.condor.dagfile import variables
from crabwrap.condor.submit import Description, read_source
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.policy import Policy
from crabwrap.core.text import counted, some
from crabwrap.launch.kinds import Kinds

_MOST_WARNINGS = 100


class Survey:
    def __init__(self, dag: Dag, policy: Policy) -> None:
        self.dag, self.policy = dag, policy
        self.kinds = Kinds(dag, [node for node in dag.nodes if can_take_hooks(node)])
        self.may_have_several = False  # whether any node may have several jobs
        self._nodes_by_warning: dict[str, list[str]] = {}
        self._verdicts: dict[tuple[str, str], tuple[bool, str | None]] = {}

    @property
    def warnings(self) -> list[str]:
        said = [f"{some(names)}: {text}" for text, names in self._nodes_by_warning.items()]
        rest = len(said) - _MOST_WARNINGS
        return said[:_MOST_WARNINGS] + [f"And {counted(rest, 'more warning')}."] * (rest > 0)

    def warn(self, node: Node, text: str) -> None:
        self._nodes_by_warning.setdefault(text, []).append(node.name)

    def directory_of(self, node: Node) -> str:
        return os.path.normpath(os.path.join(self.dag.top.directory, node.directory))

    @cached_property
    def _children(self) -> set[str]:
        return {child for _, children in self.dag.edges for child in children}

    def takes_hooks(self, node: Node) -> bool:
        if not can_take_hooks(node):
            return False
        if (node.pre or node.post) and is_wired_by_hand(node):
            self.warn(node, "not wrapped, since the crabwrap hooks are wired in by hand already.")
            return False
        key = (node.directory, node.submit if node.inline is None else node.inline)
        verdict = self._verdicts.get(key)
        if verdict is None:
            if node.inline is None and not os.path.exists(self._path(node)):
                self._missing(node)
                self.may_have_several = True
                return not node.submit.endswith(".condor.sub")
            verdict = self._verdicts[key] = self._examine(node)
        if verdict[1]:
            self.warn(node, verdict[1])
        return verdict[0]

    def _path(self, node: Node) -> str:
        return os.path.join(self.directory_of(node), node.submit)

    def _missing(self, node: Node) -> None:
        """An earlier node or a PRE script may write it."""
        if node.pre or node.name in self._children:
            self.warn(
                node, "the submit file does not exist yet. It must by the time the node starts."
            )
            return
        beside = os.path.join(os.path.dirname(self.dag.top.path), node.directory, node.submit)
        cure = (
            "Run crabwrap there, or with -usedagdir."
            if os.path.exists(beside)
            else "Check the name."
        )
        where = f"It is beside the DAG. {cure}" if os.path.exists(beside) else cure
        raise CrabwrapError(
            f"{node.place}: the submit file {self._path(node)} does not exist. {where}"
        )

    def _examine(self, node: Node) -> tuple[bool, str | None]:
        if node.submit.endswith(".condor.sub") and node.inline is None:
            return False, "not wrapped, since it submits a DAG. Make it a SUBDAG EXTERNAL."
        try:
            text = read_source(self._path(node)) if node.inline is None else node.inline
            description = Description(text, *variables(node.variables), self.directory_of(node))
        except CrabwrapError as error:
            raise CrabwrapError(f"{node.place}: {error}") from None
        if not node.numbers:
            self.kinds.note(node, description, self.directory_of(node))
        self.may_have_several |= not description.is_one_job
        name = node.submit if node.inline is None else "its inline description"
        if description.obstacle:
            return False, f"not wrapped, since {description.obstacle} ({name})."
        if not description.has_queue and node.inline is None:
            if node.pre or node.name in self._children:
                return True, f"{name} has no queue statement yet."
            return False, f"not wrapped, since {name} has no queue statement."
        if _runs_dagman(description, self.directory_of(node)):
            return True, (
                "its job is DAGMan, and that inner DAG gets no policy: a job held in it stays held."
                " Make the node a SUBDAG EXTERNAL."
            )
        if self.policy.runner.enabled:
            from crabwrap.attempt.runner.lines import obstacle

            why = obstacle(description)
            return True, why and f"no runner, since {why}."
        return True, None


def _runs_dagman(description: Description, directory: str) -> bool:
    """By name, as Pegasus writes it, or through a script on the access point."""
    executable = description.value("executable") or ""
    if os.path.basename(executable) in ("condor_dagman", "pegasus-dagman"):
        return True
    if (description.value("universe") or "").lower() not in ("scheduler", "local"):
        return False
    try:
        return "condor_dagman" in read_source(os.path.join(directory, executable), 1024**2)
    except CrabwrapError:
        return False


def can_take_hooks(node: Node) -> bool:
    return node.kind == "JOB" and not (node.noop or node.done)


def is_wired_by_hand(node: Node) -> bool:
    words = (word for script in (node.pre, node.post) if script for word in script.command[:2])
    return any(os.path.basename(word) in ("crabwrap-pre", "crabwrap-post") for word in words)
