"""One run of a payload: probes, checkpoints, the watch, and the job report."""

import errno
import os
import re
import signal
import time

from .files import CHUNK, Fault, read_object, walk
from .recorder import Recorder
from .settings import BROKEN, CRAB_CODES
from .streams import Streams, say
from .tree import Tree
from .watch import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Optional, Sequence, Tuple

    from .checkpoints import Checkpoints
    from .settings import Settings

LARGEST_OWN_REPORT = 4 * CHUNK


class Run:
    """Call `execute`, then take `status`, `report`, `evidence()` and `checkpoints`."""

    def __init__(self, settings: "Settings", work: str) -> None:
        """`work` is a folder for the runner's own files."""
        self.status = BROKEN  # how the job is to end: an exit code, or minus a signal
        self.failed = True
        self.report: Dict[str, Any] = {}
        self.checkpoints: Optional[Checkpoints] = None
        self._settings, self._work = settings, work
        self._facts: Dict[str, Any] = {}
        self._cause: Optional[str] = None
        self._message = ""
        self._recorder: Optional[Recorder] = None
        self._tree = Tree()
        self._watch = Watch(settings, self._tree)

    @property
    def interrupted(self) -> bool:
        """Someone, such as HTCondor at an eviction, has told the job to stop."""
        return self._tree.interrupted

    def execute(self, command: "Sequence[str]", environment: "Dict[str, str]") -> None:
        settings, began = self._settings, time.monotonic()
        earlier_report = _changed_at(settings.own_report)
        if not self._host_is_fit("before", settings.probes):
            self.status = settings.ended_code
        else:
            try:
                environment = {**environment, **self._prepare(environment)}
            except OSError as error:
                self._message = f"the payload did not start: {error}"
            else:
                self._run_payload(command, environment)
        if self._message:
            say(self._message)
        own = self._own_report(earlier_report)
        own_code = _code_in(own)
        self._facts["own_code"] = own_code
        self.failed = bool(self._message or own_code or self.status != settings.success_code)
        if self.failed and self._worth_probing():
            self._host_is_fit("after", settings.probes_after_failure)
        self.report = {
            **own,
            **self._crab_keys(own, own_code or 0),
            "runner": {
                "version": 1,
                "cause": self._cause,
                "message": self._message,
                "host": settings.host or os.uname().nodename,
                "wall_s": round(time.monotonic() - began, 3),
                **self._facts,
            },
        }

    def _prepare(self, environment: "Dict[str, str]") -> "Dict[str, str]":
        settings, added = self._settings, {}
        if settings.record_collectives:
            self._recorder = Recorder(environment, os.path.join(self._work, "dumps"))
            added.update(self._recorder.variables)
        if settings.checkpoints:
            from .checkpoints import Checkpoints

            checkpoints = Checkpoints(
                settings.checkpoints, settings.local_checkpoints, settings.keep, settings.attempt,
                self._work,
            )  # fmt: skip
            added.update(checkpoints.begin())
            self.checkpoints = checkpoints
        return added

    def _run_payload(self, command: "Sequence[str]", environment: "Dict[str, str]") -> None:
        settings, tree, watch = self._settings, self._tree, self._watch
        tree.wait(0)
        if tree.interrupted:
            self.status, self._message = -signal.SIGTERM, "stopped before the payload started"
            return
        streams = Streams(through_terminal=bool(settings.silence))

        def become_payload() -> int:
            streams.connect()
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Python ignores these two
            if not settings.ignore_sigpipe:
                signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            try:
                os.execvpe(command[0], list(command), environment)
            except OSError as error:
                missing, why = error.errno == errno.ENOENT, error.strerror
                if missing and "/" in command[0] and os.path.exists(command[0]):
                    why = "this host lacks its interpreter, or its #! line ends in CRLF"
                say(f"cannot run {command[0]}: {why}")
                return 127 if missing else 126

        tree.start(become_payload)
        streams.listen()
        verdict = watch.until_end(streams)
        watch.disk.read(at_once=True)
        if verdict:
            self._cause, self._message = verdict[0], f"ended the payload: {verdict[1]}"
            watch.end()
        else:
            tree.linger(0.5)
        survivors = tree.kill()
        own_status = -signal.SIGKILL if tree.status is None else tree.status
        # Whatever a payload says as it is ended, it did not finish.
        self.status = settings.ended_code if verdict else own_status
        peak = max(watch.memory.peak, tree.largest_mb if settings.sum_resident else 0)
        self._facts.update(
            streams.finish(2 if verdict or tree.interrupted else None),
            exit_code=own_status if own_status >= 0 else None,
            signal=-own_status if own_status < 0 else None,
            memory_peak_mb=round(peak, 1) or None,
            disk_peak_mb=round(watch.disk.peak, 1) if settings.scratch else None,
            survivors=survivors,
        )

    def _worth_probing(self) -> bool:
        """Not when we know that the job was at fault, or HTCondor wants the slot or a restart."""
        return (
            self._cause in (None, "hang")
            and not self._tree.interrupted
            and self.status != self._settings.restart_code
        )

    def _host_is_fit(self, when: str, packs: "Sequence[str]") -> bool:
        if not packs:
            return True
        from .health import examine

        out_dir = os.path.join(self._work, "probes", when)
        verdict = examine(
            packs, self._settings, self._tree, out_dir, self._watch.term_at, when == "after"
        )
        self._facts.setdefault("probes", {})[when] = verdict
        if "error" in verdict:
            say(verdict["error"])
        if verdict.get("verdict") != "FAILED":
            return True
        self._cause = "host"
        self._message = f"a probe failed {when} the payload: {verdict['reason']}"
        if when == "after":
            say(self._message)
        return False

    def _own_report(self, earlier: "Optional[int]") -> "Dict[str, Any]":
        path = self._settings.own_report
        if not path or _changed_at(path) in (None, earlier):
            return {}
        try:
            own = read_object(os.path.realpath(path), LARGEST_OWN_REPORT)
        except (Fault, OSError) as error:
            say(f"the payload's own report was not kept: {error}")
            return {}
        return own

    def _crab_keys(self, own: "Dict[str, Any]", own_code: int) -> "Dict[str, Any]":
        if self.status < 0:
            code, message = 128 - self.status, f"killed by signal {-self.status}"
        elif self.failed:
            code, message = self.status, f"exit code {self.status}"
        else:
            code, message = 0, own.get("exitMsg") or "OK"
        if self._cause in CRAB_CODES:
            code = CRAB_CODES[self._cause]
        elif own_code:
            code, message = own_code, own.get("exitMsg") or f"exit code {own_code}"
        return {
            "exitCode": code,
            "exitMsg": self._message or message,
            "executed_site": own.get("executed_site") or self._settings.site,
        }

    def evidence(self) -> "List[Tuple[str, str]]":
        """The files to keep from a failed run: the name to give each, and its path."""
        dumps = self._recorder.dumps() if self._recorder else {}
        files = [(f"dumps/{name}", path) for name, path in dumps.items()]
        probes = os.path.join(self._work, "probes")
        if os.path.isdir(probes):
            names = (name for name in walk(probes) if not name.endswith("/"))
            files += [(f"probes/{name}", os.path.join(probes, name)) for name in names]
        return files

    def account_for_checkpoints(self) -> None:
        if self.checkpoints:
            self.report["runner"]["checkpoints"] = self.checkpoints.account()

    def close(self) -> None:
        """After the last copy, so that the report has its time too."""
        if self.checkpoints:
            seconds = self.checkpoints.stopwatch.seconds
            account = self.report["runner"].setdefault("checkpoints", {})
            account.update({f"{kind}_s": round(spent, 4) for kind, spent in seconds.items()})
            self.checkpoints.close()


def _code_in(own: "Dict[str, Any]") -> "Optional[int]":
    """A script may well write 8020 as "8020" or 8020.0."""
    found = re.fullmatch(r"\s*(-?[0-9]{1,10})(\.0*)?\s*", str(own.get("exitCode")))
    if "exitCode" in own and not found:
        say(f"the payload's own exitCode is not a whole number: {own['exitCode']!a:.60}")
    return int(found.group(1)) if found else None


def _changed_at(path: "Optional[str]") -> "Optional[int]":
    try:
        return os.stat(path).st_ctime_ns if path else None
    except OSError:
        return None


def parse_environment(block: bytes) -> "Dict[str, str]":
    """From /proc/PID/environ, which has it as it was before a shell or Python added to it."""
    pairs = (os.fsdecode(entry).partition("=") for entry in block.split(b"\0"))
    return {name: value for name, equals, value in pairs if name and equals}
