"""Which jobs take the runner, and what HTCondor makes of the lines that put it there."""

import htcondor2
import pytest

from crabwrap import CrabwrapError
from crabwrap.attempt.runner.lines import obstacle, submit_lines
from crabwrap.condor.submit import Description


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("universe = Local\nexecutable = a", "local universe"),
        ("universe = parallel\nexecutable = a", "parallel universe"),
        ("universe = docker\ndocker_image = x", "no executable"),
        ("executable = $ENV(HOME)/a", "not a plain path"),
        ("executable = a,b", "not a plain path"),
        ("exe = a\nexecutable = $(exe)\nqueue exe in (b /c)", "not a plain path"),
        ("executable = a\ncontainer_image = x.sif", "should_transfer_files"),
        ("executable = /a\ncontainer_image = x\nshould_transfer_files = YES", "container's own"),
        ("executable = a\noutput_destination = osdf:///x", "output_destination"),
        ('executable = a\n+TransferOutput = ""', "+TransferOutput"),
    ],
)
def test_a_job_that_cannot_take_the_runner_is_told_why(text, why):
    assert why in obstacle(Description(text))


def expanded(node, text, key, **item):
    """As HTCondor's own parser has it, for the job whose queue item is `item`."""
    job = node.job(text)
    assert obstacle(job.description) is None
    lines = [job.description.head, *submit_lines(job), *(f"{k} = {v}" for k, v in item.items())]
    return htcondor2.Submit("\n".join(lines)).expand(key)


def test_macros_that_name_the_executable_keep_their_meaning(node):
    text = "executable = bin/fit.sh\nstem = $Fn(executable)\noutput = $(stem).out\nqueue"
    assert expanded(node, text, "output") == "fit.out"
    text = "executable = fit\ntransfer_input_files = $(executable).cfg\nqueue 2 in (a b)"
    assert expanded(node, text, "transfer_input_files") == f"fit.cfg, {node.folder}/fit"


def test_a_macro_that_queue_sets_is_left_for_each_job(node):
    text = (
        "n = 0\nexecutable = fit$(n)\ntransfer_input_files = $(data:none)\nqueue n, data from list"
    )
    files = expanded(node, text, "transfer_input_files", n=3, data="x.root")
    assert files == f"x.root, {node.folder}/fit3"


def test_an_executable_from_a_macro_may_be_absolute(node):
    text = "exe = /opt/fit\nexecutable = $(exe)\nqueue data in (a b)"
    assert expanded(node, text, "MY.CrabwrapPayload") == '"/opt/fit"'


def test_a_folder_that_htcondor_cannot_name_is_refused(node):
    node.state = node.root / "a,b"
    with pytest.raises(CrabwrapError, match="a,b.*Rename the folder"):
        submit_lines(node.job())


def test_only_recent_evidence_is_kept(node):
    job = node.job()
    for number in range(8):
        for proc in range(2):
            (node.state / f"work/A/attempt.t{number}.1.{proc}").mkdir(parents=True)
    submit_lines(job)
    assert len(list(node.state.glob("work/A/attempt.*"))) == 5 * 2
