"""Runs packs step by step, and sums up their verdicts."""

import json
import os
import re
import shlex
import time
from contextlib import suppress
from functools import partial
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

from . import process
from .gpus import nvidia
from .judges import judge, own_command
from .judges.storage import IN_PROGRESS
from .packs import FACTS, PACKS
from .run import Probing, command_line
from .step import Pack, Step
from .verdict import (
    FAILED,
    OK,
    PARTIAL,
    UNSUPPORTED,
    CannotRun,
    Judgement,
    no_result,
    one_line,
    unsupported,
)

Result = Dict[str, Any]
AT_ONCE = 64  # processes of one step
POLL_S = 5.0
OWN_COMMAND_LIMIT_S = 300


def run_all(names: Sequence[str], run: Probing) -> Result:
    packs = [_run_pack(run, name) for name in sorted(set(names), key=list(names).index)]
    steps = [(pack["name"], step) for pack in packs for step in pack["steps"]]
    failures = [f"{name}: {step['reason']}" for name, step in steps if step["verdict"] == FAILED]
    verdicts = [step["verdict"] for _, step in steps]
    summary = {
        "verdict": UNSUPPORTED if set(verdicts) <= {UNSUPPORTED} else _sum_up(verdicts),
        "reason": failures[0] if failures else "",
        "host": os.uname().nodename,
        "thorough": run.thorough,
        "packs": packs,
        "gpus": run.gpus,
    }
    run.save("summary", ".json", json.dumps(summary, indent=1) + "\n")
    if run.gpus:
        run.save("gpus", ".json", json.dumps(run.gpus, indent=1) + "\n")
    return summary


def _sum_up(verdicts: Sequence[str]) -> str:
    if FAILED in verdicts:
        return FAILED
    return OK if set(verdicts) == {OK} else PARTIAL


def _run_pack(run: Probing, name: str) -> Result:
    pack = PACKS.get(name, Pack(()))
    steps = list(pack.steps)
    own = run.options.get("commands", {}).get(name)
    if own:
        steps.append(Step("command", argv=own, limit_s=OWN_COMMAND_LIMIT_S, hang=FAILED))
    results: List[Result] = []
    for step in steps:
        if step.when and not step.when(run):
            continue
        started = time.monotonic()
        try:
            if step.load and any(result["verdict"] == FAILED for result in results):
                raise CannotRun("skipped, since an earlier step failed")
            results += _run_step(run, name, pack, step)
        except CannotRun as error:
            results.append(_result(step.name, error.judgement, started))
            if error.judgement.verdict == FAILED:
                break
        except OSError as error:  # such as no process left to fork
            results.append(_result(step.name, unsupported(str(error)), started))
    if not steps:
        results.append(_result(name, unsupported("there is no such pack"), time.monotonic()))
    return {
        "name": name,
        "verdict": _sum_up([result["verdict"] for result in results]),
        "steps": results,
        "evidence": _keep_evidence(run, name, pack),
    }


def _run_step(run: Probing, pack_name: str, pack: Pack, step: Step) -> List[Result]:
    items: List[str] = run.fact(step.each) if step.each else [""]
    limit_s = run.limit_s(step.limit_s + (3 * run.duration_s if step.load else 0))
    results: List[Result] = []
    if step.begin:
        items, results = _begin(run, pack_name, step, items)
    for first in range(0, len(items), AT_ONCE):
        started, batch = time.monotonic(), items[first : first + AT_ONCE]
        while True:
            ended, readings = _execute(run, pack, step, batch, limit_s)
            judgements = [
                _judge(run, step, item, child, limit_s) for item, (_, child) in zip(batch, ended)
            ]
            waiting = step.begin and IN_PROGRESS in judgements
            if not waiting or time.monotonic() + POLL_S > started + limit_s:
                break
            time.sleep(POLL_S)
        sampled = readings and run.save(f"{pack_name}-{step.name}-readings", ".csv", readings)
        for item, (argv, child), judgement in zip(batch, ended, judgements):
            name = f"{step.name} {item}".strip()
            result = _result(name, judgement, started)
            result["log"] = run.save(f"{pack_name}-{name}", ".log", child.output())
            if argv:
                result.update(command=command_line(argv), exit_code=child.code)
            if sampled:
                result["readings"] = sampled
            results.append(result)
            _note_gpus(run, pack, step, item, judgement)
    return results


def _begin(
    run: Probing, pack_name: str, step: Step, items: Sequence[str]
) -> Tuple[List[str], List[Result]]:
    """Where a self-test did not start, the disk's log would show an old one's result."""
    begun, refused = [], []
    for item in items:
        started, name = time.monotonic(), f"{step.name} {item}"
        child = run.ask(f"{pack_name}-{name}-start", _words(run, step.begin, item))
        if child.code == 0:
            begun.append(item)
        else:
            refused.append(_result(name, no_result(child.output()), started))
    return begun, refused


