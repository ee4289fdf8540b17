"""Text as ClassAd literals that are safe in a submit file too, and the reading of simple ads."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


def quoted(text: str) -> str:
    """classad2.quote would leave `$(...)` for the submit file to expand."""
    data = text.encode("utf-8", "replace").replace(b"\0", b"")
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\$' else f"\\{b:03o}" for b in data)
    return f'"{"".join(plain)}"'


def is_among(attribute: str, names: Iterable[str]) -> str:
    """False, not UNDEFINED, on a machine that lacks the attribute."""
    return f'member(TARGET.{attribute} ?: "", {{{", ".join(map(quoted, names))}}})'


def is_at(hosts: Iterable[str], sites: Iterable[str], site_attribute: str) -> str:
    named = (("Machine", list(hosts)), (site_attribute, list(sites)))
    return " || ".join(is_among(name, names) for name, names in named if names) or "false"


def read_ad(path: str) -> dict[str, str]:
    """A job ad's attributes by lower-case name, with plain strings unquoted."""
    with open(path, encoding="utf-8", errors="surrogateescape") as file:
        pairs = (line.rstrip("\n").partition(" = ") for line in file)
        return {
            name.lower(): value[1:-1].replace('\\"', '"') if value[:1] == '"' else value
            for name, _, value in pairs
        }


def evaluated(text: str) -> float | None:
    """The value of a number, or of arithmetic such as `2 * 60 * 60`."""
    if text.isascii() and text.isdigit():
        return int(text)
    if not text or text.strip("0123456789.+-*/() \t"):
        return None
    import classad2

    try:
        value = classad2.ExprTree(text).eval()
    except (classad2.ClassAdException, ValueError):
        return None
    return value if type(value) in (int, float) and value >= 0 else None
