"""What one `queue` statement comes to: how many jobs for each item, and the items.

`htcondor2.Submit.itemdata()` reads only tables here. It gives no count and no slice, and fails on a
blank line or on bytes that are not UTF-8. In 24.0 it also cuts an item to its first character.
"""

from __future__ import annotations

import glob
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from crabwrap.condor.submit import as_text, literal, read_source
from crabwrap.core.errors import CrabwrapError

MOST_LIST_BYTES = 256 * 1024**2
STDIN = ("-", "/dev/stdin")
FORM = "queue [count] [variables in|from|matching [slice] items]"

_BLANK = " \t\r\f\v"  # str.strip() alone would also take an item's no-break space
_KEYWORD = r"(?i)(?<![^\s(])(in|from|matching)(?=[\s(])"
_VARIABLES = r"(?:^|(?<=[\s,)]))[\s,]*(?:[A-Za-z_][\w.]*[\s,]+)*$"
_QUALIFIER = r"(?i)\s*(?:(files|dirs|any|table(?:\([^)]*\))?)(?=[\s(])|(\[[^\]]*\]?))"
_SLICE = r"\[\s*([-+]?\d+)?(?::\s*([-+]?\d+)?(?::\s*(\+?0*[1-9]\d*)?)?)?\]"
_DIRECTORIES = {"never": "files", "no": "files", "false": "files", "only": "dirs"}


@dataclass
class Items:
    count: int  # of jobs for each row
    variables: Sequence[str] = ()
    # Each with its index before the slice. A row for a blank line has no fields, and is None.
    rows: Sequence[tuple[int, Sequence[str] | None]] = ((0, ()),)


def read_items(
    arguments: str,
    body: Sequence[str] | None,
    settings: Mapping[str, str],
    stdin: Callable[[], str],
    is_ours: Callable[[str], bool],
) -> Items:
    """From the current directory. `body` has the lines of a list that opens in `arguments`.

    No pattern matches a file that `is_ours`, since condor_submit would not have found one.
    """
    keyword = re.search(_KEYWORD, arguments)
    if not keyword:
        return Items(_count(arguments))
    front, mode, rest = arguments[: keyword.start()], keyword[1].lower(), arguments[keyword.end() :]
    named = re.search(_VARIABLES, front[-2000:])
    typed = named[0].replace(",", " ").split() if named else []
    count, variables = _count(front.removesuffix(named[0] if named else "")), typed or ["Item"]
    qualifier, chosen = "", slice(None)
    while found := re.match(_QUALIFIER, rest):
        qualifier, chosen = found[1] or qualifier, _slice(found[2]) if found[2] else chosen
        rest = rest[found.end() :]
    rest, is_table = rest.strip(_BLANK), qualifier.lower().startswith("table")
    if qualifier and mode != ("from" if is_table else "matching"):
        raise CrabwrapError(f"{qualifier} cannot follow {mode}. For a file, write ./{qualifier}")
    listed = _listed(rest, body)
    if mode == "from" and not is_table:
        text = "\n".join(listed) + "\n" if listed is not None else _text_of(rest, stdin)
        lines = _lines(text.removesuffix("\n").split("\n") if text else [])
    else:
        lines = re.findall(r"[^, \t\r\n]+", rest if listed is None else " ".join(_lines(listed)))
    if mode == "matching":
        lines = [path for path in _matches(lines, qualifier, settings) if not is_ours(path)]
    rows: Sequence[Sequence[str] | None]
    if is_table:
        source = literal(rest) if listed is None else "\n".join(["(", *listed, ")"])
        table = _table(f"{','.join(typed)} from {qualifier} {source}")
        variables, rows = list(table[0]) if table else [], [list(row.values()) for row in table]
    else:
        rows = [_fields(line, len(variables)) if line else None for line in lines]
    return Items(count, variables, list(enumerate(rows))[chosen])


def _count(text: str) -> int:
    text = text.strip().removesuffix(",") or "1"
    if text.isascii() and text.isdigit() and len(text) < 20:
        return int(text)
    import classad2

    try:
        value = classad2.ExprTree(text).eval()
    except (classad2.ClassAdException, ValueError):
        value = None
    if type(value) not in (int, float, bool) or not 0 <= value < 2**63:
        raise CrabwrapError(f"{text[:80]} is no count of jobs. Write it as: {FORM}")
    return int(value)


