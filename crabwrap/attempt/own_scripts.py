"""Runs a node's own PRE and POST as DAGMan would have."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from crabwrap.attempt.context import Context
    from crabwrap.condor.job import Job
    from crabwrap.store.plan import OwnScript

# DAGMan's values for these are of our scripts, or not to be had in PRE, so we work them out.
OUR_MACROS = ("$NODE", "$JOB", "$MAX_RETRIES", "$PRE_SCRIPT_RETURN")
POST_MACROS = (
    "$RETURN", "$JOBID", "$CLUSTERID", "$JOB_COUNT", "$EXIT_CODES", "$EXIT_CODE_COUNTS",
    "$EXIT_CODE_LIST", "$JOB_ABORT_COUNT", "$SUCCESS",
)  # fmt: skip
_IGNORED_BY_PYTHON = (13, 25)  # SIGPIPE and SIGXFSZ


def run_script(context: Context, script: OwnScript, known: Mapping[str, str]) -> int:
    """Its exit code, or minus the signal that killed it. DAGMan's own values beat `known`."""
    values = {
        "$NODE": context.dag_node,
        "$JOB": context.dag_node,
        "$MAX_RETRIES": str(context.spec.retries or 0),
        "$PRE_SCRIPT_RETURN": "0" if context.spec.pre else "-1",
        **known,
        **context.macros,
    }
    argv = [values.get(word.upper(), word) for word in script.command]
    here = os.getcwd()
    try:
        os.chdir(context.directory)
        child = os.posix_spawn(argv[0], argv, os.environ, setsigdef=_IGNORED_BY_PYTHON)
    except (FileNotFoundError, NotADirectoryError, PermissionError, ValueError) as error:
        return _cannot_run(context, argv[0], error)
    except OSError as error:
        if error.errno != 8:  # anything but "Exec format error" is our trouble, not the script's
            raise
        return _cannot_run(context, argv[0], error)
    finally:
        os.chdir(here)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def name_of(context: Context, script: OwnScript) -> str:
    """For a person. The script of `/bin/sh check.sh` is the second word."""
    name, program = " ".join(script.command[:2]), os.path.join(context.directory, script.command[0])
    name += " ..." * (len(script.command) > 2)
    if os.access(program, os.X_OK):
        return name
    return f"{name} ({'not executable' if os.path.exists(program) else 'no such file'})"


def _cannot_run(context: Context, program: str, error: Exception) -> int:
    context.folder.log(f"{context.node}: its own script {program} cannot be run: {error}")
    return 1


def post_macros(jobs: Sequence[Job], returned: int) -> dict[str, str]:
    ended = sorted((job for job in jobs if job.status == "ended"), key=lambda job: job.proc)
    codes = [job.exit_code if job.exit_code is not None else -(job.signal or 0) for job in ended]
    distinct = sorted(set(codes))
    cluster = jobs[0].cluster if jobs else -1
    values = (
        returned,
        f"{cluster}.{max((job.proc for job in jobs), default=-1)}",
        cluster,
        len(jobs),
        ",".join(map(str, distinct)),
        ",".join(f"{code}:{codes.count(code)}" for code in distinct),
        ",".join(map(str, codes)),
        len(jobs) - len(ended),
        returned == 0,
    )
    return dict(zip(POST_MACROS, map(str, values)))
