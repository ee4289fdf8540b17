"""What the runner costs a job: scripts/bench runner

It runs the zipapp that a job gets, as a starter would, on the Python that its launcher picks.

start-up  a whole run of /bin/true, against `python3 -c pass` on that Python; medians, in turns
watching  the runner's own CPU time while a tree of processes sleeps, far from and near its limit
commit    $CRABWRAP_COMMIT of a newly written file, against a plain read, CRC-32 and fsync of one
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from crabwrap.attempt.runner.zipapp import zipapp
from crabwrap.worker import bundle
from crabwrap.worker.files import BUNDLE

PYTHON = "/usr/bin/python3" if os.path.exists("/usr/bin/python3") else "python3"

SLEEPERS = """
import os, sys, time
ballast = bytearray(b"x") * (40 << 20)
for n in range(1000):
    open(f"file{n}", "w").close()
for _ in range(7):
    if not os.fork():
        time.sleep(3600)
def spent():
    return int(open(f"/proc/{os.getppid()}/schedstat").read().split()[0]) / 1e9
time.sleep(2)
cpu, began = spent(), time.monotonic()
time.sleep(float(sys.argv[1]))
print((spent() - cpu) / (time.monotonic() - began))
"""

COMMITTER = """
import json, os, subprocess, sys, time, zlib
def plain(path):
    with open(path, "rb") as file:
        checksum = 0
        for chunk in iter(lambda: file.read(1 << 20), b""):
            checksum = zlib.crc32(chunk, checksum)
        os.fsync(file.fileno())
def commit(path):
    subprocess.check_call([os.environ["CRABWRAP_COMMIT"], os.path.dirname(path)])
folder = os.environ["CRABWRAP_CHECKPOINTS"] + "/1"
os.mkdir(folder)
path, block, times = folder + "/state", os.urandom(1 << 20), {"plain": [], "commit": []}
for way in [plain, commit] * int(sys.argv[2]):
    with open(path, "wb") as file:
        for _ in range(int(sys.argv[1])):
            file.write(block)
    began = time.monotonic()
    way(path)
    times[way.__name__].append(time.monotonic() - began)
    os.unlink(path)
    os.sync()
print(json.dumps(times))
"""


class Slot:
    def __init__(self, folder):
        self.folder, self.runner = Path(folder), zipapp(folder)

    def prepare(self, payload, memory_mb=8192, enforced_by="pool"):
        """Returns the arguments of `subprocess.run`, but for the command."""
        scratch = Path(tempfile.mkdtemp(dir=self.folder))
        asked = {
            "settings": {"attempt": "bench", "silence": 1800},
            "checkpoints": str(self.folder),
            "shared": False,
            "forced": ["memory"] if enforced_by == "policy" else [],
            "held": ["disk"],
            "runtimes": {"AllowedJobDuration": 1},
            "site_attribute": "GLIDEIN_Site",
        }
        (scratch / ".job.ad").write_text(
            f'CrabwrapPayload = "{payload}"\nAllowedJobDuration = 86400\nProcId = 0\n'
            f'CrabwrapRunner = "{json.dumps(asked).encode().hex()}"\n'
        )
        preempt = "MemoryUsage > Memory" if enforced_by == "pool" else "false"
        (scratch / ".machine.ad").write_text(
            f"Memory = {memory_mb}\nDisk = {2**30}\nPREEMPT = {preempt}\n"
        )
        environment = {
            "PATH": os.environ["PATH"],
            "_CONDOR_SCRATCH_DIR": str(scratch),
            "_CONDOR_JOB_AD": str(scratch / ".job.ad"),
            "_CONDOR_MACHINE_AD": str(scratch / ".machine.ad"),
        }
        return {"cwd": scratch, "env": environment, "stdin": subprocess.DEVNULL, "check": True}

    def run(self, program, *arguments, **limits):
        """What the Python program printed, and the runner's part of the report."""
        how = self.prepare(sys.executable, **limits)
        command = [self.runner, "-c", program, *map(str, arguments)]
        printed = subprocess.run(command, stdout=subprocess.PIPE, **how).stdout
        return json.loads(printed), bundle.read_report(str(how["cwd"] / BUNDLE))["runner"]


def start_up(slot, rounds):
    times = {slot.runner: [], PYTHON: []}
    for _ in range(rounds):
        for command in ([slot.runner], [PYTHON, "-c", "pass"]):
            how = slot.prepare("/bin/true")
            with open(how["cwd"] / "out", "w") as out, open(how["cwd"] / "err", "w") as err:
                began = time.perf_counter()
                subprocess.run(command, stdout=out, stderr=err, **how)
                times[command[0]].append(time.perf_counter() - began)
    ours, bare = (statistics.median(seconds) * 1000 for seconds in times.values())
    yield f"start-up: {ours:.0f} ms, and {bare:.1f} ms bare; ratio", ours / bare, 10


def watching(slot, seconds):
    for enforced_by in ("pool", "policy"):
        memory_mb = 8192
        for distance in ("far from", "near"):
            share, report = slot.run(
                SLEEPERS, seconds, memory_mb=memory_mb, enforced_by=enforced_by
            )
            peak = report["memory_peak_mb"]
            what = f"{peak:.0f} MB, {distance} the {enforced_by}'s limit of {memory_mb} MB"
            yield f"watching 8 processes with {what}; % of a core", share * 100, 1
            memory_mb = round(peak / 0.85)


def commit(slot, size_mb, rounds):
    times, report = slot.run(COMMITTER, size_mb, rounds)
    account = report["checkpoints"]
    if account["commits"] != rounds:
        sys.exit(f"Of {rounds} commits, {account['commits']} counted.")
    ours, plain = statistics.median(times["commit"]), statistics.median(times["plain"])
    parts = ", ".join(f"{n} {account[f'{n}_s'] / rounds:.2f} s" for n in ("checksum", "fsync"))
    yield (
        f"commit of {size_mb} MB: {ours:.2f} s (means: {parts}), and {plain:.2f} s plain; ratio",
        ours / plain,
        1.5,
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--starts", type=int, default=51)
    parser.add_argument("--watch", type=float, default=15, help="seconds, for each of four cases")
    parser.add_argument("--size", type=int, default=1024, help="of the checkpoint, in MB")
    parser.add_argument("--commits", type=int, default=5)
    parser.add_argument("--folder", default="/var/tmp", help="on the disk to measure")
    options = parser.parse_args()
    missed = 0
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        slot = Slot(folder)
        for results in (
            start_up(slot, options.starts),
            watching(slot, options.watch),
            commit(slot, options.size, options.commits),
        ):
            for what, value, target in results:
                print(f"{what} {value:.2f} (target: {target})", flush=True)
                missed += value > target
    if missed:
        sys.exit(f"Targets missed: {missed}.")


if __name__ == "__main__":
    main()
