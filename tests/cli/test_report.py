"""The report's figures and bounds. Its look is tested in Chromium, and DAGs' states on the pool."""

import json

import pytest
from analysis.made import Log, as_text, crabwrap, write_state
from offline import event
from offline import exited as ended
from report_page import Page

from crabwrap.analysis.report import troubles
from crabwrap.analysis.report.subjects import labels_of
from crabwrap.analysis.report.troubles import CUT, tail_of
from crabwrap.cli.report import hours, nodes
from crabwrap.testing import exited, killed, out_of_memory, resubmitted, succeeded


def report(lines):
    return Page("-", stdin=as_text(lines))


def test_each_table_sums_to_the_hours():
    at = {"time": 1_800_000_000, "wall_s": 3600}
    page = report(
        [
            out_of_memory("4GB", host="a", site="S", cpus=4, work_name="fit", **at),
            succeeded(host="b", site="S", work_name="fit", cpus=4, **at),
            exited(1, node="B", host="a", work_name="skim", **at),
            exited(1, node="C", work_name="skim", checkpointed=True, **at),
        ]
    )
    assert (page.seconds("spent"), page.seconds("wasted")) == (10 * 3600, 5 * 3600)
    assert page.table("cause") == {"memory": ("1 run", "4.0", ""), "exit 1": ("2 runs", "1.0", "")}
    assert page.table("kind") == {"fit": ("2 runs", "4.0", "8.0"), "skim": ("2 runs", "1.0", "2.0")}
    assert page.table("host") == {
        "a": ("S, failed 1 of 2 runs", "5.0", "5.0"),  # it cannot have caused the overrun
        "b": ("S, 1 run", "0", "4.0"),
        "not recorded": ("1 run", "0", "1.0"),
    }
    assert page.table("site") == {
        "S": ("2 runs", "4.0", "8.0"),
        "not recorded": ("2 runs", "1.0", "2.0"),
    }


def test_an_evicted_run_is_waste_and_counts_against_its_own_host():
    log = Log().submit(7, "A").execute(7, "wn-a")
    log.seconds += 3590
    page = Page("-", stdin=log.evict(7).execute(7, "wn-b").end(7, 0).text)
    assert (page.seconds("spent"), page.seconds("wasted")) == (7220, 7200)
    assert [about for about, *_ in page.table("host").values()] == ["failed 1 of 1 run", "1 run"]
    assert "2 core-hours Write checkpoints: 1 run lost" in page.text


def test_every_job_of_a_node_of_several_counts():
    log = Log().submit(7.0, "A").submit(7.1, "A").execute(7.0).execute(7.1).end(7.0, 0).end(7.1, 0)
    assert Page("-", stdin=log.text).seconds("spent") == 2 * (20 + 20)
    ad = {"ClusterId": 7, "JobStatus": 4, "ExitCode": 0, "DAGNodeName": "A", "CompletionDate": 99}
    ads = [{**ad, "ProcId": n, "RemoteWallClockTime": 10 + n} for n in range(3)]
    assert Page("-", stdin=json.dumps(ads)).seconds("spent") == 10 + 11 + 12


def test_a_history_says_only_what_it_can_know():
    log = Log().run(7, "A", 1).run(8, "B", 0).submit(9, "A").execute(9)
    page = Page("-", stdin=log.text)
    assert page.headline == "1 of 2 nodes on record succeeded"
    assert "1 job had not ended" in page.text and "no later attempt on record" in page.text
    assert "was the last" not in page.text and "What to do" not in page.text


def test_each_node_has_the_state_that_status_gives_it(tmp_path):
    lines = [exited(1, node="again"), exited(1, node="mended"), succeeded(node="mended")]
    lines += [*[exited(1, node="lost")] * 3, *[exited(1, node="renewed")] * 3]
    lines += [resubmitted(node="renewed"), succeeded(node="fine"), exited(1, node="taken-out")]
    page = Page(write_state(tmp_path / "my.dag", lines))
    assert {name: state for name, (state, _) in page.nodes.items()} == {
        "lost": "failed",
        "mended": "succeeded",
        "again": "pending",
        "renewed": "pending",
        "taken-out": "not in this run",
    }


def test_a_dag_whose_file_is_broken_still_shows_its_attempts(tmp_path):
    dag = write_state(tmp_path / "my.dag", [exited(1)])
    dag.write_text("JOB")
    page = Page(dag)
    assert "state cannot be told" in page.text and list(page.nodes) == ["A"]


