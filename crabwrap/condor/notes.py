"""The notes that PRE has HTCondor write into a job's submit event, with its macros expanded.

They are how POST learns each job's requests and file names. A note is a list of macros, of which
the first that is set counts, since a submit file's defaults do not nest.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

NOTES_MARK = "crabwrap:~~"
_FIGURES = ("token", "work", "memory", "disk", "cpus", "runtimes")
_PATHS = ("initialdir", "output", "error", "report", "item")  # only one of several has an item


def _separators(salt: str) -> tuple[str, str]:
    """After each note, and between its choices. A path can hold any text, so these are salted."""
    return f"~{salt}~", f"^{salt}^"


def first_of(*keys: str, token: str = "") -> str:
    """A note that is the first of these submit commands that is set. A path needs the `token`."""
    return _separators(token[:6])[1].join(f"$({key}:)" for key in keys)


def write_notes(notes: Mapping[str, str]) -> str:
    gap, _ = _separators(notes["token"][:6])
    figures = "".join(f"{notes[name]}~~" for name in _FIGURES)
    return NOTES_MARK + figures + "".join(notes[name] + gap for name in _PATHS if name in notes)


def read_notes(text: str) -> dict[str, str]:
    *figures, paths = text.partition(NOTES_MARK)[2].split("~~", len(_FIGURES))
    salt = figures[0][:6] if figures else ""
    gap, choice = _separators(salt if f"~{salt}~" in paths else "")  # release 1.0 had no salt
    notes = {
        name: ";".join(_chosen(part.split("^^")) for part in value.split(";"))
        for name, value in zip(_FIGURES, figures)
    }
    if len(figures) == len(_FIGURES):
        notes.update(zip(_PATHS, (_chosen(value.split(choice)) for value in paths.split(gap))))
    return {name: value for name, value in notes.items() if value}


def work_in(event: bytes) -> str | None:
    """That one note, from a whole submit event. None if it has no notes."""
    _, *rest = event.partition(NOTES_MARK.encode())[2].split(b"~~", 2)
    return rest[0].decode(errors="replace") if rest else None


def _chosen(choices: Sequence[str]) -> str:
    return next(filter(str.strip, choices), "").strip()
