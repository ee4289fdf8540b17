"""A DAG starts a hook twice for each attempt and once for each poll, so every import costs.

Before you add to these lists, run `scripts/bench hooks`.
"""

import subprocess
import sys

import pytest
from offline import Offline

# What json and re bring along differs between Pythons, so it is measured and not listed.
LIBRARY = (
    "__future__ collections.abc contextlib fcntl functools json math os re stat struct time zlib"
)
ALWAYS = """
    hooks.main hooks.summon hooks.trouble attempt.context attempt.runs loading.cache
    store.counted store.files store.folder store.halt store.node store.pack store.plan store.run
    condor.classads condor.dagman condor.events condor.job condor.notes
    core.causes core.decision core.effects core.errors core.evidence core.history core.node
    core.ladders core.outcome core.policy core.record core.text core.units
"""
DEFERRING = f"{ALWAYS} attempt.prepare"
POLLING = f"{DEFERRING} store.checked store.bulletin store.waiting core.placement"
STARTING = f"""
    {DEFERRING} attempt.submit_text condor.additions condor.dagfile condor.raises condor.requests
    condor.submit store.checked store.bulletin attempt.kinds core.kinds core.placement
    attempt.meeting attempt.needs store.experience
"""
SETTLING = f"""
    {ALWAYS} attempt.gather attempt.jobs attempt.learning attempt.own_scripts attempt.post
    attempt.pushing attempt.settle attempt.traces condor.barring condor.requests condor.outcomes
    store.checked store.learned store.bulletin store.pushed store.rows core.decide core.wording
    core.placement core.learn.observation core.learn.breaker core.learn.door core.learn.hopeless
    core.learn.knowledge core.learn.quarantine core.learn.sizing core.learn.experience
    attempt.meeting attempt.sharing condor.sizes store.experience
"""
POLICY = {"extends": "default", "rule": [{"name": "later", "exit_codes": [9], "delay": "1h"}]}


def modules_after(script, dag):
    done = subprocess.run(
        [sys.executable, "-c", f"{script}\nimport sys; print(*sys.modules)"],
        cwd=dag.path,
        env={**dag.env, "PATH": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


def beyond(allowed, dag, hook, *arguments, code):
    """The modules that the hook imports though it may not."""
    argv = dag.argv(hook, "A", *arguments)[1:]
    call = (
        f"from crabwrap.hooks.main import run_hook; assert run_hook({hook!r}, {argv})[0] == {code}"
    )
    ours = {f"crabwrap.{name}" for name in allowed.split()}
    ours |= {name.rsplit(".", n)[0] for name in ours for n in (1, 2)}
    library = modules_after(f"import {LIBRARY.replace(' ', ', ')}", dag)
    return modules_after(call, dag) - ours - library


@pytest.fixture
def dag(tmp_path):
    made = Offline(tmp_path, "JOB A a.sub\nJOB First a.sub\n", POLICY)
    assert made.attempt(0, "First") == 0  # a run's first hook does more
    return made


def test_a_first_attempt(dag):
    assert not beyond(STARTING, dag, "pre", code=0)


@pytest.mark.parametrize("code", [0, 1])
def test_a_post(dag, code):
    assert dag.pre() == 0
    assert not beyond(SETTLING, dag, "post", dag.run_job(code), code, code=code)


def test_a_poll(dag):
    assert dag.attempt(9) == 1
    assert not beyond(POLLING, dag, "pre", code=4)
