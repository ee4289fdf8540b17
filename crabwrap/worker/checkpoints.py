"""One attempt's checkpoints: where they go, which to restart from, and what came of them."""

import os
import sys

from . import manifest
from .commit import unfinished
from .files import CHUNK, Fault, open_plain, parse_object, remove, sync, write_object
from .manifest import Stopwatch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Optional

MOST_NOTES = 20
# Ignoring SIGTERM lets a commit that has begun use the grace period.
_COMMIT = """#!/bin/sh
trap '' TERM
exec {python} -I -S -c {code} {setup} "$@"
"""


class Checkpoints:
    """`home` holds what earlier attempts left. The payload writes to `place`, often the same."""

    def __init__(self, home: str, local: "Optional[str]", keep: int, attempt: str, work: str):
        self.home = self.place = os.path.abspath(home)
        self.stopwatch = Stopwatch()
        self._local, self._keep, self._attempt, self._work = local, keep, attempt, work
        self._journal = os.path.join(work, "journal")
        self._restart: Optional[str] = None
        self._notes: List[str] = []
        self._unusable: List[str] = []

    def begin(self) -> "Dict[str, str]":
        """Make the places ready, and return the payload's three variables."""
        os.makedirs(self.home, exist_ok=True)
        if self._local:
            local = os.path.join(os.path.expandvars(self._local), "crabwrap-" + os.urandom(6).hex())
            try:
                os.makedirs(local, 0o700)
                self.place = os.path.abspath(local)
            except OSError as error:
                self._notes.append(f"the local directory was not used: {error}")
        self._restart = self._newest_sound()
        return {
            "CRABWRAP_CHECKPOINTS": self.place,
            "CRABWRAP_COMMIT": self._write_commit_program(),
            "CRABWRAP_RESTART": os.path.join(self.home, self._restart) if self._restart else "",
        }

    def _newest_sound(self) -> "Optional[str]":
        """Newer folders are removed, so that the payload can use their numbers again."""
        for name in manifest.numbered(self.home):
            folder = os.path.join(self.home, name)
            try:
                with self.stopwatch("checksum"):
                    problem = manifest.damage(folder)
            except OSError as error:
                aside = f"{name}.unreadable-{os.urandom(3).hex()}"
                os.rename(folder, os.path.join(self.home, aside))
                self._notes.append(f"skipped checkpoint {name}, and kept it as {aside}: {error}")
                continue
            if problem is None:
                return name
            if manifest.is_sealed(folder):
                self._notes.append(f"skipped damaged checkpoint {name}: {problem}")
            self._unusable.append(name)
            manifest.discard(folder)
        return None

    def _write_commit_program(self) -> str:
        setup, program = (os.path.join(self._work, name) for name in ("commit.json", "commit"))
        places = [self.place, self.home]
        write_object(
            setup,
            {
                "places": places,
                "keep": self._keep,
                "attempt": self._attempt,
                "journal": self._journal,
            },
            durable=False,
        )
        package, root = __name__.rpartition(".")[0], os.path.abspath(__file__)
        for _ in __name__.split("."):
            root = os.path.dirname(root)
        code = f"import sys; sys.path.append({root!a}); from {package}.commit import main; main()"
        words = {"python": sys.executable, "code": code, "setup": setup}
        with open(program, "wb") as file:
            file.write(os.fsencode(_COMMIT.format(**{k: _quote(v) for k, v in words.items()})))
        os.chmod(program, 0o700)
        return program

    def new(self) -> "List[str]":
        """The folders that this attempt committed, and that still count. Newest first."""
        folders = {
            name: os.path.join(place, name)
            for place in (self.home, self.place)
            for name in manifest.numbered(place)
            if manifest.made_by(os.path.join(place, name), self._attempt)
        }
        return [folders[name] for name in sorted(folders, key=int, reverse=True)][: self._keep]

    def copy_home(self) -> None:
        """Bring what was committed in a local place to the lasting one."""
        for folder in self.new():
            if os.path.dirname(folder) != self.home:
                name = os.path.basename(folder)
                try:
                    self._copy(folder, os.path.join(self.home, name))
                except (Fault, OSError) as error:
                    self._notes.append(f"checkpoint {name} was not copied back: {error}")
        manifest.prune(self.home, self._keep)

    def _copy(self, source: str, target: str) -> None:
        from shutil import copyfileobj

        names = manifest.contents(source)
        manifest.discard(target)
        os.mkdir(target)
        for name in names:
            path = os.path.join(target, name)
            with self.stopwatch("copy"):
                if name.endswith("/"):
                    os.mkdir(path)
                    continue
                with open_plain(os.path.join(source, name)) as old, open(path, "xb") as new:
                    copyfileobj(old, new, CHUNK)
            with self.stopwatch("fsync"):
                sync(path)
        with self.stopwatch("fsync"):
            sync(target)
            sync(self.home)

    def account(self) -> "Dict[str, Any]":
        """The report's `checkpoints`, but for the seconds, which copying has yet to add to."""
        notes, unusable, commits = list(self._notes), list(self._unusable), 0
        for entry in self._entries():
            if "note" in entry:
                notes.append(entry["note"])
            if "rejected" in entry:
                unusable.append(entry["rejected"])
            if "committed" in entry:
                commits += 1
                for kind, seconds in entry["seconds"].items():
                    self.stopwatch.seconds[kind] += seconds
        for name in manifest.numbered(self.place):
            folder = os.path.join(self.place, name)
            if manifest.is_sealed(folder):
                break
            problem = unfinished(folder)
            if problem:
                notes.append(f"checkpoint {name} does not count: {problem}")
        return {
            "restart": self._restart,
            "commits": commits,
            "new": [os.path.basename(folder) for folder in self.new()],
            "unusable": sorted(set(unusable)),
            "notes": sorted(set(notes), key=notes.index)[:MOST_NOTES],
        }

    def _entries(self) -> "List[Dict[str, Any]]":
        if not os.path.exists(self._journal):
            return []
        entries = []
        with open(self._journal, "rb") as file:
            for line in file:
                try:
                    entries.append(parse_object(line, "the journal"))
                except Fault:
                    continue  # a commit was killed as it wrote
        return entries

    def close(self) -> None:
        if self.place != self.home:
            remove(self.place)


def _quote(word: str) -> str:
    return "'" + word.replace("'", "'\\''") + "'"