def _slice(text: str) -> slice:
    found = re.fullmatch(_SLICE, text)
    if not found:
        raise CrabwrapError(
            f"{text[:80]} is no slice. Write [start:end:step], with a step above 0,"
            " or put ./ before a pattern that starts with [."
        )
    return slice(*(number and int(number) for number in found.groups()))


def _listed(rest: str, body: Sequence[str] | None) -> list[str] | None:
    """The lines between the brackets, or None if there are no brackets."""
    if not rest.startswith("("):
        return None
    if rest.endswith(")"):
        return [rest[1:-1]]
    if body is None:
        raise CrabwrapError("its list never ends. Add a line with only )")
    lines = [line for line in body if not line.lstrip(_BLANK).startswith("#")]
    return [rest[1:], *lines] if rest[1:] else lines


def _lines(raw: Iterable[str]) -> list[str]:
    """Trimmed, and joined where one ends in a backslash."""
    lines, rest = [], (line.strip(_BLANK) for line in raw)
    for line in rest:
        while line.endswith("\\"):
            line = line[:-1] + next((more for more in rest if not more.startswith("#")), "")
        lines.append(line)
    return lines


def _fields(line: str, count: int) -> Sequence[str]:
    """The last variable gets the rest of the line."""
    if count == 1:
        return (line,)
    gap = r"[ \t]*\x1f[ \t]*" if "\x1f" in line else r"[, \t][ \t]*"
    fields = re.split(gap, line, maxsplit=count - 1)
    return fields + [""] * (count - len(fields))


def _matches(patterns: Sequence[str], qualifier: str, settings: Mapping[str, str]) -> list[str]:
    """Each pattern's in the order of their bytes. A directory ends in a slash."""
    options = {key.replace("_", ""): value.lower() for key, value in settings.items()}
    wanted = qualifier.lower() or _DIRECTORIES.get(options.get("submitmatchdirectories", ""))
    found = []
    for pattern in patterns:
        if "\\" in pattern or "[:" in pattern:
            raise CrabwrapError(
                f"crabwrap takes no \\ or [:class:] in a pattern, as in {pattern}."
                " Write [*] for a star, and [0-9] for a digit."
            )
        paths = glob.glob(pattern.replace("[^", "[!"))
        paths = [os.path.join(path, "") if os.path.isdir(path) else path for path in paths]
        if wanted in ("files", "dirs"):
            paths = [path for path in paths if path.endswith("/") == (wanted == "dirs")]
        if not paths and options.get("submitfailemptymatches") == "true":
            raise CrabwrapError(f"{pattern} matches nothing. Check it.")
        found += sorted(paths, key=os.fsencode)
    may_repeat = options.get("submitallowduplicatematches") == "true"
    return found if may_repeat else list(dict.fromkeys(found))


def _text_of(source: str, stdin: Callable[[], str]) -> str:
    if source in STDIN:
        return stdin()
    if not source.endswith("|"):
        return read_source(source, MOST_LIST_BYTES)
    command = source[:-1].strip()
    try:
        done = subprocess.run(list(_words(command)), stdin=subprocess.DEVNULL, capture_output=True)
    except (OSError, ValueError, IndexError) as error:
        why = getattr(error, "strerror", error)
        raise CrabwrapError(f"`{command}` cannot be run: {why}. Check the command.") from None
    if done.returncode:  # its list may be cut short
        said = done.stderr.decode(errors="replace").strip()[-500:]
        raise CrabwrapError(
            f"`{command}` failed with exit code {done.returncode}{said and ': '}{said}\n"
            "Mend the command. It is run with no shell."
        )
    return as_text(done.stdout, f"The output of `{command}`")


def _words(command: str) -> Iterator[str]:
    """As for `arguments`: single quotes count only inside double quotes around it all."""
    if not command.startswith('"'):
        return iter(command.split())
    words = shlex.shlex(command[1:-1].replace('""', '"'), posix=True)
    words.quotes, words.escape, words.commenters, words.whitespace_split = "'", "", "", True
    return iter(words)


def _table(arguments: str) -> list[dict[str, str]]:
    import htcondor2

    try:
        return list(htcondor2.Submit(f"queue {arguments}\n").itemdata() or ())
    except (htcondor2.HTCondorException, ValueError, IndexError) as error:
        raise CrabwrapError(
            f"HTCondor cannot read its table: {error}. Check it, and take out any blank line."
        ) from None
