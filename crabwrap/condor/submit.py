"""Reads a user's submit description: where its `queue` is, and what it sets before that."""

from __future__ import annotations

import os
import re

from crabwrap.core.errors import CrabwrapError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

MOST_BYTES = 64 * 1024**2  # a queue statement can list its items in place
MOST_DEPTH = 20  # of includes, and of macros in macros
_MACRO = r"(?<!\$)\$\(([\w.+]+)(?::((?:[^()]|\([^()]*\))*))?\)"


def read_source(path: str, most_bytes: int = MOST_BYTES) -> str:
    """A DAG or submit file. Bytes that are not UTF-8 pass through unchanged."""
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > most_bytes:
                limit = f"{most_bytes // 1024**2:,} MB"
                raise CrabwrapError(f"{path} is larger than {limit}. Split it.")
            data = file.read(most_bytes)
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", error)
        raise CrabwrapError(f"{path} cannot be read: {why}. Check the name.") from None
    return as_text(data, path)


def as_text(data: bytes, name: str) -> str:
    text = data.decode("utf-8", "surrogateescape")
    if "\0" in text:
        raise CrabwrapError(f"{name} is binary or UTF-16. Save it as plain UTF-8 text.")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def literal(text: str) -> str:
    """Text in which a submit file expands no macro."""
    return text.replace("$", "$(DOLLAR)")


def escaped(text: str) -> str:
    """For a place between single quotes, in the double quotes of `arguments` or `environment`."""
    return literal(text).replace("'", "''").replace('"', '""')


def macro_key(name: str) -> str:
    return (f"my.{name[1:]}" if name.startswith("+") else name).lower()


