"""What a queued job's expressions say, to HTCondor's own submit language and ClassAds."""

import random
import re

import classad2
import htcondor2
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from crabwrap import load_policy
from crabwrap.condor.additions import Additions
from crabwrap.condor.barring import macros_of
from crabwrap.core.causes import NO_MACHINE, SET_ASIDE
from crabwrap.core.history import History
from crabwrap.core.learn import door
from crabwrap.core.learn.knowledge import Bar, Knowledge, Pause
from crabwrap.core.placement import Avoid

POLICY = load_policy()
NOW, HOUR, DAY = 1_800_000_000, 3600, 86400
WORKS = ["0a0a0a0a", "12345678", ""]  # a node that was wired by hand may have no kind
ODD = [
    "wn1", "wn10", "wn1.org", "wn1xorg", "wn1.org.uk", "xwn1.org", "1", "10.0.0.1", "a.b", "a-b",
    "a_b", "a|b", "a,b", "a b", ".*", "wn[12]", "(", "a\\", 'a"b', 'a\\"', "$(JOB)", "$$(Name)",
    "$ENV(HOME)", "odd name;|=.org", "#1", "nœud7.fr", "-", "wn.", "^a$",
]  # fmt: skip
# HTCondor ignores the letter case of a name, and no pool has two that differ only by it.
names = st.sampled_from(ODD) | st.text("wn019.-_+*?$()[]{}|\\\"', é", min_size=1, max_size=8)


class Queued:
    """A job as its submit text makes it, with a clock that the test sets."""

    def __init__(self, knowledge=None, **additions):
        macros = macros_of(knowledge or Knowledge.blank(), POLICY)
        included = "\n".join(f"{key} = {value}" for key, value in macros.items())
        lines = Additions(
            policy=POLICY, history=History(), token="t", dag_id="d", learned_include="", **additions
        ).lines()
        text = "\n".join(included if line.startswith("include") else line for line in lines)
        submit = htcondor2.Submit(f"{text}\nqueue\n".replace("$(SUBMIT_TIME)", str(NOW)))
        keys = {key[3:]: key for key in submit if key.startswith("MY.")}
        keys.update(Requirements="requirements", PeriodicRemove="periodic_remove")
        self.ad = classad2.ClassAd({"JobStatus": 1, "NumJobStarts": 0, "QDate": NOW})
        for name, key in keys.items():
            line = f"{name} = " + re.sub(r"\btime\(\)", "MY.Now", submit.expand(key))
            # As condor_submit and condor_qedit read it. ExprTree would read other escapes.
            self.ad[name] = classad2.parseOne(line, classad2.Parser.Old).lookup(name)

    def is_kept_off(self, host, site, now):
        self.ad["Now"] = now
        machine = classad2.ClassAd({"Machine": host, **({"GLIDEIN_Site": site} if site else {})})
        matches = self.ad.lookup("Requirements").eval(self.ad, machine)
        assert type(matches) is bool
        return not matches

    def removal(self, now, **attributes):
        """The reason, if the schedd would remove it."""
        self.ad.update({"Now": now, **attributes})
        return self.ad.eval("PeriodicRemoveReason") if self.ad.eval("PeriodicRemove") else None


def bar(age, lasts, works):
    return Bar(why="", since=NOW - age, until=lasts and NOW - age + lasts, works=works)


def pause(age=0, trial=15, lasted=1, hosts=(), sites=()):
    since, where = NOW - age, {"hosts": list(hosts), "sites": list(sites)}
    return Pause(
        name="", why="", since=since, began=since, lasted=lasted, next_trial=NOW + trial, **where
    )


bars = st.builds(
    bar,
    st.floats(0, HOUR),
    st.none() | st.floats(1, 7 * DAY),
    st.lists(st.sampled_from(WORKS), max_size=2, unique=True),
)
few = st.just(()) | st.lists(names, max_size=2)
pauses = st.builds(
    pause, st.floats(0, 7 * HOUR), st.floats(0, HOUR), st.sampled_from([1, 3000]), few, few
)


def assert_agree(knowledge, work, is_trial, places, times):
    job = Queued(knowledge, work=work, is_trial=is_trial)
    # In a long list, an end may be late by a minute.
    latest = knowledge.replace(barred={})
    for level, its in knowledge.barred.items():
        latest.barred[level] = {
            name: b.replace(until=b.until + 61) if b.until and len(its) > 8 else b
            for name, b in its.items()
        }
    for host, site in places:
        for now in times:
            must, may = (
                door.is_closed(known, POLICY, work, host, site, now, is_trial)
                for known in (knowledge, latest)
            )
            assert must <= job.is_kept_off(host, site, now) <= may, (host, site, now)


