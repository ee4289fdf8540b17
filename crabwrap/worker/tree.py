"""The processes below the runner: starting the first, finding them all, and ending them."""

import os
import signal
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Iterable, List, Optional, Set

# What HTCondor may use to stop a job (kill_sig). The payload gets them as it would without us.
PASSED_ON = {
    signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2,
    signal.SIGTSTP, signal.SIGALRM, signal.SIGXCPU,
}  # fmt: skip
_FROM_TERMINAL = 0x80  # SI_KERNEL
_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36


class Tree:
    """Signals are blocked from here on, and taken one at a time by `wait`."""

    def __init__(self) -> None:
        self.status: Optional[int] = None  # the first process's exit code, or minus its signal
        self.largest_mb = 0.0  # the most that any one finished process had resident
        self.interrupted = False
        self._first = 0
        self._members: Set[int] = set()
        self._strangers: Set[int] = set()
        # A payload that reads the terminal has to stay in the foreground, with us.
        self._at_terminal = os.isatty(0)
        self._awaited = {signal.SIGCHLD} | PASSED_ON
        if self._at_terminal:
            self._awaited.remove(signal.SIGTSTP)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_BLOCK, self._awaited)
        _prctl(_SET_CHILD_SUBREAPER, 1)  # orphans become our children, so none can hide

    def start(self, body: "Callable[[], int]") -> None:
        """Run `body` in a new first process."""
        self.status, self.largest_mb = None, 0.0
        self._first = os.fork()
        if self._first:
            return
        code = 1
        try:
            _prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
            if not self._at_terminal:
                os.setsid()  # its `kill 0` must not reach us
            signal.pthread_sigmask(signal.SIG_UNBLOCK, self._awaited)
            code = body()
        finally:
            os._exit(code)

    def wait(self, seconds: float) -> None:
        """Sleep until a child ends or a signal comes, at most this long."""
        received = signal.sigtimedwait(self._awaited, max(seconds, 0))
        if received and received.si_signo in PASSED_ON:
            self.interrupted = True
            if self._first and self.status is None and received.si_code != _FROM_TERMINAL:
                _send([self._first], received.si_signo)
        self._reap()

    def _reap(self) -> None:
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            self.largest_mb = max(self.largest_mb, usage.ru_maxrss / 1024)
            if pid == self._first:
                signalled = os.WIFSIGNALED(status)
                self.status = -os.WTERMSIG(status) if signalled else os.WEXITSTATUS(status)

    def members(self) -> "Set[int]":
        """A process is looked at once, so a busy host costs little more than an idle one."""
        alive = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        self._members &= alive
        self._strangers &= alive
        own = os.getpid()
        parents = {pid: _parent(pid) for pid in alive - self._members - self._strangers - {own}}
        while True:
            ours = {p for p, parent in parents.items() if parent == own or parent in self._members}
            if ours <= self._members:
                break
            self._members |= ours
        # One whose parent went while we looked may yet turn out to be ours.
        self._strangers |= {p for p, up in parents.items() if up == 0 or up in self._strangers}
        return set(self._members)

    def terminate(self) -> None:
        members = self._all()
        _send(members, signal.SIGTERM)
        _send(members, signal.SIGCONT)

    def linger(self, seconds: float) -> None:
        """Give the others, such as a `tee`, a moment to follow the first process."""
        until = time.monotonic() + seconds
        while self.members() and time.monotonic() < until:
            self.wait(0.02)

    def kill(self, patience: float = 5) -> int:
        """Returns how many survive: a process stuck in a driver or on a dead mount cannot die."""
        until = time.monotonic() + patience
        members = self._all()
        while members and time.monotonic() < until:
            _send(members, signal.SIGKILL)
            self.wait(0.02)
            members = self._all()
        return len(members)

    def _all(self) -> "List[int]":
        """A number may have changed hands between two looks, so start afresh before a signal."""
        self._strangers.clear()
        if _prctl(_SET_CHILD_SUBREAPER, 1):  # otherwise, memory is all we have of the orphans
            self._members.clear()
        return _parents_first(self.members())


def exit_as(status: int) -> None:
    """End this process with an exit code, or by a signal if the status is negative."""
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would replace the payload's
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
        status = 128 - status  # the first process of a container cannot signal itself
    os._exit(status)


def _parents_first(pids: "Set[int]") -> "List[int]":
    """Or a shell could see its child die, and go on to its next command or skip its trap."""
    parents = {pid: _parent(pid) for pid in pids}
    ordered: List[int] = []
    while parents:
        eldest = [pid for pid, up in parents.items() if up not in parents] or list(parents)
        ordered += eldest
        for pid in eldest:
            del parents[pid]
    return ordered


def _parent(pid: int) -> "Optional[int]":
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            return int(file.read(1024).rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return None


def _send(pids: "Iterable[int]", number: int) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except OSError:
            continue


def _prctl(option: int, value: int) -> bool:
    try:
        import ctypes

        return bool(ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0) == 0)
    except (ImportError, OSError):
        return False
