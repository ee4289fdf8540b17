"""A raise is a real raise, and what cannot be raised is tried once more at the most."""

import pytest
from core.dags import Dag, machine, matching
from core.stories import DEFAULT, actions, last, rules
from hypothesis import given
from hypothesis import strategies as st

from crabwrap import load_policy, replay
from crabwrap.core.causes import OUT_OF, RESOURCES
from crabwrap.core.history import History
from crabwrap.testing import (
    exited,
    held,
    killed,
    out_of_disk,
    out_of_memory,
    out_of_time,
    removed,
    resubmitted,
)

HOUR = 3600
CERN = "Job removed by SYSTEM_PERIODIC_REMOVE due to wall time exceeded allowed max."


@pytest.mark.parametrize(
    "outcome, memory_mb",
    [
        (out_of_memory(2, 30, slot_memory_mb=128), 256),
        (out_of_memory(95, 100, slot_memory_mb=128), 200),
        (out_of_memory(40, 30, slot_memory_mb=128), 256),
        (held(3, 0, "over memory", memory_mb=30, memory_used_mb=2, slot_memory_mb=128), 256),
        (held(3, 0, "over memory", memory_mb=30, memory_used_mb=120, slot_memory_mb=128), 240),
        # Its own request was the limit, and the slot was another job's large one.
        (held(3, 0, "over memory", memory_mb=30, memory_used_mb=40, slot_memory_mb=8000), 80),
        (held(21, 102, memory_mb=2000, memory_used_mb=2100, slot_memory_mb=64000), 4200),
        (held(21, 102, memory_mb=1000, memory_used_mb=5, slot_memory_mb=9000), 18000),
        (held(34, 0, "Job has gone over memory limit of 1024 megabytes."), 2048),
        (held(34, 0, "Over memory limit of 1024 MB. Peak usage: 9000 megabytes."), 18000),
    ],
)
def test_memory_passes_the_slot_that_was_too_small(outcome, memory_mb):
    assert last([outcome]).memory_mb == memory_mb


def test_disk_passes_the_slot_only_if_that_was_the_limit():
    assert last([out_of_disk("1MB", "10MB", slot_disk_mb=100)]).disk_mb == 200
    figures = {"disk_mb": 10, "disk_used_mb": 15, "slot_disk_mb": 500_000}
    assert last([held(21, 104, **figures)]).disk_mb == 30


@pytest.mark.parametrize(
    "outcome", [out_of_memory("40GB", "2GB"), out_of_memory(slot_memory_mb=32 * 1024)]
)
def test_it_stops_if_the_limit_is_no_more_than_what_was_too_little(outcome):
    decision = last([outcome])
    assert decision.action == "fail" and "limits.memory is 32 GB" in decision.reason


def test_what_the_job_had_reached_in_the_queue_is_kept():
    outcome = exited(1, memory_mb=400, disk_mb=50, reruns=[{"host": "a", "short_of": "memory"}])
    assert History().after(outcome, last([outcome])).requests == {"memory": 400}


CERN_DISK = "Job removed by SYSTEM_PERIODIC_REMOVE due to disk usage exceeded allowed max"
OWN_CAP = "The job attribute PeriodicHold expression 'MemoryUsage > 3000' evaluated to TRUE"


@pytest.mark.parametrize(
    "outcome, field, whose",
    [
        (removed(CERN_DISK, disk_mb=1000, disk_used_mb=21000), "disk_mb", "the site's. Split"),
        (held(3, 0, OWN_CAP, memory_mb=4000, memory_used_mb=3010), "memory_mb", "periodic_hold"),
        (held(3, 0, OWN_CAP, memory_mb=9000, memory_used_mb=3010), "memory_mb", "periodic_hold"),
        (removed(CERN, wall_s=2 * HOUR), "runtime_s", "the site's. Split the job, or checkpoint"),
    ],
)
def test_a_raise_that_does_not_move_the_stop_is_the_last(outcome, field, whose):
    again = outcome.replace(**{field: getattr(last([outcome]), field)})
    second = last([outcome, again])
    assert second.action == "fail"
    assert "no raise moves that" in second.reason and whose in second.reason
    assert last([outcome, again, resubmitted(), again]).grown


