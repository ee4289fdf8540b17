"""HTCondor, given the macros, keeps a job off just the hosts that the core says are closed."""

import time

import classad2
import pytest

from crabwrap import load_policy
from crabwrap.condor.barring import BARRED, macros_of
from crabwrap.core.learn import door
from crabwrap.core.learn.knowledge import Bar, Knowledge

POLICY, NOW = load_policy("default"), time.time()
HOSTS = [
    *(f"wn{n}.{domain}" for n in (1, 11, 12, 21) for domain in ("a.org", "a.org.uk", "a-org")),
    *("wn1", "wn2", "xwn1.a.org", "10.0.0.1", "10.0.0.11", "odd name;|=.a.org", "nœud.a.org"),
]
WORKS = ["aaaa1111", "bbbb2222", "aaaa", ""]


def is_barred(macros, work, host, site=None):
    lines = (f"{key[3:]} = {value}" for key, value in macros.items() if key.startswith("MY."))
    job = classad2.ClassAd(f"[{'; '.join(lines)}; Requirements = {BARRED} =?= true]")
    known = {"Machine": host, "GLIDEIN_Site": site, "Requirements": True}
    machine = classad2.ClassAd({key: value for key, value in known.items() if value})
    if work:
        job["CrabwrapWork"] = work
    return job.symmetricMatch(machine)


def barring(names, level="host", shift=0):
    known = Knowledge.blank()
    for n, name in enumerate(names, shift):
        until = [None, NOW + 86400, NOW - 300][n % 3]
        works = [[], WORKS[:1], WORKS[:2], [""]][n % 4]
        known.barred[level][name] = Bar(why="", since=0, until=until, works=works)
    return known


@pytest.mark.parametrize("shift", range(4))
@pytest.mark.parametrize("names", [HOSTS[:5], HOSTS[::2], HOSTS[1::2], HOSTS], ids=len)
def test_few_bars_or_many_close_the_hosts_that_the_core_says(names, shift):
    known = barring(names, shift=shift)
    macros = macros_of(known, POLICY)
    for host in HOSTS:
        for work in WORKS:
            is_closed = door.is_closed(known, POLICY, work, host, None, time.time())
            assert is_barred(macros, work, host) == is_closed, (host, work)


def test_many_sites_are_barred_whatever_their_case_and_a_host_may_have_none():
    macros = macros_of(barring([f"Site {n}" for n in range(20)], "site"), POLICY)
    assert is_barred(macros, "any", "wn1", "SITE 0")
    assert not is_barred(macros, "any", "wn1", "Site 00")
    assert not is_barred(macros, "any", "wn1")


def test_one_more_among_a_thousand_changes_little_of_what_a_job_carries():
    names = [f"wn{n}.example.org" for n in range(1000)]
    old, new = (macros_of(barring(each), POLICY) for each in (names[:-1], names))
    assert len([key for key in new if old[key] != new[key]]) == 2  # a part, and the digest
    assert is_barred(new, "any", names[0]) and not is_barred(new, "any", "wn.example.org")
