import pytest


@pytest.mark.pool
def test_status_names_each_cause_and_its_commands_work_as_pasted(project):
    mended = '[ ! -e "$RECORD/../mended" ] || exit 0\n'
    project.job("bug", mended + "printf '\\033[2J[bold]KeyError: x\\n' >&2; exit 3")
    project.job("crash", mended + "kill -SEGV $$")
    project.job("big", '[ "$MEMORY" -gt 128 ] || eat 180')
    project.job("input", "", "should_transfer_files = YES\ntransfer_input_files = data.txt")
    project.dag("""
        JOB it's bug.sub
        JOB crash crash.sub
        JOB big big.sub
        JOB input input.sub
        JOB merge bug.sub
        PARENT it's big CHILD merge
    """)
    settings = ("limits.memory=128", "max_retries=1", "poll=1s")
    screen = project.submit(*(f"--set={setting}" for setting in settings), code=1).stdout
    for cause in (
        "exit 3: \\x1b[2J[bold]KeyError: x",
        "signal 11",
        "out of memory at 128 MB",
        "data.txt is missing",
    ):
        assert cause in screen
    assert "it's; blocks merge" in screen and len(screen.splitlines()) <= 24

    project.write("mended", "")
    project.write("data.txt", "")
    commands = screen.partition("\nNext\n")[2].splitlines()
    assert len(commands) == 3
    for command in commands:
        project.run("bash", "-c", command)
    project.crabwrap("resubmit", "my.dag", "--wait")
    advised = int(screen.partition("--memory ")[2].partition("MB")[0])
    assert project.runs("big")[-1].memory == advised >= 192
