"""Shows how wrap, status and replay grow with the DAG, or with a submit file."""

from __future__ import annotations

import argparse
import re
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from bench import replay
from bench._common import inside_a_pool, measure, said, table
from tests.offline import Offline, event


def dag_text(nodes: int) -> str:
    """Chains of ten, each node with its own VARS."""
    lines = [f'JOB n{i} a.sub\nVARS n{i} item="{i}"\nRETRY n{i} 1' for i in range(nodes)]
    lines += [f"PARENT n{i - 1} CHILD n{i}" for i in range(nodes) if i % 10]
    return "\n".join(lines) + "\n"


def finish_nodes(dag: Offline, names: Sequence[str], codes: Sequence[int] = (0,)) -> None:
    """The real hooks run the first node. The others get copies of its files and events."""
    first, start = names[0], dag.log.stat().st_size
    for code in codes:
        answer = f"\t(1) Normal termination (return value {dag.attempt(code, first)})"
        dag.append(event(16, dag.cluster, "POST Script terminated.", answer))
    state, submit = (dag.state / f"nodes/{first}.json").read_text(), dag.submit_text(first)
    events = dag.log.read_text()[start:]
    clusters = range(dag.cluster - len(codes) + 1, dag.cluster + 1)
    with dag.log.open("a") as log:
        for name in names[1:]:
            (dag.state / f"nodes/{name}.json").write_text(state.replace(f'"{first}"', f'"{name}"'))
            (dag.state / f"nodes/{name}.sub").write_text(submit)
            copy = events.replace(f"Node: {first}\n", f"Node: {name}\n")
            for cluster in clusters:
                dag.cluster += 1
                copy = copy.replace(f" ({cluster:03}.", f" ({dag.cluster:03}.")
            log.write(copy)


def best(argv: Sequence[object], folder: Path, turns: int = 3) -> tuple[float, float]:
    runs = [measure(argv, folder) for _ in range(turns)]
    assert not any(code for *_, code in runs), f"{argv} failed"
    return min(seconds for seconds, *_ in runs), max(peak for _, peak, _ in runs)


def figures(folder: Path, nodes: int) -> dict[str, float]:
    dag = Offline(folder, dag_text(nodes))
    found = {"condor_dag_checker, s": best(["condor_dag_checker", "my.dag"], folder)[0]}
    found["wrap, s"], found["wrap, MB"] = best(["crabwrap", "wrap", "my.dag"], folder)
    # One chain in ten has failed half-way, and one node in 100 has an attempt under way.
    broken = {i for i in range(nodes) if i % 100 in range(5, 10)}
    finish_nodes(dag, [f"n{i}" for i in range(nodes) if i not in broken and i % 100 != 19])
    finish_nodes(dag, [f"n{i}" for i in range(5, nodes, 100)], (1, 1))
    for i in range(19, nodes, 100):
        assert dag.pre(f"n{i}") == 0
    found["status, s"], found["status, MB"] = best(["crabwrap", "status", "my.dag"], folder)
    found["files a node"] = sum(path.is_file() for path in dag.state.rglob("*")) / nodes
    return found


def starting(folder: Path, name: str) -> dict[str, float]:
    """From the command to the first job in the queue. The DAG is then removed."""
    found = dict(zip(("wrap, s", "wrap, MB"), best(["crabwrap", "wrap", name], folder)))
    wrapped, began = name.replace(".", ".crab."), time.perf_counter()
    log, out = folder / f"{wrapped}.nodes.log", folder / f"{wrapped}.dagman.out"
    _, found["submit, MB"], code = measure(["crabwrap", "submit", name], folder)
    assert not code, f"{name} was refused"
    while not (log.exists() and log.stat().st_size):
        assert time.perf_counter() < began + 600, f"{name} did not start"
        time.sleep(0.1)
    found["first job, s"] = time.perf_counter() - began
    process = Path(f"/proc/{re.findall(r'PID = ([0-9]+)', out.read_text())[0]}")
    peak_kb = re.findall(r"VmHWM:\s*([0-9]+)", (process / "status").read_text())[0]
    found["DAGMan, MB"] = int(peak_kb) / 1024
    said("condor_rm", "-constraint", f'Iwd == "{folder}"')
    while process.exists():
        time.sleep(0.1)
    return found


def submit_file_against_dag(jobs: int) -> list[str]:
    """The same jobs, as `queue from` and as a DAG with VARS. Returns what was missed."""
    head = "executable = /bin/true\narguments = $(item)\n"
    items = [f"sample_{i}" for i in range(jobs)]
    files = {
        "a.sub": f"{head}queue",
        "my.dag": "\n".join(f'JOB {item} a.sub\nVARS {item} item="{item}"' for item in items),
        "many.sub": f"{head}queue item from list.txt",
        "list.txt": "\n".join(items),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(f"{text}\n")
        dag, plain = (starting(Path(folder), name) for name in ("my.dag", "many.sub"))
    rows = [[name, f"{dag[name]:.1f}", f"{plain[name]:.1f}"] for name in dag]
    table([f"{jobs:,} jobs", "As a DAG", "As a submit file"], rows)
    # A busy machine can add a quarter.
    return [f"A submit file costs more: {name}" for name in dag if plain[name] > 1.25 * dag[name]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs=2, default=[10_000, 100_000])
    parser.add_argument("--only", choices=["dags", "submit", "replay"])
    options = parser.parse_args()
    inside_a_pool("bench.scale", "25")  # for its condor_dag_checker
    missed = []
    if options.only in (None, "dags"):
        with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
            small, large = map(figures, (Path(one), Path(other)), options.nodes)
        rows = [
            [name, f"{small[name]:.2f}", f"{large[name]:.2f}", f"{large[name] / small[name]:.1f}x"]
            for name in small
        ]
        table(["Best of three", *(f"{n:,} nodes" for n in options.nodes), "Growth"], rows)
        ratio = large["wrap, s"] / large["condor_dag_checker, s"]
        print(f"wrap takes {ratio:.1f}x as long as the checker.\n")
        most_growth = 1.2 * options.nodes[1] / options.nodes[0]
        for name in ("wrap", "status"):
            if (
                large[f"{name}, s"] > most_growth * small[f"{name}, s"]
                or large[f"{name}, MB"] >= 500
            ):
                missed.append(f"{name} grows too fast.")
        if ratio > 5 or large["files a node"] > 2:
            missed.append("wrap is too slow, or there are too many files.")
    if options.only in (None, "submit"):
        missed += submit_file_against_dag(options.nodes[1])
    if options.only in (None, "replay"):
        missed += replay.measure()["missed"]
    sys.exit("\n".join(missed) or 0)


if __name__ == "__main__":
    main()
