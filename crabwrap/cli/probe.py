"""`crabwrap probe` and `crabwrap judge`."""

from __future__ import annotations

import json
import os
import shlex
import sys
import tempfile
from typing import Any, BinaryIO

import click

from crabwrap.cli.options import amount_option, parsed
from crabwrap.cli.overwrite import refuse_to_replace
from crabwrap.core import units
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import did_you_mean, printable
from crabwrap.worker.probes import PACK_NAMES, run_packs
from crabwrap.worker.probes.judges import JUDGES, judge
from crabwrap.worker.probes.process import orderly_stops
from crabwrap.worker.probes.verdict import FAILED, OK, PARTIAL, UNSUPPORTED

QUICK_PACKS = ("scratch", "cpu", "memory")
LARGEST_OUTPUT = 32 * 1024**2
TOOL_ALIASES = {"all_reduce_perf": "nccl-tests", "nccl": "nccl-tests"}
GPU_COLUMNS = ("index", "name", "uuid", "reason")
COLOURS = {OK: "green", FAILED: "red", PARTIAL: "yellow", UNSUPPORTED: "yellow"}


def _commands(given: tuple[str, ...]) -> dict[str, list[str]]:
    commands = {}
    for text in given:
        name, _, command = text.partition("=")
        commands[name.strip()] = shlex.split(command)
        if not name.strip() or not commands[name.strip()]:
            raise ValueError(f"{text!r} is not NAME=COMMAND. Write it like ib='ibstat -l'.")
    return commands


def _names(given: tuple[str, ...]) -> list[str]:
    return [name.strip() for text in given for name in text.split(",") if name.strip()]


_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_floor_option = click.option(
    "--min-bus-bandwidth",
    type=click.FloatRange(min=0),
    metavar="GB/S",
    help="nccl: fail under this average bus bandwidth.",
)


