"""The built-in packs, as data. The quick form reads health or loads for a moment."""

from typing import Dict

from . import checks, gpus, host, process
from .run import Probing
from .step import Fact, Pack, Step
from .verdict import FAILED

HOUR_S = 3600


def _thorough(run: Probing) -> bool:
    return run.thorough


def _dcgm_level(run: Probing) -> bool:
    return run.thorough and ("dcgm_level" in run.options or not run.options.get("dcgm_tests"))


def _dcgm_tests(run: Probing) -> bool:
    return run.thorough and bool(run.options.get("dcgm_tests"))


def _self_test(run: Probing) -> bool:
    return bool(run.options.get("self_test"))


FACTS: Dict[str, Fact] = {
    "duration": lambda run: run.duration_s,
    "cpus": host.cpus,
    "memory_mb": host.memory_mb,
    "memory_threads": host.memory_threads,
    "memtester_mb": host.memtester_mb,
    "nvidia": gpus.nvidia_indexes,
    "nvidia_fields": gpus.nvidia_fields,
    "dcgm_ids": gpus.dcgm_ids,
    "dcgm_level": lambda run: int(run.options.get("dcgm_level", 1)),
    "dcgm_tests": gpus.dcgm_tests,
    "proftester": gpus.proftester,
    "launcher": gpus.launcher,
    "nccl_gpus": gpus.nccl_gpus,
    "nccl_visible": gpus.nccl_visible,
    "nccl_iterations": lambda run: 100 if run.thorough else 5,
    "amd": gpus.amd,
    "amd_list": lambda run: ",".join(run.fact(gpus.amd)),
    "rocm_smi": lambda run: process.find_program("rocm-smi"),
    "rvs_mem": lambda run: gpus.rvs_config(run, "mem"),
    "rvs_pebb": lambda run: gpus.rvs_config(run, "pebb"),
    "rvs_gst": lambda run: gpus.rvs_config(run, "gst"),
}

_STRESS = "--verify --timeout {duration} --metrics-brief"
_NVIDIA_SMI = Step(
    "nvidia-smi",
    "nvidia-smi --query-gpu={nvidia_fields} --format=csv --id={nvidia}",
    "nvidia-smi",
    hang=FAILED,
    gpu_key="index",
)
_NVIDIA_READINGS = (
    "nvidia-smi --query-gpu=timestamp,index,temperature.gpu,power.draw,clocks.sm,clocks.mem,"
    "utilization.gpu,memory.used --format=csv --id={nvidia} --loop=1"
)
_DCGMI = Step("", tool="dcgmi", load=True, limit_s=3 * HOUR_S, gpu_key="dcgm_id")
_ROCM_SMI = Step(
    "rocm-smi",
    "rocm-smi -d {amd} --showtemp --showpagesinfo --showrasinfo",
    "rocm-smi",
    hang=FAILED,
    gpu_key="index",
)
_RVS = Step("", tool="rvs", when=_thorough, load=True, limit_s=900, gpu_key="index")

PACKS = {
    "scratch": Pack(
        (
            Step("space", check=checks.space, each=host.scratch, hang=FAILED),
            Step("read-back", check=checks.read_back, each=host.scratch, limit_s=300, hang=FAILED),
        )
    ),
    "paths": Pack((Step("path", check=checks.required_path, each=host.paths, hang=FAILED),)),
    "cpu": Pack(
        (
            Step(
                "stress-ng",
                "stress-ng --cpu {cpus} --cpu-method all " + _STRESS,
                "stress-ng",
                load=True,
            ),
        ),
        evidence=("lscpu", "sensors"),
    ),
    "memory": Pack(
        (
            Step(
                "stress-ng",
                "stress-ng --vm 1 --vm-bytes {memory_mb}M --vm-method all --oomable " + _STRESS,
                "stress-ng",
                load=True,
            ),
            Step(
                "memtester",
                "memtester {memtester_mb}M 1",
                "memtester",
                load=True,
                setup=host.forbid_locking,
            ),
            Step(
                "stressapptest",
                "stressapptest -s {duration} -M {memory_mb} -m {memory_threads} -W",
                "stressapptest",
                when=_thorough,  # it takes five seconds at the least
                load=True,
                limit_s=300,
            ),
        ),
        evidence=("free -m",),
    ),
    "storage": Pack(
        (
            Step("smartctl", "smartctl -j -H -A {item}", "smartctl", each=host.disks),
            Step("nvme", "nvme smart-log {item} -o json", "nvme", each=host.nvme_disks),
            Step(
                "self-test",
                "smartctl -j -c -l selftest {item}",
                "smartctl",
                when=_self_test,
                each=host.smart_self_tests,
                begin="smartctl -t short {item}",
                limit_s=900,
            ),
            Step(
                "nvme self-test",
                "nvme self-test-log {item} -o json",
                "nvme",
                when=_self_test,
                each=host.nvme_self_tests,
                begin="nvme device-self-test {item} -s 1",
                limit_s=900,
            ),
        )
    ),
    "nvidia": Pack(
        (
            _NVIDIA_SMI,
            _DCGMI._replace(
                name="dcgmi diag",
                command="dcgmi diag -r {dcgm_level} -i {dcgm_ids} -j",
                when=_dcgm_level,
            ),
            _DCGMI._replace(
                name="dcgmi tests",
                command="dcgmi diag -r {dcgm_tests} -i {dcgm_ids} -j",
                when=_dcgm_tests,
            ),
            Step(
                "dcgmproftester",  # field 1004 is the tensor cores
                "{proftester} --no-dcgm-validation -t 1004 -d {duration} -i {item}",
                "dcgmproftester",
                env={"CUDA_VISIBLE_DEVICES": "{item_uuid}"},
                when=_thorough,
                each=gpus.loadable,
                load=True,
                gpu_key="index",
            ),
            _NVIDIA_SMI._replace(name="nvidia-smi after load", when=_thorough),
        ),
        vendor="nvidia",
        sampler=_NVIDIA_READINGS,
    ),
    "nccl": Pack(
        (
            Step(
                "all_reduce_perf",
                "{launcher} all_reduce_perf -b 32M -e 256M -f 2 -c 1"
                " -g {nccl_gpus} -n {nccl_iterations}",
                "nccl-tests",
                env={"CUDA_VISIBLE_DEVICES": "{nccl_visible}"},
                load=True,
                limit_s=300,
            ),
        ),
        sampler=_NVIDIA_READINGS,
    ),
    "amd": Pack(
        (
            _ROCM_SMI,
            _RVS._replace(name="rvs memory", command="rvs -d 3 -i {amd_list} -c {rvs_mem}"),
            _RVS._replace(name="rvs bandwidth", command="rvs -d 3 -i {amd_list} -c {rvs_pebb}"),
            _RVS._replace(name="rvs stress", command="rvs -d 3 -i {amd_list} -c {rvs_gst}"),
            _ROCM_SMI._replace(name="rocm-smi after load", when=_thorough),
        ),
        vendor="amd",
        sampler="""sh -c 'while "$@"; do sleep 1; done' sh"""
        " {rocm_smi} -d {amd} --showtemp --showpower --showuse --csv",
    ),
}
