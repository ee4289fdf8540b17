import os
import sys
from contextlib import ExitStack
from itertools import count
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, settings
from pool.harness import Project, another_pool

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
HOMES, NUMBERS = TemporaryDirectory(prefix="crabwrap-homes-"), count()
REAL_HOME = os.path.expanduser("~")
PIP_CONFIG = os.path.join(os.environ.get("XDG_CONFIG_HOME", f"{REAL_HOME}/.config"), "pip/pip.conf")
if os.path.exists(PIP_CONFIG):  # pip keeps its own files
    os.environ.setdefault("PIP_CONFIG_FILE", PIP_CONFIG)
os.environ.setdefault("XDG_CACHE_HOME", f"{REAL_HOME}/.cache")


def pytest_collection_modifyitems(items):
    """Tests that mostly wait go first, so that those that compute fill the time."""
    long = [item for item in items if item.get_closest_marker("minutes")]
    items[:] = [item for item in items if item not in long]
    items.sort(key=lambda item: not item.get_closest_marker("pool"))
    for n, item in enumerate(long):
        items.insert(2 * n, item)  # a worker takes two at first


def pytest_runtest_setup(item):
    # Only scripts/pool sets this, so no test can reach a person's real schedd.
    if item.get_closest_marker("pool") and "CRABWRAP_POOL" not in os.environ:
        pytest.skip("needs the private pool: run scripts/test")
    # Each test has an experience and a policy of its own. A hook may see only HOME.
    home = f"{HOMES.name}/{next(NUMBERS)}"
    os.environ["XDG_STATE_HOME"] = f"{home}/.local/state"
    os.environ["XDG_CONFIG_HOME"] = f"{home}/.config"
    os.environ["HOME"] = home if item.get_closest_marker("pool") else REAL_HOME


@pytest.fixture
def project(tmp_path, request):
    """A folder for one DAG. Its jobs are removed afterwards."""
    made = Project(tmp_path)
    yield made
    if request.node.get_closest_marker("pool"):
        made.remove_jobs()


@pytest.fixture
def own_pool(project):
    """Call it with lines of configuration, to move the project to a pool of its own."""
    with ExitStack() as stack:
        yield lambda config: stack.enter_context(another_pool(project, config))
