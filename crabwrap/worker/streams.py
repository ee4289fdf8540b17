"""The payload's stdout and stderr: whether they still move, and how they end.

A file is left to the payload, and looked at from outside. Anything else (a streamed log, a pipe,
/dev/null) keeps no trace, so there the output passes through us.
"""

import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from threading import Thread
    from typing import Dict, List, Optional, Tuple

TAIL_BYTES = 8192


class _Stream:
    def __init__(self, descriptor: int, through_terminal: bool) -> None:
        self._descriptor = descriptor
        info = os.fstat(descriptor)
        self._is_file = stat.S_ISREG(info.st_mode)
        self._start = info.st_size
        self._passed, self._tail = 0, b""
        self._draining = False
        self._thread: Optional[Thread] = None
        self.pipe: Optional[Tuple[int, int]] = None
        if not self._is_file and (through_terminal or not os.isatty(descriptor)):
            self.pipe = os.pipe()

    def listen(self) -> None:
        if self.pipe:
            from threading import Thread

            os.close(self.pipe[1])
            self._thread = Thread(target=self._pass_on, args=(self.pipe[0],), daemon=True)
            self._thread.start()

    def _pass_on(self, source: int) -> None:
        from select import select

        try:
            # A process that we could not end may hold the pipe open for ever.
            while True:
                if not select([source], [], [], 1)[0]:
                    if self._draining:
                        break
                    continue
                data = os.read(source, 65536)
                if not data:
                    break
                self._passed += len(data)
                self._tail = (self._tail + data)[-TAIL_BYTES:]
                while data:
                    select([], [self._descriptor], [])
                    data = data[os.write(self._descriptor, data) :]
        except OSError:
            pass  # the reader has gone; closing our end tells the payload so
        os.close(source)

    def mark(self) -> "Tuple[int, int]":
        if not self._is_file:
            return self._passed, 0
        info = os.fstat(self._descriptor)
        return info.st_size, info.st_mtime_ns

    def drain(self, seconds: "Optional[float]") -> None:
        self._draining = True
        if self._thread:
            self._thread.join(seconds)

    def tail(self) -> str:
        if self._is_file:
            try:
                with open(f"/proc/self/fd/{self._descriptor}", "rb") as file:
                    size = file.seek(0, os.SEEK_END)
                    file.seek(max(size - TAIL_BYTES, self._start if self._start <= size else 0))
                    self._tail = file.read(TAIL_BYTES)
            except OSError:
                pass
        return self._tail.decode("utf-8", "replace")


class Streams:
    def __init__(self, through_terminal: bool) -> None:
        out = _Stream(1, through_terminal)
        # Two ways into one pipe would lose the order of their lines.
        joined = os.path.sameopenfile(1, 2) and not os.path.samestat(
            os.fstat(1), os.stat(os.devnull)
        )
        self._streams = [out] if joined else [out, _Stream(2, through_terminal)]

    def connect(self) -> None:
        """In the payload's process."""
        for descriptor, stream in ((1, self._streams[0]), (2, self._streams[-1])):
            if stream.pipe:
                os.dup2(stream.pipe[1], descriptor)

    def listen(self) -> None:
        for stream in self._streams:
            stream.listen()

    def mark(self) -> "List[Tuple[int, int]]":
        """A value that changes whenever there is output."""
        return [stream.mark() for stream in self._streams]

    def finish(self, seconds: "Optional[float]") -> "Dict[str, str]":
        for stream in self._streams:
            stream.drain(seconds)
        return dict(zip(("stdout_tail", "stderr_tail"), (s.tail() for s in self._streams)))


def say(message: str) -> None:
    try:
        os.write(2, f"crabwrap: {message}\n".encode("utf-8", "replace"))
    except OSError:
        pass
