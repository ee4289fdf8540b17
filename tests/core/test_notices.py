import pytest

from crabwrap.core.notices import EVENTS, Concern, Ledger

HOUR = 3600


def concern(event, *names, key="why", resubmits=0, dag="my.dag"):
    return Concern(event=event, key=key, dag=dag, text=key, nodes=dict.fromkeys(names, resubmits))


def told(looks, every=HOUR, until=3 * HOUR, ledger=None, is_at_rest=False):
    """Each notice's time, event and nodes. `looks` gives the concerns from each second on."""
    ledger, found, concerns = ledger or Ledger(), [], []
    times = sorted(looks)
    while times and (now := times.pop(0)) <= until:
        concerns = looks.get(now, concerns)
        ledger.note(concerns, EVENTS, now)
        for event, due in ledger.due_times(every, is_at_rest).items():
            if due <= now:
                held = ledger.held_for(event)
                found.append((now, event, sorted({name for c in held for name in c.nodes})))
                ledger.delivered(held, now)
        times = sorted({*times, *ledger.due_times(every, is_at_rest).values()})
    return found


def test_what_is_seen_twice_is_told_once():
    same = [concern("parked", "A")]
    assert told({0: same, 1: same, 2 * HOUR: same}) == [(4, "parked", ["A"])]


def test_a_thousand_nodes_that_park_in_waves_make_one_notice():
    names = [f"n{i}" for i in range(1000)]
    looks = {60 * wave: [concern("parked", *names[: 200 * (wave + 1)])] for wave in range(5)}
    assert told(looks) == [(240 + 75, "parked", sorted(names))]


def test_a_burst_that_goes_on_is_told_of_in_the_end():
    looks = {n: [concern("parked", *map(str, range(n + 1)))] for n in range(700)}
    assert [(when, len(nodes)) for when, _, nodes in told(looks)] == [(600, 601), (4200, 99)]


def test_nothing_is_waited_for_when_the_dag_is_at_rest():
    assert told({0: [concern("parked", *"ABCDEFGH")]}, is_at_rest=True)[0][0] == 3


def test_what_every_holds_back_comes_later_though_it_has_passed():
    ledger = Ledger()
    looks = {0: [concern("parked", "A")], 100: [concern("parked", "A", "B")], 200: []}
    assert told(looks, until=300, ledger=ledger) == [(4, "parked", ["A"])]
    assert [each.has_passed for each in ledger.held] == [True]
    assert told({400: []}, ledger=ledger) == [(4 + HOUR, "parked", ["B"])]


def test_one_event_does_not_hold_another_back():
    looks = {0: [concern("parked", "A")], 10: [concern("parked", "A"), concern("paused", "B")]}
    assert [notice[:2] for notice in told(looks)] == [(4, "parked"), (13, "paused")]


def test_only_the_first_failure_of_a_sort_is_told():
    looks = {
        0: [concern("failed", "A")],
        2: [concern("failed", "A", "B")],
        50: [concern("failed", "A", "B", "C")],
        60: [concern("failed", "A", "B", "C"), concern("failed", "D", key="other")],
    }
    assert [nodes for _, _, nodes in told(looks)] == [["A", "B"], ["D"]]


@pytest.mark.parametrize(
    "again",
    [
        {50: [], 60: [concern("parked", "A")]},
        {60: [concern("parked", "A", resubmits=1)]},
        {60: [concern("parked", "A"), concern("parked", "A", dag="inner.dag")]},
    ],
)
def test_a_node_that_parks_again_is_news(again):
    assert len(told({0: [concern("parked", "A")], **again})) == 2


def test_an_event_that_was_not_looked_for_is_not_forgotten():
    ledger, stuck = Ledger(), [concern("stuck", "A")]
    assert told({0: stuck}, ledger=ledger)
    ledger.note([], ["parked"], 10)
    assert not told({20: stuck}, ledger=ledger)


def test_an_event_that_is_turned_off_is_dropped():
    ledger = Ledger()
    ledger.note([concern("parked", "A"), concern("failed", "B")], EVENTS, 0)
    ledger.keep_only(["failed"])
    assert list(ledger.due_times(HOUR, False)) == ["failed"]


def test_a_channel_that_fails_is_tried_ever_less_often_and_at_once_when_it_is_mended():
    ledger, waits = Ledger(), []
    ledger.use("old")
    ledger.note([concern("parked", "A")], EVENTS, 0)
    for _ in range(6):
        ledger.use("old")
        ledger.undelivered("no route", 100)
        waits.append(ledger.due_times(HOUR, False)["parked"] - 100)
    assert waits == [300, 600, 1200, 2400, 3600, 3600]
    ledger.use("new")
    assert told({200: [concern("parked", "A")]}, ledger=ledger) == [(200, "parked", ["A"])]
    assert not ledger.error


def test_an_error_stands_while_its_notice_is_unsent():
    ledger = Ledger()
    ledger.note([concern("parked", "A"), concern("ended")], EVENTS, 0)
    ledger.undelivered("no route", 1)
    ledger.delivered(ledger.held_for("ended"), 2)
    assert ledger.error == "no route"


def test_a_new_run_does_not_wait_for_every():
    ledger = Ledger()
    told({0: [concern("failed", "A")]}, ledger=ledger)
    ledger.begin_run()
    assert told({50: [concern("failed", "A", key="again")]}, ledger=ledger)[0][0] == 54
