"""The state that release 1.0.0 stored opens whole, and the hooks go on from it. No pool."""

import json
import time

import pytest
from offline import exited, started, submitted
from released.upgrade import BANNED, Released, is_kept_off

from crabwrap import load_policy
from crabwrap.store.folder import Folder
from crabwrap.store.learned import load_knowledge

RUNNING_JOB, RESUBMITTED_JOB, POSTING_JOB = 9000014, 9000013, 9000005


@pytest.fixture
def old(tmp_path):
    dag = Released(tmp_path)
    yield dag
    assert not dag.set_aside()


def cut_to(expected, found):
    """`found`, less the fields that a later release has added."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return {key: cut_to(expected[key], found[key]) for key in expected if key in found}
    if isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        return [cut_to(*pair) for pair in zip(expected, found)]
    return found


def without(keys, lines):
    return [{key: value for key, value in line.items() if key not in keys} for line in lines]


def attempt(old, node, code, host="wn-a.localhost", log=""):
    """PRE, a job and POST. Returns POST's exit code."""
    assert old.hook("pre", node) == 0
    old.cluster += 1
    notes = old.submit(node).expand("submit_event_user_notes")
    token, work = notes.split("~~")[1:3]
    old.append(submitted(old.cluster, node, token, work) + started(old.cluster, host))
    old.append(exited(old.cluster, code))
    (old.path / "a.err").write_text(log)
    return old.hook("post", node, old.cluster, code)


@pytest.mark.parametrize("command", ["status --json", "hosts --json", "history"])
def test_a_command_answers_as_the_release_did(old, command):
    name, *options = command.split()
    expected = old.answer(name)
    assert cut_to(expected, old.ask(name, "my.dag", *options)) == expected


def test_explain_answers_as_the_release_did(old):
    expected = old.answer("explain")
    found = [old.ask("explain", "my.dag", each["node"], "--json")[0] for each in expected]
    assert len(expected) == 11
    assert cut_to(expected, found) == expected


def test_a_replay_decides_as_the_release_did(old):
    # A replay words its reasons afresh, and a new setting changes every policy's hash.
    expected = without({"reason", "policy"}, old.answer("replay"))
    assert cut_to(expected, old.ask("replay", "my.dag", "--json")) == expected


def test_the_answers_stand_once_the_learned_state_has_been_written_again(old):
    old.hosts("--ban", "wn-z.localhost")
    old.hosts("--clear", "wn-z.localhost")
    for name in ("status", "hosts"):
        expected = old.answer(name)
        assert cut_to(expected, old.ask(name, "my.dag", "--json")) == expected


@pytest.mark.parametrize(
    ("node", "code"), [("first", 5), ("parked", 4), ("waiting", 4), ("failed", 2)]
)
def test_pre_keeps_a_node_where_it_was(old, node, code):
    before = old.node(node)
    assert old.hook("pre", node) == code
    after = old.node(node)
    assert (after["state"], after["history"]) == (before["state"], before["history"])


def test_a_post_that_runs_again_gives_its_old_answer_and_counts_nothing(old):
    before = old.node("failed")["history"]
    assert old.hook("post", "failed", 9000017, 1) == 2
    assert old.node("failed")["history"] == before


def test_a_new_attempt_leaves_the_earlier_entries_equal(old):
    before = old.node("waiting")["history"]
    old.end_the_wait()
    assert attempt(old, "waiting", 75) == 1
    after = old.node("waiting")
    assert after["history"][:-1] == before
    # Its first failure was on the host that has since been banned, so that one is given back.
    assert (after["retries"], after["history"][-1]["decision"]["refunded"]) == (1, [0])


def test_a_job_that_was_removed_with_its_dag_counts_once_and_keeps_its_request(old):
    before = old.node("running")["history"]
    assert [old.hook("pre", "running"), old.hook("pre", "running")] == [0, 0]
    after = old.node("running")
    *earlier, settled = after["history"]
    assert earlier == before
    assert settled["outcome"]["job_id"] == f"{RUNNING_JOB}.0"
    assert settled["decision"]["free"] == "blameless"
    assert (after["retries"], after["request"]) == (1, {"memory": 416})
    assert old.submit("running").expand("request_memory") == "416"


def test_the_overrides_of_a_resubmit_still_hold(old):
    before = old.node("resubmitted")["history"]
    assert old.hook("pre", "resubmitted") == 0
    submit, after = old.submit("resubmitted"), old.node("resubmitted")
    asked = [submit.expand(key) for key in ("request_memory", "request_disk", "priority")]
    assert asked == ["300", "30MB", "5"]
    assert (after["history"][:2], after["resubmits"]) == (before, 1)
    assert after["history"][2]["outcome"]["job_id"] == f"{RESUBMITTED_JOB}.0"


@pytest.mark.parametrize(("hook", "code"), [("pre", 5), ("post", 0)])
def test_an_own_post_that_was_cut_short_runs_again_without_the_log(old, hook, code):
    old.log.write_text("")
    assert [old.hook(hook, "posting", POSTING_JOB, 0) for _ in range(2)] == [code, code]
    (settled,) = old.attempts("posting")
    outcome = settled["outcome"]
    assert (outcome["host"], outcome["exit_code"], outcome["post_code"]) == ("wn-a.localhost", 0, 0)
    assert (old.path / "post.calls").read_text() == "posting 0 9000005.0 0 9000002\n"


def test_a_node_that_has_not_started_gets_the_size_that_its_siblings_needed(old):
    assert old.hook("pre", "last") == 0
    assert old.submit("last").expand("request_memory") == "418"


def test_what_was_known_of_a_failure_now_belongs_to_the_kind_that_met_it(old):
    old.hosts("--clear", BANNED)  # which stores it all again
    kinds = load_knowledge(Folder(old.state), load_policy()).kinds
    (bug,) = kinds["28013e9f"].prospects.values()
    assert (bug.exhausted, bug.recovered) == (1, False)
    assert not kinds["3ccddfd4"].prospects


def test_a_pause_goes_on_for_the_kinds_that_were_failing(old):
    path, now = old.state / "learned.json", time.time()
    pause = {"since": now, "began": 1798227155, "lasted": 9, "next_trial": now + 99, "why": "down"}
    path.write_text(json.dumps({**json.loads(path.read_text()), "pause": pause}))
    old.hosts("--clear", BANNED)
    pauses = load_knowledge(Folder(old.state), load_policy()).pauses
    assert {work: each.why for work, each in pauses.items()} == {"28013e9f": "down"}


def test_the_ban_and_the_hosts_records_outlast_further_attempts(old):
    before = old.hosts()["wn-b.localhost"]
    codes = [attempt(old, "last", code, "wn-b.localhost") for code in (9, 0)]
    assert codes == [1, 0]
    hosts = old.hosts()
    assert (hosts[BANNED]["state"], hosts[BANNED]["until"]) == ("banned", None)
    after = hosts["wn-b.localhost"]
    assert (after["runs"], after["failures"]) == (before["runs"] + 2, before["failures"] + 1)
    assert old.hook("pre", "running") == 0
    assert is_kept_off(old.submit("running"), BANNED)
    assert not is_kept_off(old.submit("running"), "wn-a.localhost")
