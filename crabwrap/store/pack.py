"""The nodes' state in one file, as `crabwrap clean` leaves it."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.store.folder import Folder


def pack_file(folder: Folder) -> str:
    return f"{folder.nodes}/.pack"
