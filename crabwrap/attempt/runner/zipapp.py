"""The worker package as one file, which is both a shell script and a Python zipapp."""

from __future__ import annotations

import os

from crabwrap import worker
from crabwrap.core.text import digest

_SOURCE = os.path.dirname(os.path.abspath(worker.__file__))
_PACKAGE = "crabwrap_worker"

# The check of each Python also notes the environment and the ignored signals, since both the shell
# and Python change them. The system's Python comes first: a job's PATH may lead to a broken one.
_LAUNCHER = r"""#!/bin/sh
for crabwrap_python in /usr/bin/python3 /usr/libexec/platform-python python3; do
    crabwrap_start=$("$crabwrap_python" -I -S -c 'import sys, zlib
sys.version_info < (3, 6) and sys.exit(1)
for name in "environ", "status":
    print(open("/proc/%s/%s" % (sys.argv[1], name), "rb").read().hex())' $$ 2>/dev/null) &&
        exec "$crabwrap_python" -I -S "$0" "$@" 9<<END
$crabwrap_start
END
done
echo "crabwrap: this host has no Python 3.6 or later, so the payload runs without the runner" >&2
while read -r crabwrap_name crabwrap_equals crabwrap_value; do
    case $crabwrap_name in
        CrabwrapPayload) crabwrap_payload=${crabwrap_value#\"} ;;
        CrabwrapPayloadSent) crabwrap_sent=$crabwrap_value ;;
        CrabwrapCheckpoints) crabwrap_checkpoints=$crabwrap_value ;;
    esac
done <"$_CONDOR_JOB_AD"
crabwrap_payload=${crabwrap_payload%\"}
if [ . -ef "$_CONDOR_SCRATCH_DIR" ]; then
    : >.crabwrap-return
    if [ "$crabwrap_sent" = true ]; then
        crabwrap_payload=${crabwrap_payload##*/}
        command -p chmod +x "./$crabwrap_payload"
    fi
fi
if [ "$crabwrap_checkpoints" = true ]; then
    export CRABWRAP_CHECKPOINTS="$_CONDOR_SCRATCH_DIR/.crabwrap-unkept"
    export CRABWRAP_COMMIT=true CRABWRAP_RESTART=
    command -p mkdir -p "$CRABWRAP_CHECKPOINTS"
fi
case $crabwrap_payload in /*) ;; *) crabwrap_payload=$PWD/$crabwrap_payload ;; esac
exec "$crabwrap_payload" "$@"
exit 126
"""


def zipapp(folder: str) -> str:
    """The path of the runner in `folder`, built if need be. A queued job keeps the one it has."""
    sources = _sources()
    stats = [(name, os.stat(os.path.join(_SOURCE, name))) for name in sources]
    version = digest(repr([(name, s.st_size, s.st_mtime_ns) for name, s in stats]) + _LAUNCHER)
    path = os.path.join(folder, f".crabwrap-runner-{version}")  # hidden from the payload's `*`
    if not os.path.exists(path):
        _build(path, sources)
    return path


def _sources() -> list[str]:
    return sorted(
        os.path.relpath(os.path.join(parent, name), _SOURCE)
        for parent, _, names in os.walk(_SOURCE)
        for name in names
        if name.endswith(".py")
    )


def _build(path: str, sources: list[str]) -> None:
    from zipfile import ZIP_DEFLATED, ZipFile

    draft = f"{path}.{os.getpid()}"  # many PREs may build it at once
    with open(draft, "wb") as file:
        file.write(_LAUNCHER.encode())
        with ZipFile(file, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
            archive.writestr("__main__.py", f"from {_PACKAGE}.job import main\n\nmain()\n")
            for name in sources:
                archive.write(os.path.join(_SOURCE, name), f"{_PACKAGE}/{name}")
        file.flush()
        os.fchmod(file.fileno(), 0o755)
        os.fsync(file.fileno())
    os.replace(draft, path)
