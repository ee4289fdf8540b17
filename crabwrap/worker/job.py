"""The runner as a job's executable: reads the ads, runs the payload, and packs what goes back."""

import os
import signal
import stat
import sys

from . import manifest
from .ads import Ad, asked_for, settings_for
from .bundle import add_file, add_report, unpack
from .files import BUNDLE, CARRIED, Fault, native, remove
from .runner import Run, parse_environment
from .settings import BROKEN
from .streams import say
from .tree import exit_as

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO, Dict, List, Tuple

    from .settings import Settings

_WORK = ".crabwrap-work"
_FROM_LAUNCHER = 9


def main() -> None:
    try:
        status = _run_job()
    except (Fault, OSError) as error:
        say(f"the job could not be set up: {error}")
        status = BROKEN
    exit_as(status)


def _run_job() -> int:
    environment, ignore_sigpipe = _as_started()
    job = Ad.read(environment.get("_CONDOR_JOB_AD"))
    machine = Ad.read(environment.get("_CONDOR_MACHINE_AD"))
    scratch = environment["_CONDOR_SCRATCH_DIR"]
    # By default, HTCondor decides only at the match whether files travel or the job runs in place.
    transferred = os.path.samefile(scratch, ".")
    asked = asked_for(job)
    settings = settings_for(asked, job, machine, scratch)
    settings.ignore_sigpipe = ignore_sigpipe
    settings.own_report = job.text("CrabwrapOwnReport")
    if settings.own_report and transferred:
        settings.own_report = _name_in_scratch(settings.own_report, job)

    work = os.path.join(scratch, _WORK)
    if os.path.isdir(work):  # HTCondor has taken its own checkpoint, and starts us again
        settings.probes = ()
    os.makedirs(work, exist_ok=True)
    carried = transferred and asked["checkpoints"] and not asked["shared"]
    if carried:
        settings.checkpoints = os.path.join(scratch, CARRIED)
        _take_back(os.path.join(scratch, BUNDLE), settings.checkpoints, work)
    elif asked["checkpoints"]:
        place = os.path.join(native(asked["checkpoints"]), job.raw("ProcId"))
        settings.checkpoints = place if asked["shared"] else os.path.join(place, CARRIED)
    bundle = os.path.join(scratch, BUNDLE) if transferred else job.text("CrabwrapReturn") or ""
    if transferred:
        open(bundle, "wb").close()  # it may be a listed output, which has to exist

    run = Run(settings, work)
    run.execute([_payload(job, transferred), *sys.argv[1:]], environment)
    try:
        _finish(run, settings, job, bundle, bool(carried), transferred)
    except Exception as error:  # whatever it is, the payload's own ending has to stand
        say(f"the job report could not be returned: {error}")
    return run.status


def _as_started() -> "Tuple[Dict[str, str], bool]":
    """The environment and SIGPIPE as HTCondor set them, which the launcher has noted."""
    with open(_FROM_LAUNCHER, "rb") as file:
        block, status = (bytes.fromhex(word.decode()) for word in file.read().split())
    ignored = int(status.partition(b"SigIgn:")[2].split()[0], 16)
    return parse_environment(block), bool(ignored >> (signal.SIGPIPE - 1) & 1)


def _payload(job: Ad, transferred: bool) -> str:
    path = job.text("CrabwrapPayload") or ""
    if transferred and job.raw("CrabwrapPayloadSent") == "true":
        path = os.path.abspath(os.path.basename(path))
        if os.path.exists(path):
            os.chmod(path, os.stat(path).st_mode | 0o755)  # as HTCondor does for an executable
    return os.path.abspath(path)


def _name_in_scratch(path: str, job: Ad) -> str:
    """The policy names the report as it is on the access point, which may be after a remap."""
    for remap in (job.text("TransferOutputRemaps") or "").split(";"):
        source, _, target = remap.partition("=")
        if target.strip() == path:
            return source.strip()
    return path if job.raw("PreserveRelativePaths") == "true" else os.path.basename(path)


def _take_back(bundle: str, home: str, work: str) -> None:
    """With ON_EXIT_OR_EVICT, what we packed at an eviction comes to the job's next run."""
    if not os.path.isfile(bundle) or not os.path.getsize(bundle):
        return
    staging = os.path.join(work, "evicted")
    try:
        remove(staging)
        unpack(bundle, staging)
        os.makedirs(home, exist_ok=True)
        for name in manifest.numbered(os.path.join(staging, "checkpoints")):
            remove(os.path.join(home, name))
            os.rename(os.path.join(staging, "checkpoints", name), os.path.join(home, name))
    except (Fault, OSError) as error:
        say(f"the checkpoints from before the eviction were not used: {error}")
    remove(staging)


def _finish(
    run: Run, settings: "Settings", job: Ad, bundle: str, carried: bool, transferred: bool
) -> None:
    restarting = run.status == settings.restart_code
    if run.failed and transferred and not restarting:
        run.report["runner"]["missing_outputs"] = _excuse_missing_outputs(job)
    unfinished = run.failed or run.interrupted
    if run.checkpoints and (restarting or (unfinished and not carried)):
        run.checkpoints.copy_home()
    run.account_for_checkpoints()
    with open(bundle, "wb") as file:
        if carried and unfinished and not restarting:
            _pack_checkpoints(run, file)
        for name, path in run.evidence() if run.failed else ():
            end = file.tell()
            try:
                add_file(file, name, path)
            except (Fault, OSError):
                file.truncate(file.seek(end))
            else:
                if name.startswith("dumps/"):
                    run.report["runner"]["dumps"] = "dumps"  # beside the report, once unpacked
        run.close()
        add_report(file, run.report)


def _pack_checkpoints(run: Run, file: "BinaryIO") -> None:
    """Each file goes as soon as it is packed, since the disk may be what ran out."""
    if not run.checkpoints:
        return
    checkpoints = run.checkpoints
    new = checkpoints.new()
    for name in manifest.numbered(checkpoints.home):
        if os.path.join(checkpoints.home, name) not in new:
            remove(os.path.join(checkpoints.home, name))
    for folder in new:
        number, end = os.path.basename(folder), file.tell()
        try:
            with checkpoints.stopwatch("copy"):
                for name in manifest.contents(folder):
                    add_file(file, f"checkpoints/{number}/{name}", os.path.join(folder, name))
                    if not name.endswith("/"):
                        os.unlink(os.path.join(folder, name))
        except (Fault, OSError) as error:
            file.truncate(file.seek(end))
            notes = run.report["runner"]["checkpoints"]["notes"]
            notes.append(f"checkpoint {number} was not sent back: {error}")


def _excuse_missing_outputs(job: Ad) -> "List[str]":
    """HTCondor would hold the job for them, and lose its exit code.

    It passes over a socket without complaint. An empty file would do too, but would arrive, and
    might replace a good one.
    """
    listed = (name.strip() for name in (job.text("TransferOutput") or "").split(","))
    missing = [name for name in listed if name and not os.path.lexists(name)]
    for name in missing:
        if os.path.isabs(name) or ".." in name.split("/"):
            continue
        try:
            os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
            if not name.endswith("/"):
                os.mknod(name, stat.S_IFSOCK | 0o600)
        except OSError:
            continue
    return missing
