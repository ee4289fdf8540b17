"""The outputs here are made up, in the layouts that each tool's source or manual gives."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crabwrap.worker.probes.judges import JUDGES, judge

OK, FAILED, UNSUPPORTED = "OK", "FAILED", "UNSUPPORTED"


def stress_ng(*lines, operations=90, end="successful"):
    lines = [*lines, f"metrc: [7] vm {operations} 1.00 0.50 0.40 90.00 99.00"]
    return "".join(f"stress-ng: {line}\n" for line in [*lines, f"info:  [7] {end} run completed"])


def memtester(got=2097152, line="ok", end="Done."):
    sizes = f"want 2MB (2097152 bytes)\ngot  {got >> 20}MB ({got} bytes), trying mlock ...locked."
    return f"{sizes}\nLoop 1/1:\n  Stuck Address : \b\bok\n  Bit Flip : {line}\n\n{end}\n"


def sat(incidents=0, status="PASS", moved="512.00"):
    done = f"Stats: Completed: {moved}M in 5.00s, with {incidents} hardware incidents, 0 errors"
    return f"{done}\n\nStatus: {status}\n"


def smart(status=0, **report):
    return json.dumps({"smartctl": {"exit_status": status}, **report}, indent=1)


def ata_tests(*values, now=0):
    table = [{"status": {"value": value}} for value in values]
    data = {"self_test": {"status": {"value": now}}}
    return smart(ata_smart_data=data, ata_smart_self_test_log={"standard": {"table": table}})


def nvme_tests(result, current=0):
    reports = [{"Self test result": result}, {"Self test result": 7}]
    return json.dumps({"Current Device Self-Test Operation": current, "Reports": reports})


def query(field, value):
    return f"index, name, {field}\n0, A100, [N/A]\n1, A100, {value}\n"


def smi_report(volatile, aggregate):
    return (
        "GPU 00000000:3B:00.0\n    Performance State : P0\n    ECC Errors\n"
        f"        Volatile\n            DRAM Uncorrectable : {volatile}\n"
        f"        Aggregate\n            DRAM Uncorrectable : {aggregate}\n"
    )


def smi_table(ecc="0", state="N/A   41C    P0"):
    return f"|   0  Tesla T4  Off | 00000000:00:04.0 Off |  {ecc} |\n| {state}  9W | 0MiB | 0% |\n"


def nccl(check="0", column="#wrong", footer="0 OK", ranks=2):
    devices = "".join(f"#  Rank  {rank} Pid 5 on a device {rank}\n" for rank in range(ranks))
    return (
        f"# nThread 1 nGpus 2\n# Using devices\n{devices}"
        f"#  size count type redop time algbw busbw {column} time algbw busbw {column}\n"
        f"   4096 1024 float sum 9.1 4.5 4.5 {check} 9.1 4.5 4.5 {check}\n"
        + (f"# Out of bounds values : {footer}\n# Avg bus bandwidth    : 4.5\n" if footer else "")
    )


def ras(counts, headings="Correctable Error  Uncorrectable Error"):
    return (
        f"GPU[2]: \tRAS INFO\n Block Status {headings}\n  UMC  ENABLED  {counts}\n GFX DISABLED\n"
    )


HEALTHY = {"passed": True}
LOST = "Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error"
WORKER = "Worker 0:0 [1004]: TensorEngineActive: generated ???, dcgm 0.0 (4e+04 gflops).\n"
CASES = {
    "stress-ng": [
        (OK, stress_ng(), 0),
        (FAILED, stress_ng("fail:  [8] vm: detected 3 bit errors", end="unsuccessful"), None),
        (FAILED, stress_ng("info:  [7] failed: 1: vm (1)", end="unsuccessful"), None),
        (FAILED, stress_ng(end="unsuccessful"), 2),
        (UNSUPPORTED, stress_ng("fail:  [8] vm: mmap failed (Cannot allocate memory)"), 2),
        (UNSUPPORTED, stress_ng(end="unsuccessful"), None),
        (UNSUPPORTED, stress_ng(operations=0), 0),
        (UNSUPPORTED, stress_ng("info:  [7] skipped: 1: cpu (1)"), 0),
        (UNSUPPORTED, stress_ng(), 7),
    ],
    "memtester": [
        (OK, memtester(), 0),
        (FAILED, memtester(line="FAILURE: 0x01 != 0x03 at offset 0x10."), None),
        (FAILED, memtester(line="FAILURE: possible bad address line at offset 0x8.", end=""), 124),
        (FAILED, memtester(), 4),
        (UNSUPPORTED, memtester(got=65536), 0),
        (UNSUPPORTED, memtester(end=""), 124),
        (UNSUPPORTED, memtester(end=""), None),
    ],
    "stressapptest": [
        (OK, sat(), 0),
        (FAILED, sat(10, "FAIL - test discovered HW problems"), 1),
        (UNSUPPORTED, sat(0, "FAIL - test encountered procedural errors"), 1),
        (UNSUPPORTED, sat(moved="0.00"), 0),
    ],
    "smartctl": [
        (OK, smart(smart_status=HEALTHY), 0),
        (OK, smart(4 | 32 | 64, smart_status=HEALTHY), 100),
        (FAILED, smart(8, smart_status={"passed": False}), None),
        (FAILED, smart(16, smart_status=HEALTHY), None),
        (FAILED, smart(nvme_smart_health_information_log={"critical_warning": 4}), None),
        (UNSUPPORTED, smart(2), 2),
        (UNSUPPORTED, smart(smart_status=HEALTHY)[:-9], 124),
        (OK, ata_tests(0, 0x79), 128),
        (FAILED, ata_tests(0x79, 0), 128),
        (UNSUPPORTED, ata_tests(0x10), 0),
        (UNSUPPORTED, ata_tests(0, now=0xF9), 0),
        (FAILED, smart(scsi_self_test_0={"result": {"value": 7}}), 0),
        (OK, "SMART overall-health self-assessment test result: PASSED", 0),
        (FAILED, "SMART overall-health self-assessment test result: FAILED!", None),
        (FAILED, "SMART Health Status: FAILURE PREDICTION THRESHOLD EXCEEDED", None),
        (UNSUPPORTED, "Smartctl open device: /dev/sda failed: Permission denied", 2),
    ],
    "nvme": [
        (OK, '{"critical_warning":0,"media_errors":3}', 0),
        (FAILED, '{"critical_warning":8}', 0),
        (FAILED, '{"critical_warning":{\n "value":1}}', 0),
        (FAILED, "critical_warning\t\t\t: 0x4\ntemperature : 30 C", 0),
        (OK, nvme_tests(0), 0),
        (FAILED, nvme_tests(7), 0),
        (UNSUPPORTED, nvme_tests(15), 0),
        (UNSUPPORTED, nvme_tests(0, current=1), 0),
        (UNSUPPORTED, "/dev/nvme0: Permission denied", 1),
    ],
    "nvidia-smi": [
        (OK, query("ecc.errors.uncorrected.volatile.total", 0), 0),
        (OK, query("ecc.errors.uncorrected.aggregate.total", 4), 0),
        (OK, query("ecc.errors.corrected.volatile.total", 40), 0),
        (OK, query("fan.speed [%]", "[Unknown Error]"), 0),
        (FAILED, query("ecc.errors.uncorrected.volatile.total", 2), 0),
        (FAILED, query("pstate", "[GPU requires reset]"), 0),
        (FAILED, query("power.draw [W]", "[GPU is lost]"), 0),
        (FAILED, query("remapped_rows.failure", "Yes"), 0),
        (FAILED, query("retired_pages.pending", "Yes"), 0),
        (FAILED, query("gpu_recovery_action", "Drain and Reset"), 0),
        (FAILED, query("pstate", "P0") + LOST, None),
        (FAILED, query("retired_pages.pending", "Yes").replace(", ", ";"), 0),
        (FAILED, "", 15),
        (UNSUPPORTED, query("pstate", "P0")[:-7], None),
        (UNSUPPORTED, "index, name\n", 0),
        (UNSUPPORTED, "Failed to initialize NVML: Insufficient Permissions", 4),
        (UNSUPPORTED, "Failed to initialize NVML: Unknown Error", 255),
        (OK, smi_report(0, 5), 0),
        (FAILED, smi_report(1, 5), 0),
        (OK, smi_table(), 0),
        (FAILED, smi_table(ecc="3"), 0),
        (FAILED, smi_table(state="ERR!  ERR!  ERR!"), 0),
    ],
    "dcgmproftester": [
        (OK, WORKER + "GPU 0, TestField 1004 test PASSED.\nAll Tests Passed.", 0),
        (FAILED, WORKER + "GPU 0, TestField 1004 test FAILED.", 253),
        (FAILED, "cuInit returned 214 - uncorrectable ECC error encountered", 253),
        (UNSUPPORTED, "GPU 0, TestField 1004 testing FAILED.", 253),
        (UNSUPPORTED, "All Tests Passed.", 0),
    ],
    "nccl-tests": [
        (OK, nccl(), 0),
        (OK, nccl("2e-07", "error"), 0),
        (FAILED, nccl("1.04858e+06"), None),
        (FAILED, nccl("3e+00", "error", "2 FAILED"), 1),
        (FAILED, nccl(footer=""), None),
        (FAILED, "a: Test NCCL failure all_reduce.cu:44 'unhandled system error'", 3),
        (UNSUPPORTED, nccl(footer=""), 137),
        (UNSUPPORTED, nccl("N/A"), 0),
        (UNSUPPORTED, nccl(footer="") + "a: Test CUDA failure common.cu:9 'out of memory'", 2),
        (UNSUPPORTED, "srun: error: Unable to allocate resources", 1),
    ],
    "rocm-smi": [
        (OK, 'WARNING: old\n{"card0": {"GPU use (%)": "0"}}', 0),
        (OK, ras("9  0"), 0),
        (FAILED, ras("0  2"), 0),
        (OK, ras("9  0", "uncorrectable err  correctable err"), 0),
        (FAILED, "GPU[0]: PAGES INFO\n 0x1f  0x1000  unreservable", 0),
        (UNSUPPORTED, "WARNING: No JSON data to report", 0),
    ],
    "rvs": [
        (OK, "[RESULT] [1.0] [a] [GPU:: 7] GFLOPS 9 Target GFLOPS: 0 met: TRUE", 0),
        (FAILED, "[RESULT] [1.0] [a] [GPU:: 7] GFLOPS 9 Target GFLOPS: 90 met: FALSE", 0),
        (FAILED, "[INFO  ] [1.0] [a] mem Number of errors :3\n| a | MEM | PASS |", 0),
        (FAILED, "| a | MEM | PASS |\n| b | PEBB | FAIL |", 0),
        (UNSUPPORTED, "RVS-ERROR [gst] No AMD compatible GPU found!\n| a | GST | FAIL |", 1),
        (UNSUPPORTED, "[RESULT] [1.0] [a] pass: TRUE\n[RESULT] [2.0] Action name :b", None),
    ],
}
ALL_CASES = [
    pytest.param(tool, *case, id=f"{tool}-{number}")
    for tool, cases in CASES.items()
    for number, case in enumerate(cases)
]


@pytest.mark.parametrize(("tool", "verdict", "text", "code"), ALL_CASES)
def test_verdict_with_either_line_ending(tool, verdict, text, code):
    assert judge(tool, text, code).verdict == verdict
    assert judge(tool, text.replace("\n", " \r\n"), code).verdict == verdict


@pytest.mark.parametrize("tool", JUDGES)
@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("", 0),
        ("", None),
        ("sh: tool: command not found", 127),
        ('{"smartctl": 1, "test_categories": 5, "ata_smart_attributes": {"table": [1]}}', 0),
        pytest.param('{"a":' * 100_000, 0, id="deep"),
    ],
)
def test_output_without_a_result_is_no_verdict_on_the_host(tool, text, code):
    assert judge(tool, text, code).verdict == UNSUPPORTED


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(ALL_CASES), st.integers(0, 400), st.text(max_size=5))
def test_damaged_output_gets_a_reason_of_one_printable_line(case, place, noise):
    tool, _, text, code = case.values
    reason = judge(tool, text[:place] + noise + text[place + 3 :], code).reason
    assert reason
    assert reason.isprintable()


def test_the_faulty_gpu_is_named():
    assert list(judge("nvidia-smi", query("pstate", "[GPU requires reset]")).gpus) == ["1"]
    assert list(judge("rocm-smi", ras("0  2")).gpus) == ["2"]


def test_the_floor_on_bus_bandwidth():
    def verdict(floor, ranks=2):
        return judge("nccl-tests", nccl(ranks=ranks), 0, {"min_bus_bandwidth": floor}).verdict

    assert (verdict(4), verdict(5), verdict(5, ranks=1)) == (OK, FAILED, UNSUPPORTED)
