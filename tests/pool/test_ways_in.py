import pytest
from docs.examples import follow

pytestmark = pytest.mark.pool


def test_the_documented_ways_in_work(project):
    assert follow("ways-in.md", project.path) == 11


@pytest.mark.parametrize(
    "asked, grown",
    [("128", "256"), ("0.125 GB", "256"), ("max({64, 128})", None), ("$(m:128mb)", "256")],
)
def test_a_request_that_hand_wired_hooks_cannot_read_still_grows(project, asked, grown):
    hooks = project.run("which", "crabwrap-pre", "crabwrap-post").stdout.split()
    submit = f"request_memory = {asked}\n+MaxRuntime = 100\ninclude ifexist : state/$(JOB).inc"
    project.job("a", '[ "$N" = 2 ]', submit)
    project.policy('[[rule]]\nname = "more"\nmemory_factor = 2\nruntime_factor = 2')
    options = "--state state --policy policy.toml --node $NODE"
    project.dag(f"""
        JOB A a.sub
        SCRIPT DEFER 4 1 PRE A {hooks[0]} {options}
        SCRIPT DEFER 4 1 POST A {hooks[1]} {options} --job $JOBID --return $RETURN
        RETRY A 1000 UNLESS-EXIT 2
    """)
    project.run("condor_submit_dag", "my.dag")
    assert project.finish("my.dag") == 0
    ad = project.runs("A")[1].ad
    assert (ad["MemoryProvisioned"], ad["MaxRuntime"]) == ("256", "200")
    assert grown in (None, ad["RequestMemory"]) and "AllowedJobDuration" not in ad
