"""A person copies, moves, edits, halts, deletes rescue files and resubmits, in any order.

The model is what plain DAGMan would do: each folder has a set of finished nodes, and a run starts
exactly the others that it can reach. Every run is a real one.
"""

import os
import shutil
from dataclasses import dataclass, field
from itertools import count

import pytest
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

pytestmark = [pytest.mark.pool, pytest.mark.minutes]

JOB = """
echo "$1 $PWD" >>{ledger}
[ ! -e halting ] || {{ rm halting; touch my.dag.halt; sleep 2; }}
[ ! -e "bad.$1" ]
"""


@dataclass
class Folder:
    nodes: str = "ABC"
    bad: str = "C"
    done: set = field(default_factory=set)
    is_halting: bool = False
    has_rescue: bool = False
    is_discarded: bool = False
    has_succeeded: bool = False

    def run(self):
        """The nodes that start."""
        started = []
        for node in (node for node in self.nodes if node not in self.done):
            started.append(node)
            if node != self.bad:
                self.done.add(node)
            if node == self.bad or self.is_halting:
                break
        self.is_halting &= not started
        self.done &= set(self.nodes)
        self.has_succeeded = self.done == set(self.nodes)
        self.has_rescue, self.is_discarded = not self.has_succeeded, False
        return started


def machine_in(project):
    numbers = count()
    ledger = project.write("ledger", "")

    class Person(RuleBasedStateMachine):
        """Each step is a few changes and then a command, so that few runs show much."""

        def __init__(self):
            super().__init__()
            self.name = f"day{next(numbers)}"
            self.folders = {self.name: Folder()}
            project.script(f"{self.name}/a.sh", JOB.format(ledger=ledger))
            submit = "universe = local\nexecutable = a.sh\narguments = $(JOB)\nqueue\n"
            project.write(f"{self.name}/a.sub", submit)
            self.write_files()
            self.expect("submit")

        @property
        def model(self):
            return self.folders[self.name]

        @property
        def path(self):
            return project.path / self.name

        def write_files(self):
            nodes = self.model.nodes
            lines = [f"JOB {node} a.sub\nRETRY {node} 0" for node in nodes]
            lines += [f"PARENT {a} CHILD {b}" for a, b in zip(nodes, nodes[1:])]
            project.dag("\n".join(lines), f"{self.name}/my.dag")
            for path in self.path.glob("bad.*"):
                path.unlink()
            project.write(f"{self.name}/bad.{self.model.bad}", "")

        def others(self):
            folders = (project.path / name for name in self.folders if name != self.name)
            files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
            return {path: path.read_bytes() for path in files}

        # The changes.

        def copy(self, how="copytree"):
            old, new = self.name, f"day{next(numbers)}"
            if how == "copytree":
                shutil.copytree(self.path, project.path / new, symlinks=True)
            else:
                project.run(*how.split(), old, new)
            self.folders[new] = Folder(**{**vars(self.model), "done": set(self.model.done)})
            if how == "mv":
                del self.folders[old]
            self.name = new

        def copy_with_new_times(self):
            self.copy("cp -r")

        def move(self):
            self.copy("mv")

        def go_back(self):
            self.name = next(iter(self.folders))

        def take_out_or_put_back(self):
            self.model.nodes = {"ABC": "BC", "BC": "ABCD", "ABCD": "ABC"}[self.model.nodes]
            self.write_files()

        def break_another(self):
            self.model.bad = {"C": "B", "B": "none", "none": "C"}[self.model.bad]
            self.write_files()

        def halt(self):
            self.model.is_halting = True
            project.write(f"{self.name}/halting", "")

        def delete_rescues(self):
            for path in self.path.glob("*.rescue*"):
                path.unlink()
            if self.model.has_rescue:
                self.model.done, self.model.has_rescue, self.model.is_discarded = set(), False, True

        def undo_a_node(self):
            rescues = list(self.path.glob("*.rescue???"))
            if self.model.has_rescue and "B" in self.model.done:
                project.run("sed", "-i", "/^DONE B$/d", *rescues)
                self.model.done.remove("B")

        # The commands.

        def expect(self, command):
            model, before = self.model, self.others()
            ledger.write_text("")
            if command == "force" or model.has_succeeded:
                command, model.done = "force", set()
            if command == "resubmit" and model.is_discarded:
                assert "gone" in project.crabwrap(command, "my.dag", cwd=self.name, code=2).stderr
                command = "submit"
            if command == "plain":
                done = project.crabwrap("unwrap", "my.dag", cwd=self.name, code=None)
                assert not done.returncode or (model.is_discarded and "gone" in done.stderr)
                project.run("condor_submit_dag", "-update_submit", "my.dag", cwd=self.name)
                project.finish(f"{self.name}/my.dag")
            else:
                words = ["submit", "-force"] if command == "force" else [command]
                project.crabwrap(words[0], "my.dag", *words[1:], cwd=self.name)
                project.finish(f"{self.name}/my.crab.dag")
            here = os.path.realpath(self.path)
            assert ledger.read_text().splitlines() == [f"{node} {here}" for node in model.run()]
            assert self.others() == before
            nodes = project.status(f"{self.name}/my.dag")["nodes"]
            assert {node["name"] for node in nodes if node["state"] == "succeeded"} == model.done

        @rule(
            changes=st.lists(st.sampled_from(CHANGES), min_size=1, max_size=4),
            command=st.sampled_from(["resubmit", "submit", "plain", "resubmit", "force"]),
        )
        def step(self, changes, command):
            for change in changes:
                getattr(self, change)()
            self.expect(command)

    return Person


CHANGES = [
    "copy",
    "move",
    "take_out_or_put_back",
    "break_another",
    "halt",
    "delete_rescues",
    "undo_a_node",
    "copy_with_new_times",
    "go_back",
]


@pytest.mark.parametrize(
    "number", [0, *(pytest.param(n, marks=pytest.mark.thorough) for n in range(1, 10))]
)
def test_no_job_strays_and_no_discarded_run_counts(project, number):
    few = settings(max_examples=2, stateful_step_count=6, phases=[Phase.generate])
    run_state_machine_as_test(seed(number)(machine_in(project)), settings=few)
