import json
import time

import pytest
from analysis.made import Log, crabwrap, json_lines
from core.stories import WITH_THE_DAG

from crabwrap.condor.events import Event


def history(log):
    return json_lines("history", "-", stdin=getattr(log, "text", log))


def ends(log, *fields):
    return [tuple(line.get(field) for field in fields) for line in history(log)]


def test_an_attempt_has_its_place_requests_and_use():
    log = Log().submit(7, "A").execute(7, "wn-b", '\tGLIDEIN_Site = "SiteB"\n').end(7, 84)
    (outcome,) = history(log)
    assert outcome.pop("time") > 1_767_000_000
    assert outcome == {
        "node": "A",
        "job_id": "7.0",
        "exit_code": 84,
        "host": "wn-b",
        "site": "SiteB",
        "cpus": 2,
        "memory_mb": 100,
        "memory_used_mb": 50,
        "disk_mb": 10,
        "disk_used_mb": 2,
        "slot_memory_mb": 128,
        "slot_disk_mb": 11,
        "wall_s": 10,
    }


def test_the_policy_names_the_site_attribute(tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text('version = 1\n[pool]\nsite_attribute = "Campus"\n')
    log = Log().submit(7, "A").execute(7, more='\tCampus = "North"\n').end(7, 0)
    assert json_lines("history", "-", "--policy", policy, stdin=log.text)[0]["site"] == "North"


def test_a_held_job_keeps_the_memory_that_it_used():
    log = Log().submit(1, "A").execute(1).evict(1, used=295).hold(1, 21, 102).remove(1, "periodic")
    assert ends(log, "hold_code", "memory_mb", "memory_used_mb") == [(21, 100, 295)]


def test_a_job_that_is_still_held_has_failed_unless_a_person_holds_it():
    log = Log().submit(1, "A").hold(1, 13, 2, "sending to slot1_3@wn-c. No such file")
    log.submit(2, "B").hold(2, 1).submit(3, "C").execute(3)
    assert ends(log, "node", "hold_code", "host") == [("A", 13, "wn-c")]


def test_each_failed_run_in_the_queue_is_an_outcome():
    log = Log().submit(1).execute(1, "wn-a").requeue(1, 3).execute(1, "wn-b").hold(1, 34)
    log.release(1).execute(1, "wn-c").evict(1).execute(1, "wn-d").end(1, 0)
    assert ends(log, "node", "host", "exit_code", "hold_code") == [
        ("1.0", "wn-a", 3, None),
        ("1.0", "wn-b", None, 34),
        ("1.0", "wn-d", 0, None),
    ]


def test_a_node_of_several_jobs_gives_its_first_real_failure():
    log = Log().submit("1.0", "A").submit("1.1", "A").submit("1.2", "A")
    log.end("1.0", 0).remove("1.2", "Node Error: DAG node A failed").end("1.1", -9)
    assert ends(log, "job_id", "signal") == [("1.1", 9)]


def test_a_node_has_not_succeeded_while_one_of_its_jobs_runs():
    assert history(Log().submit("1.0", "A").submit("1.1", "A").end("1.0", 0)) == []


def test_the_nodes_own_post_has_its_say_but_ours_is_no_evidence():
    log = Log().run(1, "A", 1).post(1, "A", 0)
    log.submit(2, "B", "crabwrap:~~token~~").execute(2).end(2, 7).post(2, "B", 1)
    assert ends(log, "exit_code", "post_code") == [(1, 0), (7, None)]


def test_a_second_run_into_the_same_log_is_a_resubmit():
    log = Log().run(1, "A", 0).text + Log().run(1, "A", 5).text
    assert ends(log, "exit_code", "resubmit") == [(0, None), (None, True), (5, None)]


def test_an_old_log_names_its_host_in_the_address():
    log = Log().submit(1, "A").event(1, 1, "Job executing on host: <10.0.0.7:9618?x=y>\n").end(1, 0)
    assert ends(log.text.replace("2026-01-01", "01/01"), "host") == [("10.0.0.7",)]


def test_a_log_cut_anywhere_gives_all_its_whole_events():
    first = Log().run(1, "A", 1).text
    text = Log().run(1, "A", 1).run(2, "A", 0).text
    for length in [*range(len(first), len(text) - 1, 23), len(text) - 2]:
        result = crabwrap("history", "-", stdin=text[:length])
        assert (len(result.stdout.splitlines()), result.stderr) == (1, ""), length
    assert len(history(text[:-1])) == 2


@pytest.mark.parametrize("word", ["005 (001", "Normal termination"])
def test_a_damaged_event_is_named_and_the_rest_are_read(word):
    text = Log().run(1, "A", 1).run(2, "B", 0).text.replace(word, "junk", 1)
    result = crabwrap("history", "-", stdin=text)
    assert "stdin: line 7: no whole event" in result.stderr
    assert [json.loads(line)["node"] for line in result.stdout.splitlines()] == ["B"]


def test_a_log_that_lost_its_start_is_read():
    text = Log().run(1, "A", 1).run(2, "B", 0).text
    assert ends(text[30:], "node") == [("1.0",), ("B",)]


def test_a_log_that_is_damaged_throughout_is_refused():
    text = Log().run(1, "A", 1).text + "junk\n...\n" * 20
    assert "more than 10 events" in crabwrap("history", "-", stdin=text, code=2).stderr


def test_a_log_saved_on_windows_reads_the_same():
    text = Log().run(1, "A", 1).submit(2, "B").hold(2, 3).text
    saved = "\ufeff\r\n" + text.replace("...\n", "... \n\n").replace("\n", "\r\n")
    assert history(saved.encode()) == history(text)


def test_bytes_that_are_not_utf8_are_text():
    data = Log().submit(1, "A").hold(1, 3, 0, "café").text.encode("latin-1")
    assert ends(data, "hold_reason") == [("caf\ufffd",)]


def as_xml(event):
    kinds = {bool: '<b v="t"/>', int: "<i>{}</i>", str: "<s>{}</s>"}
    lines = (f'    <a n="{k}">{kinds[type(v)].format(v)}</a>\n' for k, v in event.items())
    return f"<c>\n{''.join(lines)}</c>\n"


@pytest.mark.parametrize("form", [as_xml, lambda event: json.dumps(event, indent=4) + "\n"])
def test_a_log_in_xml_or_json_that_was_cut_short(form):
    job = {"Cluster": 4, "Proc": 0, "Subproc": 0, "EventTime": "2026-01-01T00:00:00"}
    submit = {**job, "EventTypeNumber": 0, "SubmitHost": "ap", "LogNotes": "DAG Node: A"}
    end = {**job, "EventTypeNumber": 5, "TerminatedNormally": True, "ReturnValue": 3}
    text = "".join(map(form, [submit, end, {**submit, "Cluster": 5}, {**end, "Cluster": 5}]))
    assert ends(text[:-40], "node", "exit_code") == [("A", 3)]


@pytest.mark.parametrize("reason", ["via condor_rm (by user ann)", *WITH_THE_DAG])
def test_a_held_job_that_was_cleared_out_later_is_judged_by_its_hold(reason):
    log = Log().submit(7, "A").execute(7).evict(7, 110).hold(7, 34, 102).remove(7, reason)
    (decision,) = json_lines("replay", "-", "--json", stdin=log.text)
    assert (decision["action"], decision["rule"], decision["memory_mb"]) == ("retry", "memory", 220)


def test_a_job_that_a_person_held_and_removed_was_only_removed():
    log = Log().submit(7, "A").execute(7).hold(7, 1).remove(7)
    assert json_lines("replay", "-", "--json", stdin=log.text)[0]["rule"] == "removed-by-person"


def test_a_log_with_no_years_says_so():
    text = Log().run(7, "A", 0).text
    assert "no years" not in crabwrap("history", "-", stdin=text).stderr
    assert "no years" in crabwrap("history", "-", stdin=text.replace("2026-01-01", "01/01")).stderr


def test_no_date_without_a_year_lies_in_the_future():
    soon = time.strftime("%m/%d 12:00:00", time.localtime(time.time() + 3 * 86400))
    assert Event(stamp=soon).time < time.time()


def test_replay_says_when_rules_had_no_log_to_read():
    log = Log().run(7, "A", 1).run(8, "B", 2).run(9, "C", 0).submit(10, "D").hold(10, 34, 102)
    assert "2 failures had no log" in crabwrap("replay", "-", stdin=log.text).stderr
    logged = '{"node": "A", "exit_code": 1, "log": "no"}'
    assert "no log" not in crabwrap("replay", "-", stdin=logged).stderr
