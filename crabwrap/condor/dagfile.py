"""The syntax of one DAG file: its statements, and the parts of those that we change."""

from __future__ import annotations

import re

from crabwrap.core.errors import CrabwrapError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    # Its first line's index and the index past its last, keyword, words, text and inline body.
    Statement = tuple[int, int, str, list[str], str, str | None]

NODE_KINDS = ("JOB", "FINAL", "SERVICE", "PROVISIONER")
_MAY_BE_INLINE = (*NODE_KINDS, "SUBMIT_DESCRIPTION")
_WORD = r""""(?:[^"\\]|\\.)*"(?![^ \t])|'[^']*'(?![^ \t])|[^ \t]+"""
_PAIR = r"""([^\s=]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|(\S+))"""


def statements(path: str, lines: Sequence[str]) -> Iterator[Statement]:
    rest = enumerate(lines)
    for start, line in rest:
        text, end = line.strip(" \t"), start
        if not text or text[0] == "#" or text[:2] == "//":
            continue
        while text[-1:] == "\\":
            more = ((n, part.strip(" \t")) for n, part in rest)
            last = (len(lines) - 1, "")
            end, part = next((pair for pair in more if not pair[1].startswith(("#", "//"))), last)
            text = text[:-1] + part
        plain = text.isascii() and text.isprintable() and "'" not in text
        if not plain and "\xa0" in re.split("[\"']", text)[0]:
            raise CrabwrapError(
                f"{path}, line {start + 1}: it has a no-break space, as from a web page."
                " Type a plain space there."
            )
        # VARS lines are many and full of quotes, and only their first words matter.
        if plain and text[:5] == "VARS ":
            yield start, end + 1, "VARS", text.split(None, 3), text, None
            continue
        words = text.split() if plain and '"' not in text else re.findall(_WORD, text)
        if not words:
            continue
        keyword, body = words[0].upper().replace("-", "_"), None
        if keyword in _MAY_BE_INLINE and len(words) > 2 and words[2].startswith(("{", "@=")):
            closer = "}" if words[2][0] == "{" else f"@{words[2][2:]}"
            for end, line in rest:  # noqa: B007
                if line.split()[:1] == [closer]:
                    break
            else:
                raise CrabwrapError(
                    f"{path}, line {start + 1}: the submit description never ends."
                    f" Add a line with {closer}"
                )
            body = "\n".join(part for part in lines[start + 1 : end] if part.strip()[:2] != "//")
            words += re.findall(_WORD, line)[1:]
        yield start, end + 1, keyword, words, text, body


def unquoted(word: str) -> str:
    if len(word) > 1 and word[0] == word[-1] and word[0] in "\"'":
        return re.sub(r"\\([\\\"])", r"\1", word[1:-1])
    return word


def needs_quotes(path: str) -> bool:
    return " " in path or "\t" in path or "'" in path or '"' in path


def can_be_written(path: str) -> bool:
    """Inside quotes, DAGMan 25 has escapes and 23 has none."""
    return not ('"' in path or "\n" in path or ("\\" in path and needs_quotes(path)))


def path_word(path: str) -> str:
    return f'"{path}"' if needs_quotes(path) else path


def variables(assignments: Sequence[Sequence[object]]) -> tuple[dict[str, str], dict[str, str]]:
    """A node's VARS and VARS APPEND, from pairs of whether a line appends, and its text."""
    before: dict[str, str] = {}
    after: dict[str, str] = {}
    for appends, text in assignments:
        for name, *values in re.findall(_PAIR, str(text)):
            name = f"MY.{name[1:]}" if name.startswith("+") else name
            value = re.sub(r"\\(.)", r"\1", values[0] or values[1]) or values[2]
            (after if appends or name in after else before)[name] = value
    return before, after
