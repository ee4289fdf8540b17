"""What a hook knows before it reads its node's state."""

from __future__ import annotations

import os

from crabwrap.core.errors import CrabwrapError
from crabwrap.core.record import Record
from crabwrap.store.folder import key_of
from crabwrap.store.plan import Spec, read_spec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from crabwrap.attempt.runner.job import RunnerJob
    from crabwrap.condor.job import Job
    from crabwrap.condor.submit import Description
    from crabwrap.core.node import Pending
    from crabwrap.core.policy import Policy
    from crabwrap.store.folder import Folder
    from crabwrap.store.run import DagRun


class Context(Record):
    folder: Folder
    policy: Policy
    run: DagRun
    node: str
    dag_node: str  # DAGMan's name for it
    directory: str
    plan: str | None = None  # where `wrap` put its spec; None if it was wired by hand
    submit: str | None = None  # its submit file, if one who wired it by hand named it
    macros: Mapping[str, str] = {}  # DAGMan's values, for its own scripts
    # Each node's newest jobs, where a command has read the event log once for them all.
    logged: Mapping[str, Sequence[Job]] | None = None
    _spec: Spec | None = None

    @classmethod
    def of(cls, folder: Folder, policy: Policy, run: DagRun, dag_node: str) -> Context:
        node, here = run.own_name(dag_node), os.getcwd()
        return cls(
            folder=folder, policy=policy, run=run, node=node, dag_node=dag_node, directory=here
        )

    @property
    def spec(self) -> Spec:
        """Read on first use: a deferral needs none."""
        if not self._spec:
            plan = self.plan
            self._spec = read_spec(self.folder, plan) if plan else Spec(submit=self.submit)
        return self._spec

    def describe(self, job: Job | None = None) -> Description | None:
        """The user's submit description, as it is now. With a `job`, its ids expand too."""
        from crabwrap.condor.dagfile import variables
        from crabwrap.condor.submit import Description, read_source

        spec = self.spec
        if spec.inline is None and spec.submit is None:
            return None
        path = self.folder.file(spec.settings) if spec.settings else spec.submit or ""
        text = spec.inline or read_source(os.path.join(self.directory, path))
        before, after = variables(spec.variables)
        known = {"JOB": self.dag_node, **(job.id_macros if job else {}), **before}
        if not spec.numbers:
            return Description(text, known, after, self.directory)
        from crabwrap.condor.numbered import numbered

        first = self.run.first_cluster or self.run.cluster or 1
        later, *numbers = spec.kept[1:] if spec.kept and spec.kept[0] == first else spec.numbers
        return numbered(text, known, after, self.directory, [first + later, *numbers])

    def describe_if_readable(self, job: Job | None = None) -> Description | None:
        """For those who can do without. PRE itself fails a node whose submit file is unreadable."""
        try:
            return self.describe(job)
        except CrabwrapError:
            return None

    def as_of(self, pending: Pending) -> Context:
        """For settling an attempt that another hook began."""
        if pending.directory is None:
            return self
        return self.replace(
            dag_node=pending.dag_node,
            directory=self.folder.moved(pending.directory, pending.home or self.run.home),
            plan=pending.plan,
            submit=pending.submit,
            macros=pending.macros,
            _spec=None,
        )

    def runner_job(self, pending: Pending, description: Description | None = None) -> RunnerJob:
        from crabwrap.attempt.runner.job import RunnerJob
        from crabwrap.condor.submit import Description

        return RunnerJob(
            policy=self.policy,
            description=description or Description(""),  # POST needs none
            state_dir=self.folder.path,
            key=key_of(self.node),
            token=pending.token,
            directory=self.directory,
            is_renumbered=bool(self.spec.numbers),
        )
