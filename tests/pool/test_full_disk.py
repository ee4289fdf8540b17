"""The state folder on a real disk of 1 MB.

Without root, a mount is only seen inside its namespace. So the test runs itself again in one,
with a pool of its own.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

POOL = Path(__file__).parents[2] / "scripts/pool"
NAMESPACE = ["unshare", "--map-root-user", "--mount"]
INSIDE = """
    mkdir "$SMALL_DISK" && mount -t tmpfs -o size=1m none "$SMALL_DISK" || exit
    "$1" start "$2/pool" || exit
    "$1" run "$2/pool" "$3" -m pytest -q -p no:cacheprovider --basetemp "$2/tmp" "$4"
    code=$?
    "$1" stop "$2/pool"
    exit $code
"""


def run_inside():
    if subprocess.run([*NAMESPACE, "true"]).returncode:
        pytest.skip("this host allows no user namespaces")
    with tempfile.TemporaryDirectory() as folder:
        argv = [*NAMESPACE, "sh", "-c", INSIDE, "sh", POOL, folder, sys.executable, __file__]
        env = {**os.environ, "SMALL_DISK": f"{folder}/disk"}
        done = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout + done.stderr


@pytest.mark.pool
def test_a_full_disk_reruns_nothing_and_the_dag_goes_on(project):
    if "SMALL_DISK" not in os.environ:
        run_inside()
        return
    project.job("a", 'await go; [ "$NODE" != Flaky ] || [ "$N" = 2 ]')
    project.dag("JOB Good a.sub\nJOB Flaky a.sub\nJOB Next a.sub\nPARENT Good CHILD Next")
    state = project.path / "my.dag.crabwrap"
    state.symlink_to(os.environ["SMALL_DISK"])
    project.start("--set", "poll=1s")
    project.until(lambda: len(project.runs()) == 2)
    with pytest.raises(OSError, match="No space"):
        (state / "ballast").write_bytes(bytes(2 * 1024**2))
    project.write("go", "")
    out = project.path / "my.crab.dag.dagman.out"
    project.until(lambda: out.read_text().count("Running POST script of Node") >= 8)
    status = project.status()
    assert len(project.runs()) == 2 and not status["counts"]["succeeded"]
    assert "cannot finish" in status["warnings"][0]

    (state / "ballast").unlink()
    assert project.finish() == 0
    assert [len(project.runs(node)) for node in ("Good", "Flaky", "Next")] == [1, 2, 1]
    assert not project.status()["warnings"]
