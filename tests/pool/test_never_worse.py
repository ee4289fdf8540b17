"""DAGs on which learning could do harm. Under the default policy, each does as well as plain.

Each test says what plain DAGMan does, with RETRY 2 unless the DAG has its own.
"""

import time

import pytest

pytestmark = pytest.mark.pool

# A request that grows to a whole host would never find one empty in the shared pool.
SMALL_HOSTS = "MEMORY = 1024"


def named(prefix, count):
    return [f"{prefix}{i}" for i in range(count)]


def jobs(names, submit):
    return "".join(f"JOB {name} {submit}.sub\n" for name in names)


def assert_no_host_was_barred(project):
    assert set(project.hosts().values()) == {"healthy"}
    assert not any(d.get("free") == "host" for d in decisions(project))


def decisions(project):
    return [d for node in project.status()["nodes"] for d in project.decisions(node["name"])]


def test_a_few_large_siblings_do_not_strand_the_others(project, own_pool):
    """Plain finishes the small nodes, and holds the four. This has 12 small nodes, for 20."""
    own_pool(SMALL_HOSTS)
    body = 'case $NODE in n[0-3]) [ "$MEMORY" -gt 700 ] || eat 700;; esac'
    project.job("a", body, "request_memory = 600")
    project.dag(jobs(named("n", 16), "a"))
    project.start()
    assert project.finish() == 0
    for name in named("n", 4):
        sizes = [ran.memory for ran in project.runs(name)]
        assert 700 < sizes[-1] <= 1024
    assert len(project.runs()) <= 16 + 4


def test_a_request_grows_to_the_largest_host_and_no_further(project, own_pool):
    """Plain holds both. The sizes are a 16th of 9,000 MB asked, 12,000 needed and 16,384 there."""
    own_pool(SMALL_HOSTS)
    project.job("fits", '[ "$MEMORY" -gt 750 ] || eat 750', "request_memory = 562")
    project.job("huge", '[ "$MEMORY" -gt 750 ] || eat 750; eat 1100', "request_memory = 562")
    project.dag("JOB fits fits.sub\nJOB huge huge.sub")
    project.start()
    assert project.finish() == 1
    for name in ("fits", "huge"):
        assert [ran.memory for ran in project.runs(name)] == [562, 1024]
    assert project.are("succeeded", "fits") and project.are("failed", "huge")
    assert "the largest machine that it matches has 1" in project.node("huge")["reason"]
    screen = project.screen()
    assert "the most that its machines have" in screen and "--memory" not in screen


@pytest.mark.minutes
def test_a_broken_program_holds_up_no_other_and_the_dag_ends(project):
    """Plain finishes the sound nodes, and runs each broken one three times.

    This has 24 and 6, for 100 and 30: enough for the breaker's sample, and to fill the throttle.
    """
    broken, sound = named("broken", 24), named("sound", 6)
    # Beside a failure that takes no time, any job on a busy host would seem to get further.
    project.job("fit", "sleep 5; echo \"ModuleNotFoundError: No module named 'scipy'\" >&2; exit 1")
    project.job("plot")
    last = "".join(f"PRIORITY {name} -1\n" for name in sound)
    project.dag(jobs(broken, "fit") + jobs(sound, "plot") + last)
    project.start("--", "-maxjobs", "12")
    project.until(lambda: project.are("succeeded", *sound))
    assert not project.are("failed", *broken)  # the sound ones did not wait for that
    assert not project.status()["learned"]["pauses"]

    assert project.finish() == 1
    assert project.are("failed", *broken)
    assert len(project.runs()) - len(sound) < 3 * len(broken)
    assert_no_host_was_barred(project)


@pytest.mark.parametrize(
    "before",
    [pytest.param(0, marks=pytest.mark.thorough), 4],
    ids=["from the start", "after some successes"],
)
def test_every_node_outlives_a_short_outage_on_its_one_host(project, before):
    """Plain finishes all, as a retry queues behind the other nodes. This has 30 nodes, for 60.

    The error does not sound like an outage, which is the harder case.
    """
    body = '[ ! -e "$RECORD/../down" ] || { echo "no calibration for this run" >&2; exit 1; }'
    project.job("a", body, 'requirements = GLIDEIN_Site == "SiteC"')
    project.dag(jobs(named("n", 30), "a") + "RETRY ALL_NODES 3")
    if not before:
        project.write("down", "")
    project.start("--", "-maxjobs", "3")
    project.until(lambda: len(project.runs()) > before)
    down = project.write("down", "")
    time.sleep(25)
    project.until(lambda: len(project.runs()) > before + 8)  # however slow the pool is today
    down.unlink()
    assert project.finish() == 0
    assert len(project.runs()) > 30
    assert_no_host_was_barred(project)


def test_silent_failures_of_one_program_say_nothing_of_another(project):
    """Plain finishes the eight, each on its second run."""
    broken, flaky = named("broken", 3), named("flaky", 8)
    project.job("fit", "exit 1")
    project.job("plot", '[ "$N" -gt 1 ]')
    project.job("gate", "await later")
    after = f"JOB gate gate.sub\nPARENT gate CHILD {' '.join(flaky)}"
    project.dag(jobs(broken, "fit") + jobs(flaky, "plot") + after)
    project.start()
    project.until(lambda: project.are("failed", *broken))
    project.write("later", "")
    assert project.finish() == 1
    assert project.are("succeeded", *flaky)
    assert [len(project.runs(name)) for name in broken + flaky] == [3] * 3 + [2] * 8


def test_bugs_on_the_one_special_host_do_not_bar_it(project):
    """Plain finishes all but the five. The same program does well elsewhere, for other nodes."""
    buggy, sound, others = named("n0", 5), named("n1", 10), named("n2", 6)
    body = 'case $NODE in n0*) echo "bad input" >&2; exit 1;; n2*) sleep 8;; esac'
    project.job("a", body, 'requirements = GLIDEIN_Site $(is) "SiteB"')
    where = {**dict.fromkeys(buggy + sound, "=="), **dict.fromkeys(others, "!=")}
    variables = "".join(f'VARS {name} is="{test}"\n' for name, test in where.items())
    after = f"JOB gate gate.sub\nPARENT gate CHILD {' '.join(sound)}"
    project.job("gate", "await later")
    project.dag(jobs(where, "a") + variables + after)
    project.start()
    project.until(lambda: all(map(project.decisions, buggy)))
    project.write("later", "")
    assert project.finish() == 1
    assert project.are("succeeded", *sound, *others)
    assert len(project.runs()) <= 1 + len(sound + others) + 3 * len(buggy)
    assert not any("CrabwrapAvoid" in ran.ad for ran in project.runs())
    assert_no_host_was_barred(project)


def test_a_retry_goes_straight_back_to_the_only_host_that_matches(project):
    """Plain retries at once."""
    project.job("a", '[ "$N" -gt 1 ]', 'requirements = Machine == "wn-b.localhost"')
    project.dag("JOB A a.sub")
    project.start()
    assert project.finish() == 0
    first, second = project.runs()
    assert first.host == second.host and "CrabwrapAvoid" not in second.ad
