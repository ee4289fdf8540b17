"""What the runner is asked to do. Sizes are in MB, and times in seconds."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Mapping, Optional, Sequence

ENDED = 124  # the job's exit code when the runner ended the payload or kept it from starting
BROKEN = 125  # the runner could not set the job up
CRAB_CODES = {"memory": 50660, "disk": 50662, "runtime": 50664}


class Settings:
    attempt = ""
    grace = 30.0
    margin = 0.05
    silence: "Optional[float]" = None

    memory_limit: "Optional[float]" = None
    disk_limit: "Optional[float]" = None
    time_limit: "Optional[float]" = None
    time_spent = 0.0  # of the time limit, before the runner started
    # How memory is charged: to this cgroup, as the plain sum of resident sizes, or else by share.
    cgroup: "Optional[str]" = None
    sum_resident = False
    scratch: "Optional[str]" = None  # the folder whose size is the job's disk use

    checkpoints: "Optional[str]" = None
    local_checkpoints: "Optional[str]" = None
    keep = 2

    probes: "Sequence[str]" = ()
    probes_after_failure: "Sequence[str]" = ()
    probe_options: "Mapping[str, Any]" = {}
    slot: "Optional[Mapping[str, Any]]" = None  # None outside a job

    own_report: "Optional[str]" = None
    record_collectives = True
    success_code = 0
    restart_code: "Optional[int]" = None  # HTCondor's checkpoint_exit_code
    ignore_sigpipe = False
    host: "Optional[str]" = None
    site: "Optional[str]" = None

    def __init__(self, **values: "Any") -> None:
        for name, value in values.items():
            getattr(self, name)  # a name that is no setting is a bug
            setattr(self, name, value)

    @property
    def ended_code(self) -> int:
        """Never one that HTCondor would take for a success, or for a request to start again."""
        return max({ENDED, ENDED - 1, ENDED - 2} - {self.success_code, self.restart_code or 0})
