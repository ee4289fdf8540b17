"""$CRABWRAP_COMMIT: each rank votes on a checkpoint, and the last valid vote seals it."""

import json
import os
import sys

from . import manifest
from .files import CHUNK, Fault, is_folder, read_object, remove, write_object
from .manifest import MANIFEST, OURS, REJECTED, Stopwatch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Optional, Tuple

VOTES = OURS + "votes"
MOST_RANKS = 100000
USAGE = """usage: $CRABWRAP_COMMIT FOLDER [--rank R --ranks N] [--invalid]

Declares this rank's part of a checkpoint complete, or with --invalid, unusable.

Examples:
  $CRABWRAP_COMMIT "$CRABWRAP_CHECKPOINTS/7"
  $CRABWRAP_COMMIT "$CRABWRAP_CHECKPOINTS/7" --rank 2 --ranks 8
  $CRABWRAP_COMMIT "$CRABWRAP_RESTART" --invalid"""


def main() -> None:
    """The first argument is the runner's: a file with `places`, `keep`, `attempt` and `journal`."""
    setup, words = read_object(sys.argv[1], CHUNK), sys.argv[2:]
    if "--help" in words or "-h" in words:
        print(USAGE)
        return
    try:
        folder, rank, ranks, valid = _parse(words, setup["places"])
    except Fault as error:
        print(f"crabwrap: commit: {error}.\n{USAGE.splitlines()[0]}", file=sys.stderr)
        sys.exit(2)
    name, stopwatch = os.path.basename(folder), Stopwatch()
    entry: Dict[str, Any] = {}
    try:
        if not valid:
            entry = _object(folder, rank, ranks)
        elif _vote(folder, rank, ranks):
            _seal(folder, setup["attempt"], stopwatch)
            manifest.prune(os.path.dirname(folder), setup["keep"])
            entry = {"committed": name, "seconds": stopwatch.seconds}
    except (Fault, OSError) as error:
        note = f"checkpoint {name} does not count: {error}"
        _record(setup["journal"], {"note": note})
        sys.exit(f"crabwrap: {note}.")
    _record(setup["journal"], entry)


def _parse(words: "List[str]", places: "List[str]") -> "Tuple[str, int, int, bool]":
    numbers: Dict[str, int] = {}
    folders = []
    rest = iter(words)
    for word in rest:
        option, equals, value = word.partition("=")
        if option in ("--rank", "--ranks"):
            value = value if equals else next(rest, "")
            if not manifest.is_number(value):
                raise Fault(f"{option} needs a whole number, not {value!r}")
            numbers[option] = int(value)
        elif word.startswith("-") and word != "--invalid":
            raise Fault(f"there is no option {word}")
        elif word != "--invalid":
            folders.append(word)
    if len(numbers) == 1:
        raise Fault("give both --rank and --ranks")
    rank, ranks = numbers.get("--rank", 0), numbers.get("--ranks", 1)
    if not rank < ranks <= MOST_RANKS:
        raise Fault(f"--rank counts from 0 to below --ranks, which is at most {MOST_RANKS:,}")
    if len(folders) != 1 or not folders[0]:
        raise Fault("name one folder")
    return _find(folders[0], places), rank, ranks, "--invalid" not in words


def _find(typed: str, places: "List[str]") -> str:
    path = os.path.join(places[0], typed) if manifest.is_number(typed) else os.path.abspath(typed)
    parent, name = os.path.split(path)
    if os.path.realpath(parent) not in map(os.path.realpath, places):
        raise Fault(f"{typed} is not in $CRABWRAP_CHECKPOINTS, which is {places[0]}")
    if not manifest.is_number(name):
        raise Fault(f"a checkpoint's folder is named by a number, such as 7, and not {name!r}")
    if not is_folder(path):
        raise Fault(f"{path} is not a folder. Write the checkpoint, then commit it")
    return path


def _object(folder: str, rank: int, ranks: int) -> "Dict[str, Any]":
    name, rejected = os.path.basename(folder), os.path.join(folder, REJECTED)
    if manifest.is_sealed(folder) or os.path.exists(rejected):
        write_object(rejected, {})
        remove(os.path.join(folder, MANIFEST))
        return {"rejected": name, "note": f"the payload could not use checkpoint {name}"}
    _cast(folder, f"{rank}.{ranks}.invalid")
    return {"note": f"checkpoint {name} does not count: rank {rank} reported its part invalid"}


def _vote(folder: str, rank: int, ranks: int) -> bool:
    """True for the one rank that is to seal the folder."""
    for stale in (MANIFEST, REJECTED, f"{VOTES}/{rank}.{ranks}.invalid"):
        remove(os.path.join(folder, stale))
    _cast(folder, f"{rank}.{ranks}.valid")
    try:
        if _count(folder, rank, ranks) < ranks:
            return False
        os.mkdir(os.path.join(folder, VOTES, "sealing"))
    except (FileExistsError, FileNotFoundError):  # another rank is sealing it, or has
        return False
    return True


def _cast(folder: str, vote: str) -> None:
    """The vote is all in the name, so that a count is one listing, however many ranks there are."""
    os.makedirs(os.path.join(folder, VOTES), exist_ok=True)
    open(os.path.join(folder, VOTES, vote), "w").close()


def _votes(folder: str) -> "List[List[str]]":
    votes = (name.split(".") for name in sorted(os.listdir(os.path.join(folder, VOTES))))
    return [vote for vote in votes if len(vote) == 3]


def _count(folder: str, rank: int, ranks: int) -> int:
    votes = _votes(folder)
    for voter, size, verdict in votes:
        if verdict != "valid":
            raise Fault(f"rank {voter} reported its part invalid")
        if size != str(ranks):
            raise Fault(f"rank {voter} said --ranks {size}, but rank {rank} said --ranks {ranks}")
    return len(votes)


def _seal(folder: str, attempt: str, stopwatch: Stopwatch) -> None:
    votes = os.path.join(folder, VOTES)
    try:
        manifest.seal(folder, attempt, stopwatch)
    except (Fault, OSError):
        os.rmdir(os.path.join(votes, "sealing"))  # the payload may mend the file, and try again
        raise
    # In one step, or a slow rank could count the votes again and take the freed lock.
    counted = f"{votes}.{os.urandom(6).hex()}"
    os.rename(votes, counted)
    remove(counted)


def unfinished(folder: str) -> "Optional[str]":
    """Why a folder has no manifest, unless a rank has said so already."""
    if os.path.exists(os.path.join(folder, REJECTED)):
        return None
    votes = _votes(folder) if is_folder(os.path.join(folder, VOTES)) else []
    if any(verdict != "valid" for _, _, verdict in votes):
        return None
    if not votes or not manifest.is_number(votes[0][1]):
        return "it was never committed"
    voters = {voter for voter, _, _ in votes}
    absent = [r for r in map(str, range(min(int(votes[0][1]), MOST_RANKS))) if r not in voters]
    if not absent:
        return "its commit did not finish"
    more = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
    return f"rank {', '.join(absent[:5])}{more} never committed"


def _record(journal: str, entry: "Dict[str, Any]") -> None:
    if entry:
        with open(journal, "a", encoding="ascii") as file:
            file.write(json.dumps(entry) + "\n")
