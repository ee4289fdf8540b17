"""The packs for disks and GPUs, against stand-ins for their tools."""

import json
import os

import pytest

from crabwrap.worker.probes import engine, host, process
from crabwrap.worker.probes.run import Probing

NVIDIA_SMI = """
case "$*" in
  -L) cat <<END
{listing}
END
  ;;
  --help*) echo '"remapped_rows.pending"' ;;
  -q*) echo 'CUDA Version : 12.4' ;;
  *--loop*) echo 'index, temperature.gpu'; echo '1, 77'
     # An earlier step's sampler must not speak for this one's.
     until [ -e {folder}/load1 ]; do sleep 0.05; done; touch {folder}/sampled; sleep 60 ;;
  *) echo 'index, pstate'
     for gpu in $(echo "${{3#--id=}}" | tr , ' '); do
       echo "$gpu, $(cat {folder}/state$gpu 2>/dev/null || echo P0)"
     done ;;
esac
"""
LISTING = [f"GPU {n}: A100 (UUID: GPU-{str(n) * 8}-aaaa)" for n in range(3)]
LOST = "Unable to determine the device handle for gpu 0000:3B:00.0: Unknown Error"
# DCGM's numbers are not nvidia-smi's.
DCGMI = """
if [ $1 = discovery ]; then
  for n in 0 1 2; do
    echo "| $((n + 4)) | Name: A100 |"; echo "|   | Device UUID: GPU-$n$n$n$n$n$n$n$n-aaaa |"
  done
else
  echo '+---+---+'; echo '| memory | {result} |'; echo '+---+---+'
fi
"""
# Passes only if both GPUs are loaded at once, and sampled meanwhile.
PROFTESTER = """
touch {folder}/load$7
until [ -e {folder}/load1 -a -e {folder}/load2 -a -e {folder}/sampled ]; do sleep 0.02; done
echo "Worker $7:0 [1004]: generated"; echo "GPU $7, TestField 1004 test PASSED."
"""
ALL_REDUCE = """
echo '#  size count type redop root time algbw busbw #wrong'; echo '8 2 float sum -1 9.0 1.0 1.0 0'
echo '# Out of bounds values : 0 OK'; echo '# Avg bus bandwidth : 40'
"""
ROCM_SMI = """
case "$*" in
  *--json) echo '{{"card0": {{}}, "card1": {{"Unique ID": "0xbcdef0123456789"}}}}';;
  *--csv) echo 'card1,66'; touch {folder}/sampled ;;
  *) echo 'GPU[1]: RAS INFO'; echo "UMC ENABLED 0 $(cat {folder}/errors 2>/dev/null || echo 0)" ;;
esac
"""


@pytest.fixture
def nvidia(tool, tmp_path, slot):
    def install(listing=LISTING, result="Pass - All"):
        tool("nvidia-smi", NVIDIA_SMI.format(listing="\n".join(listing), folder=tmp_path))
        tool("dcgmi", DCGMI.format(result=result))

    slot["gpus"] = ["GPU-11111111", "CUDA2"]
    install()
    return install


def verdicts(summary):
    return {gpu["index"] or gpu["uuid"]: gpu["verdict"] for gpu in summary["gpus"]}


def test_the_quick_form_only_reads_the_slots_gpus(nvidia, tool, probe, slot, tmp_path):
    (tmp_path / "state0").write_text("[GPU requires reset]")
    summary = probe("nvidia", slot, dcgm_level=3)
    assert (summary["verdict"], verdicts(summary)) == ("OK", {"1": "OK", "2": "OK"})
    assert tool.calls()[-1].endswith("total,remapped_rows.pending --format=csv --id=1,2")
    assert not tool.calls("dcgm")
    assert verdicts(probe("nvidia")) == {"0": "FAILED", "1": "OK", "2": "OK"}


def test_a_slot_without_gpus_touches_none(nvidia, tool, probe, slot):
    tool("all_reduce_perf", ALL_REDUCE)
    tool("rocm-smi", "")
    for pack in ("nvidia", "nccl", "amd"):
        assert probe(pack, {**slot, "gpus": []}, thorough=True)["verdict"] == "UNSUPPORTED"
    assert tool.calls() == []


