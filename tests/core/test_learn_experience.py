"""What one DAG passes to the next."""

import pytest
from core.dags import OFF, Dag, T, machine, matching

from crabwrap.core.learn import experience
from crabwrap.core.learn.knowledge import Bar, Known
from crabwrap.core.learn.quarantine import MOST_BARRED

ASKS = {"own_memory_mb": 8192, "lowerable": ["memory"], "wall_s": 3600}


def bars(**hosts):
    return {"host": hosts, "site": {}}


def quarantine(*works, until=T + 600):
    return Bar(why="it fails", since=T, until=until, works=list(works))


def knowing(**kinds):
    dag = Dag()
    for work, host in kinds.items():
        experience.introduce(dag.known, work, Known(identity=work.upper(), host=host))
    return dag


def heir(first, lowerable=("memory",), matches=None, **tables):
    dag, needs = Dag(**tables), experience.needs_of(first.known, "fit", T)
    experience.take_needs(dag.known, dag.policy, "other", needs, lowerable, matches)
    return dag.known.sizes.get("other", {}).get("memory")


def test_what_a_default_run_saw_lowers_a_thrifty_one():
    first = Dag()
    first.succeeds(times=32, memory_mb=8192, memory_used_mb=2000, own_memory_mb=8192, wall_s=3600)
    size = heir(first, sizing={"lower": True})
    assert (size.amount, size.is_inherited) == (2048, True)
    assert heir(first) is None
    assert heir(first, [], sizing={"lower": True}) is None
    assert heir(first, sizing={"lower": True, **OFF}) is None


@pytest.mark.parametrize(
    "story, amount",
    [
        ({}, 3072),
        ({"matches": matching(machine("a", memory_mb=3000))}, 3000),
        ({"limits": {"memory": 3010}}, 3010),
        ({"matches": matching(machine("a", memory_mb=2000))}, None),
    ],
)
def test_a_raised_size_stays_within_todays_machines_and_limits(story, amount):
    first = Dag()
    for n in range(20):
        first.runs_out(f"n{n}", memory_mb=2000)
        first.succeeds(f"n{n}", memory_mb=4000, memory_used_mb=2950)
    size = heir(first, **story)
    assert (size and size.amount) == amount


def test_a_dags_own_lessons_come_first():
    first, dag = Dag(), Dag(sizing={"lower": True})
    first.succeeds(memory_mb=8192, memory_used_mb=100, **ASKS)
    dag.succeeds(memory_mb=8192, memory_used_mb=8000, **ASKS)
    needs = experience.needs_of(first.known, "fit", T)
    experience.take_needs(dag.known, dag.policy, "fit", needs, ["memory"], None)
    assert dag.known.sizes == {}
    assert experience.needs_of(dag.known, "plot", T) is None


def test_a_quarantine_holds_for_its_own_kind_and_the_time_it_has_left():
    dag = knowing(fit=None, plot=None)
    found = bars(a=quarantine("FIT"), b=quarantine("ELSE"), c=quarantine(until=T), d=quarantine())
    experience.take_bars(dag.known, dag.policy, found, T)
    assert dag.barred() == ["a", "d"]
    assert (dag.is_closed("a"), dag.is_closed("a", work="plot")) == (True, False)
    assert not dag.is_closed("d", work="new")  # nobody knows yet if that has another machine
    assert not dag.is_closed("a", at=T + 600)
    experience.take_bars(dag.known, dag.policy, bars(), T)
    assert dag.barred() == []


def test_it_never_closes_a_kinds_last_machine():
    found = bars(a=quarantine(), b=quarantine())
    spare = experience.with_a_machine("X", found, matching(machine("a"), machine("c", "S", 100)))
    assert (spare.host, spare.site) == ("c", "S")
    assert experience.with_a_machine("X", found, None) == Known(identity="X")
    dag = knowing(fit="a", plot="c")
    experience.take_bars(dag.known, dag.policy, found, T)
    assert [dag.is_closed("a"), dag.is_closed("a", work="plot"), dag.is_closed("b")] == [0, 1, 1]


def test_a_ban_holds_under_any_policy_and_beats_a_quarantine():
    dag = Dag(quarantine=OFF)
    dag.known.barred["host"].update(a=quarantine(), mine=Bar(why="mine", since=T))
    ban = Bar(why="banned", since=T)
    experience.take_bars(dag.known, dag.policy, bars(a=ban, mine=ban, b=quarantine()), T)
    assert dag.known.barred["host"] == {
        "a": ban.replace(is_inherited=True),
        "mine": Bar(why="mine", since=T),
    }
    assert list(dag.known.bans()["host"]) == ["mine"]


def test_other_dags_hear_of_a_new_quarantine_and_of_a_pardon():
    dag = knowing(fit=None)
    own = dag.known.barred["host"]
    own.update(same=quarantine(), pardoned=quarantine(), over=quarantine(until=T))
    before = experience.quarantines_in(dag.known)
    del own["pardoned"], own["over"]
    own.update(new=quarantine("fit"), all=quarantine(), nameless=quarantine("plot"))
    own.update(heard=quarantine().replace(is_inherited=True), banned=Bar(why="", since=T))
    assert experience.changes_since(before, dag.known, dag.policy, T) == {
        ("host", "pardoned"): None,
        ("host", "new"): quarantine("FIT"),
        ("host", "all"): quarantine(),
    }
    assert not experience.changes_since(before, dag.known, Dag(quarantine=OFF).policy, T)


def test_two_dags_quarantines_add_up():
    old = bars(
        a=quarantine("A", until=T + 900), b=quarantine("A"), c=quarantine(), d=quarantine(until=T)
    )
    changes = {("host", "a"): quarantine("B"), ("host", "b"): quarantine(), ("host", "c"): None}
    assert experience.merged(old, changes, T) == bars(
        a=quarantine("A", "B", until=T + 900), b=quarantine()
    )


def test_they_are_bounded():
    many = {f"h{n}": quarantine(until=T + 1 + n) for n in range(MOST_BARRED + 1)}
    assert set(many) - set(experience.merged(bars(**many), {}, T)["host"]) == {"h0"}
    dag = knowing(fit=None)
    experience.take_bars(dag.known, dag.policy, bars(**many), T)
    assert len(dag.barred()) == MOST_BARRED


def test_an_edited_program_starts_a_new_record_and_its_stragglers_are_not_shared():
    dag = Dag(sizing={"lower": True})
    assert experience.is_current(dag.known, "fit", "old")
    dag.succeeds(times=3, memory_mb=8192, memory_used_mb=100, **ASKS)
    assert experience.is_current(dag.known, "fit", "old") and dag.known.sizes
    assert experience.is_current(dag.known, "fit", "new")
    assert not (dag.known.sizes or dag.known.kinds["fit"].fits)
    assert not experience.is_current(dag.known, "fit", "old")
    assert dag.known.kinds["fit"].identity == "new"
    found = [experience.is_current(dag.known, "fit", f"v{n}") for n in range(9)]
    assert found == [True] * 7 + [False] * 2


def test_a_quarantine_of_all_is_for_all_where_the_kinds_are_too_many_to_name():
    dag = knowing(**{f"k{n}": "own" for n in range(21)})
    experience.take_bars(dag.known, dag.policy, bars(bad=quarantine()), T)
    assert dag.known.barred["host"]["bad"].works == []
