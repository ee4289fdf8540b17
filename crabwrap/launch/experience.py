"""What a person does to their experience: ban a place for every DAG, clear one, or forget."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from crabwrap.core.errors import CrabwrapError
from crabwrap.core.learn.experience import Needs
from crabwrap.core.learn.knowledge import Bar
from crabwrap.core.text import did_you_mean
from crabwrap.store.experience import Experience
from crabwrap.store.files import remove


def change_bars(
    shared: Experience, bans: Mapping[str, Mapping[str, Bar]], clear: Sequence[str]
) -> None:
    """`bans` are by level and name."""
    try:
        with shared.lock(wait=True):
            for path in (shared.bans_file, shared.quarantines_file):
                old = shared.bars(path)
                new = {
                    level: {name: bar for name, bar in bars.items() if name not in clear}
                    for level, bars in old.items()
                }
                for level, bars in bans.items() if path == shared.bans_file else ():
                    new[level].update(bars)
                if new != old and not shared.save_bars(path, new):
                    raise CrabwrapError(
                        f"{path} was written by a later crabwrap. Upgrade this one."
                    )
    except OSError as error:
        raise CrabwrapError(
            f"{shared.path} cannot be written: {error.strerror}."
            " Make room there, or set XDG_STATE_HOME to another folder."
        ) from None


def named(shared: Experience, kinds: Sequence[str]) -> dict[str, Needs]:
    """By identity. With no names, all."""
    every = shared.all_needs()
    names = {needs.name for needs in every.values()}
    for kind in kinds:
        if kind not in names:
            cure = did_you_mean(kind, names) if names else "None is."
            raise CrabwrapError(f"No kind named {kind} is remembered. {cure}")
    return {key: needs for key, needs in every.items() if not kinds or needs.name in kinds}


def forget(shared: Experience, kinds: Sequence[str]) -> int:
    """The sizes of the named kinds, or all sizes and quarantines. Returns how many kinds."""
    chosen = named(shared, kinds)
    paths = [shared.needs_file(identity) for identity in chosen]
    for path in paths if kinds else [*shared.files("kinds"), shared.quarantines_file]:
        remove(path)
        if os.path.exists(path):
            raise CrabwrapError(f"{path} cannot be removed. Check its folder's permissions.")
    return len(chosen)
