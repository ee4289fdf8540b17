"""Children with a time limit. Each leads a process group, and the whole group is ended with it."""

import os
import select
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from typing import Callable, Iterator, List, Mapping, Optional, Sequence

from .verdict import CannotRun

KEPT_BYTES = 512 * 1024  # of each end of the output; a failing memtester prints without end
GRACE_S = 1.0
# An ordinary user's PATH often lacks these, though the tools in them run unprivileged.
TOOL_DIRS = ("/usr/sbin", "/sbin", "/opt/rocm/bin")
_caught: List[int] = []  # signals to stop
_putting_off = False


class Child:
    def __init__(self, pid: int, pipe: int, poll: Callable[[], Optional[int]]) -> None:
        self.pid = pid
        self.pipe: Optional[int] = pipe
        self.code: Optional[int] = None
        self.timed_out = False
        self._poll = poll
        self._head = self._tail = b""
        self._size = 0

    def running(self) -> bool:
        if self.code is None:
            self.code = self._poll()
        return self.code is None

    def read(self) -> None:
        assert self.pipe is not None
        data = os.read(self.pipe, 65536)
        if not data:
            self.close()
        elif len(self._head) < KEPT_BYTES:
            self._head += data
        else:
            self._tail = (self._tail + data)[-KEPT_BYTES:]
        self._size += len(data)

    def close(self) -> None:
        if self.pipe is not None:
            os.close(self.pipe)
            self.pipe = None

    def signal(self, number: int) -> None:
        try:
            os.killpg(self.pid, number)
        except OSError:  # the group is gone
            pass

    def output(self) -> str:
        cut = self._size - len(self._head) - len(self._tail)
        gap = f"\n[{cut} bytes left out]\n" if cut else ""
        return (self._head + gap.encode() + self._tail).decode("utf-8", "replace")


def find_program(name: str) -> Optional[str]:
    return shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *TOOL_DIRS]))


def start(
    argv: Sequence[str],
    env: Optional[Mapping[str, str]] = None,
    cwd: Optional[str] = None,
    setup: Optional[Callable[[], None]] = None,
) -> Child:
    program = find_program(argv[0])
    if not program:
        raise CannotRun(f"{argv[0]} is not installed, or is not executable")
    pipe, end = os.pipe()
    try:
        process = subprocess.Popen(
            [os.path.abspath(program), *argv[1:]],
            stdin=subprocess.DEVNULL,
            stdout=end,
            stderr=end,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            start_new_session=True,
            preexec_fn=setup,
        )
    except (OSError, ValueError) as error:
        os.close(pipe)
        raise CannotRun(f"{argv[0]} could not start: {error}") from None
    finally:
        os.close(end)
    return Child(process.pid, pipe, process.poll)


def fork(work: Callable[[], str]) -> Child:
    """Run our own code in a child, whose output is what it returns: a dead mount blocks callers."""
    pipe, end = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.setsid()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.dup2(end, 1)  # so that a stuck child does not hold the job's own output open
            os.dup2(end, 2)
            os.closerange(3, end)  # nor any lock of its parent's
            os.closerange(end + 1, 1024)
            os.write(end, work().encode("utf-8", "replace"))
            os._exit(0)
        finally:
            os._exit(1)
    os.close(end)

    def poll() -> Optional[int]:
        ended, status = os.waitpid(pid, os.WNOHANG)
        return status if ended else None

    return Child(pid, pipe, poll)


@contextmanager
def orderly_stops() -> Iterator[None]:
    """Makes a signal to stop an exception, so that `wait` can end its children first."""
    before = {
        number: signal.signal(number, _stop)
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
        _exit_if_caught()  # Python drops an exception that is raised in a __del__
    finally:
        _caught.clear()
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def stops_put_off() -> Iterator[None]:
    """Goes around the start of children and their `wait`.

    A child leads its own group, so one that had only just started would outlive an exit at once.
    """
    global _putting_off
    before, _putting_off = _putting_off, True
    try:
        yield
    finally:
        _putting_off = before
        _exit_if_caught()


def _stop(number: int, frame: object) -> None:
    _caught.append(number)
    if not _putting_off:
        _exit_if_caught()


def _exit_if_caught() -> None:
    if _caught:
        raise KeyboardInterrupt if _caught[0] == signal.SIGINT else SystemExit(128 + _caught[0])


def run(argv: Sequence[str], limit_s: float) -> Child:
    with stops_put_off():
        child = start(argv)
        wait([child], limit_s)
    return child


def wait(children: Sequence[Child], limit_s: float, others: Sequence[Child] = ()) -> None:
    """Wait for `children`, then end what is left of them and of `others`, which run alongside."""
    everyone = [*children, *others]
    try:
        _follow(children, everyone, limit_s, until=_caught)
        for child in children:
            child.timed_out = child.running()
    finally:
        # SIGTERM first lets a launcher end its ranks. The last wait is bounded too, because a
        # process that is blocked in a driver outlives SIGKILL.
        for number in (signal.SIGTERM, signal.SIGKILL):
            for child in everyone:
                child.signal(number)
            _follow(everyone, everyone, GRACE_S)
        deadline = time.monotonic() + GRACE_S
        while _read(everyone, 0) and time.monotonic() < deadline:
            pass
        for child in everyone:
            child.close()


def _follow(
    awaited: Sequence[Child], everyone: Sequence[Child], limit_s: float, until: Sequence[int] = ()
) -> None:
    """`until` is a list of signals, whose first ends the wait."""
    deadline = time.monotonic() + limit_s
    while [child for child in awaited if child.running()] and time.monotonic() < deadline:
        if until:
            return
        _read(everyone, 0.01)


def _read(children: Sequence[Child], wait_s: float) -> bool:
    by_pipe = {child.pipe: child for child in children if child.pipe is not None}
    ready = select.select(list(by_pipe), [], [], wait_s)[0]
    for pipe in ready:
        by_pipe[pipe].read()
    return bool(ready)
