import pytest

from crabwrap import Outcome, load_policy, replay

WATCHDOG = "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=4)"
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"


def decisions(times=1, **facts):
    outcome = Outcome(node="A", host="gpu1", memory_mb=4096, **facts)
    return list(replay([outcome] * times, load_policy("gpu")))


@pytest.mark.parametrize(
    ("log", "rule"),
    [
        ("RuntimeError: CUDA error: uncorrectable ECC error encountered", "gpu-fault"),
        ("RuntimeError: No CUDA GPUs are available", "gpu-fault"),
        ("CUDA error: all CUDA-capable devices are busy or unavailable", "gpu-fault"),
        ("ncclSystemError: System call (e.g. socket, malloc) failed", "gpu-fault"),
        (WATCHDOG, "collective"),
        ("[unbound_buffer.cc:81] Timed out waiting 9ms for recv operation", "collective"),
        (f"{OUT_OF_MEMORY}\n{WATCHDOG}", "gpu-memory"),
        ("ncclUnhandledCudaError\nCuda failure 2 'out of memory'", "gpu-memory"),
        ("RuntimeError: CUDA error: device-side assert triggered", "other"),
    ],
)
def test_errors_find_their_rule(log, rule):
    [decision] = decisions(exit_code=1, log=log)
    assert (decision.rule, decision.action, decision.avoid_hosts) == (rule, "retry", ["gpu1"])


def test_the_gpus_memory_is_not_the_hosts():
    first, second = decisions(2, exit_code=1, log=OUT_OF_MEMORY)
    assert (first.cause, first.memory_mb, second.action) == ("exit", 4096, "fail")
    assert decisions(cause="memory", log=WATCHDOG)[0].memory_mb == 8192


def test_a_hang_moves_away_from_the_guilty_host():
    [decision] = decisions(cause="hang", findings={"guilty_hosts": ["gpu7"]})
    assert (decision.rule, decision.avoid_hosts) == ("hang", ["gpu7"])
