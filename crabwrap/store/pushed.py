"""What the jobs in the queue were last told. Losing it costs one push."""

from __future__ import annotations

from crabwrap.core.record import Record
from crabwrap.store.checked import Codec, DamagedError
from crabwrap.store.files import write_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.store.folder import Folder


class Pushed(Record):
    macros: dict[str, str] = {}
    time: float = 0
    error: str | None = None  # of a later push, which was tried at that time


def load_pushed(folder: Folder) -> Pushed | None:
    values = folder.read(folder.pushed_file, mend=False)
    try:
        return None if values is None else Codec(()).decode(Pushed, values)
    except DamagedError:
        return Pushed()


def save_pushed(folder: Folder, pushed: Pushed) -> None:
    write_json(folder.pushed_file, pushed.to_json(), sync=False)
