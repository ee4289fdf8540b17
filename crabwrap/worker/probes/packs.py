"""The built-in packs, as data."""

from typing import Dict

from . import checks, host
from .run import Run
from .step import Fact, Pack, Step
from .verdict import FAILED


def _thorough(run: Run) -> bool:
    return run.thorough


FACTS: Dict[str, Fact] = {
    "duration": lambda run: run.duration_s,
}

PACKS = {
    "scratch": Pack(
        (
            Step("space", check=checks.space, each=host.scratch, hang=FAILED),
            Step("read-back", check=checks.read_back, each=host.scratch, limit_s=300, hang=FAILED),
        )
    ),
    "paths": Pack((Step("path", check=checks.required_path, each=host.paths, hang=FAILED),)),
}
