"""A few files that each use the next twice are refused without reading every use."""

import pytest

from crabwrap.condor import dag
from crabwrap.core.errors import CrabwrapError

TWICE = [
    "SPLICE a {0}\nSPLICE b {0}\n",
    "INCLUDE {0}\ninclude {0}\n",
    "INCLUDE {0}\nSPLICE b {0} DIR .\n",
]


def read(path, twice, files):
    for number in range(files - 1):
        (path / f"{number}.dag").write_text(twice.format(f"{number + 1}.dag"))
    (path / f"{files - 1}.dag").write_text("")
    return dag.read_dag(str(path / "0.dag"), str(path))


@pytest.mark.parametrize("twice", TWICE)
def test_41_files_are_refused_after_few_reads(tmp_path, monkeypatch, twice):
    reads, read_source = [], dag.read_source
    monkeypatch.setattr(dag, "read_source", lambda *how: reads.append(how) or read_source(*how))
    with pytest.raises(CrabwrapError, match="can be 50 deep, and 100,000 in all"):
        read(tmp_path, twice, 41)
    assert len(reads) < 1000


@pytest.mark.parametrize("twice", TWICE)
@pytest.mark.parametrize("most", [100, 120, 126])
def test_the_count_refuses_in_the_readers_own_words(tmp_path, monkeypatch, twice, most):
    monkeypatch.setattr(dag, "MOST_FILES", most)
    said = []
    for repeats in (1, 10**6):
        monkeypatch.setattr(dag, "_REPEATS_BEFORE_COUNT", repeats)
        with pytest.raises(CrabwrapError) as refusal:
            read(tmp_path, twice, 7)
        said.append(str(refusal.value))
    assert said[0] == said[1]


@pytest.mark.parametrize("twice", TWICE)
def test_exactly_the_limit_is_allowed(tmp_path, monkeypatch, twice):
    monkeypatch.setattr(dag, "MOST_FILES", 1023)
    assert len(read(tmp_path, twice, 10).top.uses) == 2
