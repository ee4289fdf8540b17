import re

import pytest
from docs.examples import DOCS, follow

pytestmark = pytest.mark.pool

PAGE = (DOCS / "ways-in.md").read_text(encoding="utf-8")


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


def test_the_example_of_own_hooks_gives_up_when_it_cannot_work(project):
    (example,) = re.findall(r"(?s)`hooks.py`:\n\n```python\n(.*?)```", PAGE)
    (dag,) = re.findall(r"(?s)`own.dag`:\n\n```text\n(.*?)```", PAGE)
    project.write("hooks.py", example.replace('"default"', '{"limits": {"trouble": "2s"}}'))
    project.dag(dag.replace("DEFER 4 10", "DEFER 4 1"))
    (project.path / "own-state/nodes/.B.json.new").mkdir(parents=True)  # B's state cannot be saved
    project.run("condor_submit_dag", "my.dag")
    assert project.finish("my.dag") == 1
    assert "B waits" in project.hooks_log() and "B fails" in project.hooks_log()


def test_a_hand_wired_node_can_be_named_learned(project):
    hooks = project.run("which", "crabwrap-pre", "crabwrap-post").stdout.split()
    project.job("a", '[ "$N" = 2 ]', "include ifexist : state/$(JOB).inc")
    project.dag(f"""
        JOB learned a.sub
        JOB B a.sub
        SCRIPT DEFER 4 1 PRE ALL_NODES {hooks[0]} --state state --node $NODE
        SCRIPT DEFER 4 1 POST ALL_NODES {hooks[1]} --state state --node $NODE --job $JOBID --return $RETURN
        RETRY ALL_NODES 1000 UNLESS-EXIT 2
    """)  # noqa: E501
    project.run("condor_submit_dag", "my.dag")
    assert project.finish("my.dag") == 0
    assert len({ran.ad["CrabwrapAttempt"] for ran in project.runs()}) == 4
    assert not (project.path / "state/damaged").exists()
