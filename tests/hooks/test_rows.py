"""A table that is read row by row behaves as a dict, also once it is stored and read again."""

from hypothesis import given
from hypothesis import strategies as st

from crabwrap.core.learn.knowledge import Place, Result, touch
from crabwrap.store.learned import CODEC
from crabwrap.store.rows import Rows, lines_of

# Some are the start of another, or look like the text around a row.
keys = st.sampled_from(["", "a", "ab", 'a",', '\n["a",', "é", "\udcff", "null], ["])
places = st.builds(Place, runs=st.integers(0, 9), site=keys)


def rows_in(text):
    return Rows(b"before" + text + b"\nafter", range(6, 6 + len(text)), CODEC, Place)


def reread(rows):
    return rows_in(b"".join(rows.stored()))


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
    st.lists(st.tuples(st.sampled_from(OPERATIONS), keys, places, st.booleans()), max_size=20),
)
def test_it_behaves_as_a_dict(model, steps):
    rows = rows_in(lines_of(model, CODEC))
    for operation, key, place, is_stored in steps:
        assert operation(rows, key, place.replace()) == operation(model, key, place.replace())
        rows = reread(rows) if is_stored else rows
        assert (len(rows), sorted(rows), rows.whole()) == (len(model), sorted(model), model)


@given(st.lists(st.tuples(keys, st.booleans()), max_size=30))
def test_a_full_table_drops_the_row_that_was_touched_longest_ago(steps):
    model, rows = {}, rows_in(b"")
    for key, is_stored in steps:
        for table in (model, rows):
            touch(table, key, Place(), 3).runs += 1
        rows = reread(rows) if is_stored else rows
        assert list(rows.whole().items()) == list(model.items())


@given(st.dictionaries(keys, places), st.lists(keys))
def test_walking_through_it_gives_each_row_once(model, read):
    rows = rows_in(lines_of(model, CODEC))
    for key in read:
        rows.get(key)
    assert sorted(rows.items()) == sorted(model.items())


def test_a_long_table_finds_its_rows_too():
    model = {f"wn{n}": Place(runs=n) for n in range(1000)}
    rows = rows_in(lines_of(model, CODEC))
    assert (rows["wn1"].runs, rows["wn999"].runs, rows.get("wn"), len(rows)) == (1, 999, None, 1000)


def test_a_record_that_is_stored_as_a_list_keeps_its_defaults():
    result = Result(failed=True, host="a", site=None, began=1, wall_s=2, is_repeat=False)
    assert CODEC.decode(Result, CODEC.encode(result)) == result