def statements(lines: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Each with the index of its first line, and that of its last."""
    rest = enumerate(line.strip() for line in lines)
    for start, text in rest:
        if not text or text.startswith("#"):
            continue
        end = start
        while text.endswith("\\"):
            end, more = next((pair for pair in rest if not pair[1].startswith("#")), (end, ""))
            text = text[:-1] + more
        name, marker, tag = text.partition("@=")
        is_block = marker and len(name.split()) == 1 and "=" not in name
        if is_block or (is_queue(text) and text.count("(") > text.count(")")):
            body = []
            for end, line in rest:  # noqa: B007
                if line.startswith(f"@{tag.strip()}" if is_block else ")"):
                    break
                body.append(line)
            text = f"{name} = {' '.join(body)}" if is_block else text
        yield start, end, text


def is_queue(text: str) -> bool:
    return text[:5].lower() == "queue" and not text[5:6].strip() and text[5:].lstrip()[:1] != "="


def following(old: str | None, key: str, value: str) -> str:
    """In a new value, a reference to the key itself means its value so far."""
    if "$(" not in value:
        return value
    return re.sub(_MACRO, lambda m: (old or m[2] or "") if macro_key(m[1]) == key else m[0], value)


class Description:
    """`head` and `tail` are the text before and from `queue`."""

    includes_queue = False  # a file that it includes has a queue statement
    queue_line: str | None = None  # what to submit in place of `tail`

    def __init__(
        self,
        text: str,
        before: Mapping[str, str] | None = None,
        after: Mapping[str, str] | None = None,
        directory: str = "",
    ) -> None:
        """`before` and `after` are the node's VARS and VARS APPEND."""
        lines = text.split("\n")
        self.obstacle: str | None = None  # why our lines cannot be added safely
        self._values = {macro_key(name): value for name, value in (before or {}).items()}
        self._directory, self._is_plain, self._includes = directory, True, False
        queue = self._read(lines, 0)
        self.has_queue = queue is not None
        if self._includes and not self.has_queue:
            self.obstacle = "its queue statement is not in the file itself"
        self.head = "\n".join(lines[:queue])
        self.tail = "" if queue is None else "\n".join(lines[queue:])
        if not self._is_plain:
            self._ask_htcondor(before or {})
        self.appended: dict[str, str] = {}
        for name, value in (after or {}).items():
            self.append(name, value)

    def _read(self, lines: Sequence[str], depth: int) -> int | None:
        queue, open_ifs = None, 0
        for index, _, text in statements(lines):
            name, equals, value = text.partition("=")
            word = text.replace(":", " ").split(None, 1)[0].lower() if text.strip(": ") else ""
            if is_queue(text):
                if queue is not None:
                    self.obstacle = "it has more than one queue statement"
                elif open_ifs:
                    self.obstacle = "its queue statement is inside an if"
                queue = index if queue is None else queue
            elif queue is not None:
                continue
            elif equals and len(name.split()) == 1:
                self._set(name.strip(), value.strip())
            elif word == "include":
                self._include(text, depth)
            elif word in ("if", "endif", "use"):
                open_ifs += {"if": 1, "endif": -1}.get(word, 0)
                self._is_plain = False
        return queue

    def _include(self, text: str, depth: int) -> None:
        how, _, name = text.partition(":")
        self._includes = True
        path = os.path.join(self._directory, self.expand(name.strip()))
        # A command is not run: it would run twice.
        if "command" not in how.lower() and depth < MOST_DEPTH and os.path.isfile(path):
            lines, inner = read_source(path).split("\n"), MOST_DEPTH if depth > 4 else depth + 1
            if self._read(lines, inner) is not None:
                self.includes_queue = True

    def _set(self, name: str, value: str) -> None:
        key = macro_key(name)
        self._values[key] = following(self._values.get(key), key, value)

    def append(self, name: str, value: str) -> None:
        """A setting for after `head`, as from VARS APPEND."""
        self.appended.pop(name, None)  # the last one wins, in any letter case
        self.appended[name] = value
        self._set(name, value)

    def _ask_htcondor(self, before: Mapping[str, str]) -> None:
        """Only HTCondor knows its conditionals and templates."""
        if re.search(r"(?im)^\s*include\s+command", self.head):
            return
        import htcondor2

        given = "".join(f"{name} = {value}\n" for name, value in before.items())
        try:
            parsed = htcondor2.Submit(given + self.head + "\n")
            self._values = {macro_key(name): parsed[name] for name in parsed}
        except (htcondor2.HTCondorException, ValueError, KeyError):
            pass  # the submit will say what is wrong

    def raw(self, *keys: str) -> str | None:
        """The unexpanded text of the first of these keys that is set."""
        return next(filter(None, (self._values.get(macro_key(key)) for key in keys)), None)

    def all_raw(self) -> Mapping[str, str]:
        """By key in lower case, with `my.` for a +."""
        return self._values

    def value(self, *keys: str) -> str | None:
        return self.expand(self.raw(*keys) or "").strip() or None

    def is_on(self, key: str) -> bool | None:
        value = self.value(key)
        return value[0].lower() in "ty1" if value else None

    @property
    def is_one_job(self) -> bool:
        return self.tail.partition("\n")[0].split()[1:] in ([], ["1"])

    @property
    def returns_only_successes(self) -> bool:
        when = self.value("when_to_transfer_output", "WhenToTransferOutput") or ""
        return when.upper() == "ON_SUCCESS" or bool(self.raw("success_exit_code"))

    @property
    def initial_folder(self) -> str:
        return self.value("initialdir", "initial_dir", "iwd") or ""

    def macros_in(self, text: str) -> set[str]:
        """Those that the text refers to, by any function and at any depth, in lower case."""
        found: set[str] = set()
        unread = [text]
        while unread:
            text = unread.pop()
            names = re.findall(r"\$\w*\(([\w.+]+)", text) if "$" in text else []
            for name in set(map(macro_key, names)) - found:
                found.add(name)
                unread.append(self._values.get(name, ""))
        return found

    def expand(self, text: str) -> str:
        """Macros that only exist at submit time, such as `$(Cluster)`, stay as they are."""

        def replacement(found: re.Match[str]) -> str:
            value = self._values.get(macro_key(found[1]))
            return value or found[2] or (found[0] if value is None and found[2] is None else "")

        for _ in range(MOST_DEPTH):
            if "$(" not in text or len(text) > 1024**2:
                break
            text, before = re.sub(_MACRO, replacement, text), text
            if text == before:
                break
        return text
