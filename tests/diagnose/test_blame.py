"""Blame on NCCL's kind of dump, which no CPU can make."""

from diagnose.made_dumps import dump, entry

from crabwrap.diagnose.hang.blame import blame
from crabwrap.diagnose.hang.trace import trace_of

WAIT = "scheduled"


def blamed(ranks, groups=None):
    """`ranks` has each rank's entries, or None for no dump."""
    groups = {"0": range(len(ranks)), **(groups or {})}
    return blame({r: trace_of(dump(e, groups)) for r, e in enumerate(ranks) if e is not None})


def kinds(found):
    return {rank: charge.kind for rank, charge in found.guilty.items()}


def test_a_pipeline_leads_to_its_stuck_stage():
    receive = [[entry(1, WAIT, f"recv {stage}<-{stage + 1}", "1")] for stage in range(2)]
    found = blamed([[], receive[0], [], receive[1], [], []], {"1": [1, 3, 5]})
    assert kinds(found) == {5: "stuck"}


def test_the_parts_of_a_finished_batch_are_not_pending():
    batch = [entry(1, WAIT, "send 0->1"), entry(1, WAIT, "recv 0<-1"), entry(1, name="coalesced")]
    assert kinds(blamed([batch, [entry(1, WAIT)]])) == {0: "stuck"}
    assert kinds(blamed([batch[:2], [entry(1, WAIT)]])) == {0: "stuck"}  # active entries only


def test_a_batch_waits_for_each_of_its_peers():
    batch = [entry(1, WAIT, name) for name in ("send 1->0", "recv 1<-2", "coalesced")]
    assert kinds(blamed([[], batch, []])) == {0: "stuck", 2: "stuck"}


def test_a_rank_that_queued_everything_but_finished_less_is_stalled():
    well = [entry(1), entry(2), entry(3, WAIT)]
    ill = [entry(seq, WAIT) for seq in (1, 2, 3)]
    assert kinds(blamed([well, well, ill, well])) == {2: "stalled"}


def test_a_device_that_never_started_is_stalled():
    began = [entry(1, "started")]
    assert kinds(blamed([began, [entry(1, WAIT)], began])) == {1: "stalled"}


def test_a_broadcast_that_its_root_finished_does_not_accuse_those_left_in_it():
    went_on = [entry(1, name="broadcast"), entry(2, WAIT)]
    assert kinds(blamed([went_on, went_on, [], [entry(1, WAIT, "broadcast")]])) == {2: "stuck"}


def test_one_rank_takes_two_groups_in_the_other_order():
    usual = [entry(1, WAIT, group="1"), entry(1, WAIT, group="2")]
    bystander = [entry(1, WAIT)]
    groups = {"1": [0, 1, 2], "2": [0, 1, 2]}
    assert kinds(blamed([usual, usual[::-1], usual] + [bystander] * 5, groups)) == {1: "deadlock"}


def test_sizes_count_only_where_they_must_agree():
    def calls(name):
        return [[entry(1, WAIT, name, length=length)] for length in (16, 16, 32)]

    assert kinds(blamed(calls("all_reduce"))) == {2: "mismatch"}
    assert kinds(blamed(calls("all_to_all"))) == {}


def test_all_ranks_in_one_collective_is_unclear():
    found = blamed([[entry(1, WAIT)]] * 3)
    assert (found.verdict, found.guilty) == ("unclear", {})


def test_two_ranks_that_both_receive_are_suspects():
    found = blamed([[entry(1, WAIT, "recv 0<-1")], [entry(1, WAIT, "recv 1<-0")]])
    assert (found.verdict, found.suspects) == ("unclear", [0, 1])


def test_dumps_of_only_one_host_accuse_nobody():
    found = blamed([[entry(1, WAIT)]] * 2 + [None] * 6)
    assert (found.verdict, found.suspects) == ("unclear", [2, 3, 4, 5, 6, 7])


def test_a_missing_dump_that_nobody_waits_for_is_no_hang():
    assert blamed([[entry(1)], None, [entry(1)]]).verdict == "healthy"


def test_the_status_places_a_rank_whose_dump_has_no_entries():
    def found(last_completed):
        groups = {"0": [0, 1], "7": [0, 1]}
        idle = dump([], groups)
        idle["pg_status"] = {key: {"last_completed_collective": last_completed} for key in "03"}
        return blame({0: trace_of(dump([entry(5, WAIT, group="7")], groups)), 1: trace_of(idle)})

    assert kinds(found(4)) == {1: "stuck"}
    assert found(5).verdict == "healthy"
