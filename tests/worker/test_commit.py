"""A checkpoint counts when every rank has committed it, and only while its files are unchanged."""

import os
import signal

import pytest

from crabwrap.attempt.runner.returned import clear_checkpoints

TOOLS = """write() { mkdir -p "$CRABWRAP_CHECKPOINTS/$1"; echo "state $1" >"$CRABWRAP_CHECKPOINTS/$1/${2:-state}"; }
commit() { "$CRABWRAP_COMMIT" "$CRABWRAP_CHECKPOINTS/$@"; }
save() { for n in "$@"; do write $n; commit $n; done; }
"""  # noqa: E501


@pytest.fixture(params=["carried", "shared", "local"])
def node(node, request):
    place = {
        "carried": {},
        "shared": {"directory": "../not/yet/there"},
        "local": {"local_directory": str(node.root / "fast")},
    }[request.param]
    node.policy = {"checkpoints": {"enabled": True, **place}}
    node.place = request.param
    return node


def only(*places):
    return pytest.mark.parametrize("node", places, indirect=True)


def fail_after(node, script, **how):
    attempt = node.run(f"{TOOLS}{script}\nexit 1", **how)
    if node.place == "shared":
        [node.store] = (node.root / "not/yet/there").glob("A.*/0")
    return attempt


def restart(node, **how):
    """What the next attempt finds."""
    return fail_after(node, '[ -z "$CRABWRAP_RESTART" ] || cat "$CRABWRAP_RESTART"/*', **how).out


def notes(outcome):
    return "\n".join(outcome.findings["checkpoints"])


def flip(path, text=b"state 2"):
    data = path.read_bytes()
    assert text in data
    path.write_bytes(data.replace(text, text[:-1] + b"3"))


def test_the_newest_are_kept_and_go_when_the_node_succeeds(node):
    assert restart(node) == ""
    first = fail_after(node, "save 8 9 10")
    assert first.post().checkpointed
    assert node.kept() == ["10", "9"]
    account = first.facts["checkpoints"]
    assert account["commits"] == 3 and account["checksum_s"] > 0 and account["fsync_s"] > 0
    assert (account["copy_s"] > 0) == (node.place != "shared")

    assert fail_after(node, "save 11").post().checkpointed
    assert node.kept() == ["10", "11"]
    assert not fail_after(node, "").post().checkpointed
    last = node.run('cat "$CRABWRAP_RESTART/state"')
    assert (last.out, notes(last.post())) == ("state 11\n", "resumed from checkpoint 11")
    clear_checkpoints(last.job)
    assert node.kept() == []
    assert list(node.root.glob("fast/*")) == []


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("write 2; kill -9 $$", "it was never committed"),
        ("write 2; commit 2 --rank 1 --ranks 3", "rank 0, 2 never committed"),
        (
            "write 2; commit 2 --rank 1 --ranks 2 --invalid; commit 2 --rank 0 --ranks 2",
            "rank 1 reported its part invalid",
        ),
        (
            "write 2; commit 2 --rank 0 --ranks 2; commit 2 --rank 1 --ranks 3",
            "rank 0 said --ranks 2, but rank 1 said --ranks 3",
        ),
        (
            'write 2; ln -s state "$CRABWRAP_CHECKPOINTS/2/last"; commit 2',
            "last is not a plain file",
        ),
        ('mkdir "$CRABWRAP_CHECKPOINTS/2"; commit 2', "it has no files"),
    ],
)
@only("carried", "shared")
def test_an_unfinished_checkpoint_leads_to_the_one_before(node, script, why):
    outcome = fail_after(node, f"save 1; {script}").post()
    assert f"checkpoint 2 does not count: {why}" in notes(outcome)
    assert restart(node) == "state 1\n"


@only("carried")
def test_a_commit_killed_as_it_reads_leaves_nothing_that_counts(node):
    script = """save 1; write 2; cd "$CRABWRAP_CHECKPOINTS"; truncate -s 200G 2/sparse
        "$CRABWRAP_COMMIT" 2 &
        until [ -d 2/.crabwrap-votes/sealing ]; do sleep 0.02; done; kill -9 $!"""
    assert "2 does not count: its commit did not finish" in notes(fail_after(node, script).post())
    assert restart(node) == "state 1\n"


@only("carried")
def test_ranks_that_commit_at_once_seal_it_once(node):
    script = "for r in $(seq 0 7); do (write 1 r$r; commit 1 --rank=$r --ranks=8) & done; wait"
    attempt = fail_after(node, script)
    assert (attempt.err, attempt.facts["checkpoints"]["commits"]) == ("", 1)
    attempt.post()
    assert restart(node) == "state 1\n" * 8


