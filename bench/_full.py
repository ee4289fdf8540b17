"""The knowledge of a DAG on a very large pool, with every table at its bound."""

from __future__ import annotations

import random
from collections.abc import Sequence

from crabwrap.core.learn import door
from crabwrap.core.learn.experience import Needs
from crabwrap.core.learn.knowledge import (
    MOST_KINDS,
    MOST_PLACES,
    Bar,
    Fit,
    Kind,
    Knowledge,
    Known,
    Mark,
    Place,
    Result,
    Sample,
    Size,
)
from crabwrap.core.learn.observation import WINDOW
from crabwrap.core.learn.sizing import KEPT
from crabwrap.core.text import digest
from crabwrap.core.units import input_class
from crabwrap.store.experience import MOST_FILES, Experience

_NAMES = (
    "b9g{rack:02}p{n:04}.cern.ch",
    "cmswn{n:04}.fnal.gov",
    "compute-{rack}-{n}.ultralight.org",
    "e{n:04}.chtc.wisc.edu",
    "wn-{rack:03}-{n:04}-a.cr.cnaf.infn.it",
    "c01-{rack:03}-{n:04}.gridka.de",
    "red-c{n:04}.unl.edu",
    "osgvo-docker-pilot-ospool-{pod}.nrp-nautilus.io",  # these share little with one another
)
WHY = (
    "4 nodes failed here, and the same work does better elsewhere: exit 127: error while loading"
    " shared libraries: libfit.so: cannot open shared object file: No such file or directory"
)


def host_name(n: int) -> str:
    pod = digest(str(n), 15)
    return _NAMES[n % len(_NAMES)].format(n=n // len(_NAMES), rack=n // 320, pod=pod)


def site_name(n: int) -> str:
    return f"T2_{n % len(_NAMES)}_Site{n // 2000}"


def kinds(first: Sequence[str] = ()) -> list[str]:
    return [*first, *(digest(f"kind {n}") for n in range(MOST_KINDS - len(first)))]


def bar(luck: random.Random, works: Sequence[str], now: float) -> Bar:
    """Of 10 minutes doubled up to seven times, part of the way through, and for some kinds or all.

    It has 15 minutes more to go, so that none ends while a benchmark runs.
    """
    lasts = 600 * 2 ** luck.randrange(8)
    since = int(now) - luck.randrange(lasts)  # the event log's times are whole
    kept_out = sorted(set(luck.choices(works, k=luck.choice([0, 1, 1, 1, 2]))))
    return Bar(why=WHY, since=since, until=since + lasts + 900, works=kept_out)


def fill(known: Knowledge, works: Sequence[str], now: float) -> None:
    """A third of the hosts have marks, each kind has a full window, and a third have a size."""
    luck = random.Random(0)
    barred = set(luck.sample(range(MOST_PLACES), door.MOST_BARRED))
    for n in range(MOST_PLACES):
        host, site = host_name(n), site_name(n)
        marks = [
            Mark(
                work=luck.choice(works),
                node=digest(f"{n} {mark}", 6),
                host=host,
                began=int(now) - luck.randrange(86400),
                wall_s=luck.randrange(3600),
            )
            for mark in range(6 if n in barred else luck.choice([0, 0, 0, 0, 1, 2]))
        ]
        known.places["host"][host] = Place(
            site=site, runs=luck.randrange(8, 200), failures=len(marks), marks=marks
        )
        known.places["site"][site] = Place(site=site, runs=25_000, failures=500)
        if n in barred:
            known.places["host"][host].strikes = 1
            known.barred["host"][host] = bar(luck, works, now)
    for number, work in enumerate(works):
        kind = known.kinds[work] = Kind(name=f"stage{number}", successes=3000, failures=60)
        kind.usual_rate = 0.02
        kind.recent = [
            Result(
                failed=luck.random() < 0.02,
                host=host_name(n),
                site=site_name(n),
                began=int(now) - luck.randrange(3600, 7200),
                wall_s=luck.randrange(3600),
                is_repeat=False,
            )
            for n in luck.sample(range(MOST_PLACES), WINDOW)
        ]
        kind.fits = fits(luck)
        known.known[work] = Known(identity=digest(work, 16), host=host_name(0), site=site_name(0))
        if number % 3 == 0:
            known.sizes[work] = {"memory": Size(amount=256, asked=128, least=128, most=256)}


def fits(luck: random.Random) -> dict[str, Fit]:
    """Needs that grow with the input, which is the dearest case for the rule."""
    inputs = [input_class(luck.uniform(1e8, 1e9)) for _ in range(KEPT)]
    return {
        resource: Fit(
            asked=asked,
            samples=[
                Sample(need=round(mb * luck.uniform(1, 1.2)), wall_s=3600, input_mb=mb)
                for mb in inputs
            ],
            shortages=9,
            worked=2 * asked,
        )
        for resource, asked in (("memory", 1024), ("disk", 4096))
    }


def fill_experience(shared: Experience, works: Sequence[str], now: float) -> None:
    """Its quarantines are of other hosts than the DAG's own."""
    luck, identities = random.Random(1), [digest(work, 16) for work in works]
    for n in range(MOST_FILES - 1):
        needs = Needs(name=f"stage{n}", time=now, fits=fits(luck))
        shared.save_needs(digest(f"other {n}", 16), needs)
    hosts = map(host_name, range(MOST_PLACES, MOST_PLACES + door.MOST_BARRED))
    quarantines = {host: bar(luck, identities, now) for host in hosts}
    shared.save_bars(shared.quarantines_file, {"host": quarantines, "site": {}})
    bans = {f"banned{n}.example.org": Bar(why="banned by a person", since=now) for n in range(20)}
    shared.save_bars(shared.bans_file, {"host": bans, "site": {}})