@settings(max_examples=80)
@given(
    hosts=st.dictionaries(names, bars, max_size=8) | st.dictionaries(names, bars, min_size=9),
    sites=st.dictionaries(names, bars, max_size=12),
    paused=st.dictionaries(st.sampled_from(WORKS), pauses),
    work=st.sampled_from(WORKS),
    is_trial=st.booleans(),
    others=st.lists(st.tuples(names, st.none() | names), max_size=5),
)
@example({name: bar(0, None, []) for name in ODD[::2]}, {}, {}, "", False, [(n, None) for n in ODD])
@example({}, {name: bar(0, None, []) for name in ODD[1::2]}, {}, "", False, [("h", n) for n in ODD])
def test_a_job_is_kept_off_just_where_the_core_says(hosts, sites, paused, work, is_trial, others):
    knowledge = Knowledge.blank().replace(barred={"host": hosts, "site": sites}, pauses=paused)
    hosts_named = [*hosts, *(host for p in paused.values() for host in p.hosts)]
    sites_named = [*sites, *(site for p in paused.values() for site in p.sites)]
    places = [*others, *((h, None) for h in hosts_named), *(("h", s) for s in sites_named)]
    ends = [b.until for b in [*hosts.values(), *sites.values()] if b.until][:3]
    ends += [door.jobs_wait_until(p, POLICY) for p in paused.values()]
    times = [NOW, NOW + 12 * DAY, *(int(end) + step for end in ends if end for step in (0, 1))]
    assert_agree(knowledge, work, is_trial, places, times)


@pytest.mark.parametrize("seed", range(2))
def test_the_most_bars_and_pauses_are_still_an_expression_that_agrees(seed):
    luck, knowledge = random.Random(seed), Knowledge.blank()
    hosts = [*ODD, *(f"wn{n}.site{n % 7}.example.org" for n in range(600))]
    for host in luck.sample(hosts, door.MOST_BARRED):
        lasts, works = luck.choice([None, 600, 1200, 9600, 7 * DAY]), luck.randrange(3)
        knowledge.barred["host"][host] = bar(luck.uniform(0, 600), lasts, luck.sample(WORKS, works))
    knowledge.pauses = {f"{n:08}": pause() for n in range(20)}
    places = [(host, "Site") for host in [*ODD, *luck.sample(hosts, 150)]]
    assert_agree(
        knowledge, WORKS[seed], False, places, [NOW, NOW + 1000, NOW + HOUR, NOW + 12 * DAY]
    )


def test_hundreds_of_odd_names_are_not_too_deep_for_htcondor():
    knowledge = Knowledge.blank()
    knowledge.barred["site"] = {f"Site {n}": bar(0, 600 + n, []) for n in range(door.MOST_BARRED)}
    assert_agree(knowledge, "", False, [("h", f"Site {n}") for n in (0, 499, 500)], [NOW])


def test_one_more_among_a_thousand_changes_little_of_what_a_job_carries():
    knowledge = Knowledge.blank()
    knowledge.barred["host"] = {f"wn{n}.example.org": bar(0, 600 + n, []) for n in range(999)}
    old = macros_of(knowledge, POLICY)
    door.ban(knowledge, "host", "wn.example.org", NOW)
    new = macros_of(knowledge, POLICY)
    assert len([key for key in new if old[key] != new[key]]) == 2  # a part, and the digest
    assert Queued(knowledge).is_kept_off("WN.Example.org", None, NOW)


@given(
    avoid=st.builds(
        Avoid,
        hosts=st.lists(names, max_size=3),
        sites=st.lists(names, max_size=2),
        endings=st.text("0179", max_size=3),
        leaves_many=st.booleans(),
    ),
    others=st.lists(st.tuples(names, st.none() | names), max_size=10),
)
def test_a_retry_avoids_just_what_the_core_says_and_only_for_a_while(avoid, others):
    job, patience = Queued(avoid=avoid), round(POLICY.pool.patience)
    hosts = [*ODD, *avoid.hosts, "wn17a.x9.org", "wn.x1.org", "r7n0"]
    for host, site in [*others, *((h, None) for h in hosts), *(("h", s) for s in avoid.sites)]:
        assert job.is_kept_off(host, site, NOW + patience) == avoid.covers(host, site)
        assert not job.is_kept_off(host, site, NOW + patience + avoid.step_s(patience))


def test_a_raised_request_that_no_machine_takes_leaves_the_queue_after_a_day():
    job = Queued(is_unproven=True)
    assert job.removal(NOW + DAY) is None
    assert job.removal(NOW + DAY + 1) == NO_MACHINE
    assert job.removal(NOW + 2 * DAY, JobStatus=2) is None
    assert job.removal(NOW + 2 * DAY, JobStatus=1, NumJobStarts=1) is None  # a machine did take it
    assert Queued().removal(NOW + 2 * DAY) is None


def test_only_a_paused_kinds_lone_idle_jobs_are_set_aside():
    knowledge = Knowledge.blank().replace(pauses={WORKS[0]: pause()})
    due = NOW + round(door.set_aside_after(POLICY)) + 1

    def removal(now, work=WORKS[0], is_trial=False, **attributes):
        return Queued(knowledge, work=work, is_trial=is_trial).removal(now, **attributes)

    assert (removal(due - 1), removal(due), removal(NOW + DAY)) == (None, SET_ASIDE, None)
    assert removal(due, WORKS[1]) is removal(due, is_trial=True) is None
    assert removal(due, JobStatus=2) is removal(due, TotalSubmitProcs=2) is None
