"""What the real collector says of the machines that a node's requirements match."""

import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from crabwrap.attempt import machines
from crabwrap.attempt.context import Context
from crabwrap.attempt.machines import matches_of
from crabwrap.condor import pool
from crabwrap.core.policy import Policy
from crabwrap.store.folder import Folder
from crabwrap.store.run import DagRun

pytestmark = pytest.mark.pool


@pytest.fixture
def node(project):
    def made(submit=""):
        project.job("a", submit=submit)
        folder = Folder(project.path / "state")
        folder.create()
        context = Context.of(folder, Policy(), DagRun(), "A")
        return context.replace(directory=str(project.path), submit="a.sub")

    return made


def sites(matches):
    return matches and "".join(sorted(machine.site[-1] for machine in matches.machines))


def kept(context):
    return list(Path(context.folder.path).glob("pool-*"))


@pytest.mark.parametrize(
    "submit, expected",
    [
        ("request_memory = 1TB\nrequest_disk = 900TB", "ABC"),
        ('requirements = GLIDEIN_Site == "SiteA" || TARGET.Machine == "wn-b.localhost"', "AB"),
        ('requirements = false\n+Requirements = GLIDEIN_Site == "SiteC"', "C"),
        ('+S = "SiteB"\n+T = MY.S\nrequirements = stringListMember(GLIDEIN_Site, T)', "B"),
        ('requirements = Memory >= RequestMemory && "MY.Owner" != Machine', "ABC"),
        ("requirements = HasUnicorn", ""),
        ("requirements = TARGET.HasUnicorn =!= true", "ABC"),
        ('requirements = (GLIDEIN_Site != "SiteA") && MY.CrabwrapBarred =!= true && false', "BC"),
        ("request_cpus = 17", ""),
        ("request_gpus = 1", ""),
        ('requirements = Owner == "me"', None),
        ("requirements = MY.Unset > 1", None),
        ("requirements = Memory > 2 * RequestMemory", None),
        ("requirements = SlotID == $(Process)", None),
        ("+A = B\n+B = A\nrequirements = A", None),
        ("requirements = 1 +* 2", None),
        ("universe = local", None),
    ],
)
def test_requirements(node, submit, expected):
    assert sites(matches_of(node(submit))) == expected


def test_a_busy_machine_counts_whole_and_its_sizes_are_real(project, node):
    context = node('requirements = Machine == "wn-a.localhost" && Memory >= 16384 && Cpus >= 16')
    project.job("busy", "await end", 'requirements = Machine == "wn-a.localhost"')
    project.run("condor_submit", "JOB=busy", "busy.sub")
    busy = ("condor_status", "-af", "Name", "-constraint", "DynamicSlot")
    project.until(lambda: "wn-a" in project.run(*busy).stdout)
    matches = matches_of(context)
    assert [(m.host, m.memory_mb) for m in matches.machines] == [("wn-a.localhost", 16384)]
    assert matches.is_whole
    assert matches.machines[0].disk_mb > 10


def test_a_host_that_it_ran_on_must_be_among_them(node):
    context = node('requirements = GLIDEIN_Site != "SiteA"')
    assert sites(matches_of(context, "WN-B.localhost")) == "BC"
    assert matches_of(context, "wn-a.localhost") is None


def test_a_pool_larger_than_one_query(node, monkeypatch):
    monkeypatch.setattr(pool, "MOST_SLOTS", 2)
    matches = matches_of(node(), "wn-c.localhost")
    assert (sites(matches), matches.is_whole) == ("ABC", False)
    assert matches_of(node(), 'gone" || true || "') is None


def test_answers_are_kept_for_a_while_in_few_files(node, monkeypatch):
    context = node()
    assert sites(matches_of(context, keep=False)) == "ABC"
    assert not kept(context)
    matches_of(context)
    kept(context)[0].write_text(kept(context)[0].read_text().replace("SiteA", "SiteX"))
    first = matches_of(context)
    assert sites(first) == "ABC"
    monkeypatch.setenv("PATH", "")
    assert matches_of(context) == first
    monkeypatch.setattr(machines, "FRESH_S", 0)
    assert matches_of(context) is None


def test_a_kept_answer_imports_little(project, node):
    matches_of(node())
    script = """if True:
        import sys
        before = set(sys.modules)
        from crabwrap.attempt.context import Context
        from crabwrap.attempt.machines import matches_of
        from crabwrap.core.policy import Policy
        from crabwrap.store.folder import Folder
        from crabwrap.store.run import DagRun
        context = Context.of(Folder("state"), Policy(), DagRun(), "A").replace(submit="a.sub")
        count, heavy = matches_of(context).count, {"subprocess", "classad2", "typing"} - before
        print(count, *heavy.intersection(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=project.path) == b"3\n"


def test_a_collector_that_hangs_is_waited_for_once(node, monkeypatch):
    monkeypatch.setattr(pool, "PATIENCE_S", 2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("_CONDOR_COLLECTOR_HOST", f"127.0.0.1:{silent.getsockname()[1]}")
        asked = Mock(wraps=machines.find)
        monkeypatch.setattr(machines, "find", asked)
        assert [matches_of(node(f"request_cpus = {n}")) for n in range(1, 9)] == [None] * 8
        assert asked.call_count == 1
        monkeypatch.delenv("_CONDOR_COLLECTOR_HOST")