def test_a_place_is_blamed_only_by_a_kind_that_does_better_elsewhere():
    def blamed(*more):
        lines = [succeeded(node=f"ok{n}", host="cpu", site="A", work_name="a") for n in range(30)]
        gpu = {"site": "B", "work_name": "b"}
        lines += [exited(1, node=f"n{n}", host=f"gpu{n % 2}", **gpu) for n in range(20)]
        return report([*lines, *more]).all(r"Keep off (\w+)")

    assert blamed() == []
    assert blamed(succeeded(host="gpu2", site="C", work_name="b")) == ["B"]
    assert blamed(*[succeeded(host="gpu2", site="B", work_name="b")] * 20) == ["gpu0", "gpu1"]


def runs(host, failed, fine=0, **facts):
    lines = [*[exited(1)] * failed, *[succeeded()] * fine]
    name = f"{host}{facts.get('work_name', '')}"
    return [line.replace(node=f"{name}-{n}", host=host, **facts) for n, line in enumerate(lines)]


def on_hosts(count, *counts, **facts):
    return [line for n in range(count) for line in runs(f"wn{n}", *counts, **facts)]


@pytest.mark.parametrize(
    "lines, blamed",
    [
        pytest.param(
            [*runs("bad", 60, site="A", work_name="a"),
             *runs("far", 0, 50, site="B", work_name="a"),
             *on_hosts(10, 0, 2, site="A", work_name="a")],
            ["bad"], id="one black hole in a site",
        ),
        pytest.param(
            [*runs("b1", 100, work_name="a"), *runs("b2", 100, work_name="a"),
             *on_hosts(28, 0, 3, work_name="a")],
            ["b1", "b2"], id="two black holes",
        ),
        pytest.param(
            [*runs("h", 20, work_name="bug"), *runs("h", 0, 1, work_name="good"),
             *on_hosts(10, 2, work_name="bug"), *on_hosts(10, 0, 20, work_name="good")],
            [], id="a host that ran much of a bug",
        ),
        pytest.param(
            [*on_hosts(10, 18, 2, work_name="a"), *runs("lucky", 0, 1, work_name="a")],
            [], id="a kind that mostly fails everywhere",
        ),
    ],
)  # fmt: skip
def test_only_the_guilty_places_are_blamed(lines, blamed):
    assert report(lines).all(r"Keep off (\w+)") == blamed


def test_jobs_that_a_retry_skipped_have_succeeded_and_were_no_waste():
    ad = {"JobStatus": 4, "DAGNodeName": "A", "DAGManJobId": 5}
    ran = {"RemoteWallClockTime": 3, "LastRemoteHost": "wn"}
    ads = [
        {**ad, "ClusterId": 7, "ProcId": 0, "ExitCode": 0, **ran},
        {**ad, "ClusterId": 7, "ProcId": 1, "ExitCode": 1, **ran},
        {**ad, "ClusterId": 8, "ProcId": 0, "IsNoopJob": True, "RemoteWallClockTime": 0},
        {**ad, "ClusterId": 8, "ProcId": 1, "ExitCode": 0, **ran},
    ]
    page = Page("-", stdin=json.dumps(ads))
    assert page.headline == "1 of 1 node on record succeeded"
    assert (page.seconds("spent"), page.seconds("wasted")) == (9, 3)
    assert list(page.table("host")) == ["wn"]


def test_a_sub_dags_dagman_in_a_bare_log_costs_nothing():
    log = Log().submit(7, "inner").event(1, 7, "Job executing on host: <127.0.0.1:9618>\n")
    page = Page("-", stdin=log.end(7, 1).run(8, "B", 0).text)
    assert (page.seconds("spent"), page.seconds("wasted")) == (20, 0) and "inner" in page.nodes


def test_sources_that_overlap_are_told_of(tmp_path):
    for name, node in (("a.log", "A"), ("b.log", "A"), ("c.log", "C")):
        (tmp_path / name).write_text(Log().run(7, node, 0).text)
    assert "overlap in 1 attempt" in Page(tmp_path / "a.log", tmp_path / "b.log").text
    assert "overlap" not in Page(tmp_path / "a.log", tmp_path / "c.log").text


def test_a_plain_dags_failures_are_grouped_by_their_errors(tmp_path):
    (tmp_path / "my.dag").write_text("JOB A a.sub\nJOB B a.sub\nJOB C a.sub\n")
    log = Log().run(7, "A", 3).run(8, "B", 3).run(9, "C", 4)
    (tmp_path / "my.dag.nodes.log").write_text(log.text)
    dagman = event(0, 5, "Job submitted from host: <10.0.0.1:9618>") + ended(5, 1)
    (tmp_path / "my.dag.dagman.log").write_text(dagman)
    text = Page(tmp_path / "my.dag").text
    assert "2 failed The job exited with code 3" in text
    assert "1 failed The job exited with code 4" in text