def _execute(
    run: Probing, pack: Pack, step: Step, items: Sequence[str], limit_s: float
) -> Tuple[List[Tuple[List[str], process.Child]], str]:
    # The words come first: finding them can write logs, and no stop may wait for that.
    starters = [_starter(run, step, item) for item in items]
    sampling: List[str] = []
    if step.load and pack.sampler:
        with suppress(CannotRun):  # the load is worth its verdict without readings
            sampling = _words(run, pack.sampler)
    started: List[Tuple[List[str], process.Child]] = []
    samplers = []
    with process.stops_put_off():
        try:
            for argv, start in starters:
                started.append((argv, start()))
            if sampling:
                with suppress(CannotRun):
                    samplers.append(process.start(sampling))
        except BaseException:
            limit_s = 0
            raise
        finally:
            process.wait([child for _, child in started], limit_s, samplers)
    return started, "".join(sampler.output() for sampler in samplers)


def _starter(run: Probing, step: Step, item: str) -> Tuple[List[str], Callable[[], process.Child]]:
    if step.check:
        return [], partial(process.fork, partial(_own_check, run, step, item))
    if step.argv:
        return list(step.argv), partial(process.start, step.argv)
    argv = _words(run, step.command, item)
    env = {key: ",".join(_words(run, value, item)) for key, value in step.env.items()}
    env = {key: value for key, value in env.items() if value}
    # Some tools drop files where they run. A launcher's own paths are relative to the user's place.
    cwd = None if "{launcher}" in step.command else run.out_dir
    return argv, partial(process.start, argv, {"LC_ALL": "C", **env}, cwd, step.setup)


def _own_check(run: Probing, step: Step, item: str) -> str:
    assert step.check
    judgement = step.check(run, item)
    return f"{judgement.verdict} {judgement.reason}\n"


def _words(run: Probing, template: str, item: str = "") -> List[str]:
    def value(name: str) -> Any:
        if name == "item_uuid":
            return next(gpu["uuid"] for gpu in run.fact(nvidia) if gpu["index"] == item)
        return item if name == "item" else run.fact(FACTS[name])

    def text(name: str) -> str:
        found = value(name)
        return ",".join(found) if isinstance(found, list) else str(found)

    words: List[str] = []
    for word in shlex.split(template):
        if re.fullmatch(r"\{\w+\}", word) and isinstance(value(word[1:-1]), list):
            words += value(word[1:-1])
        else:
            words.append(re.sub(r"\{(\w+)\}", lambda found: text(found.group(1)), word))
    return words


def _judge(run: Probing, step: Step, item: str, child: process.Child, limit_s: float) -> Judgement:
    code = None if child.timed_out else child.code
    if step.check:
        verdict, _, reason = child.output().strip().partition(" ")
        finished = code == 0 and verdict in (OK, FAILED, UNSUPPORTED)
        judgement = Judgement(verdict, reason) if finished else unsupported("the check crashed")
    elif step.argv:
        judgement = own_command(child.output(), code)
    else:
        judgement = judge(step.tool, child.output(), code, run.options)
        if judgement.verdict == FAILED:
            return judgement._replace(
                reason=f"{one_line(f'{step.name} {item}')}: {judgement.reason}"
            )
    if child.timed_out:
        what = item if step.check else f"{step.name} {item}"
        return Judgement(step.hang, one_line(f"{what} did not finish in {limit_s:g}s"))
    return judgement


def _result(name: str, judgement: Judgement, started: float) -> Result:
    seconds = round(time.monotonic() - started, 2)
    return {
        "name": name,
        "verdict": judgement.verdict,
        "reason": judgement.reason,
        "seconds": seconds,
    }


def _note_gpus(run: Probing, pack: Pack, step: Step, item: str, judgement: Judgement) -> None:
    """A GPU is FAILED only when a step names it, or tested no other."""
    if judgement.verdict == UNSUPPORTED or not step.gpu_key:
        return
    ours = [gpu for gpu in run.gpus if gpu["vendor"] == pack.vendor and step.gpu_key in gpu]
    tested = [gpu for gpu in ours if item in ("", gpu[step.gpu_key])]
    named = any(gpu[step.gpu_key] in judgement.gpus for gpu in tested)
    for gpu in tested:
        fault: Optional[str] = judgement.gpus.get(gpu[step.gpu_key])
        if gpu["verdict"] == FAILED:
            continue
        if fault:
            gpu.update(verdict=FAILED, reason=f"{step.name}: {fault}")
        elif judgement.verdict == FAILED and not named:
            gpu.update(verdict=FAILED if len(tested) == 1 else PARTIAL, reason=judgement.reason)
        elif gpu["verdict"] == UNSUPPORTED:
            gpu.update(verdict=OK, reason="")


def _keep_evidence(run: Probing, pack_name: str, pack: Pack) -> List[str]:
    files = []
    for command in pack.evidence:
        try:
            child = process.run(command.split(), run.limit_s(10))
        except CannotRun:
            continue
        files.append(run.save(f"{pack_name}-{command.split()[0]}", ".log", child.output()))
    return [file for file in files if file]
