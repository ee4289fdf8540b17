"""What comes back from a worker makes POST read or delete nothing outside the node's folder."""

import json
import os
import shutil
import sys
import zlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from crabwrap import Outcome
from crabwrap.attempt.runner.lines import submit_lines
from crabwrap.attempt.runner.returned import clear_checkpoints, read_back
from crabwrap.condor.job import Job
from crabwrap.core.causes import cause_of
from crabwrap.worker.manifest import MANIFEST

SECRET = b"someone else's"
MEASURE = [len(SECRET), zlib.crc32(SECRET)]
WATCHED = []


def note_opening(event, arguments):
    if WATCHED and event in ("open", "os.scandir", "os.listdir") and isinstance(arguments[0], str):
        WATCHED.append(os.path.realpath(arguments[0]))


sys.addaudithook(note_opening)


def packed(files, **facts):
    entries = {**files, "report.json": json.dumps({"exitCode": 1, "runner": facts}).encode()}
    return b"".join(
        json.dumps({"name": name, "size": len(data)}).encode() + b"\n" + data
        for name, data in entries.items()
    )


def manifest_of(name):
    return json.dumps({"attempt": "t", "files": {name: MEASURE}}).encode()


class Return:
    """A prepared attempt, and beside its node a folder with a sound checkpoint 1 in it."""

    def __init__(self, node):
        node.policy = {"checkpoints": {"enabled": True, "keep": 1}}
        self.job, self.outside = node.job(), node.root / "outside"
        submit_lines(self.job)
        self.work, self.store = node.state / "work/A", node.store
        self.bundle = self.work / "returned.t.1.0"
        (self.outside / "1").mkdir(parents=True)
        (self.outside / "1/state").write_bytes(SECRET)
        (self.outside / "1" / MANIFEST).write_bytes(manifest_of("state"))
        (self.outside / "bundle").write_bytes(packed({}, cause="host"))

    def post(self, **ending):
        before = self.files_outside()
        WATCHED.append("")
        try:
            outcome = Outcome(node="A", **(ending or {"exit_code": 1}))
            outcome = read_back(self.job, Job(cluster=1, proc=0), outcome)[0]
            if cause_of(outcome) is None:
                clear_checkpoints(self.job)
        finally:
            opened = list(WATCHED)
            WATCHED.clear()
        assert [path for path in opened if path.startswith(str(self.outside))] == []
        assert self.files_outside() == before
        return outcome

    def files_outside(self):
        return {path: path.is_file() and path.read_bytes() for path in self.outside.rglob("*")}


@pytest.fixture
def back(node):
    return Return(node)


def test_a_sound_bundle_is_taken_in(back):
    files = {"checkpoints/1/state": SECRET, f"checkpoints/1/{MANIFEST}": manifest_of("state")}
    back.bundle.write_bytes(packed(files))
    assert back.post().checkpointed
    assert (back.store / "1/state").read_bytes() == SECRET


@pytest.mark.parametrize(
    "name", ["dumps/../../../../../../outside/new", "{outside}/new", "dumps//x", "dumps/\0", ""]
)
def test_an_entry_that_leads_out_spoils_the_bundle(back, name):
    back.bundle.write_bytes(packed({name.format(outside=back.outside): b"x"}))
    assert "not a place inside it" in back.post().findings["runner"]


@pytest.mark.parametrize("name", ["../../../../../../../outside/1/state", "{outside}/1/state"])
def test_a_manifest_cannot_name_a_file_elsewhere(back, name):
    manifest = manifest_of(name.format(outside=back.outside))
    back.bundle.write_bytes(packed({f"checkpoints/1/{MANIFEST}": manifest}))
    outcome = back.post()
    assert not outcome.checkpointed
    assert outcome.findings["checkpoints"][0].endswith("outside/1/state is missing")


def test_a_report_cannot_name_a_folder_to_remove_or_read(back):
    back.store.mkdir(parents=True)
    names = [os.path.relpath(back.outside / "1", back.store), str(back.outside / "1"), ".."]
    checkpoints = {"unusable": names, "new": names, "restart": names[1]}
    back.bundle.write_bytes(packed({}, checkpoints=checkpoints, dumps=str(back.outside)))
    assert back.post().findings == {}
    assert back.store.exists()


@pytest.mark.parametrize("exit_code", [0, 1])
@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("returned.t.1.0", "bundle"),
        ("attempt.t.1.0", "."),
        ("checkpoints", "."),
        ("checkpoints/0", "."),
        ("checkpoints/0/.crabwrap-checkpoints", "."),
        ("checkpoints/0/.crabwrap-checkpoints/1", "1"),
        ("checkpoints/0/.crabwrap-checkpoints/2/state", "1/state"),
        (f"checkpoints/0/.crabwrap-checkpoints/3/{MANIFEST}", f"1/{MANIFEST}"),
    ],
)
def test_no_link_is_followed(back, link, target, exit_code):
    """A job on a shared file system writes to these places itself."""
    back.bundle.write_bytes(packed({}, checkpoints={"unusable": ["1"]}))
    link = back.work / link
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(back.outside / target)
    if link.name == "state":
        link.with_name(MANIFEST).write_bytes(manifest_of("state"))
    outcome = back.post(exit_code=exit_code)
    assert (outcome.cause, outcome.checkpointed) == (None, None)


def test_a_pipe_in_place_of_the_bundle_is_not_waited_for(back):
    os.mkfifo(back.bundle)
    assert cause_of(back.post()) == "exit"


def test_a_bundle_that_was_cut_short_is_not_used(back):
    back.bundle.write_bytes(packed({"dumps/rank_0": b"x" * 1000}, cause="host")[:500])
    outcome = back.post()
    assert outcome.cause is None
    assert "it ends within dumps/rank_0" in outcome.findings["runner"]


def test_the_report_of_an_earlier_run_does_not_explain_a_hold(back):
    back.bundle.write_bytes(packed({}, cause="hang"))
    assert cause_of(back.post(hold_code=46)) == "runtime"


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "1", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["notes", "unusable", "new", "restart", "before", "error"]), inner
        )
    ),
    max_leaves=4,
)
FACTS = "cause own_code message memory_peak_mb stderr_tail missing_outputs probes checkpoints"


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(facts=st.dictionaries(st.sampled_from(FACTS.split()), JSON))
def test_no_report_turns_a_failure_into_a_success(back, facts):
    shutil.rmtree(back.work / "attempt.t.1.0", ignore_errors=True)
    back.bundle.write_bytes(packed({}, **facts))
    outcome = back.post()
    assert cause_of(outcome) == "exit"
    assert json.dumps(outcome.to_json(), allow_nan=False)