@pytest.mark.parametrize(
    "code, first_use, second_use",
    [
        (26, 1010, 2050),
        (26, 700, 1400),  # the policy holds at two thirds
        (34, 1010, 1010),  # the peak came between two samples
        (26, 3, 3),  # so these are not the figures that it was judged by
    ],
)
def test_one_that_may_have_moved_it_is_not(code, first_use, second_use):
    first = held(code, 0, "over memory", memory_mb=1000, memory_used_mb=first_use)
    second = first.replace(memory_mb=2020, memory_used_mb=second_use)
    assert last([first, second]).grown == ["memory"]


@pytest.mark.parametrize("limits", [["0.5 * RequestMemory"] * 2, ["1000", "2020"]])
def test_nor_is_one_whose_expression_follows_the_request(limits):
    first, second = (
        held(3, 0, OWN_CAP.replace("3000", limit), memory_mb=asked, memory_used_mb=1010)
        for limit, asked in zip(limits, (1000, 2020))
    )
    assert last([first, second]).grown == ["memory"]


# Time.


@pytest.mark.parametrize(
    "asked, step", [(1200, "microcentury"), (HOUR, "longlunch"), (24 * HOUR, "testmatch")]
)
def test_a_flavour_goes_to_the_next_that_is_twice_as_long(asked, step):
    named = removed(CERN, ladder="JobFlavour", runtime_s=asked, wall_s=asked + 90)
    for outcome in (named, removed(CERN, wall_s=asked + 90)):
        decision = last([outcome])
        assert decision.ladder == "JobFlavour" and f"as JobFlavour {step}." in decision.reason
        assert decision.runtime_s == DEFAULT.ladder_named("JobFlavour").seconds_of(f'"{step}"')


def test_a_ladder_ends_at_the_limit_or_at_its_top():
    assert "limits.runtime is 3d" in last([removed(CERN, wall_s=72 * HOUR)]).reason
    medium, long = (
        held(47, 0, f"The job exceeded allowed execute duration of {text}", wall_s=hours * HOUR)
        for text, hours in (("20:00:00", 20), ("1+16:00:00", 40))
    )
    first, second = replay([medium, long], DEFAULT)
    assert (first.runtime_s, first.ladder) == (40 * HOUR, "JobDurationCategory")
    assert (
        second.action == "fail" and "OSPool's longest JobDurationCategory is 1d16h" in second.reason
    )


def test_a_runtime_in_figures_is_doubled_also_where_the_site_has_steps():
    decision = last([removed(CERN, runtime_s=HOUR, wall_s=HOUR)])
    assert (decision.runtime_s, decision.ladder) == (2 * HOUR, None)


def test_a_runtime_that_the_site_does_not_read_gives_way_to_its_ladder():
    decision = last([removed(CERN, runtime_s=HOUR, wall_s=1230)])
    assert (decision.runtime_s, decision.ladder) == (2 * HOUR, "JobFlavour")
    medium = held(47, 0, "The job exceeded allowed execute duration of 20:00:00", wall_s=20 * HOUR)
    assert "as JobDurationCategory Long" in last([medium.replace(runtime_s=30 * HOUR)]).reason
    past_the_top = last([medium.replace(runtime_s=72 * HOUR)])
    assert past_the_top.action == "fail" and "goes by JobDurationCategory" in past_the_top.reason


def test_a_site_may_count_the_time_of_an_evicted_run_too():
    first = removed(CERN, runtime_s=HOUR, wall_s=HOUR)
    second = first.replace(runtime_s=2 * HOUR, reruns=[{"host": "a", "wall_s": HOUR}])
    assert (last([first, second]).runtime_s, last([first, second]).ladder) == (4 * HOUR, None)


