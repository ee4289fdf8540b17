"""The policy in force for a DAG: compiled once for each edit, and the last good one kept."""

from __future__ import annotations

from crabwrap import __version__
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.policy import Policy
from crabwrap.store.files import stamp, write_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from crabwrap.store.folder import Folder

    Choice = tuple[str | dict[str, Any], Sequence[str]]  # a policy's origin, and its settings


def last_choice(folder: Folder) -> Choice | None:
    """What the DAG was wrapped with, or what its hooks last named."""
    from crabwrap.store.wrapping import load_wrapping

    wrapping = load_wrapping(folder)
    if "origin" in wrapping.to_json():
        return wrapping.origin, wrapping.settings
    cache = folder.read(folder.policy_file, mend=False) or {}
    return (cache["origin"], cache.get("settings", ())) if "origin" in cache else None


def unnamed_choice(folder: Folder) -> Choice:
    from crabwrap.loading.lookup import found_policy

    return last_choice(folder) or (found_policy(), ())


def policy_in_force(
    folder: Folder,
    origin: str | dict[str, Any] | None = None,
    settings: Sequence[str] = (),
    keep: bool = True,
) -> tuple[Policy, str | None]:
    """The policy, and what is wrong with its file if the last good one stands in for it.

    With no `origin`, it is the one that the DAG last had, or else the one found.
    `keep=False` writes nothing.
    """
    cache = folder.read(folder.policy_file, keep) or {}
    is_same_policy = origin is None or (origin, [*settings]) == (
        cache.get("origin"),
        cache.get("settings"),
    )
    if origin is None:
        is_ours = cache.get("home") == folder.path  # a copy's would name the original's file
        origin, settings = (
            (cache["origin"], cache["settings"]) if is_ours else unnamed_choice(folder)
        )
    choice = {
        "origin": origin,
        "settings": [*settings],
        "release": __version__,
        "home": folder.path,
    }
    is_current = all(cache.get(key) == value for key, value in choice.items())
    if is_current and all(stamp(old[0]) == old for old in cache["stamps"]):
        return Policy.restore(cache["policy"]), cache.get("mistake")

    from crabwrap.loading.policy_file import compile_policy

    stamps: list[Any] = []
    try:
        policy, mistake = compile_policy(origin, settings, stamps), None
    except CrabwrapError as error:
        if "policy" not in cache or not is_same_policy:
            raise  # it has never loaded, so it has no last good version
        policy, mistake = Policy.restore(cache["policy"]), str(error)
    if keep:
        cache = {**choice, "stamps": stamps, "policy": policy.to_json(), "mistake": mistake}
        try:
            write_json(folder.policy_file, cache, locked=False)
        except OSError:
            pass  # the next hook compiles it again
    return policy, mistake
