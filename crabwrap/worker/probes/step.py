"""What a step is. Packs are tuples of these."""

from typing import Any, Callable, Mapping, NamedTuple, Optional, Sequence

from .run import QUERY_LIMIT_S, Probing
from .verdict import UNSUPPORTED, Judgement

Fact = Callable[[Probing], Any]


class Step(NamedTuple):
    name: str
    # Words in which {name} stands for a fact, and {item} for one of `each`. A word that is only
    # a list's name becomes that list.
    command: str = ""
    tool: str = ""  # whose judge reads the output
    check: Optional[Callable[[Probing, str], Judgement]] = (
        None  # our own code, in place of a command
    )
    argv: Sequence[str] = ()  # a policy's own command, run as it is written
    env: Mapping[str, str] = {}
    when: Optional[Fact] = None  # the step is left out unless this holds
    each: Optional[Fact] = None  # one process and one verdict for each item, all at once
    load: bool = False  # skipped once the pack has failed; GPUs are sampled while it runs
    limit_s: float = QUERY_LIMIT_S  # a load gets three times the duration on top
    hang: str = UNSUPPORTED  # the verdict at the time limit: a slow test proves nothing
    setup: Optional[Callable[[], None]] = None  # runs in the child
    begin: str = ""  # starts a self-test; `command` then repeats while that is in progress
    gpu_key: str = ""  # the field of a GPU's status that holds this tool's name for it


class Pack(NamedTuple):
    steps: Sequence[Step]
    evidence: Sequence[str] = ()  # commands whose output is kept and never judged
    vendor: str = ""  # whose GPUs it tests
    sampler: str = ""  # a command that prints readings until it is ended
