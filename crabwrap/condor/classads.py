"""Text as ClassAd literals that are safe in a submit file too, and the reading of simple ads."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


def quoted(text: str) -> str:
    """An expression for this text, in the old syntax that submit files and the tools are read in.

    There a backslash stands for itself, unless a quote follows. So a control character cannot be
    said at all. classad2.quote writes the new syntax, and leaves `$(...)` for the submit to expand.
    """
    shown = text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)
    if shown.endswith("\\"):
        return f"substr({quoted(shown + ' ')}, 0, -1)"
    escaped = shown.replace('"', '\\"')
    if "$" in escaped[:-1]:
        return 'strcat("{}")'.format(escaped.replace("$", '$", "'))
    return f'"{escaped}"'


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
