"""`crabwrap-pre` and `crabwrap-post`. To DAGMan a traceback means "retry", so none escapes."""

from __future__ import annotations

import os
import sys

from crabwrap import __version__
from crabwrap.attempt.context import Context
from crabwrap.attempt.runs import copy_that_calls, current_run
from crabwrap.condor import dagman
from crabwrap.core.decision import DEFER, FAIL, GO_ON
from crabwrap.hooks import trouble
from crabwrap.hooks.summon import summon_watcher
from crabwrap.loading.cache import policy_in_force
from crabwrap.store.folder import Folder
from crabwrap.store.halt import pass_on_halt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import NoReturn

_REQUIRED = {"pre": ("state", "node"), "post": ("state", "node", "job", "return")}
_OPTIONAL = ("policy", "submit", "log", "plan")
_FOR_THE_GATE = 64  # by which gate.sh tells our answers from those of a Python that cannot start
_USAGE = {
    "pre": "--state DIR [--policy P] --node $NODE [--submit FILE] [--log FILE]",
    "post": "--state DIR [--policy P] --node $NODE --job $JOBID --return $RETURN [--log FILE]",
}


def main(hook: str) -> NoReturn:
    is_gated = sys.argv[1:2] == ["--gated"]
    code, message = run_hook(hook, sys.argv[1 + is_gated :])
    if message:
        try:
            os.write(2 if code else 1, os.fsencode(f"crabwrap-{hook}: {message}\n"))
        except OSError:
            pass
    # The interpreter's own tidying up would cost a tenth of the hook.
    os._exit(code + _FOR_THE_GATE * is_gated)


def run_hook(hook: str, arguments: Sequence[str]) -> tuple[int, str | None]:
    """The exit code, and anything to say."""
    usage = f"usage: crabwrap-{hook} {_USAGE[hook]}"
    if arguments and arguments[0] in ("--version", "--help", "-h"):
        return GO_ON, __version__ if arguments[0] == "--version" else usage
    try:
        options, macros = _parse(hook, arguments)
        cluster, _, proc = options.get("job", "0").partition(".")
        numbers = int(cluster), int(proc.partition(".")[0] or 0), int(options.get("return", 0))
    except ValueError as error:
        return FAIL, f"{error}\n{usage}"

    folder, node, policy = Folder(_state_path(options)), options["node"], None
    try:
        caller = dagman.caller()
        copy = "plan" in options and copy_that_calls(folder, caller)
        if copy:
            said = f"{node} fails: its DAG was wrapped in another folder."
            said += " Start it with crabwrap submit, and add `-- -force` to start over."
            (Folder(copy) if os.path.isdir(copy) else folder).log(said)
            return FAIL, said
        folder.create()
        policy, _ = policy_in_force(folder, _origin(options.get("policy")))
        context = Context.of(folder, policy, current_run(folder, policy, caller), node)
        context.plan, context.submit, context.macros = (
            options.get("plan"),
            options.get("submit"),
            macros,
        )
        if "log" in options:
            context.run.log = os.path.abspath(options["log"])
        is_halted = context.plan and pass_on_halt(folder, context.run)
        answer = None
        if hook == "pre" and is_halted:
            code = DEFER
        elif hook == "pre":
            from crabwrap.attempt.prepare import prepare

            answer = prepare(context)
            code = answer.exit_code
        else:
            from crabwrap.attempt.jobs import Told
            from crabwrap.attempt.post import post

            code = post(context, Told(cluster=numbers[0], proc=numbers[1], returned=numbers[2]))
    except BaseException as error:
        try:
            return trouble.in_trouble(folder, node, policy, error)
        except BaseException:
            return DEFER, repr(error)
    trouble.clear(folder, node)
    summon_watcher(context, answer)
    return code, None


def _origin(policy: str | None) -> str | None:
    """Nodes have different directories, and the cache should know one name for one file."""
    return os.path.abspath(os.path.expanduser(policy)) if policy and "." in policy else policy


def _parse(hook: str, arguments: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
    options, macros, words = {}, {}, iter(arguments)
    for word in words:
        name, equals, value = word.removeprefix("--").partition("=")
        if not word.startswith("--") or name not in (*_REQUIRED[hook], *_OPTIONAL, "macro"):
            raise ValueError(f"{word} is not an option.")
        value = value if equals else next(words, "")
        if name == "macro":
            macros[f"${value}"] = next(words, "")
        else:
            options[name] = value
    for name in _REQUIRED[hook]:
        if not options.get(name):
            raise ValueError(f"--{name} is missing.")
    return options, macros


def _state_path(options: dict[str, str]) -> str:
    """`wrap` percent-encodes the path, since DAGMan splits arguments on spaces."""
    if "plan" not in options or "%" not in options["state"]:
        return options["state"]
    first, *escaped = os.fsencode(options["state"]).split(b"%")
    return os.fsdecode(
        first + b"".join(bytes.fromhex(part[:2].decode()) + part[2:] for part in escaped)
    )
