"""A table that is read row by row behaves as a dict, also once it is stored and read again."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crabwrap.core.learn.knowledge import MOST_KINDS, MOST_PLACES, Place, Result, touch
from crabwrap.store.folder import Folder
from crabwrap.store.learned import CODEC
from crabwrap.store.rows import PARTS, Rows

# Some are the start of another, or look like the text around a row.
keys = st.sampled_from(["", "a", "ab", 'a"\t', '\n"a"', "é", "\udcff", "\u2028"])
places = st.builds(Place, runs=st.integers(0, 9), site=keys)


def rows_in(path, most=100):
    os.makedirs(Folder(path).tables, exist_ok=True)
    return Rows(Folder(path), "host", CODEC, Place, most, mend=True)


def stored(path, model, most=100):
    rows_in(path, most).replaced_by(model).save()
    return rows_in(path, most)


def change_in_place(table, key, place):
    if key in table:
        table[key].failures += 1


OPERATIONS = [
    lambda table, key, place: table.get(key),
    lambda table, key, place: key in table,
    lambda table, key, place: table.pop(key, None),
    lambda table, key, place: table.setdefault(key, place),
    lambda table, key, place: table.update({key: place}),
    change_in_place,
]


@given(
    st.dictionaries(keys, places),
    st.lists(st.tuples(st.sampled_from(OPERATIONS), keys, places, st.booleans()), max_size=10),
)
def test_it_behaves_as_a_dict(model, steps):
    with tempfile.TemporaryDirectory() as path:
        rows = stored(path, model)
        for operation, key, place, is_stored in steps:
            assert operation(rows, key, place.replace()) == operation(model, key, place.replace())
            if is_stored:
                rows.save()
                rows = rows_in(path)
        assert (len(rows), dict(rows)) == (len(model), model)


@pytest.mark.parametrize("most", [MOST_KINDS, MOST_PLACES])
def test_it_holds_the_newest_rows_and_a_bounded_number_of_older_ones(tmp_path, most):
    rows = stored(tmp_path, {f"wn{n}": Place() for n in range(most)}, most)
    assert len(rows) == most
    for n in [*range(most, 4 * most), 0]:
        touch(rows, f"wn{n}", Place())
    rows.save()
    kept = set(rows_in(tmp_path, most))
    assert "wn0" in kept and len(kept) < 3.5 * most
    assert kept >= {f"wn{n}" for n in range(3 * most, 4 * most)}


def test_a_change_writes_only_its_own_file(tmp_path):
    rows = stored(tmp_path, {f"wn{n}": Place() for n in range(1000)}, 1000)
    before = {path: path.stat().st_ino for path in Path(tmp_path, "learned").iterdir()}
    assert len(before) == PARTS and rows["wn1"] == Place()
    rows["wn2"].runs += 1
    rows.save()
    assert sum(path.stat().st_ino != inode for path, inode in before.items()) == 1


@pytest.mark.parametrize("damage", [b'"wn1"\t{"runs": "x"}\n', b'"wn1"\t{', b"wn1", b"\xff\t\n"])
def test_a_damaged_file_costs_only_its_own_rows(tmp_path, damage):
    stored(tmp_path, {"wn1": Place(runs=1), "wn2": Place(runs=2)})
    (path,) = (p for p in Path(tmp_path, "learned").iterdir() if "wn1" in p.read_text())
    path.write_bytes(damage)
    assert dict(rows_in(tmp_path)) == {"wn2": Place(runs=2)}
    assert [aside.read_bytes() for aside in Path(tmp_path, "damaged").iterdir()] == [damage]


def test_a_record_that_is_stored_as_a_list_keeps_its_defaults():
    result = Result(failed=True, host="a", site=None, began=1, wall_s=2, is_repeat=False)
    assert CODEC.decode(Result, CODEC.encode(result)) == result
