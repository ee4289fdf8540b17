"""Runs a watcher. Only crabwrap itself starts this, with its paths percent-encoded:

python -m crabwrap.notify STATE                          from a hook, which has passed it the lock
python -m crabwrap.notify STATE DAGMAN SOURCE WRAPPED    as the watcher's job
"""

from __future__ import annotations

import os
import sys
import time
import traceback
from contextlib import ExitStack
from urllib.parse import unquote_to_bytes

from crabwrap.analysis.dagman import dagman_of
from crabwrap.core.errors import CrabwrapError
from crabwrap.notify.job import AGAIN
from crabwrap.notify.watcher import Watcher
from crabwrap.store.files import remove
from crabwrap.store.folder import Folder
from crabwrap.store.paths import Paths, locate

_REST_S = 60  # after an error, so that a lasting one costs little


def main(state: str, dagman: str = "", *dags: str) -> int:
    state, *names = (os.fsdecode(unquote_to_bytes(path)) for path in (state, *dags))
    paths = Paths(names[0], names[1], Folder(state)) if dagman else locate(state)
    cluster = int(dagman) if dagman else None
    with ExitStack() as held:
        try:
            for lock in ("watcher's job", "watcher") if cluster else ():
                held.enter_context(paths.folder.lock(lock))
            if Watcher(paths, cluster).run():
                return AGAIN
        except Exception as error:
            is_ours = not isinstance(error, (OSError, CrabwrapError))
            paths.folder.log(f"The watcher stops: {traceback.format_exc() if is_ours else error}")
            if _runs(paths, cluster):
                time.sleep(_REST_S)
                return AGAIN
        if cluster and _runs(paths, cluster):
            remove(paths.folder.watcher_file)  # [notify] is off, and may be turned on again
    return 0


def _runs(paths: Paths, cluster: int | None) -> bool:
    dagman = dagman_of(paths)
    return dagman.is_alive and cluster in (None, dagman.cluster)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
