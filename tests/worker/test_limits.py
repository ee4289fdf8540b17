"""When the runner ends a payload, and how."""

import os
import subprocess
import time

import pytest

from crabwrap.worker.ads import Ad, settings_for
from crabwrap.worker.meters import MB, Memory, job_cgroup
from crabwrap.worker.watch import schedule

POOL_HOLDS = "PREEMPT = (JobUniverse != 13 && MemoryUsage > Memory) || false"
GROWS = """#!python
import sys, time
kept = []
for _ in range(40):
    kept.append(b"x" * (4 << 20))
    time.sleep(0.03)
time.sleep(int(sys.argv[1]))
"""
FORKS = """#!python
import os, time
shared = b"x" * (40 << 20)
os.fork(), os.fork()
time.sleep(4)  # on a busy machine, the meter rests for seconds between readings
"""


def test_memory_is_the_whole_trees_orphans_included(node):
    hog = "(head -c 50000000 /dev/zero | tail -c 50000000 | sleep 30 &)"
    attempt = node.run(f"{hog}; {hog}; {hog}; sleep 30", machine=POOL_HOLDS)
    outcome = attempt.post()
    assert (attempt.status, outcome.cause, outcome.code) == (124, "memory", 50660)
    assert outcome.memory_used_mb >= 128 * 0.95
    assert "the limit is 128 MB" in outcome.message
    assert outcome.message in attempt.err


def test_memory_is_left_alone_where_the_pool_leaves_it(node):
    attempt = node.run(GROWS, "1", machine="PREEMPT = false")
    assert (attempt.status, attempt.facts["cause"]) == (0, None)


def test_shared_pages_count_once(node):
    node.policy = {"runner": {"enforce": ["memory"]}}
    attempt = node.run(FORKS)
    assert attempt.status == 0
    assert 40 < attempt.facts["memory_peak_mb"] < 80
    assert node.run(GROWS, "30").facts["cause"] == "memory"


def test_unless_the_pool_itself_adds_up_resident_sizes(node):
    assert node.run(FORKS, machine=POOL_HOLDS).facts["cause"] == "memory"


def test_disk(node):
    script = "mkdir -p a/b; head -c 30000000 /dev/zero >a/b/big; sleep $1"
    assert node.run(script, "1").status == 0
    node.held = ["disk"]
    outcome = node.run(script, "30").post()
    assert (outcome.cause, outcome.code) == ("disk", 50662)
    assert outcome.disk_used_mb >= 19


def test_a_payload_that_exits_0_when_its_time_is_up_has_not_succeeded(node):
    script = "trap 'echo saved; exit 0' TERM; sleep 60 & wait"
    spent = f"ShadowBday = {int(time.time()) - 76}"  # of 100 s, with SIGTERM due at 85 s
    node.policy = {"runner": {"grace": 10}}
    attempt = node.run(script, ad=f"AllowedJobDuration = 100\n{spent}")
    assert (attempt.status, attempt.out, attempt.facts["exit_code"]) == (124, "saved\n", 0)
    assert attempt.post().cause == "runtime"


@pytest.mark.parametrize("attribute", ["JobSuccessExitCode", "SuccessCheckpointExitCode"])
def test_the_runners_code_is_never_one_that_the_job_gave_a_meaning(node, attribute):
    node.policy = {"runner": {"silence": 0.3}}
    assert node.run("sleep 30", ad=f"{attribute} = 124").status == 123


def test_silence_ends_every_process_however_it_hides(node):
    node.policy = {"runner": {"silence": 4, "grace": 0.5}}
    attempt = node.run(
        """trap '' TERM
        sleep 300 & echo $!
        (setsid env -i sleep 300 & echo $!)
        sleep 300 & kill -STOP $!; echo $!
        echo $$; wait"""
    )
    assert (attempt.post().cause, attempt.facts["signal"]) == ("hang", 9)
    pids = attempt.out.split()
    assert len(pids) == 4
    assert [pid for pid in pids if os.path.exists(f"/proc/{pid}")] == []


@pytest.mark.parametrize("how", [{}, {"stderr": subprocess.DEVNULL}])
def test_output_on_either_stream_is_a_sign_of_life(node, how):
    node.policy = {"runner": {"silence": 4}}
    assert node.run("for n in $(seq 55); do echo . >&2; sleep 0.1; done", **how).status == 0


@pytest.mark.parametrize(
    ("limit", "times"),
    [(10, (7, 8)), (100, (85, 95)), (3600, (3390, 3420)), (72000, (68370, 68400))],
)
def test_the_margin_is_in_proportion(limit, times):
    assert schedule(limit, margin=0.05, grace=30) == times


