"""Which nodes come out as siblings, from the DAG's files to what PRE sees."""

import re
from collections import defaultdict

import pytest

from crabwrap import wrap
from crabwrap.attempt.context import Context
from crabwrap.attempt.kinds import kind_of, released_work
from crabwrap.loading.policy_file import load_policy
from crabwrap.store.folder import Folder

WRAPPER = "executable = run.sh\narguments = $(args)\nqueue\n"


class Project:
    def __init__(self, path):
        self.path, self.policy = path, load_policy("default")

    def write(self, name, text):
        (self.path / name).write_text(text)

    def context(self, node, **more):
        folder, directory = Folder(self.path / "my.dag.crabwrap"), str(self.path)
        return Context(
            folder=folder, policy=self.policy, node=node, dag_node=node, directory=directory, **more
        )

    def wrap(self, lines):
        self.write("my.dag", "\n".join([*lines, ""]))
        text = wrap(self.path / "my.dag").read_text()
        found = re.findall(r"(?m)^SCRIPT .*? PRE (\S+) .*?([0-9a-f]{12}:\d+)", text)
        assert found
        return [self.context(node, plan=plan) for node, plan in found]

    def kinds(self, lines):
        return kinds(self.wrap(lines))


def kinds(contexts):
    """Each kind's name and size."""
    nodes = defaultdict(list)
    for context in contexts:
        kind = kind_of(context, context.describe())
        nodes[kind.work].append(kind.name)
    return sorted((*set(names), len(names)) for names in nodes.values())


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path)
    made.write("a.sub", WRAPPER)
    return made


def test_the_stages_of_a_wrapper_are_kinds(project):
    dag = [
        f'JOB n{i} a.sub\nVARS n{i} args="{("align", "sort")[i % 2]} s{i // 2}"' for i in range(8)
    ]
    assert project.kinds(dag) == [("run.sh align", 4), ("run.sh sort", 4)]
    assert project.wrap(dag)[0].plan == project.wrap(dag)[0].plan


def test_one_merge_is_found_among_thousands(project):
    dag = [f"JOB work_{i} a.sub" for i in range(3000)] + ["JOB merge a.sub"]
    assert kinds(project.wrap(dag)[-3:]) == [("run.sh merge", 1), ("run.sh work", 2)]


def test_a_variable_that_is_never_used_is_no_stage(project):
    dag = [f'JOB n{i} a.sub\nVARS n{i} stage="{"ab"[i % 2]}" args="{i}"' for i in range(8)]
    assert project.kinds(dag) == [("run.sh", 8)]


def test_a_plain_node_keeps_the_released_digest(project):
    project.write("a.sub", f"n = 2\nrequest_cpus = $(n)\nrequirements = HasX\n{WRAPPER}")
    for context in project.wrap(f'JOB n{i} a.sub\nVARS n{i} args="{i}"' for i in range(4)):
        description = context.describe()
        assert kind_of(context, description).work == released_work(context, description)


@pytest.mark.parametrize("key", ["request_cpus", "request_gpus", "requirements"])
def test_needs_that_differ_part_the_nodes_of_one_file(project, key):
    project.write("a.sub", f"{key} = $(x)\n{WRAPPER}")
    dag = [f'JOB n{i} a.sub\nVARS n{i} x="{1 + i % 2}"' for i in range(4)]
    assert project.kinds(dag) == [("run.sh", 2), ("run.sh", 2)]


def test_pegasus_nodes_go_by_their_transformation(project):
    names = [f"{program}_ID{i}" for program in ("find", "sum") for i in range(3)]
    for name in names:
        program = f'+pegasus_wf_xformation = "d::{name.partition("_")[0]}"'
        project.write(f"{name}.sub", f"executable = {name}.sh\n{program}\nqueue\n")
    expected = [("d::find", 3), ("d::sum", 3)]
    assert project.kinds(f"JOB {name} {name}.sub" for name in names) == expected
    assert kinds(project.context(name, submit=f"{name}.sub") for name in names) == expected


def inline(name, arguments, executable="run.sh"):
    return f"JOB {name} {{\nexecutable = {executable}\narguments = {arguments}\n}}"


def test_siblings_with_a_description_each_are_one_kind(project):
    dag = [inline(f"{a}_{b}", f"{a} {b}.fq") for a in ("fit", "sum") for b in ("ant", "bee", "cow")]
    assert project.kinds(dag) == [("run.sh fit", 3), ("run.sh sum", 3)]


def test_descriptions_that_differ_in_a_word_stay_apart(project):
    assert project.kinds([inline("n1", "fit"), inline("n2", "sum")]) == [("run.sh", 1)] * 2


def test_a_chain_of_numbered_descriptions_stays_apart(project):
    dag = [inline("n1", "1"), inline("n2", "2")]
    assert project.kinds(dag) == [("run.sh", 2)]
    assert project.kinds([*dag, "PARENT n1 CHILD n2"]) == [("run.sh", 1)] * 2


def test_scripts_for_each_node_are_compared(project):
    for i in range(4):
        project.write(f"job_{i}.sh", f"#!/bin/sh\n{'fit' if i else 'fetch'} --seed {i}\n")
    dag = [inline(f"job_{i}", "", f"job_{i}.sh") for i in range(4)]
    assert project.kinds(dag) == [("job", 3), ("job_0.sh", 1)]


def test_with_no_plan_a_file_named_after_its_node_finds_its_siblings(project):
    names = ["fit_1", "fit_2", "sum_1", "step1", "step2"]
    for name in names:
        project.write(f"{name}.sub", f"executable = run.sh\narguments = {name[-1]}\nqueue\n")
    found = kinds(project.context(name, submit=f"{name}.sub") for name in names)
    assert [size for _, size in found] == [1, 1, 1, 2]


def test_the_same_command_under_other_names_stays_apart(project):
    for name in ("fit", "sum"):
        project.write(f"{name}.sub", "executable = run.sh\narguments = $(JOB)\nqueue\n")
    assert project.kinds(["JOB fit fit.sub", "JOB sum sum.sub"]) == [("run.sh", 1)] * 2


@pytest.mark.parametrize("attribute", ["Want", "DESIRED_Sites"])
def test_an_attribute_that_chooses_machines_parts_the_nodes_of_one_file(project, attribute):
    text = f'executable = a\n+{attribute} = "$(site)"\nrequirements = GLIDEIN_Site == MY.Want\n'
    project.write("a.sub", f"{text}queue\n")
    lines = [f'JOB n{n} a.sub\nVARS n{n} site="S{n // 4}"' for n in range(6)]
    assert sorted(size for _, size in project.kinds(lines)) == [2, 4]
