"""`crabwrap run`: the runner, by hand."""

from __future__ import annotations

import os
import shutil
import tempfile
from typing import Any

import click

from crabwrap.attempt.runner.lines import runner_settings
from crabwrap.cli.options import amount_option
from crabwrap.cli.overwrite import refuse_to_replace
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.policy import Policy
from crabwrap.core.text import did_you_mean
from crabwrap.worker import manifest
from crabwrap.worker.files import Fault, remove, write_object
from crabwrap.worker.probes import PACK_NAMES
from crabwrap.worker.runner import Run, parse_environment
from crabwrap.worker.settings import Settings
from crabwrap.worker.streams import say
from crabwrap.worker.tree import exit_as

_DEFAULT_PLACE = "crabwrap-checkpoints"
_REPORT = rb'(?s)\s*\{.*"exitCode"'
_MARK = manifest.OURS + "place"


@click.command("run", context_settings={"allow_interspersed_args": False})
@amount_option("--memory", "memory_mb", "SIZE", "Limit for the whole process tree.")
@amount_option("--disk", "disk_mb", "SIZE", "Limit for this folder.")
@amount_option("--runtime", "runtime", "TIME", "Limit for the run.")
@amount_option("--silence", "silence", "TIME", "End a payload with no output for this long.")
@amount_option(
    "--grace", "grace", "TIME", "Between SIGTERM and SIGKILL. The default is 30s.", zero=True
)
@click.option("--report", metavar="FILE", help="Write the job report here, over the payload's own.")
@click.option("--checkpoints", metavar="DIR", help="Keep checkpoints here, and restart from them.")
@click.option("--local-checkpoints", metavar="DIR", help="Write them here, and copy them back.")
@click.option("--keep", type=click.IntRange(1), metavar="N", help="Checkpoints to keep (2).")
@click.option("--probe", "probes", multiple=True, metavar="PACK", help="Run before the payload.")
@click.option(
    "--probe-after-failure",
    "probes_after_failure",
    multiple=True,
    metavar="PACK",
    help="Or after it.",
)
@click.option("--policy", metavar="P", help="Take the other settings from this policy.")
@click.argument("payload", nargs=-1, required=True, type=click.UNPROCESSED)
def run_command(payload: tuple[str, ...], report: str | None, **options: Any) -> None:
    """Run a program under the runner, as a job would.

    Ends with the payload's own exit code or signal, or with 124 if the runner ended it.

    \b
    Examples:
      crabwrap run --report report.json -- ./fit.sh data.root
      crabwrap run --memory 2GB --runtime 1h --checkpoints saved -- python train.py
      crabwrap run --silence 10m --probe scratch -- ./solve
    """
    settings = _settings(options)
    if report:
        report = os.path.abspath(report)
        is_other = os.path.lexists(report) and (
            os.path.islink(report) or not os.path.isfile(report)
        )
        if is_other or not os.access(os.path.dirname(report), os.W_OK):
            raise CrabwrapError(
                f"{report} cannot be written. Name a plain file in a folder of yours."
            )
        refuse_to_replace(report, _REPORT, "a job report", "give --report another file")
    settings.own_report, settings.record_collectives = report, bool(report)
    if settings.checkpoints:
        _claim(settings.checkpoints)
    elif options["local_checkpoints"]:
        raise CrabwrapError("--local-checkpoints needs a place to copy back to. Add --checkpoints.")
    with open("/proc/self/environ", "rb") as file:
        environment = parse_environment(file.read())

    with tempfile.TemporaryDirectory(prefix="crabwrap-") as work:
        run = Run(settings, work)
        run.execute(payload, environment)
        try:
            _finish(run, report)
        except (Fault, OSError) as error:
            say(f"the run's files were not all kept: {error}")
    exit_as(run.status)


def _settings(options: dict[str, Any]) -> Settings:
    policy = Policy()
    if options["policy"]:
        from crabwrap.loading.policy_file import load_policy

        policy = load_policy(options["policy"])
    packs = [*PACK_NAMES, *policy.probes.get("commands", ())]
    for pack in (*options["probes"], *options["probes_after_failure"]):
        if pack not in packs:
            raise CrabwrapError(f"There is no pack {pack!r}. {did_you_mean(pack, packs)}")
    values = runner_settings(policy, os.urandom(6).hex())
    values.update(
        {name: options[name] for name in values if options.get(name) not in (None, (), "")}
    )
    return Settings(
        **values,
        memory_limit=options["memory_mb"],
        disk_limit=options["disk_mb"],
        scratch=os.getcwd() if options["disk_mb"] else None,
        time_limit=options["runtime"],
        checkpoints=options["checkpoints"]
        or (_DEFAULT_PLACE if policy.checkpoints.enabled else None),
    )


def _claim(place: str) -> None:
    """The runner removes numbered folders that do not count, so they must not be another's."""
    names = manifest.numbered(place)
    sealed = any(manifest.is_sealed(os.path.join(place, name)) for name in names)
    if names and not sealed and not os.path.exists(os.path.join(place, _MARK)):
        raise CrabwrapError(
            f"{place} holds numbered folders that are not crabwrap's, such as {names[0]}, and they"
            " would be removed. Give --checkpoints a new folder."
        )
    os.makedirs(place, exist_ok=True)
    open(os.path.join(place, _MARK), "w").close()


def _finish(run: Run, report: str | None) -> None:
    if run.checkpoints:
        run.checkpoints.copy_home()
    run.account_for_checkpoints()
    run.close()
    for note in run.report["runner"].get("checkpoints", {}).get("notes", ()):
        say(note)
    if not report:
        return
    folder = report + ".evidence"
    remove(folder)
    for name, path in run.evidence() if run.failed else ():
        os.makedirs(os.path.dirname(f"{folder}/{name}"), exist_ok=True)
        shutil.copyfile(path, f"{folder}/{name}")
    if os.path.isdir(f"{folder}/dumps"):
        run.report["runner"]["dumps"] = f"{folder}/dumps"
    write_object(report, run.report)
