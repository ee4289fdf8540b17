"""Which GPUs the probes may touch, under each tool's own name for them."""

import os
import re
from typing import Dict, List, Optional, Sequence

from . import process
from .judges import judge
from .run import Probing
from .verdict import FAILED, UNSUPPORTED, CannotRun, json_object, no_result

Gpu = Dict[str, str]

FIELDS = "index,uuid,name,pstate,temperature.gpu,ecc.errors.uncorrected.volatile.total"
# A driver refuses the whole query for one field that it does not know.
NEWER_FIELDS = (
    "retired_pages.pending",
    "remapped_rows.pending",
    "remapped_rows.failure",
    "gpu_recovery_action",
    "ecc.errors.uncorrected.aggregate.sram.thresholdExceeded",
)
DCGM_TEST_NAMES = {
    "stress": "targeted_stress",
    "power": "targeted_power",
    "pulse": "pulse_test",
    "bandwidth": "memory_bandwidth",
}
# Sizes that any supported card can hold, and no target: a slow model of GPU is not a fault.
RVS_ACTIONS = {
    "mem": "mem_blocks: 128, num_passes: 1, thrds_per_blk: 64, stress: true, num_iter: 100,"
    " mapped_memory: false, exclude: 9 10",
    "pebb": "host_to_device: true, device_to_host: true, block_size: 51200000",
    "gst": "target_stress: 0, ops_type: sgemm, copy_matrix: false, matrix_size_a: 4096,"
    " matrix_size_b: 4096, matrix_size_c: 4096, lda: 4096, ldb: 4096, ldc: 4096",
}


def assigned(run: Probing, variable: str = "CUDA_VISIBLE_DEVICES") -> Optional[List[str]]:
    """Indexes or the starts of UUIDs; None for all. HTCondor writes an index as CUDA0 or OCL0."""
    if run.in_job:
        names = [str(name) for name in run.slot.get("gpus") or []]
    elif variable in os.environ:
        names = os.environ[variable].split(",")
    else:
        return None
    names = [re.sub(r"^(CUDA|OCL|HIP)(?=\d+$)", "", name.strip()) for name in names if name.strip()]
    if not names:
        raise CannotRun("the slot has no GPU" if run.in_job else f"{variable} names no GPU")
    return names


def nvidia(run: Probing) -> List[Gpu]:
    wanted = assigned(run)
    child = run.ask("nvidia-list", ["nvidia-smi", "-L"], hang=FAILED)
    text = child.output()
    found: List[Gpu] = []
    for line in text.splitlines():
        whole = re.match(r"GPU (\d+): (.*) \(UUID: (\S+)\)", line)
        part = re.match(r"\s+MIG .*\(UUID: (\S+)\)", line)
        if whole:
            found.append(_gpu("nvidia", *whole.groups()))
        elif part and found:
            found.append({**found[-1], "mig": part.group(1)})
    ours = _choose(found, wanted)
    missing = [name for name in wanted or [] if not _choose(found, [name])]
    health = judge("nvidia-smi", text, child.code)
    # A lost GPU in someone else's slot is no reason to stop this job.
    if health.verdict == FAILED and (wanted is None or missing):
        run.gpus += ours + [_gpu("nvidia", "", "", name, health.reason) for name in missing]
        raise CannotRun(health.reason, FAILED)
    answered = bool(found) or "No devices were found" in text
    gone = [name for name in missing if name.startswith("GPU-")]
    if gone and answered and run.in_job:
        run.gpus += ours + [_gpu("nvidia", "", "", name, "is missing") for name in gone]
        raise CannotRun(f"the slot's {gone[0]} is missing from nvidia-smi's list", FAILED)
    if not found:
        raise CannotRun(no_result(text).reason)
    if missing:
        raise CannotRun(f"nvidia-smi lists no GPU {missing[0]}")
    run.gpus += ours
    return ours


def nvidia_indexes(run: Probing) -> List[str]:
    return sorted({gpu["index"] for gpu in run.fact(nvidia)}, key=int)


def nvidia_fields(run: Probing) -> str:
    run.fact(nvidia)
    known = run.ask("nvidia-fields", ["nvidia-smi", "--help-query-gpu"], hang=FAILED).output()
    return ",".join([FIELDS, *(field for field in NEWER_FIELDS if f'"{field}"' in known)])


def loadable(run: Probing) -> List[str]:
    if any("mig" in gpu for gpu in run.fact(nvidia)):
        raise CannotRun("the slot has a MIG share of a GPU, and this test takes all of it")
    return nvidia_indexes(run)


