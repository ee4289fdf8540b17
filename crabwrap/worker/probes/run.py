"""One run of the probes: what it may touch, what it has found out, and its folder of logs."""

import os
import re
import shlex
from typing import Any, Callable, Dict, List, Mapping, Optional, Sequence, Set, TypeVar, cast

from . import process
from .verdict import FAILED, UNSUPPORTED, CannotRun

T = TypeVar("T")
QUERY_LIMIT_S = 60.0


class Probing:
    def __init__(
        self,
        options: Mapping[str, Any],
        slot: Optional[Mapping[str, Any]],
        out_dir: str,
        thorough: bool,
    ) -> None:
        self.options = {key: value for key, value in options.items() if value is not None}
        self.in_job = slot is not None
        self.slot = slot or {}
        self.out_dir = os.path.abspath(out_dir)
        self.thorough = thorough
        self.duration_s = max(1, round(self.options.get("duration", 30 if thorough else 1)))
        self.gpus: List[Dict[str, str]] = []
        self._known: Dict[object, object] = {}
        self._files: Set[str] = set()
        try:
            os.makedirs(self.out_dir, exist_ok=True)
        except OSError:
            pass  # a broken scratch is for its pack to report

    def fact(self, find: Callable[["Probing"], T]) -> T:
        """Find something out once, or fail to, however many steps need it."""
        if find not in self._known:
            try:
                self._known[find] = find(self)
            except CannotRun as error:
                self._known[find] = error
        known = self._known[find]
        if isinstance(known, CannotRun):
            raise known
        return cast(T, known)

    def limit_s(self, usual_s: float) -> float:
        return float(self.options.get("timeout") or usual_s)

    def ask(self, name: str, argv: Sequence[str], hang: str = UNSUPPORTED) -> process.Child:
        """Run a tool whose answer the steps need."""
        limit_s = self.limit_s(QUERY_LIMIT_S)
        child = process.run(argv, limit_s)
        self.save(name, ".log", child.output())
        if child.timed_out:
            blocked = "blocked" if hang == FAILED else "gave no answer"
            raise CannotRun(f"{command_line(argv)} {blocked} for {limit_s:g}s", hang)
        return child

    def save(self, name: str, ending: str, text: str) -> Optional[str]:
        """Write a file under a safe, unused name. A full disk must not hide the verdict."""
        stem = re.sub(r"[^A-Za-z0-9_.]+", "-", name).strip("-.")[:100]
        file, count = stem + ending, 1
        while file in self._files:
            count += 1
            file = f"{stem}-{count}{ending}"
        self._files.add(file)
        try:
            with open(os.path.join(self.out_dir, file), "wb") as out:
                out.write(text.encode("utf-8", "replace"))
        except OSError:
            return None
        return file


def command_line(argv: Sequence[str]) -> str:
    return " ".join(shlex.quote(word) for word in argv)
