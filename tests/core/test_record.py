"""The small dataclass under every value of the core."""

from __future__ import annotations

import pytest

from crabwrap import Outcome
from crabwrap.core.record import Record
from crabwrap.testing import exited


@pytest.fixture
def job():
    """A record class with inherited fields."""

    class Named(Record):
        name: str
        tags: list[str] = []

    class Job(Named):
        cpus: int = 1
        host: str | None = None
        notes: dict[str, int] = {}

    return Job


def test_fields_are_inherited_and_have_their_defaults(job):
    made = job(name="a")
    assert list(job.FIELDS) == ["name", "tags", "cpus", "host", "notes"]
    assert (made.name, made.tags, made.cpus, made.host, made.notes) == ("a", [], 1, None, {})


def test_a_default_can_be_read_from_the_class_without_being_shared(job):
    assert job.cpus == 1 and not isinstance(job.notes, dict)


def test_an_unknown_field_is_refused(job):
    with pytest.raises(TypeError, match="^Job has no field gpus, size$"):
        job(name="a", size=1, gpus=2)
    assert job(name="a", tags=[], cpus=2, host="h", notes={}).cpus == 2


def test_a_default_dict_is_each_outcomes_own():
    first, earlier = exited(1), exited(1)
    copy = first.replace()
    first.findings["x"] = 1
    assert first.findings == {"x": 1}
    assert earlier.findings == copy.findings == exited(1).findings == first.learned == {}
    assert Outcome(node="A").findings == {}


def test_a_copy_shares_no_list_or_dict_with_its_original(job):
    original = job(name="a", notes={"x": 1})
    original.tags.append("t")
    copy = original.replace(cpus=2)
    copy.tags.append("u")
    copy.notes["y"] = 2
    assert original == job(name="a", tags=["t"], notes={"x": 1})
    assert copy == job(name="a", tags=["t", "u"], notes={"x": 1, "y": 2}, cpus=2)
    assert job(name="b").tags == []


def test_json_has_the_fields_with_a_value_and_reading_a_default_adds_none(job):
    made = job(name="", cpus=0, host=None)
    assert made.notes == {} and made.tags == []
    assert made.to_json() == {"name": "", "cpus": 0}
    made.notes["x"] = 1
    assert made.to_json() == {"name": "", "cpus": 0, "notes": {"x": 1}}


def test_a_later_releases_fields_survive_a_round_trip(job):
    stored = {"name": "a", "gpus": 2}
    assert job.restore(stored).replace(cpus=4).to_json() == {"name": "a", "gpus": 2, "cpus": 4}
    assert stored == {"name": "a", "gpus": 2}


def test_records_are_equal_by_their_values_however_those_were_given(job):
    assert job(name="a") == job(name="a", cpus=1, tags=())
    assert job(name="a", tags=("t",)) == job(name="a", tags=["t"])
    assert job(name="a") != job(name="a", cpus=2)
    assert job(name="a") != job()
    assert job(name="a") != {"name": "a"}


def test_a_record_prints_as_it_would_be_written(job):
    assert repr(job(name="a", cpus=2, host=None)) == "Job(name='a', cpus=2)"