def test_fermilabs_lifetime_is_in_seconds():
    decision = last([held(26, 8, "SYSTEM_PERIODIC_HOLD  Run Time/limit 700/600", wall_s=700)])
    assert (decision.runtime_s, decision.ladder) == (1400, "JOB_EXPECTED_MAX_LIFETIME")


def test_a_policy_can_add_a_ladder_and_change_a_shipped_one():
    ladders = {
        "Queue": {"reason": "out of queue time limit", "steps": {"s": "1h", "m": "90m", "l": "5h"}},
        "JobFlavour": {"steps": {"small": "10m", "large": "15m"}},
    }
    policy = load_policy({"extends": "default", "ladders": ladders})
    assert last([removed("out of queue time limit", wall_s=HOUR)], policy).runtime_s == 5 * HOUR
    assert last([removed(CERN, wall_s=600)], policy).runtime_s == 900


@pytest.mark.parametrize(
    "outcome, whose",
    [
        (held(3, 0, "Over its runtime"), "the job's own periodic_hold"),
        (
            removed("The job attribute PeriodicRemove expression 'time() > 5'"),
            "own periodic_remove, so",
        ),
        (held(21, 103), "the site's. Split"),
        (removed("SYSTEM_PERIODIC_REMOVE: wall time"), "the site's. Split"),
        (removed("wall time"), "the site's, or in the job's own"),
        (held(21, 103, runtime_s=10 * HOUR), "the site's. Split"),
        (held(47, ladder="JobFlavour", runtime_s=1200), "the site's. Split"),
    ],
)
def test_with_nothing_to_raise_it_is_tried_once_more_elsewhere(outcome, whose):
    outcome = outcome.replace(wall_s=5 * HOUR, host="a")
    first, second = replay([outcome] * 2, DEFAULT)
    assert (first.action, first.avoid_hosts, first.retries_left) == ("retry", ["a"], 0)
    assert (second.action, first.grown) == ("fail", ())
    assert whose in first.reason and whose in second.reason
    assert actions([outcome, outcome, resubmitted(), outcome])[-1] == "retry"


def test_half_a_day_is_not_repeated_on_the_chance_of_a_faster_host():
    assert actions([held(47, wall_s=12 * HOUR)]) == ["fail"]
    assert actions([held(47, wall_s=12 * HOUR - 1)]) == ["retry"]
    assert actions([held(47, wall_s=72 * HOUR, own_retries=5)] * 2) == ["retry", "fail"]


@pytest.mark.parametrize(
    "outcome", [out_of_time("20m", "2h"), held(21, 103, runtime_s=2 * HOUR, wall_s=9)]
)
def test_a_short_run_may_still_have_met_its_own_request(outcome):
    assert last([outcome]).runtime_s == 4 * HOUR


def test_a_rule_that_raises_nothing_keeps_its_own_budget():
    assert actions([held(47)] * 4, rules({"max_retries": 3})) == ["retry"] * 3 + ["fail"]


# How programs die.


def died(log, **facts):
    return exited(1, **{"log": log, "memory_mb": 1000, "disk_mb": 500, "host": "a", **facts})


@pytest.mark.parametrize(
    "outcome",
    [
        died("Traceback (most recent call last):\n  ...\nMemoryError"),
        died("numpy._core._exceptions._ArrayMemoryError: Unable to allocate 763. MiB for an array"),
        died("terminate called after throwing an instance of 'std::bad_alloc'"),
        died("Error: cannot allocate vector of size 381.5 Mb\nExecution halted"),
        died("Exception in thread main java.lang.OutOfMemoryError: Java heap space\n\tat Fit"),
        died("ERROR: LoadError: OutOfMemoryError()"),
        died("fatal error: runtime: out of memory"),
        died("/home/ann/INFO/run.sh: line 4: 77 Killed  ./fit", memory_used_mb=900),
        died("WARNING: little is left\nMemoryError"),
        killed(9, memory_mb=1000, memory_used_mb=800),
        died("Killed", report_code=137, memory_used_mb=990),
    ],
)
def test_an_allocation_failure_gets_more_memory(outcome):
    decision = last([outcome])
    assert (decision.action, decision.cause, decision.memory_mb) == ("retry", "memory", 2000)


