"""Health probes: packs of steps that say whether this host is fit to run a job."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Mapping, Optional, Sequence

PACK_NAMES = ("scratch", "paths", "cpu", "memory", "storage", "nvidia", "nccl", "amd")


def run_packs(
    names: "Sequence[str]",
    options: "Mapping[str, Any]",
    slot: "Optional[Mapping[str, Any]]",
    out_dir: str,
    thorough: bool = False,
) -> "Dict[str, Any]":
    """Run the packs in order, leave their logs in `out_dir`, and return the summary.

    `options` is the policy's [probes] table, in seconds and MB. `slot` is None by hand, and in a
    job holds what probes may touch: `scratch`, `cpus`, `memory_mb`, `disk_mb` and `gpus`.
    """
    from .engine import run_all
    from .run import Probing

    return run_all(names, Probing(options, slot, out_dir, thorough))
