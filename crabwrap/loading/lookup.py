"""Finds the policy when none is named: the user's, else the site's, else `default`."""

from __future__ import annotations

import os

SITE_FILE = "/etc/crabwrap/policy.toml"


def users_file() -> str:
    base = os.environ.get("XDG_CONFIG_HOME", "")
    base = base if os.path.isabs(base) else os.path.expanduser("~/.config")
    return os.path.abspath(os.path.join(base, "crabwrap", "policy.toml"))


def found_policy() -> str:
    """A link that leads nowhere is found too, so that it gets an error and is not passed over."""
    return next(filter(os.path.lexists, (users_file(), SITE_FILE)), "default")


def whose(origin: object) -> str | None:
    """In words, if it is one of the two files."""
    return "your own" if origin == users_file() else "the site's" if origin == SITE_FILE else None
