"""Puts the filter of condor/siblings.py between a wrapped DAG's DAGMan and condor_rm."""

from __future__ import annotations

import os
import re

from crabwrap.condor.siblings import FILTER, SETTING
from crabwrap.store.folder import Folder


def install_filter(folder: Folder) -> str:
    """Returns the DAG's line that names it. Put that first, so that a user's own ENV line wins.

    DAGMan could remove no job at all through a filter that it cannot run. Where that may be so,
    there is no line: a job's siblings are then removed with it, and run again.
    """
    path = folder.rm_filter
    if SETTING in map(str.upper, os.environ) or re.search(r"[$;\n\r]", path):
        return ""
    draft = f"{path}.new"  # a running DAGMan must never find the filter without its mode
    with open(draft, "w", encoding="utf-8") as file:
        file.write(FILTER)
    os.chmod(draft, os.stat(draft).st_mode | 0o100)
    os.replace(draft, path)
    return f"ENV SET {SETTING}={path}\n" if os.access(path, os.X_OK) else ""