@pytest.mark.parametrize(
    "lines",
    [
        [],
        [succeeded()],
        [exited(1, time=1, wall_s=0), exited(1, time=9e14, memory_mb=0.001, memory_used_mb=9e14)],
        [exited(1, time=1, reruns=[{}, {"wall_s": 5}]), succeeded(time=4e9, job_id="x")],
    ],
)
def test_sparse_or_odd_histories_still_give_a_page(lines):
    assert (f"in {len(lines)} attempt" if lines else "No attempt has ended") in report(lines).text


def test_a_full_page_keeps_every_failed_node_and_says_what_it_left_out(monkeypatch):
    monkeypatch.setattr(nodes, "MOST_BYTES", 5000)
    monkeypatch.setattr(nodes, "_KEPT_FOR_ATTEMPTS", 3000)
    lines = [exited(1, node=f"n{n}", wall_s=100, log=f"no file {n}") for n in range(300)]
    lines += [killed(node="rare", log="its own\nlast words"), exited(1), succeeded()]
    page = report(lines)
    assert len(page.nodes) == 301 and page.nodes["n299"] == ("failed", "no file 299")
    assert "1 node that succeeded on a retry" in page.text and "attempts are left out" in page.text
    assert "its own" in page.html


def test_a_long_history_is_not_all_kept_in_memory(monkeypatch):
    monkeypatch.setattr(troubles, "_AMPLE_STEPS", 20)
    lines = [exited(1, node=f"n{n // 2}", log=f"attempt {n}.\nno luck") for n in range(200)]
    page = report([*lines, killed(node="rare", log="its own\nlast words")])
    assert [f"attempt {n}." in page.html for n in (0, 1, 30, 31, 199)] == [1, 1, 0, 1, 0]
    assert page.nodes["n99"] == ("failed", "no luck") and "its own" in page.html
    assert "attempts are left out of 90 nodes" in page.text


def test_long_logs_cannot_make_it_large(monkeypatch):
    monkeypatch.setattr(nodes, "MOST_BYTES", 300_000)
    monkeypatch.setattr(nodes, "_KEPT_FOR_ATTEMPTS", 100_000)
    page = report([exited(1, node=f"n{n % 20}", log=f"{'<' * 9000}{n}") for n in range(400)])
    assert len(page.html) < 500_000 and 'id="abridged"' in page.html


def test_hosts_past_the_limit_share_a_row(monkeypatch):
    monkeypatch.setattr(hours, "MOST_ROWS", 2)
    page = report([succeeded(node=f"n{n}", host=f"wn{n}", wall_s=3600) for n in range(5)])
    assert page.table("host")["3 other hosts"] == ("3 runs", "0", "3.0")


@pytest.mark.parametrize(
    "log, tail",
    [
        ("one\ntwo\n", "one\ntwo"),
        ("one\ntwo\nthree", f"{CUT}\ntwo\nthree"),
        ("one\ntwos\nthree", f"{CUT}\nthree"),
        ("one\na very long line", f"{CUT}\n…long line"),
    ],
)
def test_a_log_is_cut_between_lines_where_it_can_be(log, tail):
    assert tail_of(log, 9) == tail


def test_sources_get_as_much_of_their_path_as_tells_them_apart(tmp_path):
    names = ["/a/x/my.dag", "/b/x/my.dag", "/a/y/my.dag.crabwrap", "/a/other.dag", "-"]
    assert labels_of(names) == ["a/x/my.dag", "b/x/my.dag", "y/my.dag", "other.dag", "history"]
    dag = write_state(tmp_path / "my.dag", [succeeded(wall_s=5)])
    assert Page(dag, f"{dag}.crabwrap", dag).seconds("spent") == 5


def test_the_file_is_named_after_the_source_and_never_replaces_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs.log").write_text(Log().run(1, "A", 1).text)
    assert crabwrap("report", "jobs.log").stdout == "jobs.log.html\n"
    assert "exited with code 1" in (tmp_path / "jobs.log.html").read_text(encoding="utf-8")
    assert "is a source" in crabwrap("report", "jobs.log", "-o", "./jobs.log", code=2).stderr
    assert "cannot be written" in crabwrap("report", "jobs.log", "-o", "no/x.html", code=2).stderr
