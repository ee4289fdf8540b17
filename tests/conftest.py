import os
import sys

import pytest
from hypothesis import HealthCheck, settings
from pool.harness import Project

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])


def pytest_runtest_setup(item):
    # Only scripts/pool sets this, so no test can reach a person's real schedd.
    if item.get_closest_marker("pool") and "CRABWRAP_POOL" not in os.environ:
        pytest.skip("needs the private pool: run scripts/test")


@pytest.fixture
def project(tmp_path, request):
    """A folder for one DAG. Its jobs are removed afterwards."""
    made = Project(tmp_path)
    yield made
    if request.node.get_closest_marker("pool"):
        made.remove_jobs()
