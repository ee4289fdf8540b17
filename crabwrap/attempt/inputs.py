"""Looks for a job's input files on the access point."""

from __future__ import annotations

import errno
import os

from crabwrap.attempt.context import Context
from crabwrap.core.errors import CrabwrapError


def first_unreadable(context: Context) -> tuple[str, int] | None:
    """Its path, and the error's number. URLs, and names that differ from job to job, are passed."""
    try:
        description = context.describe()
    except CrabwrapError:
        return None
    if not description:
        return None
    folder = description.value("initialdir", "initial_dir", "iwd") or ""
    listed = description.value("transfer_input_files", "TransferInputFiles") or ""
    names = [*listed.strip('"').split(","), description.value("input", "stdin") or ""]
    paths = [os.path.join(folder, name.strip()) for name in names if name.strip()]
    if not (description.value("transfer_executable") or "").lower().startswith("f"):
        paths.append(description.value("executable") or "")
    for name in paths:
        path = os.path.normpath(os.path.join(context.directory, name))
        if "$" not in name and "://" not in name and not os.access(path, os.R_OK):
            return path, errno.EACCES if os.path.exists(path) else errno.ENOENT
    return None
