"""The kinds of jobs that ran without us, from their ads."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import classad2

from crabwrap.analysis.sources.kinds import pattern_of, stages_of
from crabwrap.condor.jobads import Ad
from crabwrap.core.causes import cause_of
from crabwrap.core.kinds import name_of, transformation
from crabwrap.core.outcome import Outcome
from crabwrap.core.stages import shapes
from crabwrap.core.text import digest

_LONGEST_ARGUMENTS = 500  # that are kept; a program's stage comes early
_MOST_REQUESTS = 6  # of one program; with more, each job has its own


class Program(NamedTuple):
    owner: str
    path: str  # without its numbers
    image: str


class Command(NamedTuple):
    program: Program
    executable: str
    arguments: str
    node: str
    requests: str  # for memory and cores, as written: the value of an expression varies
    memory_mb: float | None  # if it is a constant
    disk_mb: float | None
    stays_in_queue: bool  # when it fails


Job = tuple[str, Outcome, Command]  # with its DAG


def command_in(ad: Ad, node: str) -> Command | None:
    executable, arguments = ad.text("Cmd") or "", ad.text("Arguments") or ad.text("Args") or ""
    image = ad.text("ContainerImage") or ad.text("DockerImage") or ad.text("SingularityImage") or ""
    declared = ad.text("pegasus_wf_xformation") or ""
    if pegasus := transformation(declared, executable, arguments, node):
        executable, arguments, node = pegasus, "", ""
    if not (executable or image):
        return None

    def constant(name: str) -> float | None:
        return None if isinstance(ad.classad.get(name), classad2.ExprTree) else ad.amount(name)

    disk_kb, is_final = constant("RequestDisk"), ad.classad.get("OnExitRemove", True) is True
    return Command(
        Program(ad.text("Owner") or "", re.sub(r"\d+", "0", executable), image),
        executable or image,
        arguments[:_LONGEST_ARGUMENTS],
        node,
        f"{ad.classad.get('RequestMemory')} {ad.classad.get('RequestCpus')}",
        constant("RequestMemory"),
        round(disk_kb / 1024, 3) if disk_kb else None,
        stays_in_queue=not is_final or ad.classad.get("PeriodicRelease", False) is not False,
    )


def note_kinds(jobs: Sequence[Job]) -> None:
    """Adds to each outcome what PRE would have known. The jobs are in the order of submission."""
    programs: dict[Program, list[tuple[Outcome, Command]]] = defaultdict(list)
    for outcome, command in _as_first_submitted(jobs):
        programs[command.program].append((outcome, command))
    named: dict[str, dict[Program, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    for program, its in programs.items():
        for stage, siblings in _by_stage(its).items():
            files = sorted({command.executable.rpartition("/")[2] for _, command in siblings})
            name = name_of(pattern_of(files), siblings[0][1].arguments, stage)
            named[name][program] += [outcome for outcome, _ in siblings]
            _note_siblings(f"{program} {stage}", siblings)
    for name, namesakes in named.items():
        differs = [len(set(values)) > 1 for values in zip(*namesakes)]
        for program, outcomes in namesakes.items():
            folder = program.path.rpartition("/")[0].replace("0", "*")[-30:]
            about = (program.owner, folder * (not differs[0]), program.image[-30:])
            told = ", ".join(text for text, it_does in zip(about, differs) if text and it_does)
            for outcome in outcomes:
                outcome.work_name = f"{name} ({told})" if told else name


def _as_first_submitted(jobs: Sequence[Job]) -> Iterator[tuple[Outcome, Command]]:
    """A job that failed stays in its kind when it comes back with more, in a DAG or by hand.

    Outside a DAG, the jobs of one cluster come from one submit file, whatever their arguments.
    """
    failed: dict[object, Command] = {}
    clusters: dict[str, Command] = {}
    for dag, outcome, own in jobs:
        key = (dag, outcome.node) if dag else (own.program, own.executable, own.arguments)
        command = failed.pop(key, own)
        if not dag and command is own:
            first = clusters.setdefault((outcome.job_id or "").partition(".")[0], own)
            command = own._replace(arguments=first.arguments)
        if cause_of(outcome) in ("memory", "disk", "signal") or (dag and cause_of(outcome)):
            failed[key] = command
        yield outcome, command


def _by_stage(jobs: Sequence[tuple[Outcome, Command]]) -> dict[str, list[tuple[Outcome, Command]]]:
    first: dict[object, Command] = {}
    texts = (f"{c.node} {c.executable} {c.arguments}" for _, c in jobs)
    alike = [first.setdefault(shape, c) for shape, (_, c) in zip(shapes(texts), jobs)]
    counts = Counter(alike)
    rows = [(c.node, {"": c.executable, "arguments": c.arguments}, counts[c]) for c in counts]
    stages = dict(zip(counts, stages_of(rows)))
    found = defaultdict(list)
    for model, job in zip(alike, jobs):
        found[stages[model]].append(job)
    return found


def _note_siblings(stage: str, jobs: Sequence[tuple[Outcome, Command]]) -> None:
    def was_raised(outcome: Outcome) -> bool:  # in the queue, so its ad has lost the first request
        return any(run.get("short_of") == "memory" for run in outcome.reruns)

    as_asked = [command for outcome, command in jobs if not was_raised(outcome)]
    counts = Counter(command.requests for command in as_asked)
    usual = max(as_asked, key=lambda command: counts[command.requests], default=None)
    for outcome, command in jobs:
        first = usual if usual and was_raised(outcome) else command
        outcome.work = digest(f"{stage} {first.requests * (len(counts) <= _MOST_REQUESTS)}")
        outcome.own_memory_mb, outcome.own_disk_mb = first.memory_mb, first.disk_mb
        outcome.pinned = command.stays_in_queue or not first.memory_mb or None
        if heap := re.search(r"-Xmx[0-9]+[kKmMgG]?", command.arguments):
            outcome.findings = {"fixed_heap": heap[0]}