def dcgm_ids(run: Probing) -> str:
    """DCGM's daemon sees the whole host, so its numbers can differ from ours."""
    loadable(run)
    text = run.ask("nvidia-dcgm-list", ["dcgmi", "discovery", "-l"]).output()
    ids, number = {}, ""
    for row, uuid in re.findall(r"^\| *(\d+) *\||Device UUID: *(GPU-[\w-]+)", text, re.MULTILINE):
        number = row or number
        ids[uuid] = number
    for gpu in run.fact(nvidia):
        if not ids.get(gpu["uuid"]):
            raise CannotRun(f"dcgmi does not list GPU {gpu['index']}: {no_result(text).reason}")
        gpu["dcgm_id"] = ids[gpu["uuid"]]
    return ",".join(gpu["dcgm_id"] for gpu in run.fact(nvidia))


def dcgm_tests(run: Probing) -> str:
    names = ["_".join(re.findall(r"\w+", name.lower())) for name in run.options["dcgm_tests"]]
    return ",".join(DCGM_TEST_NAMES.get(name, name) for name in names)


def proftester(run: Probing) -> str:
    """DCGM ships one for each major version of CUDA, and each refuses the other drivers."""
    argv = ["nvidia-smi", "-q", "-d", "COMPUTE", "-i", loadable(run)[0]]
    text = run.ask("nvidia-cuda-version", argv, hang=FAILED).output()
    version = re.search(r"CUDA (?:UMD )?Version *: *(\d\d)\.", text)
    newest = int(version.group(1)) if version else 13
    names = [f"dcgmproftester{major}" for major in range(newest, 9, -1)]
    return next(filter(process.find_program, names), "dcgmproftester")


def launcher(run: Probing) -> List[str]:
    return list(run.options.get("launcher", []))


def nccl_visible(run: Probing) -> List[str]:
    """A launcher would carry our list to hosts with other GPUs, so there it is left to choose."""
    names = assigned(run) if run.in_job or not launcher(run) else None
    return [] if launcher(run) else names or []


def nccl_gpus(run: Probing) -> int:
    """For each process."""
    if launcher(run):
        return 1
    try:
        return len(assigned(run) or nvidia_indexes(run))
    except CannotRun as error:
        if error.judgement.verdict == FAILED:
            raise
        return 1  # all_reduce_perf says so itself if there is none


def amd(run: Probing) -> List[str]:
    wanted = assigned(run, "ROCR_VISIBLE_DEVICES")
    text = run.ask("amd-list", ["rocm-smi", "--showuniqueid", "--json"], hang=FAILED).output()
    found = []
    for card, values in (json_object(text) or {}).items():
        if re.fullmatch(r"card\d+", card) and isinstance(values, dict):
            unique = str(values.get("Unique ID", ""))
            uuid = "GPU-" + unique[2:].zfill(16) if unique.startswith("0x") else ""
            found.append(_gpu("amd", card[4:], card, uuid))
    if not found:
        raise CannotRun(no_result(text).reason)
    for name in wanted or []:
        if not _choose(found, [name]):
            raise CannotRun(f"rocm-smi lists no GPU {name}")
    run.gpus += _choose(found, wanted)
    return [gpu["index"] for gpu in _choose(found, wanted)]


def rvs_config(run: Probing, module: str) -> str:
    settings = [
        f"name: {module}",
        f"module: {module}",
        "device: all",  # which -i narrows
        "parallel: true",
        "count: 1",
        f"duration: {run.duration_s * 1000}",
        *RVS_ACTIONS[module].split(", "),
    ]
    file = run.save(f"amd-rvs-{module}", ".conf", "actions:\n- " + "\n  ".join(settings) + "\n")
    if not file:
        raise CannotRun(f"could not write rvs's configuration in {run.out_dir}")
    return os.path.join(run.out_dir, file)


def _gpu(vendor: str, index: str, name: str, uuid: str, fault: str = "") -> Gpu:
    status = {"verdict": FAILED if fault else UNSUPPORTED, "reason": fault or "not tested"}
    return {"vendor": vendor, "index": index, "uuid": uuid, "name": name, **status}


def _choose(found: Sequence[Gpu], wanted: Optional[Sequence[str]]) -> List[Gpu]:
    def is_named(gpu: Gpu, name: str) -> bool:
        if name.isdigit():
            return name == gpu["index"] and "mig" not in gpu
        return gpu.get("mig", gpu["uuid"]).lower().startswith(name.lower())

    if wanted is None:
        return [gpu for gpu in found if "mig" not in gpu]
    return [gpu for gpu in found if any(is_named(gpu, name) for name in wanted)]