@click.command("probe")
@click.argument("packs", nargs=-1, metavar="[PACK]...")
@click.option("--thorough", is_flag=True, help="Run the longer form, as after a job's failure.")
@click.option("--policy", metavar="P", help="Take the options from this policy's [probes].")
@click.option(
    "--path",
    "paths",
    multiple=True,
    callback=parsed(list),
    metavar="PATH",
    help="paths: a required path. May be repeated.",
)
@click.option(
    "--min-free",
    callback=parsed(units.megabytes),
    metavar="SIZE",
    help="scratch: fail with less space than this in $TMPDIR.",
)
@amount_option("--duration", "duration", "TIME", "Length of each load.")
@amount_option("--timeout", "timeout", "TIME", "Limit for each step.")
@click.option("--self-test", is_flag=True, help="storage: run each disk's short self-test.")
@click.option(
    "--device",
    "devices",
    multiple=True,
    callback=parsed(list),
    metavar="DEVICE",
    help="storage: a disk to check, in place of all. May be repeated.",
)
@click.option(
    "--dcgm-level",
    type=click.IntRange(1, 4),
    help="nvidia: the level of dcgmi diag. Implies --thorough.",
)
@click.option(
    "--dcgm-test",
    "dcgm_tests",
    multiple=True,
    callback=parsed(_names),
    metavar="NAME",
    help="nvidia: a named dcgmi test. Implies --thorough. May be repeated.",
)
@click.option(
    "--launcher",
    callback=parsed(shlex.split),
    metavar="COMMAND",
    help="nccl: a prefix that spans hosts, such as 'mpirun -n 2'.",
)
@_floor_option
@click.option(
    "--command",
    "commands",
    multiple=True,
    callback=parsed(_commands),
    metavar="NAME=COMMAND",
    help="A pack of your own, where exit 0 is OK. May be repeated.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, writable=True),
    metavar="DIR",
    help="Where to leave the logs. By default, a new temporary folder.",
)
@_json_option
def probe_command(
    packs: tuple[str, ...],
    thorough: bool,
    policy: str | None,
    out: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Check this host's health.

    The packs are scratch, paths, cpu, memory, storage, nvidia, nccl and amd. With none named, it
    runs scratch, cpu and memory, and any pack that an option asks for. Exits 1 if a step FAILED.

    \b
    Examples:
      crabwrap probe
      crabwrap probe paths --path /cvmfs/cms.cern.ch
      crabwrap probe nvidia --dcgm-level 2 --out gpu-logs
      crabwrap probe nccl --launcher 'mpirun -n 16' --min-bus-bandwidth 150
    """
    options = _options(policy, flags)
    known = [*PACK_NAMES, *options["commands"]]
    names = [_known(name, known, "pack") for name in _names(packs)] or _default_packs(options)
    thorough = thorough or bool(flags["dcgm_level"] or flags["dcgm_tests"])
    out = out or tempfile.mkdtemp(prefix="crabwrap-probe-")
    for name in ("summary.json", "gpus.json"):
        path, ours = os.path.join(out, name), rb'(?s)\s*[\[{].*"verdict"'
        refuse_to_replace(path, ours, "a probe's result", "give --out another folder")
    os.makedirs(out, exist_ok=True)
    with orderly_stops():
        summary = run_packs(names, options, None, out, thorough)
    if as_json:
        click.echo(json.dumps(summary))
    else:
        _show(summary)
    click.echo(f"The logs are in {printable(out)}", err=True)
    sys.exit(1 if summary["verdict"] == FAILED else 0)


def _options(policy: str | None, flags: dict[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if policy:
        from crabwrap.loading.policy_file import load_policy

        options = dict(load_policy(policy).probes)
    commands = {**options.get("commands", {}), **(flags["commands"] or {})}
    given = {key: value for key, value in flags.items() if value is not None and value is not False}
    return {**options, **given, "commands": commands}


def _default_packs(options: dict[str, Any]) -> list[str]:
    asked_by = {
        "paths": ("paths",),
        "storage": ("devices", "self_test"),
        "nvidia": ("dcgm_level", "dcgm_tests"),
        "nccl": ("launcher", "min_bus_bandwidth"),
    }
    asked = [pack for pack, keys in asked_by.items() if any(options.get(key) for key in keys)]
    return [*QUICK_PACKS, *asked, *options["commands"]]


def _known(name: str, choices: list[str], noun: str) -> str:
    for spelling in (name, name.lower()):
        if spelling in choices:
            return spelling
    raise CrabwrapError(f"There is no {noun} {name!r}. {did_you_mean(name, choices)}")


def _show(summary: dict[str, Any]) -> None:
    def row(verdict: str, text: str) -> None:
        click.echo(f"{click.style(verdict.ljust(11), fg=COLOURS[verdict])}  {printable(text)}")

    for pack in summary["packs"]:
        row(pack["verdict"], pack["name"])
        for step in pack["steps"]:
            reason = step["reason"].removeprefix(step["name"] + ": ")
            row(step["verdict"], f"  {step['name']}: {reason}")
    for gpu in summary["gpus"]:
        row(gpu["verdict"], " ".join(["GPU", *filter(None, map(gpu.get, GPU_COLUMNS))]))
    click.echo()
    row(summary["verdict"], ": ".join(filter(None, [summary["host"], summary["reason"]])))


@click.command("judge", epilog=f"TOOL is one of: {', '.join(JUDGES)}.")
@click.argument("tool")
@click.argument("file", type=click.File("rb"))
@click.option("--exit-code", type=int, metavar="N", help="The tool's exit code, if you have it.")
@_floor_option
@_json_option
def judge_command(
    tool: str, file: BinaryIO, exit_code: int | None, min_bus_bandwidth: float | None, as_json: bool
) -> None:
    """Judge a health tool's saved output: OK, FAILED or UNSUPPORTED.

    FILE holds the tool's stdout and stderr, or is - for standard input. Exits 1 for FAILED.

    \b
    Examples:
      crabwrap judge dcgmi diag.json
      crabwrap judge memtester memtester.log --exit-code 4 --json
      nvidia-smi -q | crabwrap judge nvidia-smi -
    """
    tool = _known(TOOL_ALIASES.get(tool, tool), list(JUDGES), "judge for")
    data = file.read(LARGEST_OUTPUT + 1)
    if len(data) > LARGEST_OUTPUT:
        raise CrabwrapError(f"{file.name} is larger than 32 MB. Give the output of one run.")
    text = data.decode("utf-8-sig", errors="replace")
    judgement = judge(tool, text, exit_code, {"min_bus_bandwidth": min_bus_bandwidth})
    if as_json:
        click.echo(json.dumps({"verdict": judgement.verdict, "reason": judgement.reason}))
    else:
        click.echo(f"{judgement.verdict}: {judgement.reason}")
    sys.exit(1 if judgement.verdict == FAILED else 0)