def limits(job="", machine="", forced=(), held=()):
    asked = {
        "settings": {},
        "site_attribute": "Site",
        "forced": list(forced),
        "held": list(held),
        "runtimes": {"AllowedJobDuration": 1, "MaxRuntime": 1, "MaxWallTimeMins": 60},
    }
    ads = Ad(f"RequestMemory = 100\n{job}"), Ad(f"Memory = 128\nDisk = 2048\n{machine}")
    settings = settings_for(asked, *ads, "/scratch")
    return settings.memory_limit, settings.disk_limit, settings.time_limit


@pytest.mark.parametrize(
    ("sight", "expected"),
    [
        ({}, (None, None, None)),
        ({"machine": POOL_HOLDS}, (128, None, None)),
        ({"machine": "PREEMPT = MemoryUsage > Memory * 3"}, (None, None, None)),
        ({"machine": "PREEMPT = TARGET.DiskUsage > MY.Disk"}, (None, 2, None)),
        ({"machine": "IsEnforcingDiskUsage = true"}, (None, 2, None)),
        ({"job": "PeriodicHold = MemoryUsage >= RequestMemory"}, (100, None, None)),
        ({"held": ["memory", "disk"]}, (100, 2, None)),
        ({"forced": ["memory", "disk"]}, (100, 2, None)),
        ({"job": "MaxRuntime = 2 * 3600\nMaxWallTimeMins = 90"}, (None, None, 5400)),
        ({"job": "MaxRuntime = Other + 1"}, (None, None, None)),
        (
            {"job": "SuccessCheckpointExitCode = 85\nMaxRuntime = 9", "machine": POOL_HOLDS},
            (None, None, None),
        ),
    ],
)
def test_which_limits_are_enforced(sight, expected):
    assert limits(**sight) == expected


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize(
    ("line", "folder", "limit_file", "names"),
    [
        ("0::/condor/job/inner", "condor/job", "memory.max", ("anon", "shmem", "file")),
        (
            "4:memory:/condor/job",
            "memory/condor/job",
            "memory.limit_in_bytes",
            ("total_rss", "total_shmem", "total_cache"),
        ),
    ],
)
def test_a_cgroup_is_read_without_its_file_cache(tmp_path, line, folder, limit_file, names):
    folder = f"sys/fs/cgroup/{folder}"
    counts = "".join(f"{name} {size * MB}\n" for name, size in zip(names, (60, 10, 500)))
    files = {f"{folder}/memory.stat": counts, f"{folder}/{limit_file}": f"{1024 * MB}\n"}
    lay_out(tmp_path, {"proc/self/cgroup": f"3:cpu:/\n{line}\n", **files})
    cgroup, limit = job_cgroup(1024, str(tmp_path))
    assert (limit, Memory(cgroup, False).read(set(), limit)) == (1024, 70)
    assert job_cgroup(128, str(tmp_path)) == (None, None)  # a pilot's, with other jobs in it


@pytest.mark.parametrize("limit", ["max", str(1024 * MB)])
@pytest.mark.parametrize("others, is_own", [("7", True), ("7 5", False), ("9", False)])
def test_a_cgroup_named_for_a_slot_may_be_a_whole_glideins(tmp_path, limit, others, is_own):
    """7 is the job's wrapper, 5 the starter that ran it, and 9 another job."""
    folder = "sys/fs/cgroup/htcondor/execute_slot1_5@host"
    files = {
        "proc/self/cgroup": "0::/htcondor/execute_slot1_5@host\n",
        f"proc/{os.getpid()}/stat": f"{os.getpid()} (python3) S 7 1",
        "proc/7/stat": "7 (a (wrapper)) S 5 1",
        "proc/5/stat": "5 (condor_starter) S 1 1",
        f"{folder}/memory.stat": "anon 1\n",
        f"{folder}/memory.max": limit,
        f"{folder}/cgroup.procs": f"{os.getpid()}\n",
        f"{folder}/below/cgroup.procs": others.replace(" ", "\n"),
    }
    lay_out(tmp_path, files)
    assert job_cgroup(1024, str(tmp_path))[0] == (str(tmp_path / folder) if is_own else None)


@pytest.mark.parametrize(
    "path, limit_mb, others",
    [("/htcondor/slot1_5@host", 16000, ""), ("/", 1100, "9")],
    ids=["its other jobs are hidden", "a pilot's own container"],
)
def test_nor_is_a_pilots_cgroup_the_jobs_where_one_sign_is_missing(
    tmp_path, path, limit_mb, others
):
    folder = f"sys/fs/cgroup{path}"
    files = {
        "proc/self/cgroup": f"0::{path}\n",
        f"{folder}/memory.stat": "anon 1\n",
        f"{folder}/memory.max": str(limit_mb * MB),
        f"{folder}/cgroup.procs": f"{os.getpid()}\n{others}",
    }
    lay_out(tmp_path, files)
    assert job_cgroup(1024, str(tmp_path)) == (None, None)