def test_the_thorough_form_loads_each_gpu_and_looks_again(nvidia, tool, probe, slot, tmp_path):
    tool("dcgmproftester13", "exit 1")
    breaks = f"echo '[GPU requires reset]' > {tmp_path}/state2"
    tool("dcgmproftester12", PROFTESTER.format(folder=tmp_path) + breaks)
    tests = ["Targeted Stress", "pulse"]
    summary = probe("nvidia", slot, True, duration=7, dcgm_level=2, dcgm_tests=tests, timeout=20)
    assert tool.calls("diag") == [
        "dcgmi diag -r 2 -i 5,6 -j",
        "dcgmi diag -r targeted_stress,pulse_test -i 5,6 -j",
    ]
    assert sorted(tool.calls("proftester")) == [
        f"[GPU-{n * 8}-aaaa] dcgmproftester12 --no-dcgm-validation -t 1004 -d 7 -i {n}"
        for n in "12"
    ]
    assert [step["verdict"] for step in summary["steps"].values()] == ["OK"] * 5 + ["FAILED"]
    assert summary["reason"].startswith("nvidia: nvidia-smi after load: GPU 2: requires a reset")
    assert verdicts(summary) == {"1": "OK", "2": "FAILED"}
    out = tmp_path / "out"
    assert "1, 77" in (out / summary["steps"]["dcgmproftester 1"]["readings"]).read_text()
    assert json.loads((out / "gpus.json").read_text()) == summary["gpus"]


def test_dcgm_blames_a_gpu_by_its_own_number_and_stops_the_load(nvidia, tool, probe, slot):
    nvidia(result="Fail - GPU: 5")
    tool("dcgmproftester12", "")
    assert verdicts(probe("nvidia", slot, thorough=True)) == {"1": "FAILED", "2": "OK"}
    assert not tool.calls("proftester")


def test_a_lost_gpu_fails_only_its_own_slot(nvidia, probe, slot):
    nvidia([LOST, *LISTING[1:]])
    assert probe("nvidia", slot)["verdict"] == "OK"
    summary = probe("nvidia", {**slot, "gpus": ["GPU-00000000"]})
    assert (summary["verdict"], verdicts(summary)) == ("FAILED", {"GPU-00000000": "FAILED"})
    assert probe("nvidia")["verdict"] == "FAILED"


def test_an_assigned_gpu_that_has_vanished_fails(nvidia, probe, slot):
    nvidia(LISTING[::2])
    assert "GPU-11111111 is missing" in probe("nvidia", slot)["reason"]


def test_a_mig_share_is_read_and_never_loaded(nvidia, tool, probe, slot):
    nvidia([*LISTING, "  MIG 1g.5gb Device 0: (UUID: MIG-abcd-ef)"])
    summary = probe("nvidia", {**slot, "gpus": ["MIG-abcd-ef"]}, thorough=True)
    assert (summary["verdict"], verdicts(summary)) == ("PARTIAL", {"2": "OK"})
    assert not tool.calls("dcgm")


def test_an_nvidia_smi_that_blocks_fails_once(tool, probe):
    tool("nvidia-smi", "sleep 60")
    summary = probe("nvidia", thorough=True, timeout=0.3)
    assert summary["reason"] == "nvidia: nvidia-smi -L blocked for 0.3s"
    assert len(summary["steps"]) == 1


def test_nccl_uses_the_slots_gpus_and_the_floor(nvidia, tool, probe, slot):
    tool("all_reduce_perf", ALL_REDUCE)
    assert probe("nccl", slot, min_bus_bandwidth=30)["verdict"] == "OK"
    assert tool.calls("all_reduce") == [
        "[GPU-11111111,2] all_reduce_perf -b 32M -e 256M -f 2 -c 1 -g 2 -n 5"
    ]
    assert "under the floor of 50" in probe("nccl", slot, min_bus_bandwidth=50)["reason"]


def test_a_launcher_runs_one_gpu_for_each_rank(tool, probe):
    tool("all_reduce_perf", ALL_REDUCE)
    tool("mpirun", 'shift 2; exec "$@"')
    assert probe("nccl", launcher=["mpirun", "-n", "2"])["verdict"] == "OK"
    assert tool.calls("mpirun") == [
        "mpirun -n 2 all_reduce_perf -b 32M -e 256M -f 2 -c 1 -g 1 -n 5"
    ]


