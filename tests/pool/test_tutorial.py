import pytest
from docs.examples import follow


@pytest.mark.pool
def test_the_tutorial_works_as_written(project):
    assert follow("tutorial.md", project.path) >= 10
    assert (project.path / "merge.err").exists()
