"""Sizes and times, as people type them and as they read them."""

import pytest

from crabwrap.core.units import megabytes, round_up, seconds, show_amount, show_size, show_time


def refusal(read, *typed):
    with pytest.raises(ValueError) as caught:
        read(*typed)
    return str(caught.value)


def test_sizes_as_people_type_them():
    same = ("2GB", "2 gb", "2048", 2048, 2048.0, "2.0 GiB", " 2g ", "2048M", "2097152kB", "2.GB")
    assert {repr(megabytes(typed)) for typed in same} == {"2048"}
    assert [megabytes(typed) for typed in ("1TB", ".5GB", "512K", "0")] == [1024**2, 512, 0.5, 0]


def test_a_bare_size_has_the_callers_unit_or_is_refused():
    assert megabytes("2048", bare=1 / 1024) == megabytes("2048.0", bare=1 / 1024) == 2
    assert megabytes("2MB", bare=None) == 2
    assert refusal(megabytes, 200, None) == "200 needs a unit. Write it like 200MB or 200GB."


@pytest.mark.parametrize("typed", ["", "GB", "-1", "2 PB", "2,5GB", "1e3", "²", "2GB 1MB", True])
def test_what_is_no_size(typed):
    assert refusal(megabytes, typed) == f"{typed!r} is not a size. Write it like 500MB or 2GB."


def test_times_as_people_type_them():
    same = ("1h30m", "90 min", "5400", 5400, "1.5H", " 1 hour 30 minutes ", "89m60s")
    assert {repr(seconds(typed)) for typed in same} == {"5400"}
    assert [seconds(typed) for typed in ("0.5", "2d", "1w")] == [0.5, 172800, 604800]


@pytest.mark.parametrize("typed", ["", "h", "-5m", "1h30", "5 years", "1h 2y", "1:30", None])
def test_what_is_no_time(typed):
    said = f"{typed!r} is not a time. Write it like 90s, 15m, 1h30m or 7d."
    assert refusal(seconds, typed) == said


def test_nothing_is_larger_than_htcondor_can_count():
    assert megabytes(2**31 - 1) == seconds(2**31 - 1) == 2**31 - 1
    for read, typed in [
        (megabytes, 2**31),
        (megabytes, "2048TB"),
        (seconds, 2**31),
        (seconds, "9999w"),
    ]:
        said = f"{typed!r} is more than HTCondor can count. Give a smaller value."
        assert refusal(read, typed) == said


def test_rounding_up_ignores_a_floats_noise():
    assert [round_up(n) for n in (100 * 1.1, 2600.001, 0.2, 0, 7)] == [110, 2601, 1, 0, 7]


def test_sizes_are_shown_in_their_largest_unit():
    shown = [show_size(mb) for mb in (0, 0.26, 1023, 1024, 2600, 1024**2)]
    assert shown == ["0 MB", "0.3 MB", "1023 MB", "1 GB", "2.5 GB", "1 TB"]


def test_times_are_shown_in_their_two_largest_units():
    shown = [show_time(s) for s in (0, 1.26, 59, 60, 60.4, 61, 3600, 5415, 86400, 90061)]
    assert shown == ["0s", "1.3s", "59s", "1m", "1m", "1m1s", "1h", "1h30m", "1d", "1d1h"]


def test_an_amount_is_shown_as_its_resource_is_measured():
    shown = [show_amount(resource, 60) for resource in ("memory", "disk", "runtime")]
    assert shown == ["60 MB", "60 MB", "1m"]
