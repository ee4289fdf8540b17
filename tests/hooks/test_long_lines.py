"""A rule's regex finds its text in a huge progress bar, or the kept log says that it gave up."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from offline import Offline

BAR = "#a" * 60_000
REDRAWN = "\rEpoch 1:  50%|#####     | a batch" * 3500
OOM = "CUDA out of memory"


def settled(path, pattern, log):
    """The rule that decided, and the kept log. The hook runs in a thread, as `settle` may."""
    rules = [{"name": "it", "log": pattern}, {"name": "other"}]
    dag = Offline(path, policy={"rule": rules})
    assert dag.pre() == 0
    (path / "a.err").write_bytes(log.encode())
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(dag.post, dag.run_job(1), 1).result() == 1
    entry = json.loads((dag.state / "nodes/A.json").read_text())["history"][-1]
    return entry["decision"]["rule"], entry["outcome"]["log"]


@pytest.mark.parametrize("bar", [BAR, REDRAWN], ids=["plain", "redrawn"])
@pytest.mark.parametrize("start", [".*", "^.*", "(?i).*", ".+", "(.*)", r"\S*", ".*a.*", "^go.*"])
@pytest.mark.parametrize("text, expected", [(OOM, "it"), ("all is well", "other")])
def test_a_rule_matches_just_when_its_text_is_in_the_bar(tmp_path, bar, start, text, expected):
    rule, log = settled(tmp_path, start + OOM, "go" + bar + text + bar)
    assert rule == expected and len(log) < 20_000 and "too slow" not in log


def test_a_match_that_needs_all_of_its_length_is_kept_whole(tmp_path):
    assert settled(tmp_path, r"go[#a]+CUDA", "go" + BAR + OOM + BAR)[0] == "it"


@pytest.mark.parametrize("text, expected", [("#a!", "it"), ("", "other")])
def test_a_slow_regex_still_sees_the_short_lines_and_is_told_of(tmp_path, text, expected):
    rule, log = settled(tmp_path, r"#\S*!", f"{BAR * 2}\n{text}\n" + "noise\n" * 1000)
    assert rule == expected and log.startswith("[crabwrap: the regex of rule 1 is too slow")


def test_the_kept_text_is_one_that_the_decision_can_get_through(tmp_path):
    rule, log = settled(tmp_path, "a(a+)+b", "a" * 100 + "\n" + "noise\n" * 100 + "bye")
    assert rule == "other" and "too slow" in log and "aaa" not in log and log.endswith("bye")


def test_a_regex_that_gets_through_nothing_cannot_hang_the_hook(tmp_path):
    assert settled(tmp_path, "a(a+)+b", "a" * 100) == ("other", "[slow regex]")
