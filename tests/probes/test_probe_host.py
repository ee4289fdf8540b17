"""The packs that need no special hardware, run for real."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from crabwrap.worker.probes import PACK_NAMES, checks, process, run_packs
from crabwrap.worker.probes.packs import PACKS

UNPRIVILEGED = """
import json, os, resource, sys
from crabwrap.worker.probes import engine, run_packs
resource.setrlimit(resource.RLIMIT_MEMLOCK, (65536, 65536))
if os.getuid() == 0:
    os.setgroups([]); os.setgid(65534); os.setuid(65534)
print(json.dumps(run_packs(*json.loads(sys.argv[1]))))
"""


def unprivileged(packs, options, thorough=False):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        slot = {"scratch": folder, "cpus": 1, "memory_mb": 100, "disk_mb": 8, "gpus": []}
        arguments = json.dumps([packs, options, slot, folder, thorough])
        printed = subprocess.check_output([sys.executable, "-c", UNPRIVILEGED, arguments])
        return json.loads(printed), os.listdir(folder)


def ended(pid):
    for _ in range(500):
        try:
            if ") Z " in Path(f"/proc/{pid}/stat").read_text():
                return True
        except OSError:
            return True
        time.sleep(0.01)
    return False


def test_every_named_pack_exists():
    assert tuple(PACKS) == PACK_NAMES


def test_cpu_and_memory_pass_unprivileged_within_the_slot():
    for name in ("stress-ng", "memtester", "stressapptest"):
        if not process.find_program(name):
            stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            stop(f"{name} is not installed")
    summary, files = unprivileged(["cpu", "memory"], {"duration": 1}, thorough=True)
    steps = [step for pack in summary["packs"] for step in pack["steps"]]
    assert [step["verdict"] for step in steps] == ["OK"] * 4, steps
    assert "--cpu 1 " in steps[0]["command"]
    assert "--vm-bytes 50M" in steps[1]["command"]
    assert steps[2]["reason"] == "tested 4096 KB of 4096 KB"  # though it may lock only 64 KB
    assert "-M 50 -m 1" in steps[3]["command"]
    assert {"summary.json", "cpu-lscpu.log", *(step["log"] for step in steps)} <= set(files)


def test_a_missing_tool_makes_its_pack_partial(tool, probe):
    tool("stress-ng", "echo 'stress-ng: info:  [1] passed: 1'; echo successful run completed")
    summary = probe("memory")
    assert [step["verdict"] for step in summary["steps"].values()] == ["OK", "UNSUPPORTED"]
    assert (summary["verdict"], summary["reason"]) == ("PARTIAL", "")


@pytest.mark.parametrize("pack", [*PACK_NAMES[1:], "unknown"])
def test_a_host_without_tools_is_not_blamed(tool, probe, pack):
    summary = probe(pack, thorough=True)
    assert (summary["verdict"], summary["packs"][0]["verdict"]) == ("UNSUPPORTED", "PARTIAL")


def test_a_slow_load_is_no_verdict(tool, probe):
    tool("stress-ng", "sleep 60")
    step = probe("cpu", timeout=0.2)["steps"]["stress-ng"]
    assert (step["verdict"], step["reason"]) == ("UNSUPPORTED", "stress-ng did not finish in 0.2s")


def test_scratch_passes_and_leaves_nothing(probe, slot):
    assert probe("scratch", slot)["verdict"] == "OK"
    assert os.listdir(slot["scratch"]) == []


def test_too_little_space_fails(probe, slot):
    assert "and needs 2000000000 MB" in probe("scratch", slot, min_free=2e9)["reason"]


def test_a_job_that_filled_its_own_scratch_does_not_blame_the_host(probe, slot, monkeypatch):
    monkeypatch.setattr(checks, "_free_mb", lambda folder: 0.5)
    assert probe("scratch", slot, min_free=2)["verdict"] == "FAILED"
    with open(f"{slot['scratch']}/output", "wb") as file:
        file.write(os.urandom(3 << 20))
        os.fsync(file.fileno())
    assert probe("scratch", slot, min_free=2)["verdict"] == "PARTIAL"


def test_scratch_that_changes_the_data_fails(probe, slot, monkeypatch):
    monkeypatch.setattr(os, "posix_fadvise", lambda fd, *rest: os.pwrite(fd, b"\0" * 64, 0))
    assert "other data" in probe("scratch", slot)["reason"]


def test_a_verdict_survives_a_folder_for_logs_that_cannot_be_made(slot):
    summary = run_packs(["paths"], {"paths": ["/no/such"]}, slot, "/dev/null/logs")
    assert summary["reason"] == "paths: /no/such is missing"


def test_a_missing_path_is_named(probe, tmp_path):
    summary = probe("paths", paths=[str(tmp_path), __file__, "/no/such/{cpus}"])
    assert [step["verdict"] for step in summary["steps"].values()] == ["OK", "OK", "FAILED"]
    assert summary["reason"] == "paths: /no/such/{cpus} is missing"


def test_a_path_that_we_may_not_read_is_no_verdict(tmp_path):
    (tmp_path / "private").touch(0)
    summary, _ = unprivileged(["paths"], {"paths": [str(tmp_path / "private")]})
    assert summary["verdict"] == "UNSUPPORTED"


def test_a_path_that_blocks_fails(probe, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "scandir", lambda path: time.sleep(60))
    summary = probe("paths", paths=[str(tmp_path)], timeout=0.2)
    monkeypatch.undo()
    assert summary["reason"] == f"paths: {tmp_path} did not finish in 0.2s"


@pytest.mark.parametrize(
    ("argv", "verdict"),
    [
        (["test", "{cpus} $x", "=", "{cpus} $x"], "OK"),
        (["false"], "FAILED"),
        (["sh", "-c", "kill -9 $$"], "FAILED"),
        (["no-such-program"], "UNSUPPORTED"),
    ],
)
def test_a_command_of_ones_own(probe, argv, verdict):
    assert probe("../mine", commands={"../mine": argv})["verdict"] == verdict


def test_a_command_joins_the_built_in_pack_of_its_name(probe, slot):
    summary = probe("scratch", slot, commands={"scratch": ["sh", "-c", "echo worn; exit 3"]})
    assert len(summary["steps"]) == 3
    assert summary["reason"] == "scratch: exit 3: worn"


@pytest.mark.parametrize(("last", "verdict"), [("wait", "FAILED"), ("exit 0", "OK")])
def test_a_step_takes_its_whole_group_with_it(probe, tmp_path, last, verdict):
    script = f"trap '' TERM; sleep 60 & echo $!; {last}"
    step = probe("x", commands={"x": ["sh", "-c", script]}, timeout=4)["steps"]["command"]
    assert step["verdict"] == verdict
    assert ended(int((tmp_path / "out" / step["log"]).read_text()))


def test_ending_the_command_ends_its_step(tmp_path):
    script = f"x=sh -c 'echo $$ > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; sleep 60'"
    argv = [sys.executable, "-m", "crabwrap", "probe", "x", "--command", script, "--out", tmp_path]
    with subprocess.Popen(argv) as command:
        while not (tmp_path / "pid").exists() and command.poll() is None:
            time.sleep(0.05)
        command.send_signal(signal.SIGTERM)
    assert command.returncode == 143
    assert ended(int((tmp_path / "pid").read_text()))


STOPS = [("SIGTERM", 143), ("SIGHUP", 129), ("SIGQUIT", 131), ("SIGINT", 1)]


@pytest.mark.parametrize("name, code", STOPS)
def test_so_does_a_signal_that_comes_as_the_step_starts(tmp_path, name, code):
    program = f"""if True:
        import os, runpy, signal, subprocess
        class Popen(subprocess.Popen):
            def __init__(self, argv, *more, **options):
                super().__init__(argv, *more, **options)
                if argv[-1] == "60":
                    print(self.pid, flush=True)
                    os.kill(os.getpid(), signal.{name})
        subprocess.Popen = Popen
        signal.signal(signal.{name}, signal.SIG_DFL)
        runpy.run_module("crabwrap", run_name="__main__")
    """
    words = ["probe", "x", "--command", "x=sleep 60", "--out", tmp_path]
    done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    assert ended(int(done.stdout))


@pytest.mark.parametrize("name, code", STOPS)
def test_a_signal_between_steps_ends_the_command_at_once(tmp_path, name, code):
    program = f"""if True:
        import os, runpy, signal
        from crabwrap.worker.probes.run import Probing
        def save(*what):
            os.kill(os.getpid(), signal.{name})
            print("went on")
        Probing.save = save
        signal.signal(signal.{name}, signal.SIG_DFL)
        runpy.run_module("crabwrap", run_name="__main__")
    """
    words = ["probe", "x", "--command", "x=true", "--out", tmp_path]
    done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (code, ""), done.stderr


def test_a_log_keeps_both_ends_of_a_flood(probe, tmp_path):
    script = "echo first; yes | head -c 9000000; echo last"
    step = probe("x", commands={"x": ["sh", "-c", script]})["steps"]["command"]
    log = (tmp_path / "out" / step["log"]).read_text()
    assert (log[:6], log[-5:]) == ("first\n", "last\n")
    assert len(log) < 1_200_000
