"""Tells apart and names the kinds of jobs that ran without us, from the words that are recorded."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from os.path import commonprefix

from crabwrap.core.kinds import name_of
from crabwrap.core.stages import Table, row_of, shapes, stage_of
from crabwrap.core.text import some

_MOST_ROWS = 1000  # enough to choose the columns by
_JOB_ID = re.compile(r"[0-9]+\.[0-9]+")


def shape_of(text: str) -> object:
    return "0.0" if _JOB_ID.fullmatch(text) else next(shapes([text]))


def stages_of(jobs: Sequence[tuple[str, Mapping[str, str], int]]) -> list[str]:
    """Takes a node's name, its variables, and how many nodes it stands for."""
    rows = [(row_of(name, variables), nodes) for name, variables, nodes in jobs]
    columns = Table(rows=sorted(rows, key=lambda row: -row[1])[:_MOST_ROWS]).stage_columns()
    return [stage_of(row, columns) for row, _ in rows]


def name_for(nodes: Sequence[str]) -> str:
    """Of a kind whose program is unknown, from some of its nodes' names: such as fit_*."""
    names = sorted(set(nodes))
    if all(map(_JOB_ID.fullmatch, names)):
        return f"jobs like {nodes[0]}"
    return name_of(pattern_of(names).replace("/", "|"))


def pattern_of(names: Sequence[str]) -> str:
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
