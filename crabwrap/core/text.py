"""Small helpers for messages, and for showing untrusted text."""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

LONGEST_MESSAGE = 400  # which leaves HTCondor's usual hold reasons whole


def printable(text: str, keep: str = "") -> str:
    """Spell out control characters, so that no terminal obeys them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def shortened(text: str, most: int = LONGEST_MESSAGE) -> str:
    """Without its middle: a message starts with what failed, and ends with why."""
    if len(text) <= most:
        return text
    head = (most - 3) // 2
    return f"{text[:head]}...{text[len(text) - (most - 3 - head) :]}"


def is_found(pattern: str, log: str) -> bool:
    """Whether a rule's regex matches. A hook whose policy has none is spared the import."""
    from crabwrap.core.search import search_for

    return bool(search_for(pattern).spans(log))


def has_phrase(log: str, phrases: Iterable[str]) -> bool:
    """In any letter case, and not in the middle of a word: MemoryError is no OutOfMemoryError."""
    text = log.lower()
    for phrase in map(str.lower, phrases):
        at = text.find(phrase)
        while at > 0 and text[at - 1].isalpha() and phrase[0].isalpha():
            at = text.find(phrase, at + 1)
        if at >= 0:
            return True
    return False


def without_warnings(log: str) -> str:
    """A warning, or an `except` line that a traceback quotes, names an error that ended nothing."""
    mention = r"(?<![\w/.-])WARN(ING)?(?![\w/.-])|^\s*except\b"
    return "\n".join(line for line in log.splitlines() if not re.search(mention, line[:80]))


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Iterable[str], most: int = 3) -> str:
    listed = list(names)
    rest = len(listed) - most
    return ", ".join(listed[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches

    by_lower = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.strip().lower(), by_lower, 1, cutoff)
    return by_lower[close[0]] if close else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    listed = list(choices)
    close = nearest(word, listed)
    return f"Did you mean {close}?" if close else f"Choose from: {some(listed, 30)}."


def command_line(*words: str) -> str:
    """A command that works as pasted, whatever is in the words."""
    return " ".join(map(_shell_word, words))


def _shell_word(word: str) -> str:
    import shlex

    if word.isprintable():
        return shlex.quote(word)
    return (
        "$'" + "".join(f"\\x{byte:02x}" for byte in word.encode("utf-8", "surrogateescape")) + "'"
    )


def digest(text: str, length: int = 8) -> str:
    """A short stable name for a text, of at most 16 characters. hashlib would load OpenSSL."""
    from zlib import crc32

    data = text.encode("utf-8", "surrogatepass")
    return f"{crc32(data):08x}{crc32(data[::-1]):08x}"[:length]