def test_no_log_is_written_while_a_stop_is_put_off(tool, probe, monkeypatch):
    """A write can block for ever. The step's words need answers, which have logs of their own."""
    tool("nvidia-smi", NVIDIA_SMI.format(listing="\n".join(LISTING), folder="/nowhere"))
    put_off = {}
    monkeypatch.setattr(
        Probing, "save", lambda _, name, *rest: put_off.update({name: process._putting_off})
    )
    probe("nvidia")
    assert {"nvidia-list", "nvidia-fields"} <= put_off.keys() and not any(put_off.values())


def test_a_collective_that_hangs_fails_and_a_launcher_that_waits_does_not(tool, probe):
    tool("all_reduce_perf", "echo '# Using devices'; sleep 60")
    tool("srun", "echo 'srun: job 1 queued'; sleep 60")
    assert probe("nccl", timeout=4)["verdict"] == "FAILED"
    assert probe("nccl", timeout=0.2, launcher=["srun"])["verdict"] == "UNSUPPORTED"


def test_amd_loads_the_slots_gpu_and_counts_errors_afterwards(tool, probe, slot, tmp_path):
    os.symlink("/bin/sh", tmp_path / "bin" / "sh")
    tool("rocm-smi", ROCM_SMI.format(folder=tmp_path))
    wait = f"until [ -e {tmp_path}/sampled ]; do sleep 0.02; done"
    tool("rvs", f"{wait}; grep module: $6; echo '| a | M | PASS |'; echo 2 > {tmp_path}/errors")
    summary = probe("amd", {**slot, "gpus": ["GPU-0bcdef01"]}, thorough=True, timeout=20)
    assert [step["verdict"] for step in summary["steps"].values()] == ["OK"] * 4 + ["FAILED"]
    assert verdicts(summary) == {"1": "FAILED"}
    assert [call[:16] for call in tool.calls("rvs")] == ["rvs -d 3 -i 1 -c"] * 3
    assert "module: pebb" in (tmp_path / "out/amd-rvs-bandwidth.log").read_text()
    assert "card1,66" in (tmp_path / "out/amd-rvs-memory-readings.csv").read_text()


@pytest.fixture
def disks(tool, tmp_path, monkeypatch):
    """A healthy SATA disk that refuses self-tests, and an NVMe disk whose self-test fails."""
    monkeypatch.setattr(engine, "POLL_S", 0.01)
    tool("smartctl", """[ $1 = -t ] && exit 2; echo '{"smart_status": {"passed": true}}'""")
    tool(
        "nvme",
        f"""case $1 in
          smart-log) echo '{{"critical_warning": 0}}' ;;
          self-test-log) if mkdir {tmp_path}/polled; then echo 'Current operation : 0x1'
                         else echo 'Operation Result : 0x7'; fi ;;
        esac""",
    )
    return ["/dev/sdx", "/dev/nvme9n1"]


def test_self_tests_are_started_on_request_and_awaited(disks, tool, probe):
    assert probe("storage", devices=disks)["verdict"] == "OK"
    assert not tool.calls("self-test")
    steps = probe("storage", devices=disks, self_test=True)["steps"]
    assert steps["self-test /dev/sdx"]["verdict"] == "UNSUPPORTED"
    assert steps["nvme self-test /dev/nvme9n1"]["verdict"] == "FAILED"
    assert len(tool.calls("self-test-log")) == 2


def test_a_job_starts_no_self_test(disks, tool, probe, slot):
    assert probe("storage", slot, True, devices=disks, self_test=True)["verdict"] == "PARTIAL"
    assert not tool.calls("self-test") + tool.calls(" -t ")


def test_a_job_checks_only_the_disks_under_its_scratch(disks, probe, slot, tmp_path, monkeypatch):
    root, device = tmp_path / "sys", os.stat(slot["scratch"]).st_dev
    volume = root / f"dev/block/{os.major(device)}:{os.minor(device)}"
    for folder in ("block/sdx/device", "block/sdx/sdx1/partition", "block/sdy/device"):
        (root / folder).mkdir(parents=True)
    (volume / "slaves").mkdir(parents=True)
    (volume / "slaves/sdx1").symlink_to(root / "block/sdx/sdx1")
    monkeypatch.setattr(host, "SYS", str(root))
    assert list(probe("storage", slot)["steps"]) == ["smartctl /dev/sdx"]
    assert list(probe("storage")["steps"]) == ["smartctl /dev/sdx", "smartctl /dev/sdy"]
