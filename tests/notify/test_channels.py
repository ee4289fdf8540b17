import json
import os
from email import message_from_bytes, policy

import pytest
from invoke import invoke
from told import COMMAND, MAIL_PROGRAM, TO_A_FILE, mails, notices

from crabwrap import CrabwrapError, load_policy
from crabwrap.core.notices import Concern
from crabwrap.notify import channels
from crabwrap.notify.notice import notice_of, trial_notice

ODD = "~!x\nBcc: you@example.org\r\n~!rm é\x1b[2J\udcff =?utf-8?q?a=0AX:b?= $(id) `id`"


@pytest.fixture(autouse=True)
def here(project, monkeypatch):
    """With no condor_config_val but the test's own, and so no real mail program."""
    monkeypatch.chdir(project.path)
    monkeypatch.setenv("PATH", str(project.path))


def configured(project, **values):
    project.script("condor_config_val", "\n".join(f"echo '{k} = {v}'" for k, v in values.items()))


def notify(**table):
    return load_policy({"notify": table}).notify


def odd_notice():
    concern = Concern(event="failed", key="", dag="", text=ODD, nodes={ODD: 0}, cures=[ODD])
    return notice_of("failed", f"/work/{ODD}", [concern])


def test_a_command_gets_one_line_of_json_and_its_arguments_as_written(project):
    script = '/bin/cat >>told.jsonl; printf %s "$0" >argument'
    command = ["/bin/sh", "-c", script, " $HOME; * "]
    channels.send("command", notify(command=command), odd_notice(), str(project.path))
    (got,) = notices(project)
    assert list(got) == ["event", "dag", "nodes", "count", "text"] and got["nodes"] == [ODD]
    assert got["text"].replace("\n", "").isprintable()
    assert (project.path / "argument").read_text() == " $HOME; * "


def test_names_stay_text_for_mail(project):
    configured(project, MAIL=project.script("mail.sh", MAIL_PROGRAM), SENDMAIL="no-such-program")
    channels.send("mail", notify(mail="a@example.org, b"), odd_notice(), "/")
    ((arguments, body),) = mails(project)
    assert arguments[0] == "-s" and arguments[2:] == ["a@example.org", "b"]
    assert arguments[1].isprintable() and "=?" not in arguments[1]
    assert not [line for line in body.split("\n") if line.startswith(("~", "Bcc"))]


def test_names_stay_text_for_sendmail_which_htcondor_prefers(project):
    program = project.script("mail.sh", MAIL_PROGRAM)
    configured(project, SENDMAIL=program, MAIL="/bin/false", UID_DOMAIN="example.org")
    channels.send("mail", notify(mail=True), odd_notice(), "/")
    ((arguments, text),) = mails(project)
    message = message_from_bytes(text.encode(), policy=policy.default)
    assert arguments == ["-t", "-i"] and message["To"].endswith("@example.org")
    assert "Bcc" not in message and "X" not in message and "rm é" in message["Subject"]
    assert message.get_content().strip() == odd_notice().text


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("echo one; echo 'no route' >&2; exit 6", "exited 6: no route"),
        ("kill -9 $$", "killed by signal 9"),
        ("trap '' TERM; /bin/sleep 600", "did not end in 1 s"),
        (None, "cannot be run: No such file"),
    ],
)
def test_a_failure_says_why_and_keeps_the_arguments_secret(project, monkeypatch, body, said):
    monkeypatch.setattr(channels, "TIMEOUT_S", 1 if "sleep" in str(body) else 60)
    if body:
        project.script("tell", body)
    with pytest.raises(CrabwrapError, match=said) as error:
        channels.send("command", notify(command=["./tell", "secret"]), trial_notice(""), ".")
    assert "secret" not in str(error.value)


def test_a_trial_goes_by_each_channel_with_no_more_than_a_dag_would_have(project, monkeypatch):
    monkeypatch.setenv("TOKEN", "x")
    configured(project, MAIL="/bin/false")
    command = [*COMMAND[:2], f'[ -z "$TOKEN" ] && {COMMAND[2]}']
    done = invoke(["notify", f"--set=notify.command={json.dumps(command)}", "--set=notify.mail=me"])
    assert done.exit_code == 1 and "by mail: /bin/false exited 1" in done.stderr
    assert [each["event"] for each in notices(project)] == ["trial"]
    assert invoke(["notify", *TO_A_FILE]).exit_code == 0


def test_a_trial_with_no_channel_says_where_to_put_one():
    done = invoke(["notify"])
    assert done.exit_code == 2 and f"{os.environ['XDG_CONFIG_HOME']}/crabwrap" in done.stderr


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ({"command": "curl -d @- URL"}, "A list of a program and its arguments"),
        ({"mail": "-oQ/tmp"}, "Give bare addresses"),
        ({"mail": ["me", "|cat"]}, "Give bare addresses"),
        ({"mail": "Me <me@example.org>"}, "Give bare addresses"),
        ({"mail": 1}, "true for your own"),
        ({"on": ["parkd"]}, "Did you mean parked"),
        ({"every": "often"}, "notify.every"),
    ],
)
def test_a_mistake_in_the_table_names_its_cure(table, said):
    with pytest.raises(CrabwrapError, match=said):
        notify(**table)


def test_a_user_can_turn_the_sites_channels_off():
    assert not notify(command=[], mail=False).channels and not notify(mail=" ").channels