@pytest.mark.parametrize(
    "outcome",
    [
        died("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"),
        died("cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 8,000 bytes"),
        died("java.lang.OutOfMemoryError: unable to create native thread"),
        died("java.lang.OutOfMemoryError: Java heap space", findings={"fixed_heap": "-Xmx512m"}),
        died("java.lang.OutOfMemoryError: Java heap space", wall_s=900, memory_used_mb=200),
        died("MemoryError: Unable to allocate 7.28 TiB for an array"),
        died("MemoryError: Unable to allocate 71.1 PiB for an array"),
        died("10:00:01 fit WARNING MemoryError, so it goes on in chunks\nKeyError: 'a'"),
        died("    except MemoryError\nSyntaxError: expected ':'"),
        died("Unable to allocate huge pages\nKeyError: 'a'"),
        died("run.sh: line 4: 77 Killed  ./fit", memory_used_mb=100),
        died("particles killed: 12\nKeyError: 'a'", memory_used_mb=900),
        killed(9, memory_mb=1000, memory_used_mb=799),
        killed(11, memory_mb=1000, memory_used_mb=999),
    ],
)
def test_but_not_where_more_cannot_help(outcome):
    assert last([outcome]).memory_mb == 1000


def test_the_raise_passes_the_allocation_that_failed():
    assert last([died("MemoryError: Unable to allocate 3.00 GiB for an array")]).memory_mb == 6144


def test_it_stops_at_the_largest_machine_and_is_no_outage():
    dag = Dag()
    dag.matches, dag.has_collector = matching(machine("a", memory_mb=1500)), True
    dag.succeeds(times=4)
    assert dag.fails(times=30, log="MemoryError", memory_mb=1000).memory_mb == 1500
    assert not dag.known.pauses
    again = [dag.fails("n5", log="MemoryError", memory_mb=1500).action for _ in range(2)]
    assert again == ["retry", "fail"]


def test_a_warning_does_not_cut_the_nodes_own_retry_and_a_real_shortage_does():
    at_limit = {"memory_mb": 32 * 1024, "memory_used_mb": 50, "own_retries": 4}
    warned = died("WARNING: MemoryError\nsqlite3.OperationalError: database is locked", **at_limit)
    assert actions([warned] * 5) == ["retry"] * 4 + ["fail"]
    short = died("Error: cannot allocate vector of size 74.5 Gb\nExecution halted", **at_limit)
    assert actions([short] * 2) == ["retry", "fail"]


def test_a_full_disk_gets_more_and_moves():
    decision = last([died("OSError: [Errno 28] No space left on device")])
    assert (decision.cause, decision.disk_mb, decision.avoid_hosts) == ("disk", 1000, ["a"])
    assert last([died("cp: error writing '/home/ann/a': No space left on device")]).rule == "other"
    for log in ("/home/condor/dir_1/a: No space left on device", "a: Disk quota exceeded"):
        assert last([died(log, disk_used_mb=490)]).disk_mb == 1000
    assert last([died("/home/ann/a: Disk quota exceeded", disk_used_mb=490)]).rule == "other"


def test_an_input_that_fills_the_jobs_own_disk_gets_more():
    said = "Transfer input files failure at execution point slot1@a while receiving files. Details:"
    said += " writing to file /scratch/in.tar: (errno 28) No space left on device"
    full = held(13, 28, said, host="a", disk_mb=1000, disk_used_mb=990)
    assert (last([full]).cause, last([full]).disk_mb, last([full]).delay_s) == ("disk", 2000, 0)
    assert last([full.replace(disk_used_mb=None, input_mb=1500)]).disk_mb == 2000
    hosts_own = last([full.replace(disk_used_mb=50)])
    assert (hosts_own.cause, hosts_own.disk_mb, hosts_own.avoid_hosts) == ("input", 1000, ["a"])


