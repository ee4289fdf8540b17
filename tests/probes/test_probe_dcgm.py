"""One story in each layout of `dcgmi diag`: a test fails on GPU 1, with a message."""

import json

import pytest

from crabwrap.worker.probes.judges import judge

MISMATCH = "A memory mismatch was detected on GPU 1, but no error was reported by CUDA or NVML."
# The table cuts this one inside the words that excuse it.
PERSISTENCE = "As was noted before the test began, Persistence mode for GPU 1 is disabled."
BORDER = "+" + "-" * 27 + "+" + "-" * 48 + "+\n"


def report(top, category, test):
    return json.dumps({top: {"test_categories": [{"category": category, "tests": [test]}]}})


def json_2(category, name, message):
    results = [{"gpu_ids": "1", "status": "Fail", "warnings": message}]
    return report("DCGM GPU Diagnostic", category, {"name": name, "results": results})


def json_3(category, name, message):
    results = [{"gpu_id": "1", "status": "Fail", "warnings": [{"warning": message}]}]
    return report("DCGM GPU Diagnostic", category, {"name": name, "results": results})


def json_4(category, name, message, error_id=1):
    warnings = [{"warning": message, "error_id": error_id}]
    results = [{"entity_group": "GPU", "entity_id": 1, "status": "Fail", "warnings": warnings}]
    test = {"name": name, "results": results, "test_summary": {"status": "Fail"}}
    return report("DCGM Diagnostic", category, test)


def section(category, *rows):
    lines = [f"+-----  {category}  -----+-----+\n"]
    for name, text in rows:
        for start in range(0, len(text), 45):
            lines.append(f"| {'' if start else name:26}| {text[start : start + 45]:47}|\n")
    return "".join(lines)


def table(*sections):
    return BORDER + "".join(sections) + BORDER


def table_3(category, name, message):
    return table(section(category, (name, "Fail - GPU: 1"), ("Warning", message)))


def table_4(category, name, message):
    return table(section(category, (name, "Fail"), ("", "GPU1: Fail"), ("Warning: GPU1", message)))


LAYOUTS = [json_2, json_3, json_4, table_3, table_4]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_hardware_failure_names_its_gpu(layout):
    judgement = judge("dcgmi", layout("Hardware", "memory", MISMATCH), 226)
    assert judgement.verdict == "FAILED"
    assert judgement.gpus == {"1": f"memory failed: {MISMATCH}"}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ["Persistence Mode", "software"])
def test_persistence_mode_is_no_verdict_on_the_hardware(layout, name):
    judgement = judge("dcgmi", layout("Deployment", name, PERSISTENCE), 226)
    assert judgement.verdict == "UNSUPPORTED"
    assert "Persistence mode" in judgement.reason


def test_an_error_id_excuses_a_message_that_we_do_not_know():
    assert judge("dcgmi", json_4("Deployment", "software", "New", 29)).verdict == "UNSUPPORTED"
    assert judge("dcgmi", json_4("Deployment", "software", "New", 80)).verdict == "FAILED"


def test_persistence_mode_does_not_hide_a_fault_in_the_same_test():
    rows = [("software", "Fail"), ("", "GPU1: Fail"), ("Warning: GPU1", PERSISTENCE)]
    text = table(section("Deployment", *rows, ("Warning: GPU1", "Row remap failed")))
    assert judge("dcgmi", text).verdict == "FAILED"


@pytest.mark.parametrize(("memory", "verdict"), [("Pass", "OK"), ("Skip", "UNSUPPORTED")])
@pytest.mark.parametrize("persistence", ["Pass", "Fail"])
def test_the_tests_of_the_gpus_decide(persistence, memory, verdict):
    text = table(
        section("Deployment", ("Inforom", "Pass"), ("Persistence Mode", persistence)),
        section("Hardware", ("GPU Memory", f"{memory} - All")),
    )
    assert judge("dcgmi", text).verdict == verdict


def test_a_failure_on_the_second_row_of_a_test():
    text = table(section("Stress", ("Power", "Pass - GPUs: 0, 2"), ("", "Fail - GPUs: 1, 3")))
    assert list(judge("dcgmi", text).gpus) == ["1", "3"]


def test_a_table_that_is_cut_short_does_not_pass():
    text = BORDER + section("Hardware", ("GPU Memory", "Pass - All"))
    assert judge("dcgmi", text + BORDER).verdict == "OK"
    assert judge("dcgmi", text).verdict == "UNSUPPORTED"


@pytest.mark.parametrize(
    ("error", "verdict"),
    [("Error: Unable to connect to host engine.", "UNSUPPORTED"), ("Error: GPU is lost", "FAILED")],
)
def test_a_run_that_did_not_start(error, verdict):
    text = json.dumps({"DCGM Diagnostic": {"runtime_error": error}}, indent=1)
    assert judge("dcgmi", text).verdict == verdict
