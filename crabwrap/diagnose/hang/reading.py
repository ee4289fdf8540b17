"""Loads a dump, pickle or JSON, without torch and without running anything in it."""

from __future__ import annotations

import gc
import io
import json
import pickle
import resource

from crabwrap.core.errors import CrabwrapError
from crabwrap.diagnose.hang.trace import trace_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from crabwrap.diagnose.hang.trace import Trace

MOST_BYTES = 64 * 2**20  # the default buffer of 2,000 entries is about 1 MB
_MOST_MEMORY = 2**30


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        named = f"{module}.{name}"[:80]
        raise pickle.UnpicklingError(f"it names the global {named}, as no real dump does")


def read_trace(path: str) -> Trace:
    collecting = gc.isenabled()
    gc.disable()  # collections during a load cost more than the load
    try:
        with open(path, "rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise CrabwrapError(
                f"{path} is larger than {MOST_BYTES >> 20} MB. Lower TORCH_FR_BUFFER_SIZE."
            )
        return trace_of(_load(data))
    except CrabwrapError:
        raise
    except Exception as error:  # the unpickler can raise almost anything
        why = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise CrabwrapError(
            f"{path} is refused as a Flight Recorder dump: {why[:200] or type(error).__name__}."
        ) from None
    finally:
        if collecting:
            gc.enable()


def _load(data: bytes) -> object:
    # Ten bytes of pickle can ask for gigabytes, so the file's size alone bounds nothing.
    limits = resource.getrlimit(resource.RLIMIT_AS)
    with open("/proc/self/statm") as usage:
        most = int(usage.read().split()[0]) * resource.getpagesize() + _MOST_MEMORY
    if limits[0] == resource.RLIM_INFINITY or most < limits[0]:
        resource.setrlimit(resource.RLIMIT_AS, (most, limits[1]))
    try:
        if data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
            return json.loads(data)
        return _DataOnly(io.BytesIO(data)).load()
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
