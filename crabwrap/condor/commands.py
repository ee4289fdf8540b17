"""Runs the site's own `condor_*` programs: a wheel may be unable to talk to an older schedd."""

from __future__ import annotations

import json
import subprocess

from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import shortened

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

TIMEOUT_S = 120
_TRIES = 5
_NOT_CONNECTED = ("failed to connect", "can't find address", "failed to fetch ads")
_BUSY = (*_NOT_CONNECTED, "timed out", "timeout", "communication error", "failed to end classad")


class CondorError(CrabwrapError):
    """A program ran, and failed."""


class BusyError(CondorError):
    """The daemon did not answer; it may later."""

    @property
    def reached_nobody(self) -> bool:
        return any(words in str(self).lower() for words in _NOT_CONNECTED)


def run_once(argv: Sequence[str], cwd: str | None = None, timeout: float = TIMEOUT_S) -> str:
    try:
        done = subprocess.run(
            argv,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=timeout,
        )
    except FileNotFoundError:
        raise CrabwrapError(
            f"{argv[0]} is not on PATH. Run crabwrap on an HTCondor access point."
        ) from None
    except subprocess.TimeoutExpired:
        raise BusyError(f"{argv[0]} timed out after {timeout:g} s.") from None
    if done.returncode:
        said = f"{done.stderr}\n{done.stdout}".strip()
        said = shortened(said.partition("Usage: ")[0].strip() or said, 2000)
        kind = BusyError if any(words in said.lower() for words in _BUSY) else CondorError
        raise kind(f"{argv[0]} failed: {said}")
    return done.stdout


def patiently(call: Callable[[], str]) -> str:
    """Try again while the schedd is busy. tenacity is slow to import, so it waits for a need."""
    try:
        return call()
    except BusyError:
        from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

    return Retrying(
        retry=retry_if_exception_type(BusyError),
        stop=stop_after_attempt(_TRIES - 1),
        wait=wait_exponential(max=30),
        reraise=True,
    )(call)


def query(program: str, constraint: str, *flags: str, patient: bool = True) -> list[dict[str, Any]]:
    """Ads from condor_q, condor_history or condor_status.

    A hook is not `patient`: it asks once.
    """
    argv = [program, "-json", "-constraint", constraint, *flags]
    text = patiently(lambda: run_once(argv)) if patient else run_once(argv, timeout=20)
    try:
        ads: list[dict[str, Any]] = json.loads(text.strip() or "[]", strict=False)
    except ValueError:
        raise CondorError(f"{program} printed something other than JSON: {text[:200]}") from None
    return ads


def some_jobs(constraint: str, most: int) -> list[int]:
    """The clusters of a few jobs that match."""
    flags = ("-attributes", "ClusterId", "-limit", str(most))
    return [ad["ClusterId"] for ad in query("condor_q", constraint, *flags, patient=False)]


def edit_jobs(constraint: str, values: Mapping[str, str]) -> None:
    """The edit has to make the constraint false for each job."""
    argv = [
        "condor_qedit",
        "-constraint",
        constraint,
        *(w for pair in values.items() for w in pair),
    ]
    # It says the same of a refusal and of finding no job. One may also have come in between.
    for is_last in (False, True):
        try:
            run_once(argv, timeout=20)
            return
        except CondorError as error:
            if "by constraint" not in str(error):
                raise
            if not some_jobs(constraint, 1):
                return
            if is_last:
                names = ", ".join(values)
                raise CondorError(f"The schedd refuses to let condor_qedit set {names}.") from None


def settings(prefix: str, *flags: str) -> dict[str, str]:
    """The configuration values whose names hold `prefix`; none where HTCondor is absent."""
    try:
        text = run_once(["condor_config_val", *flags, "-dump", "-expand", prefix], timeout=20)
    except CrabwrapError:
        return {}
    pairs = (line.partition("=") for line in text.splitlines() if not line.startswith("#"))
    return {name.strip().upper(): value.strip() for name, _, value in pairs if value.strip()}
