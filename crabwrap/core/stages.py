"""Tells the stages of a pipeline from its samples, where one wrapper script runs them all.

Think of a table with a row for each node, and a column for each word of its name and of its VARS.
In `liver_align_3`, one column has the sample, one the stage, and one a number. The evidence that
a column has the stage is, from the strongest:

1. Its label says so (`stage="align"`, `--cmd align`), or its words are scripts (`fit.py`).
2. It changes from parent to child. A sample is what a child has in common with its parent.
3. It has few words, and several nodes share them.

Numbers are dropped, except in the likes of `step2`. So are the variables that name a sample.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from crabwrap.core.kinds import NUMBERED, SCRIPTS
from crabwrap.core.record import Record

_PROGRAM_LABELS = (*NUMBERED, "task", "cmd", "command", "action", "script", "program", "tool")
_SAMPLE_LABELS = ("sample", "subject", "dataset", "input", "output", "file", "seed", "site", "chr")
_MOST_STAGES = 30  # by counting alone
_MOST_LABELLED = 200
_MOST_NUMBERED = 12  # fit1.py and fit2.py are two programs, but cfg_1.py to cfg_90.py are one
_MOST_WORDS = 12  # of one value; a stage comes early in a command
_SEVERAL = 3
_LABEL = re.compile(rf"(?:.*[_-]|macro|sub)?({'|'.join(_PROGRAM_LABELS)}|mode)(?:_?name)?")
_STEP = re.compile(rf"(?:{'|'.join(NUMBERED)})[\W_]{{0,3}}\d+")
_NUMBERED_SCRIPT = re.compile(rf"\d[\w-]*(?:{'|'.join(map(re.escape, SCRIPTS))})\b", re.I)
_WORD = re.compile(r"[\d_-]*([^\W\d_]+(?:[\d_-][^\W\d_]+)*)[\d_-]*")
_NO_WORD = re.compile(r"(?=.*\d)[\da-f]{3,}|[\d-]*\de-?\d+|chr(?:\d+|[XYM]|MT)")
_CONFIGS = (".yaml", ".yml", ".toml", ".json", ".cfg", ".ini")
_NAME_PART = re.compile(r"[^\W_]+")
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


class Source:
    """Where a column comes from."""

    LABELLED, VARIABLE, NAME = range(3)


Column = tuple[int, str, int]  # its source, its label, and the word's place
Row = Mapping[Column, str]
Link = tuple[Row, Row]  # a parent and its child


def row_of(name: str, variables: Mapping[str, str]) -> Row:
    """`variables` are those that reach the job, with names in lower case."""
    row = {
        (Source.NAME, "", place): _stem(part) for place, part in enumerate(_NAME_PART.findall(name))
    }
    row[Source.NAME, "step", 0] = " ".join(_STEP.findall(name.lower()))
    for variable, value in variables.items():
        row.update(_cells(variable, value))
    return row


def _cells(variable: str, value: str) -> Iterator[tuple[Column, str]]:
    label, scripts = variable, 0
    for place, word in enumerate(value.replace("=", " ").split()[:_MOST_WORDS]):
        word, hint = word.strip("\"'").rpartition("/")[2], _LABEL.fullmatch(label)
        if word.endswith(SCRIPTS):
            yield (Source.LABELLED, variable, scripts), word
            yield (Source.VARIABLE, variable, place), _stem(word.rpartition(".")[0])
            scripts += 1
        elif label == "-m" and "." in word and word[0].isalpha():  # a Python module
            yield (Source.LABELLED, label, -1), word
        elif hint and hint[1] != "mode" and _stem(word):
            yield (Source.LABELLED, label, -1), _stem(word)
        elif not any(sample in label for sample in _SAMPLE_LABELS):
            yield (Source.VARIABLE, variable, place), _stem(word)
        step = _STEP.match(word.lower()) or _STEP.fullmatch(f"{hint and hint[1]} {word}")
        if step:
            yield (Source.VARIABLE, label, -1), step[0].replace(" ", "")
        label = word.lower() if word.startswith("-") or _LABEL.fullmatch(word.lower()) else ""


@lru_cache(maxsize=1024)
def _stem(word: str) -> str:
    """Without the numbers around it. A data file, a number, a hash or a chromosome has none."""
    found = _WORD.fullmatch(word.rpartition(".")[0] if word.endswith(_CONFIGS) else word)
    return found[1] if found and not _NO_WORD.fullmatch(word) else ""


def shapes(texts: Iterable[str]) -> Iterator[object]:
    """Nodes that differ only in numbers have one shape, and only one of them need be parsed."""
    for text in texts:
        shape = text.encode("utf-8", "surrogatepass").translate(_ZEROS)
        lowered = text.lower()
        has_step = "step" in lowered or "stage" in lowered or "phase" in lowered
        if "." in text and _NUMBERED_SCRIPT.search(text):
            yield shape, *_STEP.findall(lowered), *_NUMBERED_SCRIPT.findall(text)
        else:
            yield (shape, *_STEP.findall(lowered)) if has_step else shape


def stage_of(row: Row, columns: Sequence[Column]) -> str:
    return " ".join(dict.fromkeys(filter(None, map(row.get, columns))))


class Table(Record):
    rows: Sequence[tuple[Row, int]]  # each with the number of nodes that have it
    links: Sequence[Link] = ()

    def stage_columns(self) -> list[Column]:
        """Empty if the nodes all seem to run one program."""
        spread = Counter(column for row, _ in self.rows for column in row)
        sizes = {column: len(self._count([column])) for column, _ in spread.most_common(100)}
        varied = sorted((c for c in sizes if sizes[c] > 1), key=lambda c: (sizes[c], c))
        chosen = [c for c in varied if c[0] == Source.LABELLED and self._names_programs(c)]
        is_settled = any("task" not in label for _, label, _ in chosen)  # a task may be a sample
        few = [c for c in varied if sizes[c] <= _MOST_STAGES]
        fresh = [c for c in few if not self._is_inherited(c)]
        for column in fresh:
            if self._parts_generations(chosen, column):
                chosen.append(column)
        # Until a stage is known, what children inherit may be one: each may run its nodes in turn.
        for column in () if is_settled else fresh if chosen else few:
            if self._parts_crowds(chosen, column):
                chosen.append(column)
        return chosen

    def _names_programs(self, column: Column) -> bool:
        nodes = self._count([column])
        unnumbered = {re.sub(r"\d+", "", word) for word in nodes}
        is_series = len(nodes) > max(_MOST_NUMBERED, 2 * len(unnumbered))
        return len(nodes) <= _MOST_LABELLED and (not is_series or _are_shared(nodes))

    def _count(self, columns: Sequence[Column]) -> Counter[str]:
        nodes: Counter[str] = Counter()
        for row, number in self.rows:
            nodes[stage_of(row, columns)] += number
        return nodes

    def _is_inherited(self, column: Column) -> bool:
        pairs = [(parent.get(column), child.get(column)) for parent, child in self.links]
        same = [one == other for one, other in pairs if one and other]
        return 2 * sum(same) > len(same)

    def _parts_generations(self, chosen: Sequence[Column], column: Column) -> bool:
        """Whether it tells most parents from their children, of those that still look alike."""
        differs = [
            parent.get(column) != child.get(column)
            for parent, child in self.links
            if stage_of(parent, chosen) == stage_of(child, chosen)
        ]
        # Every node has a name of its own, so a name that no other shares shows nothing.
        is_shared = column[0] != Source.NAME or _are_shared(self._count([column]))
        return is_shared and 2 * sum(differs) > len(differs)

    def _parts_crowds(self, chosen: Sequence[Column], column: Column) -> bool:
        """Whether it makes more kinds, and still leaves most nodes with siblings."""
        before, after = self._count(chosen), self._count([*chosen, column])
        return len(after) > len(before) and _are_shared(after)


def _are_shared(nodes: Counter[str]) -> bool:
    """A few may stand alone, such as the split before a wide layer and the merge after it."""
    shared = [number for number in nodes.values() if number > 1]
    return sum(shared) >= max(_SEVERAL, 0.6 * sum(nodes.values()))


def sample_words(name: str, stage: str) -> set[str]:
    """The words of a node's name that are not its stage. With no stage, any of them might be."""
    letters = r"[^\W\d_]+"
    return set(re.findall(letters, name)) - set(re.findall(letters, stage)) if stage else set()
