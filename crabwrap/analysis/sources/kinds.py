"""The kinds of jobs that ran without us, from what HTCondor's own records show of them."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from os.path import commonprefix
from typing import NamedTuple

from crabwrap.core.kinds import Kind, name_of
from crabwrap.core.stages import Table, row_of, shapes, stage_of
from crabwrap.core.text import digest, some

_MOST_ROWS = 1000  # enough to choose the columns by
_JOB_ID = re.compile(r"[0-9]+\.[0-9]+")


class Command(NamedTuple):
    """What a job's ad says of its program."""

    owner: str
    executable: str
    arguments: str
    requests: str  # as written, since the value of an expression varies
    node: str


def shape_of(text: str) -> object:
    return "0.0" if _JOB_ID.fullmatch(text) else next(shapes([text]))


def stages_of(jobs: Sequence[tuple[str, Mapping[str, str], int]]) -> list[str]:
    """Takes a node's name, its variables, and how many nodes it stands for."""
    rows = [(row_of(name, variables), nodes) for name, variables, nodes in jobs]
    columns = Table(rows=sorted(rows, key=lambda row: -row[1])[:_MOST_ROWS]).stage_columns()
    return [stage_of(row, columns) for row, _ in rows]


def kinds_of(commands: Sequence[Command]) -> dict[Command, Kind]:
    programs: dict[tuple[str, str], list[Command]] = defaultdict(list)
    for command in commands:
        programs[command.owner, re.sub(r"\d+", "0", command.executable)].append(command)
    kinds: dict[Command, Kind] = {}
    for program, group in programs.items():
        first: dict[object, Command] = {}
        texts = (f"{one.node} {one.executable} {one.arguments}" for one in group)
        alike = [first.setdefault(shape, one) for shape, one in zip(shapes(texts), group)]
        counts = Counter(alike)
        jobs = [(c.node, {"": c.executable, "arguments": c.arguments}, counts[c]) for c in counts]
        stages = dict(zip(counts, stages_of(jobs)))
        files: dict[str, set[str]] = defaultdict(set)
        for command, model in zip(group, alike):
            files[stages[model]].add(command.executable.rpartition("/")[2])
        made: dict[tuple[str, str], Kind] = {}
        for command, model in zip(group, alike):
            stage = stages[model]
            if (stage, command.requests) not in made:
                name = name_of(_pattern(sorted(files[stage])), command.arguments, stage)
                work = digest(f"{program} {stage} {command.requests}")
                made[stage, command.requests] = Kind(work=work, name=name)
            kinds[command] = made[stage, command.requests]
    return kinds


def name_for(nodes: Sequence[str]) -> str:
    """Of a kind whose program is unknown, from some of its nodes' names: such as fit_*."""
    names = sorted(set(nodes))
    if all(map(_JOB_ID.fullmatch, names)):
        return f"jobs like {nodes[0]}"
    return name_of(_pattern(names).replace("/", "|"))


def _pattern(names: Sequence[str]) -> str:
    if len(names) == 1:
        return names[0]
    starred = sorted({re.sub(r"\d+", "*", name) for name in names})
    if len(starred) == 1:
        return starred[0]
    start = re.sub(r"[^\W_]*$", "", commonprefix(starred))
    end = re.sub(r"^[^\W_]*", "", commonprefix([name[::-1] for name in starred])[::-1])
    if any(map(str.isalpha, start + end)):
        return re.sub(r"\*+", "*", f"{start}*{end}")
    return some(starred)