def test_a_network_fault_waits_and_keeps_the_nodes_own_retry():
    fault = died("curl: (7) Failed to connect to db port 80: connection refused")
    for each in (fault, died("socket.timeout: timed out"), died("WARNING: Read timed out")):
        assert last([each]).delay_s >= 60
    assert actions([fault] * 4) == ["retry"] * 3 + ["fail"]
    assert actions([fault.replace(own_retries=6)] * 7) == ["retry"] * 6 + ["fail"]
    assert actions([fault.replace(own_retries=0)]) == ["fail"]


sizes = st.none() | st.sampled_from([1, 128, 2000, 32 * 1024, 10**6])
times = st.none() | st.sampled_from([5, 1200, HOUR, 20 * HOUR, 72 * HOUR])
shortages = st.builds(
    lambda outcome, **figures: outcome.replace(**figures),
    st.sampled_from(
        [
            *(held(34, 102), held(21, 104), held(46), held(47), held(21, 103), removed(CERN)),
            *(held(3, 0, "time limit"), held(26, 0, "SYSTEM_PERIODIC_HOLD Run Time/limit")),
            *(exited(1, log="MemoryError"), exited(1, log="No space left on device"), killed(9)),
            exited(1, log="OutOfMemoryError: Java heap space"),
            exited(1, log="a bug"),
        ]
    ),
    **dict.fromkeys(("memory_mb", "memory_used_mb", "slot_memory_mb"), sizes),
    **dict.fromkeys(("disk_mb", "disk_used_mb", "slot_disk_mb"), sizes),
    **dict.fromkeys(("runtime_s", "wall_s"), times),
    checkpointed=st.none() | st.booleans(),
    own_retries=st.none() | st.just(20),
    learned=st.just({}) | st.builds(dict, largest=st.sampled_from([0, 128, 4000])),
)


@given(st.lists(shortages, min_size=1, max_size=3), st.lists(st.integers(0, 2), max_size=14))
def test_what_ran_out_is_run_once_more_at_most_unless_it_grew_or_made_a_checkpoint(sorts, order):
    outcomes = [sorts[n % len(sorts)] for n in [*order, 0, 0, 0]]
    in_vain, before = [], {}
    for outcome, decision in zip(outcomes, replay(outcomes, DEFAULT)):
        for resource, field, _ in RESOURCES:
            had = max(getattr(outcome, field) or 0, before.get(resource, 0))
            has_grown = (getattr(decision, field) or 0) > had
            before[resource] = getattr(decision, field) if has_grown else before.get(resource, 0)
            if decision.action == "retry" and decision.cause == resource:
                in_vain += [resource] * (not has_grown and not outcome.checkpointed)
    assert all(in_vain.count(resource) <= 1 for resource in OUT_OF)


@given(shortages, st.integers(0, 30), st.integers(0, 30), st.sampled_from(["h", "a", None]))
def test_that_holds_also_where_siblings_and_hosts_could_excuse_the_failure(
    outcome, successes, failures, host
):
    """Each attempt asks for what the one before was granted."""
    dag, facts = Dag(), {**outcome.to_json(), **({"host": host} if host else {})}
    facts = {name: value for name, value in facts.items() if name not in ("node", "learned")}
    for _ in range(successes):
        dag.succeeds(memory_mb=outcome.memory_mb)
    for _ in range(failures):
        dag.ends(**facts)
    in_vain = 0
    while (decision := dag.ends("A", **facts)).action == "retry":
        granted = {field: getattr(decision, field) for _, field, _ in RESOURCES}
        has_grown = any((granted[field] or 0) > (facts.get(field) or 0) for field in granted)
        in_vain += decision.cause in OUT_OF and not (has_grown or outcome.checkpointed)
        facts.update(granted)
    assert in_vain <= 1
