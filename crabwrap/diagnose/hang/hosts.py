"""On which host each rank ran, where something says so."""

from __future__ import annotations

import json
import re

from crabwrap.core.errors import CrabwrapError
from crabwrap.diagnose.hang.trace import MOST_RANKS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

_HOST = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,252}"
_NCCL = re.compile(
    rf"(?<![\w.-])({_HOST}):\d+:\d+ \[\d+\] NCCL INFO .{{0,80}}?"
    r"comm \S+ rank (\d{1,9}) n[rR]anks (\d{1,9})"
)
_TORCHRUN = re.compile(rf"host +: ({_HOST})\s+rank +: (\d{{1,9}}) \(local_rank")
_MOST_BYTES = 16 * 2**20


def hosts_in_file(path: str) -> dict[int, str]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            hosts = {int(r): h.strip() for r, h in json.loads(file.read(_MOST_BYTES)).items()}
        if all(0 <= rank < MOST_RANKS and re.fullmatch(_HOST, h) for rank, h in hosts.items()):
            return hosts
    except (OSError, ValueError, AttributeError, RecursionError):
        pass
    raise CrabwrapError(f'{path} is ignored. Write it like {{"0": "node1", "1": "node2"}}.')


def hosts_in_logs(texts: Sequence[str], size: int) -> dict[int, str]:
    named: dict[int, set[str]] = {}
    for text in texts:
        # NCCL numbers ranks within a communicator, so only one that spans the job will do.
        pairs = [(host, rank) for host, rank, of in _NCCL.findall(text) if int(of) == size]
        for host, rank in pairs + _TORCHRUN.findall(text):
            named.setdefault(int(rank), set()).add(host)
    # NCCL drops the domain. Any other disagreement leaves the host unknown.
    return {
        rank: max(hosts, key=len)
        for rank, hosts in named.items()
        if len({host.partition(".")[0] for host in hosts}) == 1
    }


def as_pool_names(hosts: Mapping[int, str], size: int, job_host: str) -> dict[int, str]:
    """A retry avoids a host by HTCondor's name for it, which a rank may not know."""
    if len(hosts) == size and len(set(hosts.values())) == 1:  # even under a container's name
        return dict.fromkeys(hosts, job_host)
    short, dot, domain = job_host.partition(".")

    def pool_name(host: str) -> str:
        if host.partition(".")[0].lower() == short.lower():
            return job_host
        return host if "." in host else host + dot + domain

    return {rank: pool_name(host) for rank, host in hosts.items()}
