"""The state folder. This module knows every file name in it; docs/formats.md lists them."""

from __future__ import annotations

import json
import os
import time

from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import digest, printable
from crabwrap.store.files import VERSION, Lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SUFFIX = ".crabwrap"
_PLAIN = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.:@"
_LOCKS: tuple[str, ...] = ("launch", "run", "left", "learned", "push", "bulletin")
_LOCKS += ("watcher's job", "watcher")  # held for long, so they come before all others
_LONGEST_KEY = 200
_MOST_LOG_BYTES = 1024**2


def key_of(node: str) -> str:
    """The node's name as a file name: one path component, and no other node's."""
    key = node
    if node.strip(_PLAIN):
        data = node.encode("utf-8", "surrogateescape")
        key = "".join(chr(byte) if chr(byte) in _PLAIN else f"%{byte:02X}" for byte in data)
    if key.startswith("."):
        key = "%2E" + key[1:]
    return key if len(key) <= _LONGEST_KEY else f"{key[:180]}={digest(node, 16)}"


def wrapped_name(source: str) -> str:
    stem, suffix = os.path.splitext(source)
    return f"{stem}.crab{suffix}"


def source_name(wrapped: str) -> str:
    stem, suffix = os.path.splitext(wrapped)
    return stem.removesuffix(".crab") + suffix if stem.endswith(".crab") else stem


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(path)
        self.dag_file = self.file("dag.json")
        self.graph_file = self.file("graph.json")
        self.policy_file = self.file("policy.json")
        self.run_file = self.file("run.json")
        self.pushed_file = self.file("pushed.json")
        self.old_journal_file = self.file("successes.jsonl")
        self.learned_file = self.file("learned.json")
        self.tables = self.file("learned")
        self.quarantines_file = self.file("learned/quarantines.json")
        self.bans_file = self.file("bans.json")
        self.looked_file = self.file("learned/looked")  # dates the last look at running jobs
        self.experience_file = self.file("experience")  # names the user's folder for that
        self.learned_include = self.file("learned.macros")  # any NAME.inc could be a node's
        self.old_learned_include = self.file("learned.inc")
        self.hooks_log = self.file("hooks.log")
        self.roster_file = self.file("jobs.json")
        self.undone_file = self.file("undone")  # dates the last time that a done node was undone
        self.gate_file = self.file("gate")
        self.waiting_file = self.file("waiting")
        self.notices_file = self.file("notices.json")
        self.watcher_file = self.file("watcher.json")
        self.counted_file = self.file("counted")
        self.rm_filter = self.file("condor_rm.sh")
        self.nodes = self.file("nodes")
        self.work = self.file("work")
        self.damaged = self.file("damaged")

    def file(self, name: str) -> str:
        return f"{self.path}/{name}"

    @property
    def home(self) -> str:
        """Where it really is. A link on its path may later be pointed at a copy."""
        return os.path.realpath(self.path)

    @property
    def dag_id(self) -> str:
        """What the DAG's jobs carry as `CrabwrapDag`."""
        return digest(self.home, 16)

    def node_file(self, node: str) -> str:
        return f"{self.nodes}/{key_of(node)}.json"

    def submit_file(self, node: str) -> str:
        return f"{self.nodes}/{key_of(node)}.sub"

    def wait_file(self, node: str) -> str:
        return f"{self.nodes}/{key_of(node)}.wait"

    def spare_log(self, node: str) -> str:
        """For the stderr of a job that names no file for it."""
        return f"{self.nodes}/{key_of(node)}.err"

    def include_file(self, node: str) -> str:
        """Where a submit file that was wired by hand looks: `$(JOB).inc`."""
        return self.file(f"{key_of(node) if '/' in node else node}.inc")

    def plan_file(self, name: str) -> str:
        return self.file(f"plan-{name}.jsonl")

    def left_file(self, dagman: int) -> str:
        return self.file(f"left-{dagman}.json")

    def trouble_markers(self, node: str) -> list[str]:
        """An empty file needs no blocks, but a quota can refuse even that: so there are spares."""
        spare = f"crabwrap-{os.getuid()}-{digest(self.node_file(node), 16)}.trouble"
        return [f"{self.nodes}/{key_of(node)}.trouble", f"/tmp/{spare}", f"/dev/shm/{spare}"]

    def beside(self, dag: str) -> str | None:
        """The state folder of `dag`, if that has the name of this folder's own wrapped DAG."""
        place, name = os.path.split(dag)
        ours = os.path.basename(self.path)
        is_namesake = name == wrapped_name(ours.removesuffix(SUFFIX))
        return os.path.join(place, ours) if is_namesake else None

    def has_left(self, home: str | None) -> bool:
        """Whether this folder was copied or moved from `home`."""
        if not home or home == self.path:
            return False
        return os.path.realpath(home) != self.home

    def moved(self, path: str, home: str | None) -> str:
        """Where `path` is now, given that it was stored when this folder was at `home`.

        What was copied or moved is the part in which the two places differ: `mon` for `tue`, in
        `/a/mon/x/my.dag.crabwrap`. A path outside that part stays as it is.
        """
        if not (home and self.has_left(home)):
            return path
        old, new = home.split("/")[:-1], self.path.split("/")[:-1]
        while len(old) > 1 and len(new) > 1 and old[-1] == new[-1]:
            del old[-1], new[-1]
        parts = path.split("/")
        return "/".join(new + parts[len(old) :]) if parts[: len(old)] == old else path

    def create(self) -> None:
        os.makedirs(self.nodes, exist_ok=True)

    def lock(self, what: str, wait: bool = True) -> Lock:
        """Take them in the order of `_LOCKS`, and a node's after "run" and before "learned"."""
        return Lock(self.file("lock"), _LOCKS.index(what), wait)

    def lock_node(self, node: str) -> Lock:
        return Lock(self.file("lock"), 16 + int(digest(node, 12), 16))

    def read(self, path: str, mend: bool = True, newest: int = VERSION) -> dict[str, Any] | None:
        """One of our JSON files, or None. With `mend`, a damaged one is set aside and reported."""
        try:
            with open(path, "rb") as file:
                values: dict[str, Any] = json.loads(file.read())
            version = int(values.pop("version"))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            if mend:
                self.set_aside(path)
            return None
        if version > newest:
            raise CrabwrapError(f"{path} was written by a later crabwrap. Upgrade this one.")
        return values

    def set_aside(self, path: str) -> None:
        os.makedirs(self.damaged, exist_ok=True)
        new = f"{self.damaged}/{os.path.basename(path)}.{time.time_ns()}"
        try:
            os.replace(path, new)
        except FileNotFoundError:
            return  # another hook was quicker
        self.log(f"{path} was damaged, and is now {new}")

    def log(self, message: str) -> None:
        """DAGMan discards a hook's output. This never fails: the disk may be the trouble."""
        line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {printable(message, keep=chr(10))}\n"
        try:
            with open(self.hooks_log, "a", encoding="utf-8") as file:
                file.write(line)
                if file.tell() > _MOST_LOG_BYTES:
                    os.replace(self.hooks_log, self.hooks_log + ".old")
        except OSError:
            pass
