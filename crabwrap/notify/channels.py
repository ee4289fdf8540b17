"""Sends a notice, by the policy's command or by HTCondor's mail program."""

from __future__ import annotations

import json
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from email.message import EmailMessage

from crabwrap.condor.commands import settings
from crabwrap.condor.dagman import PASSED_TO_SCRIPTS
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.policy import NotifyTable
from crabwrap.core.text import printable, shortened
from crabwrap.notify.notice import Notice

TIMEOUT_S = 30
# What DAGMan passes to a hook. A trial gets no more, so that it shows what will happen.
PASSED_ON = (*PASSED_TO_SCRIPTS, "CONDOR_CONFIG")
_SENDMAIL_PATH = "/bin:/usr/bin:/sbin:/usr/sbin"  # where HTCondor looks


def send(channel: str, notify: NotifyTable, notice: Notice, directory: str) -> None:
    """Raises an error that says why, if it fails. A command runs in `directory`."""
    if channel == "command":
        argv = [os.path.expanduser(notify.command[0]), *notify.command[1:]]
        _run(argv, f"{json.dumps(asdict(notice))}\n".encode(), directory)
    else:
        _run(*_mail(addresses(notify), notice), "/")


def addresses(notify: NotifyTable) -> Sequence[str]:
    """`mail = true` stands for the address that HTCondor would use."""
    if not isinstance(notify.mail, bool):
        return notify.mail
    known, user = settings("_DOMAIN"), pwd.getpwuid(os.getuid()).pw_name
    domain = known.get("EMAIL_DOMAIN") or known.get("UID_DOMAIN")
    return [f"{user}@{domain}" if domain else user]


def _mail(to: Sequence[str], notice: Notice) -> tuple[list[str], bytes]:
    """As HTCondor does it: by SENDMAIL if that exists, else by MAIL."""
    known = settings("MAIL") or {"SENDMAIL": "sendmail", "MAIL": "mail"}
    # A mail reader would decode what follows `=?`.
    subject = "[crabwrap] " + shortened(notice.text.partition("\n")[0], 150).replace("=?", "= ?")
    # To `mail`, a line that starts with `~` is a command. A notice's first starts with a name.
    body = f"{' ' * notice.text.startswith('~')}{notice.text}\n"
    sender = known.get("MAIL_FROM")
    if sendmail := shutil.which(known.get("SENDMAIL", ""), path=_SENDMAIL_PATH):
        message = EmailMessage()
        message["Subject"], message["To"] = subject, ", ".join(to)
        message["Auto-Submitted"] = "auto-generated"
        if sender:
            message["From"] = sender
        message.set_content(body, cte="8bit" if _has_short_lines(body) else "quoted-printable")
        return [sendmail, "-t", "-i"], message.as_bytes()
    if "MAIL" not in known:
        raise CrabwrapError("HTCondor has no mail program here. Use notify.command.")
    return [known["MAIL"], "-s", subject, *(["-r", sender] if sender else []), *to], body.encode()


def _has_short_lines(text: str) -> bool:
    return max(map(len, text.encode().split(b"\n"))) < 998


def _run(argv: Sequence[str], given: bytes, directory: str) -> None:
    """With files and no pipes, so that neither it nor a child that it leaves can block us."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name in PASSED_ON or name.startswith("_CONDOR_")
    }
    name = printable(argv[0])  # its arguments may hold a secret
    try:
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as said:
            stdin.write(given)
            stdin.seek(0)
            child = subprocess.Popen(
                argv,
                cwd=directory,
                env=environment,
                stdin=stdin,
                stdout=said,
                stderr=said,
                start_new_session=True,
            )
            code = _wait(child)
            said.seek(max(said.seek(0, os.SEEK_END) - 2000, 0))
            last = said.read(2000).decode(errors="replace").strip().rpartition("\n")[2]
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or error
        raise CrabwrapError(f"{name} cannot be run: {why}.") from None
    if code is None:
        raise CrabwrapError(f"{name} did not end in {TIMEOUT_S} s, and was killed.")
    if code:
        how = f"exited {code}" if code > 0 else f"was killed by signal {-code}"
        raise CrabwrapError(f"{name} {how}" + (f": {shortened(printable(last))}" if last else "."))


def _wait(child: subprocess.Popen[bytes]) -> int | None:
    try:
        return child.wait(TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return None
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