def test_a_byte_flipped_in_storage_is_found_by_the_next_attempt(node):
    fail_after(node, "save 1 2").post()
    flip(node.store / "2/state")
    second = node.run('cat "$CRABWRAP_RESTART/state"')
    assert second.out == "state 1\n"
    assert "skipped damaged checkpoint 2: state has changed" in notes(second.post())


def test_a_byte_flipped_on_the_worker_is_found_by_post(node):
    outcome = fail_after(node, 'save 1 2; echo "state 3" >"$CRABWRAP_CHECKPOINTS/2/state"').post()
    assert "skipped damaged checkpoint 2: state has changed" in notes(outcome)
    assert node.kept() == ["1"]


def test_a_checkpoint_that_the_payload_cannot_use_is_not_offered_again(node):
    fail_after(node, "save 1 2").post()
    outcome = fail_after(node, '"$CRABWRAP_COMMIT" "$CRABWRAP_RESTART" --invalid').post()
    assert "the payload could not use checkpoint 2" in notes(outcome)
    assert restart(node) == "state 1\n"


def test_the_number_of_a_damaged_checkpoint_can_be_used_again(node):
    fail_after(node, "save 1 2").post()
    flip(node.store / "2/state")
    assert fail_after(node, "save 2").post().checkpointed
    assert restart(node) == "state 2\n"


def test_folders_and_odd_names_survive(node):
    script = """write 1 'a b,"é'; cd "$CRABWRAP_CHECKPOINTS/1"; mkdir -p empty sub/dir
        touch "sub/dir/$(printf '\\377')"; commit 1"""
    fail_after(node, script).post()
    listed = node.run('cd "$CRABWRAP_RESTART"; find * | sort').out.splitlines()
    assert listed == ['a b,"é', "empty", "sub", "sub/dir", "sub/dir/\ufffd"]


def test_a_repeated_post_gives_the_same_answer(node):
    attempt = fail_after(node, 'save 1 2; echo x >"$CRABWRAP_CHECKPOINTS/2/state"')
    assert attempt.post() == attempt.post()
    assert restart(node) == "state 1\n"


@only("carried")
def test_a_checkpoint_can_be_made_in_the_grace_period(node):
    node.policy["runner"] = {"silence": 4, "grace": 20}
    outcome = fail_after(node, "trap 'save 1; exit' TERM; sleep 30 & wait").post()
    assert (outcome.cause, outcome.checkpointed) == ("hang", True)


@only("shared")
def test_a_shared_place_survives_a_job_that_returns_nothing(node):
    attempt = fail_after(node, "save 1")
    os.unlink(attempt.returned)
    assert attempt.post(hold_code=46).checkpointed
    assert restart(node) == "state 1\n"


@only("carried")
def test_what_was_packed_at_an_eviction_serves_the_next_run(node):
    evicted = node.start(f"{TOOLS}save 1; touch ready; exec sleep 30")
    evicted.wait_for("ready")
    evicted.process.send_signal(signal.SIGTERM)
    spooled = (evicted.finish().scratch / ".crabwrap-return").read_bytes()
    assert restart(node, files={".crabwrap-return": spooled}) == "state 1\n"


@only("carried")
def test_each_job_of_a_node_keeps_its_own_progress(node):
    jobs = [fail_after(node, "save 1"), fail_after(node, "save 7", proc=1), node.run("", proc=2)]
    assert [job.post().checkpointed for job in jobs] == [True, True, None]
    assert (restart(node), restart(node, proc=1)) == ("state 1\n", "state 7\n")


@only("local")
def test_a_local_place_that_cannot_be_made_is_done_without(node):
    (node.root / "fast").touch()
    outcome = fail_after(node, "save 1").post()
    assert outcome.checkpointed
    assert "the local directory was not used" in notes(outcome)


@only("shared")
def test_a_shared_place_that_cannot_be_made_stops_the_payload(node):
    (node.root / "not").touch()
    attempt = node.run("echo ran")
    assert (attempt.status, attempt.out) == (125, "")
    assert "Not a directory" in attempt.post().message


@only("carried")
def test_a_misused_commit_says_how_to_use_it(node):
    misuses = {
        "": "name one folder",
        "/etc": "is not in $CRABWRAP_CHECKPOINTS",
        '"$CRABWRAP_CHECKPOINTS/last"': "named by a number",
        "5": "Write the checkpoint, then commit it",
        "1 --rank 0": "give both --rank and --ranks",
        "1 --rank 2 --ranks 2": "--rank counts from 0",
        "1 --rank x --ranks 2": "needs a whole number",
        "1 --valid": "there is no option --valid",
    }
    script = "".join(f'"$CRABWRAP_COMMIT" {words} 2>&1; echo "=$?"\n' for words in misuses)
    answers = fail_after(node, f"write 1\n{script}").out.split("=2\n")
    assert len(answers) == len(misuses) + 1
    for answer, expected in zip(answers, misuses.values()):
        assert expected in answer
