"""What a hook knows before it reads its node's state."""

from __future__ import annotations

import os

from crabwrap.attempt.runner.job import RunnerJob
from crabwrap.condor.dagfile import variables
from crabwrap.condor.submit import Description, read_source
from crabwrap.core.record import Record
from crabwrap.store.folder import key_of
from crabwrap.store.plan import Spec, read_spec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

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

    @property
    def spec(self) -> Spec:
        """Read on first use: a deferral needs none."""
        if "_spec" not in self.__dict__:
            self._spec = (
                read_spec(self.folder, self.plan) if self.plan else Spec(submit=self.submit)
            )
        return self._spec

    def describe(self) -> Description | None:
        """The user's submit description, as it is now."""
        spec = self.spec
        if spec.inline is None and spec.submit is None:
            return None
        text = spec.inline or read_source(os.path.join(self.directory, spec.submit or ""))
        before, after = variables(spec.variables)
        return Description(text, {"JOB": self.dag_node, **before}, after, self.directory)

    def as_of(self, pending: Mapping[str, Any]) -> Context:
        """For settling an attempt that another hook began."""
        kept = ("dag_node", "directory", "plan", "submit", "macros")
        values = {name: pending[name] for name in kept if name in pending}
        home = pending.get("home") or self.run.home
        values["directory"] = self.folder.moved(values["directory"], home)
        return Context(
            folder=self.folder, policy=self.policy, run=self.run, node=self.node, **values
        )

    def runner_job(
        self, pending: Mapping[str, Any], description: Description | None = None
    ) -> RunnerJob:
        return RunnerJob(
            policy=self.policy,
            description=description or Description(""),  # POST needs none
            state_dir=self.folder.path,
            key=key_of(self.node),
            token=pending["token"],
            directory=self.directory,
            since=pending["time"],
            site_attribute=self.policy.pool["site_attribute"],
        )
